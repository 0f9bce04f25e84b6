"""What a round is meant to reduce, going by the numbers that the program reports."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...source import Site
from .replay import as_floats
from .rounds import Round, fingerprint
from .tape import REARRANGING, Step, Value, ancestors, descendants, in_order, place, stripped
from .truth import Graph

COST_WORDS = re.compile(r"loss|cost|objective|\bJ\b|nll|entropy|likelihood", re.IGNORECASE)
GAIN_WORDS = re.compile(r"reward|utility|profit|fitness|elbo", re.IGNORECASE)
LOGARITHMS = {"log", "log2", "log10", "log1p", "logaddexp", "logsumexp", "log_softmax", "xlogy"}
SQUARES = {"power", "square", "norm", "var"}


@dataclass(eq=False)
class Cost:
    round: Round
    title: str
    outputs: list[Step]  # the last steps of the forward pass
    total: Callable[[Graph], Value]
    family: str  # "log", "square" or "other"
    is_reported: bool = False  # by the program, and not assumed by the audit
    is_binding: bool = False  # whether a gradient that differs from this cost's is wrong
    is_same_pass: bool = False  # whether it is of the samples that the update used
    is_named: bool = False
    sense: int = 1  # -1 for something to increase, such as a likelihood
    has_penalty: bool = False
    is_trusted: bool = True
    site: Site | None = None


def reported_costs(round: Round) -> list[Cost]:
    """The numbers that the program works out from the parameters, and then only reports."""
    if round.returned_cost:
        cost = _reported_cost(round, round.returned_cost)
        cost.is_binding, cost.sense = True, 1  # a gradient is the same, whichever way one steps
        return [cost]
    results = {u.total for u in round.updates} | {u.change for u in round.updates}
    scaled = [p for u in round.updates if u.change.kind == "multiply" for p in u.change.parents]
    scaled += [p.parents[0] for p in scaled if p.kind == "negative"]  # as in a line search
    results |= {
        p
        for p in scaled
        if p in round.live
        and p.kind in ("add", "dot")
        and p.size > 1
        and len(round.needed.intersection(p.users)) == 1
    }
    results |= {parameter.new for parameter in round.parameters}
    smooth = {step for step in round.live if step.is_float} - descendants(results, round.live)
    smooth = descendants(round.starts, smooth)
    numbers = [s for s in smooth - round.needed if s.size == 1 or COST_WORDS.search(s.name)]
    errors = {fingerprint(step) for step in round.needed if step.kind == "subtract"}
    numbers = [s for s in numbers if s.kind != "subtract" or fingerprint(s) not in errors]
    numbers = [
        s
        for s in numbers
        if s.function
        and s.site
        and s.kind != "setitem"
        and not isinstance(s.value, list | tuple)
        and np.ndim(s.value) < 3
    ]
    inner = ancestors([parent for step in numbers for parent in step.parents], smooth)
    by_site = defaultdict(list)
    for step in in_order({_unwrapped(round, step) for step in numbers if step not in inner}):
        by_site[step.site, _caller(step)].append(step)
    costs = [_reported_cost(round, steps) for steps in by_site.values()]
    pairs = [steps for steps in by_site.values() if len(steps) == 2]  # train, then test
    costs += [_reported_cost(round, steps[:1]) for steps in pairs]
    parts = costs[: len(by_site)] if len(by_site) <= 3 else []
    if len(parts) > 1:  # terms that are only reported apart
        costs.append(_reported_cost(round, [step for cost in parts for step in cost.outputs]))
        costs[-1].title, costs[-1].is_binding = f"{costs[-1].title} plus the other terms", False
    # A data term that is printed beside the total is only a part of the cost.
    wholes = [cost for cost in costs if cost.is_binding]
    costs = [cost for cost in costs if not any(_is_part(cost, whole) for whole in wholes)]
    if any(cost.is_binding and cost.is_named for cost in costs):
        costs = [cost for cost in costs if cost.is_named]
    if any(cost.is_binding and _has_own_name(cost) for cost in costs):
        costs = list(filter(_has_own_name, costs))
    return sorted(costs, key=lambda cost: (not cost.is_binding, not cost.is_named))[:4]


def _has_own_name(cost: Cost) -> bool:
    """Unlike a score that only shares a `print` with the loss."""
    steps = [step for last in cost.outputs for step in _line_above(cost.round, last)]
    return any(COST_WORDS.search(f"{s.name} {getattr(s.scope, 'name', '')}") for s in steps)


def _caller(step: Step) -> Site | None:
    """Where a function's result is first put. One function may give the cost of several things."""
    return next((site for _, site in step.aliases if site.scope is not step.scope), None)


