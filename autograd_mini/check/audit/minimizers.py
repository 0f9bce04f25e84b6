"""Calls such as `scipy.optimize.minimize(cost, theta, jac=gradient)`, which update out of sight."""

import inspect
from collections.abc import Callable

import numpy as np

from ...source import followed
from .tape import Value

MINIMIZERS = {"minimize", "fmin_bfgs", "fmin_cg", "fmin_l_bfgs_b", "fmin_ncg", "fmin_tnc"}


def is_minimizer(function: Callable[..., Value]) -> bool:
    module = getattr(function, "__module__", None) or ""
    return module.startswith("scipy.optimize") and function.__name__ in MINIMIZERS


def first_evaluation(
    minimizer: Callable[..., Value],
    args: tuple[Value, ...],
    options: dict[str, Value],
) -> tuple[Value, Value, Value] | None:
    """The start, the cost and the gradient that it would see first. None if it gets no gradient."""
    given = inspect.signature(minimizer).bind(*args, **options)
    given.apply_defaults()
    (cost, start), named = given.args[:2], given.arguments
    gradient = named.get("jac") or named.get("fprime")
    rest = named["args"] if isinstance(named["args"], tuple) else (named["args"],)
    start = np.array(start, float).ravel()
    if callable(gradient):
        return start, followed(cost)(start, *rest), followed(gradient)(start, *rest)
    if gradient is True or not named.get("approx_grad", True):  # one function gives both
        value, slope = followed(cost)(start, *rest)
        return start, value, slope
    return None
