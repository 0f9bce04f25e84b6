"""Backpropagation: the chain rule, applied to each Node from the result back to the leaves."""

import functools
from collections.abc import Callable, Container
from heapq import heappop, heappush

import numpy as np

from .graph import Node
from .op import Array

ApplyRule = Callable[[Node, int, Array], Array]
Gradients = dict[Node, Array]
PLAIN = {np.ndarray, np.float64, np.float32}  # the types that a gradient usually has


def apply_rule(node: Node, position: int, g: Array) -> Array:
    """From the gradient of a Node's result to the gradient of its argument at `position`."""
    return node.op.rules[position](g, node.out, *node.args)  # type: ignore[misc]


def backprop(
    seeds: Gradients,
    rule: ApplyRule = apply_rule,
    since: int = 0,
    targets: Container[Node] | None = None,
) -> Gradients:
    """The gradient of each Node under the seeded ones. For a cost J the seed is ∂J/∂J = 1.

    A value that was used several times gets the sum of what its users send back. So a Node must
    wait for all its users, and taking the newest Node first ensures that: users are always newer.

    `grad(f)` passes `since`, to leave out the Nodes that are older than its call of `f`, and
    `targets`, the only Nodes whose gradients it wants back.
    """
    found, totals = {}, dict(seeds)  # `totals` has the sum so far for each waiting Node
    waiting = sorted([(-node.order, node) for node in totals])  # a heap, with the newest on top
    while waiting:
        node = heappop(waiting)[1]
        g = totals.pop(node)
        if type(g) not in PLAIN and isinstance(g, LazySum):
            g = g.total()
        if node.keeps_grad if targets is None else node in targets:
            found[node] = g
        for position, parent in node.parents:
            if parent.order < since:
                continue
            part, arg = rule(node, position, g), node.args[position]
            if part.shape != arg.shape or part.dtype is not arg.dtype:
                part = unbroadcast(part, arg)
            if parent in totals:
                # Not +=: gradients may share an array. NumPy reuses a large one that is unshared.
                totals[parent] = totals.pop(parent) + part
            else:
                totals[parent] = part
                heappush(waiting, (-parent.order, parent))
    return found


def unbroadcast(g: Array, arg: Array) -> Array:
    """Give `g` the shape and dtype of `arg`.

    In `z + b`, NumPy repeats a column `b` for each column of `z`. Each repeat is a use of `b`, so
    the gradient is summed over the repeats.
    """
    if g.shape != (shape := arg.shape):
        g = sum_to_shape(g, shape)
    return g if g.dtype == arg.dtype else g.astype(arg.dtype)


def sum_to_shape(g: Array, shape: tuple[int, ...]) -> Array:
    axes, ones = _how_to_sum(g.shape, shape, g.dtype)
    if ones is None or type(g) is not np.ndarray:
        total = np.add.reduce(g, axes, keepdims=len(axes) > g.ndim - len(shape))
    else:  # for a bias, a product with ones gives the same sum several times faster
        left, right = (g, ones) if axes[0] == g.ndim - 1 else (ones.T, g)
        total = left.dot(right) if g.ndim == 2 else left @ right
    return total if total.ndim == len(shape) else total.reshape(shape)


@functools.lru_cache(32)
def _how_to_sum(
    given: tuple[int, ...], wanted: tuple[int, ...], dtype: np.dtype
) -> tuple[tuple[int, ...], np.ndarray | None]:
    """The axes to sum over and, for the rows or columns of small matrices, a column of ones."""
    added = len(given) - len(wanted)
    axes = *range(added), *[k for k, size in enumerate(wanted, added) if size != given[k]]
    is_bias = len(axes) == 1 and axes[0] >= len(given) - 2 >= 0 and given[-2] * given[-1] < 2**18
    return axes, np.ones((given[axes[0]], 1), dtype) if is_bias else None


class LazySum:
    """A rule may return one of these in place of an array, if it is cheaper to add up later.

    The gradient of `x[3]` is such a case: zeros in the shape of `x`, but for one entry.
    """

    __array_ufunc__ = None  # so that `array + lazy_sum` is left to the LazySum

    def __add__(self, other: Array) -> "LazySum":
        raise NotImplementedError

    def total(self) -> Array:
        raise NotImplementedError
