"""What a Tensor can hold: real NumPy arrays and scalars, or a substitute for one."""

import math
from collections.abc import Iterable

import numpy as np

from ..core.graph import Handle, Node
from ..core.op import Array, Op

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
IMMUTABLE = {float, int, bool, str, type(None), np.float64, np.float32, slice, type(...)}


class Substitute:
    """Takes an array's place, to watch how it is used. The tracer is one."""

    __slots__ = ()
    value: Array  # the real array

    def copy(self) -> Array:
        raise NotImplementedError

    def as_number(self, kind: type) -> Array:
        raise NotImplementedError

    def as_view(self, source: Array, op: Op, settings: tuple) -> Array:
        raise NotImplementedError

    def as_it_is_now(self) -> Array:
        """A twin that later writes to this one leave alone."""
        raise NotImplementedError

    def as_array(self) -> Array:
        """Itself, or if it stands for a Python number, what NumPy would make of that."""
        raise NotImplementedError

    def without_gradient(self) -> Array:
        raise NotImplementedError

    def assume_no_nan(self) -> None:
        raise NotImplementedError

    def as_data_of(self, tensor: Array) -> Array:
        raise NotImplementedError


def bare(item: Array) -> Array:
    """A Tensor's value; anything else as it is."""
    return item.value if isinstance(item, Handle) else item


def concrete(item: Array) -> Array:
    """The real array inside a Tensor, a substitute, or both."""
    item = bare(item)
    return item.value if isinstance(item, Substitute) else item


def real_array(data: Array) -> Array:
    """`data` as an array of booleans, integers, float32 or float64. Does not copy."""
    if type(data) is np.ndarray and data.dtype in FLOATS:
        return data
    if isinstance(data, Substitute):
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


def has_own_arithmetic(data: object) -> bool:
    """As masked arrays, `np.matrix` and pandas have: their `*` or `.var()` is not NumPy's."""
    kind, plain = type(data), np.ndarray.__array_ufunc__
    if isinstance(data, np.ndarray) and kind.__mul__ is not np.ndarray.__mul__:  # type: ignore
        return True
    is_ours = isinstance(data, Handle | Substitute)
    return getattr(kind, "__array_ufunc__", plain) is not plain and not is_ours


def unit(value: Array) -> Array:
    """The 1 that a backward pass starts from."""
    return np.ones(value.shape, value.dtype) if value.ndim else value.dtype.type(1)


def has_nan(value: Array) -> bool:
    """For a substitute the answer is no, and compiled code checks that on every call."""
    if type(value) is np.ndarray and 0 < value.size < 2048:
        return math.isnan(value.item(value.argmax()))  # argmax stops at the first NaN
    value = bare(value)
    if isinstance(value, Substitute):
        value.assume_no_nan()
        return False
    flat = value.ravel("K")
    return math.isnan(flat.dot(flat))  # squares cannot cancel, so only a NaN gives NaN


def is_violated(condition: Array) -> bool:
    """`condition.any()`, for a check of input that compiled code must repeat on every call."""
    if isinstance(condition, Substitute):
        return has_nan(np.where(condition, np.nan, 0.0))  # type: ignore[call-overload]
    return bool(np.any(condition))


def describe_call(op: Op, values: list[Array], nodes: Iterable[tuple[int, Node]]) -> str:
    """As in "matmul of W (4, 2) and x (3, 20)"."""
    names = {position: node.name for position, node in nodes}
    operands = [
        f"{names.get(position) or 'shape'} {value.shape}"
        for position, value in enumerate(values)
        if hasattr(value, "shape") and not isinstance(value, np.dtype)
    ]
    return f"{op.name} of {' and '.join(operands)}" if operands else op.name
