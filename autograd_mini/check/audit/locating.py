"""Narrows a failure down to the statements between the last right values and a wrong update."""

import ast
import math
from collections import defaultdict

from ...source import Site
from .case import Case
from .landmarks import Landmarks
from .tape import Span, Step, ancestors, in_order

# How likely a step is to be the first wrong one, likeliest first.
READS_NEW_WEIGHTS, UNEXPLAINED, LAST_RIGHT, IN_OPTIMIZER = range(4)
LOOKS_RIGHT, IS_EXACT, FEEDS_RIGHT, UNRELATED = range(4, 8)


def find_suspects(case: Case, landmarks: Landmarks) -> list[Site]:
    """All statements of the backward pass, likeliest first."""
    round = case.round
    forward = round.upstream(case.cost.outputs) - round.starts
    begun = min(user.number for start in round.starts for user in start.users if user in round.live)
    backward = ancestors([p.new for p in round.parameters], Span(first=begun))
    backward -= ancestors(case.forward, Span(first=begun))

    def sources(name: str) -> set[Step]:
        """What a parameter's gradient was computed from."""
        steps = [step for p in round.groups[name] for step in case.gradient_steps(p)]
        return ancestors(steps, backward) & backward

    wrong = {name: sources(name) for name in round.groups if name not in case.fit.right}
    blamed = set().union(*wrong.values())
    cleared = set().union(*(sources(name) for name in case.witnesses))
    values, looks_right = landmarks.values, ancestors(landmarks.true & blamed, backward)
    last_right = looks_right & {parent for step in blamed - looks_right for parent in step.parents}
    is_factor, exact = case.is_off_by_factors, set[Step]()
    if is_factor:
        # A wrong factor can be undone on many lines, but not rightly on one that is exact as it is.
        # Programs that work with `target - output` carry every gradient with the other sign.
        by_factor = [
            {step for step in values if landmarks.has_value(values[step], factor)}
            for factor in dict.fromkeys((1, -1, case.fit.factor, -case.fit.factor))
        ]
        exact = ancestors(max(by_factor, key=lambda steps: len(steps & cleared)), backward)
    ends = {step for name in wrong for p in round.groups[name] for step in case.gradient_steps(p)}
    updating = ancestors([p.new for name in wrong for p in round.groups[name]], backward)
    updated = {p.new for p in round.parameters if p.updates}

    def rank(step: Step) -> int:
        if step in blamed and step not in updated and updated.intersection(step.parents):
            return READS_NEW_WEIGHTS
        if step in cleared or step not in updating:
            return FEEDS_RIGHT if step in updating else UNRELATED
        if step in exact:
            return IS_EXACT
        if step in round.alone or step not in round.live:
            return LAST_RIGHT if is_factor else LOOKS_RIGHT
        if step in looks_right:
            return LAST_RIGHT if is_factor or step in last_right or step in ends else LOOKS_RIGHT
        return UNEXPLAINED if step in blamed else IN_OPTIMIZER

    found: dict[ast.stmt, list[tuple[int, int, Step, Site]]] = defaultdict(list)
    for step in backward:
        if step.site:
            found[step.site.statement].append((rank(step), step.number, step, step.site))
    in_forward = {step.site.statement for step in forward if step.site}

    def order(statement: ast.stmt) -> tuple[object, ...]:
        """A helper that also serves the forward pass or a right update is less likely; so is a
        statement that feeds only some of the wrong updates. Of the rest, the first to run."""
        best, when = min(entry[:2] for entry in found[statement])
        if (
            best in (LAST_RIGHT, LOOKS_RIGHT) and not is_factor
        ):  # the last right value may lack its slope
            when = -when
        steps = {entry[2] for entry in found[statement]}
        is_shared = best > READS_NEW_WEIGHTS and any(e[0] == FEEDS_RIGHT for e in found[statement])
        reach = sum(not steps.isdisjoint(steps_of) for steps_of in wrong.values())
        if reach < len(wrong) and best in (UNEXPLAINED, LAST_RIGHT):
            best += 2
        return statement in in_forward and best > READS_NEW_WEIGHTS, best, -reach, is_shared, when

    return [found[statement][0][3] for statement in sorted(found, key=order)]


def find_aliases(case: Case, suspects: list[Site]) -> list[Site]:
    """Statements that hand a value to the suspects, as `db = delta` does, but leave no step."""
    statements, round = {site.statement for site in suspects}, case.round
    steps = [s for s in in_order(round.needed) if s.site and s.site.statement in statements]
    reads = [(parent, float(step.number)) for step in steps for parent in step.parents]
    reads += [(p.new, math.inf) for p in round.parameters if not p.updates]
    begun = min(
        (s.number for s in steps if s not in case.forward and s not in round.alone), default=0
    )
    last_forward = max(step.number for step in case.forward & round.needed or round.starts)
    first = min(begun, last_forward)
    return [site for step, until in reads for when, site in step.aliases if first <= when < until]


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
