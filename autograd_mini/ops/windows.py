"""A window that slides along an array, and convolution."""

from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays.values import TracerBase
from ..core.op import Array
from ..core.tensor import Tensor, apply
from .declare import Axis, Shape, implements, op, operand, refuse
from .views import TensorView, ViewOp


def _with_zeros(x: Array, before: int, after: int) -> Array:
    """Padded along the last axis."""
    ends = [np.zeros((*x.shape[:-1], count), x.dtype) for count in (before, after)]
    return np.concatenate([ends[0], x, ends[1]], -1)


def _windows_rule(g: Array, out: Array, x: Array, size: int, axis: int) -> Array:
    """Entry (i, j) came from x[i + j], so shift row i by i places, and add the rows.

    Padding the rows and reading them back one entry shorter makes all those shifts at once.
    """
    g = np.moveaxis(g, axis - 1, -2)
    g = g if g.shape[-2] <= size else g.mT
    stack, rows, length = g.shape[:-2], g.shape[-2], x.shape[axis]
    flat = _with_zeros(g, 0, rows).reshape(*stack, rows * (length + 1))
    shifted = flat[..., : rows * length].reshape(*stack, rows, length)
    return np.moveaxis(shifted.sum(-2), -1, axis)


class _Windows(ViewOp):
    """Always a view, although its `base` does not show that."""

    def __call__(self, x: Array, *settings: Array) -> Array:
        result = apply(self, (x, *settings))
        if isinstance(result, TracerBase):
            return result.as_view(x, self, settings)
        return TensorView(result, x, self, settings) if isinstance(x, Tensor) else result


_windows = _Windows(
    "sliding_window_view",
    sliding_window_view,
    [_windows_rule],
    sliding_window_view,
    is_linear=True,
    takes_stacks=True,
)


@implements(sliding_window_view)
def windows(
    x: Array, window_shape: Shape, axis: Axis = None, subok: bool = False, writeable: bool = False
) -> Array:
    refuse("sliding_window_view", writeable=writeable or None)
    sizes = np.ravel(window_shape).tolist()
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim, None, True)
    if len(sizes) != len(axes):
        raise ValueError(f"a window of shape {window_shape} needs {len(sizes)} axes, not {axes}")
    for size, k in zip(sizes, axes, strict=True):
        x = _windows(x, size, k - x.ndim)  # counted from the end, an axis also fits a batch
    return x


def _convolve(a: Array, v: Array, mode: Literal["full", "valid"]) -> Array:
    """Along the last axis. For "valid", `a` is at least as long as `v`."""
    if a.ndim == v.ndim == 1:
        return np.convolve(a, v, mode)
    a, v = (a, v) if a.shape[-1] >= v.shape[-1] else (v, a)
    size = v.shape[-1]
    a = _with_zeros(a, size - 1, size - 1) if mode == "full" else a
    return np.vecdot(sliding_window_view(a, size, -1), v[..., None, ::-1].copy())


def _signal_rule(g: Array, out: Array, a: Array, v: Array, mode: str) -> Array:
    return _convolution(g, v[..., ::-1], "valid" if mode == "full" else "full")


def _kernel_rule(g: Array, out: Array, a: Array, v: Array, mode: str) -> Array:
    pair = (g, a[..., ::-1]) if mode == "full" else (a[..., ::-1], g)
    return _convolution(*pair, "valid")


_convolution = op(_convolve, _signal_rule, _kernel_rule, takes_stacks=True, is_sum=True)


def _signals(*arrays: Array) -> list[Array]:
    signals = [np.atleast_1d(operand(x)) for x in arrays]
    if any(x.ndim > 1 or not x.size for x in signals):
        shapes = " and ".join(str(x.shape) for x in signals)
        raise ValueError(f"convolve and correlate need vectors with entries, not shapes {shapes}")
    return signals


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    refuse("convolve or correlate", mode=None if mode in ("full", "same", "valid") else mode)
    a, v = sorted(_signals(a, v), key=len, reverse=True)
    if mode != "same":
        return _convolution(a, v, mode)
    start = (len(v) - 1) // 2
    return _convolution(a, v, "full")[start : start + len(a)]


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = _signals(a, v)
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]
