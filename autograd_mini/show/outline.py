"""Which tensors of a graph are shown, which fold into their formulas, and what each is called."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from ..backprop import Step, graph_of
from ..tensor import Tensor
from .algebra import Symbol
from .printing import SUBSCRIPTS, SUPERSCRIPTS

# Unnamed steps fold into one formula until it would hold too many ops, or nest too deeply.
MOST_OPS, MOST_NESTED, MOST_NESTED_CURVES = 200, 8, 3
JOINING = {"add", "subtract", "add_bias"}
LINEAR = JOINING | {"negative", "sum", "reshape", "transpose", "getitem", "identity", "asarray"}
LINEAR_IN_ONE = {"multiply", "divide", "matmul"}


class Outline:
    def __init__(self, root: Tensor, every_op: bool = False) -> None:
        if not isinstance(root, Tensor):
            raise TypeError(f"a Tensor is needed, such as a cost, not {type(root).__name__}")
        self.root, tensors = root, graph_of(root)[::-1]
        self.values = {tensor: tensor._data for tensor in tensors}
        for tensor in tensors:  # the values that the forward pass saw, whatever came after
            self.values |= _arguments(tensor)

        self.folded: dict[Tensor, list[Tensor]] = {}  # for each shown step, the steps inside it
        shown = self._fold(tensors, every_op or not any(tensor.name for tensor in tensors))
        self.shown = [tensor for tensor in tensors if tensor in shown]  # oldest first
        self.sources: dict[Tensor, list[Tensor]] = {}
        self.users: dict[Tensor, list[Tensor]] = defaultdict(list)
        for tensor in self.shown:
            used = (parent for step in self.folded.get(tensor, ()) for parent in _arguments(step))
            self.sources[tensor] = [parent for parent in dict.fromkeys(used) if parent in shown]
            for source in self.sources[tensor]:
                self.users[source].append(tensor)

        self._taken = Counter(tensor.name for tensor in self.shown)
        self.names = dict(zip(self.shown, self._names(), strict=True))
        # Gradients are of the root, or of some later cost if the root is no scalar.
        later_cost = next(self.fresh_names("J")) if "J" in self.names.values() else "J"
        self.cost_name = self.names[root] if root.size == 1 else later_cost

    def _fold(self, tensors: list[Tensor], every_op: bool) -> set[Tensor]:
        uses = Counter(parent for tensor in tensors for parent in _arguments(tensor))
        shown = {tensor for tensor in tensors if tensor.name or tensor is self.root}
        shown |= {
            t for t in tensors if t.requires_grad and (every_op or uses[t] > 1 or not t._step)
        }
        nested: dict[Tensor, int] = {}
        curves: dict[Tensor, int] = {}
        for tensor in (tensor for tensor in tensors if tensor._step):
            step = Step(*tensor._step)
            nests = step.op.name not in JOINING
            is_linear = step.op.name in LINEAR_IN_ONE and len(step.wanted) == 1
            bends = not (is_linear or step.op.name in LINEAR)
            inner = [p for p in _arguments(tensor) if p._step and p not in shown]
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
                yield next(steps if tensor._step else leaves)

    def delta_name(self, tensor: Tensor) -> str | None:
        """The gradient of a step called z, z1 or z₁ is δ, δ1 or δ₁."""
        name = self.names[tensor]
        is_z = tensor._step and re.fullmatch("[zZ][0-9₀-₉]*(⁽.*⁾)?", name)
        return "δ" + name[1:] if is_z and "δ" + name[1:] not in self._taken else None

    def symbol(self, tensor: Tensor) -> Symbol:
        return Symbol(self.names[tensor], tensor._stamp, tensor.shape)

    def gradient_symbol(self, tensor: Tensor) -> Symbol:
        name, delta = self.names[tensor], self.delta_name(tensor)
        return Symbol(name, tensor._stamp, tensor.shape, self.cost_name, delta)


def _arguments(tensor: Tensor) -> dict[Tensor, Any]:
    if tensor._step is None:
        return {}
    step = Step(*tensor._step)
    return {p: v for p, v in zip(step.parents, step.values, strict=True) if isinstance(p, Tensor)}
