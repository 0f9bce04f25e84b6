"""`read_table`: a text file as features and labels."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..limits import require_memory
from ..network import Network
from .columns import LABEL_NAMES, Choice, Columns, is_counting, key
from .grid import Grid
from .sniffing import is_missing, is_number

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

    def split(self, share: float, seed: Any = None) -> tuple["Table", "Table"]:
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
    path: str | Path,
    target: Choice | None = None,
    *,
    ignore: Choice = (),
    regression: bool | None = None,
    **options: Any,
) -> Table:
    """Read a text table with one sample in each row.

    The labels are the column called label, target or class; or else the column of text; or the last
    one-hot columns; or the last column. `target` picks others, by name or by number from 0, and
    `ignore` picks columns to leave out. Quantities are kept as they are, which `regression` can
    force or forbid. The `options` are `header`, `decimal` and `encoding`.
    """
    grid = Grid(path, **options)
    columns = Columns(grid)
    ignored = columns.chosen(ignore)
    usable = [k for k in columns.usable if k not in ignored]
    chosen = columns.labels(usable, regression) if target is None else columns.chosen(target)
    features = [k for k in usable if k not in chosen]
    if not features or not chosen:
        raise ValueError(f"{path} has no column left for {'features' if chosen else 'labels'}")
    X, (Y, classes) = _numbers(grid, features), _labels(grid, chosen, regression)

    def names(numbers: list[int]) -> list[str]:
        return [columns.names[k] for k in numbers]

    is_guessed = target is None and not regression and key(names(chosen)[0]) not in LABEL_NAMES
    if is_guessed and (not classes or len(classes) == Y.shape[1] > 10):
        raise ValueError(
            f"{path}: {names(chosen)[0]} does not look like classes. Pick the labels with the "
            "target option, or use the regression option to predict the last column"
        )
    notes = [
        f"Skipped line {number}: {grid.lines[number - 1][:60]}" for number in grid.layout.skipped
    ]
    notes += [f"Left out {name}, which numbers the rows." for name in names(columns.counters)]
    for name, values in zip(names(features), X, strict=True):
        if len(values) > 10 and is_counting(values[:11]) and is_counting(values):
            notes.append(f"The feature {name} counts the rows; the ignore option leaves it out.")
    in_order = names(sorted({*columns.usable, *chosen}))
    return Table(X, Y, names(features), classes, names(chosen), in_order, notes)


def read_features(path: str | Path, net: Network, **options: Any) -> np.ndarray:
    """`X` for `net`, from rows with or without labels. Named columns may come in any order."""
    grid = Grid(path, **options)
    columns, count = Columns(grid), net.sizes[0]
    if any(name != f"column {k}" for k, name in enumerate(net.columns, 1)):
        found: list[Any] = list(map(columns.find, net.features))
        if grid.has_header and None in found:
            missing = net.features[found.index(None)]
            raise ValueError(f"{path} has no column {missing!r}, which the network was trained on")
        if grid.has_header:
            return _numbers(grid, found)
        for number in grid.layout.skipped:
            if all(key(name) in key(grid.lines[number - 1]) for name in net.features):
                raise ValueError(f"{path}, line {number}: this header does not fit the columns")

    usable = columns.usable
    numeric = [k for k in usable if k not in grid.texts]
    if net.columns and len(usable) == len(net.columns):
        places = dict(zip(net.columns, usable, strict=True))
        if _may_be_labels(grid, [places[name] for name in net.targets], net.classes):
            return _numbers(grid, [places[name] for name in net.features])
    if len(numeric) == count or (not net.columns and len(numeric) - count in (1, net.sizes[-1])):
        return _numbers(grid, numeric[:count])
    raise ValueError(f"{path} has {len(numeric)} columns of numbers, but the network takes {count}")


def read_iris() -> Table:
    """Iris, measured by E. Anderson and published by R. A. Fisher (1936); scikit-learn's copy."""
    return read_table(Path(__file__).with_name("iris.csv"))


def _may_be_labels(grid: Grid, chosen: list[int], classes: list[str]) -> bool:
    """Else the file has some other extra column, such as a row number, and positions are off."""
    if not classes or all(column in grid.texts for column in chosen):
        return True
    allowed = (
        [0, 1]
        if chosen[1:]
        else [float(name) for name in classes if is_number(name) and "," not in name]
    )
    return bool(np.isin(grid.values.take(chosen, 1), allowed).all())


def _numbers(grid: Grid, columns: list[int]) -> np.ndarray:
    for column in (column for column in columns if column in grid.texts):
        texts = grid.texts[column]
        code = next((k for k, text in enumerate(texts) if not is_number(text)), 0)
        problem = f"{texts[code][:40]!r} is not a number; the ignore option leaves a column out"
        row = int(np.argmax(grid.values[:, column] == code))
        grid.refuse(row, column, problem if texts[code] else "the value is missing")
    return grid.values.T[columns]


def _labels(grid: Grid, chosen: list[int], regression: bool | None) -> tuple[np.ndarray, list[str]]:
    """Y, and the classes if it is one-hot."""
    if len(chosen) == 1 and chosen[0] in grid.texts and not regression:
        return _from_text(grid, chosen[0])
    Y = _numbers(grid, chosen)
    if regression:
        return Y, []
    if chosen[1:]:
        if np.isin(Y, (0, 1)).all() and (Y.sum(0) == 1).all():
            return Y, [grid.names[k] or str(number) for number, k in enumerate(chosen, 1)]
        if regression is False:
            raise ValueError(f"{grid.path}: several columns of classes must be one-hot")
        return Y, []
    values, m = np.unique(Y), Y.shape[1]
    # Classes are whole numbers that repeat, and that are few or count up without gaps.
    most = max(10, m / 2) if is_counting(values) else min(20, max(3, m / 2))
    if regression is False or ((values % 1 == 0).all() and len(values) <= most):
        return _one_hot(grid, np.searchsorted(values, Y[0]), [f"{v + 0:.15g}" for v in values])
    return Y, []


def _from_text(grid: Grid, column: int) -> tuple[np.ndarray, list[str]]:
    """Spellings that differ only in case or spaces are one class, named by the commonest."""
    texts, codes = grid.texts[column], grid.values[:, column].astype(int)
    keys, spelling, counts = list(map(key, texts)), dict[str, str](), np.bincount(codes)
    for code in np.argsort(-counts, kind="stable"):
        if is_missing(texts[code]) or (texts[code] == "-" and "+" not in texts):
            row = int(np.argmax(codes == code))
            grid.refuse(row, column, f"the label is missing ({texts[code]!r})")
        spelling.setdefault(keys[code], texts[code])
    is_lone = counts[0] == keys.count(keys[0]) == 1
    if is_lone and (keys[0] in LABEL_NAMES or len(codes) >= 10 * len(spelling)):
        grid.doubt_first_row()
    numbers = {name: number for number, name in enumerate(sorted(spelling))}
    return _one_hot(
        grid, np.array([numbers[k] for k in keys])[codes], [spelling[k] for k in numbers]
    )


def _one_hot(grid: Grid, numbers: np.ndarray, classes: list[str]) -> tuple[np.ndarray, list[str]]:
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"{grid.path} has {len(classes)} different labels, and the limit is {MOST_CLASSES}: "
            "pick the right column with the target option"
        )
    require_memory(8 * len(classes) * len(numbers), "the one-hot labels")
    Y = np.zeros((len(classes), len(numbers)))
    Y[numbers, np.arange(len(numbers))] = 1
    return Y, classes
