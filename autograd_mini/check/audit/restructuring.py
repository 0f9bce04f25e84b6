"""Changes to whole statements and loops. The tape cannot try these, so each takes a new run."""

import ast
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ...source import Site
from .case import Case
from .edits import INDEX, edits, has_slice, names, symbols, tidy
from .locating import early_update
from .mistakes import Change, Fix, reassigned, source_of, target_of, with_expression
from .style import POINTLESS, stored_names
from .vocabulary import Vocabulary

MOST_INDICES = 6


def restructurings(case: Case, site: Site) -> Iterator[Fix]:
    yield from _unshared(site)
    yield from _reorderings(site)
    if (update := early_update(case, site)) and update.site:
        yield from _with_old_weights(site, update.site)
    yield from _unbuffered(site)
    yield from _retargeted(site)
    # Not `case.forward`, which also holds what the backward pass computes over again
    steps = case.round.upstream(case.cost.outputs) - case.round.starts
    forward = {step.site.statement for step in steps if step.site}
    for statement, node in _steering(site, forward):
        if statement in forward or any(isinstance(part, ast.Slice) for part in ast.walk(node)):
            continue
        texts = list(map(tidy, edits(node, symbols, Vocabulary(), INDEX)))
        texts = [text for text in texts if not POINTLESS.search(text)][:12]
        texts += [f"reversed({ast.unparse(node)})"] * isinstance(statement, ast.For)
        yield from ([with_expression(site, node, text, statement)] for text in texts)


def _steering(site: Site, forward: set[ast.stmt]) -> Iterator[tuple[ast.stmt, ast.expr]]:
    """The conditions, ranges and indices that decide when the statement runs, and on what."""
    for node in ast.walk(site.statement):
        if isinstance(node, ast.comprehension) and isinstance(node.iter, ast.Subscript):
            yield site.statement, node.iter.slice
    for alias in _aliases(site):
        if isinstance(alias.value, ast.Subscript):
            yield alias, alias.value.slice
    blocks = [node for node in ast.walk(site.scope) if isinstance(node, ast.For | ast.If)]
    assigned = stored_names(site.scope)
    for block in [b for b in blocks if site.statement in ast.walk(b)][:-4:-1]:
        header = block.iter if isinstance(block, ast.For) else block.test
        # To change a test of a setting, such as `if momentum > 0`, only switches code off.
        varies = any(getattr(node, "id", None) in assigned for node in ast.walk(header))
        is_open = isinstance(block, ast.For) or (varies and not isinstance(header, ast.Name))
        is_open &= "trunc" not in ast.unparse(header).lower()
        if is_open and forward.isdisjoint(ast.walk(block)):
            yield block, header.slice if isinstance(header, ast.Subscript) else header


def reassignments(site: Site) -> Iterator[Fix]:
    """For a statement that spoils the update itself, as `W = rate * dW` does."""
    if isinstance(site.statement, ast.Assign | ast.AugAssign):
        yield from ([reassigned(site, operator)] for operator in ("=", "-=", "+="))


def with_rate(site: Site, rate: str) -> Iterator[Fix]:
    """`site` is an update, `W -= step` or `W - step`."""
    step = site.node.value if isinstance(site.node, ast.AugAssign) else site.node.right
    yield [with_expression(site, step, tidy(f"{rate} * ({ast.unparse(step)})"))]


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
    for alias in _aliases(site):
        change = with_expression(site, alias.value, f"{ast.unparse(alias.value)}.copy()", alias)
        yield [replace(change, remark="Without a copy, it changes along with the original.")]
    if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name):
        whole = ast.BinOp(statement.target, statement.op, statement.value)
        text = f"{statement.target.id} = {ast.unparse(whole)}"
        yield [Change(site, statement, text, "The array is changed in place, but is needed later.")]


