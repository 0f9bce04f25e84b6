"""Boxes and arrows as DOT."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..formulas.algebra import add
from ..formulas.graph import Vertex
from ..formulas.worked import step_mark
from . import labels
from .boxes import Boxes
from .faults import Faults
from .fonts import FONT
from .labels import BACKWARD, FORWARD, box, cell, escape, table, wrapped
from .layout import RIGHT, Edge, Layout

if TYPE_CHECKING:
    from graphviz import Digraph

MOST_LABELLED_EDGES = 200  # Graphviz slows down sharply with many labels
LONGEST_SIDE_LABEL = 24
GROUP_STYLE = dict(labeljust="l", style="rounded,filled", color="#b8c2cc", fillcolor="#f8fafc")


class Picture:
    """Without a `direction`, the boxes stand in columns that fill a slide."""

    def __init__(self, layout: Layout, boxes: Boxes, faults: Faults, direction: str | None) -> None:
        self.layout, self.boxes, self.faults = layout, boxes, faults
        self.formulas, self.ids, self.direction = boxes.formulas, layout.ids, direction or "LR"
        if direction is None and not layout.joins_groups:
            sizes = {vertex: labels.guessed_size(boxes.of_vertex(vertex)) for vertex in layout.kept}
            layout.place_in_columns(sizes, 16 / 9 if boxes.holds_formulas else 16 / 6.5)

    def at_step(self, step: int) -> "Picture":
        frame = copy.copy(self)
        frame.boxes = copy.copy(self.boxes)
        frame.boxes.timeline = dataclasses.replace(self.boxes.timeline, now=step)
        return frame

    def is_crowded(self) -> bool:
        """Whether formulas on the arrows would stand side by side, and pull the boxes apart."""
        if self.layout.joins_groups or len(self.layout.edges) > MOST_LABELLED_EDGES:
            return not self.layout.joins_groups
        for edges in self.layout.into.values():
            labelled = [(edge, text) for edge in edges if (text := self._label(edge))]
            if sum(not edge.side for edge, _ in labelled) > 1:
                return True
            if any(edge.side and len(text) > LONGEST_SIDE_LABEL for edge, text in labelled):
                return True
        return False

    def source(self, title: str | None = None, captions: Sequence[list[str]] = ()) -> str:
        import graphviz

        graph = graphviz.Digraph()
        gaps = dict(nodesep="0.4", ranksep="0.45") if self.boxes.is_narrow else {}
        graph.attr("graph", rankdir=self.direction, fontname=FONT, fontsize="18", pad="0.2")
        graph.attr("graph", newrank="true", **{"nodesep": "0.5", "ranksep": "0.4", **gaps})
        graph.attr("node", shape="plain", fontname=FONT, fontsize="14")
        graph.attr("edge", color=FORWARD, fontname=FONT, fontsize="13", fontcolor=BACKWARD)
        for number, (name, members) in enumerate(self.layout.groups.items()):
            if not name:
                self._draw_boxes(graph, members)
            elif self.layout.joins_groups:
                graph.node(self.ids[members[0]], self.boxes.of_group(name, members), group="spine")
            else:
                with graph.subgraph(name=f"cluster_{number}") as part:
                    part.attr(label=f"<{escape(name)}>", fontsize="15", margin="12", **GROUP_STYLE)
                    self._draw_boxes(part, members)
        for column in self.layout.columns:
            graph.body.append(f"\t{{rank=same; {'; '.join(self.ids[v] for v in column)}}}\n")
        place = {vertex: k for k, column in enumerate(self.layout.columns) for vertex in column}
        for edge in self.layout.edges:
            k = place.get(edge.user, 0)  # every other column runs upwards, as a snake does
            is_up = k % 2 and place.get(edge.source) == k
            self._draw_edge(graph, edge, is_reversed=edge.side == RIGHT or bool(is_up))
        if self.layout.left_out:
            self._draw_gap(graph)
        graph.node("legend", self.boxes.legend(self._notes()))
        last = self.ids[self.formulas.root]
        graph.body.append(f"\t{{rank=same; legend -> {last} [style=invis]}}\n")
        if captions:  # set last, or the groups would inherit it
            label = labels.caption(title, captions, self.boxes.timeline.now or 0)
            graph.attr(label=label, labelloc="b")
        elif rows := [[cell(escape(title))]] * bool(title) + self.faults.banner():
            graph.attr(label=f"<{table([*rows, [cell(' ')]])}>", labelloc="t")
        return graph.source

    def _draw_boxes(self, graph: "Digraph", vertices: list[Vertex]) -> None:
        for vertex in vertices:
            own, edges = self.ids[vertex], self.layout.into[vertex]
            spine = "spine" if own in self.layout.spine else None
            graph.node(own, self.boxes.of_vertex(vertex), group=spine)
            for edge in edges:
                if edge.start != self.ids[edge.source]:
                    graph.node(edge.start, box([[self.boxes.heading(edge.source)]]))
            if row := [edge.start for edge in edges if edge.side]:
                graph.body.append(f"\t{{rank=same; {'; '.join([own, *row])}}}\n")

    def _label(self, edge: Edge) -> str:
        formulas, source, users = self.formulas, edge.source, [edge.user, *edge.also_for]
        parts = [formulas.contribution(source, user) for user in users]
        if source not in formulas.backward or parts.count(None) == len(parts):
            return ""
        others = [user for user in formulas.users[source] if user not in users]
        is_whole = not others or formulas.contribution(source, others[0]) is None and not others[1:]
        term = formulas.gradient(source) if is_whole else add(*filter(None, parts))
        left = f"{self.boxes.text(formulas.gradient_symbol(source))} {'=' if is_whole else '+='} "
        left = "" if edge.side and is_whole else left
        return f"{step_mark(formulas, source)} {left}{self.boxes.text(term)}"

    def _draw_edge(self, graph: "Digraph", edge: Edge, is_reversed: bool) -> None:
        """One edge carries both directions, so that the backward pass cannot tangle the layout."""
        timeline, order = self.boxes.timeline, -1 if is_reversed else 1
        there, back = timeline.values.get(edge.user, 0), timeline.gradients.get(edge.source, 0)
        is_back = edge.source.requires_grad and not timeline.is_later(back)
        is_current = bool(timeline.now) and timeline.now in (there, back)
        heads = ["empty" if is_back else "none", "none" if is_back and is_current else "normal"]
        tail, head = heads[::order]
        colour = ";0.5:".join([BACKWARD, FORWARD][::order]) if is_back else FORWARD
        settings = dict(dir="both", arrowtail=tail, arrowhead=head, color=colour)
        settings["penwidth"] = "1.6" if edge.source.requires_grad else "1"
        if is_current:
            settings |= dict(penwidth="4", color=BACKWARD if is_back else labels.STRESSED)
        if timeline.values:
            settings["id"] = f"arrow{there}_{back or 10**6}_"
        if not self.boxes.is_narrow and (text := self._label(edge)):
            line_break = ' <BR ALIGN="LEFT"/>  '
            settings["label"] = f"<  {wrapped(text).replace('<BR/>', line_break)}{line_break[:-2]}>"
        ends = [edge.start, self.ids[edge.user]][::order]  # Graphviz lays a row out along its edges
        if self.layout.spine.issuperset(ends):
            settings["weight"] = "100"
        graph.edge(*ends, **settings)

    def _draw_gap(self, graph: "Digraph") -> None:
        label = f"{self.layout.left_out:,} tensors left out\\n(max_nodes shows more)"
        graph.node("gap", label, shape="box", style="rounded,dashed", margin="0.15", group="spine")
        kept, users, sources = self.layout.kept, self.formulas.users, self.formulas.sources
        first = kept[: len(kept) // 2]
        steps = [vertex for vertex in first if vertex.op] or first
        ends = [(self.ids[v], "gap") for v in steps if not self.ids.keys() >= {*users[v]}]
        ends += [("gap", self.ids[v]) for v in kept if not self.ids.keys() >= {*sources[v]}]
        for pair in dict.fromkeys(ends):
            graph.edge(*pair, style="dashed", weight="10")

    def _notes(self) -> list[str]:
        notes, names = [], self.formulas.names
        if self.boxes.holds_formulas and self.boxes.sizes:
            notes.append("Left: the value. Right: the gradient.")
        if self.boxes.is_narrow and any(map(self.formulas.delta_name, self.layout.kept)):
            notes.append(f"δ is ∂{self.formulas.cost_name}/∂z.")
        merged = {names[user]: 0 for edge in self.layout.edges for user in edge.also_for}
        if merged:
            notes.append(f"Parameters' arrows include their terms from {_listed(list(merged))}.")
        if constants := [f"{c.name} {labels.dimensions(c.shape)}" for c in self.formulas.constants]:
            notes.append(f"Constants: {_listed(constants)}")
        if self.boxes.accumulated:
            notes.append("* .grad is not this pass's alone: set it to None before backward().")
        drawn = {vertex.name for vertex in self.layout.kept}
        if absent := sorted(self.faults.marks.keys() - drawn):
            notes.append(f"Also wrong, but no box has that name: {_listed(absent)}")
        return notes


def _listed(names: list[str]) -> str:
    return ", ".join(names[:4]) + ", …" * (len(names) > 4)
