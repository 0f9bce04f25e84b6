"""Ops that keep every entry and change only the shape, the order of the axes or the dtype."""

import math
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..arrays.dispatch import unwrap
from ..arrays.operators import Function
from ..arrays.values import FLOATS, concrete
from ..core.backprop import PLAIN
from ..core.op import Array
from .declare import Axis, DType, Shape, implements, op, operand
from .indexing import assign, scatter
from .views import view_op

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
SMALL = 1024  # entries; up to this size, the overhead of a NumPy call outweighs its work


def _identity(x: Array, order: str = "K") -> Array:
    """Values never change, so a copy needs new memory only to change its order."""
    if order == "K" and (x.flags.c_contiguous or x.flags.f_contiguous):
        return x
    return x if order == "C" and x.flags.c_contiguous else x.copy(order)


def _cast(x: Array, dtype: np.dtype) -> Array:
    if type(x) is np.ndarray and x.dtype == dtype:
        return _identity(x)
    return x.astype(dtype) if hasattr(x, "astype") else dtype.type(x)


def _transposed_back(g: Array, axes: tuple[int, ...]) -> Array:
    return g.transpose([axes.index(axis) for axis in range(len(axes))])


def _diagonal_rule(g: Array, out: Array, x: Array, *where: int) -> Array:
    positions = np.arange(x.size).reshape(x.shape).diagonal(*where)
    return scatter((x.size,), [positions], [g]).reshape(x.shape)


def _with_diagonal(x: Array, new: Array, offset: int, *axes: int) -> Array:
    """For the main diagonal only."""
    places = np.arange(new.shape[-1])
    written = assign(np.moveaxis(x, axes, (-2, -1)), (..., places, places), new)
    return np.moveaxis(written, (-2, -1), axes)


identity = op(_identity, lambda g, out, x, order="K": g, is_linear=True)
stretch = view_op(np.broadcast_to, np.broadcast_to, lambda g, out, x, shape: g)
_diagonal = view_op(np.diagonal, np.diagonal, _diagonal_rule)
writable_diagonal = view_op(np.diagonal, np.diagonal, _diagonal_rule, write_back=_with_diagonal)
_reshape = view_op(
    np.reshape,
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: g.reshape(x.shape),
    write_back=lambda x, new, shape: new.reshape(x.shape),
)
_transpose = view_op(
    np.transpose,
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: _transposed_back(g, axes),
    write_back=lambda x, new, axes: _transposed_back(new, axes),
)
cast = op(_cast, lambda g, out, x, dtype: g, equals=np.asarray, is_linear=True)


def placeholder(shape: tuple[int, ...]) -> np.ndarray:
    """An array that takes no memory, to learn from NumPy what a function does to a shape."""
    return _repeated(np.False_, shape)


def _repeated(number: np.generic, shape: tuple[int, ...]) -> np.ndarray:
    return np.ndarray(shape, number.dtype, number.data, 0, (0,) * len(shape))


def stretched(x: Array, shape: tuple[int, ...]) -> Array:
    """`np.broadcast_to` for rules, without its microseconds of overhead."""
    if type(x) not in PLAIN:
        return stretch(x, shape)
    if math.prod(shape) > SMALL:
        return stretch(x, shape) if x.ndim else _repeated(x[()], shape)
    filled = np.empty(shape, x.dtype)
    filled[...] = x
    return filled


@implements(np.copy)
def copy(a: Array, order: str = "K", subok: bool = False) -> Array:
    return identity(a, order)


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return _diagonal(a, offset, axis1, axis2)


@implements(np.real)
def real(val: Array) -> Array:
    return val


@implements(np.astype)
def astype(
    x: Array, dtype: DType, order: str = "K", casting: Casting = "unsafe", subok: bool = True,
    copy: bool = True, device: str | None = None,
) -> Array:  # fmt: skip
    dtype = np.dtype(dtype)
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"{x.dtype} cannot be cast to {dtype} by the rule {casting!r}")
    if not copy and dtype == x.dtype and (order == "K" or concrete(x).flags[order]):
        return x
    if dtype not in FLOATS:  # integers have no slope, but other floats would lose theirs
        x = unwrap(x, None if dtype.kind in "biu" else f"astype({dtype})")
    return cast(x, dtype) if order == "K" else cast(x, dtype).copy(order)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Shape, subok: bool = False) -> Array:
    return stretch(array, tuple(shape) if np.iterable(shape) else (shape,))


@implements(np.reshape)
def reshape(
    a: Array,
    shape: Array = None,
    order: str = "C",
    newshape: Array = None,
    copy: bool | None = None,
) -> Array:
    shape = newshape if shape is None else shape
    if order not in ("C", "F"):
        raise ValueError(f"order={order!r} depends on the layout in memory: use 'C' or 'F'")
    if copy is False:
        concrete(a).reshape(shape, order=order, copy=False)  # NumPy refuses if it has to copy
    result = _reshape(a.T, np.ravel(shape)[::-1].tolist()).T if order == "F" else _reshape(a, shape)
    return result.copy(order) if copy else result


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    is_in_order = order not in ("C", "F") or concrete(a).flags[order]
    return reshape(a if is_in_order else a.copy(order), -1, order)  # only then is it a view


@implements(np.transpose)
def transpose(a: Array, axes: Axis = None) -> Array:
    order = range(a.ndim - 1, -1, -1) if axes is None else normalize_axis_tuple(axes, a.ndim)
    return _transpose(a, tuple(order))


def _as_reshape(function: Function) -> None:
    @implements(function)
    def reshaped(a: Array, *args: Array, **options: Array) -> Array:
        return _reshape(a, function(placeholder(a.shape), *args, **options).shape)


def _as_transpose(function: Function) -> None:
    @implements(function)
    def transposed(a: Array, *args: Array, **options: Array) -> Array:
        numbered = np.empty(range(a.ndim))  # axis k has length k, so the shape tells the order
        return _transpose(a, function(numbered, *args, **options).shape)


def _at_least(function: Function) -> None:
    @implements(function)
    def widened(*arrays: Array) -> Array:
        results = [
            _reshape(a, function(placeholder(np.shape(a))).shape) for a in map(operand, arrays)
        ]
        return results[0] if len(results) == 1 else tuple(results)


_function: Function
for _function in (np.squeeze, np.expand_dims):
    _as_reshape(_function)
for _function in (np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose):
    _as_transpose(_function)
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _at_least(_function)
