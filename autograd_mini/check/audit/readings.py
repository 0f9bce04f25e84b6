"""Tries the readings that a program leaves open, such as the slope of ReLU at 0."""

import itertools
from collections.abc import Iterator

import numpy as np

from .case import Case
from .costs import Cost
from .optimizers import clippings, decay_terms
from .replay import GUARD, Reading, as_floats
from .rounds import Round
from .tape import Step
from .truth import is_target


def best_reading(round: Round, cost: Cost) -> Case:
    cases: list[Case] = []
    for reading in _readings(round, cost):
        case = Case(round, cost, reading)
        if not cases and _is_clearly_scaled(case):
            return case  # each direction is exact, which no other reading could improve on
        if not case.is_far_off():
            case.measure_noise()
        if not reading.decay and not _only_shrinks(case, cases[0]):
            continue
        if case.is_right and all(row.status == "pass" for row in case.rows()):
            return case
        cases.append(case)
    # Of equals the last is the most lenient, under which a fix has the best chance to show.
    return max(reversed(cases), key=lambda case: len(case.fit.right))


def _is_clearly_scaled(case: Case) -> bool:
    if case.is_right or len(case.replays) < 2 or not case.is_off_by_factors:
        return False
    return all(abs(r / case.fit.rates[name] - 1) > 0.01 for name, r in case.wrong_rates.items())


def _readings(round: Round, cost: Cost) -> Iterator[Reading]:
    """The plain reading, and the others that could make a difference."""
    forward = round.upstream(cost.outputs)
    operands = {
        step: [arg.value if isinstance(arg, Step) else arg for arg in step.args]
        for step in (forward | round.needed) - round.starts
        if step.kind in ("add", "clip", "maximum", "minimum", "max", "min")
    }
    has_guards = any(
        isinstance(term, float | int)
        and (0 < abs(term) <= GUARD or (step.kind == "clip" and abs(term) >= 30))
        for step, terms in operands.items()
        for term in terms
    )
    has_ties = any(
        np.any(np.equal(terms[0], other))
        for step, terms in operands.items()
        if (step in forward and step.kind not in ("add", "max", "min"))
        or step.function in (max, min)
        for other in terms[1:]
    )
    may_decay = (round.updates or not cost.is_reported) and not cost.has_penalty
    choices = itertools.product(
        ("shared", "variable", "constant") if has_ties else ("shared",),
        (True, False) if has_guards else (True,),
        (True, False) if may_decay and decay_terms(round, forward) else (True,),
        (True, False) if round.updates and clippings(round, forward) else (True,),
        (True, False) if any(is_target(round, step) for step in forward) else (True,),
    )
    yield from (Reading(*choice) for choice in choices)


def _only_shrinks(without: Case, whole: Case) -> bool:
    for name, group in without.round.groups.items():
        less, more = without.givens[name], whole.givens[name]
        if less is not None and more is not None:
            weights = np.concatenate([as_floats(whole.replays[-1](p.old)).ravel() for p in group])
            if np.vdot(more[-1] - less[-1], weights) < -1e-7 * np.vdot(abs(more[-1]), abs(weights)):
                return False
    return True
