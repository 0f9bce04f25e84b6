"""The engine's gradient as a reference: how far rounding could move it, and where it has kinks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.op import Op, no_grad, set_to, watcher
from ..core.tensor import Tensor
from ..transforms.derivatives import grad
from .verdict import EPSILONS, NOISE_MARGIN, UNDERFLOW, Truth, largest, rounding_floor

NUDGE = 1e-12
ROUNDING_OPS = {
    "add", "subtract", "add_bias", "matmul", "multiply", "divide", "power", "exp", "log", "tanh",
    "sigmoid", "softmax",
}  # fmt: skip


class _Rounding:
    """Runs each op with an error as large as the user's rounding, to see what that does."""

    def __init__(self, epsilon: float) -> None:
        self.epsilon, self.random = epsilon, np.random.default_rng(0)
        self.shapes: dict[tuple[int, ...], None] = {}
        self.saw_float32 = False

    def __call__(self, op: Op, values: list[Any]) -> Any:
        self.shapes |= {value.shape: None for value in values if hasattr(value, "shape")}
        self.saw_float32 |= any(getattr(value, "dtype", None) == np.float32 for value in values)
        out = op.forward(*values)
        return self.rounded(out) if op.name in ROUNDING_OPS and out.dtype.kind == "f" else out

    def rounded(self, value: Any) -> Any:
        """Towards 0, so that a probability never passes 1."""
        return value * (1 - self.epsilon * self.random.uniform(0.25, 1, value.shape))


def _off_zero(side: float) -> Any:
    """Runs each op so that a sum of 0 lands on one side, as under `z >= 0` for `z > 0`."""

    def run(op: Op, values: list[Any]) -> Any:
        out = op.forward(*values)
        is_sum = op.is_sum and out.dtype == np.float64
        return np.where(abs(out) < 1e-100, side * 1e-150, out)[()] if is_sum else out

    return run


def _run_with(run: Any, gradient: Any, values: list[np.ndarray]) -> Any:
    """The gradients, or None if the change took the function out of its domain."""
    try:
        with set_to(watcher, run):
            return gradient(values)
    except ValueError:
        return None


@np.errstate(all="ignore")
def exact_gradients(
    f: Callable[[list[Any]], Any], values: list[np.ndarray], precision: str
) -> tuple[list[Truth], list[tuple[int, str]], str]:
    """The engine's gradients with their allowances, the lengths inside `f`, and its precision."""

    def recorded(tensors: list[Tensor]) -> Tensor:
        result = f(tensors)
        if not (isinstance(result, Tensor) and result.requires_grad):
            raise TypeError("its result does not come from Tensor operations")
        return result

    gradient = no_grad()(grad(recorded))
    true, rounding = gradient(values), _Rounding(0)
    _run_with(rounding, gradient, values)
    precision = "float32" if rounding.saw_float32 and precision == "float64" else precision
    rounding.epsilon = 2 * EPSILONS[precision]
    noisy = [_run_with(rounding, gradient, [*map(rounding.rounded, values)]) or true for _ in "123"]
    shapes = rounding.shapes
    lengths = {size: "the length of an axis in the function" for shape in shapes for size in shape}
    totals = {math.prod(shape): "the size of an array in the function" for shape in shapes}
    floor = rounding_floor(precision, max(lengths, default=1))

    truths = []
    for k, (low, high, is_tie) in enumerate(_slopes_around(gradient, values, true)):
        noise = np.nan_to_num(np.max([abs(run[k] - true[k]) for run in noisy], 0), posinf=0)
        noise = np.where(high > low, 0, noise)
        # An entry's own few samples may all be lucky, so the typical noise counts for each too.
        typical = min(largest(noise), 8 * noise.sum() / max(noise.size, 1))
        size = largest(true[k][np.isfinite(true[k])])
        allowance = floor * size + NOISE_MARGIN * (noise + typical) + UNDERFLOW[precision]
        truths.append(Truth(true[k], allowance, low, high, is_tie))
    return truths, [*lengths.items(), *totals.items()], precision


def _slopes_around(gradient: Any, values: list[np.ndarray], true: list[np.ndarray]) -> list[tuple]:
    """The lowest and highest slope right beside each entry's kink; its slope, if it has none.

    Also whether the slopes always add up to the same, as those of tied maxima do.
    """
    random = np.random.default_rng(1)
    scales = [np.where(value == 0, largest(value) or 1, abs(value)) for value in values]
    lows, highs, are_ties = list(true), list(true), [True] * len(true)

    def note(near: Any, far: Any) -> None:
        for k, slope in enumerate(true) if near and far else ():
            jump = abs(near[k] - slope)  # at a kink, going further changes nothing more
            is_jump = jump > max(1e-9 * largest(near[k]), 1e-50)
            seen = np.where(is_jump & (abs(far[k] - near[k]) < 0.01 * jump), near[k], slope)
            lows[k], highs[k] = np.minimum(lows[k], seen), np.maximum(highs[k], seen)
            are_ties[k] &= abs(np.sum(seen - slope)) <= 1e-9 * largest(seen)

    def beside(directions: list[Any], distance: float) -> Any:
        moved = [value + distance * d for value, d in zip(values, directions, strict=True)]
        return _run_with(None, gradient, moved)

    for side in (1, -1):
        note(*[_run_with(_off_zero(side), gradient, values)] * 2)
    for _ in range(12):
        directions = [scale * random.uniform(-1, 1, scale.shape) for scale in scales]
        for distance in (NUDGE, -NUDGE):
            note(beside(directions, distance), beside(directions, 1000 * distance))
        if not any((high > low).any() for low, high in zip(lows, highs, strict=True)):
            break
    return list(zip(lows, highs, are_ties, strict=True))
