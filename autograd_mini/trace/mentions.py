"""The names that a piece of code mentions, read from its bytecode."""

import dis
import functools
import types
from typing import NamedTuple

IS, MATCH_CLASS = "is", "match case"  # among the names, for code that uses these


class Mentions(NamedTuple):
    globals: set[str]
    names: set[str]  # of globals and of attributes
    imports: set[tuple[int, str]]  # the number of leading dots, and the rest
    constants: set[object]


@functools.lru_cache(1024)
def mentions_of(code: types.CodeType) -> Mentions:
    """What the code, and all code inside it, refers to."""
    found = Mentions(set(), set(code.co_names), set(), set())
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for k, step in enumerate(steps):
        if step.opname.endswith(("_GLOBAL", "LOAD_NAME")):
            found.globals.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            found.imports.add((steps[k - 2].argval, step.argval))
        elif step.opname == "IS_OP" and steps[k - 1].opname != "LOAD_CONST":
            found.names.add(IS)
        elif step.opname == "MATCH_CLASS":
            found.names.add(MATCH_CLASS)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            for own, inner in zip(found, mentions_of(constant), strict=True):
                own |= inner  # type: ignore[operator]
        elif isinstance(constant, str | tuple | frozenset):
            found.constants.add(constant)
    return found
