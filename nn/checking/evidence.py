"""Someone's gradients beside the closed form, and the ways in which correct code may differ."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autograd_mini.toolkit import (
    EPSILONS,
    NOISE_MARGIN,
    UNDERFLOW,
    Truth,
    largest,
    largest_finite,
    rounding_floor,
    update_error,
)

from ..network import Network
from .conventions import Convention, conventions
from .mistakes import Mistake
from .replay import Layer, Rounding, backward, forward

Arrays = Sequence[np.ndarray | None]
Digits = tuple[int, int]  # decimals, and significant ones
NO_LIMIT = 300


@dataclass
class Evidence:
    """Each list has δ, ∂J/∂W and ∂J/∂b of the last layer, then of the one before, and so on.

    So entry k belongs to layer `-1 - k // 3`, and `k % 3` tells which of the three it is.
    """

    layers: list[Layer]
    given: Arrays  # None where nothing was given
    convention: Convention
    epsilon: float
    floor: float  # the relative error that rounding leaves even where nothing cancels
    sizes: list[float]  # of the true gradients
    noises: list[np.ndarray]  # how far simulated rounding moved each entry, with a margin
    rtol: float = 0
    digits: Digits | None = None  # if the numbers were typed in
    pencil_errors: list[float] | None = None  # and then, from rounding at each step
    delta_scale: float = 1  # m, if the user keeps 1/m out of δ

    @classmethod
    def gather(
        cls,
        net: Network,
        X: np.ndarray,
        Y: np.ndarray,
        given: Arrays,
        precision: str,
        rtol: float | None,
    ) -> "Evidence":
        X, Y = net.prepared(X, Y)
        floor = rounding_floor(precision, max(*X.shape, *net.sizes))
        if rtol is not None:
            floor, precision = min(floor, rtol, rounding_floor("float64", 1)), "float64"
        random, epsilon = np.random.default_rng(0), EPSILONS[precision]

        def rounded(array: np.ndarray) -> np.ndarray:
            error = random.uniform(-0.6, 0.6, array.shape)
            return array * (1 + epsilon * (error + 0.6 * np.sign(error)))  # none rounds away

        layers = forward(net, X, Y, np.asarray)
        sizes = [largest(array) for array in backward(layers, lambda name, layer, value: value)]
        noises = [NOISE_MARGIN * e + UNDERFLOW[precision] for e in _errors(net, X, Y, rounded, 3)]
        if precision == "float32":  # the gradients may be (before − after) / rate
            places = [k for k, array in enumerate(given) if k % 3 and array is not None]
            weights = [getattr(layers[-1 - k // 3], "W" if k % 3 == 1 else "b") for k in places]
            error = update_error(weights, [np.asarray(given[k]) for k in places])
            for k, weight in zip(places, weights, strict=True):
                noises[k] += error * abs(weight)
        own = conventions(net, X.shape[1])[0]
        return cls(layers, given, own, epsilon, floor, sizes, noises, rtol or 0)

    def replay(self, *mistakes: Mistake) -> Iterator[np.ndarray]:
        ordered = sorted(mistakes, key=Mistake.rank) if mistakes[1:] else mistakes

        def step(name: str, layer: Layer, value: np.ndarray) -> np.ndarray:
            for mistake in ordered:
                if mistake.slip.step == name and mistake.is_in(layer):
                    rate = [mistake.rate] * mistake.slip.needs_rate
                    value = mistake.slip.wrong(layer, value, *rate)
            return value

        try:
            for k, array in enumerate(backward(self.layers, step, *self.convention[:2])):
                yield array if k % 3 else array * self.delta_scale
        except ValueError:  # the shapes clash, so no program that ran has this pair of mistakes
            yield from itertools.repeat(np.empty(0))

    def truth(self, k: int, ours: np.ndarray) -> Truth:
        """`ours` as the k-th array, and how far the user's may be from it."""
        scale, factor = 1 if k % 3 else self.delta_scale, max(self.convention.data_factor, 1)
        size, own, noise = self.sizes[k] * scale, largest_finite(ours), self.noises[k] * scale
        noise = noise * (max(1, own / size) if size > largest(noise) else factor)
        allowance, granted = self.floor * max(size, own) + largest(noise), self.rtol * own
        if not (self.digits and self.pencil_errors):
            return Truth(ours, allowance, noise, granted)
        # Up to 3 in the last digit passes. More is inconclusive, if rounding could explain it.
        unit = last_digit(ours, self.digits)
        error = 0.51 * unit + self.pencil_errors[k] * scale
        last = np.minimum(error, np.minimum(3 * unit, 0.2 * max(self.sizes) * scale * factor))
        given, granted = self.given[k], granted + last
        if given is None or given.shape != ours.shape or (abs(given - ours) > granted).any():
            allowance += error - last
        return Truth(ours, allowance, granted=granted)

    def first_difference(self, arrays: Arrays, *mistakes: Mistake, slack: float = 1) -> int:
        """The place of the first given array that the replay does not match, else their count."""
        for k, (theirs, ours) in enumerate(zip(arrays, self.replay(*mistakes), strict=False)):
            if theirs is not None and self.given[k] is not None:
                if theirs.shape != ours.shape:
                    return k
                if not (theirs == ours).all():
                    truth = self.truth(k, ours)
                    if not (abs(theirs - ours) <= slack * truth.allowance + truth.granted).all():
                        return k
        return len(arrays)

    def readings(self, costs: Sequence[Convention]) -> list["Evidence"]:
        """What correct code may do for these costs: 1/m in δ or not, and ReLU's slope at 0."""
        variants, kinks = [self.layers], list(map(self._kinks, self.layers))
        for slope in (1, 0, 0.5) if any(kink.any() for kink in kinks) else ():
            pairs = zip(self.layers, kinks, strict=True)
            variants.append([replace(x, slope=np.where(k, slope, x.slope)) for x, k in pairs])
        m = self.layers[0].m if any(delta is not None for delta in self.given[::3]) else 1
        return [
            replace(self, layers=layers, convention=cost, delta_scale=scale)
            for cost in costs
            for layers in variants
            for scale in sorted({1, m if cost.is_mean else 1})
        ]

    def as_rounded_by_hand(self, net: Network) -> "Evidence | None":
        """The same for work by pencil, if all the numbers have the same few digits."""
        digits = typed_digits([array for array in self.given if array is not None])
        if not digits:
            return None
        random, first = np.random.default_rng(0), self.layers[0]

        def rounded(array: np.ndarray) -> np.ndarray:
            unit = last_digit(array, digits)
            return array + unit * random.uniform(-0.5, 0.5, array.shape) * ~_is_whole(array / unit)

        errors = _errors(net, first.A_in, first.Y, rounded, 12, rounds_backward=True)
        return replace(self, digits=digits, pencil_errors=[2 * largest(e) for e in errors])

    def _kinks(self, layer: Layer) -> np.ndarray:
        """The ReLU inputs that are 0, or that rounding could put on either side of it."""
        reach = 4 * self.epsilon * (abs(layer.W) @ abs(layer.A_in) + abs(layer.b))
        return (abs(layer.Z) <= reach) & (layer.activation == "relu")


