"""The kernel of a matrix product: a tile of the result stays in registers while it is summed."""

from typing import Any, NamedTuple

from .ir import BITS, TYPES, Code, blocks
from .tasks import Product, View

TILE_ROWS = 6


class ProductKernel(NamedTuple):
    kind: str
    shape: tuple[int, ...]  # of the result
    depth: int
    strides: tuple[tuple[int, ...], ...]  # of the two factors and the result

    def write(self, code: Code, vector_bits: int) -> None:
        *batch, rows, columns = self.shape
        lanes = vector_bits // BITS[self.kind]
        vectors = 4 if vector_bits == 512 else 2  # with 6 rows, as many as the registers allow
        pointers = [code.pointer() for _ in self.strides]
        with code.loops(batch) as counters:
            for first_column, last_column, width in blocks(columns, lanes * vectors):
                with code.loop(first_column, last_column, width) as column:
                    for first_row, last_row, height in blocks(rows, _tile_height(rows)):
                        with code.loop(first_row, last_row, height) as row:
                            corners = [[row, 0], [0, column], [row, column]]
                            starts = [
                                code.moved(pointer, self.kind, counters + corner, strides)
                                for pointer, corner, strides in zip(
                                    pointers, corners, self.strides, strict=True
                                )
                            ]
                            widths = {k: min(lanes, width - k) for k in range(0, width, lanes)}
                            self._tile(code, starts, height, widths)

    def _tile(self, code: Code, starts: list[str], height: int, widths: dict[int, int]) -> None:
        kind, (a, b, c), (a_strides, b_strides, c_strides) = self.kind, starts, self.strides
        totals: dict[Any, str] = {
            (row, column): code.variable(code.constant(0, kind, lanes))
            for row in range(height)
            for column, lanes in widths.items()
        }
        with code.loop(0, self.depth) as k:
            a, b = (
                code.moved(a, kind, [k], a_strides[-1:]),
                code.moved(b, kind, [k], b_strides[-2:-1]),
            )
            right = {
                j: code.load(code.address(b, kind, j), kind, lanes) for j, lanes in widths.items()
            }
            for (row, column), total in totals.items():
                lanes = widths[column]
                left = code.load(code.address(a, kind, row * a_strides[-2]), kind, lanes, stride=0)
                code.set(
                    total, left.intrinsic("fmuladd", right[column], code.get(total, kind, lanes))
                )
        for (row, column), total in totals.items():
            place = code.address(c, kind, row * c_strides[-2] + column)
            code.store(code.get(total, kind, widths[column]), place)


def _tile_height(rows: int) -> int:
    """A height that divides the rows saves compiling a second tile."""
    return next((height for height in (TILE_ROWS, 5, 4) if rows % height == 0), TILE_ROWS)


def describe(product: Product) -> tuple[ProductKernel, list[View]]:
    places = [*product.sources, product.target]
    kind, depth = TYPES[product.target.buffer.dtype], product.sources[0].shape[-1]
    return ProductKernel(
        kind, product.target.shape, depth, tuple(v.strides for v in places)
    ), places
