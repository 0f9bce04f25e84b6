"""The fast path for "the same kind of call as last time", written out as straight-line Python."""

from collections.abc import Callable
from contextvars import Context, copy_context
from itertools import count

import numpy as np

from ..arrays.tree import Structure, Tree
from ..trace.calls import Call, Traced, unusual_keys
from ..trace.environment import Environment
from ..trace.mentions import IS
from .backends import Runner
from .source import tree_text

# It takes the context that the program was last run in, and the arguments. It gives a tuple that
# holds the results, or None if the program does not fit.
Shortcut = Callable[[Context, tuple], tuple[Tree] | None]
FIXED = (int, bool, str)


def shortcut(call: Call, env: Environment, traced: Traced, run: Runner) -> Shortcut | None:
    """There is none for arguments that hold anything but arrays, numbers and strings."""
    if traced.captured or IS in env.names:
        return None
    if any(type(key) is not int for key in unusual_keys(call.structure)) or not all(
        type(leaf) in (np.ndarray, float, *FIXED) or isinstance(leaf, np.number)
        for leaf in call.leaves
    ):
        return None
    lines, inputs, leaves = ["def shortcut(context, a):"], [], iter(call.leaves)
    known: dict = {"has_changed": env.change, "run": run, "copy_context": copy_context}

    def constant(value: object) -> str:
        known[name := f"k{len(known)}"] = value
        return name

    def visit(name: str, structure: Structure) -> None:
        kind, keys, inner = structure or (type(leaf := next(leaves)), None, ())
        tests = [f"type({name}) is not {constant(kind)}"]
        if keys is not None:
            tests.append(f"tuple({name}) != {constant(keys)}")
            if any(type(key) is not str for key in keys):  # 1 equals 1.0 and True
                tests.append(f"repr(tuple({name})) != {constant(repr(keys))}")
        elif structure and kind is not type(None):
            tests.append(f"len({name}) != {len(inner)}")
        elif kind is np.ndarray:
            tests.append(f"{name}.shape != {leaf.shape}")
            tests.append(f"{name}.dtype is not {constant(leaf.dtype)}")
            tests += [f"{name}.strides != {leaf.strides}"] * bool(traced.strides)
        elif kind in FIXED:
            tests.append(f"{name} != {constant(leaf)}")
        lines.append(f"if {' or '.join(tests)}: return None")
        if not structure and kind not in FIXED:
            inputs.append(name)
        if members := [f"{name}_{k}" for k in range(len(inner))]:
            lines.append(f"{', '.join(members)}, = {name}{'' if keys is None else '.values()'}")
        for member, its_structure in zip(members, inner, strict=True):
            visit(member, its_structure)

    visit("a", call.structure[2][0])
    results = tree_text(traced.results, map("outputs[{}]".format, count()), constant)
    lines += [
        "try:",  # the context holds no_grad, np.errstate and any trace
        "    if copy_context() != context or has_changed(): return None",
        "except ValueError: return None",  # someone's context variable holds arrays
        f"outputs = run([{', '.join(inputs)}])",
        f"return None if outputs is None else ({results},)",
    ]
    exec("\n    ".join(lines), known)
    return known["shortcut"]
