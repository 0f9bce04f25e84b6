"""Many rows of a Jacobian in one walk, without the cost of tracing it first.

The rules are given a gradient that looks like one array, and holds a whole batch. Rules are linear
in the gradient, so it meets few kinds of op. Any other is a TypeError, and the walk is then traced.
"""

from typing import NoReturn

import numpy as np

from ..arrays.operators import ArrayLike, Function, Options, recordable_form
from ..arrays.values import TracerBase, concrete, has_nan
from ..core.op import Array, Op, set_to, watcher
from ..trace.program import GuardFailed, Variable
from .batching import BATCH_RULES, Batch


def pull_back_rows(pull_back: Function, seeds: np.ndarray) -> list[Array]:
    """`pull_back` of each of the seeds: for each argument a Batch, or one gradient for all."""
    with set_to(watcher, _run):
        return list(map(_as_batch, pull_back(Rows(seeds))))


class Rows(ArrayLike, TracerBase):
    __slots__ = ("batch", "shape", "ndim", "dtype")

    def __init__(self, values: np.ndarray) -> None:
        self.batch, self.dtype = Batch(values), values.dtype
        self.shape, self.ndim = values.shape[1:], values.ndim - 1

    value = property(lambda self: self.batch.values[0])
    size = property(lambda self: self.value.size)

    def copy(self, *settings: object) -> "Rows":
        return self  # no built-in rule writes to its gradient

    snapshot = as_array = as_view = copy

    def assume_no_nan(self) -> None:
        if has_nan(self.batch.values):
            raise GuardFailed("a gradient is NaN")

    def _apply(self, op: Op, args: tuple) -> Array:
        return _run(op, args)

    def _call(self, function: Function, args: tuple, options: Options) -> Array:
        return (recordable_form(function) or _refuse)(*args, **options)

    def __array__(self, *args: object, **options: object) -> NoReturn:
        _refuse()

    __bool__ = __array__


def _run(op: Op, values: list[Array] | tuple) -> Array:
    args = list(map(_as_batch, values))
    batches = [arg for arg in args if type(arg) is Batch]
    if not batches:
        return op.forward(*values)
    if op.is_elementwise or op.takes_stacks:
        ndim = max([getattr(value, "ndim", 0) for value in values])
        return Rows(op.forward(*[a.with_ndim(ndim) if type(a) is Batch else a for a in args]))
    rule = BATCH_RULES.get(op.equals) or _refuse()
    count = len(args) - len(op.keywords)
    options = dict(zip(op.keywords, args[count:], strict=True))
    with set_to(watcher, None):
        step = Variable.like(op.forward(*map(concrete, values)), function=op.equals)
        return Rows(rule(step, len(batches[0].values), *args[:count], **options))


def _as_batch(item: Array) -> Array:
    return item.batch if type(item) is Rows else item


def _refuse(*args: object, **options: object) -> NoReturn:
    raise TypeError("this step cannot take all rows at once")
