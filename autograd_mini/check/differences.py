"""Finite differences that choose their own step, and know how far to trust themselves."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..tensor import no_grad
from .report import Row
from .verdict import Truth, judge, largest

SHRINK = math.e**2  # from step to step; a whole number could keep time with a periodic function
DIRECTIONS = 8
SAFETY = 10  # times the estimated error, before a gradient is blamed
FLOOR = 1e-7  # of the largest slope


def slope(
    f: Callable[[float], float], centre: float, reach: tuple[float, float], epsilon: float
) -> tuple[float, float, float]:
    """The slope of `f` at 0, its error, and the jump in slope if 0 is a kink.

    `reach` has the sizes of the smallest and the largest entry that a step moves, in steps of 1.
    Each step gives a central difference, and the gap between the two one-sided ones. Extrapolated
    to step 0, the first settles on the slope and the second on 0, unless a kink is within reach.
    """
    best, step = (math.nan, math.inf, 0.0), 2.0**-4
    central = gap = estimate = jump = math.nan
    kink = None
    while step > 1e-12 * reach[0]:
        right, left = (f(step) - centre) / step, (centre - f(-step)) / step
        last_central, last_gap, last_estimate, last_jump = central, gap, estimate, jump
        central, gap = (right + left) / 2, right - left
        estimate = central + (central - last_central) / (SHRINK**2 - 1)
        jump = abs(gap + (gap - last_gap) / (SHRINK - 1))
        rounding = epsilon * (abs(centre) + max(abs(left), abs(right)) * (step + reach[1])) / step
        drift = abs(estimate - last_estimate) + rounding
        if drift + jump < best[1]:
            best = estimate, drift + jump, 0.0
        if jump > 1e3 * (blur := drift + abs(jump - last_jump)) and (not kink or blur < kink[1]):
            kink = estimate, blur, jump
        is_settled = best[1] < 1e-4 * abs(best[0]) and drift + jump > 4 * best[1]
        if best[1] <= 1e-9 * abs(best[0]) or rounding > best[1] or (is_settled and not kink):
            break
        step /= SHRINK
    return kink if kink and best[1] > kink[2] / 4 else best


def judge_by_differences(
    f: Callable[[np.ndarray], Any], x: np.ndarray, name: str, given: np.ndarray,
    tolerance: float, sizes: Any, most_entries: int,
) -> Row:  # fmt: skip
    """Entry by entry if `x` is small. Else along random directions, which cover every entry."""
    with no_grad(), np.errstate(all="ignore"):
        at_x = f(x.copy())
        epsilon = float(np.finfo(at_x.dtype if at_x.dtype.kind == "f" else float).eps)

        def slope_along(index: Any, amount: Any, reach: Any) -> tuple[float, float, float]:
            def moved(distance: float) -> float:
                point = x.copy()
                point[index] += distance * amount
                try:
                    return float(f(point))
                except (ValueError, ArithmeticError):  # the step left the function's domain
                    return math.nan

            return slope(moved, float(at_x), (reach.min(), reach.max()), epsilon)

        scales = np.maximum(abs(x), 1)
        reaches = np.where(x == 0, 1e-5, abs(x) / scales)  # a tiny entry may need tiny steps
        if x.size <= most_entries:
            found = [slope_along(k, scales[k], reaches[k]) for k in np.ndindex(x.shape)]
            columns = (np.reshape(found, (-1, 3)).T / scales.ravel()).reshape(3, *x.shape)
            return judge(name, given, _truth(columns, tolerance), x, sizes)

        random = np.random.default_rng(0)
        directions = [scales * random.uniform(-1, 1, x.shape) for _ in range(DIRECTIONS)]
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
    findings.append(f"checked along {DIRECTIONS} random directions")
    return replace(row, shape=x.shape, size=largest(given), findings=findings)


def _truth(columns: np.ndarray, tolerance: float) -> Truth:
    slopes, errors, jumps = map(np.asarray, columns)
    floor = max(FLOOR, tolerance) * largest(np.nan_to_num(abs(slopes) + jumps))
    return Truth(slopes, SAFETY * errors + floor, slopes - jumps / 2, slopes + jumps / 2)
