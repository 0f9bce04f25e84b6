"""The kernel of a matrix product: a tile of the result stays in registers while it is summed."""

import math
from typing import NamedTuple

from . import machine
from .ir import BITS, TYPES, Code, Integer, Vector
from .launch import Grid, Launch, Space, cut, parts_for
from .tasks import Product

TILE_ROWS = 6
PANEL_DEPTH = 256  # rows of the right factor that are copied into the cache at a time
LEAST_PACKED_ROWS = 24  # of the left factor; fewer do not repay that copy
LEAST_PART_ROWS = 128
PART_ROWS = 512  # of the left factor; about as many stay in the cache from one panel to the next


def beats_blas(rows: int, depth: int, columns: int) -> bool:
    """BLAS wins on huge products, and sooner where it may have a matrix unit to itself (ARM)."""
    is_wide = machine.host().bits > 128
    if 1 in (rows, depth, columns):
        return is_wide or depth == 1 or rows * depth * columns <= 2**17
    return rows * depth * columns <= (2**32 if is_wide else 1_500_000)


class ProductKernel(NamedTuple):
    kind: str
    grid: Grid  # over the batch, the rows, the depth and the columns
    lanes: int
    heights: tuple[int, int]  # of a whole tile, and of the one that is left over
    widths: tuple[int, int]
    packs: bool  # whether panels of the right factor are first copied to adjacent memory

    def write(self, code: Code) -> None:
        _Writer(self, code).write()


