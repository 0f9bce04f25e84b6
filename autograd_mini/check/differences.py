"""Finite differences that choose their own step, and know how far to trust themselves."""

import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..core.op import Array
from .layout import Layout
from .precision import EPSILONS, NOISE_MARGIN, largest, rounding_floor
from .verdict import Truth

SAFETY = 10  # times the estimated error, before a gradient is blamed
FLOOR = 1e-7  # of the largest slope
FEW = 64  # so many entries are tried one by one, and so many wrong ones are enough for an array
MOST_WRONG_ARRAYS = 8
MOST_SLOPES = 6000

Scalar = Callable[[list[np.ndarray]], float]


class Slope(NamedTuple):
    value: float  # on a kink, the mean of the two sides
    error: float
    jump: float = 0.0  # on a kink, the right side less the left
    bend: float = 0.0  # off a kink, the second derivative


class Differences:
    """The slopes of `f` at `values`. It computes in `precision`."""

    def __init__(self, f: Scalar, values: list[np.ndarray], precision: str = "float64") -> None:
        self.f, self.layout, self.epsilon = f, Layout(values), EPSILONS[precision]
        self.x, self.centre = self.layout.join(values), f(values)
        self.scales = np.maximum(abs(self.x), 1)
        # Steps shrink by an irrational ratio, so that they cannot all be multiples of a period.
        self.shrink = math.e**2 if precision == "float64" else math.e**0.7
        self.random = np.random.default_rng(0)
        self.noise = max(self.epsilon * abs(self.centre), self._jitter())

    def _at(self, point: np.ndarray) -> float:
        try:
            return self.f(self.layout.split(point))
        except (ValueError, ArithmeticError):  # the step left the function's domain
            return math.nan

    def _direction(self, count: int) -> np.ndarray:
        """Random, and with no entry near 0, where an error could hide."""
        return self.random.uniform(0.5, 1, count) * self.random.choice([-1, 1], count)

    def _jitter(self) -> float:
        """How rough `f` is, as when it rounds to float32 inside: fourth differences nearby."""
        sizes, found = np.where(self.x == 0, 1, abs(self.x)), []
        for _ in range(2):  # in case one line crosses a kink
            start = self.x + 1e-3 * sizes * self._direction(len(sizes))
            stride = np.minimum(sizes, 100) * self.random.uniform(0.5, 1, sizes.shape)
            stride *= max(1e-6, self.epsilon)
            found.append(largest(np.diff([self._at(start + k * stride) for k in range(8)], 4)) / 8)
        return float(np.nan_to_num(min(found)))

    def slope(self, entries: np.ndarray, direction: np.ndarray) -> Slope:
        """The slope when these entries move together.

        Each step gives a central difference, and the gap between the two one-sided ones. Taken to
        step 0, the first settles on the slope and the second on 0, unless a kink is within reach.
        """

        def rise(distance: float) -> float:
            point = self.x.copy()
            point[entries] += distance * direction
            return self._at(point) - self.centre

        # A tiny entry may need tiny steps, and a large one rounds its step.
        reaches = np.where(self.x[entries] == 0, 1e-5, abs(self.x[entries]) / self.scales[entries])
        shortest, longest = 1e-13 * max(reaches.min(), 1e-290), float(reaches.max())
        best, kink, step = Slope(math.nan, math.inf), None, 2.0**-4
        central = gap = estimate = jump = math.nan
        while step > shortest:
            right, left = rise(step) / step, -rise(-step) / step
            last_central, last_gap, last_estimate, last_jump = central, gap, estimate, jump
            central, gap, steepness = (right + left) / 2, right - left, max(abs(left), abs(right))
            estimate = central + (central - last_central) / (self.shrink**2 - 1)
            jump = gap + (gap - last_gap) / (self.shrink - 1)
            rounding = (self.noise + self.epsilon * steepness * (step + longest)) / step
            drift = abs(estimate - last_estimate) + rounding
            error, blur = drift + abs(jump), drift + abs(jump - last_jump)
            # Long steps over a wavy function agree on a slope near 0, but never to many digits.
            if error < best.error or (
                error < 0.01 * abs(estimate) and best.error > 0.01 * abs(best.value)
            ):
                best = Slope(estimate, error, bend=gap / step)
            if abs(jump) > 1e3 * blur and (not kink or blur < kink.error):
                kink = Slope(estimate, blur, jump)
            is_exact = best.error <= 1e-9 * abs(best.value) or blur < 1e-10 * abs(jump)
            is_settled = best.error < 1e-4 * abs(best.value) and error > 4 * best.error and not kink
            if is_exact or is_settled or rounding > max(best.error, 1e-3 * steepness):
                break
            step /= self.shrink
        return kink if kink and best.error > abs(kink.jump) / 4 else best

    def truths(
        self,
        gradients: Sequence[np.ndarray | None],
        precision: str = "float64",
        rtol: float | None = None,
        update_error: float = 0.0,
        most_slopes: int = MOST_SLOPES,
    ) -> list[Truth]:
        """The true gradients, as far as is needed to judge these, which are in `precision`."""
        given, layout = self.layout.join(gradients), self.layout
        floor = max(FLOOR, NOISE_MARGIN * rounding_floor(precision, 1) * (rtol is None))
        rtol, extra = rtol or 0.0, update_error * abs(self.x)
        sizes = layout.largest(given)
        slack = floor * np.maximum(abs(given), np.minimum(sizes, 1)) + rtol * sizes + extra
        slopes, errors, jumps = self._search(given, slack, EPSILONS[precision], most_slopes)

        sizes, errors, kinks = layout.largest(abs(slopes) + abs(jumps)), SAFETY * errors, jumps != 0
        allowance, granted = errors + floor * sizes + extra, rtol * layout.largest(slopes)
        true = np.clip(np.nan_to_num(given), slopes - abs(jumps) / 2, slopes + abs(jumps) / 2)
        is_wrong = abs(given - true) > allowance + granted
        if kinks.sum() > 1:
            at = np.flatnonzero(kinks)
            sides = slopes[at] + np.outer([-0.5, 0.5], jumps[at])
            true[at] = self._together(at, given[at], true[at], sides, (allowance + granted)[at])
        if is_wrong.any():
            true[self._tangled(is_wrong, slopes, jumps, allowance)] = np.nan
        is_blurred = errors > np.maximum(abs(slopes), 1) / 2
        true[is_blurred & ~(is_wrong & np.isfinite(given))] = np.nan
        own_rounding = errors + floor * np.minimum(sizes, 1) + extra
        return layout.truths(Truth(true, allowance, own_rounding, granted, abs(jumps)), precision)

    def _search(
        self, given: np.ndarray, slack: np.ndarray, epsilon: float, most_slopes: int
    ) -> np.ndarray:
        """The slope, error and jump of each entry.

        A group of entries is tested at once, and is split only if it holds a kink or a wrong entry.
        """
        found, owners = np.full((3, len(given)), [[np.nan], [0], [0]]), self.layout.owners
        reaches, wrong = np.minimum(self.layout.largest(self.x) / self.scales, 1), Counter[int]()
        is_open = np.ones(len(self.layout.shapes), bool)
        pending = deque(self._groups(given))
        while pending and most_slopes and len(wrong) <= MOST_WRONG_ARRAYS:
            group = pending.popleft()
            if not len(group := group[is_open[owners[group]]]):
                continue
            most_slopes -= 1
            if len(group) > 1:
                found[:, group], is_smooth = self._test(group, given[group], slack[group])
                if np.isnan(found[0, group[0]]):
                    parts = np.array_split(group, 8)  # wrong entries come first, kinks last
                    pending.extendleft(parts[::-1]) if is_smooth else pending.extend(parts)
                continue
            (k,) = group
            slope, error, jump, bend = (
                np.array(self.slope(group, self.scales[group])) / self.scales[k]
            )
            error += 2 * epsilon * abs(bend) * reaches[k]  # the user has rounded the input
            found[:, k] = slope, error, jump
            allowed = abs(jump) / 2 + SAFETY * error + slack[k]
            if not np.isnan(slope) and not abs(given[k] - slope) <= allowed:
                wrong[owners[k]] += 1
                is_open[owners[k]] = wrong[owners[k]] < (FEW if len(wrong) <= 2 else 4)
        return found

    def _groups(self, given: np.ndarray) -> list[np.ndarray]:
        """Entries with slopes of a like size, so that none hides behind another; steepest first."""
        if len(given) <= FEW:
            return list(np.arange(len(given))[:, None])
        rises = np.fmax(abs(given) * self.scales, 1e4 * self.noise)
        levels = np.nan_to_num(np.floor(np.log10(rises) / -2)).clip(-200, 200)
        return [np.flatnonzero(levels == level) for level in np.unique(levels)]

    def _test(self, group: np.ndarray, given: np.ndarray, slack: np.ndarray) -> tuple[Array, bool]:
        """The group's slopes if they agree with the given ones, else NaN; and if it is smooth."""
        scales, count = self.scales[group], len(group)
        for _ in range(2):
            direction = scales * self._direction(count)
            slope, error, jump, _ = self.slope(group, direction)
            gap = slope - given @ direction
            steepness = max(abs(slope), largest(given * direction))
            is_smooth = not jump and error <= 1e-4 * steepness + 50 * self.shrink**3 * self.noise
            if not (is_smooth and abs(gap) <= SAFETY * error + (slack * scales).min() / 2):
                return [[np.nan], [0], [0]], is_smooth
        return [given + gap / count / direction, error / scales, np.zeros(count)], True

    def _tangled(
        self, suspects: np.ndarray, slopes: np.ndarray, jumps: np.ndarray, allowance: np.ndarray
    ) -> np.ndarray:
        """The suspects of each array, if they act otherwise when the other entries move too.

        So it is in a median of equal numbers. Their slopes, taken one by one, then prove nothing.
        """
        known, owners = np.flatnonzero(np.isfinite(slopes)), self.layout.owners
        tangled = np.zeros_like(suspects)
        for _ in range(4):
            direction = self.scales[known] * self.random.uniform(-1, 1, len(known))
            both = self.slope(known, direction)
            for array in np.unique(owners[suspects & ~tangled]):
                these = suspects & (owners == array)
                own = direction * these[known]
                rest = self.slope(known, direction - own)
                gap = both.value - rest.value - own @ slopes[known]
                gap = largest([gap, both.jump - rest.jump - abs(own) @ jumps[known]])
                slack = SAFETY * (both.error + rest.error) + abs(own) @ allowance[known]
                tangled |= these & (gap > slack)
        return tangled

    def _together(
        self,
        entries: np.ndarray,
        given: np.ndarray,
        nearest: np.ndarray,
        sides: np.ndarray,
        allowance: np.ndarray,
    ) -> np.ndarray:
        """`nearest` has the right slopes for these kinks, each on its own. But kinks may be tied.

        Moving equal entries alike keeps a tie, and the slope along that way has to be right too.
        """
        classes = np.unique(self.x[entries], return_inverse=True)[1]
        for weights in (1.0, self.random.uniform(0.5, 1, len(entries))[classes]):
            direction = np.full(len(entries), self.scales[entries].min()) * weights
            slope, error, jump, _ = self.slope(entries, direction)
            slack, gap = SAFETY * error + allowance @ direction, given @ direction - slope
            if largest(sides @ direction - [slope - jump / 2, slope + jump / 2]) <= slack:
                continue  # the slopes add up, as those of separate kinks do
            if not jump and abs(gap) > slack:
                return given - gap / direction.sum()
            # Of kinks that act on each other, only the two sides and their mean are known.
            is_known = min(abs(gap), abs(abs(gap) - abs(jump) / 2)) <= slack
            nearest = np.where(is_known & (abs(given - nearest) <= allowance), nearest, np.nan)
        return nearest
