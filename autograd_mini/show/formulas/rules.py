"""The formulas between the shown tensors, from running the ops and their own rules on tracers."""

import functools
import itertools
import math
from collections.abc import Hashable

import numpy as np

from ...arrays.nans import checked_backprop
from ...core.backprop import backprop
from ...core.graph import Node
from ...core.op import Array, enable_grad
from ...core.tensor import Tensor, wrap
from ...ops.joint import JointOp
from ...ops.losses import softmax
from ...trace import Trace, Tracer
from . import algebra
from .algebra import (
    Call,
    Expression,
    Symbol,
    UsersName,
    add,
    as_outer_product,
    multiply,
    number,
    shortest,
    size_of,
)
from .graph import Vertex, gradients_of, replay
from .names import Names
from .outline import Outline
from .softmax import SoftmaxLoss, softmax_losses
from .translate import Translator

LONGEST_INLINED, LONGEST = 12, 100  # the sizes of formulas, counted in symbols and calls
MOST_USERS = 8  # in a picture, a gradient with more terms than this is abridged
Parts = dict[Vertex, Expression]  # what a step adds to the gradient of each of its sources


class Formulas(Outline):
    """`backward` numbers the tensors whose gradients are written down, in that order."""

    def __init__(self, result: Tensor, names: Names, every_op: bool) -> None:
        super().__init__(result, names, every_op)
        self.name_of = names.of_array
        self.constants: dict[Symbol, np.ndarray] = {}
        self.labels: set[Expression] = set()  # the constants that are a softmax's targets
        self._constant_symbols: dict[Hashable, Symbol] = {}
        self._constant_names = self.fresh_names("c")
        self._named_constants = [self.symbol(v) for v in self.shown if not v.requires_grad][:20]
        self._local = functools.cache(self._derive_step)

        losses = [] if every_op else list(softmax_losses(self))
        self._shortcuts = {loss.scores: self._softmax_gradient(loss) for loss in losses}
        skipped: set[Vertex] = set()  # between the scores and the cost: (p − y)/m needs none
        for step in sorted({s for loss in losses for s in loss.steps}, key=lambda s: s.order):
            live = (source for source in self.sources.get(step, ()) if source.requires_grad)
            if all(source in skipped or source in self._shortcuts for source in live):
                skipped.add(step)
        self.differentiated = [
            v for v in self.shown[::-1] if v.requires_grad and v is not self.root
        ]
        written = (vertex for vertex in self.differentiated if vertex not in skipped)
        self.backward = {vertex: number for number, vertex in enumerate(written, 1)}

    @functools.cached_property
    def gradients(self) -> dict[Vertex, Array]:
        return gradients_of(self.root, self.shown)

    def formula(self, vertex: Vertex) -> Expression:
        return self._local(vertex, False)[0]

    def gradient(self, vertex: Vertex, is_abridged: bool = False) -> Expression:
        users = self.users[vertex]
        if is_abridged and len(users) > MOST_USERS and vertex not in self._shortcuts:
            first, last = (self.contribution(vertex, user) for user in (users[0], users[-1]))
            return add(*filter(None, [first, Call("…", (), (), function=lambda: np.nan), last]))
        parts = [self.contribution(vertex, user) for user in users]
        return as_outer_product(add(*(part for part in parts if part is not None)), vertex.shape)

    def contribution(self, source: Vertex, user: Vertex) -> Expression | None:
        """What `user` adds to the gradient of `source`.

        Textbooks go from one δ to the next in one formula, so a short ∂J/∂a between is inlined.
        """
        if source in self._shortcuts:
            return self._shortcuts[source] if user is self.users[source][0] else None
        is_between = self.delta_name(source) and user is not self.root and not self.delta_name(user)
        inlines = bool(is_between) and size_of(self.gradient(user)) <= LONGEST_INLINED
        if user.size == 1 and self.users[user] == [self.root]:  # as for the terms of a cost
            inlines = inlines or self.gradient(user) == number(1)
        return self._local(user, inlines)[1].get(source)

    def constant(self, value: np.ndarray, name: str | None = None) -> Expression:
        key = value.shape, value.dtype.kind, value.astype(float).tobytes()
        if key in self._constant_symbols:
            return self._constant_symbols[key]
        if not name and value.dtype.kind != "b" and (found := self._recognised(value)):
            return found
        name = name or self.name_of(value)
        name = name if name and name not in self.taken else next(self._constant_names)
        self.taken[name] += 1
        self._constant_symbols[key] = symbol = Symbol(name, key, value.shape)
        self.constants[symbol] = value
        return symbol

    def _recognised(self, value: np.ndarray) -> Expression | None:
        """Recognise `1 - y`, `-y` or `y.T` by value: for a constant y, no graph records them."""
        known = [*self._named_constants, *itertools.islice(self.constants, 20)]
        alike = [s for s in known if math.prod(s.shape) == value.size and s not in self.labels]
        forms = itertools.product(range(1 + (value.ndim == 2)), ((0, 1), (0, -1), (1, -1)), alike)
        for is_turned, (offset, sign), symbol in forms:
            candidate = offset + sign * self.value_of(symbol).astype(float)
            if np.array_equal(candidate.T if is_turned else candidate, value):
                found = add(number(offset), multiply(number(sign), symbol))
                return algebra.transposed(found) if is_turned else found
        return None

    def value_of(self, symbol: Symbol) -> Array:
        """The value that the forward pass saw. For a gradient's symbol, ones of its shape."""
        if symbol in self.constants:
            return self.constants[symbol]
        return np.ones(symbol.shape) if symbol.of else self.vertex_of(symbol).value

    def vertex_of(self, symbol: Symbol) -> Vertex:
        return self.vertices[symbol.key]  # type: ignore[call-overload]

    def _softmax_gradient(self, loss: SoftmaxLoss) -> Expression:
        z, axis = self.symbol(loss.scores), loss.axis
        p: Expression = Call("softmax", (z,), z.shape, (str(axis),), lambda x: softmax(x, axis))
        p = self.symbol(loss.probabilities) if loss.probabilities else p
        y: Expression
        if type(loss.labels) is Vertex and loss.labels in self.names:
            y = self.symbol(loss.labels)
        else:
            labels = loss.labels.value if type(loss.labels) is Vertex else loss.labels
            classes = self.name_of(labels.argmax(axis))
            y = self.constant(labels, f"onehot({classes})" if classes else "y")
            self.labels.add(y)
        return multiply(number(loss.factor), add(p, multiply(number(-1), y)))

    @np.errstate(all="ignore")
    def _derive_step(self, vertex: Vertex, inlines: bool) -> tuple[Expression, Parts]:
        incoming = self.gradient(vertex) if inlines else self.gradient_symbol(vertex)
        incoming = number(1) if vertex is self.root and vertex.size == 1 else incoming
        sources = self.sources[vertex]
        has_labels = any(s.op and s.op.name == "cross_entropy" for s in self.folded[vertex])
        translate = Translator(self, has_labels)
        with Trace(keeps_ops_whole=True) as trace, enable_grad():
            inputs = [trace.input(source.value) for source in sources]
            for tracer, source in zip(inputs, sources, strict=True):
                translate.known[tracer.variable] = self.symbol(source)
            result, leaves = self._replay(vertex, inputs)
            formula = translate(trace.variable_of(result.value))

            seed, loops = trace.input(np.ones_like(vertex.value)), _joint_calls(trace)
            translate.known[seed.variable] = incoming
            if isinstance(result.value, Tracer) and result.value.variable.function:
                translate.known[result.value.variable] = self.symbol(vertex)
            translate.use_sigmoids()
            try:
                found = backprop({result.node: seed})
                live = {s: found[x.node] for s, x in leaves.items() if x.node in found}
                parts = {s: shortest(translate(trace.variable_of(g))) for s, g in live.items()}
                if _joint_calls(trace) == loops and all(
                    size_of(p) < LONGEST for p in parts.values()
                ):
                    return formula, parts
            except Exception:
                pass
        # A rule that needs real arrays, is a loop, or would fill a page has only a name.
        return formula, {s: self._opaque(vertex, s, incoming) for s in sources if s.requires_grad}

    def _replay(self, vertex: Vertex, inputs: list[Array]) -> tuple[Tensor, dict[Vertex, Tensor]]:
        """Run the vertex's folded steps again, from new leaves that hold `inputs`."""
        steps = self.folded[vertex]
        parents = {parent for step in steps for _, parent in step.call.parents}
        pairs = zip(self.sources[vertex], inputs, strict=True)
        leaves = {s: wrap(value, Node(requires_grad=s.node in parents)) for s, value in pairs}
        return replay(steps, leaves)[vertex], leaves

    def _opaque(self, vertex: Vertex, source: Vertex, incoming: Expression) -> Call:
        def pull_back(g: Array) -> Array:
            result, leaves = self._replay(vertex, [s.value for s in self.sources[vertex]])
            found = checked_backprop({result.node: np.broadcast_to(g, vertex.shape)})
            return found[leaves[source].node]

        name = UsersName(f"backward from {self.names[vertex]} to {self.names[source]}")
        return Call(name, (incoming,), source.shape, function=pull_back)


def _joint_calls(trace: Trace) -> int:
    return sum(isinstance(step.function, JointOp) for step in trace.steps.values())
