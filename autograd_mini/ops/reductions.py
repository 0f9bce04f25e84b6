"""Ops that combine the entries along axes."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..arrays.operators import Function
from ..core.op import Array, Rule
from ..core.tensor import Primitive, apply
from .declare import Axis, DType, implements, op, operand, refuse
from .elementwise import ratio
from .indexing import along, concatenate
from .shapes import stretched


def axes_of(x: Array, axis: Axis) -> tuple[int, ...]:
    if type(axis) is int and x.ndim:
        return (normalize_axis_index(axis, x.ndim),)
    if axis is None or (not x.ndim and axis in (0, -1)):
        return tuple(range(x.ndim))
    return normalize_axis_tuple(axis, x.ndim)


def with_axes(reduced: Array, x: Array, axis: Axis) -> Array:
    """A reduction of `x` with the reduced axes put back, so that it broadcasts against `x`."""
    if reduced.ndim in (0, x.ndim):
        return reduced
    shape = list(x.shape)
    for k in axes_of(x, axis):
        shape[k] = 1
    return reduced.reshape(shape)


def _reduction(ufunc: np.ufunc, rule: Rule, equals: Function, **facts: bool) -> Primitive:
    def forward(x: Array, axis: Axis, keepdims: bool) -> Array:
        return ufunc.reduce(x, axis, keepdims=keepdims)

    return op(forward, rule, equals=equals, keywords=("axis", "keepdims"), **facts)


def _spread_out(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return stretched(g if axis is None else with_axes(g, x, axis), x.shape)


def _share_among_ties(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    winners = (x == with_axes(out, x, axis)).astype(g.dtype)
    return with_axes(g, x, axis) / winners.sum(axis, keepdims=True) * winners


def _norm(x: Array, axis: Axis, keepdims: bool) -> Array:
    return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))


_sum = _reduction(np.add, _spread_out, np.sum, is_linear=True)
_cumsum = op(
    np.cumsum,
    lambda g, out, x, axis: np.flip(np.flip(g, axis).cumsum(axis), axis),
    equals=np.cumsum,
    is_linear=True,
)
euclidean_norm = op(
    _norm, lambda g, out, x, axis, _: with_axes(g, x, axis) * ratio(x, with_axes(out, x, axis))
)


def _prepared(a: Array, dtype: DType, out: Array, where: Array = True, neutral: float = 0) -> Array:
    """Apply the keywords that all reductions share. Entries outside `where` become `neutral`."""
    if out is not None:
        refuse("a reduction", out=out)
    a = a if dtype is None else a.astype(dtype)
    return a if where is True else np.where(where, a, neutral)


def _count(a: Array, axis: Axis, keepdims: bool, where: Array) -> Array:
    if where is True:
        return a.size if axis is None else math.prod(a.shape[k] for k in axes_of(a, axis))
    counts = np.broadcast_to(where, a.shape).sum(axis, keepdims=keepdims)
    return counts.astype(np.result_type(a, 1.0))


@implements(np.sum)
def total(
    a: Array, axis: Axis = None, dtype: DType = None, out: None = None, keepdims: bool = False,
    initial: Array = None, where: Array = True,
) -> Array:  # fmt: skip
    if not (dtype is out is None and where is True):
        a = _prepared(a, dtype, out, where)
    result = apply(_sum, (a, axis, keepdims))
    return result if initial is None else result + initial


@implements(np.mean)
def mean(
    a: Array, axis: Axis = None, dtype: DType = None, out: None = None, keepdims: bool = False,
    where: Array = True,
) -> Array:  # fmt: skip
    summed = total(a, axis, dtype, out, keepdims, where=where)
    is_plain = where is True and summed.size
    return summed / (a.size // summed.size if is_plain else _count(a, axis, keepdims, where))


@implements(np.prod)
def prod(
    a: Array, axis: Axis = None, dtype: DType = None, out: None = None, keepdims: bool = False,
    initial: Array = None, where: Array = True,
) -> Array:  # fmt: skip
    """Built from pairwise products, since the usual rule, `out / x`, fails where an entry is 0."""
    a = _prepared(a, dtype, out, where, neutral=1)
    a = a if a.dtype.kind == "f" else a.astype(np.prod(np.ones(1, a.dtype)).dtype)
    axes = axes_of(a, axis)
    for k in axes:
        while (length := a.shape[k]) != 1:
            if length % 2 or not length:
                a = concatenate([a, np.ones((*a.shape[:k], 1, *a.shape[k + 1 :]), a.dtype)], k)
            if length:
                a = a[along(k, slice(0, None, 2))] * a[along(k, slice(1, None, 2))]
    result = a if keepdims else a.squeeze(axes)
    return result * (1 if initial is None else initial)  # a new array, or a scalar


def _extreme(ufunc: np.ufunc, *functions: Function) -> None:
    reduce = _reduction(ufunc, _share_among_ties, functions[0], is_choice=True)

    @implements(*functions)
    def extreme(
        a: Array, axis: Axis = None, out: None = None, keepdims: bool = False,
        initial: Array = None, where: Array = True,
    ) -> Array:  # fmt: skip
        if initial is None and where is not True:
            raise ValueError("max and min need initial= along with where=")
        a = _prepared(a, None, out, where, -np.inf if ufunc is np.maximum else np.inf)
        if initial is not None and not a.size:
            return a.sum(axis, keepdims=keepdims) + initial
        result = reduce(a, axis, keepdims)
        return result if initial is None else ufunc(result, initial)


_extreme(np.maximum, np.max, np.amax)
_extreme(np.minimum, np.min, np.amin)


def _spread(function: Function, of_deviations: Function) -> None:
    @implements(function)
    def spread(
        a: Array, axis: Axis = None, dtype: DType = None, out: None = None, ddof: float = 0,
        keepdims: bool = False, where: Array = True, mean: Array = None,
        correction: float | None = None,
    ) -> Array:  # fmt: skip
        a = _prepared(a, dtype, out)
        centre = np.mean(a, axis, keepdims=True, where=where) if mean is None else mean
        freedom = _count(a, axis, keepdims, where) - (ddof if correction is None else correction)
        deviations = _prepared(a - centre, None, None, where)
        return of_deviations(deviations, axis, keepdims, abs(freedom * (freedom > 0)))


_spread(np.var, lambda d, axis, keepdims, n: np.sum(d**2, axis, keepdims=keepdims) / n)
_spread(np.std, lambda d, axis, keepdims, n: euclidean_norm(d, axis, keepdims) / n**0.5)


@implements(np.cumsum)
def cumsum(a: Array, axis: int | None = None, dtype: DType = None, out: None = None) -> Array:
    a = _prepared(a, dtype, out)
    return _cumsum(a.ravel(), 0) if axis is None else _cumsum(a, axis)


def _nested_sums(terms: Array, factors: Array) -> Array:
    """Along the last axis, out[i] = terms[i] + factors[i] · out[i+1]. There is one factor fewer.

    Each round doubles the number of terms that an entry has taken in.
    """
    span = 1
    while span < terms.shape[-1]:
        grown = terms[..., :-span] + factors * terms[..., span:]
        last = np.broadcast_to(terms[..., -span:], (*grown.shape[:-1], span))
        terms = np.concatenate([grown, last], -1)
        factors, span = factors[..., :-span] * factors[..., span:], 2 * span
    return terms


def _terms_rule(g: Array, out: Array, terms: Array, factors: Array) -> Array:
    return nested_sums(g[..., ::-1], factors[..., ::-1])[..., ::-1]


def _factors_rule(g: Array, out: Array, terms: Array, factors: Array) -> Array:
    return _terms_rule(g, out, terms, factors)[..., :-1] * out[..., 1:]


def _cumprod_rule(g: Array, out: Array, x: Array, axis: int) -> Array:
    """Along the last axis. It never divides by `x`, which may hold zeros."""
    sums = nested_sums(g, x[..., 1:])
    return concatenate([sums[..., :1], sums[..., 1:] * out[..., :-1]], -1)


nested_sums = op(_nested_sums, _terms_rule, _factors_rule, takes_stacks=True)
_cumprod = op(np.cumprod, _cumprod_rule, equals=np.cumprod, takes_stacks=True)


@implements(np.cumprod)
def cumprod(a: Array, axis: int | None = None, dtype: DType = None, out: None = None) -> Array:
    a = _prepared(a, dtype, out)
    a, axis = (a.ravel(), axis or 0) if axis is None or not a.ndim else (a, axis)
    return _cumprod(a.swapaxes(axis, -1), -1).swapaxes(axis, -1)


@implements(np.diff)
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    a = operand(a)
    if n < 0:
        raise ValueError(f"the order of diff must not be negative, but is {n}")
    axis = normalize_axis_index(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [operand(part) for part in (prepend, a, append) if part is not None]
        a = concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in parts], axis)
    for _ in range(n):
        a = a[along(axis, slice(1, None))] - a[along(axis, slice(-1))]
    return a


@implements(np.trace)
def trace(
    a: Array,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DType = None,
    out: None = None,
) -> Array:
    return total(np.diagonal(a, offset, axis1, axis2), -1, dtype, out)
