"""What a round is meant to reduce: the program's own cost, or else a standard one."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .replay import Replay, plain
from .rounds import Round, fingerprint
from .tape import REARRANGING, Span, Step, Unclear, Value, ancestors, descendants, in_order, place
from .truth import Graph

COST_WORDS = re.compile(r"loss|cost|objective|\bJ\b|nll|entropy|likelihood", re.IGNORECASE)
GAIN_WORDS = re.compile(r"reward|utility|profit|fitness|elbo", re.IGNORECASE)
LOGARITHMS = {"log", "log2", "log10", "log1p", "logaddexp", "logsumexp", "log_softmax", "xlogy"}
SQUARES = {"power", "square", "norm", "var"}
ROBUST = {"sign", "clip", "where", "abs", "maximum", "minimum", "multiply", "divide", "negative"}


@dataclass(eq=False)
class Cost:
    round: Round
    title: str
    outputs: list[Step]  # the last steps of the forward pass
    total: Callable[[Graph], Value]
    family: str  # "log", "square" or "other"
    is_own: bool = False
    rules: bool = False  # whether a gradient that differs from this cost's is wrong
    is_named: bool = False
    sense: int = 1  # -1 for something to increase, such as a likelihood
    has_penalty: bool = False
    is_trusted: bool = True


def own_costs(round: Round) -> list[Cost]:
    """The numbers that the program works out from the parameters, and then only reports."""
    if round.returned_cost:
        cost = _own_cost(round, [round.returned_cost])
        cost.rules = True
        return [cost]
    results = {u.total for u in round.updates} | {u.change for u in round.updates}
    results |= {parameter.new for parameter in round.parameters}
    smooth = {step for step in round.live if step.is_float} - descendants(results, round.live)
    smooth = descendants(round.starts, smooth)
    numbers = [s for s in smooth - round.needed if s.size == 1 or COST_WORDS.search(s.name)]
    known = {fingerprint(step) for step in round.needed if step.kind == "subtract"}
    numbers = [
        s for s in numbers if s.kind != "subtract" or fingerprint(s) not in known
    ]  # an error
    numbers = [s for s in numbers if s.function and s.kind != "setitem" and np.ndim(s.value) < 3]
    inner = ancestors([parent for step in numbers for parent in step.parents], smooth)
    by_site = defaultdict(list)
    for step in in_order({_reported(round, step) for step in numbers if step not in inner}):
        by_site[step.site].append(step)
    costs = [_own_cost(round, steps) for steps in by_site.values()]
    costs += [_own_cost(round, s[:1]) for s in by_site.values() if len(s) == 2]  # train, then test
    parts = costs[: len(by_site)] if len(by_site) <= 3 else []
    if len(parts) > 1:  # terms that are only reported apart
        costs.append(_own_cost(round, [step for cost in parts for step in cost.outputs]))
        costs[-1].title, costs[-1].rules = f"{costs[-1].title} plus the other terms", False
    # A data term that is printed beside the total is only a part of the cost.
    wholes = [(c, round.upstream(c.outputs)) for c in costs if c.has_penalty and c.rules]
    costs = [
        cost
        for cost in costs
        if cost.has_penalty or not any(_core(round, cost.outputs[0]) in up for _, up in wholes)
    ]
    if any(cost.rules and cost.is_named for cost in costs):
        costs = [cost for cost in costs if cost.is_named]
    return sorted(costs, key=lambda cost: (not cost.rules, not cost.is_named))[:4]


def _line_above(round: Round, step: Step) -> Iterator[Step]:
    """`step`, and the single numbers that it is a function of."""
    yield step
    while len(live := {p for p in step.parents if p in round.live}) == 1:
        step = live.pop()
        if step.size > 1 or step in round.needed:
            return
        yield step


def _core(round: Round, step: Step) -> Step:
    return list(_line_above(round, step))[-1]


def _reported(round: Round, last: Step) -> Step:
    """The cost itself, where `last` may be `abs(previous - cost)` or the root of it."""
    line = list(_line_above(round, last))
    named = [k for k, step in enumerate(line) if COST_WORDS.fullmatch(step.name)]
    bent = [k + 1 for k, s in enumerate(line[:-1]) if s.kind in ("abs", "round", "exp", "sqrt")]
    return line[max([*named[:1], *bent, 0])]


def _own_cost(round: Round, steps: list[Step]) -> Cost:
    last, upstream = steps[-1], round.upstream(steps)
    assert last.site is not None
    known = {fingerprint(step) for step in round.needed}
    head = {s for s in upstream - round.needed if fingerprint(s) not in known}
    data_term = [step for step in head if step not in round.alone or not step.shape]
    family = "log" if any(s.kind in LOGARITHMS for s in data_term) else "other"
    if family == "other" and any(map(is_square, data_term)):
        family = "square"
    words = f"{last.name} {getattr(last.site.scope, 'name', '')} {ast.unparse(last.site.statement)}"
    is_named = bool(COST_WORDS.search(words))
    if family == "other" and is_named and any(step.kind in LOGARITHMS for step in upstream):
        family = "log"  # the backward pass uses the same logarithms
    logs = descendants([step for step in data_term if step.kind == "log"], upstream)
    is_likelihood = bool(logs) and all(
        np.all(np.less_equal(step.value, 1e-6)) for step in logs if not isinstance(step.value, list)
    )
    is_likelihood |= (
        family == "log"
        and not re.search("loss|cost", words.lower())
        and sum(plain(s.value).sum() for s in steps) < 0
    )
    is_hinge = is_named and any(step.kind in ("maximum", "max", "where") for step in data_term)
    return Cost(
        round,
        f"the cost on {place(_origin(round, last))}",
        steps,
        lambda graph: _sum([np.sum(graph(step)) if step.shape else graph(step) for step in steps]),
        family,
        is_own=True,
        rules=(family != "other" or is_hinge) and _is_same_pass(round, upstream),
        is_named=is_named,
        sense=-1 if is_likelihood or GAIN_WORDS.search(last.name) else 1,
        has_penalty=any(
            s in round.alone and (is_square(s) or s.kind == "abs") for s in upstream - round.starts
        ),
    )


def _origin(round: Round, last: Step) -> Step:
    """Where the cost is worked out, rather than where it is added to a running total."""
    line = list(_line_above(round, last))
    return next((s for s in line if s.kind != "add" and s.kind not in REARRANGING), line[-1])


def is_square(step: Step) -> bool:
    sources = [p.parents[0] if p.kind == "transpose" else p for p in step.parents]
    return step.kind in SQUARES or (len(sources) == 2 and sources[0] is sources[1])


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
    if not pairs or any(a != b for a, b in pairs if not (a < b and _is_helper(b, ours))):
        return False
    if readers(upstream & round.needed):
        return True
    matched = set().union(*theirs.values())
    apart = {s for s in upstream - round.needed if s not in round.alone and s.shape}
    return all(marks <= matched for marks in readers(apart).values())


def _is_helper(marks: set[object], ours: dict[object, set[object]]) -> bool:
    """Whether one site did the work of several, as when both passes call the user's `dot`."""
    return marks <= set().union(*ours.values())


