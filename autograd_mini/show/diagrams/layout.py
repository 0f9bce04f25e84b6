"""What goes where in a diagram: which boxes are kept, which stand side by side, which line up."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from ..formulas.graph import Vertex
from ..formulas.outline import Outline

REPEAT_FROM_USES = 3  # a leaf with this many users stands beside each, as in unrolled recurrences
LEFT, RIGHT = "left", "right"
MOST_ON_A_SLIDE = 50  # boxes
SLIDE_WIDTH, GAP, REPEAT_SIZE = 1500, 30, (50.0, 25.0)  # points
Size = tuple[float, float]


@dataclass(eq=False)
class Edge:
    source: Vertex
    user: Vertex
    also_for: list[Vertex]  # further users of the source, whose terms this edge carries
    start: str  # the box that it starts from: the source's own, or a small repeat of it
    side: str | None = None  # of the user, if the source stands in its row


class Layout:
    def __init__(self, outline: Outline, max_nodes: int, joins_groups: bool) -> None:
        self.outline, self.joins_groups = outline, joins_groups
        # A leaf comes just before its first use, so that a cut keeps the two together.
        steps = [vertex for vertex in outline.shown if vertex.op] or [outline.root]
        order = list(dict.fromkeys(t for step in steps for t in (*outline.sources[step], step)))
        half = max_nodes // 2
        self.kept = order if len(order) <= max_nodes else order[:half] + order[-half:]
        self.left_out = len(order) - len(self.kept)

        self.ids = {vertex: f"n{number}" for number, vertex in enumerate(self.kept)}
        self.groups: dict[str | None, list[Vertex]] = defaultdict(list)
        for vertex in self.kept:
            self.groups[vertex.group].append(vertex)
            if vertex.group and joins_groups:
                self.ids[vertex] = self.ids[self.groups[vertex.group][0]]

        last = [v for v in outline.sources[outline.root] if v.requires_grad and v.size > 1]
        shared = {v for v in last if not v.op and len(outline.users[v]) > 1}
        self._penalised = shared if len(shared) > 1 else set()

        self.into: dict[Vertex, list[Edge]] = {vertex: [] for vertex in self.kept}
        for source in self.kept:
            for edge in self._edges_from(source):
                self.into[edge.user].append(edge)
        self.edges = [edge for edges in self.into.values() for edge in edges]
        self.spine: set[str] = set()
        self.columns: list[list[Vertex]] = []

    def place_leaves_beside(self) -> None:
        """Put each leaf in its user's row. Sideways, Graphviz would strike the labels out."""
        starts = Counter(edge.start for edge in self.edges)
        for user in self.kept:
            self._place_beside(user, starts)
        self.spine = self._spine()

    def place_in_columns(self, sizes: Mapping[Vertex, Size], aspect: float) -> None:
        """A plain row is easiest to follow. If it is too wide, successive steps share a column."""
        if len(self.kept) > MOST_ON_A_SLIDE:  # nothing would fit, and columns slow Graphviz down
            return
        levels = self._levels()
        is_chain, has_groups = all(len(level) == 1 for level in levels), any(self.groups)
        options = [
            [sum(levels[start : start + count], []) for start in range(0, len(levels), count)]
            for count in range(1, 7)
        ]
        widths = [self._slide_width(columns, sizes, aspect) for columns in options]
        if widths[0] > max(SLIDE_WIDTH, 1.2 * min(widths)) and not has_groups:
            self.columns = options[widths.index(min(widths))]
        elif is_chain and has_groups:
            self.place_leaves_beside()
        elif is_chain:
            self.spine = self._spine()

    def _levels(self) -> list[list[Vertex]]:
        """The steps, by their distance from the inputs."""
        depths: dict[Vertex, int] = {}
        levels: dict[int, list[Vertex]] = defaultdict(list)
        for vertex in (vertex for vertex in self.kept if vertex.op):
            before = [depths[edge.source] for edge in self.into[vertex] if edge.source.op]
            is_after_gap = not self.ids.keys() >= {*self.outline.sources[vertex]}
            depths[vertex] = len(levels) if is_after_gap else max(before, default=-1) + 1
            levels[depths[vertex]].append(vertex)
        return list(levels.values())

    def _slide_width(
        self, columns: list[list[Vertex]], sizes: Mapping[Vertex, Size], aspect: float
    ) -> float:
        """Of the smallest slide that holds them. A leaf stands one column before its first use."""
        stacks = [[], *([sizes[vertex] for vertex in column] for column in columns)]
        placed = set()
        for stack, column in zip(stacks, columns, strict=False):
            for edge in (edge for vertex in column for edge in self.into[vertex]):
                if not edge.source.op and edge.start not in placed:
                    placed.add(edge.start)
                    is_repeat = edge.start != self.ids[edge.source]
                    stack.append(REPEAT_SIZE if is_repeat else sizes[edge.source])
        width = sum(GAP + max((w for w, _ in stack), default=0) for stack in stacks)
        return max(width, aspect * max(sum(h + GAP for _, h in stack) for stack in stacks))

    def _edges_from(self, source: Vertex) -> list[Edge]:
        """A parameter gets no edge out of its group, nor to a penalty on several parameters: that
        would cross the whole picture. Its term is added on the edge to its own layer."""
        own = self.ids[source]
        users = [user for user in self.outline.users[source] if user in self.ids]
        far = [user for user in users if source.group and user.group != source.group]
        if not far and source in self._penalised and self.outline.root in users:
            far = [self.outline.root]
        far = [] if source.op or len(far) == len(users) else far
        edges = [Edge(source, user, [], own) for user in users if user not in far]
        if far:
            edges[0].also_for = far
        if not source.op and len(edges) >= REPEAT_FROM_USES:
            for number, edge in enumerate(edges[1:]):
                edge.start = f"{own}_{number}"
        return [edge for edge in edges if self.ids[edge.user] != own]

    def _place_beside(self, user: Vertex, starts: Counter[str]) -> None:
        """Up to two leaves stand in their user's row, if their box has no other edge."""
        edges = self.into[user]
        leaves = [
            edge
            for edge in edges
            if not edge.source.op
            and starts[edge.start] == 1
            and (edge.source.group == user.group or edge.start != self.ids[edge.source])
        ]
        if len(leaves) == len(edges):  # in the first layer x stands above, and W and b beside
            above = leaves[1:2] if len(leaves) == 3 else leaves
            leaves = [edge for edge in leaves if edge not in above]
        if len(leaves) <= 2:
            sides = (RIGHT, LEFT) if user is self.outline.root else (LEFT, RIGHT)
            for edge, side in zip(leaves, sides, strict=False):
                edge.side = side

    def _spine(self) -> set[str]:
        """The boxes to line up: from the result back through the newest steps."""
        from_above = defaultdict(list)
        for edge in (edge for edge in self.edges if not edge.side):
            from_above[self.ids[edge.user]].append(edge)
        last = self.ids[self.outline.root]
        spine = {last}
        while above := from_above[last]:
            newest = min(above, key=lambda edge: (not edge.source.op, -edge.source.order))
            if (not newest.source.op and above[1:]) or newest.start in spine:
                break
            last = newest.start
            spine.add(last)
        return spine
