"""`read_table`: which columns of a file are features, and which are labels."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from .grid import Grid
from .limits import require_memory
from .network import Network
from .sniffing import MISSING

MOST_CLASSES = 1000
ROW_COUNTERS = {"", "id", "index", "row", "no", "nr", "#", "unnamed: 0"}

Target = int | str | Sequence[int | str]


@dataclass
class Table:
    """Samples are columns. `classes` is empty when the targets are quantities."""

    X: np.ndarray
    Y: np.ndarray
    features: list[str]
    classes: list[str]
    targets: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # all that count, in the file's order

    def split(self, share: float, seed: Any = None) -> tuple["Table", "Table"]:
        """The rows to train on, and a random `share` held out, evenly from each class."""
        m = self.X.shape[1]
        count = round(share * m) if 0 < share < 1 else 0
        if not 0 < count < m:
            raise ValueError(f"a held-out share of {share} of {m} rows leaves one side empty")
        order = np.random.default_rng(seed).permutation(m)
        if self.classes:
            order = order[np.argsort(self.Y.argmax(0)[order], kind="stable")]
        is_held = np.zeros(m, bool)
        is_held[order[((np.arange(count) + 0.5) * m / count).astype(int)]] = True
        kept, held = (
            replace(self, X=self.X[:, rows], Y=self.Y[:, rows]) for rows in (~is_held, is_held)
        )
        return kept, held


def read_table(
    path: str | Path,
    target: Target | None = None,
    *,
    regression: bool | None = None,
    ignore: Target = (),
    **options: Any,
) -> Table:
    """Read a text table with one sample in each row.

    The labels are the column of text, or else the last one-hot columns, or else the last column.
    `target` picks others, by name or by number from 0; quantities there are kept as they are,
    which `regression` can force or forbid. `ignore` picks columns to leave out.
    The `options` are `header`, `decimal` and `encoding`.
    """
    grid = Grid(path, **options)
    names = _names(grid)
    ignored = _chosen(grid, names, ignore)
    usable = [column for column in _usable_columns(grid) if column not in ignored]
    chosen = (
        _default_targets(grid, usable, regression)
        if target is None
        else _chosen(grid, names, target)
    )
    features = [k for k in usable if k not in chosen]
    if not features or not chosen:
        raise ValueError(f"{path} has no column left for {'features' if chosen else 'labels'}")
    X, labels = _numbers(grid, features), grid.values[:, chosen]

    if len(chosen) == 1 and chosen[0] in grid.texts and not regression:
        Y, classes = _from_text(grid, chosen[0])
    elif regression or not (len(chosen) == 1 or _one_hot_share(labels) == 1):
        Y, classes = _numbers(grid, chosen), []
    elif len(chosen) > 1:
        Y, classes = (
            _numbers(grid, chosen),
            [grid.names[k] or str(n) for n, k in enumerate(chosen, 1)],
        )
    elif regression is False or _looks_like_classes(labels):
        values, numbers = np.unique(labels[:, 0], return_inverse=True)
        Y, classes = _one_hot(grid, numbers, [f"{value + 0:.15g}" for value in values])
    elif target is not None:
        Y, classes = _numbers(grid, chosen), []
    else:
        raise ValueError(
            f"{path}: the last column does not look like classes. Pick the labels with the target "
            "option, or use the regression option to predict it as a quantity"
        )
    feature_names, targets, columns = (
        [names[k] for k in ks] for ks in (features, chosen, sorted({*features, *chosen, *ignored}))
    )
    return Table(X, Y, feature_names, classes, targets, columns)


def read_features(path: str | Path, net: Network, **options: Any) -> np.ndarray:
    """`X` for `net`, from rows with or without labels. Named columns may come in any order."""
    grid = Grid(path, **options)
    keys, usable, count = list(map(_column_key, _names(grid))), _usable_columns(grid), net.sizes[0]
    net_has_names = any(name != f"column {k}" for k, name in enumerate(net.columns, 1))
    if grid.has_header and net_has_names:
        if missing := [name for name in net.features if _column_key(name) not in keys]:
            raise ValueError(
                f"{path} has no column {missing[0]!r}, which the network was trained on"
            )
        return _numbers(grid, [keys.index(_column_key(name)) for name in net.features])
    numeric = [k for k in usable if k not in grid.texts]
    if net.columns and len(usable) == len(net.columns):
        return _numbers(grid, [usable[net.columns.index(name)] for name in net.features])
    if len(numeric) == count or (not net.columns and len(numeric) - count in (1, net.sizes[-1])):
        return _numbers(grid, numeric[:count])
    raise ValueError(f"{path} has {len(numeric)} columns of numbers, but the network takes {count}")


def read_iris() -> Table:
    """Iris, measured by E. Anderson and published by R. A. Fisher (1936); scikit-learn's copy."""
    return read_table(Path(__file__).with_name("iris.csv"))


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _column_key(name: str) -> str:
    return _key(name.replace("_", " "))


def _names(grid: Grid) -> list[str]:
    names: dict[str, str] = {}
    for number, name in enumerate(grid.names, 1):
        name = (
            f"{name} (column {number})"
            if _column_key(name) in names
            else name or f"column {number}"
        )
        names[_column_key(name)] = name
    return list(names.values())


