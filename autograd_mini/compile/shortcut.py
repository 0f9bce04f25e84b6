"""A quick test for "the same kind of call as last time", written out as straight-line Python."""

from collections.abc import Callable

import numpy as np

from ..arrays.tree import Leaf, Structure
from ..trace.calls import unusual_keys

Matcher = Callable[[tuple], list[Leaf] | None]


def matcher(structure: Structure, leaves: list[Leaf], with_strides: bool) -> Matcher | None:
    """A function from arguments to the program's inputs, or to None if they are of another kind.

    There is none for arguments that hold anything but arrays, numbers and strings.
    """
    if any(type(key) is not int for key in unusual_keys(structure)):
        return None
    if not all(
        type(leaf) in (np.ndarray, float, int, bool, str) or isinstance(leaf, np.number)
        for leaf in leaves
    ):
        return None
    lines, inputs, remaining = ["def match(a):"], [], iter(leaves)
    known: dict[str, Leaf] = {}

    def constant(value: Leaf) -> str:
        known[f"k{len(known)}"] = value
        return f"k{len(known) - 1}"

    def visit(name: str, structure: Structure) -> None:
        kind, keys, inner = structure or (type(leaf := next(remaining)), None, ())
        tests = [f"type({name}) is not {constant(kind)}"]
        if structure and kind is not type(None):
            tests.append(
                f"len({name}) != {len(inner)}"
                if keys is None
                else f"tuple({name}) != {constant(keys)}"
            )
            if any(type(key) is not str for key in keys or ()):  # 1 equals 1.0 and True
                tests.append(f"repr(tuple({name})) != {constant(repr(keys))}")
        elif kind is np.ndarray:
            tests += [
                f"{name}.shape != {leaf.shape}",
                f"{name}.dtype is not {constant(leaf.dtype)}",
            ]
            tests += [f"{name}.strides != {leaf.strides}"] * with_strides
        elif kind in (int, bool, str):
            tests.append(f"{name} != {constant(leaf)}")
        lines.append(f"if {' or '.join(tests)}: return None")
        if not structure and kind not in (int, bool, str):
            inputs.append(name)
        if members := [f"{name}_{k}" for k in range(len(inner))]:
            lines.append(f"{', '.join(members)}, = {name}{'' if keys is None else '.values()'}")
        for member, its_structure in zip(members, inner, strict=True):
            visit(member, its_structure)

    visit("a", structure)
    exec("\n    ".join([*lines, f"return [{', '.join(inputs)}]"]), known)
    return known["match"]
