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

from .op import Array, Op

next_order = itertools.count().__next__


class Node:
    """One step, `out = op.forward(*args)`. A leaf, such as a weight, has no op."""

    grad: Array = None  # what `backward()` has added up here
    name: str | None = None
    group: str | None = None

    # Skip these three on a first reading: they save memory, and change no gradient. With them,
    # arrays/memory.py lets go of values that no rule will read.
    leanness = 0  # flags: the reasons to keep only the values that its op's rules read
    has_large_values = False
    keeps_grad = True  # False once no Tensor can ask for its `grad`

    def __init__(
        self,
        requires_grad: bool = False,
        op: Op | None = None,
        args: Array = (),
        out: Array = None,
        parents: Sequence[tuple[int, Node]] = (),
        constants: Sequence[tuple[int, Node]] = (),
    ) -> None:
        self.requires_grad = requires_grad
        self.op: Op = op  # type: ignore[assignment]
        self.args = args  # the values, as the forward pass saw them
        self.out = out
        self.parents = parents  # (position in args, its Node) for each that needs a gradient
        self.constants = constants  # the same for the other Tensors; only diagrams use these
        self.order = next_order()  # higher than that of all its parents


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
