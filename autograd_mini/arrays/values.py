"""What a Tensor can hold: real NumPy arrays and scalars, or a tracer for one."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from ..core.graph import Handle, Node
from ..core.op import Array, Op

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
IMMUTABLE = {float, int, bool, str, type(None), np.float64, np.float32, slice, type(...)}


class TracerBase:
    """What this folder and ops/ need to know of a tracer. trace/tracer.py implements it."""

    __slots__ = ()
    value: Array  # the real array that it was traced with
    as_number: Callable[[type], Array]  # as a Python float, int or bool
    as_array: Callable[[], Array]  # as a NumPy scalar, if it stands for a Python number
    as_view: Callable[[Array, Op, tuple], Array]  # as the view `op(source, *settings)`
    as_data_of: Callable[[Array], Array]  # as this Tensor's `.data`
    snapshot: Callable[[], Array]  # a copy that later writes leave alone
    without_gradient: Callable[[], Array]
    assume_no_nan: Callable[[], None]  # add a guard, which compiled code checks on every call


def bare(item: Array) -> Array:
    """A Tensor's value; anything else as it is."""
    return item.value if isinstance(item, Handle) else item


def concrete(item: Array) -> Array:
    """The real array inside a Tensor, a tracer, or both."""
    item = bare(item)
    return item.value if isinstance(item, TracerBase) else item


def real_array(data: Array) -> Array:
    """`data` as an array of booleans, integers, float32 or float64. Does not copy."""
    if type(data) is np.ndarray and data.dtype in FLOATS:
        return data
    if isinstance(data, TracerBase):
        return data.as_array()
    if type(data) is not np.ndarray and hasattr(data, "filled") and np.ma.is_masked(data):
        raise TypeError("a masked array would lose its mask: pass array.filled(value)")
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        found = type(data).__name__ if array.dtype.hasobject else array.dtype.name
        raise TypeError(f"only real numbers are supported (in lists, tuples or dicts), not {found}")
    if array.dtype.kind == "f" and array.dtype not in FLOATS:
        return array.astype(np.float32 if array.itemsize == 4 else np.float64)
    return array


def is_float(value: object) -> bool:
    """Whether it is an array or a NumPy scalar that could carry a gradient."""
    return getattr(getattr(value, "dtype", None), "kind", None) == "f"


def has_own_arithmetic(data: object) -> bool:
    """True for masked arrays, `np.matrix` and pandas objects, whose `*` or `.var()` differs."""
    kind, plain = type(data), np.ndarray.__array_ufunc__
    if isinstance(data, np.ndarray) and kind.__mul__ is not np.ndarray.__mul__:  # type: ignore
        return True
    is_ours = isinstance(data, Handle | TracerBase)
    return getattr(kind, "__array_ufunc__", plain) is not plain and not is_ours


def ones_like(value: Array) -> Array:
    """Ones in the shape and dtype of `value`: the gradient that a backward pass starts from."""
    return np.ones(value.shape, value.dtype) if value.ndim else value.dtype.type(1)


def has_nan(value: Array) -> bool:
    """For a tracer this says False, and adds a guard: compiled code checks it on every call."""
    if type(value) is not np.ndarray:
        value = bare(value)
        if isinstance(value, TracerBase):
            value.assume_no_nan()
            return False
        if isinstance(value, np.generic):
            return bool(value != value)
    flat = value.ravel("K")
    return flat.size > 0 and math.isnan(flat[flat.argmax()])  # argmax stops at the first NaN


def is_violated(condition: Array) -> bool:
    """`condition.any()`, for checking input. As in `has_nan`, a tracer gives False and a guard."""
    if isinstance(condition, TracerBase):
        return has_nan(np.where(condition, np.nan, 0.0))  # type: ignore[call-overload]
    return bool(np.any(condition))


def describe_call(op: Op, values: list[Array], nodes: Iterable[tuple[int, Node]]) -> str:
    """A step in words, for an error message: "matmul of W (4, 2) and x (3, 20)"."""
    names = {position: node.name for position, node in nodes}
    operands = [
        f"{names.get(position) or 'shape'} {value.shape}"
        for position, value in enumerate(values)
        if hasattr(value, "shape") and not isinstance(value, np.dtype)
    ]
    return f"{op.name} of {' and '.join(operands)}" if operands else op.name
