"""Softmax and then cross-entropy have the gradient (p − y)/m, however the two were written.

No algebra could follow every spelling. So the steps are run again at random points, and the short
formula is used only if it holds at all of them.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...core.backprop import backprop
from ...core.op import Array
from ...core.tensor import Tensor
from ...ops.losses import softmax
from .graph import Vertex, replay
from .outline import Outline

EXPONENTIALS = ("exp", "softmax", "log_softmax", "logsumexp", "cross_entropy")
MOST_STEPS = 40  # from the scores to the cost


class SoftmaxLoss(NamedTuple):
    """The gradient of `scores` is `factor` · (softmax(scores, axis) − `labels`)."""

    scores: Vertex
    steps: list[Vertex]  # all that is computed from the scores
    axis: int
    factor: Fraction
    labels: Array  # a Vertex, or a plain array
    probabilities: Vertex | None


def softmax_losses(outline: Outline) -> Iterator[SoftmaxLoss]:
    exponentials = [v for v in outline.vertices if v.op and v.op.name in EXPONENTIALS]
    shapes = {np.shape(vertex.call.args[0]) for vertex in exponentials}
    for scores in outline.shown if outline.root.size == 1 else ():
        is_candidate = scores.requires_grad and scores.shape in shapes and scores.size > 1
        if is_candidate and len(scores.shape) <= 2 and (steps := _steps_after(scores, outline)):
            with np.errstate(all="ignore"):
                losses = list(_tested(scores, steps, outline))
            yield from losses


def _steps_after(scores: Vertex, outline: Outline) -> list[Vertex]:
    found = [scores]
    for vertex in found:
        found += [user for user in outline.direct_users[vertex] if user not in found]
        if len(found) > MOST_STEPS or (found[-1].call is not found[-1].node):
            return []
    steps = sorted(found[1:], key=lambda vertex: vertex.order)
    return [] if any(step.op and step.op.is_own for step in steps) else steps


def _tested(scores: Vertex, steps: list[Vertex], outline: Outline) -> Iterator[SoftmaxLoss]:
    random = np.random.default_rng(0)
    points = [*random.normal(size=(2, *scores.shape)), scores.value.astype(float)]
    try:
        runs = [replay(steps, {scores: Tensor(point, True)}) for point in points]
        slopes = [
            backprop({run[outline.root].node: np.ones(outline.root.shape)})[run[scores].node]
            for run in runs
        ]
    except (ValueError, KeyError):  # the random points are outside the steps' domain
        return
    for axis in range(len(scores.shape)):
        ps = [softmax(point, axis) for point in points]
        ratio = np.sum((slopes[0] - slopes[1]) * (ps[0] - ps[1])) / np.sum((ps[0] - ps[1]) ** 2)
        if not np.isfinite(ratio) or not (factor := Fraction(ratio).limit_denominator(10**7)):
            continue
        y, *others = [p - slope / float(factor) for p, slope in zip(ps, slopes, strict=True)]
        if not all(_equal(y, other) for other in others):
            continue
        given = _outside(scores, steps)
        matching = (arg for arg in given if _equal(arg.value if type(arg) is Vertex else arg, y))
        labels = next(matching, y.round() + 0 if _equal(y.round(), y) else None)
        # A trained bias that is 0 just now would pass the test, but belongs in the formula.
        trained = [v for v in given if type(v) is Vertex and v.requires_grad and v is not labels]
        if labels is not None and not trained:
            shown = (step for step in steps if step in outline.names)
            p = next((step for step in shown if _equal(runs[0][step].value, ps[0])), None)
            yield SoftmaxLoss(scores, steps, axis, factor, labels, p)


def _outside(scores: Vertex, steps: list[Vertex]) -> list[Array]:
    """The steps' other arguments, but for terms that are only added to the cost."""
    inside = {scores, *steps}
    mixing = [step for step in steps if not (step.size == 1 and step.op and step.op.is_linear)]
    args = [arg for step in mixing for arg in step.arguments]
    return [a for a in args if type(a) is np.ndarray or (type(a) is Vertex and a not in inside)]


def _equal(a: Array, b: Array) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=0, atol=1e-12)
