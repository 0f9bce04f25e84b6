"""`draw`: the graph of a tensor, with its values, gradients and formulas."""

from collections import Counter, defaultdict
from typing import Any

from ..tensor import Tensor
from .algebra import add
from .diagram import FONT, Diagram, escape
from .labels import (
    BACKWARD, FORWARD, GREY, INNER, PARAMETER, RESULT, Palette, box, cell, font, numbers, rms,
    shape_text, short, table, wrapped,
)  # fmt: skip
from .outline import Outline
from .printing import Printer

Edge = tuple[Tensor, Tensor]  # a source and its user

DETAILS = ("values", "summary", "formulas", "groups")
MOST_LABELLED_EDGES = 80  # Graphviz slows down sharply with many labels
STEP_NUMBERS = "①②③④⑤⑥⑦⑧⑨⑩"


def draw(
    tensor: Tensor, report: Any = None, *, title: str | None = None, direction: str = "TB",
    detail: str = "values", every_op: bool = False, max_nodes: int = 50,
) -> Diagram:  # fmt: skip
    """A diagram of the graph that made `tensor`. A failed `report` marks the wrong gradients.

    `direction` is "TB" (top to bottom), "LR", "BT" or "RL". `detail` is "values" (in full when
    small), "summary" (their range), "formulas" (no values) or "groups" (one box for each group).
    Unnamed steps fold into the formulas, unless `every_op` is set.
    """
    if direction not in ("TB", "LR", "BT", "RL"):
        raise ValueError(f"direction must be 'TB', 'LR', 'BT' or 'RL', not {direction!r}")
    if detail not in DETAILS:
        raise ValueError(f"detail must be one of {', '.join(map(repr, DETAILS))}, not {detail!r}")
    if max_nodes < 2:
        raise ValueError(f"max_nodes must be at least 2, not {max_nodes}")
    wrong = (
        {row.tensor for row in report.rows if row.status == "fail"} if report is not None else set()
    )
    return _Drawing(Outline(tensor, every_op), wrong, detail, max_nodes).diagram(title, direction)


