"""The three ways in which a built-in op is declared: `op`, `ufunc` and `@implements`."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ..arrays.operators import OPS, Function
from ..arrays.values import real_array
from ..core.op import Array, Rule
from ..core.tensor import Primitive, Tensor

Shape = int | Sequence[int]
Axis = int | Sequence[int] | None
DType = DTypeLike | None
F = TypeVar("F", bound=Function)


def op(
    forward: Function, *rules: Rule | None, equals: Function | None = None, **facts: Array
) -> Primitive:
    """An op with rules of its own. `equals` and the `facts` are fields of `Op`."""
    declared = Primitive((equals or forward).__name__.strip("_"), forward, rules, equals, **facts)
    declared.__doc__ = forward.__doc__
    return declared


def ufunc(
    function: np.ufunc, *rules: Rule, forward: Function | None = None, **facts: bool
) -> Primitive:
    """Give a NumPy ufunc its rules. `forward` does the same with less overhead."""
    facts["is_elementwise"] = function.signature is None
    OPS[function] = declared = op(forward or function, *rules, equals=function, **facts)
    return declared


def implements(*functions: object) -> Callable[[F], F]:
    """Make the decorated function, built from other ops, answer these NumPy calls on Tensors."""

    def register(implementation: F) -> F:
        OPS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def operand(x: Array) -> Array:
    """`np.asarray` that lets Tensors and tracers through, and stacks a list of them."""
    if isinstance(x, Tensor) or type(x) is np.ndarray:
        return x
    if isinstance(x, list | tuple) and any(type(member) not in (float, int) for member in x):
        return np.stack([operand(member) for member in x])
    return real_array(x)


def refuse(function: str, **unsupported: object) -> None:
    """Raise an error for any of these keywords that is not None."""
    for keyword, value in unsupported.items():
        if value is not None:
            raise TypeError(
                f"{function} cannot record {keyword}={value!r}: leave it out, "
                "pass plain .data, or add a rule with ag.primitive"
            )
