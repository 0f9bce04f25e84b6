"""Every cell of a text table, as a number or as a text. No row is ever dropped."""

import array
import csv
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np

from .sniffing import COMMENT, is_number, sniff, split

SAMPLE_LINES = 200
THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
OPEN_QUOTE = re.compile(r'(^|[\s,;|])"[^"]*$')
FILLER = ' \t\r\n\xa0,;|"\x1a'  # a line of only these is an empty row


class Grid:
    """`values` is rows × columns. A column of text holds numbers into its list in `texts`."""

    def __init__(
        self,
        path: str | Path,
        header: bool | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8-sig",
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
        self.path, self.header, self.decimal = path, header, decimal
        try:
            self._read(Path(path).read_text(encoding))
        except UnicodeError:
            raise ValueError(
                f"{path} is not {encoding.removesuffix('-sig').upper()} text: save it as CSV in "
                "UTF-8, or give its encoding (such as cp1252 or utf-16)"
            ) from None
        except csv.Error as error:
            raise ValueError(f"{path} is not a table: {error}") from None

    def refuse(self, row: int, column: int, problem: str) -> NoReturn:
        self._refuse(next(itertools.islice(self._data_lines(), row, None))[0], column, problem)

    def doubt_first_row(self) -> None:
        if self.header is None and not self.has_header:
            self.refuse(0, 0, "this row may be a header or data; say which with the header option")

    def _refuse(self, line: int, column: int, problem: str) -> NoReturn:
        name = "".join(f" ({name})" for name in self.names[column : column + 1] if name)
        raise ValueError(f"{self.path}, line {line}, column {column + 1}{name}: {problem}")

    def _read(self, text: str) -> None:
        if "\0" in text:
            raise UnicodeError
        self.lines = text.split("\n")
        for number, line in enumerate(self.lines, 1) if '"' in text else ():
            if line.count('"') % 2 and OPEN_QUOTE.search(line):
                raise ValueError(f"{self.path}, line {number}: a quoted cell must end on its line")
        layout = sniff(dict(itertools.islice(self._filled_lines(1), SAMPLE_LINES)), self.header)
        if layout is None:
            raise ValueError(
                f"{self.path} has no rows of numbers, split by spaces, commas, tabs or semicolons"
            )
        self.layout, self.width, self.has_header = layout, len(layout.numeric), bool(layout.names)
        self.names = layout.names or [""] * self.width
        if not any(self._data_lines()):
            raise ValueError(f"{self.path} has a header but no rows")
        self.values, codes = self._read_quickly() or self._read_cell_by_cell()
        self.texts = {column: [text.strip() for text in found] for column, found in codes.items()}
        self._read_truth_values()
        numbers = self.values[0, : self.width - (self.width - 1 in self.texts)]
        is_numbered = len(numbers) > 2 and (numbers == np.arange(len(numbers))).all()
        if is_numbered and (len(numbers) > 3 or len(self.values) > 10):  # as pandas writes an array
            self.doubt_first_row()

    def _read_truth_values(self) -> None:
        """True and False count as 1 and 0, unless they alone are in the last column."""
        found = [
            k for k, texts in self.texts.items() if {*map(str.lower, texts)} <= {"true", "false"}
        ]
        for column in found:
            if column < self.width - 1 or column - 1 in found:
                is_true = np.array([text.lower() == "true" for text in self.texts.pop(column)])
                self.values[:, column] = is_true[self.values[:, column].astype(int)]

    def _filled_lines(self, first: int) -> Iterator[tuple[int, str]]:
        numbered = enumerate(itertools.islice(self.lines, first - 1, None), first)
        return ((number, line) for number, line in numbered if line.strip(FILLER))

    def _data_lines(self) -> Iterator[tuple[int, str]]:
        has_comments = self.layout.numeric[0]  # else a class name could begin with #
        lines = self._filled_lines(self.layout.first_line)
        return (pair for pair in lines if not (has_comments and COMMENT.match(pair[1])))

    def _new_codes(self) -> dict[int, "_Codes"]:
        return {k: _Codes() for k, is_numeric in enumerate(self.layout.numeric) if not is_numeric}

    def _read_quickly(self) -> tuple[np.ndarray, dict] | None:
        """NumPy's reader takes clean files. Anything else gives None."""
        is_doubtful = self.layout.separator == ";" and not self.decimal
        if (self._find_decimal() if is_doubtful else self.decimal) == ",":
            return None
        codes = self._new_codes()
        try:
            values = np.loadtxt(
                self.lines[self.layout.first_line - 1 :],
                delimiter=self.layout.separator.strip(" ") or None,
                converters={column: found.__getitem__ for column, found in codes.items()},
                comments=None,
                quotechar='"',
                ndmin=2,
            )
        except ValueError:
            return None
        has_quote = any('"' in text for found in codes.values() for text in found)
        is_clean = values.shape[1] == self.width and np.isfinite(values).all() and not has_quote
        return (values, codes) if is_clean else None

    def _read_cell_by_cell(self) -> tuple[np.ndarray, dict]:
        decimal, codes = self.decimal or self._find_decimal(), self._new_codes()
        values = array.array("d")
        for number, line in self._data_lines():
            cells = split(line, self.layout.separator)
            if len(cells) > self.width:
                self._refuse(
                    number, self.width, f"{len(cells)} cells, where others have {self.width}"
                )
            for column, cell in enumerate(cells + [""] * (self.width - len(cells))):
                value = codes[column][cell] if column in codes else _parse(cell, decimal)
                if not math.isfinite(value):
                    self._refuse(number, column, self._problem(cell, number, len(cells), decimal))
                values.append(value)
        return np.frombuffer(values).reshape(-1, self.width), codes

    def _problem(self, cell: str, line: int, count: int, decimal: str) -> str:
        if not cell:
            is_short = count < self.width
            return (
                "the value is missing"
                + f" ({count} cells, where others have {self.width})" * is_short
            )
        if is_number(cell) and ("," in cell or decimal == ","):
            return f"{cell!r} is not a number when {decimal!r} marks decimals, as it does elsewhere"
        is_first = line == self.layout.first_line and not self.has_header
        advice = "; if this line is the header, use the header option" * is_first
        return f"{cell[:40]!r} is not a finite number{advice}"

    def _find_decimal(self) -> str:
        """The first number that shows which of point and comma marks decimals decides."""
        doubtful, separator = None, self.layout.separator
        usual = "," if separator == ";" else "."
        for number, line in self._data_lines():
            for column, cell in enumerate(split(line, separator)[: self.width]):
                marks = re.findall("[.,]", cell)
                if marks and self.layout.numeric[column] and is_number(cell):
                    if not THOUSANDS.fullmatch(cell):
                        return marks[-1]
                    doubtful = doubtful or (None if usual in cell else (number, column, cell))
        if doubtful:
            problem = f"the mark in {doubtful[2]!r} may stand for decimals or thousands"
            self._refuse(*doubtful[:2], f"{problem}; say which with the decimal option")
        return usual


class _Codes(dict):
    """Numbers each new text."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


def _parse(cell: str, decimal: str) -> float:
    """NaN for what is no number."""
    cell = cell.replace("\xa0", "").replace("\u202f", "")  # French thousands
    grouping = "." if decimal == "," else ","
    if grouping in cell:
        whole, _, fraction = cell.partition(decimal)
        if grouping in fraction or not THOUSANDS.fullmatch(whole):
            return math.nan
        cell = cell.replace(grouping, "")
    try:
        return math.nan if "_" in cell else float(cell.replace(decimal, ".").replace("−", "-"))
    except ValueError:
        return math.nan
