"""`compare`: someone's gradients against the true ones."""

from collections.abc import Sequence

import numpy as np

from ..arrays.operators import Function
from ..arrays.tree import Tree, flatten, leaves_like
from ..core.backprop import apply_rule
from ..core.graph import Node
from ..core.op import Array
from ..core.tensor import Tensor
from .arguments import NOT_REPEATABLE, Arguments, is_float, is_repeatable
from .differences import Differences, Scalar
from .exact import Exact
from .libraries import Library, foreign_libraries
from .precision import as_float64, precision_of, require_tolerance, update_error
from .report import Report
from .rules import Use, uses_under, wrong_rules
from .verdict import judge


def compare(
    f: Function,
    args: Sequence[Tree],
    grads: Sequence[Tree],
    names: Sequence[str] | None = None,
    *,
    cotangent: Tree = None,
    rtol: float | None = None,
) -> Report:
    """Check `grads`, one for each member of `args`, against the gradients of the scalar `f(*args)`.

    A gradient is nested like its argument. `...` skips one, and None is one that is missing.
    If `f` returns arrays, `cotangent` is the gradient that flows into them. Any array may be
    NumPy's, PyTorch's or JAX's. `rtol` allows that share of the largest entry, for rounding.
    """
    if not isinstance(args, list | tuple) or not isinstance(grads, list | tuple):
        raise TypeError("args and grads are lists or tuples, as in compare(f, [x], [dx])")
    if len(args) != len(grads):
        raise ValueError(
            f"there are {len(grads)} gradients for {len(args)} arguments; ... skips one"
        )
    require_tolerance(rtol)
    arguments = Arguments(f, args, names)
    given = {
        k: g
        for k, (_, g) in enumerate(arguments.matching(grads))
        if g is not ... and (g is not None or is_float(arguments.leaves[k]))  # labels have none
    }
    skipped = [name for k, name in enumerate(arguments.names) if k not in given]
    arguments.choose(list(given))
    report = Report("there is nothing to compare", [])
    if any(value.size for value in arguments.values):
        with arguments.restored():
            report = _compare(arguments, list(given.values()), cotangent, rtol)
    errors = [row.error for row in report.rows if row.status == "fail"]
    if errors and rtol is None and all(error is not None and error < 0.01 for error in errors):
        report.notes.append("The error is small. If your numbers were rounded, pass rtol=.")
    if skipped:
        report.notes.append(f"No gradient was given for {', '.join(skipped)}.")
    return report


def _compare(
    arguments: Arguments, given: list[Array], cotangent: Tree, rtol: float | None
) -> Report:
    values, present = arguments.values, [g for g in given if g is not None]
    library, result = arguments.first_that_works(
        [*foreign_libraries(arguments.leaves), Library(is_plain=True), Library()]
    )
    weights = _weights(result, cotangent)
    computes_in = precision_of([], flatten(result)[0] + arguments.leaves * library.keeps_dtype)
    precision = precision_of(present, arguments.leaves + flatten([cotangent, result])[0])
    given = [None if g is None else as_float64(g) for g in given]

    def plain(values: list[np.ndarray]) -> float:
        with library.in_float64():
            results = flatten(arguments.call(arguments.inputs(values, library), library))[0]
        return float(sum(np.vdot(as_float64(results[k]), w) for k, w in weights.items()))

    def recorded(tensors: list[Tensor]) -> Array:
        results = flatten(arguments.call(tensors, Library()))[0]
        return sum(np.sum(results[k] * w) for k, w in weights.items())

    if not np.isfinite(value := plain(values)):
        return Report(f"the function's value is {value} here, so it has no gradient", [])
    if not is_repeatable(plain, values):
        return Report(NOT_REPEATABLE, [])
    notes, declared, sizes = list[str](), list[Use](), arguments.sizes()
    try:
        exact = Exact(recorded, values, precision)
        declared, problem = _examine(exact, plain, computes_in)
    except Exception as error:  # `f` has just run on other arrays, so the Tensors are the cause
        problem = f"The function could not be recorded: {str(error).partition('. ')[0]}."
    if declared:
        ops = ", ".join(dict.fromkeys(map(str, declared)))
        notes.append(f"The forward of {ops} is locally constant, so its declared rule counts.")
    if problem and (declared or type(library) is Library):
        notes.append(problem)
    if problem and declared:
        return Report("the true gradient cannot be found", [], notes)

    extra = 0.0
    if precision == "float32":
        extra = update_error(values, [np.empty(0) if g is None else g for g in given])
    if problem:
        truths = Differences(plain, values, computes_in).truths(given, precision, rtol, extra)
    else:
        truths, precision = exact.truths(given, rtol, extra), exact.precision
        sizes = [*sizes, *exact.sizes()]
    if precision != "float64" and rtol is None:
        notes.append(f"Rounding in {precision} is allowed for{', in an update too' * (extra > 0)}.")
    names = [arguments.names[k] for k in arguments.chosen]
    rows = [judge(*case, sizes) for case in zip(names, given, truths, values, strict=True)]
    reference = "finite differences" if problem else "the exact ones"
    return Report(f"given gradients against {reference}", rows, notes)


def _weights(result: Tree, cotangent: Tree) -> dict[int, np.ndarray]:
    """The cotangent of each leaf of the result that has one."""
    results, structure = flatten(result)
    if cotangent is None:
        if len(results) != 1 or as_float64(results[0]).size != 1:
            found = " and ".join(f"shape {tuple(np.shape(y))}" for y in results) or "None"
            raise ValueError(
                f"a scalar function is needed, but it returns {found}: for a layer, pass the "
                "gradient that flows into its result, as in cotangent=dout"
            )
        return {0: np.ones(np.shape(results[0]))}
    weights = {}
    for k, (path, g) in enumerate(leaves_like(structure, cotangent, "the cotangent")):
        if g is not None:
            weights[k], shape = as_float64(g), tuple(np.shape(results[k]))
            if weights[k].shape != shape:
                raise ValueError(f"{path} has shape {weights[k].shape}, but the result has {shape}")
    if not weights:
        raise ValueError("the cotangent holds nothing but None")
    return weights


def _examine(exact: Exact, plain: Scalar, precision: str) -> tuple[list[Use], str]:
    """The straight-through rules in the graph, and why it is not to be trusted, if it is not."""
    uses = uses_under([exact.root], exact.leaves[0].order, are_own=True)
    flat = {use.rule for use in uses}
    for use in uses:
        if use.rule in flat and not use.is_locally_constant():
            flat.remove(use.rule)
    declared = [use for use in uses if use.rule in flat]
    if wrong := wrong_rules([use for use in uses if use.rule not in flat]):
        return declared, wrong[0]

    def as_calculus_has_it(node: Node, position: int, g: Array) -> Array:
        is_flat = flat and node.op and node.op.is_own and Use(node, position).rule in flat
        return np.zeros_like(node.args[position]) if is_flat else apply_rule(node, position, g)

    x = exact.x
    if exact.kinks.was_on_kink:  # finite differences are sharper beside the kinks
        x = x + 1e-4 * exact.kinks.scales * exact.random.uniform(0.5, 1, len(x))
    gradients = exact.layout.split(exact.gradient(x, rule=as_calculus_has_it))
    differences = Differences(plain, exact.layout.split(x), precision)
    truths = differences.truths(gradients, precision, most_slopes=200)
    if any(judge("", *pair).status == "fail" for pair in zip(gradients, truths, strict=True)):
        return declared, "On Tensors the function has another slope: look for .data or .detach()."
    return declared, ""
