"""The tape: each value that a program computed, and what it was computed from."""

import ast
import math
import operator
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...source import Site

Value = Any  # an array, a number or a pandas object; also lists and tuples of those
SYNONYMS = {
    "sub": "subtract", "mul": "multiply", "truediv": "divide", "neg": "negative", "pow": "power",
    "T": "transpose", "absolute": "abs", "fabs": "abs", "matmul": "dot", "amax": "max",
    "amin": "min", "fsum": "sum", "fmax": "maximum", "fmin": "minimum",
}  # fmt: skip
# Steps that hand on the entries of their first argument unchanged.
REARRANGING = {
    "array", "asarray", "asmatrix", "astype", "atleast_1d", "atleast_2d", "copy", "expand_dims",
    "flatten", "float", "float32", "float64", "getitem", "item", "matrix", "ravel", "reshape",
    "squeeze", "tolist", "transpose",
}  # fmt: skip
ADDING = {"add", "subtract"}
MULTIPLYING = {"multiply", "dot", "einsum"}
COMPARING = {"lt", "le", "gt", "ge"}
RATE_WORDS = re.compile(r"lr|rate|(?<![bh])eta|alpha|step", re.IGNORECASE)
ACTIVATING = {"exp", "tanh", "expit"}
JOINING = {"concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"}


@dataclass(eq=False, slots=True)
class Step:
    """`function(*args, **options)`, where Steps stand for earlier values. An input has no function.

    A step that could not be seen into has parents but no function.
    """

    site: Site | None
    kind: str  # the function's NumPy name
    function: Callable[..., Value] | None = None
    args: tuple[Value, ...] = ()
    parents: list["Step"] = field(default_factory=list)
    options: dict[str, Value] = field(default_factory=dict)
    number: int = 0  # its position on the tape
    shape: tuple[int, ...] = ()
    snapshot: Value = None  # None for an array that was written to, until somebody needs all of it
    name: str = ""
    summary: object = None  # of its value, once somebody has asked
    users: list["Step"] = field(default_factory=list)
    aliases: list[tuple[int, Site]] = field(default_factory=list)  # when and where, as `db = delta`

    def __repr__(self) -> str:
        return f"<{self.number} {self.name or self.kind} {self.shape}>"

    @property
    def statement(self) -> ast.stmt | None:
        return self.site.statement if self.site else None

    @property
    def scope(self) -> ast.AST | None:
        return self.site.scope if self.site else None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def value(self) -> Value:
        """What the program got."""
        if self.snapshot is None and self.kind == "setitem":
            writes = [self]
            while (base := writes[-1].args[0]).snapshot is None and base.kind == "setitem":
                writes.append(base)
            array = base.value.copy()
            for write in reversed(writes):
                index, new = filled(write.args[1:], recorded)
                array[index] = new
            self.snapshot = array
        return self.snapshot

    @property
    def is_partial_write(self) -> bool:
        """Whether it is a version of an array of which only parts are read before the next write.

        Copying each such version would make a loop of writes take quadratic time and memory.
        """
        if self.kind != "setitem":
            return False
        kinds = [user.kind if user.args and user.args[0] is self else "" for user in self.users]
        return kinds.count("setitem") == 1 and {"setitem", "getitem"}.issuperset(kinds)

    @property
    def is_margin_test(self) -> bool:
        """Whether it reads `y * score < 1`, or the opposite, with labels y of ±1."""
        bound = self.args[1] if self.kind in COMPARING else None
        if type(bound) not in (int, float) or bound != 1:
            return False
        factors = self.args[0].parents if getattr(self.args[0], "kind", "") == "multiply" else ()
        return any(np.all(np.abs(factor.value) == 1) for factor in factors)

    @property
    def operands(self) -> list["Step"]:
        """Its parents, less a test of the margin, which only decided that the step was taken."""
        return [parent for parent in self.parents if not parent.is_margin_test]

    @property
    def is_float(self) -> bool:
        """Whether it can carry a gradient, as a mask or an index cannot."""
        value = self.snapshot
        return (
            value is None
            or isinstance(value, float | list | tuple)
            or np.asarray(value).dtype.kind in "fO"
        )


def recorded(step: Step) -> Value:
    return step.value


def filled(item: Value, value_of: Callable[[Step], Value]) -> Value:
    """`item` with a value in the place of each Step."""
    kind = type(item)
    if kind is Step:
        return value_of(item)
    if kind is tuple or kind is list:
        return kind([filled(member, value_of) for member in item])
    if kind is dict:
        return {key: filled(member, value_of) for key, member in item.items()}
    return item


def scatter(shape: tuple[int, ...], index: Value, new: Value) -> np.ndarray:
    np.add.at(zeros := np.zeros(shape), index, new)
    return zeros


def kind_of(name: str) -> str:
    return SYNONYMS.get(name, name)


def stripped(step: Step) -> Step:
    """The value that `step` only copies, reshapes or picks from."""
    while step.kind in REARRANGING and step.args and isinstance(step.args[0], Step):
        step = step.args[0]
    return step


def ancestors(steps: Iterable[Step], within: Container[Step]) -> set[Step]:
    """`steps` and all that they were computed from, as far as the way stays `within`."""
    return _reached(steps, within, operator.attrgetter("parents"))


def descendants(steps: Iterable[Step], within: Container[Step]) -> set[Step]:
    return _reached(steps, within, operator.attrgetter("users"))


def _reached(
    steps: Iterable[Step], within: Container[Step], neighbours: Callable[[Step], list[Step]]
) -> set[Step]:
    found = set(steps)
    stack = list(found)
    while stack:
        for step in neighbours(stack.pop()):
            if step not in found and step in within:
                found.add(step)
                stack.append(step)
    return found


@dataclass
class Span:
    """The steps whose numbers lie between two bounds, inclusive."""

    first: float = -np.inf
    last: float = np.inf
    without: Container[Step] = ()

    def __contains__(self, step: Any) -> bool:
        return self.first <= step.number <= self.last and step not in self.without


def in_order(steps: Iterable[Step]) -> list[Step]:
    return sorted(steps, key=operator.attrgetter("number"))


def place(step: Step) -> str:
    """As in "line 31 of network.py"."""
    if step.site is None:
        return "an input"
    return f"line {step.site.line} of {Path(step.site.file).name}"


class Unclear(Exception):
    """Why no verdict can be given."""