def launches(product: Product) -> list[Launch]:
    (a, b), c = product.sources, product.target
    *batch, rows, columns = c.shape
    depth, kind, bits = a.shape[-1], TYPES[c.dtype], machine.host().bits
    lanes = bits // BITS[kind]
    width = lanes * (4 if bits == 512 else 2)  # with 6 rows, as many as the registers allow
    # A height that divides the rows saves compiling a second tile.
    height = next((h for h in (TILE_ROWS, 5, 4) if rows % h == 0 and rows <= 64), TILE_ROWS)

    sizes = (*batch, rows, depth, columns)
    strides = [(*a.strides, 0), (*b.strides[:-2], 0, *b.strides[-2:]), (*c.strides[:-1], 0, 1)]
    space = Space(sizes, [a, b, c], strides, {})
    parts = parts_for(math.prod(sizes) / min(lanes, columns))
    # A part packs its own panels, so the rows are cut last, unless they overflow the cache.
    row_axis, row_parts = len(batch), min(-(-rows // PART_ROWS), parts)
    for axis, unit in [
        *((k, 1) for k in range(row_axis)),
        (row_axis + 2, width),
        (row_axis, height),
    ]:
        if axis != row_axis:
            wanted = parts // row_parts or 1
        else:
            wanted = min(parts, -(-rows // LEAST_PART_ROWS))
        if (length := cut(sizes[axis], wanted, unit)) < sizes[axis]:
            space.cuts[axis] = length
            parts //= -(-sizes[axis] // length)

    packs = b.strides[-1] != 1 or rows >= LEAST_PACKED_ROWS
    tiles = (height, rows % height), (width, columns % width)
    return [Launch(ProductKernel(kind, space.grid(), lanes, *tiles, packs), space)]


class _Writer:
    def __init__(self, kernel: ProductKernel, code: Code) -> None:
        self.kernel, self.code, self.kind, self.lanes = kernel, code, kernel.kind, kernel.lanes
        self.pointers, self.sizes, self.strides = kernel.grid.read(code)
        if kernel.packs:
            size = PANEL_DEPTH if isinstance(self.sizes[-2], str) else self.sizes[-2]
            self.panel = code.value(f"alloca [{size * kernel.widths[0]} x {self.kind}], align 64")

    def write(self) -> None:
        code, (*batch, _, depth, columns) = self.code, self.sizes
        with (
            code.loops(batch) as counters,
            code.loop(0, depth, PANEL_DEPTH) as first,
        ):
            if isinstance(depth, str):
                left = code.value(f"sub i64 {depth}, {first}")
                depth = code.call("llvm.smin.i64", "i64", [left, str(PANEL_DEPTH)])
            for start, stop, width in code.runs(columns, self.kernel.widths):
                with code.loop(start, stop, width) as column:
                    corner = [*counters, 0, first, column]
                    a, b, c = (
                        code.moved(pointer, self.kind, corner, strides)
                        for pointer, strides in zip(self.pointers, self.strides, strict=True)
                    )
                    self._panel(a, b, c, first, depth, width)

    def _panel(self, a: str, b: str, c: str, first: Integer, depth: Integer, width: int) -> None:
        """Add the product of some columns of `a` and a panel of `b` to `c`, a tile at a time."""
        code, kind, lanes = self.code, self.kind, self.lanes
        (*_, a_row, a_step, _), (*_, b_step, _), (*_, c_row, _, _) = self.strides
        stored = loaded = {j: min(lanes, width - j) for j in range(0, width, lanes)}
        if self.kernel.packs:
            loaded = {j: 2 ** (count - 1).bit_length() for j, count in stored.items()}
            b, b_step = self._packed(b, depth, stored, loaded)
        for start, stop, height in code.runs(self.sizes[-3], self.kernel.heights):
            with code.loop(start, stop, height) as row:
                a_corner, c_corner = (
                    code.address(a, kind, row, a_row),
                    code.address(c, kind, row, c_row),
                )
                a_rows = [code.address(a_corner, kind, i, a_row) for i in range(height)]
                cells = [(i, j) for i in range(height) for j in stored]
                places = [code.moved(c_corner, kind, cell, (c_row, 1)) for cell in cells]
                totals = [code.constant(0, kind, loaded[j]) for _, j in cells]
                if first:  # after the first panel, go on from the sums so far
                    with code.loop(0, first, 2**62, totals):
                        for n, (_, j) in enumerate(cells):
                            totals[n] = code.load(places[n], kind, stored[j]).part(0, loaded[j])
                with code.loop(0, depth, 1, totals) as k:
                    b_row = code.address(b, kind, k, b_step)
                    right = {
                        j: code.load(code.address(b_row, kind, j), kind, n)
                        for j, n in loaded.items()
                    }
                    left = [code.address(a_start, kind, k, a_step) for a_start in a_rows]
                    for n, (i, j) in enumerate(cells):
                        factor = code.load(left[i], kind, loaded[j], stride=0)
                        totals[n] = factor.intrinsic("fmuladd", right[j], totals[n])
                for (_, j), total, place in zip(cells, totals, places, strict=True):
                    code.store(total.part(0, stored[j]), place)

    def _packed(
        self, b: str, depth: Integer, stored: dict[int, int], loaded: dict[int, int]
    ) -> tuple[str, int]:
        """Copy a panel, with its rows padded to whole vectors. Returns it, and a row's length."""
        code, kind, lanes, strides = self.code, self.kind, self.lanes, self.strides[1][-2:]
        length = len(stored) * lanes
        is_transposed = strides[0] == 1 != strides[1]
        for start, stop, step in code.runs(depth, [lanes, 1] if is_transposed else [1]):
            with code.loop(start, stop, step) as k:
                for j, count in stored.items():
                    corner = code.moved(b, kind, (k, j), strides)
                    if step == 1:
                        rows = [code.load(corner, kind, count, strides[1])]
                    else:
                        starts = [code.address(corner, kind, n, strides[1]) for n in range(count)]
                        columns = [code.load(pointer, kind, lanes) for pointer in starts]
                        rows = _transposed(columns + [columns[0].like(0)] * (lanes - count))
                    place = code.moved(self.panel, kind, (k, j), (length, 1))
                    for n, row in enumerate(rows):
                        code.store(row.part(0, loaded[j]), code.address(place, kind, n * length))
        return self.panel, length


def _transposed(vectors: list[Vector]) -> list[Vector]:
    """Riffling the two halves of a square of n vectors log₂ n times transposes it."""
    size, half = len(vectors), len(vectors) // 2
    riffle = [pick for k in range(size) for pick in (k, k + size)]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [
            a.shuffled(picks, b) for a, b in pairs for picks in (riffle[:size], riffle[size:])
        ]
    return vectors
