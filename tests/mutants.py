"""Plants one fault at a time between `# backward` and `# end` in a correct program's source."""

import ast
import contextlib
import copy
import io
import warnings
from pathlib import Path
from typing import NamedTuple

PROGRAMS = sorted((Path(__file__).parent / "engine/check/audit/programs").glob("*.py"))
FLIPS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult}


class Mutant(NamedTuple):
    text: str
    line: int
    statement: str


def mutants(path):
    text = path.read_text()
    lines, marked, inside = text.split("\n"), set(), False
    for number, line in enumerate(lines, 1):
        inside = line.strip() == "# backward" or (inside and line.strip() != "# end")
        marked |= {number} if inside else set()
    simple = ast.Assign | ast.AugAssign | ast.Return
    statements = [s for s in ast.walk(ast.parse(text)) if isinstance(s, simple)]
    statements = [s for s in statements if s.lineno in marked and s.lineno == s.end_lineno]
    names = [n.id for s in statements for n in ast.walk(s) if isinstance(n, ast.Name)]
    names = sorted(set(names) - {"np", "self", "range", "len"})
    for statement in statements:
        for new in sorted(set(_variants(statement, names)) - {ast.unparse(statement)}):
            changed = lines[:]
            changed[statement.lineno - 1] = " " * statement.col_offset + new
            yield Mutant("\n".join(changed), statement.lineno, new)


def _variants(statement, names):
    if isinstance(statement, ast.AugAssign):
        yield ast.unparse(
            ast.AugAssign(statement.target, FLIPS[type(statement.op)](), statement.value)
        )
        yield f"{ast.unparse(statement.target)} = {ast.unparse(statement.value)}"
    for position, node in enumerate(ast.walk(statement.value)):
        for new in _replacements(node, names):
            twin = copy.deepcopy(statement)
            old = list(ast.walk(twin.value))[position]
            old.__class__, old.__dict__ = type(new), vars(new)
            yield ast.unparse(twin)


def _replacements(node, names):
    if isinstance(node, ast.BinOp):
        if type(node.op) in FLIPS:
            yield from (
                node.left,
                node.right,
                ast.BinOp(node.left, FLIPS[type(node.op)](), node.right),
            )
        if isinstance(node.op, ast.Sub | ast.MatMult):
            yield ast.BinOp(node.right, node.op, node.left)
        if isinstance(node.op, ast.Pow):
            yield node.left
    elif isinstance(node, ast.Attribute) and node.attr == "T":
        yield node.value
    elif isinstance(node, ast.Attribute) and node.attr in ("sum", "mean"):
        yield ast.Attribute(node.value, "mean" if node.attr == "sum" else "sum")
    elif isinstance(node, ast.Compare):
        yield ast.Compare(
            node.left, [ast.Lt() if type(node.ops[0]) is ast.Gt else ast.Gt()], node.comparators
        )
    elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
        yield ast.Constant(1 - node.value if node.value in (0, 1) else node.value + 1)
    elif isinstance(node, ast.Name) and node.id in names:
        yield ast.Name(names[names.index(node.id) - 1])
        yield ast.Name(names[(names.index(node.id) + 1) % len(names)])


def outcome(text):
    """What a program leaves in its variables after a short run, or None if it crashes."""
    space = {"__name__": "__main__", "range": lambda *a: range(*a)[:25]}
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        try:
            exec(text, space)
        except Exception:
            return None
    return space


def with_fixes(text, mistakes):
    """The program as a user would mend it."""
    lines = text.split("\n")
    for mistake in mistakes:
        old = lines[mistake.line - 1]
        lines[mistake.line - 1] = old[: len(old) - len(old.lstrip())] + mistake.fix
    return "\n".join(lines)
