import numpy as np
import pytest
from witness import assert_same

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