def _with_old_weights(reader: Site, update: Site) -> Iterator[Fix]:
    """Keep a copy from before the update, and let the reader use that."""
    if not isinstance(update.statement, ast.Assign | ast.AugAssign):
        return
    weights = target_of(update.statement)
    while isinstance(weights, ast.Subscript):
        weights = weights.value
    name = getattr(weights, "attr", None) or ast.unparse(weights)

    def renamed(text: str) -> str:
        return re.sub(rf"\b{re.escape(name)}\b", f"old_{name}", text)

    value = getattr(reader.statement, "value", None)
    if value is None or not name.isidentifier():
        return
    remark = "The weights have been updated by then. Updating them later does as well."
    first = replace(with_expression(reader, value, renamed(ast.unparse(value))), remark=remark)
    text = ast.unparse(weights)
    copies = (
        ["np.copy({})", "[np.copy(w) for w in {}]"]
        if "np." in update.text
        else ["{}", "{}[:]", "[row[:] for row in {}]", "{}.copy()"]
    )
    for anchor, copied in itertools.product(_before(update), copies):
        source, saving = source_of(update.text, anchor), f"{renamed(text)} = {copied.format(text)}"
        both = f"{saving}; {source}" if anchor is update.statement else f"{source}; {saving}"
        if anchor is not reader.statement:
            yield [first, Change(update, anchor, both)]


def _before(site: Site) -> Iterator[ast.stmt]:
    """The statement, and then the last assignment before it in each block around it."""
    yield site.statement
    for node in reversed(list(ast.walk(site.scope))):
        for body in (getattr(node, "body", None), getattr(node, "orelse", None)):
            inside = (
                [s for s in body if site.statement in ast.walk(s)] if isinstance(body, list) else []
            )
            earlier = body[: body.index(inside[0])] if inside else []  # type: ignore
            yield from [
                s
                for s in earlier
                if isinstance(s, ast.Assign) and ast.unparse(target_of(s)).isidentifier()
            ][-1:]


def _written_part(site: Site) -> ast.Subscript | None:
    is_assignment = isinstance(site.statement, ast.Assign | ast.AugAssign)
    target = target_of(site.statement) if is_assignment else None
    return target if isinstance(target, ast.Subscript) else None


def _unbuffered(site: Site) -> Iterator[Fix]:
    statement, target = site.statement, _written_part(site)
    if target and not has_slice(target.slice):
        name = "subtract" if isinstance(getattr(statement, "op", None), ast.Sub) else "add"
        module = "np" if "np." in site.text else "numpy"
        parts = ", ".join(map(ast.unparse, (target.value, target.slice, statement.value)))  # type: ignore[attr-defined]
        remark = "Between brackets, an index that is repeated counts only once."
        yield [Change(site, statement, f"{module}.{name}.at({parts})", remark)]


def _retargeted(site: Site) -> Iterator[Fix]:
    """Another index for the entries that are written to. An unused argument comes first."""
    target = _written_part(site)
    if not target:
        return
    nodes, line = list(ast.walk(site.scope)), site.line
    slices = [node.slice for node in nodes if isinstance(node, ast.Subscript)]
    slices.sort(key=lambda index: abs(index.lineno - line))
    read = {node.id for node in nodes if isinstance(node, ast.Name)}
    found = [node.arg for node in nodes if isinstance(node, ast.arg) and node.arg not in read]
    found += [node.id for index in slices for node in ast.walk(index) if isinstance(node, ast.Name)]
    words = Vocabulary(indices=list(dict.fromkeys(found))[:MOST_INDICES])
    array, source = ast.unparse(target.value), ast.unparse(site.statement)
    for family in (symbols, names):
        for index in edits(target.slice, family, words, INDEX):
            index = index if ":" not in index else index.strip("()")
            with suppress(SyntaxError):
                new = source.replace(ast.unparse(target), tidy(f"{array}[{index}]"))
                yield [Change(site, site.statement, new)]


def _aliases(site: Site) -> list[ast.Assign]:
    """Statements such as `row = W[i]`, which name something that this one reads."""
    read = {node.id for node in ast.walk(site.statement) if isinstance(node, ast.Name)}
    return [
        node
        for node in ast.walk(site.scope)
        if isinstance(node, ast.Assign)
        and getattr(node.targets[0], "id", None) in read
        and isinstance(node.value, ast.Name | ast.Attribute | ast.Subscript)
    ]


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
            if (
                ast.unparse(target_of(first)) in texts[1]
                or ast.unparse(target_of(second)) in texts[0]
            ):
                remark = "That is, swap these two statements."
                yield [Change(site, first, texts[1]), Change(site, second, texts[0], remark)]
