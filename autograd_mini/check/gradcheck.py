"""`gradcheck`: the engine's gradients, and so any op of the user's, against finite differences."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import memory
from ..arrays.dispatch import LostGradient
from ..arrays.tree import flatten
from ..core.graph import history
from ..core.op import enable_grad, no_grad
from ..core.tensor import Tensor, apply
from ..transforms.derivatives import vjp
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
    of_each = [varying_one(scalar, values, k, Tensor) for k in range(len(values))]
    of_each[0](values[0])  # an error here is the function's, not a rule's
    try:
        gradients = no_grad()(_gradient(scalar))(values)
    except (ValueError, LostGradient) as error:
        return [Row(names[0], values[0].shape, np.nan, None, "fail", [str(error)])]
    cases = zip(of_each, values, names, gradients, strict=True)
    return [judge_by_differences(*case, MOST_ENTRIES, sizes) for case in cases]


def _blame(f: OfArrays, values: list[np.ndarray], order: int) -> list[str]:
    """Check the steps of the graph on their own, at the values that they saw."""
    with np.errstate(all="ignore"), enable_grad():
        result = _weighted(f)([Tensor(value, requires_grad=True) for value in values])
    roots = [result.node] if isinstance(result, Tensor) else []
    memory.restore(roots)
    uses, suspects = Counter[Any](), list[Any]()
    for step in sorted(history(roots), key=lambda node: -node.order):
        for position, _ in (
            step.parents
            if not isinstance(step.out, tuple) and step.op and step.op.name != "pick"
            else ()
        ):
            uses[step.op, position] += 1
            suspects.append((uses[step.op, position], step, position))
    suspects.sort(key=lambda suspect: suspect[0])  # each rule's first use, then its second, …

    blamed: dict[Any, str] = {}
    for _, step, position in suspects[:MOST_SUSPECTS]:
        rule = step.op, position
        if rule not in blamed and (row := _check_rule(step, position, order)).status == "fail":
            which = f" for argument {position + 1}" if sum(map(bool, step.op.rules)) > 1 else ""
            fault = "is wrong" if order == 1 else "cannot be differentiated correctly"
            blamed[rule] = f"The rule of {step.op.name}{which} {fault}: {'; '.join(row.findings)}."
    return list(blamed.values()) or [
        "Each op's rule is right on its own, so part of the function is not recorded: "
        "look for .data, .item(), .detach() or no_grad."
    ]


def _check_rule(step: Any, position: int, order: int) -> Row:
    before, (value, *after) = step.args[:position], step.args[position:]

    def alone(values: list[Any]) -> Any:
        return apply(step.op, (*before, values[0], *after))

    return _rows(alone, [np.array(value, float)], [step.op.name], order, [])[0]
