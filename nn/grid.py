"""A text file as columns: finds the separator and the header, and reads every cell."""

import array
import csv
import itertools
import math
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

SEPARATORS = ("\t", ";", ",", "|", " ")  # a tie goes to the first; " " is any run of whitespace
SAMPLE_LINES = 200
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}
NUMBER = re.compile(r"[-+−]?(\d[\d.,]*(?<![.,][.,])|[.,]\d+)([eE][-+−]?\d+)?")
THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
_FILLER = ' \t\r\n\xa0,;|"\x1a'


@dataclass
class Grid:
    """`values` is rows × columns. A column of text holds numbers into its list in `texts`."""

    file: "TextTable"
    names: list[str]
    values: np.ndarray
    texts: dict[int, list[str]]
    has_header: bool

    def refuse(self, row: int, column: int, problem: str) -> NoReturn:
        number, _ = next(itertools.islice(self.file.data_lines(), row, None))
        self.file.refuse(number, column, problem)


def read_grid(
    path: str | Path,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Grid:
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    try:
        return TextTable(path, header, decimal, encoding).read()
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig').upper()} text: save it as CSV in UTF-8, "
            "or give its encoding (such as cp1252 or utf-16)"
        ) from None
    except csv.Error as error:
        raise ValueError(f"{path} is not a table: {error}") from None


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((k + 1 for k, cell in enumerate(cells) if cell), default=0)]


