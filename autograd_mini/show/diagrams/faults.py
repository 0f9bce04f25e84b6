"""What a failed check adds to a diagram: marks on boxes, and a banner with the faulty line."""

import re
import textwrap
from typing import TYPE_CHECKING

from ..formulas.graph import Vertex
from .labels import BACKWARD, cell, escape, font, table, typewritten

if TYPE_CHECKING:
    from ...check.report import Report

FIRST_WRONG = "first wrong value"
GRADIENT_AFFIXES = r"^(d\w+?_?d|d|grad|g|nabla)_?|_?(grad|gradient)$"


class Faults:
    """`marks` maps the names of tensors to what their boxes say."""

    def __init__(self, report: "Report | None", shown: list[Vertex]) -> None:
        rows = report.rows if report is not None else ()
        self.marks = {row.tensor: "yours is wrong" for row in rows if row.status == "fail"}
        self.mistake = next(
            (m for m in getattr(report, "mistakes", ()) if hasattr(m, "line")), None
        )
        if self.mistake:  # a line that assigns to dZ1, grad_Z1 or delta1 belongs to the box of Z1
            target = re.split(r"\s*[-+*/]?=", self.mistake.source)[0].removeprefix("self.")
            stem = re.sub(GRADIENT_AFFIXES, "", re.sub("^delta_?(?=\\d*$)", "z", target))
            names = [v.name for v in shown if v.requires_grad and v.name]
            for name in [n for n in names if n == stem] or [n for n in names if n.lower() == stem]:
                self.marks[name] = f"{FIRST_WRONG}, line {self.mistake.line}"

    def banner(self) -> list[list[str]]:
        """The rows of a table."""
        if not (mistake := self.mistake):
            return []
        lines = []
        for label, source in (("yours: ", mistake.source), ("right: ", mistake.fix or "")):
            lines += textwrap.wrap(source, 80, initial_indent=label, subsequent_indent=" " * 9)[:4]
        heading = cell(font(f"<B>✗ {escape(mistake.place)}</B>", 18, "white"), bgcolor=BACKWARD)
        rows = [[heading], [cell(typewritten(lines), bgcolor="#fdecea")]]
        return [[cell(table(rows, cellpadding=7))]]
