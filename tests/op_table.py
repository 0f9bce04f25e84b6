"""Every op, as a function and the shapes of its arguments. Entries are drawn from (0.2, 0.8)."""

import numpy as np
import scipy.special

import autograd_mini as ag

CUBE, MATRIX, VECTOR, SQUARE = (2, 3, 4), (3, 4), (4,), (3, 3)
MASK = np.arange(12).reshape(MATRIX) % 3 > 0
CASES = {}


def case(code, *shapes):
    arguments = ", ".join("xyz"[: len(shapes)])
    space = {"np": np, "ag": ag, "scipy": scipy, "MASK": MASK, "regular": regular, "spd": spd}
    CASES[f"{code} {shapes}"] = eval(f"lambda {arguments}: {code}", space), shapes


def codes(text):
    return [code.strip() for code in text.strip().replace("\n", ";").split(";")]


def regular(x):
    return x + 2 * np.eye(x.shape[-1], dtype=x.dtype)


def spd(x):
    return regular(x @ x.mT)


for name in """negative positive conjugate reciprocal square sqrt cbrt exp exp2 expm1 log log2 log10
    log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh deg2rad rad2deg radians
    degrees copy ravel transpose matrix_transpose atleast_1d atleast_3d flipud fliplr flip rot90
    diag diagflat diagonal tril triu trace sort cumsum diff unstack""".split():  # noqa: SIM905
    case(f"np.{name}(x)", MATRIX)
for code in [
    "np.abs(x - 0.5)",
    "np.fabs(x - 0.5)",
    "np.arccosh(x + 1)",
    "ag.relu(x - 0.5)",
    "ag.sigmoid(4 * x - 2)",
    "scipy.special.expit(x)",
    "np.clip(x, 0.4, 0.6)",
    "x.clip(max=0.5)",
    "x**0",
    "x**1",
    "x**2",
    "x**3",
    "x**-2",
    "x**0.5",
    "x**2.5",
    "2**x",
    "1 / x",
    "1 - x",
    "+x",
    "x % 0.3",
    "x * np.floor(4 * x)",
    "x * (x > 0.5)",
    "np.atleast_2d(x)",
    "x.sum()",
    "x.mean()",
    "x.max()",
    "x.flatten()",
]:
    for shape in [(), (11,)]:
        case(code, shape)
for name in """add subtract multiply divide power float_power remainder fmod hypot arctan2 logaddexp
    logaddexp2 maximum minimum fmax fmin""".split():  # noqa: SIM905
    for shapes in [(MATRIX, MATRIX), ((2, 1, 4), (3, 1)), ((), VECTOR)]:
        case(f"np.{name}(x, y)", *shapes)
for name in ["sum", "mean", "prod", "max", "amax", "min", "amin", "var", "std", "linalg.norm"]:
    for options in ["", ", axis=-1", ", axis=(0, -1)", ", axis=1, keepdims=True"]:
        case(f"np.{name}(x{options})", CUBE)
for axis in [0, -1, (0, 2), None]:
    for name in ["softmax", "log_softmax", "logsumexp"]:
        case(f"ag.{name}(x, {axis})", CUBE)
for reduction in ["mean", "sum"]:
    for name in ["mse", "bce", "bce_with_logits"]:
        case(f"ag.{name}(x, y, {reduction!r})", MATRIX, MATRIX)
    case(f"ag.cross_entropy(x, y, 0, {reduction!r})", MATRIX, MATRIX)
for shapes in [
    (MATRIX, (4, 2)),
    (MATRIX, VECTOR),
    ((3,), MATRIX),
    (VECTOR, VECTOR),
    (CUBE, VECTOR),
    ((3,), CUBE),
    (CUBE, (4, 5)),
    ((5, 1, 2, 3), CUBE),
    ((3, 1), (1, 4)),
    ((0, 3), MATRIX),
    ((2, 0), (0, 3)),
]:
    case("ag.matmul(x, y)", *shapes)
    case("np.dot(x, y)", *shapes)
case("x @ y", MATRIX, VECTOR)
for index in [
    "1",
    "-1, 2, 0",
    "::-1, 1:",
    "..., ::2",
    "None, :, None, 1",
    "[0, 0, 1]",
    ":, [2, -1, 2]",
    "[0, 1], :, [1, 3]",
    "1, :, [0, 2]",
    ":, MASK",
    "np.array([[0], [1]]), ..., 1:3",
    "()",
    ":, 1:1",
    "True",
    ":, (0, 0)",
    "x > 0.5",
]:
    case(f"x[{index}]", CUBE)
