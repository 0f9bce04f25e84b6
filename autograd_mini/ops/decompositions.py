"""eigh, svd and qr, and the least squares that rest on them.

An op has one result, so a decomposition's factors are packed into one array. That way the op still
takes stacks of matrices, which `vmap` needs to make a single call.

Where a factor has no derivative, its slope is NaN. That is an error if the result depends on it,
and harmless if the factor, or that column of it, is left unused.
"""

import itertools
import math
from dataclasses import replace
from typing import Literal

import numpy as np

from ..arrays.dispatch import unwrap
from ..arrays.operators import Function
from ..arrays.values import concrete, is_violated
from ..core.op import Array
from .declare import implements, op, refuse
from .elementwise import floating, nonzero
from .matrices import eye_like, matrix_op, onto_triangle, triangular_inverse

# NumPy does not export the classes of its named tuples.
EighResult: type = type(np.linalg.eigh([[1.0]]))
SVDResult: type = type(np.linalg.svd([[1.0]]))
QRResult: type = type(np.linalg.qr([[1.0]]))


def _packed(a: Array, factors: tuple[Array, ...]) -> Array:
    stack = a.shape[:-2]
    return np.concatenate(
        [x.reshape(*stack, math.prod(x.shape[len(stack) :])) for x in factors], -1
    )


def _unpacked(packed: Array, *shapes: tuple[int, ...]) -> list[Array]:
    edges = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
    return [
        packed[..., start:stop].reshape(packed.shape[:-1] + shape).copy()
        for (start, stop), shape in zip(edges, shapes, strict=True)
    ]


def _nan_where(is_undefined: Array, g: Array) -> Array:
    return g * np.where(is_undefined, np.nan, 1).astype(g.dtype)


def _vectors(x: Array, is_undefined: Array) -> Array:
    """`x` itself, but without a slope in some of its vectors."""
    return x


_marked = op(_vectors, lambda g, out, x, mask: _nan_where(mask, g), is_elementwise=True)
_eigenvectors = replace(_marked, name="eigenvectors")
_singular_vectors = replace(_marked, name="singular_vectors")
_basis = replace(_marked, name="orthogonal_basis")


def _noise(values: Array) -> Array:
    """How far rounding moves the eigenvalues or singular values along the last axis."""
    share = 8 * math.sqrt(values.shape[-1]) * float(np.finfo(values.dtype).eps)
    return share * np.max(abs(values), -1, keepdims=True, initial=0)


def _mask(test: Function) -> Function:
    """Make the test an op, so that a formula shows its name and not its steps."""
    declared = matrix_op(test)
    return lambda values, *settings: declared(unwrap(values), *settings)


@_mask
def _are_equal(values: Array) -> Array:
    """For each pair of values, whether only rounding tells them apart."""
    return abs(values[..., None, :] - values[..., None]) <= _noise(values)[..., None]


@_mask
def _is_repeated(values: Array, spare: int, count: int) -> Array:
    """For each of `count` vectors, as a row: whether its value is tied with another.

    A matrix that is not square has `spare` more directions, which count as values of 0.
    """
    zeros = np.zeros((*values.shape[:-1], min(spare, 2)), values.dtype)
    is_repeated = _are_equal(np.concatenate([values, zeros], -1)).sum(-2, keepdims=True) > 1
    return is_repeated[..., np.arange(count).clip(0, values.shape[-1])]


@_mask
def _is_zero(values: Array) -> Array:
    return (values <= _noise(values))[..., None, :]


@_mask
def _is_singular(r: Array) -> Array:
    """Of an upper triangle. Each column is judged on its own scale."""
    return np.any(abs(np.diagonal(r, 0, -2, -1))[..., None] <= _noise(r.mT), -2, keepdims=True)


def _divided(x: Array, divisor: Array, is_left_out: Array) -> Array:
    return x / np.where(is_left_out, np.inf, divisor)


def _nan_if_used(g: Array) -> Array:
    """`g` is for vectors that have no derivative. Each matrix gets 0 if they are unused, or NaN."""
    return g.sum((-2, -1), keepdims=True)


def _eigh(a: Array, triangle: Literal["L", "U"]) -> Array:
    return _packed(a, np.linalg.eigh(a, triangle))


def _eigh_factors(packed: Array, size: int) -> Array:
    w, v = _unpacked(packed, (size,), (size, size))
    return EighResult(w, _eigenvectors(v, _is_repeated(w, 0, size)))


def _eigh_rule(g: Array, out: Array, a: Array, triangle: str) -> Array:
    w, v = _eigh_factors(out, a.shape[-1])
    g_w, g_v = _unpacked(g, a.shape[-1:], a.shape[-2:])
    turns = _divided(v.mT @ g_v, w[..., None, :] - w[..., None], _are_equal(w))
    return onto_triangle((v * g_w[..., None, :] + v @ turns) @ v.mT, triangle)


