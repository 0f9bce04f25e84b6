"""The layout of a text table, from its first lines: separator, header, and kinds of column."""

import csv
import math
import re
import statistics
from collections import Counter
from dataclasses import dataclass

SEPARATORS = ("\t", ";", ",", "|", " ")  # a tie goes to the first; " " is any run of whitespace
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?"}
NUMBER = re.compile(r"[-+−]?(\d[\d.,]*(?<![.,][.,])|[.,]\d+)([eE][-+−]?\d+)?")
COMMENT = re.compile(r"#(\s|#*$)")  # but not a spreadsheet's #DIV/0!

Cells = list[str]


@dataclass
class Layout:
    separator: str
    first_line: int  # of data
    names: list[str]  # empty without a header
    numeric: list[bool]  # for each column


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
    above = [split(line.lstrip("# "), separator) for n, line in lines.items() if n < first_line]
    names = _names(above, typical, separator) if header is not False else []
    if header and not names:
        names, first_line = rows[first_line], first_line + 1
    numeric += [False] * (len(names) - width)  # named, but left empty
    return Layout(separator, first_line, names and names + [""] * (width - len(names)), numeric)


def _misfit(rows: list[Cells]) -> tuple:
    """How badly a separator suits the lines. The right one leaves the fewest cells of text."""
    numeric = [cells for cells in rows if any(map(is_number, cells))]
    if not numeric:
        return (math.inf,)
    texts = statistics.median_low(sum(bool(c) and not is_number(c) for c in r) for r in numeric)
    width, count = Counter(map(len, numeric)).most_common(1)[0]
    return 2 * len(numeric) < len(rows), width < 2, texts, -count


def _is_mostly_numbers(column: tuple[str, ...]) -> bool:
    return 2 * sum(map(is_number, column)) >= max(1, sum(c.lower() not in MISSING for c in column))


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
        if cell and not is_numeric
    }

    def is_data(cells: Cells) -> bool:
        count = sum(is_number(cell) or cell.lower() in MISSING - {""} for cell in cells)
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


def _names(above: list[Cells], typical: list[Cells], separator: str) -> list[str]:
    width = len(typical[0])
    if [cells[0] for cells in typical[:3]] == ["1", "2", "3"]:  # R leaves its row numbers unnamed
        above = [["", *cells] if len(cells) == width - 1 else cells for cells in above]
    fitting = [cells for cells in above if len(cells) == width]
    if above and len(above[-1]) > width and separator != " ":
        fitting.append(above[-1])
    distinct = [cells for cells in fitting if len(set(cells)) == len(cells)]  # not a row of units
    return (distinct or fitting or [[]])[-1]
