"""Ops that keep every entry and change only the shape, the order of the axes or the dtype."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..tensor import unwrap
from ..values import Array
from .declare import implements, op, operand

SMALL = 1024


def _identity(x: Array) -> Array:
    return x


def _stretch(x: Array, shape: tuple[int, ...]) -> Array:
    if not 0 < math.prod(shape) <= SMALL or x.ndim > len(shape):
        return np.broadcast_to(x, shape)
    filled = np.empty(shape, x.dtype)  # sooner made than a broadcast view, and sooner used
    filled[...] = x
    return filled


identity = op(_identity, lambda g, out, x: g)
stretch = op(_stretch, lambda g, out, x, shape: g, equals=np.broadcast_to)
_reshape = op(
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: g.reshape(x.shape),
    equals=np.reshape,
)
_transpose = op(
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose([axes.index(axis) for axis in range(len(axes))]),
    equals=np.transpose,
)
_astype = op(lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g, equals=np.asarray)


def placeholder(shape: tuple[int, ...]) -> np.ndarray:
    """An array that takes no memory, to learn from NumPy what a function does to a shape."""
    return np.ndarray(shape, bool, b"\0", 0, (0,) * len(shape))


def stretched(x: Array, shape: tuple[int, ...]) -> Array:
    """`np.broadcast_to` for rules, without its microseconds of overhead on plain arrays."""
    return _stretch(x, shape) if isinstance(x, np.generic | np.ndarray) else stretch(x, shape)


@implements(np.copy)
def copy(a: Any, order: str = "K", subok: bool = False) -> Array:
    return identity(a)


@implements(np.real)
def real(val: Any) -> Array:
    return val if val.dtype.kind != "c" else np.real(val)


@implements(np.astype)
def astype(x: Any, dtype: Any, copy: bool = True) -> Array:
    dtype = np.dtype(dtype)
    if dtype.kind not in "biu" and dtype not in (np.float32, np.float64):
        raise TypeError(f"astype({dtype}): only float32 and float64 can carry a gradient")
    return _astype(x if dtype.kind == "f" else unwrap(x), dtype)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    return stretch(array, tuple(shape) if np.iterable(shape) else (shape,))


@implements(np.reshape)
def reshape(a: Any, shape: Any = None, order: str = "C", **options: Any) -> Array:
    shape = options.pop("newshape", shape)
    if order == "F":
        return _reshape(a.T, np.ravel(shape)[::-1].tolist()).T
    if order != "C":
        raise ValueError(f"order={order!r} depends on the layout in memory: use 'C' or 'F'")
    return _reshape(a, shape)


@implements(np.ravel)
def ravel(a: Any, order: str = "C") -> Array:
    return reshape(a, -1, order)


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Array:
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return _transpose(a, tuple(order))


def _as_reshape(function: Any) -> None:
    @implements(function)
    def reshaped(a: Any, *args: Any, **options: Any) -> Array:
        return _reshape(a, function(placeholder(a.shape), *args, **options).shape)


def _as_transpose(function: Any) -> None:
    @implements(function)
    def transposed(a: Any, *args: Any, **options: Any) -> Array:
        numbered = np.empty(range(a.ndim))  # axis k has length k, so the shape tells the order
        return _transpose(a, function(numbered, *args, **options).shape)


def _at_least(function: Any) -> None:
    @implements(function)
    def widened(*arrays: Any) -> Any:
        results = [
            _reshape(a, function(placeholder(np.shape(a))).shape) for a in map(operand, arrays)
        ]
        return results[0] if len(results) == 1 else tuple(results)


_function: Any
for _function in (np.squeeze, np.expand_dims):
    _as_reshape(_function)
for _function in (np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose):
    _as_transpose(_function)
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _at_least(_function)
