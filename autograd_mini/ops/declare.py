"""The three ways in which a built-in op is declared."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..primitive import Primitive, Rule
from ..tensor import RECORDED, Tensor
from ..values import Array, real_array

F = TypeVar("F", bound=Callable[..., Any])


def op(forward: Rule, *rules: Rule | None, equals: Any = None) -> Primitive:
    """As `primitive`, for a forward function that is known to return a proper array.

    `equals` is the NumPy function that takes the same arguments and gives the same result.
    """
    declared = Primitive(forward, rules, (equals or forward).__name__.strip("_"))
    declared.equals = equals
    return declared


def ufunc(function: Any, *rules: Rule, forward: Rule | None = None) -> Primitive:
    """Give a NumPy ufunc its rules. `forward` is a quicker spelling of it."""
    RECORDED[function] = declared = op(forward or function, *rules, equals=function)
    return declared


def implements(*functions: Any) -> Callable[[F], F]:
    """Make the decorated function, built from other ops, answer these NumPy calls on Tensors."""

    def register(implementation: F) -> F:
        RECORDED.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def operand(x: Any) -> Array:
    """Something with a shape and a dtype. A list may hold Tensors."""
    if isinstance(x, Tensor) or type(x) is np.ndarray:
        return x
    if isinstance(x, list | tuple) and any(not np.isscalar(member) for member in x):
        return np.stack([operand(member) for member in x])
    return real_array(x)


def refuse(function: str, **unsupported: Any) -> None:
    for keyword, value in unsupported.items():
        if value is not None:
            raise TypeError(
                f"{function} cannot record {keyword}={value!r}: leave it out, "
                "pass plain .data, or add a rule with ag.primitive"
            )