class TextTable:
    def __init__(
        self, path: str | Path, header: bool | None, decimal: str | None, encoding: str
    ) -> None:
        self.path, self.decimal, self.names = path, decimal, list[str]()
        self.text = Path(path).read_text(encoding)
        sample = list(itertools.islice(self._lines(), SAMPLE_LINES))
        if "\0" in self.text:
            raise ValueError(
                f"{path} is not plain text: save it as CSV in UTF-8, or give its encoding"
            )
        plain = [(number, line) for number, line in sample if not line.startswith("#")]
        self.separator = min(
            SEPARATORS, key=lambda s: _misfit([_split(line, s) for _, line in plain])
        )
        rows = {number: _split(line, self.separator) for number, line in plain}
        numeric_rows = [cells for cells in rows.values() if any(map(_is_number, cells))]
        if not numeric_rows:
            raise ValueError(
                f"{path} has no rows of numbers, split by spaces, commas, tabs or semicolons"
            )
        self.width = statistics.mode(len(_trimmed(cells)) for cells in reversed(numeric_rows))
        typical = [cells for cells in numeric_rows if len(_trimmed(cells)) == self.width]
        self.numeric = [
            2 * sum(_is_number(cells[k]) for cells in typical)
            >= max(1, sum(cells[k].lower() not in MISSING for cells in typical))
            for k in range(self.width)
        ]
        self.first_line = self._find_start(rows, typical, header)
        above = [
            _trimmed(_split(line.lstrip("# "), self.separator))
            for number, line in sample
            if number < self.first_line
        ]
        self._find_names(above if header is not False else [], typical)

    def _lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines, without the empty ones."""
        for number, match in enumerate(re.finditer(".*\n?", self.text), 1):
            if match[0].strip(_FILLER):
                yield number, match[0].rstrip("\n")

    def data_lines(self) -> Iterable[tuple[int, str]]:
        has_comments = self.numeric[0]  # else a class name could begin with #
        return (
            (number, line)
            for number, line in self._lines()
            if number >= self.first_line and not (has_comments and line.startswith("#"))
        )

    def _find_start(
        self, rows: dict[int, list[str]], typical: list[list[str]], header: bool | None
    ) -> int:
        """The first line of data. A damaged row must not pass for a title or a header."""
        numbers = list(rows)
        labels = Counter(
            (k, c.lower())
            for cells in typical
            for k, c in enumerate(cells[: self.width])
            if c and not self.numeric[k]
        )

        def is_data(cells: list[str]) -> bool:
            filled = _trimmed(cells)
            count = sum(_is_number(c) or c.lower() in MISSING - {""} for c in filled)
            has_label = any((k, cell.lower()) in labels for k, cell in enumerate(filled))
            if len(filled) == self.width:
                return count > 0 or has_label
            return count > 0 and (
                _is_number(filled[0]) and count > 1 or 2 * count > len(filled) or has_label
            )

        def is_whole(cells: list[str]) -> bool:
            pairs = zip(cells, self.numeric, strict=False)
            return cells in typical and all(
                _is_number(cell) for cell, is_numeric in pairs if is_numeric
            )

        start = next(
            (k for k, n in enumerate(numbers) if is_whole(rows[n])),
            numbers.index(next(n for n in numbers if rows[n] in typical)),
        )
        while start and is_data(rows[numbers[start - 1]]):
            start -= 1
        has_names = start > 0 and len(_trimmed(rows[numbers[start - 1]])) >= self.width
        if header and not has_names:
            return numbers[start] + 1
        first = _trimmed(rows[numbers[start]])
        if (
            header is None
            and not has_names
            and self.width > 3
            and first == list(map(str, range(self.width)))
        ):
            raise ValueError(
                f"{self.path}, line {numbers[start]}: this may be a header or data; say which with the header option"
            )
        return numbers[start]

    def _find_names(self, above: list[list[str]], typical: list[list[str]]) -> None:
        counts_rows = [cells[0] for cells in typical[:3]] == ["1", "2", "3"]
        above = [
            ["", *c] if counts_rows and len(c) == self.width - 1 else c for c in above
        ]  # as R writes
        fitting = [
            c
            for c in above
            if len(c) == self.width
            or (len(c) > self.width and self.separator != " " and c is above[-1])
        ]
        distinct = [
            cells for cells in fitting if len(set(cells)) == len(cells)
        ]  # not a row of units
        self.names = (distinct or fitting or [[]])[-1]
        self.numeric += [False] * (len(self.names) - self.width)  # named, but left empty
        self.width = len(self.numeric)

    def refuse(self, line: int, column: int, problem: str) -> NoReturn:
        name = (
            f" ({self.names[column]})" if self.names[column : column + 1] not in ([], [""]) else ""
        )
        raise ValueError(f"{self.path}, line {line}, column {column + 1}{name}: {problem}")

    def read(self) -> Grid:
        codes: dict[int, _Codes] = {k: _Codes() for k in range(self.width) if not self.numeric[k]}
        values = self._read_quickly(codes)
        if values is None:
            codes = {k: _Codes() for k in codes}
            values = self._read_cell_by_cell(codes)
        if not len(values):
            raise ValueError(f"{self.path} has a header but no rows")
        texts = {k: [text.strip() for text in found] for k, found in codes.items()}
        return Grid(self, self.names or [""] * self.width, values, texts, bool(self.names))

    def _read_quickly(self, codes: dict[int, "_Codes"]) -> np.ndarray | None:
        """NumPy's reader takes clean files. It gives None for anything else."""
        lines = self.text.split("\n")[self.first_line - 1 :]
        has_stray_quote = '"' in self.text and any(line.count('"') % 2 for line in lines)
        if self.decimal == "," or has_stray_quote or "\n#" in self.text or not any(lines):
            return None
        try:
            values = np.loadtxt(
                lines, delimiter=self.separator.strip(" ") or None, comments=None, quotechar='"', ndmin=2,
                converters={k: found.__getitem__ for k, found in codes.items()},
            )  # fmt: skip
        except ValueError:
            return None
        has_late_quote = any('"' in text for found in codes.values() for text in found)
        is_clean = (
            values.shape[1] == self.width and np.isfinite(values).all() and not has_late_quote
        )
        return values if is_clean else None

    def _read_cell_by_cell(self, codes: dict[int, "_Codes"]) -> np.ndarray:
        decimal, values = self.decimal or self._find_decimal(), array.array("d")
        other = "." if decimal == "," else ","
        for number, line in self.data_lines():
            cells = _split(line, self.separator)
            if any(cells[self.width :]):
                self.refuse(
                    number,
                    self.width,
                    f"{len(_trimmed(cells))} cells, where other rows have {self.width}",
                )
            for column, cell in enumerate(cells[: self.width] + [""] * (self.width - len(cells))):
                if column in codes:
                    values.append(codes[column][cell])
                    continue
                whole, mark, fraction = cell.partition(decimal)
                whole = (
                    whole.replace(other, "")
                    if other in whole and THOUSANDS.fullmatch(whole)
                    else whole
                )
                text = f"{whole}{'.' if mark else ''}{fraction}".replace("−", "-")
                try:
                    values.append(
                        float(text)
                        if other not in whole + fraction and "_" not in text
                        else math.nan
                    )
                except ValueError:
                    values.append(math.nan)
                if not math.isfinite(values[-1]):
                    self.refuse(number, column, self._problem(cell, number, len(cells), decimal))
        return np.frombuffer(values).reshape(-1, self.width)

    def _problem(self, cell: str, line: int, count: int, decimal: str) -> str:
        if not cell:
            return (
                "the value is missing"
                + f" ({count} cells, where other rows have {self.width})" * (count < self.width)
            )
        if _is_number(cell) and ("," in cell or decimal == ","):
            return f"{cell!r} is not a number when {decimal!r} marks decimals, as it does elsewhere"
        advice = "; if this line is the header, use the header option" * (
            line == self.first_line and not self.names
        )
        return f"{cell[:40]!r} is not a finite number{advice}"

    def _find_decimal(self) -> str:
        """The first number that shows which of point and comma marks decimals decides."""
        doubtful = None
        for number, line in self.data_lines():
            for column, cell in enumerate(_split(line, self.separator)[: self.width]):
                if (
                    self.numeric[column]
                    and _is_number(cell)
                    and (marks := re.findall("[.,]", cell))
                ):
                    if not THOUSANDS.fullmatch(cell):
                        return marks[-1]
                    doubtful = doubtful or ((number, column, cell) if "," in cell else None)
        if doubtful and self.separator != ";":
            self.refuse(
                *doubtful[:2],
                f"in {doubtful[2]!r} the comma may mark decimals or thousands; say which with the decimal option",
            )
        return "," if doubtful else "."


class _Codes(dict):
    """Numbers each new text."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


def _misfit(rows: list[list[str]]) -> tuple:
    """How badly a separator suits the lines. The right one leaves the fewest cells of text."""
    numeric = [_trimmed(cells) for cells in rows if any(map(_is_number, cells))]
    if not numeric:
        return (math.inf,)
    texts = statistics.median_low(sum(bool(c) and not _is_number(c) for c in r) for r in numeric)
    width, count = Counter(map(len, numeric)).most_common(1)[0]
    return 2 * len(numeric) < len(rows), width < 2, texts, -count
