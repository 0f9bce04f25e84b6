import gc
import tracemalloc
import warnings

import numpy as np
import pytest
from witness import assert_same, leaf

import autograd_mini as ag


def peak(f):
    tracemalloc.start()
    try:
        f()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def recurrence(x):
    out = np.zeros_like(x)
    for k in range(1, len(x)):
        out[k] = out[k - 1] * x[k] + x[0]
    return out.sum()


@pytest.mark.parametrize("row", [(), (3,)])
@pytest.mark.parametrize("walk", [ag.grad(recurrence), lambda x: recurrence(leaf(x)).backward()])
def test_filling_an_array_takes_linear_memory(walk, row):
    small, large = (peak(lambda n=n: walk(np.full((n, *row), 0.5))) for n in (400, 1600))
    assert large < 4.6 * small


@pytest.mark.parametrize("write", ["out[k, 0] = x[k, 1]", "out[k] += x[k]", "out[k][0] = x[k, 1]"])
def test_a_write_does_not_copy_the_array(write):
    def f(x):
        out = np.zeros_like(x)
        out[0] = x[0]
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        for k in range(1, 5):
            exec(write, {"out": out, "x": x, "k": k})
        assert tracemalloc.get_traced_memory()[1] - before < 8 * x.size / 10
        return out.sum()

    x = np.ones((50_000, 2))
    peak(lambda: ag.grad(f)(x))


def test_a_held_version_survives_later_writes():
    x = leaf(np.ones(1000))
    out = np.zeros_like(x)
    out[0] = x[0]
    shown, squares = out.data, out * out
    for k in range(1, 4):
        out[k] = np.sqrt(out[k - 1] + x[k]) * (out @ out)
    assert shown.sum() == 1
    squares.sum().backward()
    assert x.grad[:2].tolist() == [2, 0]


def test_grad_keeps_only_what_its_rules_read():
    def chain(x):
        for _ in range(20):
            x = 2 * x + 1 - x.mean()
        return np.sin(x / 2**20).sum()

    x = np.linspace(0, 1, 100_000)
    assert peak(lambda: ag.grad(chain)(x)) < 6 * x.nbytes


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_forgotten_values_come_back_for_nans_and_formulas():
    x, calls = np.linspace(-1, 1, 10_000), []

    def f(x):
        calls.append(1)
        return np.where(x > 0, np.sqrt(4 * x + 0), x).sum()

    assert_same(ag.grad(f)(x), np.where(x > 0, 1 / np.sqrt(abs(x)), 1))
    assert len(calls) == 1
    h = (w := leaf(x, "w")) * 2
    h += 1
    assert_same(ag.derive(np.sin(h + 1).sum()).evaluate()[w], 2 * np.cos(2 * x + 2))


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_trace_gets_back_what_it_forgot_when_it_meets_a_nan(backend):
    def cost(x):
        y = (2 * x).copy()
        return np.sum(np.where(y > 0, np.sqrt(y), y))

    x, compiled = np.linspace(-1, 1, 10_000), ag.jit(ag.grad(cost), backend=backend)
    with np.errstate(invalid="ignore"), warnings.catch_warnings():
        warnings.simplefilter("error")
        found = [compiled(x) for _ in range(3)]
    np.testing.assert_allclose(found, [np.where(x > 0, abs(2 * x) ** -0.5, 2)] * 3, rtol=1e-12)


def test_the_garbage_collector_is_left_as_it_was():
    usual, seen = gc.get_threshold(), []

    def f(x):
        seen.append(gc.get_threshold()[0])
        return ag.grad(np.sin)(x) * x if len(seen) == 1 else None

    ag.grad(f)(1.0)
    with pytest.raises(TypeError):
        ag.grad(f)(1.0)
    assert min(seen) > usual[0] and gc.get_threshold() == usual