def stripped(step: Step) -> Step:
    while step.kind in REARRANGING and step.args and isinstance(step.args[0], Step):
        step = step.args[0]
    return step


def _sum(terms: list[Value]) -> Value:
    return sum(terms[1:], terms[0])


@dataclass
class Error:
    """A step that compares an output with its target."""

    step: Step
    output: Step
    target: np.ndarray


def standard_costs(round: Round) -> list[Cost]:
    """For each place where the program compares outputs with targets, the usual costs."""
    by_site = defaultdict(list)
    steps = in_order(round.needed - round.starts)
    found = [*filter(None, (_error(round, step) for step in steps))] or _spoilt_errors(round)
    for error in found + _dropped_errors(round, found):
        by_site[error.step.site, error.step.kind].append(error)
    costs: list[Cost] = []
    for errors in by_site.values():
        if errors[0].step.kind == "setitem":  # of a loop over labels, only the end counts
            errors = [e for e in errors if not any(u.kind == "setitem" for u in e.step.users)]
        costs += _costs_of(round, errors) if errors else []
    return costs


def _dropped_errors(round: Round, errors: list[Error]) -> list[Error]:
    """Further samples whose gradients were worked out and then lost, as by `=` in place of `+=`."""
    shapes = {error.step.site: error.step.shape for error in errors}
    backward = {s.site for s in descendants([e.step for e in errors], round.needed)} - shapes.keys()
    first_update = min((update.total.number for update in round.updates), default=0)
    idle = {step for step in round.live - round.needed if step.number < first_update}
    alike = [step for step in in_order(idle) if shapes.get(step.site) == step.shape]
    dropped = [s for s in alike if any(user.site in backward for user in descendants([s], idle))]
    return [*filter(None, (_error(round, step) for step in dropped))] if len(dropped) > 1 else []


