"""`read_table`: a text file as features and labels."""

from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from ..limits import require_memory
from ..network import Network
from .columns import (
    ENOUGH_ROWS,
    LABEL_NAMES,
    Choice,
    data_columns,
    find,
    guess_labels,
    is_counting,
    may_be_header,
    may_be_ids,
)
from .grid import Grid
from .layout import NUMBER, key
from .summaries import drop_summaries

MOST_CLASSES = 1000


@dataclass
class Table:
    """Samples are columns. `classes` is empty when the targets are quantities."""

    X: np.ndarray
    Y: np.ndarray
    features: list[str]
    classes: list[str]
    targets: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # all that hold data, in the file's order
    notes: list[str] = field(default_factory=list)  # what was left out, or looks odd

    def split(self, share: float, seed: int | None = None) -> tuple["Table", "Table"]:
        """The rows to train on, and a random `share` held out, evenly from each class."""
        m = self.X.shape[1]
        count = round(share * m) if 0 < share < 1 else 0
        if not 0 < count < m:
            raise ValueError(f"a held-out share of {share} of {m} rows leaves one side empty")
        order = np.random.default_rng(seed).permutation(m)
        if self.classes:
            order = order[np.argsort(self.Y.argmax(0)[order], kind="stable")]
        held = np.zeros(m, bool)
        held[order[((np.arange(count) + 0.5) * m / count).astype(int)]] = True
        rest, part = (replace(self, X=self.X[:, k], Y=self.Y[:, k]) for k in (~held, held))
        return rest, part


def read_table(
    path: str | Path, target: Choice | None = None, *, ignore: Choice = (), keep: Choice = (),
    regression: bool | None = None, skip_incomplete: bool = False, keep_case: bool = False,
    header: bool | None = None, decimal: str | None = None, encoding: str = "utf-8-sig",
) -> Table:  # fmt: skip
    """Read a text table with one sample in each row. Where it is ambiguous, refuse.

    The labels are the column called label, target or class; or else the column of text; or the last
    one-hot columns; or the last column. `target` picks others, by name or by number from 0.
    `ignore` leaves columns out, and `keep` keeps one that looks like row numbers.
    """
    grid = Grid(path, header, decimal, encoding)
    drop_summaries(grid)
    (data, ids), kept = data_columns(grid), find(grid, keep)
    usable = sorted({*data, *kept} - {*find(grid, ignore)})
    chosen = guess_labels(grid, usable, regression) if target is None else find(grid, target)
    features = [k for k in usable if k not in chosen]
    if not features or not chosen:
        raise ValueError(f"{path} has no column left for {'features' if chosen else 'labels'}")
    may_be_text = [] if regression or chosen[1:] else chosen
    numbers = [k for k in features + chosen if k not in may_be_text]
    rows = grid.complete_rows(numbers, may_be_text, skip_incomplete)
    if grid.may_have_header and may_be_header(grid, chosen[0]):
        grid.refuse(0, 0, "this row may be a header or data. If it is data, use --no-header")
    is_unexplained = not grid.has_header and 0 in features and 0 not in kept and features[1:]
    if is_unexplained and may_be_ids(grid.values[rows, 0]):
        raise ValueError(f"{path}: column 1 may number the rows; use --ignore or --keep for it")

    notes = [f"Skipped line {n}: {grid.lines[n][:60]}" for n in grid.skipped]
    if left_out := [k for k in ids if k not in kept + chosen]:
        notes.append(f"Left out {grid.listed(left_out)}, which numbers the rows.")
    if not rows.all():
        notes.append(f"Skipped {np.sum(~rows)} of {len(rows)} rows, which have gaps.")
        grid.values, grid.rows = grid.values[rows], list(compress(grid.rows, rows))
    X, Y, in_order = grid.values.T[features], grid.values.T[chosen], sorted({*data, *kept, *chosen})
    inputs, targets, columns = ([grid.names[k] for k in ks] for ks in (features, chosen, in_order))
    table = Table(X, Y, inputs, [], targets, columns, notes)
    if not regression:
        is_certain = regression is False or (target is None and len(chosen) > 1)
        _find_classes(table, grid, chosen, is_certain, keep_case)
    if target is None and key(targets[0]) not in LABEL_NAMES:
        if rows.sum() > 1 and not np.ptp(Y, 1).any():
            raise ValueError(f"{path}: {targets[0]} never changes; pick labels with --target")
        if not regression and not 0 < len(table.classes) <= max(10, rows.sum() / 2):
            raise ValueError(
                f"{path}: {targets[0]} does not look like classes. Pick the labels with "
                "--target, or use --regression to predict the last column"
            )
    _note_leaks(table)
    return table


def read_features(
    path: str | Path, net: Network, *, ignore: Choice = (), skip_incomplete: bool = False,
    header: bool | None = None, decimal: str | None = None, encoding: str = "utf-8-sig",
) -> np.ndarray:  # fmt: skip
    """`X` for `net`: a sample for every row. With `skip_incomplete`, one with a gap is all NaN."""
    grid = Grid(path, header, decimal, encoding, keep_empty_rows=True)
    features = _features_for(net, grid, find(grid, ignore))
    rows = grid.complete_rows(features, [], skip_incomplete)
    return np.where(rows, grid.values.T[features], np.nan)


