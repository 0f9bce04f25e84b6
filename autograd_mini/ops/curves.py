"""Functions given by samples or by coefficients: their values, slopes and areas."""

import operator
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.op import Array
from .declare import Axis, DType, implements, operand, refuse
from .elementwise import floating, nonzero
from .indexing import getitem


def _in_double(x: Array) -> Array:
    x = operand(x)
    return x if x.dtype == float else x.astype(float, casting="same_kind")


@implements(np.linspace)
def linspace(
    start: Array, stop: Array, num: int = 50, endpoint: bool = True, retstep: bool = False,
    dtype: DType = None, axis: int = 0, device: Literal["cpu"] | None = None,
) -> Array:  # fmt: skip
    if operator.index(num) < 0:
        raise ValueError(f"linspace cannot give {num} samples")
    ends = [x if type(x) in (int, float) else operand(x) for x in (start, stop)]
    precision = np.result_type(*ends, 1.0)
    start, stop = (operand(x).astype(precision, casting="same_kind") for x in ends)
    span, intervals = stop - start, num - 1 if endpoint else num
    step = span / max(intervals, 1)
    counts = np.arange(num, dtype=precision, device=device).reshape(num, *[1] * span.ndim)
    samples = counts * step + start
    if endpoint and num > 1:
        samples = np.where(counts == intervals, stop, samples)
    samples = np.moveaxis(samples, 0, axis)
    if dtype is not None:
        samples = (np.floor(samples) if np.issubdtype(dtype, np.integer) else samples).astype(dtype)
    return (samples, step if intervals > 0 else np.nan) if retstep else samples


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    refuse("polyval", x=x if isinstance(x, np.poly1d) else None)
    x = operand(x)
    total = np.zeros(x.shape, x.dtype)
    for coefficient in operand(p):
        total = total * x + coefficient
    return total


@implements(np.interp)
def interp(
    x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None, period: Array = None
) -> Array:
    """At a knot, the slope is that of the piece to its right; at the last, to its left."""
    x, xp, fp = map(_in_double, (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp needs xp and fp of one length, not {xp.shape} and {fp.shape}")
    if period is not None:
        if period == 0:
            raise ValueError("the period of interp must not be 0")
        period, left, right = abs(period), None, None
        x, order = x % period, np.argsort(xp % period)
        xp, fp = getitem(xp % period, order), getitem(fp, order)
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    after = np.minimum(np.searchsorted(xp, x, "right"), len(xp) - 1)
    before = np.maximum(after - 1, 0)
    x0, x1, f0, f1 = (getitem(values, k) for values in (xp, fp) for k in (before, after))
    is_left, is_right = x < xp[0], x > xp[-1]
    share = (x1 - np.where(is_left | is_right, x1, x)) / nonzero(x1 - x0)
    inside = _weighted(f0, share) + _weighted(f1, 1 - share)
    inside = np.where(is_right, fp[-1] if right is None else _in_double(right), inside)
    return np.where(is_left, fp[0] if left is None else _in_double(left), inside)[()]


def _weighted(value: Array, share: Array) -> Array:
    """At a knot, an infinite or missing neighbour does not count."""
    return share * np.where((share == 0) & ~np.isfinite(value), 0, value)


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = operand(y)
    if x is not None:
        x = operand(x)
        dx = np.diff(x) if x.ndim == 1 else np.diff(x, axis=axis)
        if x.ndim == 1:
            dx = np.moveaxis(dx.reshape(-1, *[1] * (y.ndim - 1)), 0, axis)
    y = y.swapaxes(axis, 0)
    return np.sum(dx * (y[1:] + y[:-1]).swapaxes(axis, 0) / 2.0, axis)


@implements(np.gradient)
def gradient(f: Array, *spacings: Array, axis: Axis = None, edge_order: int = 1) -> Array:
    f = floating(f)
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    if not spacings or (len(spacings) == 1 and not np.ndim(spacings[0])):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient got {len(spacings)} spacings for {len(axes)} axes")
    slopes = [
        _slopes(f.swapaxes(k, -1), floating(spacing), edge_order).swapaxes(k, -1).astype(f.dtype)
        for k, spacing in zip(axes, spacings, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Along the last axis, the slope of the parabola through each point and its neighbours."""
    if edge_order not in (1, 2) or f.shape[-1] <= edge_order:
        raise ValueError("gradient needs an edge_order of 1 or 2, and more samples than that")
    if spacing.shape not in ((), f.shape[-1:]):
        raise ValueError(f"coordinates of shape {spacing.shape} do not fit {f.shape[-1]} samples")
    steps = np.diff(spacing) if spacing.ndim else np.broadcast_to(spacing, f.shape[-1] - 1)
    chords, widths = np.diff(f) / steps, steps[:-1] + steps[1:]
    if spacing.ndim:
        inner = (chords[..., :-1] * steps[1:] + chords[..., 1:] * steps[:-1]) / widths
    else:  # with even spacing the middle point cancels, so it must not pass on a NaN
        inner = (f[..., 2:] - f[..., :-2]) / widths
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:  # a chord's slope is the mean of the parabola's at its two ends
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return np.concatenate([first, inner, last], -1)
