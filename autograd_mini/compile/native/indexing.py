"""Lowers reading and writing at an index. Slices become strides, and index arrays offsets."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ...ops.indexing import parts_of
from ...trace import Variable
from .builder import Builder, literal, require
from .tasks import BasicPart, Shape, Sink, View

LEAST_TILED = 4096  # smaller sums of slices are not worth a kernel for each tile
MOST_TILES = 32
MOST_RECOMPUTED = 40
CHEAP = {"add", "subtract", "multiply", "negative", "copy"}
INT64 = np.dtype(np.int64)


def indexed(build: Builder, view: View, index: object) -> list[View]:
    """The entries that the index picks; and if it has arrays, the offsets to add to them."""
    parts = [_part(build, each) for part in parts_of(index) for each in _without_mask(part)]
    basic = [part for part in parts if not isinstance(part, View)]
    if len(basic) == len(parts):
        return [view.sliced(*basic)]

    # Beside an array, an integer counts as an array too. Keep the axes of both for now.
    arrays = {k: part for k, part in enumerate(parts) if isinstance(part, View | int)}
    whole = view.sliced(*(slice(None) if isinstance(p, View | int) else p for p in parts))
    skipped = len(whole.shape) - len(parts)  # how many more axes than one `...` stands for
    axes = [k + skipped if ... in parts[:k] else k for k in arrays]
    terms = []
    for axis, part in zip(axes, arrays.values(), strict=True):
        length, stride = (build.view(n, INT64) for n in (whole.shape[axis], whole.strides[axis]))
        positions = part if isinstance(part, View) else build.view(part, INT64)
        terms.append(build.map("offset", INT64, positions, length, stride))
    offsets = _total(build, terms, INT64)

    # The arrays' shape stands where they stood if they are neighbours, and else first.
    first = axes[0] if max(arrays) - min(arrays) < len(arrays) else 0
    rest = whole.permuted([k for k in range(len(whole.shape)) if k not in axes])
    shape = rest.shape[:first] + offsets.shape + rest.shape[first:]
    entries = rest.sliced(*[slice(None)] * first, *[None] * len(offsets.shape))
    offsets = offsets.sliced(..., *[None] * (len(rest.shape) - first))
    return [entries.broadcast(shape), offsets.broadcast(shape)]


def _without_mask(part: object) -> Sequence[object]:
    """A constant mask stands for the positions at which it is true."""
    if isinstance(part, Variable) and part.constant is not None and part.shape:
        return part.constant.nonzero() if part.dtype.kind == "b" else [part]
    return [part]


def _part(build: Builder, part: object) -> BasicPart | View:
    if isinstance(part, Variable) and (part.shape or part.constant is None):
        require(part.dtype.kind == "i")
        return build.views[part]
    part = literal(part)
    if part is None or part is ... or type(part) is slice or type(part) is int:
        return part
    positions = np.array(part)
    require(positions.dtype == INT64 and positions.size)
    return build.constant((positions.shape, positions.tobytes()), positions)


def _total(build: Builder, terms: list[View], dtype: np.dtype) -> View:
    total, *others = terms or [build.view(0, dtype)]
    for term in others:
        total = build.map("add", dtype, total, term)
    return total


def updated(
    build: Builder,
    start: View,
    op: str,
    changes: Sequence[tuple[object, object]],
    is_guarded: bool = False,
) -> View:
    """A copy of `start`, with `op` applied for each pair of an index and its new values.

    The schedule drops the copy if nothing reads `start` later.
    """
    target = View.new(start.shape, start.dtype)
    build.tasks.append(Sink("store", target, [start], is_copy=start.is_whole()))
    for index, values in changes:
        place, *offsets = indexed(build, target, index)
        require(0 not in place.shape)
        build.sink(op, place, build.view(values, start.dtype), *offsets, is_guarded=is_guarded)
    return target


def scattered(build: Builder, node: Variable) -> View:
    """Zeros, plus a piece at each index."""
    _, _, indices, *pieces = node.args
    require(node.dtype.kind == "f")
    boxes = [_box(node.shape, index) for index in indices]
    if math.prod(node.shape) >= LEAST_TILED and all(boxes):
        edges = [
            sorted({0, size, *(end for box in boxes for end in (box[axis].start, box[axis].stop))})
            for axis, size in enumerate(node.shape)
        ]
        if math.prod(len(ends) - 1 for ends in edges) <= MOST_TILES:
            views = [build.view(piece, node.dtype) for piece in pieces]
            return _tiled(build, View.new(node.shape, node.dtype), edges, boxes, views)
    zeros = build.view(0, node.dtype).broadcast(node.shape)
    return updated(build, zeros, "increment", list(zip(indices, pieces, strict=True)))


def _box(shape: Shape, index: object) -> tuple[range, ...]:
    """The range on each axis, or nothing if the index is more than plain slices."""
    parts = parts_of(index)
    if not all(type(part) is slice and part.step in (None, 1) for part in parts):
        return ()
    parts = parts_of(literal(parts)) + (slice(None),) * (len(shape) - len(parts))
    return tuple(range(size)[part] for size, part in zip(shape, parts, strict=True))


def _tiled(
    build: Builder,
    target: View,
    edges: list[list[int]],
    boxes: list[tuple[range, ...]],
    pieces: list[View],
) -> View:
    """Cut the target along the edges of overlapping slices, as the gradient of a stencil has.

    Each tile is then written once, as the sum of the pieces that cover it.
    """
    for tile in itertools.product(*map(itertools.pairwise, edges)):
        terms, known = [], dict[tuple[View, str], View]()
        for box, piece in zip(boxes, pieces, strict=True):
            pairs = list(zip(tile, box, strict=True))
            if all(start in run for (start, _), run in pairs):
                part = [slice(start - run.start, stop - run.start) for (start, stop), run in pairs]
                piece = piece.broadcast(tuple(map(len, box)))
                is_cheap = len(set(boxes)) <= 2  # each box repeats the arithmetic
                terms.append(
                    _recomputed(build, piece, part, known) if is_cheap else piece.sliced(*part)
                )
        place = target.sliced(*itertools.starmap(slice, tile))
        build.sink("store", place, _total(build, terms, target.dtype))
    return target


def _recomputed(
    build: Builder, view: View, part: list[slice], known: dict[tuple[View, str], View]
) -> View:
    """`view[part]`, by doing its cheap arithmetic again on the slices of its sources."""
    task, key = build.maps.get(view.buffer), (view, repr(part))
    if not task or task.target != view or task.op not in CHEAP or len(known) > MOST_RECOMPUTED:
        return view.sliced(*part)
    if key not in known:
        known[key] = view  # counts towards the limit while its sources are visited
        sources = [_recomputed(build, source, part, known) for source in task.sources]
        known[key] = build.map(task.op, view.dtype, *sources, work=task.work)
    return known[key]
