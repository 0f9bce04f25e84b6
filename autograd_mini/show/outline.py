"""Which tensors of a graph are shown, what they are called, and the formulas between them.

The formulas come from running each op and its own rules again, on stand-ins.
"""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..backprop import graph_of, walk
from ..tensor import Tensor, enable_grad
from ..trace import StandIn, Trace
from .algebra import Call, Expression, Symbol, UsersName, add, multiply, number, shortest, size_of
from .printing import SUBSCRIPTS, delta_name
from .translate import Translator

# Unnamed steps fold into one formula until it would hold too many ops, or nest too deeply.
MOST_OPS, MOST_NESTED, MOST_NESTED_CURVES = 100, 8, 3
JOINING = {"add", "subtract", "add_bias"}
LINEAR = JOINING | {"negative", "sum", "reshape", "transpose", "getitem", "identity", "asarray"}
LINEAR_IN_ONE = {"multiply", "divide", "matmul"}


class Outline:
    def __init__(self, root: Tensor, every_op: bool = False) -> None:
        if not isinstance(root, Tensor):
            raise TypeError(f"a Tensor is needed, such as a cost, not {type(root).__name__}")
        self.root, tensors = root, graph_of(root)[::-1]
        every_op = every_op or not any(tensor.name for tensor in tensors)
        self.values = {tensor: tensor._data for tensor in tensors}
        self.users: dict[Tensor, list[Tensor]] = defaultdict(list)
        uses: Counter[Tensor] = Counter()
        for tensor in tensors:  # show the values that the forward pass saw, whatever came after
            for parent, value in _arguments(tensor):
                self.values[parent] = value
            uses.update({parent for parent, _ in _arguments(tensor)})

        self.folded: dict[Tensor, list[Tensor]] = {}  # for each step, the unshown ones inside it
        self.sources: dict[Tensor, list[Tensor]] = {}  # and the shown tensors that those use
        self.shown: list[Tensor] = []  # oldest first
        depths: dict[Tensor, tuple[int, int]] = {}
        is_shown = {
            t
            for t in tensors
            if t.name or t is root or (t.requires_grad and (every_op or uses[t] > 1 or not t._step))
        }
        for tensor in (t for t in tensors if t._step):
            parents = [
                p
                for p in dict.fromkeys(p for p, _ in _arguments(tensor))
                if p._step and p not in is_shown
            ]
            name, wanted = tensor._step[0].name, tensor._step[2]  # type: ignore[index]
            own = (
                name not in JOINING,
                not (name in LINEAR or (name in LINEAR_IN_ONE and not wanted[1:])),
            )
            for parent in list(parents):
                is_deep = (
                    depths[parent][0] + own[0] > MOST_NESTED
                    or depths[parent][1] + own[1] > MOST_NESTED_CURVES
                )
                if is_deep or len(self.folded[parent]) > MOST_OPS // len(parents) * 2:
                    is_shown.add(parent)
                    parents.remove(parent)
            depths[tensor] = tuple(
                own[k] + max((depths[p][k] for p in parents), default=0) for k in (0, 1)
            )  # type: ignore[assignment]
            self.folded[tensor] = [
                step for parent in parents for step in self.folded.pop(parent)
            ] + [tensor]
        self.shown = [tensor for tensor in tensors if tensor in is_shown]
        for tensor in self.shown:
            used = (p for step in self.folded.get(tensor, ()) for p, _ in _arguments(step))
            self.sources[tensor] = [parent for parent in dict.fromkeys(used) if parent in is_shown]
            for source in self.sources[tensor]:
                self.users[source].append(tensor)

        self._taken = {tensor.name for tensor in self.shown}
        self._fresh = {letter: self._fresh_names(letter) for letter in "xvc"}
        self.names = self._names()
        self.constants: dict[Symbol, np.ndarray] = {}
        self._by_stamp = {tensor._stamp: tensor for tensor in self.shown}
        self._given = [t for t in self.shown if not t.requires_grad][:20]
        self.local = functools.cache(self._local)
        self.gradient = functools.cache(self._gradient)

    def _fresh_names(self, letter: str) -> Iterator[str]:
        names = (letter + str(number).translate(SUBSCRIPTS) for number in itertools.count(1))
        return (name for name in names if name not in self._taken)

    def _names(self) -> dict[Tensor, str]:
        """Different tensors get different names, so that no formula is ambiguous."""
        names, repeats, seen = {}, Counter(t.name for t in self.shown), Counter[str]()
        for tensor in self.shown:
            if tensor.name:
                seen[tensor.name] += 1
                names[tensor] = str(tensor.name) + f"#{seen[tensor.name]}" * (
                    repeats[tensor.name] > 1
                )
            elif tensor is self.root and "J" not in self._taken:
                names[tensor] = "J"
            else:
                names[tensor] = next(self._fresh["v" if tensor._step else "x"])
        return names

    def symbol(self, tensor: Tensor) -> Symbol:
        return Symbol(self.names[tensor], tensor._stamp, tensor.shape)

    def gradient_symbol(self, tensor: Tensor) -> Symbol:
        return Symbol(self.names[tensor], tensor._stamp, tensor.shape, self.names[self.root])

    def constant(self, value: np.ndarray) -> Expression:
        """A graph does not record `1 - y` for a constant y, so that is recognised by its value."""
        for tensor in self._given:
            known, symbol = self.values[tensor], self.symbol(tensor)
            if known.shape == value.shape and known.dtype.kind != "b":
                for offset, sign in ((0, 1), (0, -1), (1, -1)):
                    if np.array_equal(offset + sign * known.astype(float), value):
                        return add(number(offset), multiply(number(sign), symbol))
        key = value.shape, value.dtype.str, value.tobytes()
        for symbol in self.constants:
            if symbol.key == key:
                return symbol
        symbol = Symbol(next(self._fresh["c"]), key, value.shape)
        self.constants[symbol] = value
        return symbol

    def varies(self, symbol: Symbol) -> bool:
        return symbol not in self.constants and self._by_stamp[symbol.key].requires_grad

    def value_of(self, symbol: Symbol) -> Any:
        """A gradient stands for ones here."""
        if symbol.of:
            return np.ones(symbol.shape)
        return (
            self.constants[symbol]
            if symbol in self.constants
            else self.values[self._by_stamp[symbol.key]]
        )

    def formula(self, tensor: Tensor) -> Expression:
        return self.local(tensor, False)[0]

    def contribution(self, source: Tensor, user: Tensor) -> Expression | None:
        """What `user` adds to the gradient of `source`."""
        is_between = user is not self.root and not delta_name(self.names[user])
        # Texts go from one δ to the next in a single formula.
        inlines = bool(is_between and delta_name(self.names[source]) and self._is_brief(user))
        return self.local(user, inlines)[1].get(source)

    def _is_brief(self, tensor: Tensor) -> bool:
        return size_of(self.gradient(tensor)) <= 12

    def _gradient(self, tensor: Tensor) -> Expression:
        parts = [self.contribution(tensor, user) for user in self.users[tensor]]
        return add(*(part for part in parts if part is not None))

    @np.errstate(all="ignore")
    def _local(self, tensor: Tensor, inlines: bool) -> tuple[Expression, dict[Tensor, Expression]]:
        """The tensor's formula, and what it adds to the gradient of each of its sources."""
        incoming: Expression = self.gradient(tensor) if inlines else self.gradient_symbol(tensor)
        if tensor is self.root and tensor.size == 1:
            incoming = number(1)
        translate, sources = Translator(self), self.sources[tensor]
        with Trace(keep_ops_whole=True) as trace:
            inputs = [trace.input(self.values[source]) for source in sources]
            seed = trace.input(np.ones_like(self.values[tensor]))
            translate.known |= {
                s.node: self.symbol(t) for s, t in zip(inputs, sources, strict=True)
            }
            result, leaves = self._replay(tensor, inputs)
            formula = translate(trace.node_of(result._data))
            translate.known[seed.node] = incoming
            if isinstance(result._data, StandIn) and result._data.node.function:
                translate.known[result._data.node] = self.symbol(tensor)
            try:
                found = dict(walk(result, seed))
                parts = {
                    s: shortest(translate(trace.node_of(found[leaf])))
                    for s, leaf in leaves.items()
                    if leaf in found
                }
            except Exception:  # a rule that needs real arrays has no formula, only a name
                parts = {s: self._opaque(tensor, s, incoming) for s in sources if s.requires_grad}
        return formula, parts

    def _replay(self, tensor: Tensor, inputs: list[Any]) -> tuple[Tensor, dict[Tensor, Tensor]]:
        """Run the tensor's folded steps again, from new leaves that hold `inputs`."""
        wanted = {step._step[1][k] for step in self.folded[tensor] for k in step._step[2]}  # type: ignore[index]
        leaves = {s: Tensor(0.0, s in wanted) for s in self.sources[tensor]}
        for leaf, value in zip(leaves.values(), inputs, strict=True):
            leaf._data = value
        made = dict(leaves)
        with enable_grad():
            for step in self.folded[tensor]:
                op, parents, _, values, options, _ = step._step  # type: ignore[misc]
                made[step] = op(
                    *[
                        made.get(p, v) if isinstance(p, Tensor) else v
                        for p, v in zip(parents, values, strict=True)
                    ],
                    **options,
                )
        return made[tensor], leaves

    def _opaque(self, tensor: Tensor, source: Tensor, incoming: Expression) -> Call:
        def pull_back(g: Any) -> Any:
            result, leaves = self._replay(tensor, [self.values[s] for s in self.sources[tensor]])
            return dict(walk(result, np.broadcast_to(g, tensor.shape)))[leaves[source]]

        name = UsersName(f"backward from {self.names[tensor]} to {self.names[source]}")
        return Call(name, (incoming,), source.shape, function=pull_back)


def _arguments(tensor: Tensor) -> list[tuple[Tensor, Any]]:
    if tensor._step is None:
        return []
    pairs = zip(tensor._step[1], tensor._step[3], strict=True)
    return [(parent, value) for parent, value in pairs if isinstance(parent, Tensor)]
