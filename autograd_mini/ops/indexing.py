"""Taking entries out of an array, and its opposite, putting pieces into one."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..backprop import Piece
from ..tensor import RECORDED
from ..values import Array
from .declare import implements, op, operand, refuse

MOST_OPERANDS = 64  # every rule is handed all operands, so very long lists are joined in groups


def parts_of(index: Any) -> tuple:
    return index if isinstance(index, tuple) else (index,)


# Exported source includes this function's text, so it may call nothing but NumPy.
def add_into_zeros(shape, dtype, indices, *pieces):  # type: ignore[no-untyped-def]
    total = np.zeros(shape, dtype)
    for index, piece in zip(indices, pieces, strict=True):
        parts = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, (list, tuple, range, np.ndarray)) for part in parts):
            np.add.at(total, index, piece)  # an entry may be named twice
        else:
            total[index] += piece
    return total


def scatter(pieces: Sequence[Piece], shape: tuple[int, ...]) -> Array:
    """Zeros of this shape, with each piece added at its index."""
    values, indices = [p.values for p in pieces], tuple(p.index for p in pieces)
    is_recorded = any(getattr(value, "requires_grad", False) for value in values)
    if is_recorded and len(pieces) > MOST_OPERANDS:
        return scatter(pieces[::2], shape) + scatter(pieces[1::2], shape)
    rules = [lambda g, out, *args, k=k: g[args[2][k]] for k in range(len(pieces))]
    place = op(add_into_zeros, None, None, None, *rules, equals=add_into_zeros)
    return place(shape, values[0].dtype, indices, *values)


getitem = RECORDED[operator.getitem] = op(
    operator.getitem, lambda g, out, x, index: Piece(g, index, scatter), equals=operator.getitem
)


def along(axis: int, index: Any) -> tuple:
    """The index that applies `index` to one axis."""
    return (slice(None),) * axis + (index,)


def join(axis, *arrays):  # type: ignore[no-untyped-def]
    return np.concatenate(arrays, axis)


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0, out: None = None, **options: Any) -> Array:
    refuse("concatenate", out=out)
    arrays = [operand(a) if axis is not None else np.ravel(operand(a)) for a in arrays]
    axis = normalize_axis_index(axis or 0, arrays[0].ndim)
    if len(arrays) > MOST_OPERANDS:
        half = len(arrays) // 2
        arrays = [concatenate(arrays[:half], axis), concatenate(arrays[half:], axis)]
    edges = itertools.accumulate((sum(a.shape[axis : axis + 1]) for a in arrays), initial=0)
    indices = [along(axis, slice(*ends)) for ends in itertools.pairwise(edges)]
    rules = [lambda g, out, *args, index=index: g[index] for index in indices]
    joined = op(join, None, *rules, equals=join)(axis, *arrays)
    return joined if options.get("dtype") is None else joined.astype(options["dtype"])


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: None = None, mode: str = "raise") -> Array:
    refuse("take", out=out)
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    indices = operand(indices).astype(np.intp)
    if mode != "raise":
        length = a.shape[axis]
        indices = {"wrap": indices % length, "clip": np.clip(indices, 0, length - 1)}[mode]
    return getitem(a, along(axis, indices))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Array:
    arr = operand(arr).ravel() if axis is None else operand(arr)
    if indices.ndim != arr.ndim:
        raise ValueError("take_along_axis needs indices with as many axes as the array")
    grid: list[Any] = list(np.indices(arr.shape, sparse=True))
    grid[axis or 0] = indices
    return getitem(arr, tuple(grid))


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, **_: Any) -> Array:
    return take_along_axis(a, np.argsort(a, axis, kind="stable", order=order), axis)
