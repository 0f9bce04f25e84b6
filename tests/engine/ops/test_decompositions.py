"""Where a decomposition has no derivative, the gradient is right or refused, in every mode."""

import numpy as np
import pytest
from numpy.linalg import eigh, eigvalsh, lstsq, norm, pinv, qr, svd
from witness import along, assert_same, compiled_result, leaf

import autograd_mini as ag
from autograd_mini.arrays.tree import flatten
from autograd_mini.transforms.batching import run_batched

RANDOM = np.random.default_rng(0)
LEFT, RIGHT = (qr(RANDOM.normal(size=(size, size))).Q for size in (5, 3))
REPEATED = LEFT * [1, 1, 2, 3, 4] @ LEFT.T  # equal but for rounding
TALL, TIED, DEFICIENT = (LEFT[:, :3] * s @ RIGHT for s in ([3, 2, 1], [3, 1, 1], [3, 1, 0]))
WEIGHTS = RANDOM.normal(size=(5, 5))

MODES = {
    "eager": ag.grad,
    "jit": lambda f: ag.jit(ag.grad(f), backend="numpy"),
    "vmap": lambda f: lambda a: ag.vmap(ag.grad(f))(np.stack([a, 2 * a]))[0],
    "scan": lambda f: ag.grad(lambda a: ag.scan(lambda _, x: (f(x), None), 0.0, a[None])[0]),
}


def logarithm(a):
    w, v = eigh(a)
    return np.sum(v * np.log(w) @ v.T * WEIGHTS)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "f, a",
    [
        (lambda a: eigvalsh(a).sum(), np.eye(5)),
        (lambda a: np.log(eigh(a).eigenvalues).sum(), REPEATED),
        (lambda a: (eigh(a).eigenvectors[:, -1] @ WEIGHTS[0]) ** 2, REPEATED),
        (lambda a: svd(a).S.sum(), TIED),
        (lambda a: (svd(a).S ** 2).sum(), np.zeros((5, 3))),
        (lambda a: (svd(a).U[:, 0] @ WEIGHTS[0]) ** 2, TIED),
        (lambda a: (svd(a).Vh[-1] @ WEIGHTS[0, :3]) ** 2, DEFICIENT),
        (lambda a: (svd(a).Vh[-1] @ WEIGHTS[0, :3]) ** 2, TALL[:2]),  # a null vector
        (lambda a: qr(a, "complete").Q[:, :3].sum(), TALL),
        (lambda a: np.sum(pinv(a).T * TALL), TIED),
        (lambda a: lstsq(a, WEIGHTS[0])[0].sum(), TIED),
        (lambda b: lstsq(DEFICIENT, b)[0].sum(), TALL),
    ],
)
def test_what_is_defined_is_right(f, a, mode, random):
    direction = random.normal(size=a.shape)
    slope = np.sum(MODES[mode](f)(a) * direction)
    assert slope == pytest.approx(along(f, [a], [direction]), rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "f, a, culprit",
    [
        (lambda a: eigh(a).eigenvectors[0, 0], REPEATED, "eigenvectors"),
        (logarithm, REPEATED, "eigenvectors"),
        (logarithm, np.eye(5), "eigenvectors"),  # no gradient reaches them, yet they matter
        (lambda a: svd(a).Vh[1, 0], TIED, "singular_vectors"),
        (lambda a: svd(a).U[0, 2], DEFICIENT, "singular_vectors"),
        (lambda a: svd(a).U[0, 4], TALL, "singular_vectors"),
        (lambda a: qr(a, "complete").Q[0, 4], TALL, "orthogonal_basis"),
        (lambda a: qr(a).Q.sum(), DEFICIENT, "qr"),
        (lambda a: pinv(a).sum(), DEFICIENT, "pinv"),
        (lambda a: pinv(a, 0.5).sum(), TALL, "pinv"),
        (lambda a: lstsq(a, WEIGHTS[0])[0].sum(), DEFICIENT, "lstsq"),
    ],
)
def test_what_is_undefined_is_refused(f, a, culprit, mode):
    with pytest.raises(FloatingPointError, match=culprit if mode in ("eager", "jit") else "NaN"):
        MODES[mode](f)(a)


def test_a_hessian_that_needs_equal_eigenvalues_apart_is_refused():
    for f in (eigvalsh, lambda a: eigh(a)[0], np.linalg.svdvals, lambda a: svd(a).S):
        for a in (REPEATED, np.eye(3)):
            with pytest.raises(FloatingPointError):
                ag.hessian(lambda a, f=f: np.sum(f(a) ** 2))(a)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.sum(eigh(a[:3]).eigenvectors ** 4),
        lambda a: np.sum(np.linalg.cholesky(a.T @ a) ** 3),
        lambda a: np.sum(svd(a, False).U ** 4) + norm(a, "nuc") * norm(a, 2),
        lambda a: np.sum(qr(a).Q ** 4) + np.sum(pinv(a) ** 2) + lstsq(a, WEIGHTS[0])[1][0],
    ],
)
def test_third_derivatives(f, random):
    direction = random.normal(size=TALL.shape)

    def slope_of(f):
        return lambda a: np.sum(ag.grad(f)(a) * direction)

    second = slope_of(slope_of(f))
    assert slope_of(second)(TALL) == pytest.approx(along(second, [TALL], [direction]), rel=1e-6)


@pytest.mark.parametrize("a", [TALL, DEFICIENT, TALL.T, TALL[:3], TALL.astype("float32")])
def test_lstsq_gives_what_numpy_gives(a):
    for b in (WEIGHTS[: len(a), 0], WEIGHTS[: len(a)].astype(a.dtype)):
        for rcond in (None, 0.5, -1)[: 2 if a is DEFICIENT else 3]:
            assert_same(lstsq(leaf(a), b, rcond), lstsq(a, b, rcond), 1e-6)


def test_compiled_lstsq_notices_a_change_of_rank(backend):
    fit = ag.jit(lambda a: lstsq(a, WEIGHTS[0]), backend=backend)
    for a in (TALL, TALL, DEFICIENT, TALL):
        assert_same(fit(a), lstsq(a, WEIGHTS[0]))


@pytest.mark.parametrize("dtype", [int, complex])
def test_other_numbers_compile_to_numpys_result(dtype):
    def everything(a):
        return [*eigh(a[:3]), *svd(a), *qr(a), pinv(a), *lstsq(a, a[:, 0] ** 2), norm(a, "nuc")]

    a = 9 * TALL + 1j * TIED if dtype is complex else (9 * TALL).astype(int)
    assert_same(compiled_result(everything, a, backend="numpy"), everything(a), 1e-10)


@pytest.mark.parametrize("name", ["eigh", "svd", "qr", "pinv", "slogdet", "det", "cholesky"])
def test_a_batch_is_decomposed_at_once(name, monkeypatch):
    def f(a):
        return sum(np.sum(part**3) for part in flatten(getattr(np.linalg, name)(a))[0])

    def noting(*args):
        batched.append(run_batched(*args))  # it raises if the examples have to go one by one
        return batched[-1]

    batched = []
    monkeypatch.setattr("autograd_mini.transforms.vmap.run_batched", noting)
    monkeypatch.delattr("autograd_mini.transforms.batching.Mapped")  # the loop over one op
    batch = TALL.T @ TALL + np.arange(9)[:, None, None] * np.diag([1, 2, 3])
    assert_same(ag.vmap(ag.grad(f))(batch), np.stack([ag.grad(f)(a) for a in batch]), 1e-10)
    assert len(batched) == 1
