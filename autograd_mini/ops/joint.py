"""Ops with several results and one rule for all their gradients, such as a whole loop.

To the core, such an op has one result: a tuple. A further op, `pick`, takes each member out, and
its rule collects the members' gradients for the joint rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays.dispatch import is_live
from ..arrays.values import bare
from ..core.backprop import LazySum
from ..core.graph import Node
from ..core.op import Array, Rule
from ..core.tensor import Primitive, Tensor, apply, wrap
from .declare import op


class Results(tuple):
    shape, ndim, size, dtype = (), 0, 1, None


class Cotangents(list, LazySum):
    """The gradient of each result; None for those that nothing used."""

    shape, dtype = (), None
    # In a careful walk, the entries that count: of the results, and then of the arguments.
    reaching: dict[int, Array] | None = None
    reached: Array = None
    of_arguments: dict[int, Array] | None = None  # the joint rule's answer, once it has run

    def __add__(self, other: Array) -> "Cotangents":  # type: ignore[override]
        pairs = zip(self, other, strict=True)
        return Cotangents(a if b is None else b if a is None else a + b for a, b in pairs)

    def total(self) -> "Cotangents":
        return self


def _pick(results: Results, number: int) -> Array:
    return results[number]


def _pick_rule(g: Array, out: Array, results: Array, number: int) -> Cotangents:
    return Cotangents(g if k == number else None for k in range(len(bare(results))))


pick = op(_pick, _pick_rule, is_linear=True)


class JointOp:
    """Called with arrays or Tensors, it gives a tuple of them."""

    __name__: str
    is_own = False  # it runs a user's code
    is_opaque = False  # and that has to be called anew each time

    def forward(self, *values: Array) -> Sequence[Array]:
        raise NotImplementedError

    def gradients(
        self, cotangents: Cotangents, results: list[Array], args: tuple, wanted: list[int]
    ) -> dict[int, Array]:
        """For each position in `wanted`, that argument's gradient. None stands for zeros."""
        raise NotImplementedError

    def first_failure(self, results: Results) -> str:
        """For an error message: where within the op the values stopped being finite."""
        return ""

    def differentiable_results(self, results: Results, wanted: list[int]) -> list[bool]:
        return [is_float(result) for result in results]

    def __call__(self, *args: Array) -> tuple:
        wanted = [position for position, arg in enumerate(args) if is_live(arg)]
        rules = [self._rule(k, wanted) if k in wanted else None for k in range(len(args))]

        def forward(*values: Array) -> Results:
            return Results(self.forward(*values))

        step = JointStep(self.__name__, forward, rules, is_own=self.is_own, joint=self)
        return tuple(self._members(apply(step, args), wanted))

    def _members(self, results: Array, wanted: list[int]) -> list[Array]:
        if not isinstance(results, Tensor):
            return list(results)
        results.node.keeps_grad = False
        are_recorded = self.differentiable_results(results.value, wanted)
        return [
            pick(results, k) if is_recorded else wrap(value, Node()) if is_float(value) else value
            for k, (value, is_recorded) in enumerate(zip(results.value, are_recorded, strict=True))
        ]

    def _rule(self, position: int, wanted: list[int]) -> Rule:
        def rule(g: Cotangents, out: Array, *args: Array) -> Array:
            if g.of_arguments is None:
                g.of_arguments = self.gradients(g, self._members(out, wanted), args, wanted)
            found, arg = g.of_arguments[position], args[position]
            return np.zeros(arg.shape, arg.dtype) if found is None else found

        return rule


@dataclass(eq=False, repr=False)
class JointStep(Primitive):
    """One call of a JointOp, as the core sees it."""

    joint: Array = None


def is_float(value: Array) -> bool:
    """Whether it is an array or a NumPy scalar that could carry a gradient."""
    return getattr(getattr(value, "dtype", None), "kind", None) == "f"
