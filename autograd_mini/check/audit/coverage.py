"""Finds the lines that look like training but never ran: another branch, or a second model."""

import ast
import re
from collections.abc import Iterable
from pathlib import Path

from ...source import Site
from .case import Case
from .tape import RATE_WORDS

PRODUCT = re.compile(r" [*@] |(dot|matmul|multiply|outer|einsum)\(")
MOST_LINES = 8


def unreached(case: Case, reached: Iterable[Site]) -> list[str]:
    """Notes on products in the functions of the backward pass, or with its learning rate."""
    backward = case.round.needed - case.forward - case.round.starts
    sites = {step.site for step in backward if step.site}
    inputs = case.round.inputs(backward)
    numbers = {step for each in inputs for step in (each, *each.parents) if not step.shape}
    rates = {step.name.rpartition(".")[2] for step in numbers if RATE_WORDS.search(step.name)}
    run = {(site.file, site.line) for site in reached}
    notes = []
    for file, text in {site.file: site.text for site in sites}.items():
        scopes = {site.scope for site in sites if site.file == file}
        functions = [scope for scope in scopes if isinstance(scope, ast.FunctionDef)]
        lines = sorted(
            statement.lineno
            for statement in ast.walk(ast.parse(text))
            if isinstance(statement, ast.Assign | ast.AugAssign | ast.Return | ast.Expr)
            and (file, statement.lineno) not in run
            and _is_training(statement, functions, rates)
        )
        if lines:
            shown = ", ".join(map(str, lines[:MOST_LINES])) + ", …" * (len(lines) > MOST_LINES)
            where = f"line{'s' * (len(lines) > 1)} {shown} of {Path(file).name}"
            notes.append(f"Not reached in the rounds that were audited, so not checked: {where}.")
    return notes


def _is_training(statement: ast.stmt, functions: list[ast.FunctionDef], rates: set[str]) -> bool:
    source = re.sub(r"f?'.*?'|f?\".*?\"", "", ast.unparse(statement))  # without its texts
    is_inside = any(f.lineno < statement.lineno <= (f.end_lineno or 0) for f in functions)
    has_rate = not rates.isdisjoint(re.findall(r"\w+", source))
    return bool(PRODUCT.search(source)) and "print(" not in source and (is_inside or has_rate)
