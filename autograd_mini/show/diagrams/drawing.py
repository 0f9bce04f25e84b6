"""`draw`: the graph of a tensor, with its values, gradients and formulas."""

from typing import Any

import numpy as np

from ...arrays.nans import checked_backprop
from ...arrays.values import unit
from ...core.tensor import Tensor
from ..formulas.algebra import add
from ..formulas.graph import Vertex
from ..formulas.printing import Printer
from ..formulas.rules import Formulas
from . import labels
from .diagram import FONT, Diagram, escape
from .labels import BACKWARD, FORWARD, box, cell, font, short, table, wrapped
from .layout import RIGHT, Edge, Layout

DETAILS = ("values", "summary", "formulas", "groups")
DIRECTIONS = ("TB", "LR", "BT", "RL")
MOST_LABELLED_EDGES = 200  # Graphviz slows down sharply with many labels
STEP_NUMBERS = "①②③④⑤⑥⑦⑧⑨⑩"
GRAPH_STYLE = dict(newrank="true", nodesep="0.5", ranksep="0.4", pad="0.2", labelloc="t")
GROUP_STYLE = dict(labeljust="l", style="rounded,filled", color="#b8c2cc", fillcolor="#f8fafc")


def draw(
    tensor: Tensor,
    report: Any = None,
    *,
    title: str | None = None,
    direction: str = "TB",
    detail: str = "values",
    every_op: bool = False,
    max_nodes: int = 50,
) -> Diagram:
    """A diagram of the graph that made `tensor`. A failed `report` marks the wrong gradients.

    `direction` is "TB" (top to bottom), "LR", "BT" or "RL". `detail` is "values" (in full when
    small), "summary" (their range), "formulas" (no values) or "groups" (one box for each group).
    Unnamed steps fold into the formulas, unless `every_op` is set.
    """
    for name, value, choices in (("direction", direction, DIRECTIONS), ("detail", detail, DETAILS)):
        if value not in choices:
            raise ValueError(f"{name} must be one of {choices}, not {value!r}")
    if max_nodes < 2:
        raise ValueError(f"max_nodes must be at least 2, not {max_nodes}")
    if report is not None and not hasattr(report, "rows"):
        raise TypeError("draw's second argument is a Report; to write a file, use .save(path)")
    wrong = {row.tensor for row in getattr(report, "rows", ()) if row.status == "fail"}
    formulas = Formulas(tensor, every_op)
    layout = Layout(formulas, max_nodes, detail == "groups", has_rows=direction in ("TB", "BT"))
    return _Drawing(formulas, layout, wrong, detail).diagram(title, direction)


