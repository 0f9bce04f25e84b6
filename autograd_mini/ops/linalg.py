"""numpy.linalg. All of these also take stacks of matrices."""

from typing import Any, NamedTuple

import numpy as np

from ..tensor import unwrap
from ..values import Array
from .declare import implements, op, operand
from .reductions import axes_of, euclidean_norm


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _cofactors(a: Array) -> Array:
    """det(a) · inv(a)ᵀ, by a way that also works for singular matrices."""
    u, s, vt = np.linalg.svd(a)
    others = np.prod(np.where(np.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]), -1)
    return _each(np.sign(np.linalg.det(u @ vt))) * (u * others[..., None, :]) @ vt


def _each(scalars: Array) -> Array:
    return scalars[..., None, None] if scalars.ndim else scalars


def _cofactors_rule(g: Array, out: Array, a: Array) -> Array:
    return (_each(np.sum(g * out, (-2, -1))) * out - out @ g.mT @ out) / _each(np.linalg.det(a))


def _cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    size = a.shape[-1]
    lower = np.tri(size, dtype=a.dtype) - np.eye(size, dtype=a.dtype) / 2
    full = np.linalg.solve(out.mT, np.linalg.solve(out.mT, (out.mT @ g) * lower).mT)
    return (full + full.mT) * lower  # NumPy reads only the lower triangle


def _log_abs_det(a: Array) -> Array:
    return np.linalg.slogdet(a)[1]


def _singular_values_rule(g: Array, out: Array, a: Array) -> Array:
    u, _, vt = np.linalg.svd(a, full_matrices=False)
    return (u * g[..., None, :]) @ vt


cofactors = op(_cofactors, _cofactors_rule)
log_abs_det = op(_log_abs_det, lambda g, out, a: _each(g) * np.linalg.inv(a).mT)
_inv = op(np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT, equals=np.linalg.inv)
_det = op(np.linalg.det, lambda g, out, a: _each(g) * cofactors(a), equals=np.linalg.det)
_cholesky = op(np.linalg.cholesky, _cholesky_rule, equals=np.linalg.cholesky)
_singular_values = op(np.linalg.svdvals, _singular_values_rule, equals=np.linalg.svdvals)
_solve = op(
    np.linalg.solve,
    lambda g, out, a, b: -np.linalg.solve(a.mT, g) @ out.mT,
    lambda g, out, a, b: np.linalg.solve(a.mT, g),
    equals=np.linalg.solve,
)

implements(np.linalg.inv)(lambda a: _inv(a))
implements(np.linalg.det)(lambda a: _det(a))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> SlogdetResult:
    return SlogdetResult(np.linalg.slogdet(unwrap(a))[0], log_abs_det(a))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Array:
    b = operand(b)
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


@implements(np.linalg.cholesky)
def cholesky(a: Any, upper: bool = False) -> Array:
    return _cholesky(a.mT).mT if upper else _cholesky(a)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = x if x.dtype.kind == "f" else x.astype(float)
    axes = axes_of(x, axis)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return euclidean_norm(x, axis, keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        result = _vector_norm(abs(x), ord, axes)
    elif len(axes) == 2 and ord in (2, -2, "nuc"):
        values = _singular_values(np.moveaxis(x, axes, (-2, -1)))
        size = values.sum(-1) if ord == "nuc" else values.max(-1) if ord > 0 else values.min(-1)
        result = np.expand_dims(size, axes)
    elif len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
        summed, compared = axes if abs(ord) == 1 else axes[::-1]
        result = _vector_norm(abs(x).sum(summed, keepdims=True), ord * np.inf, compared)
    else:
        raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    return result if keepdims else result.squeeze(axes)


def _vector_norm(sizes: Array, order: float, axis: Any) -> Array:
    if np.isinf(order):
        return (np.max if order > 0 else np.min)(sizes, axis, keepdims=True)
    if order == 0:
        return (sizes != 0).astype(sizes.dtype).sum(axis, keepdims=True)
    return (sizes**order).sum(axis, keepdims=True) ** (1 / order)
