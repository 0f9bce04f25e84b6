"""Cuts an array along the edges of overlapping slices, as the gradient of a stencil needs."""

import itertools
import math
from typing import Any

from ...ops.indexing import parts_of

MOST_TILES = 32

# A tile's index; and for each slice over it, its number, its shape, and the tile's index within it.
Tile = tuple[tuple[slice, ...], list[tuple[int, tuple[int, ...], tuple[slice, ...]]]]


def tiles_of(shape: tuple[int, ...], indices: list[Any]) -> list[Tile] | None:
    """None if an index is more than plain slices, or if the tiles would be too many."""
    boxes = []
    for index in indices:
        parts = parts_of(index)
        ends = [end for part in parts if type(part) is slice for end in (part.start, part.stop)]
        is_plain = all(type(part) is slice and part.step in (None, 1) for part in parts)
        if not is_plain or not all(end is None or type(end) is int for end in ends):
            return None
        parts += (slice(None),) * (len(shape) - len(parts))
        boxes.append([range(size)[part] for size, part in zip(shape, parts, strict=True)])
    cuts = [
        sorted({0, size, *(end for box in boxes for end in (box[axis].start, box[axis].stop))})
        for axis, size in enumerate(shape)
    ]
    if math.prod(len(edges) - 1 for edges in cuts) > MOST_TILES:
        return None
    tiles = []
    for tile in itertools.product(*map(itertools.pairwise, cuts)):
        covering = []
        for number, box in enumerate(boxes):
            pairs = list(zip(tile, box, strict=True))
            if all(start in run for (start, _), run in pairs):
                within = tuple(
                    slice(start - run.start, stop - run.start) for (start, stop), run in pairs
                )
                covering.append((number, tuple(map(len, box)), within))
        tiles.append((tuple(itertools.starmap(slice, tile)), covering))
    return tiles
