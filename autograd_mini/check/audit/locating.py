"""Narrows a failure down to the statements between the last right values and a wrong update."""

import ast
import copy
import math
from collections import defaultdict

import numpy as np

from ...source import Site
from .case import Case
from .landmarks import Landmarks, rounded
from .replay import as_floats
from .rounds import Round
from .tape import REARRANGING, Span, Step, ancestors, descendants, filled, in_order, recorded

# How likely a step is to be the first wrong one, likeliest first.
READS_NEW_WEIGHTS, FIRST_WRONG, LAST_RIGHT, FOLLOWS_WRONG, IN_OPTIMIZER = range(5)
LOOKS_RIGHT, IS_EXACT, FEEDS_RIGHT, UNRELATED = range(5, 9)


def find_suspects(case: Case, landmarks: Landmarks) -> list[Site]:
    """All statements of the backward pass, likeliest first."""
    round = case.round
    forward = round.upstream(case.cost.outputs)
    span = Span(first=round.begun)
    backward = ancestors([p.new for p in round.parameters], span) - ancestors(forward, span)

    def sources(name: str, within: set[Step]) -> set[Step]:
        """What a parameter's gradient was computed from."""
        steps = [step for p in round.groups[name] for step in case.gradient_steps(p)]
        return ancestors(steps, within) & backward

    wrong = {name: sources(name, backward) for name in round.groups if name not in case.fit.right}
    blamed = set().union(*wrong.values())
    values, looks_right = landmarks.values, ancestors(landmarks.true & blamed, backward)
    effective = backward - {step for step in values if not as_floats(values[step][-1]).any()}
    cleared = set().union(*(sources(name, effective) for name in case.confirmed))
    first_wrong = _first_wrong(blamed - looks_right - cleared, landmarks)
    statements = {step.statement for step in first_wrong if step.site}
    within = ancestors(first_wrong, {step for step in blamed if step.statement in statements})
    last_right = looks_right & landmarks.carrying & {p for step in within for p in step.parents}
    handed_on = {user for user in looks_right if user.kind in REARRANGING}
    last_right = ancestors(last_right, handed_on)  # each copy of it could have had the missing step
    last_right |= landmarks.carrying & {p for s in last_right & handed_on for p in s.parents}
    is_factor, exact = case.is_off_by_factors, set[Step]()
    if is_factor:
        # A wrong factor can be undone on many lines, but not rightly on one that is exact as it is.
        # Programs that work with `target - output` carry every gradient with the other sign.
        by_factor = [
            {step for step, factors in landmarks.factors.items() if rounded(factor) in factors}
            for factor in dict.fromkeys((1, -1, case.fit.factor, -case.fit.factor))
        ]
        exact = ancestors(max(by_factor, key=lambda steps: len(steps & cleared)), backward)
    else:  # terms that each have the right direction, but not one factor, add up to a wrong one
        first_wrong |= landmarks.rescaled & ancestors(first_wrong, backward) - cleared
    ends = {step for name in wrong for p in round.groups[name] for step in case.gradient_steps(p)}
    updating = ancestors([p.new for name in wrong for p in round.groups[name]], backward)
    early = {step for step in blamed if _update_seen(round, step)}

    def rank(step: Step) -> int:
        if step in early:
            return READS_NEW_WEIGHTS
        if step in case.forward:  # computed once more
            return UNRELATED
        if step in cleared or step not in updating:
            return FEEDS_RIGHT if step in updating else UNRELATED
        if _only_returns(step):
            return LOOKS_RIGHT
        if step in exact:
            return IS_EXACT
        if step in round.alone or step not in round.live:
            return LAST_RIGHT if is_factor else LOOKS_RIGHT
        if step in looks_right and step not in first_wrong:
            return LAST_RIGHT if is_factor or step in last_right or step in ends else LOOKS_RIGHT
        if step in first_wrong:
            return FIRST_WRONG
        return FOLLOWS_WRONG if step in blamed else IN_OPTIMIZER

    found: dict[ast.stmt, list[tuple[int, int, Step, Site]]] = defaultdict(list)
    for step in backward:
        if step.site:
            found[step.site.statement].append((rank(step), step.number, step, step.site))
    in_forward = {step.site.statement for step in forward - round.starts if step.site}

    def order(statement: ast.stmt) -> tuple[object, ...]:
        """A helper that also serves the forward pass or a right update is less likely; so is a
        statement that feeds only some of the wrong updates. Of the rest, the first to run."""
        best, when = min(entry[:2] for entry in found[statement])
        if best in (LAST_RIGHT, LOOKS_RIGHT) and not is_factor:
            when = -when  # the last right value may lack its slope
        steps = {entry[2] for entry in found[statement]}
        is_shared = best > READS_NEW_WEIGHTS and any(
            e[0] in (FEEDS_RIGHT, LOOKS_RIGHT)
            for e in found[statement]
            if e[2] not in landmarks.carrying and e[2] in round.live and e[2] not in round.alone
        )
        reach = sum(not steps.isdisjoint(steps_of) for steps_of in wrong.values())
        if reach < len(wrong) and best in (FIRST_WRONG, LAST_RIGHT):
            best = FOLLOWS_WRONG
        return statement in in_forward and best > READS_NEW_WEIGHTS, best, -reach, is_shared, when

    keys = {statement: order(statement) for statement in found}
    ranked = sorted(found, key=keys.__getitem__)
    # A missing slope makes the next value the first wrong one, so the last right one comes second.
    last = [statement for statement in ranked[2:] if keys[statement][:2] == (False, LAST_RIGHT)]
    if last and keys[ranked[1]][1] == FIRST_WRONG:
        ranked.insert(1, ranked.pop(ranked.index(last[0])))
    return [found[statement][0][3] for statement in ranked]


