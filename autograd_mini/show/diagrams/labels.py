"""The boxes of a diagram, as Graphviz's HTML-like tables, and the colours of gradient sizes."""

import bisect
import math
import re
import textwrap
from typing import Any

import numpy as np

from .diagram import FONT, escape

SHADES = ["#fff7ec", "#fee0b6", "#fdc07f", "#fc9a5a", "#ee7440"]  # darker in greyscale too
NOT_FINITE, BACKWARD, FORWARD, GREY = "#3f007d", "#b3261e", "#444444", "#555555"
PARAMETER, INNER, RESULT = "#d6e6f7", "#e8eaed", "#dff0d8"
MOST_ROWS, MOST_COLUMNS = 6, 4
LINE_WIDTH, MOST_LINES = 52, 3


def font(markup: str, size: int, colour: str = "black", face: str = FONT) -> str:
    return f'<FONT FACE="{face}" POINT-SIZE="{size}" COLOR="{colour}">{markup}</FONT>'


def cell(markup: str, **attributes: Any) -> str:
    return f"<TD{_attributes(attributes)}>{markup}</TD>"


def table(rows: list[list[str]], **attributes: Any) -> str:
    settings = {"border": 0, "cellspacing": 0, "cellpadding": 1, **attributes}
    lines = "".join(f"<TR>{''.join(cells)}</TR>" for cells in rows)
    return f"<TABLE{_attributes(settings)}>{lines}</TABLE>"


def box(rows: list[list[str]], is_wrong: bool = False) -> str:
    border = {"border": 3, "color": BACKWARD} if is_wrong else {"color": "#777777"}
    return f"<{table(rows, cellborder=1, cellpadding=4, bgcolor='white', **border)}>"


def _attributes(attributes: dict[str, Any]) -> str:
    return "".join(f' {name.upper()}="{value}"' for name, value in attributes.items())


def wrapped(text: str, line_break: str = "<BR/>") -> str:
    glued = (
        text.replace("+ ", "+\xa0")
        .replace("− ", "−\xa0")
        .replace("⊙ ", "⊙\xa0")
        .replace(", ", ",\xa0")
    )
    lines = textwrap.wrap(
        glued, LINE_WIDTH, max_lines=MOST_LINES, placeholder=" …", break_on_hyphens=False
    )
    return line_break.join(escape(line.replace("\xa0", " ")) for line in lines) or " "


def dimensions(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape)) if len(shape) > 1 else str(shape)


@np.errstate(all="ignore")
def rms(array: Any) -> float:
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
def numbers(array: Any, in_full: bool, colour: str = "black") -> str:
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
    return table(
        [
            [cell(font(f" {text}", 12, colour, f"{FONT} Mono"), align="right") for text in row]
            for row in rows
        ]
    )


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
        entries = [("0", 0.0)] * self.has_zero + [
            (f"<{short(limit)}", limit * 0.99) for limit in self.limits
        ]
        entries += [(f"≥{short(self.limits[-1])}", self.limits[-1])] + [
            ("NaN, ∞", math.nan)
        ] * self.has_nan
        return [
            cell(
                font(escape(text), 12, self.colours(size)[1]),
                bgcolor=self.colours(size)[0],
                width=44,
            )
            for text, size in entries
        ]
