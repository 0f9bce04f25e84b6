"""Kinks, singular points and saturation: the right number, or a clear error."""

import numpy as np
import pytest
from witness import leaf

import autograd_mini as ag

WITH_GAP = np.array([[1.0, 2.0], [np.nan, np.inf]])
ROOT = ag.primitive(np.sqrt, lambda g, out, x: g / (2 * out), name="root")

RIGHT_GRADIENTS = [
    (np.max, [2, 2, 1], [0.5, 0.5, 0]),
    (lambda x: np.maximum(x, x), 1, 1),
    (ag.relu, 0, 0),
    (abs, 0, 0),
    (lambda x: x**0 + x**1 + x**2, 0, 1),
    (lambda x: (x ** np.arange(3)).sum(), 0, 1),
    (lambda x: x[0] ** x[1], [0, 2], [0, 0]),
    (lambda x: np.linalg.norm(x) ** 2, [0, 0], [0, 0]),
    (lambda x: np.std(x) + np.hypot(x[0] - 1, x[1] - 1), [1, 1], [0, 0]),
    (np.prod, [0, 2, 3], [6, 0, 0]),
    (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    (lambda x: np.where(x > 0, np.sqrt(x), x).sum(), [-1, 4], [1, 0.25]),
    (lambda x: np.where(x > 0, ROOT(x), x).sum(), [-1, 0, 4], [1, 1, 0.25]),
    (lambda x: np.where(x > 0, x * np.log(x), 0), 0, 0),
    (lambda x: np.sqrt(x)[1], [-1, 4], [0, 0.25]),
    (lambda x: np.sqrt(x).T.sum(1)[1], [[-1, 4]], [[0, 0.25]]),
    (lambda x: (np.ones((2, 2)) @ np.sqrt(x))[:, 1].sum(), [[0, 4], [-1, 1]], [[0, 0.5], [0, 1]]),
    (lambda w: ((WITH_GAP @ w) ** 2)[0], [1, 1], [6, 12]),
    (lambda x: ag.sigmoid(x).sum(), [-1000, 1000], [0, 0]),
    (lambda z: ag.bce(ag.sigmoid(z), 1), -30, -1),
    (lambda p: ag.bce(p, 1), 1e-15, -1e15),
    (lambda p: ag.bce(p, [0, 1]), [0, 1], [0.5, -0.5]),
    (lambda z: ag.bce_with_logits(z, [1, 1, 0], "sum"), [0, -1000, 1000], [-0.5, -1, 1]),
    (lambda z: ag.cross_entropy(z, [0, 1, 0], 0), [-np.inf, 0, 0], [0, -0.5, 0.5]),
    (lambda x: ag.logsumexp(x.astype("float32"), 0), [-1e9, -1e9], [0.5, 0.5]),
    (np.sqrt, 0, np.inf),
    (lambda x: np.logaddexp(np.logaddexp(x[0], x[1]), x[2]), [-np.inf, -np.inf, 3], [0, 0, 1]),
    (lambda x: ag.logsumexp(ag.logsumexp(x, 1)), [[-np.inf] * 2, [3, 3]], [[0, 0], [0.5, 0.5]]),
    (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
    (lambda x: np.sqrt(np.maximum(x, 0)).sum(), [-1, 4], [0, 0.25]),
    (lambda x: np.sqrt(ag.relu(x)).sum(), [-1, 4], [0, 0.25]),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.filterwarnings("error::autograd_mini.UncompiledWarning")
@pytest.mark.parametrize(("f", "x", "expected"), RIGHT_GRADIENTS)
@pytest.mark.parametrize("wrap", [None, "numpy", "native"])
def test_right_gradient(f, x, expected, wrap):
    gradient = ag.jit(ag.grad(f), wrap) if wrap else ag.grad(f)
    for _ in range(3):  # as it is, then compiled with the careful walk if need be
        np.testing.assert_allclose(gradient(np.array(x, float)), expected, rtol=1e-12, atol=1e-14)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_discarded_entries_to_second_order():
    assert (
        ag.hessian(lambda x: np.sqrt(x)[1] * np.linalg.norm(x))(np.array([0.0, 4]))[1, 1] == 0.375
    )
    hessian = ag.hessian(lambda x: np.where(x > 0, np.sqrt(x), x**2).sum())(np.array([-1.0, 4.0]))
    assert hessian.tolist() == [[2, 0], [0, -1 / 32]]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("f", "x", "culprit"),
    [
        (lambda x: np.sqrt(x) ** 2, 0.0, "sqrt"),
        (lambda x: np.log(1 - ag.sigmoid(x)), 40.0, "sigmoid"),
        (lambda x: np.exp(np.sqrt(x)), -1.0, "first in sqrt"),
        (lambda x: (WITH_GAP @ (x * np.ones(2))).sum(), 1.0, "matmul"),
    ],
)
def test_a_real_nan_is_an_error_that_changes_nothing(f, x, culprit):
    x, other = leaf(x), leaf(1.0)
    y = f(x) + other
    with pytest.raises(FloatingPointError, match=culprit):
        y.backward()
    assert x.grad is other.grad is y.grad is None
    with np.errstate(invalid="ignore"):
        y.backward()
    assert np.isnan(x.grad)


def test_the_curvature_of_a_norm_at_the_origin_is_not_made_up():
    with pytest.raises(FloatingPointError):
        ag.hessian(lambda x: np.linalg.norm(x) ** 2)(np.zeros(2))


def test_saturation_is_quiet_and_nan_stays():
    assert ag.sigmoid(np.array([-1000.0, 1000.0])).tolist() == [0, 1]
    assert np.isnan(ag.relu(leaf(np.nan)).item())
    assert ag.bce(np.array([0.0, 1.0]), [0, 1]) == 0


@pytest.mark.parametrize(("p", "target"), [(2.5, 1), (1.0, 0), (0.0, 1), (-0.1, 0)])
def test_bce_refuses_what_it_cannot_compute(p, target, backend):
    compiled = ag.jit(ag.bce, backend)
    assert compiled(np.array(0.5), np.array(target)) == pytest.approx(np.log(2))
    for f in (ag.bce, compiled):
        with pytest.raises(ValueError, match="bce_with_logits"):
            f(np.array(p), np.array(target))
