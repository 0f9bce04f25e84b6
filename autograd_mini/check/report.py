"""The result of a check, for a terminal and for a notebook."""

import html
import os
import sys
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

COLOURS = {"pass": "#1a7f37", "fail": "#cf222e", "inconclusive": "#9a6700"}
LINE_WIDTH = 100


@dataclass
class Row:
    """One gradient. `size` is its largest true entry, and `error` is relative to that (or to 1)."""

    name: str
    shape: tuple[int, ...]
    size: float
    error: float | None
    status: str
    findings: list[str] = field(default_factory=list)
    formula: str = ""
    tensor: str = ""  # the name of the tensor that it belongs to, for diagrams


def status_of(rows: list[Row]) -> str:
    found = {row.status for row in rows}
    return "fail" if "fail" in found else "pass" if found == {"pass"} else "inconclusive"


@dataclass(repr=False)
class Report:
    """`status` is "pass", "fail" or "inconclusive". Only a pass is true."""

    title: str
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    mistakes: Sequence[object] = field(default_factory=list)

    @property
    def status(self) -> str:
        return status_of(self.rows)

    @property
    def ok(self) -> bool:
        return self.status == "pass"

    def __bool__(self) -> bool:
        if not self.ok and "PYTEST_CURRENT_TEST" in os.environ:
            print(self, file=sys.stderr)  # pytest cuts a repr short, but shows output in full
        return self.ok

    def _cells(self) -> list[list[str]]:
        table = [["gradient", "formula", "shape", "size", "error", ""]]
        for row in self.rows:
            error = "-" if row.error is None else f"{row.error:.1e}" if row.error else "0"
            shape = "×".join(map(str, row.shape)) or "scalar"
            table.append([row.name, row.formula, shape, f"{row.size:.3g}", error, row.status])
        has_formulas = any(row.formula for row in self.rows)
        return table if has_formulas else [[cells[0], *cells[2:]] for cells in table]

    def __repr__(self) -> str:
        table = self._cells()
        widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
        lines = [f"{self.status.upper()}: {self.title}"]
        for cells, row in zip(table, [None, *self.rows], strict=True):
            padded = [
                cell + " " * (w - _width(cell)) for cell, w in zip(cells, widths, strict=True)
            ]
            lines += [("  " + "  ".join(padded)).rstrip()] if self.rows else []
            lines += [_wrapped(finding, "      ") for finding in (row.findings if row else [])]
        return "\n".join(lines + [_wrapped(note, "") for note in self.notes])

    def _repr_html_(self) -> str:
        def cell(text: str, tag: str = "td", more: str = "") -> str:
            colour = f";color:{COLOURS[text]}" if text in COLOURS else ""
            return f'<{tag} style="text-align:left{colour}"{more}>{html.escape(text)}</{tag}>'

        header, *table = self._cells()
        lines = ["".join(cell(text, "th") for text in header)]
        for cells, row in zip(table, self.rows, strict=True):
            lines.append("".join(map(cell, cells)))
            lines += [
                cell("") + cell(f, more=f' colspan="{len(header) - 1}"') for f in row.findings
            ]
        verdict = f'<b style="color:{COLOURS[self.status]}">{self.status.upper()}</b>'
        notes = [f'<p style="white-space:pre-wrap">{html.escape(note)}</p>' for note in self.notes]
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p>{verdict}: {html.escape(self.title)}</p>"
            f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>{''.join(notes)}</div>"
        )


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _wrapped(text: str, indent: str) -> str:
    wrapper = textwrap.TextWrapper(LINE_WIDTH, indent, indent + "  ", break_on_hyphens=False)
    lines = text.split("\n")  # those that are indented are code or formulas, and stay whole
    return "\n".join(indent + line if line[:1] == " " else wrapper.fill(line) for line in lines)
