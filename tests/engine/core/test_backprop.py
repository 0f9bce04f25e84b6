import gc
import weakref

import numpy as np
import pytest
from witness import leaf

import autograd_mini as ag


def test_a_second_pass_adds_only_its_own_gradient():
    x = leaf(1.0)
    y = x * x * 2 * 3
    y.backward()
    y.backward()
    assert x.grad == 24


def test_inner_tensors_get_gradients():
    h = leaf(3.0) * 2
    (h * h).backward()
    assert h.grad == 12


def test_each_gradient_has_its_own_memory():
    a, b, seed = leaf([1.0]), leaf([2.0]), np.ones(1)
    (a + b).backward(seed)
    a.grad *= 0.5
    seed[0] = 7
    assert (a.grad[0], b.grad[0]) == (0.5, 1)


def test_a_long_chain_is_freed_without_the_collector():
    gc.disable()
    try:
        y = x = leaf(1.0)
        first = weakref.ref(y := y + 1)
        for _ in range(300_000):
            y = y + 1
        y.backward()
        del y
        assert (x.grad, first()) == (1, None)
    finally:
        gc.enable()


def test_stacked_diamonds_are_walked_once():
    y = x = leaf(1.0)
    for _ in range(60):
        y = y * 1 + y * 1
    y.backward()
    assert x.grad == 2.0**60


def test_backward_says_why_it_cannot_start():
    with pytest.raises(ValueError, match="needs a scalar"):
        (leaf([1.0, 2.0]) * 2).backward()
    with pytest.raises(RuntimeError, match="records nothing"):
        (ag.Tensor(1.0) * 2).backward()


def test_repeated_indices_add_up():
    x = leaf(np.zeros(3))
    (x[[0, 0, 2, -1]] * [1, 2, 4, 8]).sum().backward()
    assert x.grad.tolist() == [3, 0, 12]


def test_many_pieces_to_second_order():
    def f(x):
        return np.stack([entry**3 for entry in x]).sum()

    x = np.arange(200.0)
    assert ag.hvp(f, x, np.ones(200)).tolist() == (6 * x).tolist()


def test_shape_errors_name_the_op_and_the_tensors():
    with pytest.raises(ValueError, match=r"matmul of W \(3, 2\) and x \(3, 1\).*\.T"):
        leaf(np.ones((3, 2)), "W") @ leaf(np.ones((3, 1)), "x")
    with pytest.raises(ValueError, match=r"\(3, 1\).*\(3,\)"):
        ag.mse(leaf(np.ones((3, 1))), np.ones(3))
    with pytest.raises(ValueError, match="one value for each row"):
        ag.add_bias(leaf(np.ones((3, 2))), np.ones((1, 2)))
