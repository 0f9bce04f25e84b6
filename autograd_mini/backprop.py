"""The reverse walk: from a result back to everything that it was made from."""

import functools
from collections.abc import Callable, Container
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import ndarray

from .singular import Care
from .values import Array, has_nan

if TYPE_CHECKING:
    from .tensor import Tensor


class Step(NamedTuple):
    """How a tensor was made. `tensor._step` is a bare tuple of these, which is sooner built."""

    op: Any
    parents: tuple  # the arguments, of which only the Tensors count
    wanted: list[int]  # the positions of those that need a gradient
    values: list[Any]  # of the arguments, as the forward pass saw them
    options: dict[str, Any]
    out: Array


Found = list[tuple["Tensor", Array]]
Operands = Callable[["Tensor"], tuple[Array, list[Array]]]

SCALARS = (np.float64, np.float32)


class Piece:
    """The gradient of `x[index]`. All pieces of one `x` are placed at once, by `assemble`."""

    def __init__(self, values: Array, index: Any, assemble: Callable[..., Array]) -> None:
        self.values, self.index, self.assemble = values, index, assemble


def gradients(
    seeds: Found,
    targets: Container[int] | None = None,
    oldest: int = 1,
    operands: Operands | None = None,
) -> Found:
    """`walk`, but a NaN that reaches an input is either shown to be harmless, or an error."""
    with np.errstate(all="ignore"):
        found = walk(seeds, targets, oldest, operands)
        if not _is_spoiled(found, targets):
            return found
        care = Care(apply_rule, seeds)  # only now pay for telling harmless NaNs from real ones
        found = walk(seeds, targets, oldest, operands, care)
        if not _is_spoiled(found, targets):
            return found
    if np.geterr()["invalid"] != "ignore":
        raise FloatingPointError(care.fault)
    return found


def _is_spoiled(found: Found, targets: Any) -> bool:
    for tensor, gradient in found:
        if (targets or tensor._step is None) and has_nan(getattr(gradient, "_data", gradient)):
            return True
    return False


def walk(
    seeds: Found,
    targets: Container[int] | None = None,
    oldest: int = 1,
    operands: Operands | None = None,
    care: Care | None = None,
) -> Found:
    """Each tensor under the seeded ones (or each whose stamp is in `targets`) with its gradient.

    The newest tensor comes first, so all its uses have been visited before it. The walk stops at
    tensors stamped before `oldest`. The rules run on the values that the forward pass saw, or on
    what `operands` gives in their place.
    """
    found, heap = [], list[tuple[int, Any]]()
    totals: dict[int, Array] = {}
    pieces: dict[int, list[Piece]] = {}
    for root, seed in seeds:
        totals[root._stamp] = seed
        heappush(heap, (root._stamp, root))
    while heap:
        stamp, tensor = heappop(heap)
        g = totals.pop(stamp)
        if stamp in pieces:
            placed = pieces[stamp][0].assemble(pieces.pop(stamp), tensor.shape)
            g = placed if g is None else g + placed
        if targets is None or stamp in targets:
            found.append((tensor, g))
        if tensor._step is None:
            continue
        op, parents, wanted, values, options, out = tensor._step
        if operands:
            out, values = operands(tensor)
        for position in wanted:
            parent, value, rule = parents[position], values[position], op.rules[position]
            stamp = parent._stamp
            if stamp > oldest:
                continue
            if care:
                part = care.gradient(tensor, position, g, out, values)
            elif len(values) == 2 and not options:  # the commonest call, in its quickest spelling
                part = rule(g, out, values[0], values[1])
            else:
                part = rule(g, out, *values, **options)
            if stamp not in totals:
                totals[stamp] = None
                heappush(heap, (stamp, parent))
            kind = type(part)
            if kind is ndarray:
                if part.shape != value.shape or part.dtype is not value.dtype:
                    part = fit_gradient(part, value, op.name)
            elif kind is Piece:
                pieces.setdefault(stamp, []).append(part)
                continue
            elif kind is not type(value) or kind not in SCALARS:
                part = fit_gradient(part, value, op.name)
            total = totals[stamp]  # never `+=`: one array can be the gradient of several tensors
            totals[stamp] = part if total is None else total + part
    return found


def apply_rule(step: Step, position: int, g: Array, out: Array, values: list[Array]) -> Array:
    """One rule's result as a whole array, before broadcasting is undone."""
    op, options = step[0], step[4]
    part = op.rules[position](g, out, *values, **options)
    return part.assemble([part], values[position].shape) if type(part) is Piece else part


def fit_gradient(part: Array, value: Array, name: str) -> Array:
    """Undo broadcasting and promotion: give `part` the shape and dtype of `value`."""
    if not hasattr(part, "shape"):
        raise TypeError(f"the rule of {name} returned {type(part).__name__}, not an array")
    if part.shape != value.shape:
        axes, keep = _broadcast_axes(part.shape, value.shape)
        if axes is None:
            raise ValueError(
                f"the rule of {name} gave shape {part.shape} for an argument of {value.shape}"
            )
        part = np.add.reduce(part, axes, keepdims=keep)
        part = part if part.ndim == value.ndim else part.reshape(value.shape)
    if value.dtype.kind != "f":
        raise TypeError(
            f"{name} got integers that require a gradient: make them with Tensor(data, True)"
        )
    return part if part.dtype == value.dtype else part.astype(value.dtype)


@functools.lru_cache(256)
def _broadcast_axes(have: tuple[int, ...], want: tuple[int, ...]) -> tuple[Any, Any]:
    """The axes that broadcasting added or stretched, and whether it stretched any."""
    extra = len(have) - len(want)
    if extra < 0 or any(size not in (1, have[k]) for k, size in enumerate(want, extra)):
        return None, False
    stretched = [k for k, size in enumerate(want, extra) if size != have[k]]
    return (*range(extra), *stretched), bool(stretched)


def graph_of(root: "Tensor") -> list["Tensor"]:
    """Every tensor that `root` was made from, constants too, newest first."""
    found, pending = {root._stamp: root}, [root]
    while pending:
        step = pending.pop()._step
        for parent in step[1] if step else ():
            if hasattr(parent, "_stamp") and parent._stamp not in found:
                found[parent._stamp] = parent
                pending.append(parent)
    return [found[stamp] for stamp in sorted(found)]
