"""Of two changes that both work, tells which one the author more likely meant."""

import ast
import functools
import re
from collections import Counter

from .mistakes import Change, Fix

POINTLESS = re.compile(r"([*/] 1|[+-] ?0)(\.0)?(?![\w.])|(?<![\w.])1(\.0)? \* |--")
SWITCHED_OFF = re.compile(
    r"(?<![\w.\]])([\w.\[\]]+) [-/] \1(?![\w.\[(]| [*/@])|(?<![\w.])0 \*|\* 0(?![\w.])|sqrt\(0\)"
)
TOKEN = re.compile(r"\w+|[-+*/@<>]+")


def oddness(change: Change) -> float:
    """Low for a small change, for one that makes the line look like another in its file, and for
    one that reads a variable which nothing else does. High for the opposites."""
    if not isinstance(change.statement, ast.Assign | ast.AugAssign | ast.Return | ast.Expr):
        return 0
    before, after = change.statement, ast.parse(change.new).body[0]
    old, new = _skeleton(before), _skeleton(after)
    elsewhere = _reads(change.site.scope) - _reads(before)
    stored = stored_names(change.site.scope)
    stored |= {node.arg for node in ast.walk(change.site.scope) if isinstance(node, ast.arg)}
    used = [
        len(stored & _reads(statement).keys() - elsewhere.keys()) for statement in (before, after)
    ]
    others = _skeletons(change.site.text) - Counter([old])
    texts = ast.unparse(before), ast.unparse(after)
    tokens = [Counter(TOKEN.findall(text)) for text in texts]
    added, dropped = (tokens[1] - tokens[0]).total(), (tokens[0] - tokens[1]).total()
    swapped = min(added, dropped)
    size = 0.15 * swapped + 0.45 * (added - swapped) ** 0.5 + 0.2 * (dropped - swapped) ** 0.5
    if added - dropped == 1 and not any(kind.startswith(("BinOp", "Call")) for kind in old):
        size += 0.7  # a line that only hands a value on would hardly lack a sign or a transpose
    variables = set(re.findall(r"(?<![\w.'])[^\W\d]\w*\b(?![(.=])", texts[1]))
    size += 0.7 * len(variables - set(TOKEN.findall(_source(change.site.scope))))  # from outside
    size += 0.5 * (new.count("USub") > old.count("USub"))  # a sign is flipped oftener than lost
    size += len(POINTLESS.findall(texts[1])) > len(POINTLESS.findall(texts[0]))
    return size + 0.6 * (bool(others[old]) - bool(others[new])) + 0.8 * (used[0] - used[1])


_source = functools.lru_cache(maxsize=64)(ast.unparse)


def is_sensible(fix: Fix, may_remove: bool) -> bool:
    """False if it only switches code off, as by `x - x`, or removes what it may not."""
    if all(change.new == change.source for change in fix):
        return False
    for change in fix:
        before, after = change.source, change.new
        if len(SWITCHED_OFF.findall(after)) > len(SWITCHED_OFF.findall(before)):
            return False
        kept, old = (Counter(re.findall(r"\b(?!T\b)\w+", text)) for text in (after, before))
        if not may_remove and kept != old:
            return False
    return True


def stored_names(scope: ast.AST) -> set[str]:
    names = (node for node in ast.walk(scope) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _reads(tree: ast.AST) -> Counter[str]:
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return Counter(name.id for name in names if isinstance(name.ctx, ast.Load))


def _skeleton(statement: ast.stmt) -> tuple[str, ...]:
    """Its operators and calls, without the names and the numbers."""
    parts, pending = [], list[ast.AST]([statement])
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Subscript) or (
            isinstance(node, ast.Attribute) and node.attr != "T"
        ):
            pending += [node.value] if isinstance(node.value, ast.Call | ast.BinOp) else []
        elif not isinstance(node, ast.Name | ast.expr_context):
            parts.append(type(node).__name__ + getattr(getattr(node, "func", None), "attr", ""))
            pending += ast.iter_child_nodes(node)
    return tuple(parts)


@functools.lru_cache(maxsize=16)
def _skeletons(text: str) -> Counter[tuple[str, ...]]:
    simple = ast.Assign | ast.AugAssign | ast.Return | ast.Expr
    found = (_skeleton(node) for node in ast.walk(ast.parse(text)) if isinstance(node, simple))
    return Counter(skeleton for skeleton in found if len(skeleton) > 2)
