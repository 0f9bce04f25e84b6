"""`h += x` makes a new Tensor, where NumPy would change the array under all its names.

A function given to `grad` must mean what it means on arrays. So there, the old tensor and what it
is a view of cannot be used again.
"""

from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from .arraylike import ArrayLike
from .values import Substitute

means_numpy = ContextVar("means_numpy", default=False)


class Superseded(ArrayLike, Substitute):
    def __init__(self, value: Any) -> None:
        self.shape, self.ndim, self.dtype, self.size = (
            value.shape,
            value.ndim,
            value.dtype,
            value.size,
        )

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "an array is used under another name, or as a view, after `+=` or its like changed it. "
            "That cannot be recorded: write `h = h + x`, and use the new `h`"
        )

    _call = _operate = _update = __array__ = copy = as_data_of = item = _refuse


def supersede(tensor: Any) -> None:
    while (
        means_numpy.get() and tensor._step and tensor.ndim
    ):  # NumPy's scalars are not changed in place either
        step, value = tensor._step, getattr(tensor._data, "value", tensor._data)
        tensor._data = Superseded(tensor._data)
        if step[0].name not in ("getitem", "reshape", "transpose"):
            return
        if not np.may_share_memory(value, getattr(step[3][0], "value", step[3][0])):
            return
        tensor = step[1][0]
        if not tensor._step:
            Superseded(value)._refuse()
