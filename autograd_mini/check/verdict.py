"""One given gradient against the true one: do they agree, and if not, how are they related?"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays.dispatch import unwrap
from ..arrays.values import real_array
from .report import Row

EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}
UNDERFLOW = {"bfloat16": 1e-34, "float16": 1e-7, "float32": 1e-34, "float64": 1e-300}
LEAST_TOLERANCE = 1e-9  # of the largest entry: above what reordering sums does in float64
NOISE_MARGIN = 20  # times the change that simulated rounding made
BLIND_FROM = 0.05  # an allowance beyond this share of the gradient proves nothing,
NEGLIGIBLE = 1e-10  # unless both are zero to all intents


@dataclass
class Truth:
    value: np.ndarray
    allowance: Any  # how far rounding may have moved each entry
    low: Any = None  # where `low < high` the entry is on a kink, and these are the slopes around it
    high: Any = None
    is_tie: bool = False  # the entries on kinks share a fixed total


def largest(array: Any) -> float:
    return float(np.abs(array).max(initial=0))


def as_float64(item: Any) -> np.ndarray:
    """A copy of a NumPy, PyTorch or JAX array, a Tensor, a list or a number."""
    item = unwrap(item)
    if hasattr(item, "detach"):
        item = item.detach().cpu().double().numpy()
    return np.array(
        item if "bfloat16" in str(getattr(item, "dtype", "")) else real_array(item), float
    )


def precision_of(gradients: list[Any], inputs: list[Any]) -> str:
    """The coarsest dtype in sight, or float32 if every given number is exactly one."""
    names = {str(getattr(item, "dtype", "")).removeprefix("torch.") for item in gradients + inputs}
    values = [as_float64(item) for item in gradients]
    with np.errstate(over="ignore"):
        is_single = all((v.astype(np.float32) == v).all() for v in values)
        is_round = all((v.astype(np.float16) == v).all() for v in values)  # as 0 and 2.5 are
    names.add("float32" if is_single and not is_round else "float64")
    return next(name for name in EPSILONS if name in names)


def rounding_floor(precision: str, longest_sum: int) -> float:
    """The relative error to allow even where nothing cancels."""
    epsilon = EPSILONS[precision]
    return max(
        LEAST_TOLERANCE, EPSILONS["float32"] * (epsilon > 1e-10) * longest_sum**0.5 + 8 * epsilon
    )


@np.errstate(all="ignore")
def judge(name: str, given: np.ndarray, truth: Truth, argument: Any = None, sizes: Any = ()) -> Row:
    """`sizes` are the lengths to recognise in a factor, each with its description."""
    true, finite = truth.value, np.isfinite(truth.value)
    size = largest(true[finite])
    row = Row(name, true.shape, size, None, "fail", tensor=name)
    allowance = np.broadcast_to(truth.allowance, true.shape)
    if given.shape != true.shape:
        row.findings = [f"its shape is {given.shape}, but must be {true.shape}"]
        row.findings += _shape_relations(given, true, allowance, sizes)
        return row

    distance = np.where(given == true, 0, abs(given - true))
    known = ~np.isnan(true) & (allowance < np.inf)
    row.error = float(distance[known].max(initial=0) / (size or 1))
    wrong = known & ~(distance <= allowance)
    unsure = ~known
    if truth.low is not None and (kinked := truth.high > truth.low).any():
        beyond = np.maximum(truth.low - given, given - truth.high) - allowance
        # With many kinks, the slopes that were sampled need not be the most extreme ones.
        near = kinked & (beyond <= 2 * (truth.high - truth.low)) & (true.size > 1)
        unsure |= wrong & near & (beyond > 0)
        wrong &= ~(near | (beyond <= 0))
        finding = "on a kink, where any slope between the two sides is right"
        if truth.is_tie and abs((given - true)[kinked].sum()) > allowance[kinked].sum():
            wrong = wrong | (kinked & (distance > allowance))
            finding = f"tied on a kink, and so must add up to {true[kinked].sum():.6g}"
        row.findings.append(f"{finding}: {_listed(kinked)}")

    if wrong.any():
        worst = np.unravel_index(
            np.argmax(np.where(wrong, np.nan_to_num(distance, nan=np.inf), -1)), true.shape
        )
        where = f"worst entry {list(map(int, worst))}: " if true.ndim else ""
        digits = int(np.clip(2 - np.log10(row.error), 6, 15)) if row.error > 0 else 6
        row.findings.append(
            f"{where}given {given[worst]:.{digits}g}, true {true[worst]:.{digits}g}"
        )
        if np.isfinite(given).all() and finite.all():
            row.findings += _relations(given, true, allowance, wrong, argument, sizes)
        elif np.isnan(given).any():
            row.findings.append(f"NaN in {_listed(np.isnan(given))}")
    elif unsure.any():
        row.status = "inconclusive"
        row.findings.append(
            f"the true slope is not defined or could not be found: {_listed(unsure)}"
        )
    elif largest(allowance) > max(BLIND_FROM * size, NEGLIGIBLE):
        row.status = "inconclusive"
        row.findings.append("at this precision, rounding is as large as the gradient")
    else:
        row.status = "pass"
        hidden = (distance > np.maximum(abs(true), NEGLIGIBLE)) & (distance <= allowance)
        if hidden.any():
            row.findings.append(f"different, but too small to judge: {_listed(hidden)}")
    return row


def _listed(mask: np.ndarray) -> str:
    if not mask.ndim:
        return "the one entry"
    first = ", ".join(str(index) for index in np.argwhere(mask)[:3].tolist())
    return f"{mask.sum()} of {mask.size} entries ({first}{', …' if mask.sum() > 3 else ''})"


def _multiple(target: np.ndarray, basis: np.ndarray, allowance: Any, scales: bool) -> float | None:
    """The number c for which target = c·basis, if there is one."""
    unit = basis / (largest(basis) or 1)
    c = float(np.vdot(unit, target) / (np.vdot(unit, basis) or 1))
    slack = 2 * largest(allowance) * (abs(c) if scales else 1)
    return c if c and largest(target - c * basis) <= min(slack, 0.1 * largest(target)) else None


def _factor(c: float, sizes: Any) -> str:
    known = [(1, ""), (2, "2"), *((size, f"{size}, {text}") for size, text in sizes if size > 1)]
    for sign, (size, text) in itertools.product((1, -1), known):
        flipped = "" if sign > 0 else ", and the sign is flipped"
        if abs(c * sign - size) < 1e-4 * size:
            return f"too large by a factor of {text}{flipped}" if text else "the sign is flipped"
        if abs(c * sign * size - 1) < 1e-4:
            return f"too small by a factor of {text}{flipped}"
    return "a constant factor"


def _relations(
    given: np.ndarray,
    true: np.ndarray,
    allowance: Any,
    wrong: np.ndarray,
    argument: Any,
    sizes: Any,
) -> list[str]:
    if not given.any():
        return ["the given gradient is all zeros"]
    if not true.any():
        return ["the true gradient is all zeros: does the function use this argument?"]
    found, factor = [], _multiple(given, true, allowance, scales=True)
    if factor and (true.size > 1 or _factor(factor, sizes) != "a constant factor"):
        found.append(f"given = {factor:.6g} × true: {_factor(factor, sizes)}")
    is_square = true.ndim > 1 and true.mT.shape == true.shape
    if is_square and largest(given - true.mT) <= largest(allowance):
        found.append("given is the transpose of the true gradient")
    if found or true.size == 1:
        return found
    if argument is not None and (c := _multiple(given - true, argument, allowance, scales=False)):
        return [
            f"given = true {'+' if c > 0 else '−'} {abs(c):.6g} × the argument: "
            "a penalty term (L2) is missing, extra or scaled wrongly"
        ]
    for axis, word in enumerate(("row", "column")) if true.ndim == 2 and wrong.sum() > 1 else ():
        lines = np.flatnonzero(wrong.any(1 - axis))
        if len(lines) < true.shape[axis] and wrong.take(lines, axis).mean() > 0.5:
            listed = ", ".join(map(str, lines[:8])) + ", …" * (len(lines) > 8)
            return [f"only {word}{'s' * (len(lines) > 1)} {listed} of {true.shape[axis]} wrong"]
    return [] if wrong.all() else [f"wrong in {_listed(wrong)}"]


def _shape_relations(given: np.ndarray, true: np.ndarray, allowance: Any, sizes: Any) -> list[str]:
    candidates = []
    if given.size == true.size:
        candidates.append((given.reshape(true.shape), "the values are right, in the wrong shape"))
    if given.ndim > 1 and given.mT.shape == true.shape:
        candidates.insert(0, (given.mT, "given is the transpose of the true gradient"))
    for count in range(1, min(given.ndim, 4) + 1) if given.size > true.size else ():
        for axes in itertools.combinations(range(given.ndim), count):
            if (summed := given.sum(axes)).size == true.size:
                named = f"axis {axes[0]} was" if count == 1 else f"axes {axes} were"
                text = f"{named} not summed: given.sum({axes[0] if count == 1 else axes}) is right"
                candidates.append((summed.reshape(true.shape), text))
    sizes = [*sizes, *((size, f"the length of its axis {k}") for k, size in enumerate(given.shape))]
    for values, text in candidates:
        if largest(values - true) <= largest(allowance):
            return [text]
    for values, text in candidates if true.size > 1 else ():
        if c := _multiple(values, true, allowance, scales=True):
            return [f"{text}, but for a factor of {c:.6g} ({_factor(c, sizes)})"]
    if given.size == 1 and abs(given.item() - true.sum()) <= allowance.sum():
        return ["it is the sum of all true entries: summed over too many axes"]
    return []
