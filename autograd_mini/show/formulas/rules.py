"""The formulas between the shown tensors, from running the ops and their own rules on tracers."""

import functools
from typing import Any

import numpy as np

from ...core.backprop import backprop
from ...core.graph import Node
from ...core.op import enable_grad
from ...core.tensor import Tensor, apply, wrap
from ...trace import Trace, Tracer
from .algebra import Call, Expression, Symbol, UsersName, add, multiply, number, shortest, size_of
from .graph import Vertex
from .outline import Outline
from .translate import Translator

LONGEST_INLINED = 12  # symbols and calls


class Formulas(Outline):
    def __init__(self, root: Tensor, every_op: bool = False) -> None:
        super().__init__(root, every_op)
        self.constants: dict[Symbol, np.ndarray] = {}
        self._constant_names = self.fresh_names("c")
        self._by_order = {tensor.order: tensor for tensor in self.shown}
        self._named_constants = [t for t in self.shown if not t.requires_grad][:20]
        self._local = functools.cache(self._derive_step)

    def formula(self, tensor: Vertex) -> Expression:
        return self._local(tensor, False)[0]

    def gradient(self, tensor: Vertex) -> Expression:
        parts = [self.contribution(tensor, user) for user in self.users[tensor]]
        return add(*(part for part in parts if part is not None))

    def contribution(self, source: Vertex, user: Vertex) -> Expression | None:
        """What `user` adds to the gradient of `source`. Texts go from δ to δ in one formula."""
        is_between = self.delta_name(source) and user is not self.root and not self.delta_name(user)
        inlines = bool(is_between) and size_of(self.gradient(user)) <= LONGEST_INLINED
        return self._local(user, inlines)[1].get(source)

    def constant(self, value: np.ndarray) -> Expression:
        """A graph does not record `1 - y` for a constant y, so that is recognised by its value."""
        for tensor in self._named_constants if value.dtype.kind != "b" else ():
            for offset, sign in ((0, 1), (0, -1), (1, -1)):
                if np.array_equal(offset + sign * self.values[tensor].astype(float), value):
                    return add(number(offset), multiply(number(sign), self.symbol(tensor)))
        key = value.shape, value.dtype.str, value.tobytes()
        symbol = next((symbol for symbol in self.constants if symbol.key == key), None)
        symbol = symbol or Symbol(next(self._constant_names), key, value.shape)
        self.constants[symbol] = value
        return symbol

    def value_of(self, symbol: Symbol) -> Any:
        """A gradient stands for ones here."""
        if symbol in self.constants:
            return self.constants[symbol]
        return np.ones(symbol.shape) if symbol.of else self.values[self._by_order[symbol.key]]

    @np.errstate(all="ignore")
    def _derive_step(self, tensor: Vertex, inlines: bool) -> tuple[Expression, dict[Vertex, Any]]:
        """The tensor's formula, and what it adds to the gradient of each of its sources."""
        incoming = self.gradient(tensor) if inlines else self.gradient_symbol(tensor)
        incoming = number(1) if tensor is self.root and tensor.size == 1 else incoming
        sources = self.sources[tensor]
        has_labels = any(t.op.name == "cross_entropy" for t in self.folded[tensor])
        translate = Translator(self, has_labels)
        with Trace(keeps_ops_whole=True) as trace, enable_grad():
            inputs = [trace.input(self.values[source]) for source in sources]
            for tracer, source in zip(inputs, sources, strict=True):
                translate.known[tracer.variable] = self.symbol(source)
            result, leaves = self._replay(tensor, inputs)
            formula = translate(trace.variable_of(result.value))

            seed = trace.input(np.ones_like(self.values[tensor]))
            translate.known[seed.variable] = incoming
            if isinstance(result.value, Tracer) and result.value.variable.function:
                translate.known[result.value.variable] = self.symbol(tensor)
            try:
                found = dict(backprop({result.node: seed}))
                parts = {
                    s: shortest(translate(trace.variable_of(found[x.node])))
                    for s, x in leaves.items()
                    if x.node in found
                }
            except Exception:  # a rule that needs real arrays has no formula, only a name
                parts = {s: self._opaque(tensor, s, incoming) for s in sources if s.requires_grad}
        return formula, parts

    @enable_grad()
    def _replay(self, tensor: Vertex, inputs: list[Any]) -> tuple[Tensor, dict[Vertex, Tensor]]:
        """Run the tensor's folded steps again, from new leaves that hold `inputs`."""
        steps = self.folded[tensor]
        wanted = {parent for step in steps for _, parent in step.node.parents}
        pairs = zip(self.sources[tensor], inputs, strict=True)
        leaves = {s: wrap(value, Node(requires_grad=s.node in wanted)) for s, value in pairs}
        made = dict(leaves)
        for step in steps:
            seen = zip(step.arguments, step.node.args, strict=True)
            args = [
                made.get(arg, value) if isinstance(arg, Vertex) else value for arg, value in seen
            ]
            made[step] = apply(step.op, tuple(args))
        return made[tensor], leaves

    def _opaque(self, tensor: Vertex, source: Vertex, incoming: Expression) -> Call:
        def pull_back(g: Any) -> Any:
            result, leaves = self._replay(tensor, [self.values[s] for s in self.sources[tensor]])
            return dict(backprop({result.node: np.broadcast_to(g, tensor.shape)}))[
                leaves[source].node
            ]

        name = UsersName(f"backward from {self.names[tensor]} to {self.names[source]}")
        return Call(name, (incoming,), source.shape, function=pull_back)
