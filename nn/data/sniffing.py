"""The layout of a text table, from its first lines: separator, header, and kinds of column."""

import csv
import math
import re
import statistics
from collections import Counter
from dataclasses import dataclass

SEPARATORS = ("\t", ";", ",", "|", " ")  # a tie goes to the first; " " is any run of whitespace
MISSING = re.compile(r"|na|#?n/a|nan|null|\?|#[a-z/0]+[!?]|##+", re.IGNORECASE)
NUMBER = re.compile(r"[-+−]?(\d[\d.,\xa0\u202f]*(?<![.,][.,])|[.,]\d+)([eE][-+−]?\d+)?")
COMMENT = re.compile(r"#(\s|#*$)")  # but not a spreadsheet's #DIV/0!

Cells = list[str]


@dataclass
class Layout:
    separator: str
    first_line: int  # of data
    names: list[str]  # empty without a header
    numeric: list[bool]  # for each column
    skipped: list[int]  # the lines above the data that are not the header


def split(line: str, separator: str) -> Cells:
    """The cells, without the empty ones at the end."""
    if separator == " ":
        line = line.replace("\t", " ").strip()
    cells = [
        c.strip() for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return MISSING.fullmatch(cell) is not None


def sniff(lines: dict[int, str], header: bool | None) -> Layout | None:
    """`lines` are the first that are not empty, by number. None if they hold no numbers."""
    plain = {number: line for number, line in lines.items() if not COMMENT.match(line)}
    text = "\n".join(plain.values())
    ways = {
        separator: {number: split(line, separator) for number, line in plain.items()}
        for separator in [s for s in SEPARATORS[:-1] if s in text] + [" "]
    }
    separator, rows = min(ways.items(), key=lambda way: _misfit([*way[1].values()]))
    with_numbers = [cells for cells in rows.values() if any(map(is_number, cells))]
    if not with_numbers:
        return None
    width = statistics.mode(map(len, reversed(with_numbers)))
    typical = [cells for cells in with_numbers if len(cells) == width]
    numeric = [_is_mostly_numbers(column) for column in zip(*typical, strict=True)]

    first_line = _first_data_line(rows, typical, numeric)
    above = {
        n: split(re.sub("^# ", "", line), separator) for n, line in lines.items() if n < first_line
    }
    if lines[first_line].lstrip().startswith('"'):  # R gives its quoted row names no heading
        quoted = [n for n in above if len(above[n]) == width - 1 > 1 and lines[n].startswith('"')]
        above |= {n: ["", *above[n]] for n in quoted}
    names_line = _names_line(above, width, separator) if header is not False else None
    if not names_line and (header or rows[first_line] == ["", *map(str, range(width - 1))]):
        names_line, above[first_line], first_line = first_line, rows[first_line], first_line + 1
    elif names_line:  # after the header only units may come, and anything else is a damaged row
        below = [n for n in above if n > names_line and n in rows]
        first_line = min(
            [n for n in below if not _are_units(rows[n], numeric)] + below[1:] + [first_line]
        )
    names = above[names_line] + [""] * (width - len(above[names_line])) if names_line else []
    numeric += [False] * (len(names) - width)  # named, but left empty
    skipped = [n for n in above if n != names_line and n < first_line and n in rows]
    return Layout(separator, first_line, names, numeric, skipped)


def _misfit(rows: list[Cells]) -> tuple:
    """How badly a separator suits the lines. The right one leaves the fewest cells of text."""
    numeric = [cells for cells in rows if any(map(is_number, cells))]
    if not numeric:
        return (math.inf,)
    texts = statistics.median_low(sum(bool(c) and not is_number(c) for c in r) for r in numeric)
    width, count = Counter(map(len, numeric)).most_common(1)[0]
    return 2 * len(numeric) < len(rows), width < 2, texts, -count


def _is_mostly_numbers(column: tuple[str, ...]) -> bool:
    return 2 * sum(map(is_number, column)) >= max(1, sum(not is_missing(c) for c in column))


def _first_data_line(rows: dict[int, Cells], typical: list[Cells], numeric: list[bool]) -> int:
    """Go up from the first sound row, so that a damaged one cannot pass for a title or a header."""

    def is_sound(cells: Cells) -> bool:
        pairs = zip(cells, numeric, strict=True)
        return cells in typical and all(is_number(cell) for cell, wanted in pairs if wanted)

    numbers = list(rows)
    start = next((k for k, n in enumerate(numbers) if is_sound(rows[n])), None)
    start = [*rows.values()].index(typical[0]) if start is None else start
    labels = {
        (column, cell.lower())
        for number in numbers[start:]
        for column, (cell, is_numeric) in enumerate(zip(rows[number], numeric, strict=False))
        if cell and not is_numeric and any(map(is_number, rows[number]))
    }

    def is_data(cells: Cells) -> bool:
        count = sum(is_number(cell) or is_missing(cell) for cell in cells if cell)
        has_label = any((column, cell.lower()) in labels for column, cell in enumerate(cells))
        if len(cells) == len(numeric):
            return count > 0 or has_label
        return (
            2 * count > len(cells)
            or (count > 0 and has_label)
            or (count > 1 and is_number(cells[0]))
        )

    while start and is_data(rows[numbers[start - 1]]):
        start -= 1
    return numbers[start]


def _names_line(above: dict[int, Cells], width: int, separator: str) -> int | None:
    """The first line that fills every column; but a title's words may, between spaces."""
    if separator == " ":
        return max(
            (n for n, cells in above.items() if len(cells) == width == len({*cells})), default=None
        )
    fitting = [n for n, cells in above.items() if len(cells) >= width]
    return next((n for n in fitting if all(above[n][1:width])), max(fitting, default=None))


def _are_units(cells: Cells, numeric: list[bool]) -> bool:
    """As in `cm, cm, -` or a ruled line, but not in `<0.1, <0.5, oak`."""
    own = [cell for cell, is_numeric in zip(cells, numeric, strict=False) if is_numeric]
    has_label = any(
        cell.strip("-=") for cell, wanted in zip(cells, numeric, strict=False) if not wanted
    )
    is_value = any(re.match(r"[<>~]?\s*\d", cell) or (cell and is_missing(cell)) for cell in own)
    return not is_value and (not has_label or all(cell.strip("-") for cell in own))
