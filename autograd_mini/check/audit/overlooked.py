"""Looks, across two rounds, for parameters that no update accounts for."""

import ast
from string import digits

from ...source import Site
from .case import Case
from .costs import reported_costs
from .optimizers import stated_rate
from .rounds import group_name
from .tape import (
    ADDING,
    RATE_WORDS,
    REARRANGING,
    Span,
    Step,
    ancestors,
    descendants,
    in_order,
    stripped,
)
from .updates import Parameter, Update

DOT_BY_HAND = ("multiply", "dot", "negative", "sum")  # a sum of products is a dot product by hand


def overwritten(first: Case, later: Case) -> Step | None:
    """A value that is read as a parameter is, and changes between rounds, but by no update."""
    forward = first.round.upstream(first.cost.outputs)
    made = descendants(first.round.needed - forward, first.round.live) - later.round.live
    used, earlier = later.forward & later.round.needed, set(map(stripped, _factors(first)))
    statements = {step.site.statement for step in forward - first.round.starts if step.site}
    sites = [site for site in map(update_site, first.round.parameters) if site]
    scopes, updating = {site.scope for site in sites}, {site.statement for site in sites}
    reported = {
        s for cost in reported_costs(later.round) for s in later.round.upstream(cost.outputs)
    }
    readings = [s for s in reported - later.round.starts if s.kind != "setitem"]  # not a history
    arrays = {parent for step in readings for parent in step.parents if parent.size > 1}
    for step in in_order((_factors(later) | arrays) - later.round.live):
        readers, whole = used.intersection(step.users), stripped(step)
        if step in made and (readers or step in arrays):
            while step.statement in statements and made & set(step.parents):
                step = next(parent for parent in step.parents if parent in made)
            if step not in first.round.needed:  # as the velocity is, which Nesterov's method adds
                return step
        elif whole.kind in ADDING and earlier.intersection(whole.parents[:1]):
            is_bias = any(reader.kind == "add" for reader in readers)
            if (is_bias or whole.statement in updating) and whole.scope in scopes:
                return whole  # stepped, but by nothing that it affects
    return None


def stepped_aside(case: Case, elsewhere: set[Step]) -> Step | None:
    """A weight that is no parameter, and yet is stepped: as or beside the parameters, or last.

    `elsewhere` are the parameters of the other rounds.
    """
    done, factors = max(step.number for step in case.cost.outputs), _factors(case)
    sites, read = {update.total.site for update in case.round.updates}, case.forward | factors
    scopes = {site.scope for site in sites if site}
    forward_sites = {step.site for step in case.forward}  # a residual layer also adds to its input
    before = ancestors(case.forward, Span())
    for step in in_order(before - case.round.live - elsewhere):
        readers = read.intersection(step.users) if step in factors else ()
        is_weight = any(reader.kind in ("add", "multiply", "dot", "negative") for reader in readers)
        is_factor = is_weight or any(
            u.kind in ("multiply", "dot") and u in before for u in step.users
        )
        for user in step.users if type(step.snapshot) is not int else ():
            is_step = user.kind in ADDING and user.shape == step.shape
            is_alike = user.site in sites and step.size > 1 and user.parents[0] is step
            is_last = is_weight and user.name and not user.users
            is_near = user.scope in scopes and user.site not in forward_sites
            is_beside = is_factor and is_near and _replaces(user, step)
            if is_step and user.number > done and (is_alike or is_last or is_beside):
                return user
    return None


def _replaces(new: Step, old: Step) -> bool:
    """Whether its statement reads `x += …` or `x = x + …`, with `old` for x."""
    statement = new.statement
    if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.BinOp):
        is_update = ast.unparse(statement.targets[0]) == ast.unparse(statement.value.left)
    else:
        is_update = isinstance(statement, ast.AugAssign)
    return is_update and new.args[0] is old


def unapplied(case: Case) -> Step | None:
    """A variable that is computed with the learning rate, and yet is no update and goes nowhere."""
    round, rates = case.round, set()
    for update in round.updates:
        steps = ancestors([update.change], Span(without=case.forward | round.starts))
        own = [s for s in steps if s.statement is update.total.statement]
        rates |= {p for s in own for p in s.parents if p not in round.live and not p.shape}
    rates = {rate for rate in rates if rate.name and case.forward.isdisjoint(rate.users)}
    results = descendants([parameter.new for parameter in round.parameters], Span())
    ends = descendants(rates, Span(without=results)) & round.live
    costs = [cost for cost in reported_costs(round) if cost.is_named]  # whose λ looks like a rate
    ends -= round.upstream([step for cost in costs for step in cost.outputs])
    return next((step for step in in_order(ends) if step.name and not step.users), None)


def without_rate(case: Case) -> tuple[Update, str] | None:
    """Behind an optimizer sizes are not compared. But if some updates name a rate, all must."""
    round, rates = case.round, dict[Update, str | None]()
    if all(intake.is_plain for intake in case.intakes.values()):
        return None
    for update in (update for update in round.updates if case.intakes[update].sign):
        steps = round.upstream([update.change]) - case.forward
        inputs = {p for step in round.inputs(steps) for p in (step, *step.parents) if not p.shape}
        named = [step.name for step in in_order(inputs) if RATE_WORDS.search(step.name)]
        ends = update.change, case.intakes[update].step
        is_scaled = any(stated_rate(round, case.forward, step) for step in ends)
        rates[update] = named[-1] if named else "" if is_scaled else None
        if case.intakes[update].is_plain and rates[update] is None:
            return None  # its size was compared, and so it has a rate in some other form
    name = next(filter(None, rates.values()), None)
    return next(((update, name) for update in rates if name and rates[update] is None), None)


def skipped_entries(case: Case) -> list[str]:
    """Numbers that the forward pass reads from a list of parameters, but that are none."""
    names = (case.round.names.get(step, "") for step in in_order(_factors(case)) if not step.shape)
    return [name for name in names if "[" in name and group_name(name) in case.round.groups]


def update_site(parameter: Parameter) -> Site | None:
    return parameter.updates[0].total.site if parameter.updates else None


def _factors(case: Case) -> set[Step]:
    """The inputs, and the factors of those that are products: W, if `X @ W` has no parameter."""
    found = case.round.inputs(case.forward)
    for _ in range(3):
        found |= {p for s in found if s.kind in DOT_BY_HAND for p in s.parents}
    return found - case.round.live


def frozen(case: Case) -> set[Step]:
    """Arrays that the forward pass uses as it does weights, or that are named like them."""

    def is_weight(step: Step) -> bool:
        users = [u for u in step.users if u in case.forward]
        users += [v for u in users if u.kind in REARRANGING for v in u.users]
        return any(
            user.kind in ("add", "dot")
            and any(p in case.forward and p not in case.round.alone for p in user.parents)
            for user in users
        )

    inputs = case.round.inputs(case.forward)
    found = {step for step in inputs if step.name and step.shape and is_weight(step)}
    stems = {start.name.rstrip(digits) for start in case.round.starts} - {""}
    before = ancestors(inputs, Span())
    return found | {step for step in before if step.name.rstrip(digits) in stems}
