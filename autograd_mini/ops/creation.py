"""NumPy's constructors that take values. Most of them reach us only with `like=x`."""

from typing import Literal

import numpy as np

from ..arrays.values import concrete
from ..core.op import Array
from .declare import DType, Shape, implements, operand


@implements(np.full_like)
def full_like(a: Array, fill_value: Array, *args: Array, **options: Array) -> Array:
    ones = np.ones_like(a, *args, **options)
    return (ones * fill_value).astype(ones.dtype)


@implements(np.full)
def full(
    shape: Shape,
    fill_value: Array,
    dtype: DType = None,
    order: Literal["C", "F"] = "C",
    device: str | None = None,
) -> Array:
    filler = asarray(fill_value, dtype)
    return np.broadcast_to(filler, np.empty(concrete(shape), bool).shape).copy(order)


@implements(np.asarray)
def asarray(a: Array, dtype: DType = None) -> Array:
    a = operand(a)
    return a if dtype is None else a.astype(dtype, copy=False)


implements(np.array)(lambda object, dtype=None: asarray(object, dtype).copy("K"))
