"""The kernel of a matrix product: a tile of the result stays in registers while it is summed."""

import math
from typing import NamedTuple

from . import machine
from .ir import BITS, TYPES, Code, Integer, Vector
from .launch import LARGEST_BUILT_IN, Grid, Launch, Space, cut, parts_for
from .tasks import Product

TILE_HEIGHTS = 6, 5, 4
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
    height: int  # of a tile
    widths: tuple[int, int]  # of a whole tile, and of the one that is left over
    is_deep: bool  # whether it takes several panels
    packs: bool  # whether panels of the right factor are first copied to adjacent memory

    def write(self, code: Code) -> None:
        _Writer(self, code).write()


def launches(product: Product) -> list[Launch]:
    (a, b), c = product.sources, product.target
    *batch, rows, columns = c.shape
    depth, kind, bits = a.shape[-1], TYPES[c.dtype], machine.host().bits
    lanes = bits // BITS[kind]
    width = lanes * (4 if bits == 512 else 2)  # with 6 rows, as many as the registers allow
    heights = TILE_HEIGHTS if rows <= LARGEST_BUILT_IN else TILE_HEIGHTS[:1]
    height = min(rows, min(heights, key=lambda height: -rows % height))

    sizes = (*batch, rows, depth, columns)
    strides = [(*a.strides, 0), (*b.strides[:-2], 0, *b.strides[-2:]), (*c.strides[:-1], 0, 1)]
    space = Space(sizes, [a, b, c], strides, {})
    parts = parts_for(math.prod(sizes) / min(lanes, columns))
    # Each part packs its own panels, so the rows are cut only for the cache, or for want of parts.
    parts_left, row_axis, row_parts = parts, len(batch), -(-rows // PART_ROWS)
    for axis, unit in [*enumerate([1] * row_axis), (row_axis + 2, width), (row_axis, height)]:
        wanted = parts_left // row_parts or 1
        if axis == row_axis:
            is_short = parts // parts_left < 8
            wanted = min(parts_left, -(-rows // LEAST_PART_ROWS) if is_short else row_parts)
        if (length := cut(sizes[axis], wanted, unit)) < sizes[axis]:
            space.cuts[axis] = length
            parts_left //= -(-sizes[axis] // length)

    packs = b.strides[-1] != 1 or rows >= LEAST_PACKED_ROWS
    tiles = height, (width, columns % width), depth > PANEL_DEPTH
    return [Launch(ProductKernel(kind, space.grid(), lanes, *tiles, packs), space)]


class _Writer:
    def __init__(self, kernel: ProductKernel, code: Code) -> None:
        self.kernel, self.code, self.kind, self.lanes = kernel, code, kernel.kind, kernel.lanes
        self.pointers, self.sizes, self.strides = kernel.grid.read(code)
        if kernel.packs:
            size = PANEL_DEPTH if isinstance(self.sizes[-2], str) else self.sizes[-2]
            self.panel = code.allocate(self.kind, int(size) * kernel.widths[0])

    def write(self) -> None:
        code, (*batch, _, depth, columns) = self.code, self.sizes
        end = depth if self.kernel.is_deep else 1
        with code.loops(batch) as counters, code.loop(0, end, PANEL_DEPTH) as first:
            if self.kernel.is_deep:
                depth = self._least(code.value(f"sub i64 {depth}, {first}"), PANEL_DEPTH)
            for start, stop, width in code.runs(columns, self.kernel.widths):
                with code.loop(start, stop, width) as column:
                    a, b, c = (
                        code.moved(pointer, self.kind, [*counters, 0, first, column], strides)
                        for pointer, strides in zip(self.pointers, self.strides, strict=True)
                    )
                    self._panel(a, b, c, first, depth, width)

    def _panel(self, a: str, b: str, c: str, first: Integer, depth: Integer, width: int) -> None:
        """Add the product of some columns of `a` and a panel of `b` to `c`, a tile at a time."""
        code, kind, height, rows = self.code, self.kind, self.kernel.height, self.sizes[-3]
        (*_, a_row, a_step, _), (*_, b_step, _), (*_, c_row, _, _) = self.strides
        stored = loaded = {j: min(self.lanes, width - j) for j in range(0, width, self.lanes)}
        if self.kernel.packs:
            loaded = {j: 2 ** (count - 1).bit_length() for j, count in stored.items()}
            b, b_step = self._packed(b, depth, width)
        cells = [(i, j) for i in range(height) for j in stored]
        with code.loop(0, rows, height) as top:
            numbers = [code.value(f"add i64 {top}, {i}") for i in range(height)]
            if isinstance(rows, str) or rows % height:  # the last tile repeats the last row
                numbers = [self._least(n, code.value(f"sub i64 {rows}, 1")) for n in numbers]
            a_rows = [code.address(a, kind, number, a_row) for number in numbers]
            c_rows = [code.address(c, kind, number, c_row) for number in numbers]
            totals = [code.constant(0, kind, loaded[j]) for _, j in cells]
            with code.loop(0, depth, 1, totals) as k:
                at = code.address(b, kind, k, b_step)
                right = {j: code.load(code.address(at, kind, j), kind, loaded[j]) for j in loaded}
                left = [code.load(code.address(row, kind, k, a_step), kind, 1) for row in a_rows]
                for n, (i, j) in enumerate(cells):
                    factor = left[i].shuffled([0] * loaded[j])
                    totals[n] = factor.intrinsic("fmuladd", right[j], totals[n])
            places = [(code.address(c_rows[i], kind, j), stored[j]) for i, j in cells]
            totals = [total.part(0, n) for total, (_, n) in zip(totals, places, strict=True)]
            if first:  # one turn, unless this is the first panel
                with code.loop(0, first, 2**62, totals):
                    for n, (place, lanes) in enumerate(places):
                        totals[n] += code.load(place, kind, lanes)
            for total, (place, _) in zip(totals, places, strict=True):
                code.store(total, place)

    def _packed(self, b: str, depth: Integer, width: int) -> tuple[str, int]:
        """Copy a panel, with its rows padded to whole vectors. Returns it, and a row's length."""
        code, kind, strides = self.code, self.kind, self.strides[1][-2:]
        length = -(-width // self.lanes) * self.lanes
        is_transposed = strides[0] == 1 != strides[1]
        lanes = min(self.lanes, 8) if is_transposed else self.lanes  # larger squares compile slowly
        for start, stop, step in code.runs(depth, [lanes, 1] if is_transposed else [1]):
            with code.loop(start, stop, step) as k:
                for left, right, count in code.runs(width, [lanes, width % lanes]):
                    with code.loop(left, right, count) as j:
                        corner = code.moved(b, kind, (k, j), strides)
                        place = code.moved(self.panel, kind, (k, j), (length, 1))
                        for n, row in enumerate(self._rows(corner, step, count)):
                            code.store(row.part(0, lanes), code.address(place, kind, n * length))
        return self.panel, length

    def _rows(self, corner: str, height: int, width: int) -> list[Vector]:
        """A block of `b`. One with several rows is read by columns."""
        code, kind, stride = self.code, self.kind, self.strides[1][-1]
        if height == 1:
            return [code.load(corner, kind, width, stride)]
        columns = [
            code.load(code.address(corner, kind, n, stride), kind, height) for n in range(width)
        ]
        return _transposed(columns + [columns[0].like(0)] * (height - width))

    def _least(self, a: Integer, b: Integer) -> str:
        return self.code.call("llvm.smin.i64", "i64", [str(a), str(b)])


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
