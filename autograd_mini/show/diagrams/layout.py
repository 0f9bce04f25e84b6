"""What goes where in a diagram: which boxes are kept, which stand side by side, which line up."""

from collections import defaultdict
from dataclasses import dataclass

from ..formulas.graph import Vertex
from ..formulas.outline import Outline

REPEAT_FROM_USES = 3  # a leaf with this many users stands beside each, as in unrolled recurrences
LEFT, RIGHT = "left", "right"


@dataclass(eq=False)
class Edge:
    source: Vertex
    user: Vertex
    also_for: list[Vertex]  # further users of the source, whose terms this edge carries
    start: str  # the box that it starts from: the source's own, or a small repeat of it
    side: str | None = None  # of the user, if the source stands in its row


class Layout:
    def __init__(
        self, outline: Outline, max_nodes: int, joins_groups: bool, has_rows: bool
    ) -> None:
        self.outline = outline
        # A leaf comes just before its first use, so that a cut keeps the two together.
        steps = [tensor for tensor in outline.shown if tensor.op] or [outline.root]
        order = list(dict.fromkeys(t for step in steps for t in (*outline.sources[step], step)))
        half = max_nodes // 2 if len(order) < 10 * max_nodes else max(2, max_nodes // 6)
        self.kept = order if len(order) <= max_nodes else order[:half] + order[-half:]
        self.left_out = len(order) - len(self.kept)

        self.ids = {tensor: f"n{number}" for number, tensor in enumerate(self.kept)}
        self.groups: dict[str | None, list[Vertex]] = defaultdict(list)
        for tensor in self.kept:
            self.groups[tensor.group].append(tensor)
            if tensor.group and joins_groups:
                self.ids[tensor] = self.ids[self.groups[tensor.group][0]]

        self.into: dict[Vertex, list[Edge]] = {tensor: [] for tensor in self.kept}
        for source in self.kept:
            for edge in self._edges_from(source):
                self.into[edge.user].append(edge)
        self.edges = [edge for edges in self.into.values() for edge in edges]
        for user in self.kept if has_rows else ():  # sideways, Graphviz strikes their labels out
            self._place_beside(user)
        self.spine = self._spine()

    def _edges_from(self, source: Vertex) -> list[Edge]:
        """A group's parameter gets no edge out of its group, as to an L2 penalty: that would cross
        the whole picture. Its term is added on the edge inside the group."""
        own = self.ids[source]
        users = [user for user in self.outline.users[source] if user in self.ids]
        inside = [user for user in users if user.group == source.group]
        if source.op or not source.group or not inside:
            edges = [Edge(source, user, [], own) for user in users]
        else:
            edges = [Edge(source, user, [], own) for user in inside]
            edges[0].also_for = [user for user in users if user.group != source.group]
        if not source.op and len(edges) >= REPEAT_FROM_USES:
            for number, edge in enumerate(edges[1:]):
                edge.start = f"{own}_{number}"
        return [edge for edge in edges if self.ids[edge.user] != own]

    def _place_beside(self, user: Vertex) -> None:
        """Up to two leaves stand in their user's row, if their box has no other edge."""
        edges = self.into[user]
        leaves = [
            edge
            for edge in edges
            if not edge.source.op
            and sum(other.start == edge.start for other in self.edges) == 1
            and (edge.source.group == user.group or edge.start != self.ids[edge.source])
        ]
        if len(leaves) == len(edges):  # a chain starts with one leaf above it: x, of W, x and b
            above = leaves[1:2] if len(leaves) == 3 else leaves
            leaves = [edge for edge in leaves if edge not in above]
        if len(leaves) <= 2:
            sides = (RIGHT, LEFT) if user is self.outline.root else (LEFT, RIGHT)
            for edge, side in zip(leaves, sides, strict=False):
                edge.side = side

    def _spine(self) -> set[str]:
        """The boxes to line up: from the result back through the newest steps."""
        last = self.ids[self.outline.root]
        spine = {last}
        while above := [e for e in self.edges if self.ids[e.user] == last and not e.side]:
            newest = min(above, key=lambda edge: (not edge.source.op, -edge.source.order))
            if (not newest.source.op and above[1:]) or newest.start in spine:
                break
            last = newest.start
            spine.add(last)
        return spine
