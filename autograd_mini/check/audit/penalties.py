"""Holds weight decay against a penalty, where one round's true gradient cannot settle that."""

from dataclasses import replace

import numpy as np

from ..precision import cosine
from .case import Case
from .costs import LOGARITHMS, Cost, is_penalty, is_square
from .optimizers import decay_terms
from .replay import Replay, as_floats
from .rounds import Round
from .tape import ADDING, REARRANGING, Step, descendants, in_order, stripped
from .truth import Graph

SLACK = 0.1  # the weights have moved between the two, and a bias column may be left out


def mismatched_decay(case: Case, cost: Cost) -> str | None:
    """A parameter that `case` shrinks by another amount than the penalty in `cost` calls for.

    A batch may carry the whole penalty, or its share of it. If `cost` is the penalty alone,
    any amount will do but none.
    """
    round, steps = cost.round, cost.round.upstream(cost.outputs)
    graph = Graph(Replay(round, round.start_values), cost.outputs)
    cost.total(graph).backward()
    per_sample = _weight_of_a_sample(graph, cost)
    own = _weight_of_a_sample(case.graphs[0], case.cost) if case.cost.is_reported else None
    scale = (per_sample or 1) / (own or 1)
    share = _samples(case.round, case.forward) / _samples(round, steps)
    whole = Case(
        case.round, replace(case.cost, has_penalty=True), replace(case.reading, decay=True)
    )
    bare = case
    if case.reading.decay:
        bare = Case(case.round, case.cost, replace(case.reading, decay=False))
    penalties = {step for step in steps - round.starts if is_penalty(round, step)}
    # Not the square in `norm(w)**2` a second time, nor that of an error such as `w * x - y`
    inner = penalties | {step for step in steps - round.starts if step.kind in ADDING}
    penalties -= descendants(steps.intersection(u for step in inner for u in step.users), steps)
    for name in round.groups.keys() & case.round.groups.keys():
        starts = {parameter.old for parameter in round.groups[name]}
        wanted = (
            sum(  # w · ∂penalty/∂w is the degree of a term times its part in the cost
                (1 if step.kind in ("abs", "norm") else 2)
                * np.sum(graph.gradient(step) * as_floats(step.value))
                for step in penalties
                if round.alone[step] in starts
            )
            / (_weights(round, name) @ _weights(round, name) or 1)
            / scale
        )
        more, less = whole.givens[name], bare.givens[name]
        weights = _weights(case.round, name)
        if more is not None and less is not None and weights.any():
            found = (more - less)[0] @ weights / (weights @ weights) / case.fit.rates[name]
            fits = np.isclose(found, [wanted, wanted * share], SLACK, 1e-9).any()
            if not (fits if per_sample else found > 1e-9 or not wanted):
                return name
    return None


def _weight_of_a_sample(graph: Graph, cost: Cost) -> float | None:
    """As 1 / n in a mean. None if the cost has no squares or logarithms of samples."""
    steps = cost.round.upstream(cost.outputs) - cost.round.alone.keys()
    terms = in_order(step for step in steps if step.kind in LOGARITHMS or is_square(step))
    return np.abs(graph.gradient(terms[-1])).max() * (1 + is_square(terms[-1])) if terms else None


def shrunk_apart(case: Case) -> str | None:
    """A parameter whose only fault may be the size of a decay that the optimizer never sees."""
    wrong = sorted(case.truths.keys() - case.fit.right) if case.cost.has_penalty else []
    for name in wrong:
        first = case.round.groups[name][0]
        intakes = [case.intakes[update] for update in first.updates]
        decays = [term for intake in intakes for term in intake.decays]
        if bent := [intake.step for intake in intakes if not intake.is_plain]:
            # A decay may also be an update of its own, as in `W -= rate * λ * W`.
            terms = decay_terms(case.round, case.forward).keys() - case.round.upstream(bent)
            decays += [term for term in terms if case.round.alone.get(term) is first.old]
        given = case.givens[name]
        if given is None or not decays or decays[0].size != len(given[0]):
            return None
        direction = np.ravel([replay(decays[0]) for replay in case.replays])
        both = np.stack([case.truths[name].ravel(), direction], 1)
        if not np.isfinite([*both.T, given.ravel()]).all():
            return None
        shares = np.linalg.lstsq(both, given.ravel())[0]
        if not (shares[0] > 0 and cosine(both @ shares, given.ravel()) > 1 - 1e-9):
            return None
    return next(iter(wrong), None)


def _weights(round: Round, name: str) -> np.ndarray:
    return np.concatenate([as_floats(p.old.value).ravel() for p in round.groups[name]])


def _samples(round: Round, forward: set[Step]) -> int:
    """In proportion to the samples: the size of all that the parameters are applied to."""
    readers = [s for s in forward if s.kind not in REARRANGING and s not in round.alone]
    return sum(s.size for s in readers if any(stripped(p) in round.starts for p in s.parents)) or 1
