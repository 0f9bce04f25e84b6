"""`h += x` makes a new Tensor, where NumPy would change the array under all its names.

A function given to `grad` must mean what it means on arrays. So there, neither the old tensor nor
anything that shares its memory may be used again.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from .arraylike import ArrayLike
from .backprop import Step, graph_of
from .values import Substitute

# Within a transform: each tensor that was updated, and the stamp of that moment.
updates: ContextVar[dict[Any, int] | None] = ContextVar("updates", default=None)
VIEWS = ("getitem", "reshape", "transpose")


def _refuse(*args: Any, **options: Any) -> NoReturn:
    raise TypeError(
        "an array is used under another name, or as a view, after `+=` or its like changed it. "
        "That cannot be recorded: write `h = h + x`, and use the new `h`"
    )


class Superseded(ArrayLike, Substitute):
    def __init__(self, value: Any) -> None:
        self.shape, self.ndim = value.shape, value.ndim
        self.dtype, self.size = value.dtype, value.size

    _call = _operate = _update = __array__ = copy = as_data_of = item = _refuse


def supersede(tensor: Any, stamp: int) -> None:
    updated = updates.get()
    if updated is None or not (tensor._step and tensor.ndim):  # NumPy's scalars never change
        return
    for each in [tensor, *_viewed_by(tensor)]:
        if not each._step:  # it would change the function's argument
            _refuse()
        each._data, updated[each] = Superseded(each._data), stamp


def refuse_outdated_views(outputs: list[Any], updated: dict[Any, int]) -> None:
    """A view that was taken before an update must not be used after it."""
    tensors = {tensor for out in outputs for tensor in graph_of(out) if tensor._step}
    uses = [
        (parent, t._stamp) for t in tensors for parent in t._step[1] if hasattr(parent, "_step")
    ]
    for view, moment in uses + [(out, -np.inf) for out in outputs]:
        if any(updated.get(base, -np.inf) > moment for base in _viewed_by(view)):
            _refuse()


def _viewed_by(tensor: Any) -> Iterator[Any]:
    while tensor._step and (step := Step(*tensor._step)).op.name in VIEWS:
        out, source = (getattr(value, "value", value) for value in (step.out, step.values[0]))
        if not np.may_share_memory(out, source):
            return
        tensor = step.parents[0]
        yield tensor