def _spoilt_errors(round: Round) -> list[Error]:
    """Comparisons that a fault has cut off from the updates, or has turned into a sum."""
    last = max(parameter.new.number for parameter in round.parameters)
    unused = [s for s in in_order(round.live - round.needed) if s.number < last and s.name]
    errors = [_error(round, step) for step in unused if step.kind == "subtract"]
    for step in in_order(round.needed - round.starts):
        data = [p for p in step.parents if p not in round.live and p.shape == step.shape]
        outputs = [p for p in step.parents if p in round.live and p not in round.alone]
        if (
            step.kind == "add"
            and step.size > 1
            and data
            and outputs
            and data[0] not in round.trained
            and np.ptp(plain(data[0].value))
        ):
            errors.append(Error(step, outputs[0], plain(data[0].value)))
    return [error for error in errors if error]


def _error(round: Round, step: Step) -> Error | None:
    live = [parent for parent in step.parents if parent in round.live]
    if step.kind == "setitem" and isinstance(new := step.args[2], Step):
        if new.kind != "subtract" or len(new.parents) > 1 or new.args[1] != 1:
            return None
        output = step  # probabilities[rows, labels] -= 1
        while output.kind == "setitem" and output.site is step.site:
            output = output.args[0]
        return Error(step, output, np.round(plain(output.value) - plain(step.value)))
    if len(step.parents) != 2 or len(live) != 1 or (live[0] in round.alone and live[0].size > 1):
        return None
    other = next(parent for parent in step.parents if parent is not live[0])
    if other.size < step.size and stripped(other).kind in ("mean", "sum"):
        return None  # one number for all samples is no target
    if step.kind == "subtract" and not any(step is update.total for update in round.updates):
        return Error(step, _activated(round, live[0], step), plain(other.value))
    if step.kind == "divide" and step.args[1] is live[0] and other.size == step.size:
        target = abs(plain(other.value))  # as in -y / p
        return Error(step, live[0], target / (target.max() or 1))
    return None


def _activated(round: Round, output: Step, comparison: Step) -> Step:
    """`output`, unless the forward pass went on to an activation that is then left unused."""
    later = descendants([output], Span(last=comparison.number - 1)) - {output}
    if not later.isdisjoint(round.needed) or not any(
        s.kind in ("exp", "tanh", "expit") for s in later
    ):
        return output
    named = [
        step
        for step in in_order(later)
        if step.name and step.shape == output.shape and not step.users
    ]
    return named[-1] if named else output