def _line_above(round: Round, step: Step) -> Iterator[Step]:
    """`step`, and the single numbers that it is a function of."""
    yield step
    while len(live := {p for p in step.parents if p in round.live}) == 1:
        step = live.pop()
        if step.size > 1 or step in round.needed:
            return
        yield step


def _is_part(part: Cost, whole: Cost) -> bool:
    """Whether `whole` is made from it and more. A penalty may also be added to its terms."""
    round, upstream = part.round, part.round.upstream(whole.outputs)
    core = list(_line_above(round, part.outputs[0]))[-1]
    if whole.has_penalty and not part.has_penalty:
        return not upstream.isdisjoint({core} | (set(core.parents) & round.live - round.needed))
    more = upstream - round.upstream(part.outputs) - round.needed
    is_total = whole.is_named or (not part.is_named and whole.outputs[0].kind == "add")
    return is_total and core in upstream and any(step.size > 1 for step in more)


def _unwrapped(round: Round, last: Step) -> Step:
    """The cost itself, where `last` may be `abs(previous - cost)` or the root of it."""
    line = list(_line_above(round, last))
    compared = [p for p in line[-1].parents if p.size == 1 and COST_WORDS.fullmatch(p.name)]
    if line[-1].kind == "subtract" and compared and not COST_WORDS.search(last.name):
        return _unwrapped(round, in_order(compared)[0])  # as in a check by finite differences
    named = [k for k, step in enumerate(line) if COST_WORDS.fullmatch(step.name)]
    bent = [k + 1 for k, s in enumerate(line[:-1]) if s.kind in ("abs", "round", "exp", "sqrt")]
    norms = [k for k, step in enumerate(line) if _is_length(step)]
    return line[max([*named[:1], *bent, *norms, 0])]


def _is_length(step: Step) -> bool:
    """A reported `norm(error)` stands for its square, as any root does."""
    return step.kind == "norm" and len(step.args) == 1 and not step.options


def _reported_cost(round: Round, steps: list[Step]) -> Cost:
    last, upstream = steps[-1], round.upstream(steps)
    assert last.site is not None
    known = {fingerprint(step) for step in round.needed}
    head = {s for s in upstream - round.needed if fingerprint(s) not in known}
    data_term = [step for step in head if step not in round.alone or not step.shape]
    of_squares = [step for step in data_term if is_log_of_squares(round, step)]
    hidden = ancestors([step for step in upstream if step.kind == "dot"], upstream)  # as softplus
    has_log = any(step.kind in LOGARITHMS for step in {*data_term} - {*of_squares} - hidden)
    family = "log" if has_log else "square" if any(map(is_square, data_term)) else "other"
    words = f"{last.name} {getattr(last.site.scope, 'name', '')} {ast.unparse(last.site.statement)}"
    is_named = bool(COST_WORDS.search(words))
    near = upstream if is_named else {parent for step in head for parent in step.parents}
    if family == "other" and any(step.kind in LOGARITHMS for step in near):
        family = "log"  # the backward pass uses the same logarithms
    logs = descendants([s for s in data_term if s.kind == "log" and s not in of_squares], upstream)
    is_likelihood = bool(logs) and all(
        np.all(np.less_equal(step.value, 1e-6)) for step in logs if not isinstance(step.value, list)
    )
    is_likelihood |= (
        family == "log"
        and not of_squares
        and not re.search("loss|cost", words.lower())
        and sum(as_floats(s.value).sum() for s in steps) < 0
    )
    is_same_pass = _is_same_pass(round, upstream)
    is_hinge = is_named and any(step.kind in ("maximum", "max", "where") for step in data_term)
    sizes = [step for step in upstream - round.starts if is_penalty(round, step)]
    origin = _where_computed(round, last)
    return Cost(
        round,
        f"the cost on {place(origin)}",
        steps,
        lambda graph: sum_of([_term(graph, step) for step in steps]),
        family,
        is_reported=True,
        site=origin.site,
        is_binding=(family != "other" or is_hinge) and is_same_pass,
        is_same_pass=is_same_pass,
        is_named=is_named,
        sense=-1 if is_likelihood or GAIN_WORDS.search(last.name) else 1,
        # A length of the weights that has no factor, and is in no sum, is only watched.
        has_penalty=any(
            s.kind in ("multiply", "divide", "add") for s in descendants(sizes, upstream)
        ),
    )


