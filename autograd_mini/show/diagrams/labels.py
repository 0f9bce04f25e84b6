"""The boxes of a diagram, as Graphviz's HTML-like tables, and the colours of gradient sizes."""

import bisect
import html
import math
import re
import textwrap
from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np

from ...core.op import Array
from ..formulas.printing import shortened
from .fonts import FONT, MONO

SHADES = ["#fff7ec", "#fee0b6", "#fdc07f", "#fc9a5a", "#ee7440"]  # darker in greyscale too
NOT_FINITE, BACKWARD, FORWARD, GREY = "#3f007d", "#b3261e", "#444444", "#555555"
PARAMETER, INNER, RESULT = "#d6e6f7", "#e8eaed", "#dff0d8"
MOST_ROWS, MOST_COLUMNS = 6, 4
CURRENT, STRESSED = "#fff3a3", "#1f5fbf"
CAPTION_SIZE = 18


def escape(text: object) -> str:
    """Text for an HTML-like label. Graphviz reads backslashes there too, as in \\N."""
    return html.escape(shortened(text, 120)).replace("\\", "\\\\").replace("]", "&#93;") or " "


def font(markup: str, size: int, colour: str = "black", face: str = FONT) -> str:
    return f'<FONT FACE="{face}" POINT-SIZE="{size}" COLOR="{colour}">{markup}</FONT>'


def cell(markup: str, **attributes: object) -> str:
    return f"<TD{_attributes(attributes)}>{markup}</TD>"


def table(rows: list[list[str]], **attributes: object) -> str:
    settings = {"border": 0, "cellspacing": 0, "cellpadding": 1, **attributes}
    lines = "".join(f"<TR>{''.join(cells)}</TR>" for cells in rows)
    return f"<TABLE{_attributes(settings)}>{lines}</TABLE>"


def box(rows: list[list[str]], is_wrong: bool = False) -> str:
    border = {"border": 3, "color": BACKWARD} if is_wrong else {"color": "#777777"}
    return f"<{table(rows, cellborder=1, cellpadding=4, bgcolor='white', **border)}>"


def _attributes(attributes: dict[str, object]) -> str:
    return "".join(f' {name.upper()}="{value}"' for name, value in attributes.items())


def wrapped(text: str, width: int = 52, most_lines: int = 3) -> str:
    """A line breaks before an operator, and inside brackets only if they are too long for one."""
    marks = list(re.sub(r"(?<=[+−⊙·=①-⑩:Σ]) | (?=over |·)|(?<= over) ", "\xa0", text))
    opened = []
    for place, mark in enumerate(marks):
        if mark in "([":
            opened.append(place)
        elif mark in ")]" and opened and place - (start := opened.pop()) < width - 6:
            marks[start:place] = "".join(marks[start:place]).replace(" ", "\xa0")
    options = textwrap.TextWrapper(width, max_lines=most_lines, placeholder=" …")
    options.break_on_hyphens = options.break_long_words = False
    return "<BR/>".join(map(escape, options.wrap("".join(marks)))) or " "


def blank(markup: str) -> str:
    """Spaces for the numbers, which in a font of fixed width take the same room."""
    numbers = f'(<FONT FACE="{MONO}"[^>]*>)([^<]*)'
    return re.sub(numbers, lambda match: match[1] + "&#160;" * len(match[2]), markup)


def typewritten(rows: Sequence[str]) -> str:
    lines = (escape(row).replace(" ", "&#160;") + '<BR ALIGN="LEFT"/>' for row in rows)
    return font("".join(lines), CAPTION_SIZE, face=MONO)


def caption(title: str | None, captions: Sequence[list[str]], step: int) -> str:
    """One of the captions, in a table that has room for any of them."""
    heading, *rows = captions[step]
    heading = f"{title}: {heading}" if title else heading
    longest = max(len(title or "") + 20, *(len(row) for rows in captions for row in rows))
    width, height = 0.68 * longest, 1.35 * max(map(len, captions))  # in units of the font's size
    room = dict(width=round(width * CAPTION_SIZE), height=round(height * CAPTION_SIZE))
    top = cell(f"<B>{escape(heading)}</B>", height=2 * CAPTION_SIZE)
    return f"<{table([[top], [cell(typewritten(rows), valign='top', **room)]])}>"


