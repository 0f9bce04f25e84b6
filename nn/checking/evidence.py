"""Someone's gradients beside the closed form, and the ways in which correct code may differ."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autograd_mini.check.verdict import EPSILONS, NOISE_MARGIN, UNDERFLOW, largest

from ..closed_form import Layer, backward, forward
from ..network import Network
from .mistakes import SLIPS, Mistake


@dataclass
class Evidence:
    """All lists are in the order of `backward`: δ, ∂J/∂W and ∂J/∂b of the last layer first."""

    layers: list[Layer]
    given: list[Any]  # None where nothing was given
    epsilon: float
    floor: float  # the relative error that rounding leaves even where nothing cancels
    sizes: list[float]  # of the true gradients
    noises: list[float]  # how far simulated rounding moved them, with a margin
    digits: tuple[int, bool] | None = None  # if typed in: how many, and whether significant ones
    delta_scale: float = 1  # m, if the user keeps 1/m out of δ

    @classmethod
    def gather(
        cls, net: Network, X: Any, Y: Any, given: list[Any], precision: str, floor: float
    ) -> "Evidence":
        random, epsilon = np.random.default_rng(0), EPSILONS[precision]

        def rounded(array: np.ndarray) -> np.ndarray:
            error = random.uniform(-0.6, 0.6, array.shape)
            return array * (1 + epsilon * (error + 0.6 * np.sign(error)))  # never too small to show

        layers = forward(net, X, Y)
        true = list(backward(layers))
        runs = [backward(forward(net, X, Y, rounded)) for _ in range(3)]
        noises = [
            NOISE_MARGIN * max(largest(array - exact) for array in noisy) + UNDERFLOW[precision]
            for exact, *noisy in zip(true, *runs, strict=True)
        ]
        return cls(layers, given, epsilon, floor, list(map(largest, true)), noises)

    def replay(self, *mistakes: Mistake) -> Iterator[np.ndarray]:
        ordered = sorted(mistakes, key=lambda mistake: SLIPS.index(mistake.slip))

        def step(name: str, at: Layer, value: Any) -> Any:
            for mistake in ordered:
                if mistake.slip.step == name and mistake.is_at(at):
                    value = mistake.slip.wrong(at, value, *[mistake.rate] * mistake.slip.needs_rate)
            return value

        try:
            for k, array in enumerate(backward(self.layers, step)):
                yield array if k % 3 else array * self.delta_scale
        except ValueError:  # the shapes clash, so no program that ran has this pair of mistakes
            yield from itertools.repeat(np.empty(0))

    def allowance(self, k: int, ours: np.ndarray, slack: float = 1) -> Any:
        """How far the user's k-th array may be from `ours`, and still be the same."""
        scale = 1 if k % 3 else self.delta_scale
        size, own = self.sizes[k] * scale, largest(ours[np.isfinite(ours)])
        grown = max(1, own / size) if size > self.noises[k] * scale else 1
        rounding = slack * (self.floor * max(size, own) + self.noises[k] * scale * grown)
        return rounding + (0.51 * _last_digit(ours, *self.digits) if self.digits else 0)

    def first_difference(self, arrays: list[Any], *mistakes: Mistake, slack: float = 1) -> Any:
        """The place of the first given array that the replay does not match; None if all do."""
        for k, (theirs, ours) in enumerate(zip(arrays, self.replay(*mistakes), strict=False)):
            if self.given[k] is not None and not (
                theirs.shape == ours.shape
                and (abs(theirs - ours) <= self.allowance(k, ours, slack)).all()
            ):
                return k
        return None

    def readings(self) -> list["Evidence"]:
        """The conventions that correct code may follow: 1/m in δ or not, and ReLU's slope at 0."""
        variants, kinks = [self.layers], list(map(self._kinks, self.layers))
        for slope in (1, 0, 0.5) if any(kink.any() for kink in kinks) else ():
            pairs = zip(self.layers, kinks, strict=True)
            variants.append([replace(at, slope=np.where(k, slope, at.slope)) for at, k in pairs])
        has_deltas = any(delta is not None for delta in self.given[::3])
        scales = sorted({1, self.layers[0].m if has_deltas else 1})
        return [replace(self, layers=v, delta_scale=scale) for v in variants for scale in scales]

    def as_typed(self) -> "Evidence | None":
        """The same with allowance for the last digit, if all numbers have the same few digits."""
        numbers = np.concatenate([a.ravel()[:100] for a in self.given if a is not None])
        for digits in itertools.product(range(9), (False, True)):
            units = numbers / _last_digit(numbers, *digits)
            if (abs(units - np.rint(units)) < 1e-6).all():
                # Fewer than two digits are a matter of simple numbers, not of rounding.
                return replace(self, digits=digits) if digits[0] >= 2 else None
        return None

    def _kinks(self, at: Layer) -> np.ndarray:
        """The ReLU inputs that are 0, or that rounding could put on either side of it."""
        reach = 4 * self.epsilon * (abs(at.W) @ abs(at.A_in) + abs(at.b))
        return (abs(at.Z) <= reach) & (at.activation == "relu")


def _last_digit(array: np.ndarray, digits: int, are_significant: bool) -> Any:
    leading = np.floor(np.log10(abs(array) + 1e-290)) + 1 if are_significant else 0
    return 10.0 ** (leading - digits)