def _usable_columns(grid: Grid) -> list[int]:
    """Not the empty ones, nor a row counter, which would give away the labels of a sorted file."""
    columns = [k for k, name in enumerate(grid.names) if name or grid.texts.get(k) != [""]]
    if grid.has_header and _key(grid.names[columns[0]]) in ROW_COUNTERS and len(columns) > 2:
        first = grid.values[:, columns[0]]
        if (first % 1 == 0).all() and len(np.unique(first)) == len(first):
            return columns[1:]
    return columns


def _chosen(grid: Grid, names: list[str], target: Any) -> list[int]:
    keys, chosen = list(map(_column_key, names)), []
    for wanted in [target] if np.ndim(target) == 0 else target:
        if isinstance(wanted, str) and _column_key(wanted) in keys:
            chosen.append(keys.index(_column_key(wanted)))
        elif isinstance(wanted, int | np.integer) and -len(keys) <= wanted < len(keys):
            chosen.append(int(wanted) % len(keys))
        else:
            listed = ", ".join(names[:20]) + ", …" * (len(names) > 20)
            raise ValueError(f"{grid.path} has no such column; its {len(names)} are {listed}")
    return list(dict.fromkeys(chosen))


def _default_targets(grid: Grid, usable: list[int], regression: bool | None) -> list[int]:
    texts = [k for k in usable if k in grid.texts]
    if texts[1:] and not regression:
        listed = " and ".join(_names(grid)[k] for k in texts[:3])
        raise ValueError(
            f"{grid.path} has text in {listed}: pick the labels with the target option, "
            "and leave the others out with the ignore option"
        )
    if texts or regression:
        return usable[-1:] if regression else texts[-1:]
    binary: list[int] = []
    for column in reversed(usable[1:]):
        if np.isin(grid.values[:, column], (0, 1)).mean() < 0.9:
            break
        binary.insert(0, column)
    shares = {
        start: _one_hot_share(grid.values.take(binary[start:], 1))
        for start in range(len(binary) - 1)
    }
    best = max(shares.values(), default=0)
    if best < 0.9:
        return usable[-1:]
    blocks = [binary[start:] for start, share in shares.items() if share == best]
    if blocks[1:]:
        grid.refuse(
            0,
            blocks[0][0],
            "these zeros may be a feature or a class; pick the labels with the target option",
        )
    if best < 1:
        row = int(np.argmin(_is_one_hot(grid.values[:, blocks[0]])))
        grid.refuse(
            row, blocks[0][0], "the one-hot labels from here on must hold one 1, and else 0"
        )
    return blocks[0]


def _is_one_hot(labels: np.ndarray) -> np.ndarray:
    return ((labels == 1).sum(1) == 1) & ((labels != 0).sum(1) == 1)


def _one_hot_share(labels: np.ndarray) -> float:
    return float(_is_one_hot(labels).mean())


def _looks_like_classes(labels: np.ndarray) -> bool:
    """Whole numbers that repeat, and that are few or count up without gaps."""
    values = np.unique(labels)
    is_counted = values[0] in (0, 1) and np.ptp(values) == len(values) - 1
    is_few = len(values) <= min(20, max(3, len(labels) / 2))
    return bool(
        (values % 1 == 0).all()
        and (is_few or (is_counted and len(values) <= max(10, len(labels) / 2)))
    )


def _numbers(grid: Grid, columns: list[int]) -> np.ndarray:
    for column in columns:
        if column in grid.texts:
            texts = grid.texts[column]
            code = next(
                (k for k, text in enumerate(texts) if not text.replace(".", "").isdigit()), 0
            )
            problem = (
                f"{texts[code][:40]!r} is not a number" if texts[code] else "the value is missing"
            )
            grid.refuse(int(np.argmax(grid.values[:, column] == code)), column, problem)
    return grid.values.T[columns]


def _from_text(grid: Grid, column: int) -> tuple[np.ndarray, list[str]]:
    """Spellings that differ only in case or spaces are one class, named by the commonest."""
    texts, codes = grid.texts[column], grid.values[:, column].astype(int)
    keys, spelling = list(map(_key, texts)), dict[str, str]()
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        if keys[code] in MISSING or (keys[code] == "-" and "+" not in keys):
            grid.refuse(
                int(np.argmax(codes == code)), column, f"the label is missing ({texts[code]!r})"
            )
        spelling.setdefault(keys[code], texts[code])
    numbers = {key: number for number, key in enumerate(sorted(spelling))}
    return _one_hot(
        grid, np.array([numbers[key] for key in keys])[codes], [spelling[key] for key in numbers]
    )


def _one_hot(grid: Grid, numbers: np.ndarray, classes: list[str]) -> tuple[np.ndarray, list[str]]:
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"{grid.path} has {len(classes)} different labels, and the limit is "
            f"{MOST_CLASSES}: pick the right column with the target option"
        )
    require_memory(8 * len(classes) * len(numbers), "the one-hot labels")
    Y = np.zeros((len(classes), len(numbers)))
    Y[numbers, np.arange(len(numbers))] = 1
    return Y, classes
