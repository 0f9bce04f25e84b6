"""Imports run one way, so that the core can be read on its own."""

import ast
import functools
from graphlib import TopologicalSorter
from pathlib import Path

import autograd_mini

PACKAGE = Path(autograd_mini.__file__).parent
LEVELS = [
    {"core", "arrays", "files"}, {"ops", "source"}, {"trace"}, {"compile"},
    {"transforms"}, {"show"}, {"check"}, {"toolkit"},
]  # fmt: skip


@functools.cache
def imports():
    """For each module of the package, those that it imports at its top."""
    modules = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    found = {}
    for name, path in modules.items():
        found[name] = set()
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.level:
                parent = name.split(".")[: -node.level] + ([node.module] if node.module else [])
                for alias in node.names:
                    options = [parent + [alias.name], parent, parent + ["__init__"]]
                    found[name].add(next(o for o in map(".".join, options) if o in modules))
    del found["__init__"]
    return found


def test_no_module_imports_from_above_it_or_in_a_circle():
    levels = {package: level for level, packages in enumerate(LEVELS) for package in packages}
    for user, modules in imports().items():
        for used in modules:
            assert levels[used.split(".")[0]] <= levels[user.split(".")[0]], (
                f"{user} imports {used}"
            )
    TopologicalSorter(imports()).prepare()


def test_only_the_tensor_meets_the_helpers_of_the_core():
    found = imports()
    assert found["core.graph"] == {"core.op"}
    assert found["core.op"] == set()
    assert found["core.backprop"] == {"core.graph", "core.op"}
    assert {module.split(".")[0] for module in found["core.tensor"]} == {"core", "arrays"}


def test_nn_uses_only_public_names_and_the_toolkit():
    trees = [ast.parse(path.read_bytes()) for path in PACKAGE.with_name("nn").rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    used = {node.module for node in nodes if (node.module or "").startswith("autograd_mini")}
    assert used == {"autograd_mini", "autograd_mini.toolkit"}
