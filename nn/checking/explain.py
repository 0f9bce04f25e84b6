"""Find the mistakes whose replay of the closed form gives the user's numbers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .evidence import Evidence
from .mistakes import SLIPS, Mistake

Explanation = tuple[Mistake, ...]


def explain(readings: list[Evidence]) -> tuple[Evidence, list[Explanation]]:
    """The reading that suits the numbers best, and all ties for the simplest explanation.

    If the numbers are right, the one explanation is empty. If nothing fits, there is none.
    """
    starts = [(evidence.first_difference(evidence.given), evidence) for evidence in readings]
    if right := [evidence for start, evidence in starts if start is None]:
        return right[0], [()]
    starts.sort(key=lambda pair: -pair[0])  # the readings under which the most is right
    searches = [(evidence, _search(evidence, start)) for start, evidence in starts]
    for _ in ("singles", "pairs"):
        found = [(evidence, ties) for evidence, search in searches if (ties := next(search))]
        if found:
            return found[0][0], _distinct([tie for _, ties in found for tie in ties])
    return starts[0][1], []


def _search(evidence: Evidence, start: int) -> Iterator[list[Explanation]]:
    """Yield the single mistakes that fit, and then the pairs. `start` is the first wrong array."""
    given, right = evidence.given, list(evidence.replay())
    # A mistake can amplify rounding, so allow more where the error is far beyond it.
    slack = 10 if evidence.first_difference(given, slack=1000) == start else 1

    def fitting(trials: list[Explanation]) -> list[Explanation]:
        fitted = [found for trial in trials if (found := _with_rate(evidence, trial))]
        near = [t for t in fitted if evidence.first_difference(given, *t, slack=slack) is None]
        return [t for t in near if evidence.first_difference(given, *t) is None] or near

    # One of the mistakes must show first in the first wrong array, and none can show earlier.
    shows_at = {m: evidence.first_difference(right, m) for m in _candidates(evidence)}
    firsts = [mistake for mistake, place in shows_at.items() if place == start]
    yield fitting([(mistake,) for mistake in firsts])

    pairs: dict[Any, Explanation] = {}
    for first in firsts:
        unexplained = evidence.first_difference(given, *_with_rate(evidence, (first,)) or [first])
        for second, place in shows_at.items():
            overlaps = second.slip is first.slip and (
                second == first or not (first.layer and second.layer)
            )
            if not overlaps and place is not None and start <= place <= (unexplained or 0):
                pairs[frozenset((first, second))] = first, second
    yield fitting(list(pairs.values()))


def _candidates(evidence: Evidence) -> Iterator[Mistake]:
    for slip in SLIPS:
        numbers = [at.number for at in evidence.layers if slip.where(at)]
        yield from (Mistake(slip, n) for n in ([*numbers, None] if numbers[1:] else numbers))


def _with_rate(evidence: Evidence, mistakes: Explanation) -> Explanation | None:
    """Fit the learning rate on the first array that depends on it, which it does linearly."""
    if not any(mistake.slip.needs_rate for mistake in mistakes):
        return mistakes
    still, moved = (evidence.replay(*(replace(m, rate=r) for m in mistakes)) for r in (0.0, 1.0))
    for theirs, start, end in zip(evidence.given, still, moved, strict=False):
        if theirs is not None and theirs.shape == start.shape and (change := end - start).any():
            rate = float(np.vdot(change, theirs - start) / np.vdot(change, change))
            # A rate that only scales the array would fit any wrong factor.
            cosine = np.vdot(change, start) / (np.linalg.norm(change) * np.linalg.norm(start))
            if abs(cosine) > 1 - 1e-6 or not 0 < rate < 100:
                return None
            return tuple(replace(mistake, rate=rate) for mistake in mistakes)
    return None


def _distinct(ties: list[Explanation]) -> list[Explanation]:
    """Drop the ties that fit a number if others need none, and "all layers" if one layer does."""
    ties = [tie for tie in ties if not any(mistake.slip.needs_rate for mistake in tie)] or ties

    def breadth(tie: Explanation) -> tuple[frozenset[str], int]:
        return frozenset(m.name for m in tie), sum(m.layer is None for m in tie)

    narrowest = dict(sorted(map(breadth, ties), key=lambda pair: -pair[1]))
    kept = [tie for tie in ties if breadth(tie) in narrowest.items()]
    return list({frozenset(map(repr, tie)): tie for tie in kept[::-1]}.values())[::-1]
