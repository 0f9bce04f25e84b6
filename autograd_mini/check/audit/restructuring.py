"""Changes to whole statements and loops. The tape cannot try these, so each takes a new run."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import replace

from ...source import Site
from .case import Case
from .edits import INDEX, edits, symbols, tidy
from .mistakes import Change, Fix, reassigned, source_of, with_expression
from .vocabulary import Vocabulary


def restructurings(case: Case, site: Site) -> Iterator[Fix]:
    yield from _unshared(site)
    yield from _reorderings(site)
    yield from _unbuffered(site)
    for loop in _loops(site)[-2:]:
        updates = (update.total.site for update in case.round.updates)
        if "range(" in ast.unparse(loop.iter) and not any(
            u and u.statement in loop.body for u in updates
        ):
            texts = [
                *edits(loop.iter, symbols, Vocabulary(), INDEX),
                f"reversed({ast.unparse(loop.iter)})",
            ]
            yield from ([with_expression(site, loop.iter, tidy(text), loop)] for text in texts[:12])


def reassignments(site: Site) -> Iterator[Fix]:
    """For a statement that spoils the update itself, as `W = rate * dW` does."""
    if isinstance(site.statement, ast.Assign | ast.AugAssign):
        yield from ([reassigned(site, operator)] for operator in ("=", "-=", "+="))


def sign_changes(site: Site) -> Iterator[Fix]:
    """For an optimizer's statement, since the tape replays plain descent in its place."""
    statement, flipped = site.statement, {ast.Add: ast.Sub, ast.Sub: ast.Add}
    if isinstance(statement, ast.AugAssign) and type(statement.op) in flipped:
        yield [reassigned(site, "-=" if isinstance(statement.op, ast.Add) else "+=")]
    total = getattr(statement, "value", None)
    if isinstance(total, ast.BinOp) and type(total.op) in flipped:
        other = ast.BinOp(total.left, flipped[type(total.op)](), total.right)
        yield [with_expression(site, total, ast.unparse(other))]


def _unshared(site: Site) -> Iterator[Fix]:
    """A copy for an array that is changed in place while its old value is still needed."""
    statement = site.statement
    read = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    for other in ast.walk(site.scope):
        if (
            isinstance(other, ast.Assign)
            and getattr(other.targets[0], "id", None) in read
            and isinstance(other.value, ast.Name | ast.Attribute | ast.Subscript)
        ):
            change = with_expression(site, other.value, f"{ast.unparse(other.value)}.copy()", other)
            yield [replace(change, remark="Without a copy, it changes along with the original.")]
    if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name):
        whole = ast.BinOp(statement.target, statement.op, statement.value)
        text = f"{statement.target.id} = {ast.unparse(whole)}"
        yield [Change(site, statement, text, "The array is changed in place, but is needed later.")]


def _unbuffered(site: Site) -> Iterator[Fix]:
    statement = site.statement
    if isinstance(statement, ast.Assign | ast.AugAssign) and isinstance(
        target := _target(statement), ast.Subscript
    ):
        name = "subtract" if isinstance(getattr(statement, "op", None), ast.Sub) else "add"
        module = "np" if "np." in site.text else "numpy"
        parts = ", ".join(map(ast.unparse, (target.value, target.slice, statement.value)))
        if not any(isinstance(node, ast.Slice) for node in ast.walk(target.slice)):
            remark = "Between brackets, an index that is repeated counts only once."
            yield [Change(site, statement, f"{module}.{name}.at({parts})", remark)]


def _loops(site: Site) -> list[ast.For]:
    loops = [node for node in ast.walk(site.scope) if isinstance(node, ast.For)]
    return [loop for loop in loops if site.statement in ast.walk(loop)]


def _reorderings(site: Site) -> Iterator[Fix]:
    """The statement swapped with a neighbour that shares a variable with it."""
    blocks = [
        getattr(node, field, None) for node in ast.walk(site.scope) for field in ("body", "orelse")
    ]
    body = next((b for b in blocks if isinstance(b, list) and site.statement in b), [])
    for first, second in itertools.pairwise(body):
        pair = first, second
        if site.statement in pair and all(isinstance(s, ast.Assign | ast.AugAssign) for s in pair):
            texts = [source_of(site.text, statement) for statement in pair]
            if ast.unparse(_target(first)) in texts[1] or ast.unparse(_target(second)) in texts[0]:
                remark = "These two statements are in the wrong order."
                yield [Change(site, first, texts[1]), Change(site, second, texts[0], remark)]


def _target(statement: ast.Assign | ast.AugAssign) -> ast.expr:
    return statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