def _costs_of(round: Round, errors: list[Error]) -> Iterator[Cost]:
    where, outputs = place(errors[0].step), [error.output for error in errors]
    logits = [_logit(round, output) for output in outputs]

    def weighted(
        slope: Callable[[Graph, Error], Value], at_logits: bool
    ) -> Callable[[Graph], Value]:
        """Something whose gradient, at the outputs or at their logits, is `slope`."""
        return lambda graph: _sum(
            [
                np.sum(slope(graph, e) * (logit(graph) if at_logits and logit else graph(e.output)))
                for e, logit in zip(errors, logits, strict=True)
            ]
        )

    def difference(graph: Graph, error: Error) -> Value:
        return plain(graph.replay(error.output)) - error.target

    def squared(graph: Graph) -> Value:
        return _sum([np.sum((graph(e.output) - e.target) ** 2) / 2 for e in errors])

    if errors[0].step.kind in ("subtract", "add"):
        yield Cost(round, f"the squared error of {where}", outputs, squared, "square")
    if all(logits):
        yield Cost(
            round, f"the cross-entropy of {where}", outputs, weighted(difference, True), "log"
        )

    # The absolute error, Huber's, or weights for the samples: the program's own slope is taken.
    ends = {error.step: _reshaped_error(round, error.step) for error in errors}
    if any(region[-1] is not step for step, region in ends.items()):

        def own_slope(graph: Graph, error: Error) -> Value:
            size = abs(plain(graph.replay(ends[error.step][-1])))
            return size * np.sign(difference(graph, error))

        changes = [step for region in ends.values() for step in region[1:] if step.is_float]
        is_usual = all(
            s.kind in ROBUST and all(p in round.live or p.size == 1 for p in s.parents)
            for s in changes
        ) and any(step.kind in ("sign", "clip", "where") for step in changes)
        for at_logits in {False, all(logits)}:
            title = f"a cost whose slope is as on {place(ends[errors[0].step][-1])}"
            yield Cost(
                round, title, outputs, weighted(own_slope, at_logits), "other", is_trusted=is_usual
            )


def _reshaped_error(round: Round, error: Step) -> list[Step]:
    """The steps that change the error entry by entry, with nothing else from the forward pass."""
    region = [error]
    for step in region:
        for user in step.users:
            inputs = [parent for parent in user.parents if parent in round.live]
            fits = user in round.needed and user.shape == error.shape and user.kind != "dot"
            if fits and user not in region and all(parent in region for parent in inputs):
                region.append(user)
    return in_order(region)


def _logit(round: Round, output: Step) -> Callable[[Graph], Value] | None:
    """If `output` is a sigmoid or a softmax, the way to get what went into it."""
    way = []
    while output.kind in (*REARRANGING, "clip") or (output.kind == "add" and _is_guard(output)):
        way += [output] if output.kind in REARRANGING else []
        output = next((p for p in output.parents if p in round.live), output)
        if output in round.starts:
            return None
    top = output.args[0] if output.kind == "divide" else output
    if isinstance(top, Step) and stripped(top).kind in ("exp", "softmax", "expit"):
        while top.kind in REARRANGING:
            way.append(top)
            top = top.args[0]
        logit: Step | None = top.parents[0]
        sign = 1
    else:
        near = in_order(round.upstream([output]))[-2:-16:-1] if output.kind != "dot" else []
        signs = ((step, _sigmoid_sign(round, output, step)) for step in near)
        logit, sign = next((pair for pair in signs if pair[1]), (None, 0))

    def rearranged(graph: Graph) -> Value:
        assert logit is not None
        value = sign * graph(logit)
        for step in reversed(way):
            value = graph.apply(step, lambda s: value if s is step.args[0] else graph(s))  # noqa: B023
            value = value.reshape(step.shape) if step.shape else value
        return value

    return rearranged if logit else None


def _is_guard(step: Step) -> bool:
    terms = [arg.snapshot if isinstance(arg, Step) else arg for arg in step.args]
    return any(isinstance(term, float) and 0 < term <= 1e-4 for term in terms[1:])


def _sigmoid_sign(round: Round, output: Step, step: Step) -> int:
    """1 if `output` is the sigmoid of `step`, −1 if of its negative, and otherwise 0."""
    if step.shape != output.shape or not step.is_float:
        return 0
    starts = {start: start.value for start in round.starts}
    try:
        got = plain(Replay(round, {**starts, step: step.value * 0 + 0.7})(output))
    except (ValueError, TypeError, IndexError, Unclear):
        return 0
    return sum(sign for sign in (1, -1) if np.allclose(got, 1 / (1 + np.exp(-0.7 * sign))))
