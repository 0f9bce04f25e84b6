"""The reverse walk: from a result back to everything that it was made from."""

from collections.abc import Callable, Container, Iterator
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

import numpy as np

from .singular import Care
from .values import Array, has_nan

if TYPE_CHECKING:
    from .tensor import Tensor

# How a tensor was made: op, parent Tensors (None for plain arguments), the positions that want a
# gradient, the arguments' values, the keywords, and the output's value.
Step = tuple[Any, list[Any], list[int], list[Any], dict[str, Any], Array]


class Piece:
    """The gradient of `x[index]`. All pieces of one `x` are placed at once, by `assemble`."""

    def __init__(self, values: Array, index: Any, assemble: Callable[..., Array]) -> None:
        self.values, self.index, self.assemble = values, index, assemble


def gradients(
    root: "Tensor", seed: Array, targets: Container[int] | None = None, **settings: Any
) -> list[tuple["Tensor", Array]]:
    """The gradient of every tensor under `root`, or of those whose stamp is in `targets`."""

    def collect(care: Care | None) -> list[tuple["Tensor", Array]]:
        found = walk(root, seed, care=care, **settings)
        return list(found) if targets is None else [p for p in found if p[0]._stamp in targets]

    def spoiled(found: list[tuple["Tensor", Array]]) -> bool:
        for tensor, gradient in found:
            is_input = tensor._step is None or targets is not None
            if is_input and has_nan(getattr(gradient, "_data", gradient)):
                return True
        return False

    with np.errstate(all="ignore"):
        found = collect(None)
        if not spoiled(found):
            return found
        care = Care(apply_rule)  # rare, so only now pay for telling harmless NaNs from real ones
        found = collect(care)
        if not spoiled(found):
            return found
    if np.geterr()["invalid"] != "ignore":
        raise FloatingPointError(care.fault)
    return found


def walk(
    root: "Tensor",
    seed: Array,
    oldest: int = 1,
    operands: Callable[["Tensor"], tuple[Array, list[Array]]] | None = None,
    care: Care | None = None,
) -> Iterator[tuple["Tensor", Array]]:
    """Yield each tensor with its gradient, newest first, so that all its uses come before it.

    The walk stops at tensors stamped before `oldest`. The rules run on the values that the
    forward pass saw, or on what `operands` gives in their place.
    """
    heap, tensors = [root._stamp], {root._stamp: root}
    totals: dict[int, Array] = {root._stamp: seed}
    pieces: dict[int, list[Piece]] = {}
    while heap:
        stamp = heappop(heap)
        tensor, g = tensors.pop(stamp), totals.pop(stamp, None)
        if stamp in pieces:
            placed = pieces[stamp][0].assemble(pieces.pop(stamp), tensor.shape)
            g = placed if g is None else g + placed
        yield tensor, g
        if tensor._step is None:
            continue
        op, parents, wanted, values, options, out = tensor._step
        if operands:
            out, values = operands(tensor)
        for position in wanted:
            parent = parents[position]
            stamp = parent._stamp
            if stamp > oldest:
                continue
            if care:
                part = care.gradient(tensor, position, g, out, values)
            else:
                part = op.rules[position](g, out, *values, **options)
            if stamp not in tensors:
                tensors[stamp] = parent
                heappush(heap, stamp)
            if type(part) is Piece:
                pieces.setdefault(stamp, []).append(part)
                continue
            value = values[position]
            if getattr(part, "shape", None) != value.shape or part.dtype is not value.dtype:
                part = fit_gradient(part, value, op.name)
            # Never `+=`: one array can be the gradient of several tensors.
            totals[stamp] = totals[stamp] + part if stamp in totals else part


def apply_rule(step: Step, position: int, g: Array, out: Array, values: list[Array]) -> Array:
    """One rule's result as a whole array, before broadcasting is undone."""
    op, options = step[0], step[4]
    part = op.rules[position](g, out, *values, **options)
    return part.assemble([part], values[position].shape) if type(part) is Piece else part


def fit_gradient(part: Array, value: Array, name: str) -> Array:
    """Undo broadcasting and promotion: give `part` the shape and dtype of `value`."""
    if not hasattr(part, "shape"):
        raise TypeError(f"the rule of {name} returned {type(part).__name__}, not an array")
    have, want = part.shape, value.shape
    if have != want:
        extra = len(have) - len(want)
        axes = list(range(extra))
        for axis, size in enumerate(want, extra):
            if extra < 0 or (size != have[axis] and size != 1):
                raise ValueError(f"the rule of {name} gave shape {have} for an argument of {want}")
            if size != have[axis]:
                axes.append(axis)
        keep = len(axes) > extra
        part = np.add.reduce(part, tuple(axes), keepdims=keep)
        if keep and extra:
            part = part.reshape(want)
    return part if part.dtype == value.dtype else part.astype(value.dtype)


def graph_of(root: "Tensor") -> list["Tensor"]:
    """Every tensor that `root` was made from, constants too, newest first."""
    found, pending = {root._stamp: root}, [root]
    while pending:
        step = pending.pop()._step
        for parent in step[1] if step else ():
            if parent is not None and parent._stamp not in found:
                found[parent._stamp] = parent
                pending.append(parent)
    return [found[stamp] for stamp in sorted(found)]
