"""`compare`: someone's gradients against the true ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..tensor import no_grad
from .arguments import Arguments, varying_one
from .differences import judge_by_differences
from .exact import exact_gradients
from .report import Report
from .verdict import (
    NOISE_MARGIN,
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
    skipped = [
        name for name, gradient in zip(arguments.names, given, strict=True) if gradient is None
    ]
    notes = [f"No gradient was given for {', '.join(skipped)}."] if skipped else []
    arguments.choose([k for k, gradient in enumerate(given) if gradient is not None])
    given, values = [given[k] for k in arguments.chosen], arguments.values
    if not any(value.size for value in values):
        return Report("there is nothing to compare", [], notes)
    precision = precision_of(given, arguments.leaves)
    if precision != "float64":
        notes.append(f"Rounding in {precision} is allowed for.")

    cases = list(
        zip([arguments.names[k] for k in arguments.chosen], map(as_float64, given), strict=True)
    )
    try:
        truths, sizes = exact_gradients(arguments.call, values, precision)
    except Exception as error:  # whatever stopped the Tensors; a fault of f itself comes again
        with no_grad():
            if (shape := np.shape(arguments.call(list(map(np.array, values))))) and np.prod(
                shape
            ) != 1:
                raise ValueError(
                    f"compare needs a scalar function, but got shape {shape}"
                ) from None
        notes.append(f"The function could not be recorded: {str(error).partition('. ')[0]}.")
        tolerance, rows = NOISE_MARGIN * rounding_floor(precision, 1), []
        for k, (name, gradient) in enumerate(cases):
            of_one = varying_one(arguments.call, values, k)
            rows.append(
                judge_by_differences(
                    of_one, values[k], name, gradient, tolerance, arguments.sizes(), MOST_ENTRIES
                )
            )
        return Report("given gradients against finite differences", rows, notes)
    rows = [
        judge(name, gradient, truth, value, arguments.sizes() + sizes)
        for (name, gradient), truth, value in zip(cases, truths, values, strict=True)
    ]
    return Report("given gradients against the exact ones", rows, notes)
