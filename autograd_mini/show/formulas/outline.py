"""Which tensors of a graph are shown, which fold into their formulas, and what each is called."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from ...core.tensor import Tensor
from .algebra import Symbol
from .graph import Vertex, vertices_under
from .names import Names
from .printing import SUBSCRIPTS, SUPERSCRIPTS, shortened

# Unnamed steps fold into one formula until it would hold too many ops, or nest too deeply.
MOST_OPS, MOST_NESTED, MOST_NONLINEAR = 200, 8, 3
LONGEST_NAME = 48


class Outline:
    def __init__(self, result: Tensor, names: Names, every_op: bool) -> None:
        self.vertices = vertices_under(result, names)
        self.root = root = self.vertices[-1]
        self.direct_users: dict[Vertex, list[Vertex]] = defaultdict(list)
        for vertex in self.vertices:
            for source in vertex.sources():
                self.direct_users[source].append(vertex)

        self.folded: dict[Vertex, list[Vertex]] = {}  # for each shown step, the steps inside it
        shown = self._fold(every_op or not any(v.name for v in self.vertices))
        self.shown = [vertex for vertex in self.vertices if vertex in shown]  # oldest first
        self.sources: dict[Vertex, list[Vertex]] = {}
        self.users: dict[Vertex, list[Vertex]] = defaultdict(list)
        for vertex in self.shown:
            used = (parent for step in self.folded.get(vertex, ()) for parent in step.sources())
            self.sources[vertex] = [parent for parent in dict.fromkeys(used) if parent in shown]
            for source in self.sources[vertex]:
                self.users[source].append(vertex)

        given = list(self._given_names())
        self.taken = Counter(given)
        self.names = dict(zip(self.shown, self._names(given), strict=True))
        # Gradients are of the root, or of some later cost if the root is no scalar.
        later_cost = next(self.fresh_names("J")) if "J" in self.names.values() else "J"
        self.cost_name = self.names[root] if root.size == 1 else later_cost

    def _fold(self, every_op: bool) -> set[Vertex]:
        """Fill `folded`, and return the vertices that get a formula of their own."""
        shown = {vertex for vertex in self.vertices if vertex.name or vertex is self.root}
        for vertex in self.vertices:
            if vertex.call is not vertex.node:  # one result of several: a line with nothing else
                shown |= {v for v in (vertex, *vertex.sources()) if v.requires_grad}
            elif vertex.requires_grad and (
                every_op or len(self.direct_users[vertex]) > 1 or not vertex.op
            ):
                shown.add(vertex)
        nested: dict[Vertex, int] = {}
        nonlinear: dict[Vertex, int] = {}
        for vertex, op in ((vertex, vertex.op) for vertex in self.vertices if vertex.op):
            has_one_parent = len(vertex.call.parents) == 1
            nests = not (op.is_sum and op.is_linear)
            is_linear = (op.is_product or op.equals is np.divide) and has_one_parent
            is_nonlinear = not (is_linear or op.is_linear)
            inner = [p for p in vertex.sources() if p.op and p not in shown]
            for parent in inner:
                is_deep = nested[parent] + nests > MOST_NESTED
                is_long = len(self.folded[parent]) > MOST_OPS // len(inner)
                # A matrix product's input gets its own line: the weight's gradient uses it.
                is_layer = op.is_product and op.is_sum and is_nonlinear and nonlinear[parent] > 0
                is_too_nonlinear = nonlinear[parent] + is_nonlinear > MOST_NONLINEAR
                if is_deep or is_long or is_too_nonlinear or (is_layer and nested[parent] > 1):
                    shown.add(parent)
            inner = [parent for parent in inner if parent not in shown]
            nested[vertex] = nests + max(map(nested.__getitem__, inner), default=0)
            nonlinear[vertex] = is_nonlinear + max(map(nonlinear.__getitem__, inner), default=0)
            self.folded[vertex] = [*itertools.chain(*map(self.folded.pop, inner)), vertex]
        return shown

    def fresh_names(self, letter: str) -> Iterator[str]:
        names = (letter + str(number).translate(SUBSCRIPTS) for number in itertools.count(1))
        return (name for name in names if name not in self.taken)

    def _names(self, given: list[str | None]) -> Iterator[str]:
        """Different tensors get different names, so that no formula is ambiguous."""
        leaves, steps = self.fresh_names("x"), self.fresh_names("v")
        versions: dict[str, Iterator[str]] = {}
        stepped = {name for name, vertex in zip(given, self.shown, strict=True) if vertex.op}
        for name, vertex in zip(given, self.shown, strict=True):
            if name and self.taken[name] > 1 and not (vertex is self.root and vertex.size == 1):
                first = int(bool(vertex.op) or name not in stepped)  # a loop starts from h⁽⁰⁾
                yield next(versions.setdefault(name, self._versions(name, first)))
            elif name or (vertex is self.root and vertex.size == 1 and "J" not in self.taken):
                yield name or "J"
            else:
                yield next(steps if vertex.op else leaves)

    def _versions(self, name: str, first: int) -> Iterator[str]:
        names = (name + f"({number})".translate(SUPERSCRIPTS) for number in itertools.count(first))
        return (name for name in names if name not in self.taken)

    def _given_names(self) -> Iterator[str | None]:
        """The user's names. A detached copy inherits its tensor's name, so it is marked."""
        live: dict[str | None, Vertex] = {}
        for vertex in self.shown:
            name = vertex.name and shortened(vertex.name, LONGEST_NAME)
            if vertex.requires_grad:
                live[name] = vertex
            elif name in live and np.array_equal(live[name].value, vertex.value):
                name = f"stop_gradient({name})"
            yield name

    def delta_name(self, vertex: Vertex) -> str | None:
        """The gradient of a step called z, z1 or z₁ is δ, δ1 or δ₁."""
        name = self.names[vertex]
        is_z = vertex.op and re.fullmatch("[zZ][0-9₀-₉]*(⁽.*⁾)?", name)
        return "δ" + name[1:] if is_z and "δ" + name[1:] not in self.taken else None

    def symbol(self, vertex: Vertex) -> Symbol:
        return Symbol(self.names[vertex], vertex.order, vertex.shape)

    def gradient_symbol(self, vertex: Vertex) -> Symbol:
        name, delta = self.names[vertex], self.delta_name(vertex)
        return Symbol(name, vertex.order, vertex.shape, self.cost_name, delta)
