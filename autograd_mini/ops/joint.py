"""Ops with several results and one rule for all their gradients, such as a whole loop.

To the core, such an op has one result: a tuple. A further op, `pick`, takes each member out, and
its rule collects the members' gradients for the joint rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays.dispatch import is_live
from ..arrays.values import bare, is_float
from ..core.backprop import LazySum
from ..core.graph import Node
from ..core.op import Array, Rule
from ..core.tensor import Primitive, Tensor, apply, wrap
from .declare import op


class Results(tuple):
    """The results of a JointOp, with the attributes that the core asks of any value."""

    shape, ndim, size, dtype = (), 0, 1, None


class Cotangents(list, LazySum):
    """The gradient of each result; None for those that nothing used."""

    shape, dtype = (), None
    # Only in a careful walk (see arrays/nans.py): masks of the entries that reach the final result.
    reaching: dict[int, Array] | None = None  # for each result; the walk sets these
    reached: Array = None  # for each argument; the joint rule may set these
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
    is_opaque = False  # that code cannot be traced, so compiled code has to call it each time

    def forward(self, *values: Array) -> Sequence[Array]:
        raise NotImplementedError

    def gradients(
        self, cotangents: Cotangents, results: list[Array], args: tuple, argnums: list[int]
    ) -> dict[int, Array]:
        """For each position in `argnums`, that argument's gradient. None stands for zeros."""
        raise NotImplementedError

    def first_failure(self, results: Results) -> str:
        """For an error message: where within the op the values stopped being finite."""
        return ""

    def differentiable_results(self, results: Results, argnums: list[int]) -> list[bool]:
        return [is_float(result) for result in results]

    def __call__(self, *args: Array) -> tuple:
        argnums = [position for position, arg in enumerate(args) if is_live(arg)]
        rules = [self._rule(k, argnums) if k in argnums else None for k in range(len(args))]

        def forward(*values: Array) -> Results:
            return Results(self.forward(*values))

        step = JointStep(self.__name__, forward, rules, is_own=self.is_own, joint=self)
        return tuple(self._members(apply(step, args), argnums))

    def _members(self, results: Array, argnums: list[int]) -> list[Array]:
        if not isinstance(results, Tensor):
            return list(results)
        results.node.keeps_grad = False
        are_recorded = self.differentiable_results(results.value, argnums)
        return [
            pick(results, k) if is_recorded else wrap(value, Node()) if is_float(value) else value
            for k, (value, is_recorded) in enumerate(zip(results.value, are_recorded, strict=True))
        ]

    def _rule(self, position: int, argnums: list[int]) -> Rule:
        def rule(g: Cotangents, out: Array, *args: Array) -> Array:
            if g.of_arguments is None:
                g.of_arguments = self.gradients(g, self._members(out, argnums), args, argnums)
            found, arg = g.of_arguments[position], args[position]
            return np.zeros(arg.shape, arg.dtype) if found is None else found

        return rule


@dataclass(eq=False, repr=False)
class JointStep(Primitive):
    """One call of a JointOp, as the core sees it."""

    joint: JointOp = field(kw_only=True)
