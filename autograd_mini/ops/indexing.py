"""Taking entries out of an array, and putting entries into one."""

import itertools
import operator
from dataclasses import replace

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays.copies import is_sole_owner
from ..arrays.dispatch import is_live
from ..arrays.operators import OPS, ArrayLike
from ..arrays.tree import tree_map
from ..arrays.values import concrete
from ..core.backprop import PLAIN, LazySum
from ..core.op import Array, current_watcher
from ..core.tensor import Primitive
from .declare import DType, implements, op, operand, refuse
from .views import view_op

MOST_OPERANDS = 64  # every rule is handed all operands, so very long lists are joined in groups


def parts_of(index: Array) -> tuple:
    return index if isinstance(index, tuple) else (index,)


# Exported source includes this function's text, so it may call nothing but NumPy.
def add_into_zeros(shape, dtype, indices, *pieces, start=None):  # type: ignore[no-untyped-def]
    total = np.zeros(shape, dtype) if start is None else start
    basic = {int, np.int64, np.int32, slice, type(None), type(...)}
    for index, piece in zip(indices, pieces, strict=True):
        parts = index if type(index) is tuple else (index,)
        if basic.issuperset(map(type, parts)) or [getattr(p, "dtype", 0) for p in parts] == [bool]:
            total[index] += piece
        else:
            np.add.at(total, index, piece)  # an entry may be named twice
    return total


def _are_plain(*arrays: Array) -> bool:
    """Whether nobody records or watches what is done with them, so that no op is needed."""
    return not current_watcher() and PLAIN.issuperset(map(type, arrays))


def _writable(lazy: "Slices | Erased") -> np.ndarray:
    """Its `rest`, which is copied only if somebody else holds it too."""
    is_free = is_sole_owner(lazy, "rest") and lazy.rest.flags.writeable
    return lazy.rest if is_free else np.array(lazy.rest)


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
        self.indices, self.pieces = [index], [g]
        self.rest: Array = None  # the sum of the gradients from other ops

    def __add__(self, other: Array) -> "Slices":
        if type(other) is Slices:
            self.indices += other.indices
            self.pieces += other.pieces
        else:
            self.rest = other if self.rest is None else self.rest + other
        return self

    __radd__ = __add__

    def total(self) -> Array:
        if isinstance(self.rest, Erased):
            self.rest = self.rest.total()
        if self.rest is None:
            return scatter(self.shape, self.indices, self.pieces)
        if not _are_plain(self.rest, *self.pieces):
            return self.rest + scatter(self.shape, self.indices, self.pieces)
        start = _writable(self)
        return add_into_zeros(self.shape, self.dtype, self.indices, *self.pieces, start=start)


class Erased(LazySum):
    """The gradient of `x` as it was before `x[index] = new`: `g`, with zeros at the index.

    By the time that it is needed the walk has usually let go of `g`, which then needs no copy.
    """

    def __init__(self, g: Array, index: Array) -> None:
        self.shape, self.dtype, self.rest, self.index = g.shape, g.dtype, g, index

    def __add__(self, other: Array) -> Array:
        return other + self if type(other) is Slices else self.total() + other

    __radd__ = __add__

    def total(self) -> Array:
        if not _are_plain(self.rest):
            return _with_entries(self.rest, self.index, 0.0)
        return _write(_writable(self), self.index, 0.0)


def _write(x: np.ndarray, index: Array, new: Array) -> np.ndarray:
    x[index] = new
    return x


# Exported source includes this function's text too.
def with_entries(x, index, new):  # type: ignore[no-untyped-def]
    x = np.array(x)
    x[index] = new
    return x


def _gradient_of_new(g: Array, out: Array, x: Array, index: Array, new: Array) -> Array:
    taken = +getitem(g, index)  # a new array: a view would keep all of g in memory
    parts = [concrete(part) for part in parts_of(index) if type(part) not in (int, slice)]
    if not parts or not any(
        np.ndim(part) and np.asarray(part).dtype.kind in "iu" for part in parts
    ):
        return taken
    # If the index names an entry twice, only the last value stays there.
    numbers = np.arange(taken.size).reshape(taken.shape)
    winners = getitem(_with_entries(np.zeros(x.shape, int), index, numbers), index)
    return np.where(winners == numbers, taken, 0)


_with_entries: Primitive = op(
    with_entries,
    lambda g, out, x, index, new: Erased(g, index),
    None,
    _gradient_of_new,
    equals=with_entries,
    is_linear=True,
)
_in_place = replace(_with_entries, forward=_write)


def assign(x: Array, index: Array, new: Array, in_place: bool = False) -> Array:
    """A copy of `x` with `x[index] = new`. If nobody holds its array, that may serve `in_place`."""
    # NumPy drops leading axes of length 1 that do not fit.
    if getattr(new, "shape", ())[:1] == (1,):
        fitting = np.ndim(concrete(x)[tree_map(concrete, index)])
        new = new.reshape(new.shape[new.ndim - fitting :]) if new.ndim > fitting else new
    if not in_place:
        return _with_entries(x, index, new)
    result = _in_place(x, index, new)
    if result.node.op:
        result.node.op = _with_entries  # whoever runs the step again needs a copy
    return result


getitem = OPS[operator.getitem] = view_op(
    operator.getitem,
    operator.getitem,
    lambda g, out, x, index: Slices(g, index, x),
    lambda x, new, index: assign(x, index, new),
)


def with_axis(a: Array, axis: int | None) -> tuple[Array, int]:
    """The array to work on and its axis, counted from 0. None means all entries in a row."""
    return (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))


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
    a, axis = with_axis(a, axis)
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
    options = options | {"stable": True} if options else {"kind": "stable"}  # never both
    return take_along_axis(a, np.argsort(a, axis, **options), axis)
