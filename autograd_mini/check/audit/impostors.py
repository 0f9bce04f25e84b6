"""Values that are stepped as parameters are, round after round, and yet are not trained."""

from .assumed import standard_costs
from .costs import reported_costs
from .rounds import Round
from .tape import ACTIVATING, Span, ancestors, descendants
from .updates import Parameter


def untrained(round: Round) -> list[Parameter]:
    if _has_no_data(round):
        return round.parameters
    arrays = [parameter for parameter in round.parameters if parameter.old.size > 1]
    states = [parameter for parameter in arrays if _is_state(round, parameter)]
    return states if len(states) < len(arrays) else []


def _is_state(round: Round, parameter: Parameter) -> bool:
    """Whether it only ever meets its like, entry by entry: a running mean, or a momentum."""
    steps = descendants([parameter.old], round.needed) - {parameter.old}
    return all(s.shape == parameter.old.shape and s.kind not in {"dot", *ACTIVATING} for s in steps)


def _has_no_data(round: Round) -> bool:
    """Whether values change by themselves, with no data: as in `X[i] -= X[i].mean()`, or in a line
    search. A function that is minimised for its own sake does too, but has a cost without data."""
    sources = ancestors(round.inputs(round.needed), Span())
    if any(step.size > 1 for step in sources):
        return False
    costs = [round.inputs(round.upstream(cost.outputs)) for cost in reported_costs(round)]
    arrays = [{step for step in steps if step.size > 1} for steps in costs]
    data = {
        parent
        for steps in arrays
        for step in steps
        for parent in step.parents
        if step.kind == "array"
    }
    is_partial = not any(update.is_whole for update in round.updates)
    return (
        all(arrays)
        and data.isdisjoint(sources)
        and (is_partial or bool(costs))
        and not (is_partial and standard_costs(round))
    )
