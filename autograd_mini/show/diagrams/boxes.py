"""The boxes of a diagram: one for each tensor or group, and the legend."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from ...core.op import Array
from ..formulas.graph import Vertex
from ..formulas.printing import Printer
from ..formulas.rules import Formulas
from ..formulas.worked import step_mark
from . import labels
from .faults import FIRST_WRONG
from .labels import BACKWARD, blank, box, cell, escape, font, short, table, wrapped

NARROW = 30  # characters in a line of a box that is one of many on a slide


@dataclass
class Timeline:
    """The step at which each value and gradient appears, and the step that is drawn, if any."""

    values: dict[Vertex, int] = field(default_factory=dict)
    gradients: dict[Vertex, int] = field(default_factory=dict)
    now: int | None = None

    def is_later(self, step: int) -> bool:
        return self.now is not None and step > self.now


class Boxes:
    """With `is_narrow`, lines are short. With `holds_formulas`, a box also shows the formula of
    its gradient, which otherwise stands on an arrow."""

    def __init__(
        self,
        formulas: Formulas,
        gradients: Mapping[Vertex, Array],
        detail: str,
        wrong: Mapping[str, str],
        accumulated: Collection[Vertex] = (),
    ) -> None:
        self.formulas, self.gradients, self.detail = formulas, gradients, detail
        self.wrong, self.accumulated = wrong, accumulated
        self.is_narrow = self.holds_formulas = False
        self.timeline = Timeline()
        self.text = Printer(formulas.names.values())
        self.text.most_terms = 5
        self.sizes = {v: labels.rms(g) for v, g in gradients.items() if v is not formulas.root}
        self.palette = labels.Palette(list(self.sizes.values()))

    def of_vertex(self, vertex: Vertex) -> str:
        formulas, in_full = self.formulas, self.detail == "values"
        value_step = self.timeline.values.get(vertex, 0)
        if vertex is formulas.root and vertex.size == 1:
            value = f"= {short(vertex.value.item())}"
            rows = [[cell(f"{self._title(vertex)} {value}")]]
            if self.is_narrow:
                timed = self._timed(value_step, font(value, 14, face=labels.MONO), labels.RESULT)
                rows = [[cell(self._title(vertex))], [timed]]
            style = dict(border=1, cellborder=0, style="rounded", bgcolor=labels.RESULT)
            return f"<{table(rows, cellpadding=7, **style)}>"
        is_wrong = vertex.name in self.wrong
        rows = [[self._gradient_cell(vertex)]] if vertex in self.sizes or is_wrong else []
        if self.detail in ("values", "summary"):
            value = self._timed(value_step, labels.numbers(vertex.value, in_full), "white")
            rows.append([value])
            if vertex in self.sizes:
                shade, ink = self.palette.colours(self.sizes[vertex])
                numbers = labels.numbers(self.gradients[vertex], in_full, ink)
                gradient = self._timed(self.timeline.gradients.get(vertex, 0), numbers, shade)
                title = cell(font(self._gradient_name(vertex), 11, ink), bgcolor=shade)
                if self.timeline.gradients:  # its shade would give the answer away
                    title = cell(font(self._gradient_name(vertex), 12, BACKWARD))
                if self.wrong.get(vertex.name or "", "").startswith(FIRST_WRONG):
                    title = cell(font(self._gradient_name(vertex), 14, "white"), bgcolor=BACKWARD)
                rows = [[cell(font("value", 11)), title], [value, gradient]]
                rows = rows[self.holds_formulas and not (is_wrong or vertex in self.accumulated) :]
        width = max(map(len, rows), default=1)
        if self.holds_formulas and vertex in formulas.backward:
            sides = map(
                self.text, (formulas.gradient_symbol(vertex), formulas.gradient(vertex, True))
            )
            text = wrapped(f"{step_mark(formulas, vertex)} {' = '.join(sides)}", NARROW + 4, 6)
            rows.append([cell(font(text, 13, BACKWARD), colspan=width)])
        return box([[self.heading(vertex, width)], *rows], is_wrong)

    def of_group(self, name: str, members: list[Vertex]) -> str:
        headings = [cell(escape(name), rowspan=2), *map(self.heading, members)]
        gradients = list(map(self._gradient_cell, members))
        return box([headings, gradients], any(vertex.name in self.wrong for vertex in members))

    def heading(self, vertex: Vertex, columns: int = 1) -> str:
        is_parameter = vertex.requires_grad and not vertex.op
        colour = labels.PARAMETER if is_parameter else labels.INNER
        colour = labels.RESULT if vertex is self.formulas.root else colour
        return cell(self._title(vertex), bgcolor=colour, colspan=columns)

    def legend(self, notes: list[str]) -> str:
        lines = [font(f'▶ forward   <FONT COLOR="{BACKWARD}">▷ backward</FONT>', 12)]
        lines += [font(wrapped(note, NARROW + 8), 11, labels.GREY) for note in notes]
        if self.sizes:
            lines += [
                font("gradient size (rms):", 12),
                table([self.palette.legend()], cellpadding=3),
            ]
        return f"<{table([[cell(line, align='left')] for line in lines], cellpadding=2)}>"

    def _title(self, vertex: Vertex) -> str:
        name = self.formulas.names[vertex]
        text = f"{name} = {self.text(self.formulas.formula(vertex))}" if vertex.op else name
        markup = wrapped(text, NARROW) if self.is_narrow else wrapped(text)
        shape = "  " + font(labels.dimensions(vertex.shape), 11, labels.GREY)
        return markup + shape * bool(vertex.shape)

    def _gradient_name(self, vertex: Vertex) -> str:
        text = self.text(self.formulas.gradient_symbol(vertex)) * vertex.requires_grad
        if self.timeline.gradients and vertex in self.formulas.backward:
            text = f"{step_mark(self.formulas, vertex)} {text}"
        markup = ".grad *" if vertex in self.accumulated else escape(text)
        mark = self.wrong.get(vertex.name or "")
        return f"{markup}  <B>✗ {mark}</B>" if mark else markup

    def _gradient_cell(self, vertex: Vertex) -> str:
        """Its name and size, where there is no room for its entries."""
        size, step = self.sizes.get(vertex), self.timeline.gradients.get(vertex, 0)
        shade, ink = self.palette.colours(size or 0)
        markup = font(self._gradient_name(vertex), 12, ink)
        if size is not None:
            markup += font(f" rms {short(size, 2)}", 12, ink, labels.MONO)
        return self._timed(step, markup, shade)

    def _timed(self, step: int, markup: str, colour: str) -> str:
        """A cell that is empty before that step, and stands out during it."""
        if self.timeline.is_later(step):
            return cell(blank(markup), bgcolor="white")
        if step and step == self.timeline.now:
            return cell(markup.replace('COLOR="white"', 'COLOR="black"'), bgcolor=labels.CURRENT)
        if step and self.timeline.now is None:  # Graphviz keeps a cell's id only beside a link
            return cell(markup, bgcolor=colour, id=f"at{step}_", href="#")
        return cell(markup, bgcolor=colour)
