import numpy as np
import pytest
from witness import along, assert_same

import autograd_mini as ag


def test_the_hessian_of_a_singular_determinant(random):
    assert ag.hessian(np.linalg.det)(np.array([[0.1, 0.3], [0.7, 2.1]]))[
        0, 0, 1, 1
    ] == pytest.approx(1)

    def expanded(a):
        return sum(
            a[0, k] * (a[1, k - 2] * a[2, k - 1] - a[1, k - 1] * a[2, k - 2]) for k in range(3)
        )

    for rank in (0, 1, 2, 3):
        a = random.normal(size=(3, rank)) @ random.normal(size=(rank, 3))
        assert_same(ag.hessian(np.linalg.det)(a), ag.hessian(expanded)(a))
    assert_same(ag.jacobian(ag.hessian(np.linalg.det))(a), ag.jacobian(ag.hessian(expanded))(a))


def test_the_gradient_of_det_near_and_at_singular_matrices(backend, random):
    def cofactors(a):
        minors = [[np.delete(np.delete(a, i, 0), j, 1) for j in range(4)] for i in range(4)]
        return np.linalg.det(minors) * (-1) ** np.indices((4, 4)).sum(0)

    compiled = ag.jit(ag.grad(np.linalg.det), backend=backend)
    matrices = [random.normal(size=(4, k)) @ random.normal(size=(k, 4)) for k in (4, 4, 3, 3, 2, 0)]
    matrices += [np.diag([1e-200, 1e-200, 1, 1]), np.diag([1e-310, 1e10, 1, 1]), matrices[0]]
    for a in matrices:
        expected = cofactors(a)
        for found in (ag.grad(np.linalg.det)(a), compiled(a)):
            assert_same(found, expected)
    assert compiled(matrices[6])[0, 0] == pytest.approx(1e-200, abs=0, rel=1e-12)  # det underflows


def test_a_cholesky_factor_that_is_inverted_in_blocks(random):
    x = random.normal(size=(2, 141, 200))
    a = x @ x.mT

    def log_det(a):
        return 2 * np.log(np.linalg.cholesky((a + a.mT) / 2).diagonal(0, 1, 2)).sum()

    assert_same(ag.grad(log_det)(a), np.linalg.inv(a))
    assert_same(ag.hvp(log_det, a, a), -np.linalg.inv(a))

    def weighted(a):
        return np.sum(np.linalg.cholesky(a) * x[..., :141])

    direction = random.normal(size=a.shape)
    slope = np.sum(ag.grad(weighted)(a) * direction)
    assert slope == pytest.approx(along(weighted, [a], [direction], 1e-2), rel=1e-8)