for code in codes("""
    x.reshape(4, -1); x.reshape((6, 4), order='F'); x.T; x.mT; x.transpose(1, -1, 0)
    np.swapaxes(x, 0, -1); np.moveaxis(x, [0, 1], [-1, 0]); np.rollaxis(x, 2); x.T.reshape(-1)
    np.expand_dims(x, (0, 2)); x[:1].squeeze(); np.broadcast_to(x[:, :1], (2, 2, 3, 4))
    x.astype(np.float64); np.repeat(x, [1, 0, 2], 1); x.repeat(2); np.tile(x, (2, 1))
    np.roll(x, 5); np.roll(x, (1, -2), (0, 2)); np.flip(x, (0, -1)); np.delete(x, 1, 1)
    np.resize(x, (5, 7)); np.pad(x, 1); np.pad(x, ((0, 1), (2, 0), (1, 1)), constant_values=3)
    np.pad(x, 2, 'reflect'); np.pad(x, (1, 2), 'edge'); np.pad(x, 1, 'wrap'); np.tril(x, -1)
    np.pad(x, (5, 0), 'symmetric'); np.triu(x, 1); np.triu(x[0, 0]); np.diagflat(x[0], -2)
    np.tile(x[0], (2, 1, 3)); np.repeat(x, 3, -2); np.delete(x, [0, 7]); np.resize(x, 3)
    np.split(x, 2, -1); np.array_split(x, [1, 1, 9], 1); np.hsplit(x, 3); np.vsplit(x, 2)
    np.dsplit(x, [1]); np.take(x, [0, 5, -1]); x.take([[0, 7]], 1, mode='wrap'); np.sort(x, None)
    np.take_along_axis(x, np.argsort(x, 1), 1); np.sort(x, 0); x.cumsum(1); x.trace(); x.real
    np.diff(x, 2, 1); np.trace(x, 1, 1, 2); x.var(1, ddof=1); x.std(0, ddof=1); np.add.reduce(x)
    np.maximum.reduce(x, 1); np.sum(x, 1, where=MASK, initial=2); np.mean(x, -1, where=MASK)
    np.var(x, -1, where=MASK); np.max(x, -1, where=MASK, initial=0.5); np.prod(x, 1, initial=2)
    x[:0].sum(0); x[:0].prod(0); np.einsum('ijk->kj', x); np.einsum('...i,...i', x, x)
    np.einsum('iij->j', x[:, :2]); np.linalg.norm(x, 1, 0); np.linalg.norm(x, 3, -1)
    np.linalg.norm(x, np.inf, 1); np.linalg.norm(x, 1, (1, 2))
    np.linalg.norm(x, -np.inf, (2, 0), True); np.linalg.norm(x, 'fro', (0, 1))
    np.full_like(x, x[0, 0, 0]); x + np.zeros_like(x)
"""):
    case(code, CUBE)
for code in codes("""
    np.concatenate([x, y, x], -1); np.concatenate((x, y), None); np.stack([x, y], 1)
    np.hstack([x, y]); np.vstack([x, y[0]]); np.dstack([x, y]); np.column_stack([x, y[:, 0]])
    np.append(x, y); np.append(x, y, 0); np.where(MASK, x, y); np.where(x > y, x, 0)
    np.clip(x, y, 0.7); np.copysign(x, y - 0.5); np.inner(x, y); np.outer(x, y); np.vdot(x, y)
    np.kron(x, y[0]); np.tensordot(x, y); np.tensordot(x, y, 0); np.tensordot(x, y, ([0], [0]))
    np.subtract.outer(x, y); np.einsum('ij,kj', x, y); np.einsum('ij,ij->i', x, y)
    np.einsum('ij,kl,jl->ki', x, y, x.T @ y); np.einsum(x, [0, 1], y, [2, 1], [2, 0])
    np.einsum('ij,ij->ij', x[:1], y); np.dot(x[0, 0], y); np.diff(x, prepend=y, append=y[0, 0])
    ag.add_bias(x, y[:, :1]); ag.add_bias(x, y[:, 0]); ag.add_bias(x[:, 0], y[:, :1])
    np.diag(x[0], 1) + y[0, 0]
"""):
    case(code, MATRIX, MATRIX)