def _eigenvalues_rule(g: Array, out: Array, a: Array, triangle: str) -> Array:
    v = eigh(a, triangle).eigenvectors
    return onto_triangle((v * g[..., None, :]) @ v.mT, triangle)


_eigh_op = matrix_op(_eigh, _eigh_rule)
_eigenvalues = matrix_op(np.linalg.eigvalsh, _eigenvalues_rule, equals=np.linalg.eigvalsh)
implements(np.linalg.eigvalsh)(lambda a, UPLO="L": _eigenvalues(a, UPLO.upper()))


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> Array:
    return _eigh_factors(_eigh_op(a, UPLO.upper()), a.shape[-1])


def _svd(a: Array, is_full: bool) -> Array:
    return _packed(a, np.linalg.svd(a, is_full))


def _svd_parts(packed: Array, a: Array, is_full: bool) -> list[Array]:
    rows, columns = a.shape[-2:]
    k = min(rows, columns)
    return _unpacked(
        packed, (rows, rows if is_full else k), (k,), (columns if is_full else k, columns)
    )


def _svd_factors(packed: Array, a: Array, is_full: bool) -> Array:
    u, s, vh = _svd_parts(packed, a, is_full)
    of_u, of_v = (_is_repeated(s, x.shape[-2] - s.shape[-1], x.shape[-1]) for x in (u, vh.mT))
    return SVDResult(_singular_vectors(u, of_u), s, _singular_vectors(vh, of_v.mT))


def _svd_rule(g: Array, out: Array, a: Array, is_full: bool) -> Array:
    (u, s, vh), (g_u, g_s, g_vh) = _svd_factors(out, a, is_full), _svd_parts(g, a, is_full)
    if a.shape[-2] < a.shape[-1]:
        return _tall_svd_rule(vh.mT, s, u, g_vh.mT, g_s, g_u).mT
    return _tall_svd_rule(u, s, vh.mT, g_u, g_s, g_vh.mT)


def _tall_svd_rule(
    all_u: Array, s: Array, v: Array, all_g_u: Array, g_s: Array, g_v: Array
) -> Array:
    k, row, column = s.shape[-1], s[..., None, :], s[..., None]
    u, g_u = all_u[..., :k], all_g_u[..., :k]
    left, right = u.mT @ g_u, v.mT @ g_v
    turns = (left - left.mT) * row + column * (right - right.mT)
    turns = _divided(turns / nonzero(row + column), row - column, _are_equal(s))
    total = u * g_s[..., None, :] + u @ turns
    if u.shape[-2] > k:  # u can also turn out of its own span
        outwards = g_u - u @ left
        if all_u.shape[-1] == k + 1:  # a single extra column is determined, unlike several
            outwards = outwards - all_u[..., k:] @ (all_g_u[..., k:].mT @ u)
        else:
            outwards = outwards + _nan_if_used(all_g_u[..., k:])
        total = total + _divided(outwards, row, _is_zero(s))
    return total @ v.mT


def _singular_values_rule(g: Array, out: Array, a: Array) -> Array:
    u, _, vh = svd(a, full_matrices=False)
    return (u * g[..., None, :]) @ vh


_svd_op = matrix_op(_svd, _svd_rule)
singular_values = matrix_op(np.linalg.svdvals, _singular_values_rule, equals=np.linalg.svdvals)
implements(np.linalg.svdvals)(lambda x: singular_values(x))


@implements(np.linalg.svd)
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Array:
    refuse("svd", hermitian=hermitian or None)
    if not compute_uv:
        return singular_values(a)
    return _svd_factors(_svd_op(a, bool(full_matrices)), a, full_matrices)


def _qr(a: Array, mode: Literal["reduced", "complete"]) -> Array:
    return _packed(a, np.linalg.qr(a, mode))


def _qr_parts(packed: Array, a: Array, mode: str) -> list[Array]:
    rows, columns = a.shape[-2:]
    inner = rows if mode == "complete" else min(rows, columns)
    return _unpacked(packed, (rows, inner), (inner, columns))


def _qr_rule(g: Array, out: Array, a: Array, mode: str) -> Array:
    """For a = [x, y] with a square or tall x, the factors of x give r = [r of x, qᵀ y]."""
    (q, r), (g_q, g_r) = _qr_parts(out, a, mode), _qr_parts(g, a, mode)
    k = min(a.shape[-2:])
    q, y, g_rest = q[..., :k], a[..., k:], g_r[..., :k, k:]
    r, g_r = r[..., :k, :k], g_r[..., :k, :k]
    g_q = g_q[..., :k] + (y @ g_rest.mT if y.size else _nan_if_used(g_q[..., k:]))
    is_dependent = _is_singular(r)
    inverse = triangular_inverse(np.where(is_dependent, eye_like(r), r.mT))
    inner = r @ g_r.mT - g_q.mT @ q
    g_x = (g_q + q @ np.where(np.tri(k, dtype=bool), inner, inner.mT)) @ inverse
    return _nan_where(is_dependent, np.concatenate([g_x, q @ g_rest], -1))


