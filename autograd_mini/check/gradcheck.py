"""`gradcheck`: the engine's gradients, and so any op of the user's, against finite differences."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..backprop import graph_of
from ..tensor import Tensor, no_grad
from ..transforms import vjp
from ..tree import flatten
from .arguments import NOT_REPEATABLE, Arguments, is_float_array, is_repeatable, varying_one
from .differences import judge_by_differences
from .report import Report, Row

MOST_ENTRIES = 64  # larger arguments are checked along random directions
MOST_SUSPECTS = 200

OfArrays = Callable[[list[Any]], Any]


def gradcheck(f: Callable[..., Any], *args: Any, order: int = 1) -> Report:
    """Check the gradient of `f` at `args`, in float64. `order=2` checks second derivatives too.

    `f` may return any arrays. Integer arguments beside floating ones are left alone.
    """
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    arguments = Arguments(f, args)
    leaves = list(enumerate(arguments.leaves))
    floats = [k for k, leaf in leaves if isinstance(leaf, float) or is_float_array(leaf)]
    arguments.choose(
        floats or [k for k, leaf in leaves if type(leaf) is int or hasattr(leaf, "dtype")]
    )
    if not any(value.size for value in arguments.values):
        return Report("there is nothing to check", [])
    if not is_repeatable(_weighted(arguments.call), arguments.values, Tensor):
        return Report(NOT_REPEATABLE, [])
    names = [arguments.names[k] for k in arguments.chosen]
    report = Report("the engine's gradients against finite differences", [])
    for level in range(1, order + 1):
        rows = _rows(arguments.call, arguments.values, names, level, arguments.sizes())
        report.rows += (
            rows if level == 1 else [replace(r, name=f"{r.name} (2nd order)") for r in rows]
        )
        if report.status == "fail":
            report.notes += _blame(arguments.call, arguments.values, level)
            break
    return report


def _weighted(f: OfArrays) -> OfArrays:
    """`f` as a scalar, with fixed random weights so that errors in its outputs cannot cancel."""

    def scalar(values: list[Any]) -> Any:
        random, outputs = np.random.default_rng(0), flatten(f(values))[0]
        if len(outputs) == 1 and np.size(outputs[0]) == 1:
            return np.sum(outputs[0])
        return sum(np.sum(out * random.uniform(0.5, 1.5, np.shape(out))) for out in outputs)

    return scalar


def _gradient(f: OfArrays) -> OfArrays:
    # A seed of 1 would hide a rule that forgets `g`; a power of 2 leaves the digits alone.
    return lambda values: [g / -2 for g in vjp(f, values)[1](-2.0)[0]]


@np.errstate(all="ignore")
def _rows(
    f: OfArrays, values: list[np.ndarray], names: list[str], order: int, sizes: Any
) -> list[Row]:
    scalar = _weighted(f) if order == 1 else _weighted(_gradient(_weighted(f)))
    varying_one(scalar, values, 0, Tensor)(
        values[0]
    )  # an error here is the function's, not a rule's
    try:
        with no_grad():
            gradients = _gradient(scalar)(values)
    except ValueError as error:
        return [
            Row(n, v.shape, np.nan, None, "fail", [str(error)])
            for n, v in zip(names, values, strict=True)
        ]
    rows = []
    for k, name in enumerate(names):
        of_one = varying_one(scalar, values, k, Tensor)
        rows.append(
            judge_by_differences(of_one, values[k], name, gradients[k], MOST_ENTRIES, sizes)
        )
    return rows


def _blame(f: OfArrays, values: list[np.ndarray], order: int) -> list[str]:
    """Check each kind of step in the graph on its own, at the values that it saw."""
    steps: list[Any] = []

    def collect(tensors: list[Tensor]) -> Any:
        result = _weighted(f)(tensors)
        steps.extend(
            t._step for t in (graph_of(result) if isinstance(result, Tensor) else []) if t._step
        )
        return result

    with np.errstate(all="ignore"):
        vjp(collect, values)
    uses: dict[Any, int] = {}
    suspects = []
    for step in steps:
        for position in step[2]:
            uses[step[0], position] = uses.get((step[0], position), 0) + 1
            suspects.append((uses[step[0], position], step, position))
    blamed: dict[Any, str] = {}
    for _, (op, _, _, seen, options, _), position in sorted(suspects, key=lambda s: s[0])[
        :MOST_SUSPECTS
    ]:
        if (op, position) not in blamed:
            row = _check_rule(op, seen, options, position, order)
            if row.status == "fail":
                which = f" for argument {position + 1}" if len(op.differentiable) > 1 else ""
                fault = "is wrong" if order == 1 else "cannot be differentiated correctly"
                blamed[op, position] = (
                    f"The rule of {op.name}{which} {fault}: {'; '.join(row.findings)}."
                )
    return list(blamed.values()) or [
        "Each op's rule is right on its own, so part of the function is not recorded: "
        "look for .data, .item(), .detach() or no_grad."
    ]


def _check_rule(
    op: Any, seen: list[Any], options: dict[str, Any], position: int, order: int
) -> Row:
    def alone(values: list[Any]) -> Any:
        return op(*seen[:position], values[0], *seen[position + 1 :], **options)

    return _rows(alone, [np.array(seen[position], float)], [op.name], order, [])[0]
