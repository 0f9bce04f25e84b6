"""Finite differences that choose their own step, and know how far to trust themselves."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.op import no_grad
from .report import Row
from .verdict import EPSILONS, Truth, judge, largest

SHRINK = math.e**2  # from step to step; a whole number could keep time with a periodic function
EPSILON = EPSILONS["float64"]
SAFETY = 10  # times the estimated error, before a gradient is blamed
FLOOR = 1e-7  # of the largest slope


def slope(
    f: Callable[[float], float], centre: float, reach: tuple[float, float], noise: float
) -> tuple[float, float, float]:
    """The slope of `f` at 0, its error, and the jump in slope if 0 is a kink.

    `reach` has the sizes of the smallest and the largest entry that a step moves, in steps of 1.
    Each step gives a central difference, and the gap between the two one-sided ones. Extrapolated
    to step 0, the first settles on the slope and the second on 0, unless a kink is within reach.
    """
    best, kink, step = (math.nan, math.inf, 0.0), None, 2.0**-4
    central = gap = estimate = jump = math.nan
    while step > 1e-13 * reach[0]:
        right, left = (f(step) - centre) / step, (centre - f(-step)) / step
        last_central, last_gap, last_estimate, last_jump = central, gap, estimate, jump
        central, gap, steepness = (right + left) / 2, right - left, max(abs(left), abs(right))
        estimate = central + (central - last_central) / (SHRINK**2 - 1)
        jump = abs(gap + (gap - last_gap) / (SHRINK - 1))
        rounding = (noise + EPSILON * steepness * (step + reach[1])) / step
        drift = abs(estimate - last_estimate) + rounding
        error = drift + jump
        # Long steps over a wavy function agree on a slope near 0, but never to many digits.
        if error < best[1] or (error < 0.01 * abs(estimate) and best[1] > 0.01 * abs(best[0])):
            best = estimate, error, 0.0
        if jump > 1e3 * (blur := drift + abs(jump - last_jump)) and (not kink or blur < kink[1]):
            kink = estimate, blur, jump
        is_settled = best[1] < 1e-4 * abs(best[0]) and error > 4 * best[1] and not kink
        is_drowned = rounding > max(best[1], 1e-3 * steepness)
        if best[1] <= 1e-9 * abs(best[0]) or is_settled or is_drowned:
            break
        step /= SHRINK
    return kink if kink and best[1] > kink[2] / 4 else best


def _noise(f: Callable[[np.ndarray], float], x: np.ndarray) -> float:
    """How much `f` jitters, as when it rounds to float32 inside: fourth differences near `x`."""
    random, sizes, found = np.random.default_rng(1), np.where(x == 0, 1, abs(x)), []
    for _ in range(2):  # in case one line crosses a kink
        start = x + 1e-3 * sizes * random.uniform(-1, 1, x.shape)
        stride = 1e-6 * np.minimum(sizes, 100) * random.uniform(0.5, 1, x.shape)
        found.append(largest(np.diff([f(start + k * stride) for k in range(8)], 4)) / 8)
    return float(np.nan_to_num(min(found)))


def judge_by_differences(
    f: Callable[[np.ndarray], Any],
    x: np.ndarray,
    name: str,
    given: np.ndarray,
    most_entries: int,
    sizes: Any = (),
    tolerance: float = 0,
    direction_count: int = 8,
) -> Row:
    """Entry by entry if `x` is small. Else along random directions, which cover every entry."""

    def value_at(point: np.ndarray) -> float:
        try:
            return float(f(np.asarray(point)))
        except (ValueError, ArithmeticError):  # the step left the function's domain
            return math.nan

    def slope_along(index: Any, amount: Any, reach: Any) -> tuple[float, float, float]:
        def moved(distance: float) -> float:
            point = x.copy()
            point[index] += distance * amount
            return value_at(point)

        return slope(moved, centre, (reach.min(), reach.max()), noise)

    with no_grad(), np.errstate(all="ignore"):
        centre = float(f(x))
        noise = max(EPSILON * abs(centre), _noise(value_at, x))
        scales = np.maximum(abs(x), 1)
        reaches = np.where(x == 0, 1e-5, abs(x) / scales)  # a tiny entry may need tiny steps
        if x.size <= most_entries:
            found = [slope_along(k, scales[k], reaches[k]) for k in np.ndindex(x.shape)]
            columns = (np.reshape(found, (-1, 3)).T / scales.ravel()).reshape(3, *x.shape)
            return judge(name, given, _truth(columns, tolerance), x, sizes)

        random = np.random.default_rng(0)
        directions = [scales * random.uniform(-1, 1, x.shape) for _ in range(direction_count)]
        found = [slope_along(..., direction, reaches) for direction in directions]
        truth = _truth(np.transpose(found), tolerance)

    def seen_along(array: np.ndarray) -> np.ndarray:
        return np.array([np.vdot(array, direction) for direction in directions])

    if given.shape != x.shape:
        finding = f"its shape is {given.shape}, but must be {x.shape}"
        return Row(name, x.shape, math.nan, None, "fail", [finding], tensor=name)
    row = judge(name, seen_along(given), truth, seen_along(x), sizes)
    findings = [
        text.replace("worst entry", "worst direction").replace("entries", "directions")
        for text in row.findings
        if not text.startswith("wrong in")
    ]
    findings.append(f"checked along {direction_count} random directions")
    return replace(row, shape=x.shape, size=largest(given), findings=findings)


def _truth(columns: np.ndarray, tolerance: float) -> Truth:
    slopes, errors, jumps = map(np.asarray, columns)
    floor = max(FLOOR, tolerance) * largest(np.nan_to_num(abs(slopes) + jumps))
    return Truth(slopes, SAFETY * errors + floor, slopes - jumps / 2, slopes + jumps / 2)
