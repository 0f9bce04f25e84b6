"""numpy.linalg. All of these also take stacks of matrices."""

import numpy as np

from ..arrays.dispatch import unwrap
from ..arrays.values import concrete, is_violated
from ..core.op import Array
from ..core.tensor import Primitive
from .declare import Axis, implements, op, operand
from .decompositions import singular_values
from .elementwise import floating, ratio
from .matrices import (
    LARGEST_BLOCK,
    blocks_of,
    each,
    from_blocks,
    half_triangle,
    matrix_op,
    triangular_inverse,
)
from .reductions import axes_of, euclidean_norm

SlogdetResult: type = type(np.linalg.slogdet([[1.0]]))  # NumPy does not export it


def _products_of_others(s: Array) -> Array:
    """For each entry, the product of all others along the last axis. It never divides."""
    ones = np.ones_like(s[..., :1])
    before = np.cumprod(np.concatenate([ones, s[..., :-1]], -1), -1)
    after = np.cumprod(np.concatenate([ones, s[..., :0:-1]], -1), -1)
    return before * after[..., ::-1]


def _cofactors(a: Array) -> Array:
    """The gradient of det: det(a) · inv(a)ᵀ, or a slower way that also suits singular matrices."""
    det, limits = np.linalg.det(a), np.finfo(a.dtype)
    is_extreme = ~((abs(det) > limits.tiny) & (abs(det) < limits.max))
    if not np.any(concrete(is_extreme)):
        quick = each(det) * np.linalg.inv(a).mT
        has_failed = each(is_extreme) | ~np.isfinite(quick)
        if not (np.any(concrete(has_failed)) or is_violated(has_failed)):
            return quick
    u, s, vt = np.linalg.svd(a)
    return each(np.sign(np.linalg.det(u @ vt))) * (u * _products_of_others(s)[..., None, :]) @ vt


def _det_curvature(a: Array, g: Array) -> Array:
    """The Hessian of det at `a`, times `g`. It is simple in the singular vectors' basis."""
    u, s, vt = np.linalg.svd(a)
    eye, g = np.eye(a.shape[-1], dtype=bool), u.mT @ g @ vt.mT
    pairs = np.where(eye, 0, _products_of_others(np.where(eye, 1, s[..., None, :])))
    turned = eye * (pairs @ np.diagonal(g, 0, -2, -1)[..., None]) - pairs * g.mT
    return each(np.sign(np.linalg.det(u @ vt))) * u @ turned @ vt


def _det_curvature_rule(h: Array, out: Array, a: Array, g: Array) -> Array:
    """det is linear in each row, so its slope along `h` puts each row of `h` into `a` in turn."""
    rows = np.eye(a.shape[-1], dtype=bool)[..., None]
    return sum(~row * det_curvature(np.where(row, h, a), ~row * g) for row in rows)


def _cholesky_gradient(lower: Array, g: Array) -> Array:
    """The symmetric gradient of L Lᵀ, from that of L. By halves, which skips the zeros."""
    if lower.shape[-1] <= LARGEST_BLOCK:
        inverse = triangular_inverse(lower)
        total = inverse.mT @ ((lower.mT @ g) * (half_triangle(g) / 2)) @ inverse
        return total + total.mT
    (first, corner, last), (g_first, g_corner, g_last) = blocks_of(lower), blocks_of(g)
    of_last = _cholesky_gradient(last, g_last)
    of_corner = (g_corner / 2 - of_last @ corner) @ triangular_inverse(first)
    of_first = _cholesky_gradient(first, g_first - 2 * (of_corner.mT @ corner))
    return from_blocks(of_first, of_corner.mT, of_corner, of_last)


def _cholesky_change(h: Array, inverse: Array) -> Array:
    """L times this is how L moves when L Lᵀ moves along `h`."""
    return (inverse @ (h + h.mT) @ inverse.mT) * (half_triangle(h) / 2)


def _cholesky_curvature(h: Array, out: Array, lower: Array, g: Array) -> Array:
    inverse = triangular_inverse(lower)
    return np.tril(g @ _cholesky_change(h, inverse).mT - out @ (h + h.mT) @ inverse.mT)


def _cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    return cholesky_gradient(out, g) * (2 * half_triangle(a))  # NumPy reads only that triangle


def _sign_of_det(a: Array) -> Array:
    return np.linalg.slogdet(a)[0]


def _log_abs_det(a: Array) -> Array:
    return np.linalg.slogdet(a)[1]


det_curvature: Primitive = matrix_op(
    _det_curvature, _det_curvature_rule, lambda h, out, a, g: det_curvature(a, h)
)
cofactors = matrix_op(_cofactors, lambda g, out, a: det_curvature(a, g))
sign_of_det = matrix_op(_sign_of_det, lambda g, out, a: a * 0)
log_abs_det = matrix_op(_log_abs_det, lambda g, out, a: each(g) * np.linalg.inv(a).mT)
_inv = matrix_op(np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT, equals=np.linalg.inv)
_det = matrix_op(np.linalg.det, lambda g, out, a: each(g) * cofactors(a), equals=np.linalg.det)
cholesky_gradient = matrix_op(
    _cholesky_gradient,
    _cholesky_curvature,
    lambda h, out, lower, g: lower @ _cholesky_change(h, triangular_inverse(lower)),
)
_cholesky = matrix_op(np.linalg.cholesky, _cholesky_rule, equals=np.linalg.cholesky)
_solve = matrix_op(
    np.linalg.solve,
    lambda g, out, a, b: -np.linalg.solve(a.mT, g) @ out.mT,
    lambda g, out, a, b: np.linalg.solve(a.mT, g),
    equals=np.linalg.solve,
)

implements(np.linalg.inv)(lambda a: _inv(a))
implements(np.linalg.det)(lambda a: _det(a))


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> Array:
    return SlogdetResult(sign_of_det(unwrap(a)), log_abs_det(a))


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    b = operand(b)
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


@implements(np.linalg.cholesky)
def cholesky(a: Array, upper: bool = False) -> Array:
    return _cholesky(a.mT).mT if upper else _cholesky(a)


@implements(np.linalg.norm)
def norm(x: Array, ord: Array = None, axis: Axis = None, keepdims: bool = False) -> Array:
    x = floating(x)
    axes = axes_of(x, axis)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return euclidean_norm(x, axis, keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        result = _vector_norm(abs(x), ord, axes)
    elif len(axes) == 2 and ord in (2, -2, "nuc"):
        values = singular_values(np.moveaxis(x, axes, (-2, -1)))
        size = values.sum(-1) if ord == "nuc" else values.max(-1) if ord > 0 else values.min(-1)
        result = np.expand_dims(size, axes)
    elif len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
        summed, compared = axes if abs(ord) == 1 else axes[::-1]
        result = _vector_norm(abs(x).sum(summed, keepdims=True), ord * np.inf, compared)
    else:
        raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    return result if keepdims else result.squeeze(axes)[()]


def _vector_norm(sizes: Array, order: float, axis: Axis) -> Array:
    if np.isinf(order):
        return (np.max if order > 0 else np.min)(sizes, axis, keepdims=True)
    if order == 0:
        return (sizes != 0).astype(sizes.dtype).sum(axis, keepdims=True)
    return (_p_norm_op if order > 1 else _p_norm)(sizes, axis, order)


def _p_norm(sizes: Array, axis: Axis, order: float) -> Array:
    return (sizes**order).sum(axis, keepdims=True) ** (1 / order)


_p_norm_op = op(_p_norm, lambda g, out, sizes, axis, order: g * ratio(sizes, out) ** (order - 1))
