"""Narrows a failure down to the statements between the last right values and a wrong update."""

import ast
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ...source import Site
from .case import Case
from .replay import plain
from .tape import Span, Step, ancestors

# How likely a step is to be the first wrong one, likeliest first.
READS_NEW_WEIGHTS, UNEXPLAINED, LOOKS_RIGHT, IN_OPTIMIZER = range(4)
IS_EXACT, FEEDS_RIGHT, UNRELATED = range(4, 7)

Mark = tuple[object, ...] | None


def find_suspects(case: Case) -> list[Site]:
    """All statements of the backward pass, likeliest first."""
    round = case.round
    forward = round.upstream(case.cost.outputs) - round.starts
    begun = min(user.number for start in round.starts for user in start.users if user in round.live)
    backward = ancestors([p.new for p in round.parameters], Span(first=begun))
    backward -= ancestors(case.forward, Span(first=begun))

    def sources(name: str) -> set[Step]:
        """What a parameter's gradient was computed from."""
        ends = [step for p in round.groups[name] for step in case.gradient_steps(p)]
        return ancestors(ends, backward) & backward

    wrong = {name: sources(name) for name in round.groups if name not in case.fit.right}
    blamed = set().union(*wrong.values())
    cleared = set().union(*(sources(name) for name in case.witnesses))
    values = {s: _at_each_point(case, s) for s in (blamed | cleared) & round.live if s.is_float}
    looks_right = ancestors(_like_a_gradient(case, values, _direction) & blamed, backward)
    is_factor, exact = case.is_off_by_factors, set[Step]()
    if is_factor:
        # A wrong factor can be undone on many lines, but not rightly on one that is exact as it is.
        # Programs that work with `target - output` carry every gradient with the other sign.
        by_sign = [_like_a_gradient(case, values, _summary, sign) for sign in (1, -1)]
        exact = ancestors(max(by_sign, key=lambda steps: len(steps & cleared)), backward)
    updating = ancestors([p.new for name in wrong for p in round.groups[name]], backward)
    updated = {p.new for p in round.parameters if p.updates}

    def rank(step: Step) -> int:
        if step in blamed and step not in updated and updated.intersection(step.parents):
            return READS_NEW_WEIGHTS
        if step in cleared or step not in updating:
            return FEEDS_RIGHT if step in updating else UNRELATED
        if step in exact:
            return IS_EXACT
        if step in looks_right or step in round.alone or not step.parents:
            return LOOKS_RIGHT
        return UNEXPLAINED if step in blamed else IN_OPTIMIZER

    shared = forward & round.needed
    first_output = min(s.number for s in case.cost.outputs) if shared else begun
    found: dict[ast.stmt, list[tuple[int, float, Step, Site]]] = defaultdict(list)
    for step in backward:
        if step.site:
            found[step.site.statement].append((rank(step), step.number, step, step.site))
        for parent in step.parents:  # `db = delta` leaves no step, so it counts as its reader
            is_wrong = parent in backward and rank(parent) == UNEXPLAINED
            for number, site in parent.aliases[-8:]:
                if is_wrong and not isinstance(site.node, ast.Call):
                    continue  # only handed on; but a helper's result may lack a factor
                is_cached = parent not in backward and isinstance(site.statement, ast.Return)
                is_fresh = not parent.parents and not isinstance(site.node, ast.Name)
                if max(begun, first_output) <= number < step.number and not (is_cached or is_fresh):
                    found[site.statement].append((rank(step), number + 0.5, step, site))
    for step in (parameter.new for parameter in round.parameters if not parameter.updates):
        for number, site in step.aliases:
            found[site.statement].append((rank(step), number + 0.5, step, site))
    in_forward = {step.site.statement for step in forward if step.site}

    def order(statement: ast.stmt) -> tuple[object, ...]:
        """A helper that also serves the forward pass or a right update is less likely; so is a
        statement that feeds only some of the wrong updates. Of the rest, the first to run."""
        best, when = min(entry[:2] for entry in found[statement])
        if best == LOOKS_RIGHT and not is_factor:  # the last right value may lack its slope
            when = -when
        steps = {entry[2] for entry in found[statement] if entry[0] == best}
        is_shared = best > READS_NEW_WEIGHTS and any(e[0] == FEEDS_RIGHT for e in found[statement])
        reach = sum(not steps.isdisjoint(steps_of) for steps_of in wrong.values())
        return statement in in_forward and best > READS_NEW_WEIGHTS, best, -reach, is_shared, when

    return [found[statement][0][3] for statement in sorted(found, key=order)]


def early_update(case: Case, site: Site) -> Step | None:
    """The update, if any, whose result the statement at `site` reads in the same round."""
    round = case.round
    updates = {
        u.new: u.total for u in round.updates if not any(u.new in v.path for v in round.updates)
    }
    readers = [s for s in round.needed if s.site and s.site.statement is site.statement]
    found = [
        updates[p] for step in readers if step not in updates for p in step.parents if p in updates
    ]
    return found[0] if found else None


def _like_a_gradient(
    case: Case, values: dict[Step, np.ndarray], mark: Callable[[np.ndarray], Mark], sign: int = 1
) -> set[Step]:
    """The steps whose value has the `mark` of some forward value's gradient."""
    steps = case.graphs[-1].tensors
    marks = {mark(sign * np.array([graph.gradient(s) for graph in case.graphs])) for s in steps}
    marks.discard(None)
    return {step for step, value in values.items() if mark(value) in marks}


def _at_each_point(case: Case, step: Step) -> np.ndarray:
    return np.concatenate([plain(replay(step)).ravel() for replay in case.replays])


def _summary(array: np.ndarray) -> Mark:
    """Equal for equal arrays, also if one is transposed."""
    if not 0 < (size := np.abs(array).sum()) < np.inf:
        return None
    return array.size, *(f"{x:.5g}" for x in (array.sum() / size + 2, size, np.square(array).sum()))


def _direction(array: np.ndarray) -> Mark:
    """Equal for arrays that are multiples of each other, as any two single numbers are."""
    if np.count_nonzero(array) < 2 or not 0 < (size := np.abs(array).max()) < np.inf:
        return None
    return _summary(array / np.copysign(size, array.sum()))