def read_iris() -> Table:
    """Iris, measured by E. Anderson and published by R. A. Fisher (1936); scikit-learn's copy."""
    return read_table(Path(__file__).with_name("iris.csv"))


def _features_for(net: Network, grid: Grid, ignored: list[int]) -> list[int]:
    """By name if both have names, and else by position, with or without the labels."""
    if any(name != f"column {k}" for k, name in enumerate(net.columns, 1)):
        if grid.has_header:
            return find(grid, net.features)
        for n in grid.skipped:
            if all(key(name) in key(grid.lines[n]) for name in net.features):
                raise ValueError(f"{grid.path}, line {n}: this header does not fit the columns")
    usable, count = [k for k in data_columns(grid)[0] if k not in ignored], net.sizes[0]
    if net.columns and len(usable) == len(net.columns):
        places = dict(zip(net.columns, usable, strict=True))
        in_words = {*grid.texts, *(column for column, _ in grid.words)}
        labels = grid.values[:, [places[t] for t in net.targets if places[t] not in in_words]]
        known = [0, 1] if net.targets[1:] else [c for c in net.classes if NUMBER["."].fullmatch(c)]
        # Else the extra column is some other, such as a row number, and the positions are off.
        if not net.classes or np.isin(labels[~np.isnan(labels)], np.array(known, float)).all():
            return [places[name] for name in net.features]
    numeric = [k for k in usable if k not in grid.texts]
    if len(numeric) == count or (not net.columns and len(numeric) - count in (1, net.sizes[-1])):
        return numeric[:count]
    problem = f"has {len(numeric)} columns of numbers, but the network takes {count}"
    raise ValueError(f"{grid.path} {problem}" + "; use --ignore" * (len(numeric) > count))


def _find_classes(
    table: Table, grid: Grid, chosen: list[int], is_certain: bool, keep_case: bool
) -> None:
    """If the labels are classes, name them and make `Y` one-hot."""
    Y, m, texts = table.Y, table.Y.shape[1], grid.texts.get(chosen[0])
    if chosen[1:]:
        is_sound = np.isin(Y, (0, 1)).all(0) & (Y.sum(0) == 1)
        if is_sound.all():
            table.classes = [grid.header[k] or str(number) for number, k in enumerate(chosen, 1)]
        elif is_certain:
            grid.refuse(int(is_sound.argmin()), chosen[0], "one-hot labels hold one 1, and else 0")
        return
    values, counts = np.unique(Y, return_counts=True)
    numbers = np.searchsorted(values, Y[0])
    if texts:  # spellings that differ only in case or spaces are one class, named by the commonest
        found, spellings = [texts[int(value)] for value in values], dict[str, str]()
        keys = found if keep_case else list(map(key, found))
        for k in np.argsort(-counts, kind="stable"):
            if (name := spellings.setdefault(keys[k], found[k])) != found[k]:
                table.notes.append(f"Counted {found[k]!r} as {name!r}; see --keep-case.")
        order, places = np.unique(keys, return_inverse=True)
        table.classes, numbers = [spellings[name] for name in order], places[numbers]
    else:  # classes are whole numbers that repeat, and that are few or count up without gaps
        most = max(10, m / 2) if is_counting(values) else min(20, max(3, m / 2))
        if not is_certain and (len(values) > most or (values % 1).any()):
            return
        table.classes = [grid.words.get((chosen[0], v), f"{v + 0:.15g}") for v in values]
    count = len(table.classes)
    if count > MOST_CLASSES:
        raise ValueError(f"{grid.path} has {count} classes, over {MOST_CLASSES}: check --target")
    if lone := [table.classes[k] for k in np.flatnonzero(np.bincount(numbers) == 1)]:
        table.notes.append(f"Classes with only one row: {len(lone)}, such as {lone[0]!r}.")
    require_memory(8 * count * m, "the one-hot labels")
    table.Y = 1.0 * (numbers == np.arange(count)[:, None])


def _note_leaks(table: Table) -> None:
    """Features that the labels explain fully, or that count the rows, which may be sorted."""
    step = 1 + table.X.shape[1] // 1000
    x, y = (a[:, ::step].T - a[:, ::step].mean(1) for a in (table.X, table.Y))
    unexplained = np.linalg.norm(x - y @ np.linalg.lstsq(y, x)[0], axis=0)
    is_leak = (unexplained < 1e-6 * np.ptp(x, 0)) & (len(x) >= max(ENOUGH_ROWS, 2 * len(y.T)))
    for name in compress(table.features, is_leak):
        table.notes.append(f"The feature {name} follows from the labels; --ignore leaves it out.")
    for name, values in zip(table.features, table.X, strict=True):
        if len(values) > 10 and is_counting(values[:11]) and is_counting(values):
            table.notes.append(f"The feature {name} counts the rows; --ignore leaves it out.")