def _term(graph: Graph, step: Step) -> Value:
    value = graph(step)
    return np.sum(value) if step.shape else value**2 if _is_length(step) else value


def _where_computed(round: Round, last: Step) -> Step:
    """Where the cost is worked out, rather than where it is added to a running total."""
    line = list(_line_above(round, last))
    return next((s for s in line if s.kind != "add" and s.kind not in REARRANGING), line[-1])


def is_square(step: Step) -> bool:
    sources = [p.parents[0] if p.kind == "transpose" else p for p in step.parents]
    return step.kind in SQUARES or (len(sources) == 2 and sources[0] is sources[1])


def is_penalty(round: Round, step: Step) -> bool:
    """The square or the size of one parameter, as in `abs(w)`, `w**2` and `λ * w * w`."""
    factors = [stripped(p) for p in step.parents if p in round.live and step.kind == "multiply"]
    is_product = len(factors) == 2 and not round.starts.isdisjoint(factors)
    return step in round.alone and (is_square(step) or is_product or step.kind == "abs")


def is_log_of_squares(round: Round, step: Step) -> bool:
    """As in `log(mse)`, which can be negative and yet is no log-likelihood."""
    terms = _line_above(round, step) if step.kind == "log" and step.size == 1 else ()
    return any(is_square(parent) for term in terms for parent in term.parents)


def _is_same_pass(round: Round, upstream: set[Step]) -> bool:
    """Whether a cost comes from the very samples, and dropout masks, that the update used."""

    def readers(steps: set[Step]) -> dict[object, set[object]]:
        """By site, the steps that apply a parameter to something."""
        found: dict[object, set[object]] = defaultdict(set)
        for step in steps:
            if step.kind not in REARRANGING and any(
                stripped(p) in round.starts for p in step.parents
            ):
                found[step.site].add(fingerprint(step))
        return found

    def takes_data(step: Step) -> bool:
        return not round.live.issuperset(step.parents)

    # Where both passes call the user's own `dot`, the backward pass's calls are no further samples.
    ours, known = readers(upstream), {fingerprint(step) for step in upstream}
    theirs = readers({s for s in round.needed if takes_data(s) or fingerprint(s) in known})
    pairs = [(a, b) for a in ours.values() for b in theirs.values() if a & b]
    # No mini-batch is all samples but one: that is a backward loop that stops short.
    skipped = {mark for a, b in pairs if b < a and len(a) == len(b) + 1 > 4 for mark in a - b}
    # Nor are the later steps of a recurrence other samples.
    shared = upstream & round.needed
    goes_on = readers(descendants(shared - round.alone.keys(), upstream) - shared)
    unequal = [(a, b) for a, b in pairs if a - skipped != b and not (goes_on and b < a)]
    if not pairs or not all(a < b and _is_helper(b, ours) for a, b in unequal):
        return False
    if readers(shared):
        return True
    matched = skipped.union(*theirs.values())
    apart = {s for s in upstream - round.needed if s not in round.alone and s.shape}
    return all(marks <= matched for marks in readers(apart).values())


def _is_helper(marks: set[object], ours: dict[object, set[object]]) -> bool:
    """Whether one site did the work of several, as when both passes call the user's `dot`."""
    return marks <= set().union(*ours.values())


def sum_of(terms: list[Value]) -> Value:
    return sum(terms[1:], terms[0])
