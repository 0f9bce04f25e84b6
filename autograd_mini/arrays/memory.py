"""Lean graphs, which keep only the values that their rules read.

A graph is lean from the arguments of `grad` on, and from a write such as `x[i] = y` on: else each
version of `x` would stay in memory. Diagrams and the walk for NaNs `restore` what was forgotten.
"""

import dis
import functools
from collections.abc import Container, Iterable
from types import CodeType
from typing import NoReturn

import numpy as np

from ..core.graph import Node, history
from ..core.op import Array

WORTH_FORGETTING = 256  # entries


class Forgotten:
    """What is left of an array: enough for the rules that only ask for its shape."""

    __slots__ = ("shape", "dtype", "ndim", "size")

    def __init__(self, array: np.ndarray) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        self.ndim, self.size = array.ndim, array.size

    def __array__(self, *args: object, **options: object) -> NoReturn:
        raise TypeError("this tensor comes from inside a finished `grad`: use its .detach()")


def keep_only_what_is_read(node: Node) -> None:
    node.is_lean = True
    if _is_large(node.out) or _is_large(node.args[node.parents[0][0]]):
        unread: set[int] = set(range(-1, len(node.args)))
        for position, _ in node.parents:
            unread &= _unread(node.op, position, len(node.args))
        _forget(node, unread)


def release(node: Node) -> None:
    """Forget all that can be computed again, once the walk has passed this Node."""
    _forget(node, range(-1, len(node.args)))


def restore(roots: Iterable[Node]) -> None:
    """Compute again every value that the graph under `roots` has forgotten."""
    for node in sorted(history(roots), key=lambda node: node.order):
        for position, parent in node.parents:
            if type(node.args[position]) is Forgotten:
                node.args[position] = parent.out
        if node.op and type(node.out) is Forgotten:
            with np.errstate(all="ignore"):  # the forward pass has given its warnings
                node.out = node.op.forward(*node.args)


def _forget(node: Node, positions: Container[int]) -> None:
    """Position -1 is the result. A leaf's value stays, since nothing could give it back."""
    for position, parent in node.parents:
        value = node.args[position]
        if parent.op and _is_large(value):
            if position in positions:
                node.args[position] = Forgotten(value)
            elif value.base is not None and value.size < np.size(value.base) // 4:
                node.args[position] = value.copy()  # one row would keep the whole array alive
    if -1 in positions and node.op and not node.op.is_own and _is_large(node.out):
        node.out = Forgotten(node.out)


def _is_large(value: Array) -> bool:
    if type(value) is not np.ndarray:
        return False
    return value.size > WORTH_FORGETTING or getattr(value.base, "size", 0) > WORTH_FORGETTING


def _unread(op: Array, position: int, count: int) -> frozenset[int]:
    """The positions of the values that one rule does without."""
    if op.is_linear:
        return frozenset(range(-1, count))
    if op.is_product:
        return frozenset((-1, position))
    return _unused_parameters(getattr(op.rules[position], "__code__", None))


@functools.cache
def _unused_parameters(code: CodeType | None) -> frozenset[int]:
    """Of `rule(g, out, *args)`, those that its code never mentions."""
    if code is None:
        return frozenset()
    mentioned = set(code.co_cellvars)
    for step in dis.get_instructions(code):
        if "FAST" in step.opname:  # one instruction can name two variables
            mentioned.update(step.argval if type(step.argval) is tuple else [step.argval])
    parameters = code.co_varnames[1 : code.co_argcount]
    return frozenset(k for k, name in enumerate(parameters, -1) if name not in mentioned)
