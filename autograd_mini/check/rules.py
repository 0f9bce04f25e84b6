"""A library's own gradients against finite differences, for a whole function or for single ops."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import memory
from ..arrays.dispatch import LostGradient
from ..arrays.tree import Tree, flatten
from ..core.graph import Node, history
from ..core.op import Array
from ..core.tensor import Tensor, apply
from ..ops.joint import JointStep, pick
from .differences import Differences, Scalar
from .libraries import Library, OfArrays
from .precision import as_float64, dtype_name
from .relations import Lengths
from .report import Row
from .verdict import judge

MOST_USES = 200
SCALAR_WEIGHT = -2.0  # the cotangent of a scalar result; reports divide by it again


@dataclass
class Subject:
    """A function with any results, and the library that differentiates it."""

    f: Callable[[list[Array]], Tree]
    values: list[np.ndarray]
    library: Library
    inputs: Callable[[list[np.ndarray]], list[Array]]  # the values as that library's arrays
    precision: str = "float64"

    def results(self, order: int) -> OfArrays:
        """The function whose gradient is the derivative of this order."""
        if order > 1:
            return lambda inputs: self.library.pull_back(self.results(order - 1), inputs, _weights)
        return lambda inputs: real_results(self.f(inputs))

    def scalar(self, order: int) -> Scalar:
        def weighted(values: list[np.ndarray]) -> float:
            results = list(map(as_float64, self.results(order)(self.inputs(values))))
            return float(sum(map(np.vdot, results, _weights(results))) / SCALAR_WEIGHT)

        return weighted

    def rows(
        self, names: Sequence[str], order: int, sizes: Lengths = (), rtol: float | None = None
    ) -> list[Row]:
        differences = Differences(self.scalar(order), self.values, self.precision)
        try:
            given = [
                as_float64(g) / SCALAR_WEIGHT
                for g in self.results(order + 1)(self.inputs(self.values))
            ]
        except (ValueError, LostGradient) as error:
            return [Row(names[0], self.values[0].shape, np.nan, None, "fail", [str(error)])]
        truths = differences.truths(given, self.precision, rtol)
        return [judge(*case, sizes) for case in zip(names, given, truths, self.values, strict=True)]


def real_results(result: Tree) -> list[Array]:
    """Without whole numbers and text, which have no gradient."""
    leaves = flatten(tuple(result) if isinstance(result, tuple) else result)[0]
    kinds = [dtype_name(leaf) or type(leaf).__name__ for leaf in leaves]
    pairs = zip(leaves, kinds, strict=True)
    return [leaf for leaf, kind in pairs if not kind.startswith(("int", "uint", "bool", "str"))]


def _weights(results: list[Array]) -> list[np.ndarray]:
    """Fixed and random, so that errors cannot cancel. Never 1, which hides a forgotten `g`."""
    shapes, random = [tuple(np.shape(y)) for y in results], np.random.default_rng(0)
    if len(shapes) == 1 and np.prod(shapes[0]) == 1:
        return [np.full(shapes[0], SCALAR_WEIGHT)]
    draws = [random.uniform(-2, 2, shape) for shape in shapes]
    return [np.asarray(draw + np.sign(draw)) for draw in draws]


@dataclass
class Use:
    """One use of one rule: a step of the graph, and the position of the argument."""

    step: Node
    position: int

    def __post_init__(self) -> None:
        self.op: Array = self.step.op
        self.joint = self.op.joint if isinstance(self.op, JointStep) else None
        self.value = np.array(self.step.args[self.position], float)

    @property
    def rule(self) -> Hashable:
        """The same for all uses of a rule, also if its op is declared anew for each call."""
        function = getattr(getattr(self.joint, "op", self.op), "function", None)
        return self.op.name, getattr(function, "__code__", None), self.position

    def __str__(self) -> str:
        steps = getattr(getattr(self.joint, "body", None), "steps", ())  # of a loop
        ops = [step.op or step.function for step in steps]
        inner = {getattr(op, "name", None) or op.__name__ for op in ops if getattr(op, "is_own", 0)}
        if inner:
            return f"{' or '.join(sorted(inner))}, inside {self.op.name},"
        has_several = sum(map(bool, self.op.rules)) > 1 or (self.joint and self.step.args[1:])
        return self.op.name + f" for argument {self.position + 1}" * bool(has_several)

    def alone(self, inputs: list[Array]) -> Tree:
        args = (*self.step.args[: self.position], *inputs, *self.step.args[self.position + 1 :])
        return self.joint(*args) if self.joint else apply(self.op, args)

    def row(self, order: int = 1, rtol: float | None = None) -> Row:
        subject = Subject(self.alone, [self.value], Library(), lambda values: [Tensor(values[0])])
        return subject.rows([self.op.name], order, rtol=rtol)[0]

    def is_locally_constant(self) -> bool:
        """As `round` is. A short step may cross none of its jumps, and a longer one some."""
        random = np.random.default_rng(0)
        direction = np.maximum(abs(self.value), 1) * random.uniform(0.5, 1, self.value.shape)
        for step, share in ((1e-12, 0), (-1e-12, 0), (1e-5, 0.5), (-1e-5, 0.5)):
            near, far = (
                flatten(self.alone([self.value + k * step * direction]))[0] for k in (1, 2)
            )
            if any(np.mean(a != b) > share for a, b in zip(near, far, strict=True)):
                return False
        return True


def uses_under(roots: list[Node], since: int, are_own: bool) -> list[Use]:
    """Of the user's rules, or of ours: each rule's first use, then its second, and so on."""
    memory.restore(roots)
    steps = sorted(history(roots, since), key=lambda node: -node.order)
    counts: Counter[Hashable] = Counter()
    ranked = []
    for step in steps:
        if step.op and step.op is not pick and step.op.is_own == are_own and step.order >= since:
            for use in (Use(step, position) for position, _ in step.parents):
                counts[use.rule] += 1
                ranked.append((counts[use.rule], use))
    return [use for _, use in sorted(ranked, key=lambda pair: pair[0])]


def wrong_rules(uses: list[Use], order: int = 1, rtol: float | None = None) -> list[str]:
    """Check each use on its own, at the values that it saw."""
    blamed: dict[Hashable, str] = {}
    fault = "is wrong" if order == 1 else "cannot be differentiated correctly"
    for use in uses[:MOST_USES]:
        if use.rule not in blamed and (row := use.row(order, rtol)).status == "fail":
            blamed[use.rule] = f"The rule of {use} {fault}: {'; '.join(row.findings)}."
    return list(dict.fromkeys(blamed.values()))
