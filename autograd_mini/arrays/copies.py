"""Defensive copies, so that nobody can change a value that a graph has saved."""

import weakref
from functools import partial
from sys import getrefcount
from types import SimpleNamespace

import numpy as np

from ..core.graph import Handle
from ..core.op import Array, Op
from .tree import tree_map
from .values import FLOATS, IMMUTABLE, TracerBase, concrete, has_own_arithmetic, real_array

SHARED_COPY_BYTES = 4096  # from this size on, equal copies of one array share their memory
_copies: "weakref.WeakValueDictionary[tuple, np.ndarray]" = weakref.WeakValueDictionary()


def secure_plain_data(op: Op, args: tuple, values: list[Array], will_be_kept: bool) -> None:
    """Check the arguments that are not Tensors. If a graph will keep `values`, put copies there."""

    for position, arg in enumerate(args):
        kind = type(arg)
        if kind in IMMUTABLE or isinstance(arg, Handle):
            continue
        is_setting = position >= len(op.rules) or not op.rules[position]
        if is_setting and kind is tuple and IMMUTABLE.issuperset(map(type, arg)):
            continue
        if kind is np.ndarray and arg.dtype in FLOATS:
            values[position] = snapshot(arg) if will_be_kept else arg
        elif is_setting:
            values[position] = tree_map(partial(_secured, op, will_be_kept), arg)
        elif isinstance(arg, TracerBase):
            values[position] = arg.snapshot()
        elif isinstance(op.equals, np.ufunc) and has_own_arithmetic(arg):
            raise TypeError(
                f"{op.name} got a {kind.__name__}, whose own arithmetic cannot be recorded: "
                "pass a plain array, as from .to_numpy(), .filled() or np.asarray"
            )
        else:
            values[position] = _secured(op, will_be_kept, real_array(arg))


def _secured(op: Op, will_be_kept: bool, item: Array) -> Array:
    if isinstance(item, np.ndarray):
        return snapshot(np.asarray(item)) if will_be_kept else item
    if isinstance(item, Handle):
        return item._release(f"{op.name}, as a keyword or inside a list,")  # type: ignore
    return item.snapshot() if isinstance(item, TracerBase) else item


def snapshot(array: np.ndarray) -> np.ndarray:
    """A private copy. A loop that uses one large array again and again holds it once."""
    if array.nbytes < SHARED_COPY_BYTES or array.dtype.kind not in "biuf" or array.itemsize > 8:
        return array.copy("K")
    if array.flags.f_contiguous and not array.flags.c_contiguous:  # so that A and A.T share one
        return snapshot(array.T).T
    place = (array.ctypes.data, array.shape, array.strides, array.dtype)
    copy, bits = _copies.get(place), f"u{array.itemsize}"  # as bits, NaN is NaN and -0 is not 0
    if copy is None or np.count_nonzero(copy.view(bits) != array.view(bits)):
        copy = _copies[place] = array.copy("K")
    return copy


def own_copy(value: Array) -> Array:
    """An array that the caller may do anything with."""
    return value.as_array().copy() if isinstance(value, TracerBase) else np.array(value)


def copy_if_array(value: Array) -> Array:
    if isinstance(value, Handle) or isinstance(concrete(value), np.ndarray):
        return value.copy("K")
    return value


def read_only(value: Array) -> Array:
    """For a function that we do not know, and that might write to what it is given."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.setflags(False)
    return value


def is_sole_owner(holder: object, field: str) -> bool:
    """Whether `holder.field` is the only reference to its array and memory: no copy is needed."""
    if getrefcount(getattr(holder, field)) != _ONE_REFERENCE:
        return False
    array = getattr(holder, field)
    return type(array) is np.ndarray and array.base is None


_HOLDER = SimpleNamespace(only=object())
_ONE_REFERENCE = getrefcount(_HOLDER.only)