def _only_returns(step: Step) -> bool:
    """Whether it is a bare `return x`. The line that computed x is likelier."""
    is_copy = step.function is copy.copy and step.parents[0].scope is step.scope
    return is_copy and isinstance(step.statement, ast.Return)


def _first_wrong(unexplained: set[Step], landmarks: Landmarks) -> set[Step]:
    """The steps at which a true gradient turns into something else, and the slopes they use."""
    carrying = unexplained & landmarks.carrying
    tainted: set[Step] = set()  # by an earlier statement
    for step in in_order(carrying):
        parents = carrying.intersection(step.parents)
        if any(p in tainted or p.statement is not step.statement for p in parents):
            tainted.add(step)
    return ancestors(carrying - tainted, unexplained - carrying) or unexplained


def find_aliases(case: Case) -> set[Site]:
    """Statements of the backward pass that hand a value on, as `db = delta`, but leave no step."""
    round = case.round
    steps = round.needed - round.starts
    reads = [(parent, float(step.number)) for step in steps for parent in step.parents]
    reads += [(p.new, math.inf) for p in round.parameters if not p.updates]
    begun = min((s.number for s in steps - case.forward if s not in round.alone), default=0)
    first = min(begun, max(step.number for step in case.forward & round.needed or round.starts))
    found = {site for step, until in reads for when, site in step.aliases if first <= when < until}
    passed = {site for start in round.starts for _, site in start.aliases if is_argument(site)}
    return found - passed


def is_argument(site: Site) -> bool:
    call = getattr(site.statement, "value", None)
    return isinstance(call, ast.Call) and site.node in call.args


def slope_helpers(case: Case, landmarks: Landmarks) -> set[ast.stmt]:
    """The statements of functions such as `a * (1 - a)`, which read no gradient and no data."""
    live, steps = case.round.live, [(s.site, s) for s in case.round.needed if s.site]
    others = {
        site.scope
        for site, step in steps
        if step in landmarks.carrying or not live.issuperset(step.parents)
    }
    return {site.statement for site, _ in steps if site.scope not in others}


def early_update(case: Case, site: Site) -> Step | None:
    """The update, if any, whose result the statement at `site` reads in the same round."""
    readers = [step for step in in_order(case.round.needed) if step.statement is site.statement]
    return next(filter(None, (_update_seen(case.round, step) for step in readers)), None)


def reads_new_weights(case: Case) -> set[Step]:
    """The steps that come of multiplying by weights which have been updated."""
    round = case.round
    products = [step for step in round.needed - case.forward if step.kind in ("dot", "multiply")]
    of_two = [step for step in products if len(round.live.intersection(step.parents)) == 2]
    readers = [step for step in of_two if _update_seen(round, step)]
    return descendants(readers, round.needed)


def _update_seen(round: Round, step: Step) -> Step | None:
    """The update whose result `step` calculates with. To index or to move it is not yet that."""
    if step.kind in ("getitem", "setitem", "transpose") or step in round.written:
        return None
    for part in step.parents:
        whole, reads = part, list[Step]()
        while (
            whole.kind in ("getitem", "transpose") and whole.parents and whole not in round.written
        ):
            reads.insert(0, whole)
            whole = whole.parents[0]
        if whole not in round.written:
            continue
        parameter, update = round.written[whole]
        before = parameter.old.value
        for read in reads if whole.shape == parameter.old.shape else ():
            before = read.function(before, *filled(read.args[1:], recorded))  # type: ignore[misc]
        is_own = any(step is other.total for other in parameter.updates)
        if not is_own and not np.array_equal(before, part.value):
            return update.total
    return None
