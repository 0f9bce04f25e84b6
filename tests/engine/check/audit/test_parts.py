"""The audit's small mechanisms, each against plain NumPy."""

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini.check.audit.constants import spelled
from autograd_mini.check.audit.patchwork import Patchwork
from autograd_mini.check.audit.protection import guarded, unguarded


@pytest.mark.parametrize("seed", range(10))
def test_a_patchwork_reads_as_the_array_would_and_sends_gradients_to_its_pieces(seed):
    random = np.random.default_rng(seed)
    indices = [1, (2, 3), np.s_[1:3, ::2], ([0, 3], [1, 1]), random.random((4, 5)) > 0.5, ...]
    writes = [indices[k] for k in random.integers(0, 5, 4)]
    read, x = indices[random.integers(0, 6)], random.normal(size=(4, 5))

    def filled(array, x):
        for index in writes:
            array[index] = np.sin(array[index] + x[index])
        return array[read]

    assert np.array_equal(filled(Patchwork(x), x), filled(x.copy(), x))
    assert ag.gradcheck(lambda x: np.sum(filled(Patchwork(x), x) ** 2), x)


@pytest.mark.parametrize(
    "number, text",
    [(-1, "-_"), (0.5, "_ / 2"), (0.3 / 7, "lam * _ / m"), (-2 / 7, "-2 * _ / m"),
     (0.01, "0.01 * _"), (1 / 209, "_ / 209"), (0.123456, None)],
)  # fmt: skip
def test_a_number_is_spelled_in_the_users_names(number, text):
    assert spelled(number, {"lam": 0.3, "m": 7, "one": 1}, 1e-6) == text


@pytest.mark.parametrize("edit", ["y - y.T", "(2 * y) @ y.T", "y.dot(y.T)", "np.outer(y, y)"])
def test_an_edit_cannot_fill_the_memory(edit):
    y = guarded(np.ones((100_000, 1)))
    assert unguarded(y.T @ y) == 100_000
    with pytest.raises(ValueError, match="broadcasting"):
        eval(edit, {"np": np, "y": y})
