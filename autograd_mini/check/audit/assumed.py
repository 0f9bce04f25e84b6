"""The usual costs, which are assumed for a program that works out none of its own."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .costs import Cost, sum_of
from .replay import GUARD, Replay, as_floats
from .rounds import Round
from .tape import (
    ACTIVATING,
    REARRANGING,
    Span,
    Step,
    Unclear,
    Value,
    descendants,
    filled,
    in_order,
    place,
    recorded,
    stripped,
)
from .truth import Graph

ROBUST = {"sign", "clip", "where", "abs", "maximum", "minimum", "multiply", "divide", "negative"}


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
        for cost in _costs_of(round, errors) if errors else ():
            costs.append(replace(cost, site=errors[0].step.site))
    tests = [step for step in steps if step.is_margin_test]
    return [*costs, _hinge(round, tests)] if tests else costs


def _hinge(round: Round, tests: list[Step]) -> Cost:
    margins = [test.args[0] for test in tests]

    def total(graph: Graph) -> Value:
        return sum_of([np.sum(np.maximum(1 - graph(margin), 0)) for margin in margins])

    title = f"the hinge loss of {place(tests[0])}"
    return Cost(round, title, margins, total, "other", site=tests[0].site)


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
    last = round.ended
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
            and np.ptp(as_floats(data[0].value))
        ):
            errors.append(Error(step, outputs[0], as_floats(data[0].value)))
    return [error for error in errors if error]


def _error(round: Round, step: Step) -> Error | None:
    live = [parent for parent in step.parents if parent in round.live]
    if step.kind == "setitem" and isinstance(new := step.args[2], Step):
        if new.kind != "subtract" or len(new.parents) > 1 or new.args[1] != 1:
            return None
        output = step  # probabilities[rows, labels] -= 1
        while output.kind == "setitem" and output.site is step.site:
            output = output.args[0]
        return Error(step, output, np.round(as_floats(output.value) - as_floats(step.value)))
    listed = [arg for arg in step.args if isinstance(arg, list | tuple)]
    if step.kind == "subtract" and listed and len(live) == 1 and live[0] in step.args:
        return Error(step, live[0], as_floats(filled(listed[0], recorded)))
    if len(step.parents) != 2 or len(live) != 1 or (live[0] in round.alone and live[0].size > 1):
        return None
    other = next(parent for parent in step.parents if parent is not live[0])
    if other.size < step.size and stripped(other).kind in ("mean", "sum"):
        return None  # one number for all samples is no target
    if step.kind == "subtract" and not any(step is update.total for update in round.updates):
        return Error(step, _activated(round, live[0], step), as_floats(other.value))
    if step.kind == "divide" and step.args[1] is live[0] and other.size == step.size:
        target = abs(as_floats(other.value))  # as in -y / p
        return Error(step, live[0], target / (target.max() or 1))
    return None


def _activated(round: Round, output: Step, comparison: Step) -> Step:
    """`output`, unless the forward pass went on to an activation that is then left unused."""
    source = output.parents[0] if output.kind == "copy" else output
    later = descendants([source], Span(last=comparison.number - 1)) - {source, output}
    if not later.isdisjoint(round.needed) or not any(s.kind in ACTIVATING for s in later):
        return output
    named = [
        step
        for step in in_order(later)
        if step.name and step.shape == output.shape and all(u.kind == "copy" for u in step.users)
    ]
    return named[-1] if named else output


def _costs_of(round: Round, errors: list[Error]) -> Iterator[Cost]:
    where, outputs = place(errors[0].step), [error.output for error in errors]
    logits = [_logit(round, output) for output in outputs]

    def weighted(
        slope: Callable[[Graph, Error], Value], at_logits: bool
    ) -> Callable[[Graph], Value]:
        """Something whose gradient, at the outputs or at their logits, is `slope`."""
        return lambda graph: sum_of(
            [
                np.sum(slope(graph, e) * (logit(graph) if at_logits and logit else graph(e.output)))
                for e, logit in zip(errors, logits, strict=True)
            ]
        )

    def difference(graph: Graph, error: Error) -> Value:
        return as_floats(graph.replay(error.output)) - error.target

    def squared(graph: Graph) -> Value:
        return sum_of([np.sum((graph(e.output) - e.target) ** 2) / 2 for e in errors])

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
            size = abs(as_floats(graph.replay(ends[error.step][-1])))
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
    return any(isinstance(term, float) and 0 < term <= GUARD for term in terms[1:])


def _sigmoid_sign(round: Round, output: Step, step: Step) -> int:
    """1 if `output` is the sigmoid of `step`, −1 if of its negative, and otherwise 0."""
    if step.shape != output.shape or not step.is_float:
        return 0
    try:
        got = as_floats(Replay(round, {**round.start_values, step: step.value * 0 + 0.7})(output))
    except (ValueError, TypeError, IndexError, Unclear):
        return 0
    return sum(sign for sign in (1, -1) if np.allclose(got, 1 / (1 + np.exp(-0.7 * sign))))
