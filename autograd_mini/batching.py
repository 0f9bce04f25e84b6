"""Many backward passes at once, for Jacobians: the rules run on a whole batch of gradients."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .arraylike import ArrayLike
from .ops.indexing import add_into_zeros, parts_of
from .ops.reductions import axes_of
from .primitive import Primitive
from .tensor import RECORDED, runner, set_to
from .tree import flatten, unflatten
from .values import Substitute, has_nan

MOST_ENTRIES = 2**17  # in one array of a batch; more would no longer fit the processor's cache
FIRST_BATCH = 16


def matrix_of(linear: Callable[[Any], Any], like: Any, may_batch: bool) -> list[list[Any]]:
    """For each array in `like` and each that `linear` returns, the block of its matrix."""
    leaves, structure = flatten(like)

    def response(number: int, seed: Any) -> list[Any]:
        seeds = [np.zeros(leaf.shape, leaf.dtype) for leaf in leaves]
        seeds[number] = seed
        return flatten(linear(unflatten(structure, seeds)))[0]

    return [_for_each_entry(partial(response, k), x, may_batch) for k, x in enumerate(leaves)]


def _for_each_entry(pull_back: Callable[[Any], list[Any]], out: Any, may_batch: bool) -> list[Any]:
    """The results of `pull_back` for a 1 in each entry of `out`, stacked in front in its shape."""
    parts, done, count = [], 0, FIRST_BATCH
    while done < max(out.size, 1):
        count = min(count, out.size - done) if may_batch else min(1, out.size)
        units = np.eye(out.size, max(count, 1), -done, out.dtype).reshape(*out.shape, max(count, 1))
        if count > 1:
            try:
                with set_to(runner, batching := _Batching()):
                    parts.append([_stacked(g, count) for g in pull_back(Batch(units))])
            except Exception:  # a rule that a Batch does not suit; a true error comes again
                may_batch = False
                continue
            done, count = done + count, max(2, MOST_ENTRIES // max(batching.largest, out.size))
        else:
            parts.append([g[None][:count] for g in pull_back(units[..., 0])])
            done += 1
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return [column.reshape(out.shape + column.shape[1:]) for column in columns]


def _stacked(g: Any, count: int) -> np.ndarray:
    return (
        np.moveaxis(g.value, -1, 0) if type(g) is Batch else np.broadcast_to(g, (count, *g.shape))
    )


class _Batching:
    largest = 1

    def __call__(self, op: Primitive, values: list[Any], options: dict[str, Any]) -> Any:
        result = _run(op, values, options)
        self.largest = max(self.largest, getattr(result, "size", 1))
        return result


class CannotBatch(Exception):
    """The passes have to be made one by one."""


class Batch(ArrayLike, Substitute):
    """Looks like one array, but `value` has a further, last axis, so that indices still fit."""

    __slots__ = ("value", "shape", "ndim", "dtype", "size")

    def __init__(self, value: np.ndarray) -> None:
        self.value, self.dtype = value, value.dtype
        self.shape, self.ndim, self.size = value.shape[:-1], value.ndim - 1, value[..., 0].size

    def copy(self) -> "Batch":
        return self

    def has_nan(self) -> bool:
        if has_nan(self.value):
            raise CannotBatch
        return False

    def _call(self, function: Any, args: tuple, options: dict[str, Any]) -> Any:
        return RECORDED[function](*args, **options)

    def _operate(self, function: Any, operands: tuple) -> Any:
        return RECORDED[function].apply(operands, {})

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise CannotBatch


def _run(op: Primitive, values: list[Any], options: dict[str, Any]) -> Any:
    """Run one op. Rules are linear in the gradient, so few kinds of op ever meet a Batch."""
    batches = [value for value in values if type(value) is Batch]
    if not batches or not op.equals:
        return op.forward(*values, **options)
    function, x, count = op.equals, batches[0].value, batches[0].value.shape[-1]
    if function is np.matmul:
        return Batch(_matmul(*values))
    if isinstance(function, np.ufunc) or function is np.where:
        return Batch(function(*map(_aligned, values)))
    if function is add_into_zeros:
        shape, dtype, indices, *pieces = values
        return Batch(
            function((*shape, count), dtype, [*map(_index, indices)], *map(_aligned, pieces))
        )
    if function is np.sum:
        axes = axes_of(values[0], options.get("axis"))
        return Batch(x.sum(axes, keepdims=options.get("keepdims", False)))
    if function is operator.getitem:
        return Batch(x[_index(values[1])])
    if function in (np.reshape, np.broadcast_to):
        return Batch(function(x, (*np.ravel(values[1]).astype(int), count)))
    if function is np.transpose:
        return Batch(x.transpose(*values[1], -1))
    if function is np.cumsum:
        return Batch(x.cumsum(values[1] % (x.ndim - 1)))
    if function is np.asarray:
        return Batch(x.astype(values[1]))
    raise CannotBatch


def _aligned(operand: Any) -> Any:
    if type(operand) is Batch:
        return operand.value
    return operand[..., None] if type(operand) is np.ndarray else operand


def _index(index: Any) -> tuple:
    return (*parts_of(index), slice(None))


def _matmul(a: Any, b: Any) -> np.ndarray:
    if type(a) is type(b) or max(a.ndim, b.ndim) > 2:
        raise CannotBatch
    return np.tensordot(a, b.value, 1) if type(b) is Batch else b.T @ a.value