_qr_op = matrix_op(_qr, _qr_rule)


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Array:
    refuse("qr", mode=None if mode in ("reduced", "complete", "r") else mode)
    if mode == "r":
        return qr(a).R
    q, r = _qr_parts(_qr_op(a, mode), a, mode)
    if q.shape[-1] > a.shape[-1]:  # any basis of the remaining space would do
        q = _basis(q, np.arange(q.shape[-1]) >= a.shape[-1])
    return QRResult(q, r)


def _at_full_rank(g: Array, a: Array, inverse: Array) -> Array:
    """Below full rank, the least change of `a` can make its pseudo-inverse jump."""
    rank = np.sum(unwrap(a) * unwrap(inverse).mT, (-2, -1), keepdims=True)
    return _nan_where(rank < min(a.shape[-2:]) - 0.5, g)


def _pinv_rule(g: Array, out: Array, a: Array, cutoff: float, is_hermitian: bool) -> Array:
    if a.shape[-2] < a.shape[-1]:
        return _pinv_rule(g.mT, out.mT, a.mT, cutoff, is_hermitian).mT
    total = -out.mT @ (g @ out.mT)
    if a.shape[-2] > a.shape[-1]:
        total = total + (g.mT - a @ (out @ g.mT)) @ (out @ out.mT)
    return _at_full_rank(total, a, out)


_pinv = matrix_op(np.linalg.pinv, _pinv_rule, equals=np.linalg.pinv)


@implements(np.linalg.pinv)
def pinv(a: Array, rcond: float | None = None, hermitian: bool = False, **options: Array) -> Array:
    a = floating(a)
    if "rtol" in options and rcond is not None:
        raise ValueError("pinv takes either rcond or rtol, not both")
    cutoff = options.get("rtol", 1e-15) if rcond is None else rcond
    cutoff = max(a.shape[-2:]) * np.finfo(a.dtype).eps if cutoff is None else cutoff
    refuse("pinv", rcond=cutoff if np.ndim(cutoff) else None)
    if hermitian:  # NumPy reads only the lower triangle
        a = np.where(np.tri(a.shape[-1], dtype=bool), a, a.mT)
    return _pinv(a, float(cutoff), bool(hermitian))


def _lstsq(a: Array, b: Array, cutoff: float) -> Array:
    """Unlike NumPy's it takes stacks, and unlike `pinv(a) @ b` it keeps the residual small."""
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return vh.mT @ _divided(u.mT @ b, s[..., None], (s <= cutoff * s[..., :1])[..., None])


def _lstsq_rule(g: Array, out: Array, a: Array, b: Array, cutoff: float) -> Array:
    inverse = _pinv(a, cutoff, False)
    g_b = inverse.mT @ g
    total = -g_b @ out.mT
    if a.shape[-2] > a.shape[-1]:
        total = total + (b - a @ out) @ (inverse @ g_b).mT
    elif a.shape[-2] < a.shape[-1]:
        total = total + (inverse.mT @ out) @ (g - a.mT @ g_b).mT
    return _at_full_rank(total, a, inverse)


_lstsq_op: Function = matrix_op(
    _lstsq, _lstsq_rule, lambda g, out, a, b, cutoff: _lstsq_op(a.mT, g, cutoff)
)


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, ...]:
    a, b = floating(a), floating(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            f"lstsq needs a matrix, and a vector or matrix as long: not {a.shape} and {b.shape}"
        )
    dtype, eps = np.result_type(a, b), float(np.finfo(float).eps)
    cutoff = eps * max(a.shape) if rcond is None else float(rcond) if 0 < rcond < 1 else eps / 2
    a, targets = a * np.float64(1), (b if b.ndim == 2 else b[:, None]) * np.float64(1)  # as NumPy
    x, s = _lstsq_op(a, targets, cutoff), singular_values(a)
    rank = np.sum(s > cutoff * s[:1]).astype(np.int32)
    residuals = np.sum((targets - a @ x) ** 2, 0)
    has_residuals = (rank == a.shape[1]) & (a.shape[0] > a.shape[1])
    is_violated(has_residuals != concrete(has_residuals))  # it decides a shape
    residuals = residuals if concrete(has_residuals) else residuals[:0]
    x = x if b.ndim == 2 else x[:, 0]
    return x.astype(dtype), residuals.astype(dtype), rank, s.astype(dtype)
