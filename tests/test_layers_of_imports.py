"""Imports run one way, so that the core can be read on its own."""

import ast
from pathlib import Path

import autograd_mini

PACKAGE = Path(autograd_mini.__file__).parent
LEVELS = {"ops": 1, "batching": 2, "transforms": 2, "trace": 3, "compile": 4, "check": 4, "show": 4}


def test_no_module_imports_from_above_or_beside_it():
    crossings = set()
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                crossings.add((parts[0], node.module.partition(".")[0]))
    assert ("compile", "trace") in crossings
    for user, used in crossings:
        assert LEVELS.get(used, 0) <= min(LEVELS.get(user, 0), 3), f"{user} imports {used}"