def guessed_size(label: str) -> tuple[float, float]:
    """The width and height of a box in points, without asking Graphviz."""

    def of_table(element: ElementTree.Element) -> tuple[float, float]:
        rows = [[of_cell(part) for part in row] for row in element]
        margin = 2 * int(element.get("CELLPADDING", 0))
        width = max(sum(w + margin for w, _ in row) for row in rows)
        return width, sum(margin + max(h for _, h in row) for row in rows)

    def of_cell(element: ElementTree.Element) -> tuple[float, float]:
        if (inner := element.find("TABLE")) is not None:
            return of_table(inner)
        lines = "".join(element.itertext()).split("\n")
        return 7.5 * max(map(len, lines)), 15 * len(lines)

    return of_table(ElementTree.fromstring(label[1:-1].replace("<BR/>", "\n")))


def dimensions(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape)) if len(shape) > 1 else str(shape)


@np.errstate(all="ignore")
def rms(array: Array) -> float:
    top = float(np.abs(array).max(initial=0))
    return top * float(np.sqrt(np.mean(np.square(array / top)))) if 0 < top < math.inf else top


def short(value: float, digits: int = 4) -> str:
    return _typeset(f"{float(f'{value:.{digits}g}') + 0:g}")


def _typeset(number: str) -> str:
    return (
        re.sub(r"e\+?(-?)0*", r"e\1", number.replace("e+00", ""))
        .replace("-", "−")
        .replace("nan", "NaN")
    )


@np.errstate(all="ignore")
def numbers(array: Array, in_full: bool, colour: str = "black") -> str:
    """The entries if they are few, else their range and size."""
    array = np.asarray(array, float)
    grid = array.reshape(-1, 1) if array.ndim < 2 else array
    if not array.size:
        rows = [["empty"]]
    elif array.size == 1:
        rows = [[short(array.item())]]
    elif in_full and grid.ndim == 2 and len(grid) <= MOST_ROWS and grid.shape[1] <= MOST_COLUMNS:
        top = np.abs(array[np.isfinite(array)]).max(initial=0)
        spec = ".3f" if 0.01 <= top < 1000 or top == 0 else ".1e"
        rows = [[_typeset(format(x + 0, spec)) for x in row] for row in grid]
    else:
        facts = {"max": array.max(), "rms": rms(array), "min": array.min()}
        rows = [[name, short(value, 3)] for name, value in facts.items()]
        rows = [["NaN in", str(np.isnan(array).sum())]] if np.isnan(array).any() else rows
    size = 14 if array.size == 1 else 12
    texts = [[font(f" {text}", size, colour, MONO) for text in row] for row in rows]
    return table([[cell(text, align="right") for text in row] for row in texts])


class Palette:
    """Shades for gradient sizes, in even steps of the logarithm, fitted to the sizes at hand."""

    def __init__(self, sizes: list[float]) -> None:
        self.has_zero, self.has_nan = 0 in sizes, not all(map(math.isfinite, sizes))
        logs = [math.log10(size) for size in sizes if 0 < size < math.inf] or [0.0]
        step = 0.5 if max(logs) - min(logs) <= 2.5 else math.ceil((max(logs) - min(logs)) / 5)
        top = math.floor(max(logs) / min(step, 1)) * min(step, 1) - (step - 1) * (step > 1)
        self.limits = [float(f"{10 ** (top - step * k):.0e}") for k in (3, 2, 1, 0)]

    def colours(self, size: float) -> tuple[str, str]:
        """The background and the text."""
        if not math.isfinite(size):
            return NOT_FINITE, "white"
        return SHADES[bisect.bisect(self.limits, size)] if size else "white", "black"

    def legend(self) -> list[str]:
        entries = [("0", 0.0)] if self.has_zero else []
        entries += [(f"<{short(limit)}", limit * 0.99) for limit in self.limits]
        entries.append((f"≥{short(self.limits[-1])}", self.limits[-1]))
        entries += [("NaN, ∞", math.nan)] if self.has_nan else []
        coloured = [(text, *self.colours(size)) for text, size in entries]
        return [
            cell(font(escape(text), 12, ink), bgcolor=shade, width=44)
            for text, shade, ink in coloured
        ]