def _errors(
    net: Network, X: np.ndarray, Y: np.ndarray, rounded: Rounding, runs: int,
    rounds_backward: bool = False,
) -> list[np.ndarray]:  # fmt: skip
    """How far each entry of each array moves, at most, in so many runs with this rounding."""

    def run(rounded: Rounding) -> Iterator[np.ndarray]:
        later = rounded if rounds_backward else np.asarray
        return backward(forward(net, X, Y, rounded), lambda name, layer, value: later(value))

    arrays = zip(run(np.asarray), *[run(rounded) for _ in range(runs)], strict=True)
    return [abs(np.array(noisy) - exact).max(0) for exact, *noisy in arrays]


def typed_digits(arrays: Sequence[np.ndarray]) -> Digits | None:
    """Fewer than two digits are a matter of simple numbers, not of rounding."""
    numbers = np.concatenate([np.empty(0), *[array.ravel()[:100] for array in arrays]])

    def fewest(unit: Callable[[int], np.ndarray]) -> int:
        counts = (n for n in range(9) if _is_whole(numbers / unit(n)).all())
        return count if (count := next(counts, 0)) >= 2 else NO_LIMIT

    decimals = fewest(lambda n: last_digit(numbers, (n, NO_LIMIT)))
    significant = fewest(lambda n: last_digit(numbers, (NO_LIMIT, n)))
    return None if decimals == significant == NO_LIMIT else (decimals, significant)


def last_digit(array: np.ndarray, digits: Digits) -> np.ndarray:
    leading = np.floor(np.log10(abs(array) + 1e-290)) + 1
    return 10.0 ** np.maximum(-digits[0], leading - digits[1])


def _is_whole(array: np.ndarray) -> np.ndarray:
    return abs(array - np.rint(array)) < 1e-6
