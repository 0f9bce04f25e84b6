"""`compare`: someone's gradients against the true ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ops.founding import sigmoid
from ..ops.losses import softmax
from ..primitive import Primitive, runner
from ..tensor import Tensor, no_grad
from ..transforms import grad
from .arguments import Arguments, varying_one
from .differences import judge_by_differences
from .report import Report
from .verdict import (
    EPSILONS,
    NOISE_MARGIN,
    Truth,
    as_float64,
    judge,
    largest,
    precision_of,
    rounding_floor,
)

MOST_ENTRIES = 1024  # that finite differences try one by one
NUDGE = 1e-12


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
        truths, sizes = _exact(arguments.call, values, precision)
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


class _Rounding:
    """Runs each op with an error as large as the user's rounding, to see what that does."""

    def __init__(self, epsilon: float) -> None:
        self.epsilon, self.random = epsilon, np.random.default_rng(0)
        self.shapes: dict[tuple[int, ...], None] = {}

    def __call__(self, op: Primitive, values: list[Any], options: dict[str, Any]) -> Any:
        self.shapes |= {value.shape: None for value in values if hasattr(value, "shape")}
        out = op.forward(*values, **options)
        rounds = isinstance(op.equals, np.ufunc) or op in (sigmoid, softmax)
        return self.rounded(out) if rounds and out.dtype.kind == "f" else out

    def rounded(self, value: Any) -> Any:
        return value * (1 - self.epsilon * self.random.random(value.shape))  # never past 1 or 0


@np.errstate(all="ignore")
def _exact(
    f: Callable[[list[Any]], Any], values: list[np.ndarray], precision: str
) -> tuple[list[Truth], list[tuple[int, str]]]:
    """The engine's gradients with their allowances, and the lengths of the arrays inside `f`."""

    def recorded(tensors: list[Tensor]) -> Tensor:
        result = f(tensors)
        if not (isinstance(result, Tensor) and result.requires_grad):
            raise TypeError("its result does not come from Tensor operations")
        return result

    gradient = no_grad()(grad(recorded))
    true = gradient(values)
    rounding = _Rounding(2 * EPSILONS[precision])
    token = runner.set(rounding)
    try:
        noisy = [gradient([rounding.rounded(value) for value in values]) for _ in range(3)]
    finally:
        runner.reset(token)
    lengths = {
        size: "the length of an axis inside the function" for s in rounding.shapes for size in s
    }
    totals = {int(np.prod(s)): "the size of an array inside the function" for s in rounding.shapes}
    floor = rounding_floor(precision, max(lengths, default=1))

    truths = []
    for k, (low, high) in enumerate(_slopes_around(gradient, values, true)):
        size = largest(true[k][np.isfinite(true[k])])
        noise = np.nan_to_num(np.max([abs(run[k] - true[k]) for run in noisy], 0), posinf=0)
        # An entry's own few samples may all be lucky, so the typical noise counts for each.
        smooth = np.where(high > low, 0, noise)
        allowance = floor * size + NOISE_MARGIN * (
            smooth + np.minimum(largest(smooth), 8 * smooth.mean() if smooth.size else 0)
        )
        truths.append(Truth(true[k], allowance, low, high))
    return truths, [*lengths.items(), *totals.items()]


def _slopes_around(gradient: Any, values: list[np.ndarray], true: list[np.ndarray]) -> list[tuple]:
    """The lowest and highest slope right beside each entry's kink; the slope itself if it has none."""
    random = np.random.default_rng(1)
    scales = [np.where(value == 0, largest(value) or 1, abs(value)) for value in values]

    def beside(directions: list[Any], distance: float) -> list[np.ndarray]:
        try:
            return gradient([v + distance * d for v, d in zip(values, directions, strict=True)])
        except ValueError:  # at the edge of the function's domain
            return true

    lows, highs = list(true), list(true)
    for turn in range(12):
        directions = [s * random.uniform(-1 if turn else 0.5, 1, s.shape) for s in scales]
        for sign in (NUDGE, -NUDGE):
            near, far = beside(directions, sign), beside(directions, 1000 * sign)
            for k, slope in enumerate(true):
                jump = abs(near[k] - slope)  # at a kink, going further changes nothing more
                is_kink = (abs(far[k] - near[k]) < 0.01 * jump) & (jump > 1e-9 * largest(near[k]))
                seen = np.where(is_kink, near[k], slope)
                lows[k], highs[k] = np.minimum(lows[k], seen), np.maximum(highs[k], seen)
        if not any((high > low).any() for low, high in zip(lows, highs, strict=True)):
            break
    return list(zip(lows, highs, strict=True))
