"""Averages and order statistics."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..arrays.dispatch import unwrap
from ..arrays.values import is_violated
from ..core.op import Array
from ..core.tensor import Primitive
from .declare import Axis, implements, op, operand, refuse
from .indexing import getitem
from .reductions import axes_of


@implements(np.nansum)
def nansum(a: Array, *args: Array, **options: Array) -> Array:
    return np.sum(np.where(np.isnan(a), a.dtype.type(0), a), *args, **options)


@implements(np.nanmean)
def nanmean(a: Array, *args: Array, where: Array = True, **options: Array) -> Array:
    return np.mean(a, *args, where=~np.isnan(a) & where, **options)


@implements(np.average)
def average(
    a: Array, axis: Axis = None, weights: Array = None, returned: bool = False,
    keepdims: bool = False,
) -> Array:  # fmt: skip
    a = operand(a)
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        total = result.dtype.type(math.prod(a.shape[k] for k in axes_of(a, axis)))
    else:
        weights = _aligned(operand(weights), a, axis)
        dtype = np.result_type(a, weights, *[float] * (a.dtype.kind in "biu"))
        a, weights = a.astype(dtype), weights.astype(dtype)
        total = weights.sum(axis, keepdims=keepdims)
        if is_violated(total == 0):
            raise ZeroDivisionError("the weights of average sum to zero")
        result = (a * weights).sum(axis, keepdims=keepdims) / total
    return (result, np.broadcast_to(total, result.shape).copy()[()]) if returned else result


def _aligned(weights: Array, a: Array, axis: Axis) -> Array:
    """The weights, which lie along these axes, ready to broadcast against `a`."""
    if weights.shape == a.shape:
        return weights
    axes = axes_of(a, axis)
    if axis is None or weights.shape != tuple(a.shape[k] for k in axes):
        raise (TypeError if axis is None else ValueError)(
            f"weights of shape {weights.shape} do not fit axis={axis} of shape {a.shape}"
        )
    shape = [size if k in axes else 1 for k, size in enumerate(a.shape)]
    return weights.transpose(np.argsort(axes).tolist()).reshape(shape)


@implements(np.ptp)
def ptp(a: Array, axis: Axis = None, out: None = None, keepdims: bool = False) -> Array:
    return np.max(a, axis, out, keepdims) - np.min(a, axis, out, keepdims)


@implements(np.median)
def median(
    a: Array, axis: Axis = None, out: None = None, overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:  # fmt: skip
    refuse("median", out=out)
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    count = math.prod(a.shape[k] for k in axes)
    rows = np.moveaxis(a, axes, range(-len(axes), 0))
    rows = rows.reshape(*rows.shape[: a.ndim - len(axes)], count)
    order = np.argsort(rows)
    middle = np.take_along_axis(rows, order[..., (count - 1) // 2 : count // 2 + 1], -1)
    last = np.take_along_axis(rows, order[..., -1:], -1)
    result = np.where(np.isnan(last), last, middle).mean(-1)  # a NaN is sorted to the end
    return np.expand_dims(result, axes) if keepdims else result


def _partition_rule(g: Array, out: Array, x: Array, *settings: Array) -> Array:
    """Entries are matched by rank: `argpartition` may arrange them otherwise than `partition`.

    Tied entries are told apart by partitioning their ranks, as if they differed a little.
    """
    ranks = np.argsort(np.argsort(x, kind="stable"))
    places = np.argsort(_partition(ranks.astype(x.dtype), *settings))
    by_value = np.argsort(np.take_along_axis(unwrap(out), places, -1), kind="stable")
    sources = np.take_along_axis(np.take_along_axis(places, by_value, -1), ranks, -1)
    return np.take_along_axis(g, sources, -1)


_partition: Primitive = op(np.partition, _partition_rule, equals=np.partition, takes_stacks=True)


@implements(np.partition)
def partition(
    a: Array,
    kth: int | Sequence[int],
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
) -> Array:
    refuse("partition", order=order)
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    places = tuple(np.ravel(np.asarray(kth)).tolist())
    return _partition(a.swapaxes(axis, -1), places, -1, kind).swapaxes(axis, -1)


_bincount = op(
    np.bincount, None, lambda g, out, x, weights, minlength: getitem(g, x), equals=np.bincount
)


@implements(np.bincount)
def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    if weights is None:
        return np.bincount(unwrap(x), None, minlength)
    x = operand(unwrap(x))
    return _bincount(x.astype(np.intp) if x.dtype == bool else x, operand(weights), minlength)
