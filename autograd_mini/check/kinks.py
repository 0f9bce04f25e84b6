"""At a kink, the right gradients are the mixtures of those right beside it.

Such a mixture lies between the lowest and the highest slope of each entry. It also differs from the
engine's gradient only in ways in which those beside it do: that is why tied maxima have to share.
"""

from collections.abc import Callable

import numpy as np

from .layout import Layout
from .precision import largest

NUDGE = 1e-12
MOST_ROUNDS = 150


class Kinks:
    """Gradients beside `x`, as jumps from `true`. Outside its domain, `gradient` gives NaN."""

    def __init__(
        self, gradient: Callable[[np.ndarray], np.ndarray], x: np.ndarray, layout: Layout
    ) -> None:
        self.gradient, self.x, self.layout = gradient, x, layout
        self.at_x = self.true = gradient(x)  # they differ only where kinks cancel
        self.random, sizes = np.random.default_rng(1), layout.largest(x)
        self.scales = np.where(x != 0, abs(x), sizes + (sizes == 0))
        self.low, self.high, self.bend, self.variety = np.zeros((4, len(x)))
        self.jumps: list[np.ndarray] = []
        self.basis: list[np.ndarray] = []  # of the jumps, and orthonormal

        step = self._random_step()
        ahead, behind = self._beside(step), self._beside(-step)
        self.was_on_kink = bool(ahead.any() or behind.any())
        self.cancel = self.was_on_kink and np.allclose(ahead, behind, 1e-6, 0)
        if self.cancel:  # as in relu(x) − relu(−x), whose slope at 0 is 1
            self.true = self.true + ahead
        elif self.was_on_kink:
            self.add(ahead, step)
            self.add(behind, -step)
            for _ in range(16):
                self.add(self._beside(step := self._random_step()), step)

    @property
    def width(self) -> np.ndarray:
        return self.high - self.low

    def _random_step(self) -> np.ndarray:
        return NUDGE * self.scales * self.random.uniform(-1, 1, len(self.x))

    def jump_to(self, gradient: np.ndarray) -> np.ndarray:
        sizes, jump = self.layout.largest(gradient), gradient - self.true
        is_jump = abs(jump) > 1e-9 * sizes + max(1e-13 * largest(sizes), 1e-50)
        return np.where(is_jump & np.isfinite(jump), jump, 0)

    def _beside(self, step: np.ndarray) -> np.ndarray:
        jump = self.jump_to(self.gradient(self.x + step))
        if jump.any():  # unlike a smooth change, a jump does not grow with the step
            jump *= abs(self.gradient(self.x + 1000 * step) - self.true) < 20 * abs(jump)
        return jump

    def add(self, jump: np.ndarray, step: np.ndarray | float = 0.0) -> np.ndarray:
        if jump.any():
            self.jumps.append(jump)
            gaps = np.minimum(abs(jump - self.low), abs(jump - self.high))
            self.variety += (jump != 0) & (gaps > 1e-6 * abs(jump))
            self.low, self.high = np.minimum(self.low, jump), np.maximum(self.high, jump)
            self.bend += jump * step
            rest = self._unspanned(self._unspanned(jump))
            if np.linalg.norm(rest) > 1e-6 * np.linalg.norm(jump):
                self.basis.append(rest / np.linalg.norm(rest))
        return jump

    def _unspanned(self, vector: np.ndarray) -> np.ndarray:
        return vector - sum((vector @ unit) * unit for unit in self.basis)

    def _reach(self, direction: np.ndarray) -> float:
        """The longest jump along `direction` that can be found, as a multiple of it."""
        step = NUDGE * largest(self.scales[direction != 0]) * direction / largest(direction)
        steps = [step, -step, *[step * np.sign(self.bend)] * bool(self.basis)]
        steps = [each + 1e-3 * self._random_step() for each in steps]  # so that no tie is left
        jumps = [self.add(self._beside(each), each) for each in steps]
        return max(jump @ direction for jump in jumps) / (direction @ direction)

    def nearest(self, given: np.ndarray, allowance: np.ndarray) -> np.ndarray:
        """The right gradient nearest to `given`. It is NaN where that could not be settled."""
        wanted = np.nan_to_num(given - self.true, posinf=0, neginf=0)
        if not (abs(wanted) > allowance).any():
            return self.true
        for _ in range(MOST_ROUNDS):
            excess = wanted - wanted.clip(self.low, self.high)
            width, excess = self.width, excess * (abs(excess) > allowance)
            if excess.any():
                self._reach(excess)
            if not (self.width > width + allowance)[excess != 0].any():
                break
        inside = wanted.clip(self.low, self.high)
        # With many kinks at one entry, the slopes that were seen need not be the extreme ones.
        unsure = (excess != 0) & (self.variety > 2) & (abs(excess) <= 2 * width)
        if excess.any() or not inside.any():
            return self.true + np.where(unsure, np.nan, inside)
        slack = np.linalg.norm(allowance[self.width > 0])
        for _ in range(MOST_ROUNDS):
            rest = self._unspanned(inside)
            if np.linalg.norm(rest) <= slack:
                self._reach(inside)
                furthest = max(jump @ inside for jump in self.jumps)
                if furthest >= 0.999 * inside @ inside - slack * np.linalg.norm(inside):
                    return self.true + inside
                break  # as for a norm at 0, whose slopes fill a ball, not a box
            if abs(self._reach(rest)) < 1e-3:  # `f` is smooth this way, and has another slope
                return self.true + inside - rest
        return self.true + np.where(self.width > 0, np.nan, 0)
