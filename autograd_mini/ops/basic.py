"""The six ops that a first network needs. `g` is the gradient of the op's output, `out`."""

import numpy as np

from ..core.backprop import sum_to_shape
from ..core.op import Array
from .declare import op, ufunc


def _matmul(a: Array, b: Array) -> Array:
    try:
        if type(a) is np.ndarray is type(b) and a.ndim == 2 == b.ndim:
            return a.dot(b)  # `dot` has less call overhead than `matmul`
        return np.matmul(a, b)
    except ValueError:
        raise ValueError(
            "the columns of the first must match the rows of the second. Is a .T missing?"
        ) from None


def _matmul_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g[..., None] * b if g.ndim else g * b
    if a.ndim == 1:
        return b @ g if b.ndim == 2 else np.sum(b * g[..., None, :], -1)
    return _matmul(g, b.mT)


def _matmul_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return a[:, None] * (g[..., None, :] if g.ndim > 1 else g) if g.ndim else g * a
    if b.ndim == 1 and a.ndim > 2:
        return np.sum(a * g[..., None], -2)
    return _matmul(a.mT, g)


def _add_bias(z: Array, b: Array) -> Array:
    """z + b, where b has one value for each row of z."""
    if z.ndim not in (1, 2) or b.shape not in (z.shape[:1], (*z.shape[:1], 1)):
        raise ValueError("the bias must have one value for each row of z, as in shape (rows, 1)")
    return z + (b if b.ndim == z.ndim else b.reshape(z.shape[:1] + (1,) * (z.ndim - 1)))


def _bias_gradient(g: Array, out: Array, z: Array, b: Array) -> Array:
    summed = sum_to_shape(g, (len(g), 1)) if g.ndim == 2 else g
    return summed if summed.ndim == b.ndim else summed.reshape(b.shape)


def _sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)), accurate at both ends."""
    e = np.exp(np.minimum(x, 40.0))  # from 40 on the result is 1 anyway, and exp would overflow
    return e / (1.0 + e)


def _relu(x: Array) -> Array:
    """max(x, 0). Its slope at 0 is 0."""
    return np.maximum(x, 0.0)


def _mse(pred: Array, target: Array, count: int) -> Array:
    return np.add.reduce(np.square(pred - target), None) / count


matmul = ufunc(
    np.matmul, _matmul_left, _matmul_right, forward=_matmul, is_product=True, is_sum=True
)
add_bias = op(_add_bias, lambda g, out, z, b: g, _bias_gradient, is_linear=True, is_sum=True)
sigmoid = op(_sigmoid, lambda g, out, x: g * out * (1.0 - out), is_elementwise=True)
relu = op(_relu, lambda g, out, x: g * (x > 0.0), is_elementwise=True, is_choice=True)
log = ufunc(np.log, lambda g, out, x: g / x)
squared_error = op(
    _mse,
    lambda g, out, pred, target, count: g * 2 / count * (pred - target),
    lambda g, out, pred, target, count: g * 2 / count * (target - pred),
)
