"""Which columns of a table are labels, and which are no data at all."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from .grid import Grid

LABEL_NAMES = {"label", "labels", "target", "class"}
ROW_NAMES = re.compile(r"|index|rownames|unnamed: [\d.]+|\.\.\.1", re.IGNORECASE)
IDENTIFIERS = re.compile(r"(?i:id|row|no\.?|nr\.?|obs|#|.*[ _]id)|.*[a-z]I[Dd]")

Choice = int | str | Sequence[int | str]


def key(name: str) -> str:
    """Equal for names that differ only in case or spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Columns:
    def __init__(self, grid: Grid) -> None:
        self.grid, self.names, self.numbers = grid, list[str](), dict[str, int]()
        for column, name in enumerate(grid.names):
            is_taken = self.find(name) is not None
            self.names.append(
                f"{name} (column {column + 1})" if is_taken else name or f"column {column + 1}"
            )
            self.numbers[key(self.names[-1].replace("_", " "))] = column
        filled = [k for k, name in enumerate(grid.names) if name or grid.texts.get(k) != [""]]
        # A row's number would give away the labels of a sorted file.
        self.counters = [k for k in filled if filled[2:] and self._names_rows(k)]
        self.usable = [k for k in filled if k not in self.counters]

    def find(self, name: str) -> int | None:
        return self.numbers.get(key(name.replace("_", " ")))

    def _names_rows(self, column: int) -> bool:
        name, values = self.grid.names[column], self.grid.values[:, column]
        is_index = (name or not column) and ROW_NAMES.fullmatch(name)
        if not self.grid.has_header or not (is_index or IDENTIFIERS.fullmatch(name)):
            return False
        is_unique = len(np.unique(values)) == len(values)
        return bool(
            (values % 1 == 0).all() and (is_unique or (not name and column not in self.grid.texts))
        )

    def chosen(self, choice: Any) -> list[int]:
        found, count = [], len(self.names)
        for wanted in [choice] if np.ndim(choice) == 0 else choice:
            if isinstance(wanted, int | np.integer) and -count <= wanted < count:
                found.append(int(wanted) % count)
            elif isinstance(wanted, str) and (column := self.find(wanted)) is not None:
                found.append(column)
            else:
                listed = ", ".join(self.names[:20]) + ", …" * (count > 20)
                which = f"column {wanted!r}" if isinstance(wanted, str) else "such column"
                raise ValueError(f"{self.grid.path} has no {which}; its {count} are {listed}")
        return list(dict.fromkeys(found))

    def labels(self, usable: list[int], regression: bool | None) -> list[int]:
        """The columns to predict, if the user has picked none."""
        named = [k for k in usable if key(self.names[k]) in LABEL_NAMES]
        texts = [k for k in usable if k in self.grid.texts]
        if len(named) == 1 or regression or not usable:
            return named if len(named) == 1 else usable[-1:]
        if not texts:
            return self._one_hot(usable) or usable[-1:]
        last = self.grid.values[:, usable[-1]]
        values = np.unique(last)
        counts_classes = is_counting(values) and 4 * len(values) <= min(40, len(last))
        rivals = list(dict.fromkeys(texts[:3] + usable[-1:] * bool(counts_classes)))
        if rivals[1:]:
            listed = " or ".join(self.names[k] for k in rivals)
            raise ValueError(
                f"{self.grid.path}: the labels may be {listed}. Pick them with the target option, "
                "and leave other text out with the ignore option"
            )
        return texts

    def _one_hot(self, usable: list[int]) -> list[int]:
        grid, binary = self.grid, list[int]()
        for column in reversed(usable[1:]):
            if np.isin(grid.values[:, column], (0, 1)).mean() < 0.9:
                break
            binary.insert(0, column)
        blocks = [binary[start:] for start in range(len(binary) - 1)]
        labels = grid.values.take(binary, 1)
        # How many entries are not 0 from each column to the last, and whether they add up to 1.
        counts, sums = (np.cumsum(x[:, ::-1], 1)[:, :0:-1] for x in (labels != 0, labels))
        is_sound = (counts == 1) & (sums == 1)
        shares = is_sound.mean(0)
        if not blocks or shares.max() < 0.9:
            return []
        best, *ties = np.flatnonzero(shares == shares.max())
        if ties:
            problem = "these zeros may be a feature or a class; use the target option"
            grid.refuse(0, blocks[best][0], problem)
        if shares[best] < 1:
            problem = "the one-hot labels from here on must hold one 1, and else 0"
            grid.refuse(int(np.argmin(is_sound[:, best])), blocks[best][0], problem)
        return blocks[best]


def is_counting(values: np.ndarray) -> bool:
    """Whether they run 0, 1, 2, … or 1, 2, 3, …"""
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())
