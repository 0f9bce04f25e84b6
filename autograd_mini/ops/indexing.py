"""Taking entries out of an array, and putting entries into one."""

import itertools
import operator

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays.dispatch import is_live
from ..arrays.operators import OPS, ArrayLike
from ..arrays.tree import tree_map
from ..arrays.values import concrete
from ..core.backprop import LazySum
from ..core.op import Array, current_watcher
from ..core.tensor import Primitive
from .declare import DType, implements, op, operand, refuse
from .views import view_op

MOST_OPERANDS = 64  # every rule is handed all operands, so very long lists are joined in groups


def parts_of(index: Array) -> tuple:
    return index if isinstance(index, tuple) else (index,)


# Exported source includes this function's text, so it may call nothing but NumPy.
def add_into_zeros(shape, dtype, indices, *pieces):  # type: ignore[no-untyped-def]
    total = np.zeros(shape, dtype)
    for index, piece in zip(indices, pieces, strict=True):
        parts = index if isinstance(index, tuple) else (index,)
        if any([isinstance(part, (list, tuple, range, np.ndarray)) for part in parts]):
            np.add.at(total, index, piece)  # an entry may be named twice
        else:
            total[index] += piece
    return total


def scatter(shape: tuple[int, ...], indices: list[Array], pieces: list[Array]) -> Array:
    """Zeros of this shape, with each piece added at its index."""
    if not (current_watcher() or any([isinstance(piece, ArrayLike) for piece in pieces])):
        return add_into_zeros(shape, pieces[0].dtype, indices, *pieces)
    if len(pieces) > MOST_OPERANDS and any(map(is_live, pieces)):
        even, odd = (scatter(shape, indices[k::2], pieces[k::2]) for k in (0, 1))
        return even + odd
    rules = [lambda g, out, *args, k=k: getitem(g, args[2][k]) for k in range(len(pieces))]
    place = op(add_into_zeros, None, None, None, *rules, equals=add_into_zeros, is_linear=True)
    return place(shape, pieces[0].dtype, tuple(indices), *pieces)


class Slices(LazySum):
    """The gradient of `x[index]`. Those of all indexings of one `x` share one array of zeros."""

    def __init__(self, g: Array, index: Array, x: Array) -> None:
        self.shape, self.dtype = x.shape, x.dtype
        self.indices, self.pieces, self.rest = [index], [g], None

    def __add__(self, other: Array) -> "Slices":
        if type(other) is Slices:
            self.indices += other.indices
            self.pieces += other.pieces
        else:
            self.rest = other if self.rest is None else self.rest + other
        return self

    __radd__ = __add__

    def total(self) -> Array:
        placed = scatter(self.shape, self.indices, self.pieces)
        return placed if self.rest is None else self.rest + placed


# Exported source includes this function's text too.
def with_entries(x, index, new):  # type: ignore[no-untyped-def]
    x = np.array(x)
    x[index] = new
    return x


def _gradient_of_new(g: Array, out: Array, x: Array, index: Array, new: Array) -> Array:
    taken = +getitem(g, index)  # a new array: a view would keep all of g in memory
    parts = [concrete(part) for part in parts_of(index) if type(part) not in (int, slice)]
    if not any(np.ndim(part) and np.asarray(part).dtype.kind in "iu" for part in parts):
        return taken
    # If the index names an entry twice, only the last value stays there.
    numbers = np.arange(taken.size).reshape(taken.shape)
    winners = getitem(_with_entries(np.zeros(x.shape, int), index, numbers), index)
    return np.where(winners == numbers, taken, 0)


_with_entries: Primitive = op(
    with_entries,
    lambda g, out, x, index, new: _with_entries(g, index, 0.0),
    None,
    _gradient_of_new,
    equals=with_entries,
    is_linear=True,
)


def assign(x: Array, index: Array, new: Array) -> Array:
    """A copy of `x` with `x[index] = new`."""
    # NumPy drops leading axes of length 1 that do not fit.
    if getattr(new, "shape", ())[:1] == (1,):
        fitting = np.ndim(concrete(x)[tree_map(concrete, index)])
        new = new.reshape(new.shape[new.ndim - fitting :]) if new.ndim > fitting else new
    return _with_entries(x, index, new)


getitem = OPS[operator.getitem] = view_op(
    operator.getitem,
    operator.getitem,
    lambda g, out, x, index: Slices(g, index, x),
    lambda x, new, index: assign(x, index, new),
)


def along(axis: int, index: Array) -> tuple:
    """The index that applies `index` to one axis."""
    return (slice(None),) * axis + (index,)


def join(axis, *arrays):  # type: ignore[no-untyped-def]
    return np.concatenate(arrays, axis)


@implements(np.concatenate)
def concatenate(
    arrays: Array,
    axis: int | None = 0,
    out: None = None,
    dtype: DType = None,
    casting: str = "same_kind",
) -> Array:
    refuse("concatenate", out=out, casting=None if casting == "same_kind" else casting)
    arrays = [operand(a) if axis is not None else np.ravel(operand(a)) for a in arrays]
    axis = normalize_axis_index(axis or 0, arrays[0].ndim)
    if len(arrays) > MOST_OPERANDS:
        half = len(arrays) // 2
        arrays = [concatenate(arrays[:half], axis), concatenate(arrays[half:], axis)]
    edges = itertools.accumulate((sum(a.shape[axis : axis + 1]) for a in arrays), initial=0)
    indices = [along(axis, slice(*ends)) for ends in itertools.pairwise(edges)]
    rules = [lambda g, out, *args, index=index: g[index] for index in indices]
    joined = op(join, None, *rules, equals=join, is_linear=True)(axis, *arrays)
    return joined if dtype is None else joined.astype(dtype)


@implements(np.take)
def take(
    a: Array, indices: Array, axis: int | None = None, out: None = None, mode: str = "raise"
) -> Array:
    refuse("take", out=out)
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    indices = operand(indices).astype(np.intp)
    if mode != "raise":
        length = a.shape[axis]
        indices = {"wrap": indices % length, "clip": np.clip(indices, 0, length - 1)}[mode]
    return getitem(a, along(axis, indices)).copy()


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr = operand(arr).ravel() if axis is None else operand(arr)
    if indices.ndim != arr.ndim:
        raise ValueError("take_along_axis needs indices with as many axes as the array")
    grid: list[Array] = list(np.indices(arr.shape, sparse=True))
    grid[axis or 0] = indices
    return getitem(arr, tuple(grid))


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: str | None = None, **options: Array) -> Array:
    options.pop("stable", None)
    return take_along_axis(a, np.argsort(a, axis, kind="stable", **options), axis)
