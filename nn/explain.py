"""Find the mistakes whose replay of the closed form gives the user's numbers."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autograd_mini.check.verdict import largest

from .closed_form import Layer, backward
from .mistakes import SLIPS, Slip
from .notation import LEFT_SIDES, filled, template


@dataclass(frozen=True)
class Mistake:
    """A slip in one layer (counted from 1), or in all that it can occur in (`layer` is None)."""

    slip: Slip
    layer: int | None
    rate: float = 0.0

    @property
    def name(self) -> str:
        return self.slip.name

    def __repr__(self) -> str:
        return f"{self.name} in {f'layer {self.layer}' if self.layer else 'all layers'}"

    def is_at(self, at: Layer) -> bool:
        return self.layer in (None, at.number) and self.slip.where(at)

    def formulas(self, layers: list[Layer]) -> str:
        slip, at = self.slip, next(at for at in layers if self.is_at(at))
        left, right = LEFT_SIDES[slip.step], template(slip.step, at)
        wrong = slip.formula.replace("{right}", right)
        remark = f"η ≈ {self.rate:.3g}" if slip.needs_rate else slip.remark
        lines = f"\n  yours: {left} = {wrong}\n  right: {left} = {right}"
        return f"{self!r}{f' ({remark})' if remark else ''}{filled(lines, self.layer)}"


@dataclass
class Evidence:
    """The user's arrays, in the order of `backward`, with None for those not given."""

    layers: list[Layer]
    given: list[np.ndarray | None]
    tolerances: list[float]  # relative to an array's largest entry
    resolutions: list[Any]  # what typing the numbers with few digits may have changed
    delta_scale: float = 1  # m, if the user keeps 1/m out of δ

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

    def agree(self, k: int, theirs: Any, ours: np.ndarray, slack: float = 1) -> bool:
        if theirs.shape != ours.shape:
            return False
        allowance = slack * self.tolerances[k] * largest(ours) + self.resolutions[k]
        return bool((abs(theirs - ours) <= allowance).all())

    def first_difference(
        self, arrays: list[Any], *mistakes: Mistake, slack: float = 1
    ) -> int | None:
        for k, (theirs, ours) in enumerate(zip(arrays, self.replay(*mistakes), strict=False)):
            if self.given[k] is not None and not self.agree(k, theirs, ours, slack):
                return k
        return None

    def candidates(self) -> list[Mistake]:
        found = []
        for slip in SLIPS:
            numbers = [at.number for at in self.layers if slip.where(at)]
            found += [
                Mistake(slip, n, rate=1.0) for n in (numbers + [None] if numbers[1:] else numbers)
            ]
        return found

    def with_rate(self, mistakes: tuple[Mistake, ...]) -> tuple[Mistake, ...] | None:
        """Fit the learning rate on the first array that depends on it, which it does linearly."""
        if not any(mistake.slip.needs_rate for mistake in mistakes):
            return mistakes
        still, moved = (self.replay(*(replace(m, rate=r) for m in mistakes)) for r in (0.0, 1.0))
        for theirs, start, end in zip(self.given, still, moved, strict=False):
            if theirs is not None and theirs.shape == start.shape and (change := end - start).any():
                rate = float(np.vdot(change, theirs - start) / np.vdot(change, change))
                is_evidence = np.count_nonzero(change) > 1 and 0 < rate < 100
                return tuple(replace(m, rate=rate) for m in mistakes) if is_evidence else None
        return None


@np.errstate(all="ignore")
def explain(readings: list[Evidence]) -> tuple[Evidence, list[tuple[Mistake, ...]]]:
    """The reading of the numbers that the fewest mistakes explain, and all ties for that."""
    searches = [_search(evidence) for evidence in readings]
    for _ in range(2):
        found = [
            (evidence, next(search)) for evidence, search in zip(readings, searches, strict=True)
        ]
        if ties := [explanation for _, explanations in found for explanation in explanations]:
            return next(evidence for evidence, explanations in found if explanations), _distinct(
                ties
            )
    return readings[0], []


def _search(evidence: Evidence) -> Iterator[list[tuple[Mistake, ...]]]:
    """Yield the single mistakes that fit, and then the pairs."""
    given, right = evidence.given, list(evidence.replay())
    start = evidence.first_difference(given)

    def fitting(trials: list[tuple[Mistake, ...]]) -> list[tuple[Mistake, ...]]:
        fitted = [found for trial in trials if (found := evidence.with_rate(trial))]
        # A mistake can amplify rounding, so if nothing fits exactly, look again with more slack.
        near = [
            trial
            for trial in fitted
            if evidence.first_difference(given, *trial, slack=slack) is None
        ]
        return [trial for trial in near if evidence.first_difference(given, *trial) is None] or near

    slack = 10 if evidence.first_difference(given, slack=1000) == start else 1
    # One of the mistakes must show first in the first wrong array, and none can show earlier.
    shows_at = {m: evidence.first_difference(right, m) for m in evidence.candidates()}
    firsts = [mistake for mistake, k in shows_at.items() if k == start and k is not None]
    yield fitting([(mistake,) for mistake in firsts])

    pairs = []
    for first in firsts:
        (fitted,) = evidence.with_rate((first,)) or (first,)
        unexplained = evidence.first_difference(given, fitted)
        for second, k in shows_at.items():
            is_other = second.slip is not first.slip or None not in (first.layer, second.layer)
            if is_other and second != first and k is not None and start <= k <= (unexplained or 0):
                pairs += (
                    [(first, second)]
                    if k > start
                    or firsts.index(first) < firsts.index(second)
                    or unexplained != start
                    else []
                )
    yield fitting(pairs)


def _distinct(ties: list[tuple[Mistake, ...]]) -> list[tuple[Mistake, ...]]:
    """One explanation for each set of names: a fitted number last, and one layer before all."""
    plain = [tie for tie in ties if not any(mistake.slip.needs_rate for mistake in tie)]
    by_names: dict[Any, list[tuple[Mistake, ...]]] = {}
    for tie in plain or ties:
        by_names.setdefault(frozenset(mistake.name for mistake in tie), []).append(tie)
    chosen = {}
    for group in by_names.values():
        fewest = min(sum(mistake.layer is None for mistake in tie) for tie in group)
        for tie in group:
            if sum(mistake.layer is None for mistake in tie) == fewest:
                chosen.setdefault(frozenset(map(repr, tie)), tie)
    return list(chosen.values())