class _Drawing:
    def __init__(self, formulas: Formulas, layout: Layout, wrong: set[str], detail: str) -> None:
        self.layout, self.formulas, self.ids = layout, formulas, layout.ids
        self.wrong, self.detail, self.text = wrong, detail, Printer(most_terms=5)
        graded = [t for t in layout.kept if t.grad is not None and t is not self.formulas.root]
        self.sizes = {tensor: labels.rms(tensor.grad) for tensor in graded}
        self.palette = labels.Palette(list(self.sizes.values()))
        self.foreign = _with_other_gradients(formulas.root, graded)

    def diagram(self, title: str | None, direction: str) -> Diagram:
        import graphviz

        graph = graphviz.Digraph()
        graph.attr("graph", rankdir=direction, fontname=FONT, fontsize="18", **GRAPH_STYLE)
        graph.attr("node", shape="plain", fontname=FONT, fontsize="14")
        graph.attr("edge", color=FORWARD, fontname=FONT, fontsize="13", fontcolor=BACKWARD)
        if title:
            graph.attr(label=f"<{escape(title)}<BR/> >")
        for number, (name, members) in enumerate(self.layout.groups.items()):
            if not name:
                self._draw_boxes(graph, members)
            elif self.detail == "groups":
                graph.node(self.ids[members[0]], self._group_box(name, members), group="spine")
            else:
                with graph.subgraph(name=f"cluster_{number}") as part:
                    part.attr(label=f"<{escape(name)}>", fontsize="15", margin="12", **GROUP_STYLE)
                    self._draw_boxes(part, members)
        main = [e for e in self.layout.edges if e.source.requires_grad and not e.side]
        main.sort(key=lambda edge: -edge.user.order)
        steps = dict(zip(main, STEP_NUMBERS, strict=False)) if 1 < len(main) <= 10 else {}
        for edge in self.layout.edges:
            self._draw_edge(graph, edge, steps.get(edge, ""))
        if self.layout.left_out:
            self._draw_gap(graph)
        graph.node("legend", self._legend())
        graph.body.append(
            f"\t{{rank=same; legend -> {self.ids[self.formulas.root]} [style=invis]}}\n"
        )
        return Diagram(graph.source)

    def _draw_boxes(self, graph: Any, tensors: list[Vertex]) -> None:
        for tensor in tensors:
            own, edges = self.ids[tensor], self.layout.into[tensor]
            graph.node(own, self._box(tensor), group="spine" if own in self.layout.spine else None)
            for edge in edges:
                if edge.start != self.ids[edge.source]:
                    graph.node(edge.start, box([[self._heading(edge.source)]]))
            if row := [edge.start for edge in edges if edge.side]:
                graph.body.append(f"\t{{rank=same; {'; '.join([own, *row])}}}\n")

    def _draw_edge(self, graph: Any, edge: Edge, step: str) -> None:
        order = -1 if edge.side == RIGHT else 1  # Graphviz lays a row out along its edges
        ends = [edge.start, self.ids[edge.user]][::order]
        settings = {"dir": "forward" if order > 0 else "back"}
        users = [edge.user, *edge.also_for]
        parts = [self.formulas.contribution(edge.source, user) for user in users]
        if terms := [part for part in parts if part is not None]:
            # One edge carries both directions, so that the backward pass cannot tangle the layout.
            tail, head = ["empty", "normal"][::order]
            settings = {"dir": "both", "arrowtail": tail, "arrowhead": head, "penwidth": "1.6"}
            settings["color"] = ";0.5:".join([BACKWARD, FORWARD][::order])
            text = self.text(add(*terms))
            is_whole = len(users) == len(self.formulas.users[edge.source])
            if not (edge.side and is_whole):
                gradient = self.text(self.formulas.gradient_symbol(edge.source))
                text = f"{step} {gradient} {'=' if is_whole else '+='} {text}".lstrip()
            if len(self.layout.edges) <= MOST_LABELLED_EDGES:
                line_break = ' <BR ALIGN="LEFT"/>  '
                settings["label"] = f"<  {wrapped(text, line_break)}{line_break.rstrip()}>"
        if self.layout.spine.issuperset(ends):
            settings["weight"] = "100"
        graph.edge(*ends, **settings)

    def _draw_gap(self, graph: Any) -> None:
        label = f"{self.layout.left_out:,} tensors left out\\n(max_nodes shows more)"
        graph.node("gap", label, shape="box", style="rounded,dashed", margin="0.15", group="spine")
        kept, half = self.layout.kept, len(self.layout.kept) // 2
        steps = [tensor for tensor in kept[:half] if tensor.op] or kept[:half]
        ends = [
            (self.ids[t], "gap") for t in steps if not self.ids.keys() >= {*self.formulas.users[t]}
        ]
        ends += [
            ("gap", self.ids[t]) for t in kept if not self.ids.keys() >= {*self.formulas.sources[t]}
        ]
        for pair in dict.fromkeys(ends):
            graph.edge(*pair, style="dashed", weight="10")

    def _heading(self, tensor: Vertex, **attributes: Any) -> str:
        name, is_root = self.formulas.names[tensor], tensor is self.formulas.root
        text = f"{name} = {self.text(self.formulas.formula(tensor))}" if tensor.op else name
        markup = wrapped(text)
        if is_root and tensor.size == 1:
            markup += f" = {short(float(self.formulas.values[tensor].item()))}"
        if tensor.shape:
            markup += "  " + font(labels.dimensions(tensor.shape), 11, labels.GREY)
        is_parameter = tensor.requires_grad and not tensor.op
        colour = labels.RESULT if is_root else labels.PARAMETER if is_parameter else labels.INNER
        return cell(
            markup, **(attributes if "border" in attributes else {"bgcolor": colour, **attributes})
        )

    def _gradient_cell(self, tensor: Vertex, with_size: bool) -> str:
        size = self.sizes.get(tensor)
        shade, ink = self.palette.colours(size or 0)
        text = escape(self.text(self.formulas.gradient_symbol(tensor)) * tensor.requires_grad)
        text = ".grad *" if tensor in self.foreign else text
        text += f"  rms {short(size, 2)}" if with_size and size is not None else ""
        text += "  <B>✗ yours is wrong</B>" if tensor.name in self.wrong else ""
        return cell(font(text, 12 if with_size else 11, ink), bgcolor=shade)

    def _box(self, tensor: Vertex) -> str:
        if tensor is self.formulas.root and tensor.size == 1:
            style = dict(border=1, cellborder=0, style="rounded", bgcolor=labels.RESULT)
            return f"<{table([[self._heading(tensor, border=0)]], cellpadding=8, **style)}>"
        is_wrong, in_full = tensor.name in self.wrong, self.detail == "values"
        rows = [[self._gradient_cell(tensor, True)]] if tensor in self.sizes or is_wrong else []
        if self.detail in ("values", "summary"):
            value = cell(labels.numbers(self.formulas.values[tensor], in_full))
            rows.append([value])
            if tensor in self.sizes:
                shade, ink = self.palette.colours(self.sizes[tensor])
                gradient = cell(labels.numbers(tensor.grad, in_full, ink), bgcolor=shade)
                titles = [cell(font("value", 11)), self._gradient_cell(tensor, False)]
                rows = [titles, [value, gradient]]
        width = max(map(len, rows), default=1)
        return box([[self._heading(tensor, colspan=width)], *rows], is_wrong)

    def _group_box(self, name: str, members: list[Vertex]) -> str:
        headings = [cell(escape(name), rowspan=2), *map(self._heading, members)]
        gradients = [self._gradient_cell(tensor, True) for tensor in members]
        return box([headings, gradients], any(tensor.name in self.wrong for tensor in members))

    def _legend(self) -> str:
        lines = [font(f'▶ forward   <FONT COLOR="{BACKWARD}">▷ backward</FONT>', 12)]
        notes = []
        merged = {self.formulas.names[u]: 0 for edge in self.layout.edges for u in edge.also_for}
        if merged:
            notes.append(f"Parameters' arrows include their terms from {_listed(list(merged))}.")
        if constants := [f"{c.name} {labels.dimensions(c.shape)}" for c in self.formulas.constants]:
            notes.append(f"Unnamed constants: {_listed(constants)}")
        if self.foreign:
            notes.append("* .grad is not this pass's alone: set it to None before backward().")
        if absent := sorted(self.wrong - {tensor.name for tensor in self.layout.kept}):
            notes.append(f"Also wrong, but no box has that name: {_listed(absent)}")
        lines += [font(wrapped(note), 11, labels.GREY) for note in notes]
        if self.sizes:
            lines += [
                font("gradient size (rms):", 12),
                table([self.palette.legend()], cellpadding=3),
            ]
        return f"<{table([[cell(line, align='left')] for line in lines], cellpadding=2)}>"


@np.errstate(all="ignore")
def _with_other_gradients(root: Vertex, tensors: list[Vertex]) -> set[Vertex]:
    """Those whose `.grad` comes from other passes too, so that the formulas would not give it."""
    if not tensors or root.grad is None:
        return set(tensors)
    seed = unit(root.value) if root.size == 1 else root.grad
    own = dict(checked_backprop({root.node: seed}))
    return {
        t for t in tensors if not np.allclose(t.grad, own.get(t.node, 0), 1e-4, 0, equal_nan=True)
    }


def _listed(names: list[str]) -> str:
    return ", ".join(names[:4]) + ", …" * (len(names) > 4)
