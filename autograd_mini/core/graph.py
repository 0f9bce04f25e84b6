"""The graph: what a computation remembers, so that it can be gone through backwards.

For `z = W @ x + b`, each of the five values has a Node:

    W ──┐
        matmul ──┐
    x ──┘        add      (the Node of z; its parents are the Nodes of `W @ x` and of b)
    b ───────────┘

A Node points at the Nodes that it was made from, and never at its users.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .op import Array, Op

next_order = itertools.count().__next__


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """One step, `out = op.forward(*args)`. A leaf, such as a weight, has no op."""

    requires_grad: bool = False
    op: Op = None  # type: ignore[assignment]
    args: list[Array] = field(default_factory=list)  # the values, as the forward pass saw them
    out: Array = None
    parents: Sequence[tuple[int, Node]] = ()  # (position in args, Node), if it needs a gradient
    constants: Sequence[tuple[int, Node]] = ()  # the same for the other Tensors, for diagrams
    order: int = field(default_factory=next_order)  # higher than that of all its parents
    grad: Array = None  # what `backward()` has added up here
    name: str | None = None
    group: str | None = None

    # Skip these three on a first reading: they save memory, and change no gradient.
    memory_flags: int = 0  # for arrays/memory.py, which drops the values that no rule will read
    has_large_values: bool = False
    keeps_grad: bool = True  # False once no Tensor can ask for its `grad`


class Handle:
    """A value, and the Node that made it. `Tensor` builds on this.

    A Node's values never change. An update, `x += y` or `x[i] = y`, points the handle at a new
    value, so every name for `x` sees the change, and older graphs still hold what they saw.
    """

    __slots__ = ("value", "node")
    value: Array
    node: Node


def history(roots: Iterable[Node], since: int = 0, with_constants: bool = False) -> set[Node]:
    """The roots, and all Nodes that they were made from. It stops at those older than `since`."""
    found = set(roots)
    pending = list(found)
    while pending:
        node = pending.pop()
        if node.order >= since:
            for _, parent in [*node.parents, *node.constants] if with_constants else node.parents:
                if parent not in found:
                    found.add(parent)
                    pending.append(parent)
    return found
