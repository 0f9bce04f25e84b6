"""Every cell of a text table, as a number, a text or a gap."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import compress, count, islice, repeat
from operator import getitem
from pathlib import Path
from typing import NoReturn

import numpy as np

from .layout import COMMENT, MISSING, NUMBER, find_header, find_separator, is_number, key, split

SAMPLE_LINES, SAMPLE_CHARACTERS = 200, 200_000
FILLER = ' \t\xa0,;|"\x1a'  # a line of only these is an empty row
DOUBTFUL_MARK = "has a mark that may stand for decimals or thousands: say which with --decimal"
OPEN_QUOTE = re.compile(r'(^|[\s,;|])"[^"]*$')


class Grid:
    """`values` is rows × columns, with NaN for gaps. A text is an index into `texts[column]`."""

    def __init__(
        self, path: str | Path, header: bool | None, decimal: str | None, encoding: str,
        keep_empty_rows: bool = False,
    ) -> None:  # fmt: skip
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
        lines = _numbered_lines(path, encoding)
        filled = ((n, line) for n, line in enumerate(lines) if line.strip(FILLER))
        size = min(SAMPLE_LINES, 20 + SAMPLE_CHARACTERS // (1 + len(lines[-1])))
        sample = dict(islice(filled, size))
        separator = find_separator([line for line in sample.values() if not COMMENT.match(line)])
        if not separator:
            raise ValueError(f"{path} has no rows of numbers, split by spaces, tabs, ',' or ';'")
        top, names, start, numeric = find_header(sample, separator, header)
        self.path, self.lines, self.separator = path, lines, separator
        self.has_header, self.may_have_header = bool(top), not top and header is None
        self.header = names + [""] * (len(numeric) - len(names))
        self.names = _distinct(self.header)
        self.numeric = numeric + [False] * (len(names) - len(numeric))
        self.skipped = [n for n in sample if top != n < start and not COMMENT.match(lines[n])]
        blank: str | None = FILLER
        if keep_empty_rows:  # in a single column, even a blank line is a row
            blank, start = " " if numeric[1:] else None, start if top or self.skipped else 1
        self.rows: Sequence[int] = range(start, len(lines))  # their line numbers
        if blank and not all(map(str.strip, lines[start:], repeat(blank))):
            self.rows = [n for n in self.rows if lines[n].strip(blank)]
        if numeric[0] and "#" in "".join(lines):  # in a column of text, a class may start with #
            self.rows = [n for n in self.rows if not COMMENT.match(lines[n])]
        if not self.rows:
            raise ValueError(f"{path} has a header but no rows")
        if separator == ";":
            decimal = decimal or _decimal_mark(";".join(sample.values()).split(";"))
        self.decimal = decimal
        self._fill()

    def end_before(self, row: int) -> None:
        self.skipped += self.rows[row:]
        self.rows = self.rows[:row]
        self._fill()

    def cells(self, row: int) -> list[str]:
        return split(self.lines[self.rows[row]], self.separator)

    def _fill(self) -> None:
        self.texts: dict[int, list[str]] = {}
        self.words: dict[tuple[int, float], str] = {}  # how a column spells True and False
        self.faults: dict[int, tuple[int, str]] = {}  # a column's first cell that is no number
        codes, decimal = self._read(), self.decimal
        decimal = decimal or _decimal_mark(c for k in codes if self.numeric[k] for c in codes[k])
        self.empty = {k for k, found in codes.items() if not "".join(found).strip()}
        for column, found in codes.items():
            self._decode(column, list(map(str.strip, found)), decimal)

    def refuse(self, row: int, column: int, problem: str) -> NoReturn:
        name = "".join(f" ({name})" for name in self.header[column : column + 1] if name)
        advice = "; if this line is the header, use --header" * (self.may_have_header and not row)
        place = f"{self.path}, line {self.rows[row]}, column {column + 1}{name}"
        raise ValueError(f"{place}: {problem}{advice}")

    def listed(self, columns: Sequence[int], separator: str = ", ") -> str:
        return separator.join([self.names[k] for k in columns[:20]] + ["…"] * (len(columns) > 20))

    def complete_rows(self, numbers: list[int], labels: list[int], skip: bool) -> np.ndarray:
        """Which rows fill all these columns. Refuses bad cells, and gaps unless told to `skip`."""
        used, texts = sorted(numbers + labels), [k for k in numbers if k in self.texts]
        for k in used:
            if k in self.faults and (k in texts or k not in self.texts):
                advice = f"; the --ignore option leaves out {self.listed(texts)}" * (k in texts)
                self.refuse(self.faults[k][0], k, self.faults[k][1] + advice)
        gaps = np.isnan(self.values.T)[used]
        has_gap = np.asarray(gaps.any(0))
        if has_gap.all() or (has_gap.any() and not skip):
            row, place = np.argwhere(gaps.T)[0]
            columns = self.listed(np.compress(gaps.any(1), used).tolist())
            problem = (
                f"the {'label' if used[place] in labels else 'value'} is missing. {has_gap.sum()} "
                f"of {len(has_gap)} rows have gaps, in {columns}: --skip-incomplete skips such "
                "rows, and --ignore leaves a column out"
            )
            self.refuse(row, used[place], problem)
        return ~has_gap

    def _read(self) -> dict[int, dict[str, int]]:
        """Fill `values`. Where NumPy cannot read a column, number its distinct cells instead."""
        lines, width = self.lines[self.rows[0] : self.rows[-1] + 1], len(self.header)
        if len(lines) > len(self.rows):
            lines = [self.lines[n] for n in self.rows]
        codes = _new_codes(k for k in range(width) if not self.numeric[k])
        has_commas = self.decimal == "," != self.separator and "." not in "".join(lines)
        if has_commas or self.decimal == "." or not (self.decimal or self.separator == ";"):
            with suppress(ValueError):
                self.values = np.loadtxt(
                    [line.replace(",", ".") for line in lines] if has_commas else lines,
                    delimiter=self.separator.strip(" ") or None, quotechar='"', ndmin=2,
                    converters={k: found.__getitem__ for k, found in codes.items()}, comments=None,
                )  # fmt: skip
                is_whole = self.values.shape == (len(lines), width)
                marks = '".' if has_commas else '"'
                is_altered = any(m in "".join(found) for found in codes.values() for m in marks)
                if is_whole and not is_altered and np.isfinite(self.values).all():
                    return codes
        codes, self.values = _new_codes(range(width)), np.empty((len(lines), width))
        for row, line in enumerate(lines):
            size = len(cells := split(line, self.separator))
            if line.count('"') % 2 and OPEN_QUOTE.search(line):
                self.refuse(row, size - 1, "a quoted cell must end on its line")
            if any(cells[width:]) or (any(cells) and any(self.numeric[size:])):
                self.refuse(row, min(size, width), f"{size} cells, where others have {width}")
            self.values[row] = list(map(getitem, codes.values(), cells + [""] * (width - size)))
        return codes

    def _decode(self, k: int, cells: list[str], decimal: str | None) -> None:
        """Replace the codes in column `k` by what its distinct `cells` stand for."""
        codes, usual = self.values[:, k].astype(int), "," if self.separator == ";" else "."
        gaps = np.array([MISSING.fullmatch(cell) is not None for cell in cells])
        if "+" in cells and "-" in cells:
            gaps[cells.index("-")] = False
        if all(cell.lower() in ("true", "false") for cell in compress(cells, ~gaps)):
            values = np.array([float(cell.lower() == "true") for cell in cells])
            self.words |= {(k, values[code]): cells[code] for code in np.flatnonzero(~gaps)}
        else:
            values = np.array([_number(cell, decimal, usual) for cell in cells])
        for code in np.flatnonzero(~np.isfinite(values) & ~gaps)[:1]:
            is_doubtful = is_number(cells[code]) and np.isnan(values[code])
            problem = DOUBTFUL_MARK if is_doubtful else "is not a finite number"
            self.faults[k] = int(np.argmax(codes == code)), f"{cells[code][:40]!r} {problem}"
            if not self.numeric[k]:
                self.texts[k], values = cells, np.arange(len(cells))
        self.values[:, k] = np.where(gaps, np.nan, values)[codes]


def _distinct(header: list[str]) -> list[str]:
    names, firsts = [], dict[str, int]()
    for k, name in enumerate(header, 1):
        is_repeated = name and firsts.setdefault(key(name), k) < k
        names.append(f"{name} (column {k})" if is_repeated else name or f"column {k}")
    return names


def _new_codes(columns: Iterable[int]) -> dict[int, dict[str, int]]:
    return {column: defaultdict(count().__next__) for column in columns}


def _decimal_mark(cells: Iterable[str]) -> str | None:
    """The first number that only one of point and comma can explain decides."""
    fits = ([mark for mark in NUMBER if NUMBER[mark].fullmatch(cell.strip())] for cell in cells)
    return next((marks[0] for marks in fits if len(marks) == 1), None)


def _number(cell: str, decimal: str | None, usual: str) -> float:
    """NaN for what is none. Thousands may be marked only once the decimal mark is certain."""
    mark, other = (".", ",") if (decimal or usual) == "." else (",", ".")
    if not NUMBER[mark].fullmatch(cell) or (other in cell and not decimal):
        return np.nan
    return float("".join(cell.replace(other, "").replace(",", ".").replace("−", "-").split()))


def _numbered_lines(path: str | Path, encoding: str) -> list[str]:
    """Line n is at index n."""
    try:
        if "\0" in (text := Path(path).read_text(encoding)):
            raise UnicodeError
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig').upper()} text: save it as CSV in "
            "UTF-8, or give its --encoding (such as cp1252 or utf-16)"
        ) from None
    if re.search(r"(?im)^@(relation|attribute)\s", text[:100_000]):
        raise ValueError(f"{path} is an ARFF file: save the rows after @data as a CSV file")
    lines = ["", *text.split("\n")]
    while len(lines) > 1 and not lines[-1].strip(FILLER):
        lines.pop()
    return lines
