"""Reasons why updates that differ from the gradient may still be as their author meant."""

import ast
from dataclasses import dataclass

import numpy as np

from .case import Case
from .costs import is_log_of_squares, is_square
from .replay import as_floats
from .rounds import Round

SOLVING = "inv", "pinv", "solve", "lstsq"


@dataclass
class Excuse:
    """With one, a failure stands only if a fix confirms it."""

    reason: str
    is_deliberate: bool = False  # then a fix that takes something out confirms nothing


def find_excuse(case: Case, others: list[Case], reports_cost: bool) -> Excuse | None:
    """`others` hold the same round against the other numbers that the program reports."""
    cost, round = case.cost, case.round
    kinds = {step.kind for step in round.needed - case.forward} if round.updates else set()
    if kinds.intersection(SOLVING):
        return Excuse("The update solves equations, as in Newton's method.", True)
    binding = [other for other in others if other.cost.is_binding and other is not case]
    if (
        round.updates
        and not case.is_off_by_factors
        and any(map(_has_true_gradients, [case, *binding]))
    ):
        return Excuse("The true gradient is computed, but then changed in an unknown way.", True)
    if "norm" in kinds and all(case.intakes[u].is_plain for u in round.updates):
        return Excuse("The backward pass rescales by a norm, which is not checked.", True)
    if other := next((other for other in others if _is_mixture(case, other)), None):
        return Excuse(
            f"The updates follow {cost.title} plus a multiple of {other.cost.title}.", True
        )
    if any("truncat" in ast.unparse(block).lower() for block in _blocks(round)):
        return Excuse("The backward pass seems to be truncated on purpose.")
    if any(step.is_margin_test and not step.shape for step in round.needed):
        return Excuse("The update branches on a margin, in a form that the audit does not know.")
    if not cost.is_reported and len(cost.outputs) > 2 and not round.needed.issuperset(cost.outputs):
        return Excuse("The gradients of some samples are computed, but never applied.")
    if not cost.is_binding and not case.confirmed and (cost.is_reported or not reports_cost):
        return Excuse("The updates follow neither a cost of the program's nor a usual one.")
    return None


def _blocks(round: Round) -> set[ast.AST]:
    """The functions that work out the updates, and the loops at the top level that do."""
    sites = {step.site for step in round.needed if step.site}
    blocks: set[ast.AST] = {site.scope for site in sites}
    for module in [block for block in blocks if isinstance(block, ast.Module)]:
        lines = {site.line for site in sites if site.scope is module}
        blocks.remove(module)
        blocks |= {s for s in module.body if lines & {*range(s.lineno, (s.end_lineno or 0) + 1)}}
    return blocks


def may_be_gain(case: Case) -> bool:
    """Whether it may be meant to grow: it falls with a square, or rises with a probability."""
    graph = case.graphs[0]
    for step in case.forward - case.round.alone.keys():
        slope = graph.gradient(step) * case.cost.sense if step in graph.tensors else np.zeros(())
        if is_square(step) and step not in case.round.needed and (slope < 0).all():
            return True
        is_log = step.kind == "log" and not is_log_of_squares(case.round, step)
        if is_log and (as_floats(step.value) <= 0).all() and (slope > 0).any():
            return True
    return False


def _has_true_gradients(case: Case) -> bool:
    """Whether each wrong update is made from a multiple of the true gradient, and more besides."""

    def has_true_gradient(name: str) -> bool:
        (parameter, *others), size = case.round.groups[name], case.truths[name][0].size
        steps = case.round.upstream([parameter.new]) - case.forward
        given = case.givens[name]
        if others or given is None or np.allclose(given[-1], given[-1, 0], 1e-6, 0):
            return False  # one number for all entries is a wrong sum, and never a choice
        for step in (s for s in steps if s.size == size and s.is_float and not s.is_partial_write):
            values = [
                np.broadcast_to(as_floats(replay(step)), step.shape) for replay in case.replays
            ]
            if case.fitted_rate(name, np.reshape(values, (-1, size))):
                return True
        return False

    return all(map(has_true_gradient, case.truths.keys() - case.fit.right))


def _is_mixture(case: Case, other: Case) -> bool:
    """Whether the updates follow a weighted sum of two costs that are only reported apart."""
    given = case.givens
    parts = [part.ravel() / case.stated[name] for name, part in given.items() if part is not None]
    if other is case or not case.cost.is_reported or len(parts) < len(given):
        return False
    steps = np.concatenate(parts)
    truths = np.transpose(
        [np.concatenate([t.ravel() for t in c.truths.values()]) for c in (case, other)]
    )
    if not (np.isfinite(truths).all() and np.isfinite(steps).all() and len(steps) > 6):
        return False
    weights, _, rank, _ = np.linalg.lstsq(truths, steps)
    error = np.abs(truths @ weights - steps).max()
    return bool(
        rank == 2 and (weights > 1e-6 * weights.max()).all() and error < 1e-6 * np.abs(steps).max()
    )
