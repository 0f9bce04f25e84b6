"""NumPy functions whose slope is zero or that have none. On Tensors they give plain arrays."""

import numpy as np

from ..arrays.operators import CONSTANT

CONSTANT.update(
    getattr(np, name)
    for name in """
    less less_equal greater greater_equal equal not_equal isclose allclose array_equal
    isnan isinf isfinite isposinf isneginf signbit iscomplexobj isrealobj
    logical_and logical_or logical_xor logical_not all any
    sign floor ceil trunc rint round around fix floor_divide imag angle
    argmax argmin argsort argpartition argwhere nonzero flatnonzero count_nonzero searchsorted
    shape ndim size result_type
    """.split()  # noqa: SIM905
)
