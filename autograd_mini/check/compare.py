"""`compare`: someone's gradients against the true ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from .arguments import NOT_REPEATABLE, Arguments, is_repeatable, varying_one
from .differences import judge_by_differences
from .exact import exact_gradients
from .report import Report
from .verdict import (
    NOISE_MARGIN,
    Truth,
    as_float64,
    judge,
    precision_of,
    rounding_floor,
)

MOST_ENTRIES = 1024  # that finite differences try one by one


def compare(
    f: Callable[..., Any],
    args: Sequence[Any],
    grads: Sequence[Any],
    names: Sequence[str] | None = None,
) -> Report:
    """Check `grads`, one for each member of `args`, against the gradients of the scalar `f(*args)`.

    A gradient may be a NumPy, PyTorch or JAX array, and is nested like its argument. None skips it.
    """
    if not isinstance(args, list | tuple) or not isinstance(grads, list | tuple):
        raise TypeError("args and grads are lists or tuples, as in compare(f, [x], [dx])")
    if len(args) != len(grads):
        raise ValueError(
            f"there are {len(grads)} gradients for {len(args)} arguments; None skips one"
        )
    arguments = Arguments(f, args, names)
    given = [gradient for _, gradient in arguments.matching(grads)]
    skipped = [name for name, g in zip(arguments.names, given, strict=True) if g is None]
    notes = [f"No gradient was given for {', '.join(skipped)}."] if skipped else []
    arguments.choose([k for k, gradient in enumerate(given) if gradient is not None])
    given, values = [given[k] for k in arguments.chosen], arguments.values
    if not any(value.size for value in values):
        return Report("there is nothing to compare", [], notes)
    precision, sizes = precision_of(given, arguments.leaves), arguments.sizes()
    plain = [varying_one(arguments.call, values, k) for k in range(len(values))]

    try:
        truths, inner_sizes, precision = exact_gradients(arguments.call, values, precision)
        problem = _disagreement(plain, values, truths)
    except Exception as error:  # whatever stopped the Tensors; a fault of f itself comes again
        problem = str(error).partition(". ")[0] or repr(error)
    if not is_repeatable(arguments.call, values, np.array if problem else Tensor):
        return Report(NOT_REPEATABLE, [])
    if problem:
        notes.append(f"The function could not be recorded: {problem}.")
    if precision != "float64":
        notes.append(f"Rounding in {precision} is allowed for.")

    rows, tolerance = [], NOISE_MARGIN * rounding_floor(precision, 1)
    for k, g in enumerate(map(as_float64, given)):
        name, x = arguments.names[arguments.chosen[k]], values[k]
        if problem:
            rows.append(judge_by_differences(plain[k], x, name, g, MOST_ENTRIES, sizes, tolerance))
        else:
            rows.append(judge(name, g, truths[k], x, sizes + inner_sizes))
    reference = "finite differences" if problem else "the exact ones"
    return Report(f"given gradients against {reference}", rows, notes)


def _disagreement(plain: list[Any], values: list[np.ndarray], truths: list[Truth]) -> str | None:
    """The engine's gradient is the truth only if `f` does the same on plain arrays."""
    for f, value, truth in zip(plain, values, truths, strict=True):
        if not value.size or not np.isfinite(truth.value).all() or (truth.high > truth.low).any():
            continue
        try:
            row = judge_by_differences(f, value, "", truth.value, 0, direction_count=2)
        except (AttributeError, TypeError):  # it is written for Tensors alone
            return None
        if row.status == "fail":
            return "on Tensors it has another slope (look for .item(), `+=` or a wrong rule)"
    return None
