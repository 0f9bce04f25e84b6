"""The layout of a text table, from its first lines: separator, header, and kinds of column."""

import csv
import re
import unicodedata
from itertools import compress
from statistics import median_low, mode

SEPARATORS = "\t;,| "  # a tie goes to the first; " " is any run of whitespace
COMMENT = re.compile(r"#(\s|#*$)")  # but not a spreadsheet's #DIV/0!
MISSING = re.compile(r"|-|\?|NA|na|(?i:#?n/a|nan|null|#[a-z/0]+[!?]|##+)")
DIGITS = r"[-+−]?(?=[.]?\d)(\d*|[1-9]\d?\d?([,\xa0\u202f]\d{3})+)([.]\d*)?([eE][-+−]?\d+)?"
NUMBER = {".": re.compile(DIGITS), ",": re.compile(DIGITS.translate(str.maketrans(".,", ",.")))}


def split(line: str, separator: str) -> list[str]:
    if '"' not in line and separator != " ":
        return list(map(str.strip, line.split(separator)))
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell of over 128 kB, so this is not the separator
        return [line]
    return list(map(str.strip, cells))


def key(name: str) -> str:
    """Equal for names that differ only in case, or in how their words are parted."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def is_number(cell: str) -> bool:
    is_plain = cell.removeprefix("-").replace(".", "", 1).isdecimal()  # which is quick to tell
    return is_plain or bool(NUMBER["."].fullmatch(cell) or NUMBER[","].fullmatch(cell))


def find_separator(lines: list[str]) -> str | None:
    """The one that gives rows of equal length, with numbers and the fewest cells of text."""
    misfits = {}
    for separator in (s for s in SEPARATORS if s == " " or any(s in line for line in lines)):
        if rows := [row for line in lines if any(map(is_number, row := split(line, separator)))]:
            width = mode(map(len, rows))
            count = sum(len(row) == width for row in rows)
            texts = median_low(sum(not is_number(c) for c in row if c) for row in rows[-9:])
            misfits[separator] = 2 * count < len(lines), width < 2, texts, -count
    return min(misfits, key=misfits.__getitem__, default=None)


def find_header(
    lines: dict[int, str], separator: str, header: bool | None
) -> tuple[int, list[str], int, list[bool]]:
    """The header's line (or 0) and names, the line where data start, and the numeric columns."""
    rows = {n: split(line.removeprefix("# "), separator) for n, line in lines.items()}
    plain = [n for n in rows if not COMMENT.match(lines[n])]
    width = mode(len(rows[n]) for n in reversed(plain) if any(map(is_number, rows[n])))
    full = [n for n in plain if len(rows[n]) == width and any(map(is_number, rows[n]))]
    filled = [[rows[n][k] for n in full if not MISSING.fullmatch(rows[n][k])] for k in range(width)]
    numeric = [2 * sum(map(is_number, cells)) >= len(cells) > 0 for cells in filled]
    first_clean = next(
        (n for n in full if all(map(is_number, compress(rows[n], numeric)))), full[0]
    )
    width = max(k + 1 for k in range(width) if filled[k])

    def is_data(row: list[str]) -> bool:
        """A damaged row such as `<0.1,?,oak` is data too, and must not be skipped as a title."""
        values = list(compress(row, numeric))
        if set(row) == {"-"}:  # no units, or a ruled line
            return False
        count = sum(is_number(cell.lstrip("<>≤≥~ ")) for cell in values)
        if any(row[width - 1 :]) and (count or all(map(MISSING.fullmatch, values))):
            return True
        has_label = any(c in filled[k] for k, c in enumerate(row[:width]) if not numeric[k])
        return has_label or 2 * count > sum(map(bool, row))

    above = [n for n in rows if n < first_clean and (n not in plain or not is_data(rows[n]))]
    for n in above:  # R gives its quoted row names no heading
        if len(rows[n]) == width - 1 > 1 and lines[n][0] == lines[first_clean][0] == '"':
            rows[n].insert(0, "")
    fitting = [n for n in above if any(rows[n][width - 1 :]) and header is not False]
    if separator == " ":  # the words of a title may fill the columns too
        fitting = [n for n in fitting if len(rows[n]) == width == len({*rows[n]})][-1:]
    top = next((n for n in fitting if all(rows[n][1:width])), max(fitting, default=0))
    first = next(n for n in plain if n > top and (top or n not in above))
    if top:  # one row of units may follow
        return top, rows[top], (first if first in above else top) + 1, numeric
    if header or rows[first] == ["", *map(str, range(width - 1))]:  # as pandas writes an array
        return first, rows[first], first + 1, numeric
    return 0, [], first, numeric
