"""NumPy functions whose slope is zero or that have none. On Tensors they give plain arrays."""

import numpy as np

from ..tensor import CONSTANT, unwrap
from .declare import implements

CONSTANT.update(
    getattr(np, name)
    for name in """
    less less_equal greater greater_equal equal not_equal isclose allclose array_equal
    isnan isinf isfinite isposinf isneginf signbit iscomplexobj isrealobj
    logical_and logical_or logical_xor logical_not all any
    sign floor ceil trunc rint round around fix floor_divide
    argmax argmin argsort argpartition argwhere nonzero flatnonzero count_nonzero searchsorted
    shape ndim size result_type zeros_like ones_like empty_like
    """.split()  # noqa: SIM905
)


@implements(np.full_like)
def full_like(a, fill_value, *args, **options):  # type: ignore[no-untyped-def]
    ones = np.ones_like(unwrap(a), *args, **options)
    return (ones * fill_value).astype(ones.dtype)
