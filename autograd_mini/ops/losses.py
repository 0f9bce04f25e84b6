"""Softmax and the losses. Each is one op, because its gradient is simpler than its parts'."""

import numpy as np

from ..arrays.dispatch import unwrap
from ..arrays.values import is_violated
from ..core.op import Array
from ..core.tensor import Primitive
from .basic import sigmoid, squared_error
from .declare import Axis, op, operand
from .elementwise import gap, nonzero
from .reductions import axes_of, with_axes


def _shifted(x: Array, axis: Axis) -> Array:
    return x - np.maximum.reduce(x, axis, keepdims=True)


def _softmax(x: Array, axis: Axis) -> Array:
    e = np.exp(_shifted(x, axis))
    return e / np.add.reduce(e, axis, keepdims=True)


def _log_softmax(x: Array, axis: Axis) -> Array:
    x = _shifted(x, axis)
    return x - np.log(np.add.reduce(np.exp(x), axis, keepdims=True))


def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Array:
    top = np.maximum.reduce(x, axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore"):
        result = np.log(np.add.reduce(np.exp(x - top), axis, keepdims=True)) + top
    return result if keepdims else result.squeeze(axes_of(x, axis))[()]


def _bce(p: Array, y: Array, count: int) -> Array:
    if is_violated((p < 0) | (p > 1) | ((p == 0) & (y != 0)) | ((p == 1) & (y != 1))):
        raise ValueError(
            "a probability is outside [0, 1], or is exactly 0 or 1 against its target. "
            "Pass the values before the sigmoid to bce_with_logits, which is exact for all of them"
        )
    return -np.sum(y * np.log(nonzero(p)) + (1 - y) * np.log1p(-p * (p != 1))) / count


def _bce_with_logits(z: Array, y: Array, count: int) -> Array:
    return np.add.reduce(np.maximum(z, 0.0) - z * y + np.log1p(np.exp(-abs(z))), None) / count


def _cross_entropy(z: Array, y: Array, axis: Axis, count: int) -> Array:
    # A class without a target may be impossible, and 0 · -inf would be NaN.
    return -np.add.reduce(y * np.where(y, _log_softmax(z, axis), 0.0), None) / count


def _logsumexp_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return with_axes(g, x, axis) * softmax(gap(x, with_axes(unwrap(out), x, axis)), axis)


_softmax_op = op(_softmax, lambda g, out, x, axis: out * (g - (g * out).sum(axis, keepdims=True)))
_log_softmax_op = op(
    _log_softmax, lambda g, out, x, axis: g - np.exp(out) * g.sum(axis, keepdims=True)
)
_logsumexp_op = op(_logsumexp, _logsumexp_rule)
_bce_op = op(
    _bce,
    lambda g, out, p, y, count: g / count * ((1 - y) / nonzero(1 - p) - y / nonzero(p)),
    lambda g, out, p, y, count: g / count * (np.log1p(-p) - np.log(p)),
)
_bce_with_logits_op = op(
    _bce_with_logits,
    lambda g, out, z, y, count: g / count * (sigmoid(z) - y),
    lambda g, out, z, y, count: -g / count * z,
)
_cross_entropy_op = op(
    _cross_entropy,
    lambda g, out, z, y, axis, count: (
        g / count * (softmax(z, axis) * np.add.reduce(y, axis, keepdims=True) - y)
    ),
    lambda g, out, z, y, axis, count: -g / count * log_softmax(z, axis),
)


def softmax(x: Array, axis: Axis) -> Array:
    """exp(x), scaled to sum to 1 along `axis`."""
    return _softmax_op(x, axis)


def log_softmax(x: Array, axis: Axis) -> Array:
    """log(softmax(x)), without underflow."""
    return _log_softmax_op(x, axis)


def logsumexp(x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))) along `axis`, or over all entries, without overflow."""
    return _logsumexp_op(x, axis, keepdims)


def _loss(loss: Primitive, pred: Array, target: Array, reduction: str, *axis: Axis) -> Array:
    pred, target = operand(pred), operand(target)
    if pred.shape != target.shape:
        raise ValueError(
            f"{loss.name} needs equal shapes, but the prediction has {pred.shape} and the target "
            f"{target.shape}. Reshape one: broadcasting would compare every pair"
        )
    if reduction not in ("mean", "sum"):
        raise ValueError(f"reduction must be 'mean' or 'sum', not {reduction!r}")
    if target.dtype.kind != "f":
        target = target.astype(np.result_type(pred.dtype, 1.0))
    count = 1 if reduction == "sum" else pred.size
    if not count:
        raise ValueError(f"{loss.name} cannot take the mean of no entries")
    if axis and reduction == "mean":
        for k in axes_of(pred, axis[0]):
            count //= pred.shape[k]
    return loss(pred, target, *axis, count)


def mse(pred: Array, target: Array, reduction: str = "mean") -> Array:
    """The squared error, averaged (or summed) over all entries."""
    return _loss(squared_error, pred, target, reduction)


def bce(p: Array, target: Array, reduction: str = "mean") -> Array:
    """The binary cross-entropy of probabilities, averaged (or summed) over all entries."""
    return _loss(_bce_op, p, target, reduction)


def bce_with_logits(z: Array, target: Array, reduction: str = "mean") -> Array:
    """`bce(sigmoid(z), target)`, exact for every z."""
    return _loss(_bce_with_logits_op, z, target, reduction)


def cross_entropy(z: Array, target: Array, axis: int, reduction: str = "mean") -> Array:
    """-Σ target · log softmax(z) over the classes on `axis`, averaged (or summed) over samples.

    `target` has the shape of `z`, or lacks that axis and holds the numbers of the classes.
    """
    z, target = operand(z), operand(target)
    if target.ndim == z.ndim - 1 and target.dtype.kind in "iu":
        target = _one_hot(unwrap(target), z.shape[axis], axis % z.ndim)
    return _loss(_cross_entropy_op, z, target, reduction, axis)


def _one_hot(labels: Array, count: int, axis: int) -> Array:
    if is_violated((labels < 0) | (labels >= count)):
        raise ValueError(f"cross_entropy has {count} classes, so labels run from 0 to {count - 1}")
    classes = np.arange(count).reshape(count, *[1] * (labels.ndim - axis))
    return np.expand_dims(labels, axis) == classes
