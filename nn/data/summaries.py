"""The rows of totals or means that a spreadsheet may have below its data."""

import re

import numpy as np

from .columns import ENOUGH_ROWS
from .grid import Grid

HEADING = re.compile(r"(?i)((grand )?totals?|sum|mean|average|median|min|max|count|st ?dev|sd):?")
MOST_SUMMARIES = 8


def drop_summaries(grid: Grid) -> None:
    """Take them out of the grid. A row that may be either a summary or a sample is refused."""
    end, totals = len(grid.rows), np.nansum(grid.values[:-MOST_SUMMARIES], 0)
    for row in range(max(0, end - MOST_SUMMARIES), end):
        has_heading = row > 1 and _has_heading(grid, row)
        is_total = row > 2 and _matches(grid, row, totals, 1e-3) and _exceeds_all_above(grid, row)
        stands_out = is_total and _stands_out(grid, row)
        is_summary = stands_out or (
            has_heading and (_matches(grid, row, totals, 1e-3) or _is_mean(grid, row, totals))
        )
        if is_summary and all(_has_heading(grid, later) for later in range(row + 1, end)):
            return grid.end_before(row)
        if is_summary or (row == end - 1 and (has_heading or (is_total and row >= ENOUGH_ROWS))):
            raise ValueError(
                f"{grid.path}, line {grid.rows[row]} may sum up the rows above it. If so, delete "
                "it; if it is a sample, move it to the top"
            )
        totals += np.nan_to_num(grid.values[row])


def _number_columns(grid: Grid, row: int) -> list[int]:
    is_number = np.isfinite(grid.values[row])
    is_number[list(grid.texts)] = False
    return np.flatnonzero(is_number).tolist()


def _matches(grid: Grid, row: int, expected: np.ndarray, rounding: float) -> bool:
    columns = _number_columns(grid, row)
    found = grid.values[row, columns]
    return bool(columns) and bool((abs(found - expected[columns]) <= rounding * abs(found)).all())


def _is_mean(grid: Grid, row: int, totals: np.ndarray) -> bool:
    counts = np.isfinite(grid.values[:row]).sum(0)
    return _matches(grid, row, totals / np.maximum(counts, 1), 0.02)


def _exceeds_all_above(grid: Grid, row: int) -> bool:
    """In two columns at least: one match may be chance."""
    columns = _number_columns(grid, row)
    return bool(np.sum(grid.values[row, columns] > np.fmax.reduce(grid.values[:row, columns])) > 1)


def _stands_out(grid: Grid, row: int) -> bool:
    """Whether it has a gap, or a text of its own such as the word for total in any language."""
    return np.isnan(grid.values[row]).any() or any(_is_unique(grid, row, k) for k in grid.texts)


def _has_heading(grid: Grid, row: int) -> bool:
    """A class may be called Average too, but then other rows belong to it."""
    return any(
        HEADING.fullmatch(cell) and (k not in grid.texts or _is_unique(grid, row, k))
        for k, cell in enumerate(grid.cells(row))
    )


def _is_unique(grid: Grid, row: int, column: int) -> bool:
    return bool(np.sum(grid.values[:, column] == grid.values[row, column]) == 1)
