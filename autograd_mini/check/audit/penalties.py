"""Holds the weight decay of a mini-batch against the penalty in a cost of the whole data set."""

from dataclasses import replace

import numpy as np

from .case import Case
from .costs import LOGARITHMS, Cost, is_square
from .replay import Replay, as_floats
from .rounds import Round
from .tape import REARRANGING, Step, stripped
from .truth import Graph

SLACK = 0.1  # the weights have moved between the two, and a bias column may be left out


def mismatched_decay(case: Case, cost: Cost) -> str | None:
    """A parameter that `case` shrinks by another amount than the penalty in `cost` calls for.

    A batch may carry the whole penalty, or its share of it.
    """
    round, steps = cost.round, cost.round.upstream(cost.outputs)
    graph = Graph(Replay(round, round.start_values), cost.outputs)
    cost.total(graph).backward()
    terms = [s for s in steps if s not in round.alone and (s.kind in LOGARITHMS or is_square(s))]
    if not terms:
        return None
    last = max(terms, key=lambda step: step.number)
    per_sample = np.abs(graph.gradient(last)).max() * (2 if is_square(last) else 1)
    share = _samples(case.round, case.forward) / _samples(round, steps)
    whole = Case(case.round, case.cost, replace(case.reading, decay=True))
    for name in round.groups.keys() & case.round.groups.keys():
        starts = {parameter.old for parameter in round.groups[name]}
        wanted = (
            sum(  # w · ∂penalty/∂w is the degree of a term times its part in the cost
                (1 if step.kind in ("abs", "norm") else 2)
                * np.sum(graph.gradient(step) * as_floats(step.value))
                for step in steps
                if (step.kind == "abs" or is_square(step)) and stripped(step.parents[0]) in starts
            )
            / (_weights(round, name) @ _weights(round, name) or 1)
            / per_sample
        )
        more, less = whole.givens[name], case.givens[name]
        weights = _weights(case.round, name)
        if more is not None and less is not None and weights.any():
            found = (more - less)[0] @ weights / (weights @ weights) / case.fit.rates[name]
            if not np.isclose(found, [wanted, wanted * share], SLACK, 1e-9).any():
                return name
    return None


def _weights(round: Round, name: str) -> np.ndarray:
    return np.concatenate([as_floats(p.old.value).ravel() for p in round.groups[name]])


def _samples(round: Round, forward: set[Step]) -> int:
    """In proportion to the samples: the size of all that the parameters are applied to."""
    readers = [s for s in forward if s.kind not in REARRANGING and s not in round.alone]
    return sum(s.size for s in readers if any(stripped(p) in round.starts for p in s.parents)) or 1
