"""Functions that move, repeat, drop or join entries. None needs a rule of its own."""

import inspect
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..backprop import Piece
from ..tensor import unwrap
from ..tree import tree_map
from ..values import Array
from .declare import implements, operand, refuse
from .indexing import along, concatenate, getitem, scatter


def rearrange(function: Any, a: Array, *args: Any, **options: Any) -> Any:
    """Apply `function` to the positions of the entries, then fetch those. 0 stands for a zero."""
    positions = np.arange(1, a.size + 1).reshape(a.shape)
    moved = function(positions, *unwrap(args, function.__name__), **unwrap(options))
    entries = concatenate([np.zeros(1, a.dtype), a.ravel()])
    return tree_map(lambda index: getitem(entries, index), moved)


def _by_position(function: Any) -> None:
    @implements(function)
    def rearranged(*args: Any, **options: Any) -> Any:
        first = args[0] if args else options.pop(next(iter(inspect.signature(function).parameters)))
        return rearrange(function, operand(first), *args[1:], **options)


for _function in (
    np.repeat, np.tile, np.rot90, np.delete, np.resize,
    np.diag, np.diagflat, np.diagonal, np.tril, np.triu,
):  # fmt: skip
    _by_position(_function)


# The rest would work by position too, but slices are many times faster on large arrays.


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    for steps, k in np.broadcast(shift, normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)):
        cut = -int(steps) % max(a.shape[k], 1)
        a = concatenate([a[along(k, slice(cut, None))], a[along(k, slice(cut))]], int(k))
    return a


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Array:
    if mode in ("edge", "wrap", "reflect", "symmetric") and options.get("reflect_type") != "odd":
        return rearrange(np.pad, array, pad_width, mode, **options)
    refuse("pad", mode=None if mode == "constant" else (mode, options))
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    border = np.pad(
        np.zeros(array.shape, array.dtype), pad_width, **unwrap(options, "pad's values")
    )
    starts = widths[:, 0].tolist()
    inside = tuple(slice(k, k + size) for k, size in zip(starts, array.shape, strict=True))
    padded = scatter([Piece(array, inside, scatter)], border.shape)
    return padded + border if options else padded


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, out: None = None, **options: Any) -> Array:
    arrays = [operand(a) for a in arrays]
    axis = normalize_axis_index(axis, arrays[0].ndim + 1)
    widened = [a.reshape((*a.shape[:axis], 1, *a.shape[axis:])) for a in arrays]
    return concatenate(widened, axis, out, **options)


@implements(np.hstack)
def hstack(tup: Any, **options: Any) -> Array:
    arrays = [np.atleast_1d(operand(a)) for a in tup]
    return concatenate(arrays, min(arrays[0].ndim - 1, 1), **options)


@implements(np.vstack)
def vstack(tup: Any, **options: Any) -> Array:
    return concatenate([np.atleast_2d(operand(a)) for a in tup], 0, **options)


@implements(np.dstack)
def dstack(tup: Any) -> Array:
    return concatenate([np.atleast_3d(operand(a)) for a in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Array:
    return concatenate([a if a.ndim > 1 else a.reshape(-1, 1) for a in map(operand, tup)], 1)


implements(np.append)(lambda arr, values, axis=None: concatenate([arr, values], axis))


def _splitter(function: Any) -> Any:
    @implements(function)
    def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
        axis = normalize_axis_index(axis, ary.ndim)
        runs = function(np.arange(ary.shape[axis]), unwrap(indices_or_sections))
        ends = [(int(run[0]), int(run[-1]) + 1) if run.size else (0, 0) for run in runs]
        return [ary[along(axis, slice(*pair))] for pair in ends]

    return split


_splitter(np.array_split)
_split = _splitter(np.split)
implements(np.vsplit)(lambda ary, indices_or_sections: _split(ary, indices_or_sections, 0))
implements(np.dsplit)(lambda ary, indices_or_sections: _split(ary, indices_or_sections, 2))
implements(np.hsplit)(
    lambda ary, indices_or_sections: _split(ary, indices_or_sections, min(ary.ndim - 1, 1))
)
if hasattr(np, "unstack"):  # NumPy 2.1
    implements(np.unstack)(lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)))
