"""What a Tensor holds, and the copies that keep it from changing under a graph."""

import math
import weakref
from typing import Any

import numpy as np

Array = Any  # a NumPy array or scalar; in a rule, also a Tensor or a Substitute

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
SHARED_COPY_BYTES = 4096  # from this size on, equal copies of one array share their memory
_copies: "weakref.WeakValueDictionary[tuple, np.ndarray]" = weakref.WeakValueDictionary()


class Substitute:
    """Base of the objects that take an array's place inside a Tensor, to watch its use."""

    __slots__ = ()

    def copy(self) -> Array:
        raise NotImplementedError

    def has_nan(self) -> bool:
        raise NotImplementedError

    def as_data_of(self, tensor: Any) -> Array:
        raise NotImplementedError


def real_array(data: Any) -> Array:
    """`data` as an array of booleans, integers, float32 or float64. Does not copy."""
    if (type(data) is np.ndarray and data.dtype in FLOATS) or isinstance(data, Substitute):
        return data
    if type(data) is not np.ndarray and hasattr(data, "filled") and np.ma.is_masked(data):
        raise TypeError("a masked array would lose its mask: pass array.filled(value)")
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        found = type(data).__name__ if array.dtype.hasobject else array.dtype.name
        raise TypeError(f"only real numbers are supported (in lists, tuples or dicts), not {found}")
    if array.dtype.kind == "f" and array.dtype not in FLOATS:
        return array.astype(np.float32 if array.itemsize == 4 else np.float64)
    return array


def snapshot(array: np.ndarray) -> np.ndarray:
    """A private copy. A loop that uses one large array again and again holds it once."""
    if array.nbytes < SHARED_COPY_BYTES or array.dtype.hasobject:
        return array.copy()
    if array.flags.f_contiguous and not array.flags.c_contiguous:
        return snapshot(array.T).T
    place = (array.ctypes.data, array.shape, array.strides, array.dtype)
    memory = np.ascontiguousarray(array).data
    copy = _copies.get(place)
    if copy is None or copy.base != memory:  # a bytearray compares at the speed of memcmp
        copy = _copies[place] = np.ndarray(array.shape, array.dtype, bytearray(memory))
    return copy


def is_self_contained(value: Array) -> bool:
    return type(value) is np.ndarray and value.base is None


def own_copy(value: Array) -> Array:
    return value.copy() if isinstance(value, Substitute) else np.array(value)


def copy_if_array(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray | Substitute) else value


def unit(value: Array) -> Array:
    """The 1 that a backward pass starts from."""
    return np.ones(value.shape, value.dtype) if value.ndim else value.dtype.type(1)


def has_nan(value: Array) -> bool:
    if isinstance(value, Substitute):
        return value.has_nan()
    flat = value.ravel("K")
    return math.isnan(flat.dot(flat))  # squares cannot cancel, so only a NaN gives NaN


def ever(condition: Array) -> bool:
    """`condition.any()`, for checks of input that compiled code must repeat on every call."""
    if isinstance(condition, Substitute):
        return has_nan(np.where(condition, np.nan, 0.0))  # type: ignore[call-overload]
    return bool(condition.any())


def _update(ufunc: np.ufunc) -> Any:
    def update(self: "Data", other: Any) -> Any:
        if self.owner is None:
            return ufunc(self, other, out=self)
        if self.owner._data is not self.shown:
            raise ValueError("this array is an outdated .data of its tensor: read .data again")
        self.owner._data = self.owner._fitted(ufunc(self.shown, other), "value", copy=False)
        return self.owner.data

    return update


class Data(np.ndarray):
    """`tensor.data`: read-only, except that `-=` and its kin give the tensor a new array."""

    owner: Any = None
    shown: Any = None

    __iadd__, __isub__ = _update(np.add), _update(np.subtract)
    __imul__, __itruediv__, __ipow__ = _update(np.multiply), _update(np.divide), _update(np.power)

    @classmethod
    def of(cls, tensor: Any) -> "Data":
        view = np.asarray(tensor._data).view(cls)
        view.setflags(write=False)
        view.owner, view.shown = tensor, tensor._data
        return view

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise ValueError(
                "a tensor's .data is read-only, because graphs keep their values. Write "
                "`new = x.data.copy(); new[index] = value; x.data = new`"
            )
        super().__setitem__(index, value)

    # Whatever is computed from `.data` is a plain array.
    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(func, types, args, kwargs)
        return np.asarray(result) if type(result) is Data else result

    def copy(self, order: Any = "C") -> Any:
        return np.array(self, order=order)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.copy().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))