class _Drawing:
    def __init__(self, outline: Outline, wrong: set[str], detail: str, max_nodes: int) -> None:
        self.outline, self.wrong, self.detail = outline, wrong, detail
        self.text = Printer(most_terms=5)
        # A leaf comes just before its first use, so that a cut keeps the two together.
        order = list(
            dict.fromkeys(
                t
                for step in outline.shown
                if step._step or step is outline.root
                for t in (*outline.sources[step], step)
            )
        )
        half = (
            max_nodes // 2
            if len(order) <= 2 * max_nodes
            else min(max_nodes // 2, max(5, max_nodes // 10))
        )
        self.kept = order if len(order) <= max_nodes else order[:half] + order[-half:]
        self.left_out = len(order) - len(self.kept)
        self.groups: dict[str, list[Tensor]] = defaultdict(list)
        self.ids = {tensor: f"n{number}" for number, tensor in enumerate(self.kept)}
        for tensor in self.kept:
            if tensor.group:
                self.groups[tensor.group].append(tensor)
                self.ids[tensor] = self.ids[
                    self.groups[tensor.group][0] if detail == "groups" else tensor
                ]
        self.sizes = {
            t: rms(t._grad) for t in self.kept if t._grad is not None and t is not outline.root
        }
        self.palette = Palette(list(self.sizes.values()))
        self.merged: list[str] = []

    def diagram(self, title: str | None, direction: str) -> Diagram:
        import graphviz

        graph = graphviz.Digraph(
            graph_attr={"rankdir": direction, "newrank": "true", "nodesep": "0.5", "ranksep": "0.4",
                        "pad": "0.2", "fontname": FONT, "fontsize": "18", "labelloc": "t"},
            node_attr={"shape": "plain", "fontname": FONT, "fontsize": "14"},
            edge_attr={"color": FORWARD, "fontname": FONT, "fontsize": "13", "fontcolor": BACKWARD},
        )  # fmt: skip
        if title:
            graph.attr(label=f"<{escape(title)}<BR/> >")
        edges = self._edges()
        beside = self._beside(edges)
        spine = self._spine(edges, beside)
        for number, (name, members) in enumerate(
            [("", [t for t in self.kept if not t.group]), *self.groups.items()]
        ):
            if name and self.detail == "groups":
                graph.node(self.ids[members[0]], self._group_box(name, members), group="spine")
                continue
            with graph.subgraph(name=f"cluster_{number}" if name else "ungrouped") as part:
                if name:
                    part.attr(label=f"<{escape(name)}>", labeljust="l", fontsize="15", style="rounded,filled",
                              color="#b8c2cc", fillcolor="#f8fafc", margin="12")  # fmt: skip
                for tensor in members:
                    part.node(
                        self.ids[tensor],
                        self._box(tensor),
                        group="spine" if self.ids[tensor] in spine else None,
                    )
                    if row := [self.ids[leaf] for leaf in beside if beside[leaf][0] is tensor]:
                        part.body.append(
                            f"\t{{rank=same; {'; '.join([self.ids[tensor], *row])}}}\n"
                        )
        self._draw_edges(graph, edges, beside, spine)
        if self.left_out:
            self._draw_gap(graph)
        graph.node("legend", self._legend())
        graph.body.append(f"\t{{rank=same; legend; {self.ids[self.outline.root]}}}\n")
        return Diagram(graph.source)

    def _edges(self) -> dict[Edge, list[Tensor]]:
        """Each edge, with the users whose terms it carries.

        A group's parameter gets no edge out of its group, as to an L2 penalty: that would cross
        the whole picture. Its term is added on the edge inside the group.
        """
        edges = {}
        for source in self.kept:
            users = [user for user in self.outline.users[source] if user in self.ids]
            inside = [user for user in users if source.group and user.group == source.group]
            outside = [u for u in users if u.group != source.group and inside and not source._step]
            self.merged += [self.outline.names[user] for user in outside]
            for user in inside if outside else users:
                if self.ids[user] != self.ids[source]:
                    edges[source, user] = (
                        [user, *outside] if outside and user is inside[0] else [user]
                    )
        return edges

    def _beside(self, edges: dict[Edge, Any]) -> dict[Tensor, tuple[Tensor, bool]]:
        """The leaves that stand in their only user's row, with that user, and whether on its left."""
        beside, uses = {}, Counter(source for source, _ in edges)
        for user in self.kept:
            sources = [source for source, target in edges if target is user]
            leaves = [s for s in sources if not s._step and s.group == user.group and uses[s] == 1]
            if len(leaves) == len(sources):  # at the start of a chain, data stays above
                leaves = sorted(leaves, key=lambda leaf: not leaf.requires_grad)[:2] * (
                    len(leaves) == 3
                )
            if len(leaves) <= 2:
                sides = (False, True) if user is self.outline.root else (True, False)
                beside |= {leaf: (user, left) for leaf, left in zip(leaves, sides, strict=False)}
        return beside

    def _spine(self, edges: dict[Edge, Any], beside: dict[Tensor, Any]) -> set[str]:
        """The boxes to line up: from the result back through the newest steps."""
        last = self.ids[self.outline.root]
        spine = {last}
        while sources := [s for s, user in edges if self.ids[user] == last and s not in beside]:
            newest = min(sources, key=lambda source: (not source._step, source._stamp))
            if (not newest._step and sources[1:]) or self.ids[newest] in spine:
                break
            last = self.ids[newest]
            spine.add(last)
        return spine

    def _draw_edges(self, graph: Any, edges: Any, beside: Any, spine: set[str]) -> None:
        main = [edge for edge in edges if edge[0].requires_grad and edge[0] not in beside]
        main.sort(key=lambda edge: edge[1]._stamp)
        steps = dict(zip(main, STEP_NUMBERS, strict=False)) if 1 < len(main) <= 10 else {}
        for (source, user), users in edges.items():
            order = -1 if source in beside and not beside[source][1] else 1  # rows run rightwards
            ends = [self.ids[source], self.ids[user]][::order]
            settings = {"dir": "forward" if order > 0 else "back"}
            parts = [self.outline.contribution(source, each) for each in users]
            if terms := [part for part in parts if part is not None]:
                # One edge carries both directions, so the backward pass cannot tangle the layout.
                tail, head = ["empty", "normal"][::order]
                settings = {"dir": "both", "arrowtail": tail, "arrowhead": head, "penwidth": "1.6"}
                settings["color"] = ";0.5:".join([BACKWARD, FORWARD][::order])
                text = self.text(add(*terms))
                if source not in beside:
                    sign = "=" if len(users) == len(self.outline.users[source]) else "+="
                    gradient = self.text(self.outline.gradient_symbol(source))
                    text = f"{steps.get((source, user), '')} {gradient} {sign} {text}".lstrip()
                if len(edges) <= MOST_LABELLED_EDGES:
                    line_break = ' <BR ALIGN="LEFT"/>  '
                    settings["label"] = f"<  {wrapped(text, line_break)}{line_break.rstrip()}>"
            if spine.issuperset(ends):
                settings["weight"] = "100"
            graph.edge(*ends, **settings)

    def _draw_gap(self, graph: Any) -> None:
        label = f"{self.left_out:,} tensors left out\\n(max_nodes shows more)"
        graph.node("gap", label, shape="box", style="rounded,dashed", margin="0.15", group="spine")
        half = len(self.kept) // 2
        for position, tensor in enumerate(self.kept):
            if position < half and any(user not in self.ids for user in self.outline.users[tensor]):
                graph.edge(self.ids[tensor], "gap", style="dashed")
            if any(source not in self.ids for source in self.outline.sources[tensor]):
                graph.edge("gap", self.ids[tensor], style="dashed")

    def _heading(self, tensor: Tensor) -> str:
        name = self.outline.names[tensor]
        text = f"{name} = {self.text(self.outline.formula(tensor))}" if tensor._step else name
        if tensor is self.outline.root and tensor.size == 1:
            text += f" = {short(float(self.outline.values[tensor].item()))}"
        return wrapped(text) + shape_text(tensor.shape)

    def _gradient_title(self, tensor: Tensor) -> str:
        return escape(self.text(self.outline.gradient_symbol(tensor))) + " ✗ wrong" * (
            tensor.name in self.wrong
        )

    def _box(self, tensor: Tensor) -> str:
        is_root, is_wrong = tensor is self.outline.root, tensor.name in self.wrong
        if is_root and tensor.size == 1:
            return f"<{table([[cell(self._heading(tensor))]], border=1, style='rounded', bgcolor=RESULT, cellpadding=8)}>"
        colour = (
            RESULT if is_root else PARAMETER if tensor.requires_grad and not tensor._step else INNER
        )
        if self.detail in ("formulas", "groups"):
            return box(
                [
                    [cell(self._heading(tensor), bgcolor=colour)],
                    *([self._size_cell(tensor)] for _ in [0] if tensor in self.sizes or is_wrong),
                ],
                is_wrong,
            )
        titles, values = [], [cell(numbers(self.outline.values[tensor], self.detail == "values"))]
        if tensor in self.sizes:
            shade, ink = self.palette.colours(self.sizes[tensor])
            titles = [
                cell(font("value", 11)),
                cell(font(self._gradient_title(tensor), 11, ink), bgcolor=shade),
            ]
            values.append(cell(numbers(tensor._grad, self.detail == "values", ink), bgcolor=shade))
        elif is_wrong:
            titles = [self._size_cell(tensor)]
        return box(
            [
                row
                for row in (
                    [cell(self._heading(tensor), colspan=len(values), bgcolor=colour)],
                    titles,
                    values,
                )
                if row
            ],
            is_wrong,
        )

    def _size_cell(self, tensor: Tensor) -> str:
        size = self.sizes.get(tensor)
        shade, ink = self.palette.colours(size or 0)
        text = self._gradient_title(tensor) + (
            "" if size is None else f": {short(float(f'{size:.2g}'))}"
        )
        return cell(
            font(text if tensor.requires_grad else " ", 12, ink), bgcolor=shade, align="left"
        )

    def _group_box(self, name: str, members: list[Tensor]) -> str:
        rows = [[cell(self._heading(t), align="left"), self._size_cell(t)] for t in members]
        return box(
            [[cell(escape(name), colspan=2, bgcolor=PARAMETER)], *rows],
            any(t.name in self.wrong for t in members),
        )

    def _legend(self) -> str:
        shades = self.palette.legend() if self.sizes else []
        lines = [font(f'▶ forward   <FONT COLOR="{BACKWARD}">▷ backward</FONT>', 12)]
        for name in list(dict.fromkeys(self.merged))[:3]:
            lines.append(
                font(f"A parameter's arrow includes its direct term from {escape(name)}.", 11, GREY)
            )
        if constants := list(self.outline.constants):
            listed = ", ".join(f"{c.name} ({'×'.join(map(str, c.shape))})" for c in constants[:4])
            lines.append(
                font(f"Unnamed constants: {listed}{', …' * (len(constants) > 4)}", 11, GREY)
            )
        lines += [font("gradient size (rms):", 12)] * bool(shades)
        rows = [[cell(line, align="left")] for line in lines]
        return f"<{table(rows + [[cell(table([shades], cellpadding=3), align='left')]] if shades else rows, cellpadding=2)}>"
