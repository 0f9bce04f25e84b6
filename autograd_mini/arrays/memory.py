"""Lean graphs, which keep only the values that their rules read.

Two kinds of Node are lean, and so is all that is computed from them. One is an argument of `grad`,
whose graph is walked only once. The other is a write such as `x[i] = y`, or each version of `x`
would stay in memory. Diagrams and the search for a NaN call `restore` to recompute what is missing.
"""

import dis
import functools
import gc
from collections.abc import Container, Iterable
from types import CodeType
from typing import NoReturn

import numpy as np

from ..core.backprop import apply_rule
from ..core.graph import Node, history
from ..core.op import Array, current_watcher
from .values import IMMUTABLE, TracerBase

# The flags of a Node's `memory_flags`, which it passes on to all that is computed from it.
FOR_ONE_WALK, AFTER_A_WRITE = 1, 2  # why it is lean
HAS_MET_A_LARGE_ARRAY = 4  # until then there is nothing to forget

# An array is worth forgetting if it has more entries than this. The second is lower because an
# array that is filled entry by entry has as many versions as entries.
LARGEST_KEPT, LARGEST_KEPT_VERSION = 8192, 256

# glibc hands memory back to the system once twice as much is free as the largest block freed so
# far. Each walk would then fault its arrays in anew, which can cost more than its arithmetic.
# Freeing one large block, which is never touched, makes it keep up to 32 MB for reuse.
np.empty(2**24, np.uint8)


class seldom_collecting:
    """Makes Python look for garbage less often, while a graph or a tape grows.

    Each look goes through the new Nodes and frees none, which can double the time of a long loop.
    """

    RARE = 100_000  # new objects between looks; Python's own figure is 2,000 or less

    def __enter__(self) -> None:
        self.usual = gc.get_threshold()[0]
        if 0 < self.usual < self.RARE:  # else it is off, or an outer block or another thread is in
            gc.set_threshold(self.RARE)

    def __exit__(self, *error: object) -> None:
        if 0 < self.usual < self.RARE == gc.get_threshold()[0]:
            gc.set_threshold(self.usual)


class Forgotten:
    """What is left of an array: enough for the rules that only ask for its shape."""

    __slots__ = ("shape", "dtype", "ndim", "size")

    def __init__(self, array: np.ndarray) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        self.ndim, self.size = array.ndim, array.size

    def __array__(self, *args: object, **options: object) -> NoReturn:
        raise TypeError("this tensor comes from inside a finished `grad`: use its .detach()")


def keep_only_what_is_read(node: Node, memory_flags: int) -> None:
    if memory_flags == FOR_ONE_WALK and node.out.size <= LARGEST_KEPT:
        node.memory_flags = memory_flags
        return
    node.memory_flags = memory_flags | HAS_MET_A_LARGE_ARRAY
    out, first = node.out, node.args[node.parents[0][0]]
    has_arrays = type(out) not in IMMUTABLE or type(first) not in IMMUTABLE
    if has_arrays and (_is_large(out, node) or _is_large(first, node)):
        node.has_large_values = True
        _forget(node, frozenset.intersection(*[_unread(node, k) for k, _ in node.parents]))


def apply_rule_and_release(node: Node, position: int, g: Array) -> Array:
    """For a graph's last walk: after a Node's last rule, forget all that can be computed again."""
    part = apply_rule(node, position, g)
    if (
        node.has_large_values
        and node.memory_flags & FOR_ONE_WALK
        and position == node.parents[-1][0]
    ):
        _forget(node, range(-1, len(node.args)))
    return part


def restore(roots: Iterable[Node]) -> None:
    """Compute again every value that the graph under `roots` has forgotten."""
    run = current_watcher()
    for node in sorted(history(roots), key=lambda node: node.order):
        for position, parent in node.parents:
            if type(node.args[position]) is Forgotten:
                node.args[position] = parent.out
        if node.op and type(node.out) is Forgotten:
            with np.errstate(all="ignore"):  # the forward pass has given its warnings
                node.out = run(node.op, node.args) if run else node.op.forward(*node.args)


def _forget(node: Node, positions: Container[int]) -> None:
    """Position -1 is the result. A leaf's value stays, since nothing could give it back."""
    for position, parent in node.parents:
        value = node.args[position]
        if parent.op and _is_large(value, node):
            if position in positions:
                node.args[position] = Forgotten(value)
            elif type(value) is np.ndarray and value.size < getattr(value.base, "size", 0) // 4:
                node.args[position] = value.copy()  # one row would keep the whole array alive
    if -1 in positions and node.op and not node.op.is_own and _is_large(node.out, node):
        node.out = Forgotten(node.out)


def _is_large(value: Array, node: Node) -> bool:
    """A small view counts if it keeps a large array in memory."""
    if type(value) is not np.ndarray:
        return isinstance(value, TracerBase) and _is_large(value.value, node)
    owner = value.base if type(value.base) is np.ndarray else value
    return owner.size > (
        LARGEST_KEPT_VERSION if node.memory_flags & AFTER_A_WRITE else LARGEST_KEPT
    )


def _unread(node: Node, position: int) -> frozenset[int]:
    """The positions of the values that one rule does without."""
    if node.op.is_linear:
        return frozenset(range(-1, len(node.args)))
    if node.op.is_product:
        return frozenset((-1, position))
    return _unused_parameters(getattr(node.op.rules[position], "__code__", None))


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
