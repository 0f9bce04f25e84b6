"""What rounding may have done to someone's numbers, as far as the numbers themselves tell."""

from collections.abc import Sequence

import numpy as np

from ..arrays.dispatch import unwrap
from ..arrays.values import real_array
from ..core.op import Array

EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}
UNDERFLOW = {"bfloat16": 1e-34, "float16": 1e-7, "float32": 1e-34, "float64": 1e-300}
LEAST_TOLERANCE = 1e-9  # of the largest entry: above what reordering sums does in float64
NOISE_MARGIN = 20  # times the change that simulated rounding made
LEARNING_RATES = np.outer(10.0 ** np.arange(-6, -1), np.arange(10, 100)).ravel()


def cosine(a: np.ndarray, b: np.ndarray) -> float:
    """Of the angle between two arrays; 0 if one is all zeros."""
    return float(np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b) or 1))


def largest(array: Array) -> float:
    return float(np.abs(array).max(initial=0))


def largest_finite(array: np.ndarray) -> float:
    return largest(array[np.isfinite(array)])


def dtype_name(item: object) -> str:
    return str(getattr(item, "dtype", "")).removeprefix("torch.")


def as_float64(item: Array) -> np.ndarray:
    """A copy of a NumPy, PyTorch or JAX array, a Tensor, a list or a number."""
    item = unwrap(item)
    if "complex" in dtype_name(item):
        raise TypeError(f"only real numbers can be checked, not {dtype_name(item)}")
    if hasattr(item, "detach"):
        item = item.detach().cpu().double().numpy()
    return np.array(item if dtype_name(item) == "bfloat16" else real_array(item), float)


def precision_of(gradients: Sequence[Array], inputs: Sequence[Array]) -> str:
    """The coarsest dtype in sight, or float32 if every given number is exactly one."""
    names = set(map(dtype_name, [*gradients, *inputs]))
    values = [as_float64(item) for item in gradients]
    is_single = all(_fits(v, np.float32) for v in values)
    is_round = all(_fits(v, np.float16) for v in values)  # as 0 and 2.5 are
    names.add("float32" if is_single and not is_round else "float64")
    return next(name for name in EPSILONS if name in names)


def rounding_floor(precision: str, longest_sum: int) -> float:
    """The relative error to allow even where nothing cancels."""
    epsilon = EPSILONS[precision]
    return max(
        LEAST_TOLERANCE, EPSILONS["float32"] * (epsilon > 1e-10) * longest_sum**0.5 + 8 * epsilon
    )


def require_tolerance(rtol: float | None) -> None:
    if rtol is not None and not 0 <= rtol < 1:
        raise ValueError(f"rtol is a share of the largest entry, from 0 to under 1, not {rtol!r}")


@np.errstate(all="ignore")
def update_error(weights: Sequence[np.ndarray], gradients: Sequence[np.ndarray]) -> float:
    """If the gradients are (before − after)/rate in float32: their error for a weight of 1. Else 0.

    Then rate × gradient is a whole number of float32's gaps at each weight, which is no accident.
    """
    pairs = [(w, g) for w, g in zip(weights, gradients, strict=True) if w.shape == g.shape]
    samples = [np.stack([w[g != 0][:40], g[g != 0][:40]]) for w, g in pairs[:8]]
    before, gradient = np.unique(np.hstack([np.empty((2, 0)), *samples]), axis=1)
    if _fits(gradient, np.float16) or len(set(gradient)) < 3:
        return 0.0
    steps = np.outer(LEARNING_RATES, gradient)
    after, slack = np.float32(before - steps), 2 * EPSILONS["float32"] * abs(steps)
    by_chance = np.minimum(1, 2 * slack / np.spacing(abs(after))).prod(1)
    fits = (abs(before - after - steps) <= slack).all(1) & (by_chance < 1e-6)
    return float(EPSILONS["float32"] / LEARNING_RATES[fits][0]) if fits.any() else 0.0


@np.errstate(over="ignore")
def _fits(array: np.ndarray, dtype: type) -> bool:
    return bool((array.astype(dtype) == array).all())
