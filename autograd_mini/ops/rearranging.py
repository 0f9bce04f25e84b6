"""Functions that move, repeat, drop or join entries. None needs a rule of its own."""

import inspect
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..arrays.dispatch import unwrap
from ..arrays.operators import Function
from ..arrays.tree import tree_map
from ..core.op import Array
from .declare import Axis, implements, operand, refuse
from .indexing import along, concatenate, getitem, scatter


def rearrange(function: Function, a: Array, *args: Array, **options: Array) -> Array:
    """Apply `function` to the positions of the entries, then fetch those. 0 stands for a zero."""
    positions = np.arange(1, a.size + 1).reshape(a.shape)
    moved = function(positions, *unwrap(args, function.__name__), **unwrap(options))
    entries = concatenate([np.zeros(1, a.dtype), a.ravel()])
    return tree_map(lambda index: getitem(entries, index), moved)


def _by_position(function: Function) -> None:
    @implements(function)
    def rearranged(*args: Array, **options: Array) -> Array:
        first = args[0] if args else options.pop(next(iter(inspect.signature(function).parameters)))
        return rearrange(function, operand(first), *args[1:], **options)


for _function in (
    np.repeat, np.tile, np.delete, np.resize, np.diagflat, np.tril, np.triu,
):  # fmt: skip
    _by_position(_function)


# The rest would work by position too, but slices are many times faster on large arrays.


@implements(np.flip)
def flip(m: Array, axis: Axis = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    return np.diagonal(v, k) if v.ndim == 2 else rearrange(np.diag, v, k)


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k % 4):
        m = flip(m, second).swapaxes(first, second)
    return m[...]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.roll)
def roll(a: Array, shift: int | Sequence[int], axis: Axis = None) -> Array:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    for steps, k in np.broadcast(shift, normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)):
        cut = -int(steps) % max(a.shape[k], 1)
        a = concatenate([a[along(k, slice(cut, None))], a[along(k, slice(cut))]], int(k))
    return a


@implements(np.pad)
def pad(array: Array, pad_width: Array, mode: str = "constant", **options: Array) -> Array:
    if mode in ("edge", "wrap", "reflect", "symmetric") and options.get("reflect_type") != "odd":
        return rearrange(np.pad, array, pad_width, mode, **options)
    refuse("pad", mode=None if mode == "constant" else (mode, options))
    widths = np.zeros((array.ndim, 2), int)
    for axis, width in pad_width.items() if isinstance(pad_width, dict) else [(..., pad_width)]:
        widths[axis] = width
    border = np.pad(
        np.zeros(array.shape, array.dtype), pad_width, **unwrap(options, "pad's values")
    )
    starts = widths[:, 0].tolist()
    inside = tuple(slice(k, k + size) for k, size in zip(starts, array.shape, strict=True))
    padded = scatter(border.shape, [inside], [array])
    return padded + border if options else padded


@implements(np.stack)
def stack(arrays: Array, axis: int = 0, out: None = None, **options: Array) -> Array:
    arrays = [operand(a) for a in arrays]
    axis = normalize_axis_index(axis, arrays[0].ndim + 1)
    widened = [a.reshape((*a.shape[:axis], 1, *a.shape[axis:])) for a in arrays]
    return concatenate(widened, axis, out, **options)


@implements(np.hstack)
def hstack(tup: Array, **options: Array) -> Array:
    arrays = [np.atleast_1d(operand(a)) for a in tup]
    return concatenate(arrays, min(arrays[0].ndim - 1, 1), **options)


@implements(np.vstack)
def vstack(tup: Array, **options: Array) -> Array:
    return concatenate([np.atleast_2d(operand(a)) for a in tup], 0, **options)


@implements(np.dstack)
def dstack(tup: Array) -> Array:
    return concatenate([np.atleast_3d(operand(a)) for a in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Array) -> Array:
    return concatenate([a if a.ndim > 1 else a.reshape(-1, 1) for a in map(operand, tup)], 1)


implements(np.append)(lambda arr, values, axis=None: concatenate([arr, values], axis))


def _splitter(function: Function) -> Function:
    @implements(function)
    def split(ary: Array, indices_or_sections: Array, axis: int = 0) -> list[Array]:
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
implements(np.unstack)(lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)))
