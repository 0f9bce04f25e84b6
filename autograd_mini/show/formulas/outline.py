"""Which tensors of a graph are shown, which fold into their formulas, and what each is called."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from ...core.tensor import Tensor
from .algebra import Symbol
from .graph import Vertex, vertices_under
from .printing import SUBSCRIPTS, SUPERSCRIPTS

# Unnamed steps fold into one formula until it would hold too many ops, or nest too deeply.
MOST_OPS, MOST_NESTED, MOST_NESTED_CURVES = 200, 8, 3


class Outline:
    def __init__(self, result: Tensor, every_op: bool = False) -> None:
        if not isinstance(result, Tensor):
            raise TypeError(f"a Tensor is needed, such as a cost, not {type(result).__name__}")
        tensors = vertices_under(result)
        self.root = root = tensors[-1]
        self.values = {vertex: vertex.value for vertex in tensors}

        self.folded: dict[Vertex, list[Vertex]] = {}  # for each shown step, the steps inside it
        shown = self._fold(tensors, every_op or not any(tensor.name for tensor in tensors))
        self.shown = [tensor for tensor in tensors if tensor in shown]  # oldest first
        self.sources: dict[Vertex, list[Vertex]] = {}
        self.users: dict[Vertex, list[Vertex]] = defaultdict(list)
        for tensor in self.shown:
            used = (parent for step in self.folded.get(tensor, ()) for parent in step.sources())
            self.sources[tensor] = [parent for parent in dict.fromkeys(used) if parent in shown]
            for source in self.sources[tensor]:
                self.users[source].append(tensor)

        self._taken = Counter(tensor.name for tensor in self.shown)
        self.names = dict(zip(self.shown, self._names(), strict=True))
        # Gradients are of the root, or of some later cost if the root is no scalar.
        later_cost = next(self.fresh_names("J")) if "J" in self.names.values() else "J"
        self.cost_name = self.names[root] if root.size == 1 else later_cost

    def _fold(self, tensors: list[Vertex], every_op: bool) -> set[Vertex]:
        uses = Counter(parent for tensor in tensors for parent in tensor.sources())
        shown = {tensor for tensor in tensors if tensor.name or tensor is self.root}
        shown |= {t for t in tensors if t.requires_grad and (every_op or uses[t] > 1 or not t.op)}
        nested: dict[Vertex, int] = {}
        curves: dict[Vertex, int] = {}
        for tensor in (tensor for tensor in tensors if tensor.op):
            op, is_one_wanted = tensor.op, len(tensor.node.parents) == 1
            nests = not (op.is_sum and op.is_linear)
            is_linear = (op.is_product or op.equals is np.divide) and is_one_wanted
            bends = not (is_linear or op.is_linear)
            inner = [p for p in tensor.sources() if p.op and p not in shown]
            for parent in inner:
                is_deep = nested[parent] + nests > MOST_NESTED
                is_long = len(self.folded[parent]) > MOST_OPS // len(inner)
                if is_deep or is_long or curves[parent] + bends > MOST_NESTED_CURVES:
                    shown.add(parent)
            inner = [parent for parent in inner if parent not in shown]
            nested[tensor] = nests + max(map(nested.__getitem__, inner), default=0)
            curves[tensor] = bends + max(map(curves.__getitem__, inner), default=0)
            self.folded[tensor] = [*itertools.chain(*map(self.folded.pop, inner)), tensor]
        return shown

    def fresh_names(self, letter: str) -> Iterator[str]:
        names = (letter + str(number).translate(SUBSCRIPTS) for number in itertools.count(1))
        return (name for name in names if name not in self._taken)

    def _names(self) -> Iterator[str]:
        """Different tensors get different names, so that no formula is ambiguous."""
        seen, leaves, steps = Counter[str](), self.fresh_names("x"), self.fresh_names("v")
        for tensor in self.shown:
            if tensor.name:
                seen[tensor.name] += 1
                number = f"({seen[tensor.name]})".translate(SUPERSCRIPTS)
                yield str(tensor.name) + number * (self._taken[tensor.name] > 1)
            elif tensor is self.root and tensor.size == 1 and "J" not in self._taken:
                yield "J"
            else:
                yield next(steps if tensor.op else leaves)

    def delta_name(self, tensor: Vertex) -> str | None:
        """The gradient of a step called z, z1 or z₁ is δ, δ1 or δ₁."""
        name = self.names[tensor]
        is_z = tensor.op and re.fullmatch("[zZ][0-9₀-₉]*(⁽.*⁾)?", name)
        return "δ" + name[1:] if is_z and "δ" + name[1:] not in self._taken else None

    def symbol(self, tensor: Vertex) -> Symbol:
        return Symbol(self.names[tensor], tensor.order, tensor.shape)

    def gradient_symbol(self, tensor: Vertex) -> Symbol:
        name, delta = self.names[tensor], self.delta_name(tensor)
        return Symbol(name, tensor.order, tensor.shape, self.cost_name, delta)
