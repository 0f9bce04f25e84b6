"""What the columns of a table are: labels, row numbers or features. Doubt is refused."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from .grid import Grid
from .layout import key

LABEL_NAMES = {"label", "labels", "target", "class"}
ID_NAME = r"(?i:index|rownames|unnamed: [\d.]+|\.\.\.1|row|n[or]\.?|obs|#|(.*[ _])?id)|.*[a-z]I[Dd]"
ENOUGH_ROWS = 8  # in fewer, a pattern may well be chance

Choice = int | str | Sequence[int | str]


def find(grid: Grid, choice: Choice) -> list[int]:
    found, numbers = [], range(len(grid.names))
    by_name = {key(name): k for k, name in enumerate(grid.names)}
    for wanted in [choice] if isinstance(choice, str | int | np.integer) else choice:
        k = by_name.get(key(wanted)) if isinstance(wanted, str) else wanted
        if k is None or not -len(numbers) <= k < len(numbers):
            which = f"no column {wanted!r}" if k is None else "no such column"
            raise ValueError(f"{grid.path} has {which}; it has {grid.listed(numbers)}")
        found.append(numbers[k])
    return list(dict.fromkeys(found))


def data_columns(grid: Grid) -> tuple[list[int], list[int]]:
    """The columns that hold data, and those that by name and content are row numbers."""
    filled = [k for k, name in enumerate(grid.header) if name or k not in grid.empty]
    ids = []
    for k in filled if grid.has_header and filled[2:] else ():
        name, values = grid.header[k], grid.values[:, k]
        if (re.fullmatch(ID_NAME, name) or not (name or k)) and (values % 1 == 0).all():
            is_index = not name and k not in grid.texts  # a pandas index may repeat
            ids += [k] * (is_index or len(np.unique(values)) == len(values))
    return [k for k in filled if k not in ids], ids


def may_be_ids(values: np.ndarray) -> bool:
    """Whether they are whole numbers that hardly repeat, and are long or nearly consecutive."""
    if len(values) < ENOUGH_ROWS or (values[:1000] % 1 != 0).any():
        return False
    is_long_or_dense = np.median(values) >= 10_000 or np.ptp(values) < 1.1 * len(values)
    return bool(is_long_or_dense and len(np.unique(values)) > 0.9 * len(values))


def may_be_header(grid: Grid, label: int) -> bool:
    """Whether the first row stands out, as `0,1,2,3` and `400,410,species` do."""
    if label in grid.texts and np.sum(grid.values[:, label] == 0) == 1:
        classes = grid.texts[label]
        return len(grid.rows) > len(classes) or key(classes[0]) in LABEL_NAMES
    first, *others = np.delete(grid.values[:ENOUGH_ROWS], list(grid.texts), 1)
    steps, least = np.diff(first), 3 if len(grid.rows) > 10 else 4
    is_series = len(first) >= least and steps[0] > 0 and (steps == steps[0]).all()
    return bool(is_series and not any((np.diff(row) == steps).all() for row in others))


def guess_labels(grid: Grid, usable: list[int], regression: bool | None) -> list[int]:
    named = [k for k in usable if key(grid.names[k]) in LABEL_NAMES]
    if len(named) == 1 or regression or len(usable) < 2:
        return named if len(named) == 1 else usable[-1:]
    texts = [k for k in usable if k in grid.texts]
    chosen = texts[:1] or _one_hot_block(grid, usable) or usable[-1:]
    others = [k for k in usable if k not in chosen]
    if texts:
        suspects = usable[-1:]
    elif chosen[1:] and grid.has_header:  # the block may be the dummies of a feature
        suspects = others
    else:  # the first column may be the labels, unless it is one of many alike, as pixels are
        tops = np.fmax.reduce(grid.values[:1000, others])
        is_clear = np.mean(tops == tops[0]) > 0.8 or key(grid.names[chosen[0]]) in ("y", "outcome")
        suspects = [] if is_clear else others[:1]
    rivals = texts[1:] + [k for k in suspects if k not in texts and _has_few_values(grid, k)]
    if rivals:
        listed = f"{grid.listed(chosen, ' + ')} or {grid.listed(rivals, ' or ')}"
        raise ValueError(f"{grid.path}: the labels may be {listed}. Pick them with --target")
    return chosen


def _has_few_values(grid: Grid, column: int) -> bool:
    values = np.unique(grid.values[np.isfinite(grid.values[:, column]), column])
    is_few = 1 < len(values) <= min(10, len(grid.rows) / 4)
    return is_few and (is_counting(values) or values.tolist() == [-1, 1])


def _one_hot_block(grid: Grid, usable: list[int]) -> list[int]:
    """The last columns, if nearly every row has a single 1 in them."""
    tail = [*takewhile(lambda k: np.isin(grid.values[:, k], (0, 1)).mean() >= 0.9, usable[:0:-1])]
    shares = (grid.values[:, tail].cumsum(1) == 1).mean(0)[1:]
    sizes = 2 + np.flatnonzero(shares == shares.max(initial=0.9))
    if len(sizes) > 1:
        grid.refuse(0, usable[-sizes[1]], "these zeros may be a feature or a class; use --target")
    return usable[-sizes[0] :] if len(sizes) else []


def is_counting(values: np.ndarray) -> bool:
    """Whether they run 0, 1, 2, … or 1, 2, 3, …"""
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())
