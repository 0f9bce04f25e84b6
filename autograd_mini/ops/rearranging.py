"""Functions that move, repeat, drop or join entries. None needs a rule of its own."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..arrays.dispatch import unwrap
from ..arrays.operators import Function
from ..core.op import Array
from .declare import Axis, Shape, implements, operand, refuse
from .indexing import along, concatenate, getitem, scatter, with_axis


def _by_position(function: Function, a: Array, axis: int | None, setting: Array) -> Array:
    """Apply `function` to the positions along an axis, and then fetch those."""
    a, axis = with_axis(a, axis)
    positions = function(np.arange(a.shape[axis]), unwrap(setting, function.__name__))
    return getitem(a, along(axis, positions))


implements(np.delete)(lambda arr, obj, axis=None: _by_position(np.delete, operand(arr), axis, obj))


def _repeated(a: Array, outer: Sequence[int], inner: Sequence[int]) -> Array:
    """Along each axis, the whole `outer` times, and each entry `inner` times."""
    sizes = list(zip(outer, a.shape, inner, strict=True))
    spread = a.reshape([k for size in a.shape for k in (1, size, 1)])
    spread = np.broadcast_to(spread, [k for three in sizes for k in three])
    return spread.reshape(list(map(math.prod, sizes))).copy()


@implements(np.tile)
def tile(A: Array, reps: Shape) -> Array:
    a, counts = operand(A), np.ravel(reps).tolist()
    a = a.reshape((1,) * (len(counts) - a.ndim) + a.shape)
    return _repeated(a, [1] * (a.ndim - len(counts)) + counts, [1] * a.ndim)


@implements(np.repeat)
def repeat(a: Array, repeats: Array, axis: int | None = None) -> Array:
    a = np.atleast_1d(operand(a))
    if not isinstance(repeats, int | np.integer):
        return _by_position(np.repeat, a, axis, repeats)
    a, axis = with_axis(a, axis)
    return _repeated(a, [1] * a.ndim, [int(repeats) if k == axis else 1 for k in range(a.ndim)])


@implements(np.resize)
def resize(a: Array, new_shape: Shape) -> Array:
    entries = a.ravel() if a.size else np.pad(a.ravel(), (0, 1))  # nothing is resized to zeros
    return _by_position(np.resize, entries, 0, new_shape)


def _is_lower(m: Array, k: int) -> np.ndarray:
    return np.tril(np.ones(m.shape[-2:], bool), k)


@implements(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    return np.where(_is_lower(m, k), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    return np.where(_is_lower(m, k - 1), m.dtype.type(0), m)


@implements(np.flip)
def flip(m: Array, axis: Axis = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not shape {v.shape}")
    return np.diagonal(v, k) if v.ndim == 2 else diagflat(v, k)


@implements(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    places, size = np.arange(v.size), v.size + abs(k)
    return scatter((size, size), [(places + max(-k, 0), places + max(k, 0))], [v.ravel()])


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
    widths = np.zeros((array.ndim, 2), int)
    for axis, width in pad_width.items() if isinstance(pad_width, dict) else [(..., pad_width)]:
        np.copyto(widths[axis], width)  # which, unlike an assignment, refuses a fraction
    if mode in ("edge", "wrap", "reflect", "symmetric") and options.get("reflect_type") != "odd":
        for axis, (size, width) in enumerate(zip(array.shape, widths, strict=True)):
            positions = np.pad(np.arange(size), width, mode, **options)  # type: ignore
            before, _, after = np.split(positions, [width[0], width[0] + size])
            array = concatenate(
                [array[along(axis, before)], array, array[along(axis, after)]], axis
            )
        return array
    refuse("pad", mode=None if mode == "constant" else (mode, options))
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
