"""`gradcheck`: the gradients that the engine, PyTorch or JAX computes, and so any custom rule."""

from dataclasses import replace

from ..arrays.operators import Function
from ..arrays.tree import Leaf, Tree
from ..core.graph import next_order
from ..core.op import enable_grad
from ..core.tensor import Tensor
from .arguments import NOT_REPEATABLE, Arguments, is_float, is_repeatable
from .libraries import Library, foreign_libraries, is_foreign, refuse_custom_backward
from .precision import precision_of, require_tolerance
from .report import Report
from .rules import Subject, real_results, uses_under, wrong_rules


def gradcheck(f: Function, *args: Tree, order: int = 1, rtol: float | None = None) -> Report:
    """Check the gradient of `f` at `args` against finite differences, in float64.

    `f` may return any arrays. Given PyTorch or JAX arrays, this checks that library's gradient.
    `order=2` checks second derivatives too. `rtol` allows that share of the largest entry.
    """
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    require_tolerance(rtol)
    arguments = Arguments(f, args, None)
    arguments.choose(_to_differentiate(arguments.leaves))
    if not any(value.size for value in arguments.values):
        return Report("there is nothing to check", [])
    with arguments.restored():
        library, result = arguments.first_that_works(
            foreign_libraries(arguments.leaves) or [Library()]
        )
        if not real_results(result):
            return Report("there is nothing to check: the function returns no real numbers", [])
        subject = Subject(
            lambda inputs: arguments.call(inputs, library),
            arguments.values,
            library,
            lambda values: arguments.inputs(values, library),
            precision_of([], real_results(result) + arguments.leaves * library.keeps_dtype),
        )
        if type(library) is Library:
            refuse_custom_backward(lambda: subject.f(subject.inputs(subject.values)))
        with library.in_float64():
            return _check(subject, arguments, order, rtol)


def _to_differentiate(leaves: list[Leaf]) -> list[int]:
    """Those with `requires_grad`; else PyTorch's or JAX's floats; else floats; else integers."""
    kinds = [
        lambda leaf: is_foreign(leaf) and getattr(leaf, "requires_grad", False),
        lambda leaf: is_foreign(leaf) and is_float(leaf),
        is_float,
        lambda leaf: type(leaf) is int or hasattr(leaf, "dtype"),
    ]
    found = ([k for k, leaf in enumerate(leaves) if is_kind(leaf)] for is_kind in kinds)
    return next(filter(None, found), [])


def _check(subject: Subject, arguments: Arguments, order: int, rtol: float | None) -> Report:
    if not is_repeatable(subject.scalar(1), subject.values):
        return Report(NOT_REPEATABLE, [])
    names = [arguments.names[k] for k in arguments.chosen]
    report = Report(f"{subject.library.name}'s gradients against finite differences", [])
    for level in range(1, order + 1):
        rows = subject.rows(names, level, arguments.sizes(), rtol)
        report.rows += [replace(row, name=row.name + " (2nd order)" * (level > 1)) for row in rows]
        if report.status == "fail":
            report.notes += _blame(subject, level, rtol) if type(subject.library) is Library else []
            break
    if subject.precision != "float64":
        report.notes.append(f"The function computes in {subject.precision}, which is allowed for.")
    return report


def _blame(subject: Subject, order: int, rtol: float | None) -> list[str]:
    with enable_grad():
        since, inputs = next_order(), [Tensor(value, True).copy() for value in subject.values]
        roots = [y.node for y in subject.results(1)(inputs) if isinstance(y, Tensor)]
    for are_own in (True, False):
        if found := wrong_rules(uses_under(roots, since, are_own), order, rtol):
            return found
    return [
        "Each op's rule is right on its own. So part of the function is not recorded (look for "
        ".data, .item(), .detach() or no_grad), or kinks cancel here, as in relu(x) − relu(−x)."
    ]