for statement in codes("""
    x[1] = y[0]; x[:, ::2] = y[:, :1]; x[[0, 0, 2]] = y; x[MASK] = y[0, 0]; x[x > 0.5] = 0
    x[1][2] = y[0, 0]; x[1:] *= y[:-1]; x.T[0] += y[:, 1]; x.reshape(-1)[3:7] = y[:1]; x /= y
    x[[0, 0], [1, 1]] += y[0, :2]; np.add.at(x, [0, 0, 1], y); np.multiply(x, y, out=x)
    np.copyto(x, y, where=MASK); np.fill_diagonal(x, y[0, :3]); x.fill(y[0, 0]); x.sort(0)
"""):
    space = {"np": np, "MASK": MASK}
    exec(f"def f(x, y):\n    x = x.copy()\n    {statement}\n    return x", space)
    CASES[statement] = space["f"], (MATRIX, MATRIX)
for code in codes("""
    np.array([x[0], y[1]], like=x); np.asarray([x[0, 0], 2.0], x.dtype, like=x)
    np.full((2, 4), y[0], like=x); x.astype(x.dtype, order='F'); np.max(x[:0], 0, initial=0.5)
    ag.cross_entropy(x, np.array([2, 0, 1, 1]), 0); ag.logsumexp(x)
    np.linalg.qr(x.T, 'complete').Q[:, :3]; np.rot90(x, 3); x.conj()
"""):
    case(code, MATRIX, MATRIX)
for shape in [SQUARE, (2, 3, 3)]:
    for code in [
        "inv(regular(x))",
        "det(x)",
        "slogdet(-regular(x))",
        "cholesky(spd(x) + x / 4)",
        "cholesky(spd(x), upper=True)",
    ]:
        case(f"np.linalg.{code}", shape)
    case("np.linalg.solve(regular(x), y)", shape, (3,))
    case("np.linalg.solve(regular(x), y)", shape, MATRIX)
for code in codes("""
    eigh(x); eigh(x, 'U'); eigvalsh(x); eigvalsh(x, UPLO='U'); svd(x); qr(regular(x))
    pinv(regular(x), hermitian=True)
"""):
    case(f"np.linalg.{code}", (2, 3, 3))
for shape in [(2, 4, 2), MATRIX]:
    for code in codes("""
        svd(x, False); svd(x, compute_uv=False); qr(x); pinv(3 * x, rtol=None)
        norm(x, 2, (-2, -1)); norm(x, 'nuc', (-2, -1))
    """):
        case(f"np.linalg.{code}", shape)
for code in codes("""
    np.linalg.svd(x); np.linalg.svd(x.T); np.linalg.svdvals(x); np.linalg.qr(x.T, 'r')
    np.linalg.qr(x.T, 'complete').R; np.linalg.lstsq(3 * x, y[:, 0])[::3]
    np.linalg.lstsq(3 * x.T, y.T)[:2]; np.cumprod(x); x.cumprod(0); np.median(x); np.ptp(x, 1)
    np.median(x, 0, keepdims=True); np.partition(x, 1, 0); np.partition(x, [2, 7], None)
    np.nansum(np.where(MASK, x, np.nan), 1); np.nanmean(np.where(MASK, x, np.nan), 1)
    np.average(x, 1, y[0], True); np.average(x, weights=y); np.average(x, 0, returned=True)
    np.bincount([0, 3, 3, 1], x[0], 5); np.convolve(x[0, :3], y[0]); np.correlate(x[0], y[0, :2])
    np.convolve(x[0], y.ravel(), 'same'); np.correlate(x[0], y.ravel(), 'same')
    np.lib.stride_tricks.sliding_window_view(x, (2, 3)); np.cross(x, y[:, 0], axisa=0, axisc=0)
    np.lib.stride_tricks.sliding_window_view(x, 2, 1); np.cross(x[:, 0], y[:, 1])
    np.interp(x, np.sort(y[0]), y[1]); np.interp(x[0, 0], [0, 1], y[0, :2], period=0.7)
    np.interp(x, [0.4, 0.5, 0.6], [1, 3, 2], y[0, 0], 2.0); np.polyval(x[0], y)
    np.trapezoid(x, y[:, 0], axis=0); np.trapezoid(x, y); np.trapezoid(x[0], dx=y[0, 0])
    np.gradient(x); np.gradient(x, y[0, 0], y[1].cumsum(), edge_order=2)
    np.linspace(x[0, 0], 2, 4); np.linspace(x[0], y[:, :1], 3, False, True, axis=-1)
    np.sinc(x - 0.4); np.nan_to_num(np.where(MASK, x, np.nan), nan=2); np.real_if_close(x)
    x * np.angle(x - 0.5) + x.imag; scipy.special.xlogy(x, y[0])
"""):
    case(code, MATRIX, MATRIX)
for name in ["erf", "erfc", "gammaln", "digamma", "logit", "ndtr", "log_ndtr"]:
    case(f"scipy.special.{name}(x)", VECTOR)
