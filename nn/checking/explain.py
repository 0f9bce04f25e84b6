"""Find the mistakes whose replay of the closed form gives the user's numbers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .evidence import Evidence
from .mistakes import SLIPS, Mistake

Explanation = tuple[Mistake, ...]
Search = tuple[Evidence, Iterator[list[Explanation]]]


def explain(
    readings: list[Evidence], of_other_costs: list[Evidence]
) -> tuple[Evidence, list[Explanation]]:
    """The reading that suits the numbers best, and all ties for the simplest explanation.

    If the numbers are right, the one explanation is empty. If nothing fits, there is none.
    It tries no mistake, one, another cost, two, and then another cost with mistakes. Each call of
    `_next_match` takes its searches one mistake further.
    """
    start, own = _searches(readings, 0)
    if found := _next_match(own) or _next_match(own):  # no mistake, or one
        return found
    other_start, others = _searches(of_other_costs, start)
    for searches in (others, own, others, others * (other_start > start)):
        if found := _next_match(searches):
            return found
    return own[0][0], []


def _searches(readings: list[Evidence], least: int) -> tuple[int, list[Search]]:
    """The readings under which the most is right come first. Also how far that goes."""
    starts = [(evidence.first_difference(evidence.given), evidence) for evidence in readings]
    starts.sort(key=lambda pair: -pair[0])
    searches = [(evidence, _search(evidence, k)) for k, evidence in starts if k >= least]
    return starts[0][0] if starts else 0, searches


def _next_match(searches: list[Search]) -> tuple[Evidence, list[Explanation]] | None:
    found = [(evidence, ties) for evidence, search in searches if (ties := next(search))]
    if not found:
        return None
    best = found[0][0]
    return best, _distinct(
        [t for e, ties in found if e.convention == best.convention for t in ties]
    )


def _search(evidence: Evidence, start: int) -> Iterator[list[Explanation]]:
    """Yield what fits with no mistake, with one, and with two. `start` is the first wrong array."""
    given, end = evidence.given, len(evidence.given)
    yield [()] * (start == end)
    right = list(evidence.replay())
    # A mistake can amplify rounding, so allow more where the error is far beyond it.
    # Not under another cost, though: there a mistake may only undo that cost's factor.
    is_far = evidence.first_difference(given, slack=1000) == start
    slack = 10 if is_far and evidence.convention[:2] == (1, 1) else 1

    def fitting(trials: list[Explanation]) -> list[Explanation]:
        fitted = [found for trial in trials if (found := _with_rate(evidence, trial))]
        near = [t for t in fitted if evidence.first_difference(given, *t, slack=slack) == end]
        return [t for t in near if evidence.first_difference(given, *t) == end] or near

    def first_visible_in(first: int, last: int) -> list[Mistake]:
        """The mistakes that, on their own, first change one of these arrays."""
        return [
            mistake
            for mistake in _candidates(evidence, last)
            if first <= evidence.first_difference(right[: last + 1], mistake) <= last
        ]

    firsts = first_visible_in(start, start)
    yield fitting([(mistake,) for mistake in firsts])

    pairs: dict[frozenset[Mistake], Explanation] = {}
    seconds = {start: firsts, end: []}  # by the place of the first array that is left unexplained
    for first in firsts:
        place = evidence.first_difference(given, *_with_rate(evidence, (first,)) or [first])
        if place not in seconds:
            seconds[place] = list(dict.fromkeys(firsts + first_visible_in(start, place)))
        for second in seconds[place]:
            if second.slip is not first.slip or (first.layer and second.layer and first != second):
                pairs[frozenset((first, second))] = first, second
    yield fitting(list(pairs.values()))


def _candidates(evidence: Evidence, place: int) -> Iterator[Mistake]:
    """Those in every layer, or near this array. One further up would have shown before."""
    before = [k for k in range(place - 3) if evidence.given[k] is not None]
    lowest, highest = (len(evidence.layers) - k // 3 for k in (place, max(before, default=0)))
    for slip in SLIPS:
        numbers = [layer.number for layer in evidence.layers if slip.where(layer)]
        yield from (Mistake(slip, n) for n in numbers if lowest <= n <= highest)
        yield from [Mistake(slip, None)] * (len(numbers) > 1)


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
