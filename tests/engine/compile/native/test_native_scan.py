"""A scan within a compiled function, against the same loop in plain Python."""

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini.compile.repeat import Repeater

RANDOM = np.random.default_rng(0)
W = RANDOM.normal(size=(3, 3)) / 2


def plain_scan(step, state, xs, reverse=False):
    ys = []
    for x in xs[::-1] if reverse else xs:
        state, y = step(state, x)
        ys.append(y)
    return state, np.stack(ys[::-1] if reverse else ys)


def recurrence(scan, reverse):
    def step(state, x):
        h, previous, count = state
        return (np.tanh(W @ h + x) - 0.1 * previous, h, count + 1), h * x * count

    def cost(h, xs):
        (last, previous, count), ys = scan(step, (h, 2 * h, 0), xs.T, reverse=reverse)
        return np.sum(last * previous) * count + np.sum(ys * np.arange(len(ys))[:, None]) + h[0]

    return cost


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [1, 2, 3, 8])
def test_it_needs_no_python_and_agrees_with_a_plain_loop(length, reverse, monkeypatch):
    compiled = ag.jit(ag.value_and_grad(recurrence(ag.scan, reverse), (0, 1)), backend="native")
    args = RANDOM.normal(size=3), RANDOM.normal(size=(3, length))
    for _ in range(2):
        compiled(*args)
    args = RANDOM.normal(size=3), RANDOM.normal(size=(3, length))
    value, gradients = ag.value_and_grad(recurrence(plain_scan, reverse), (0, 1))(*args)
    monkeypatch.setattr(Repeater, "__call__", None)
    found, found_gradients = compiled(*args)
    for a, b in zip((found, *found_gradients), (value, *gradients), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-12)


@pytest.mark.parametrize("length", [1, 2, 5])
def test_a_table_is_updated_in_place_and_the_callers_is_not(length, monkeypatch):
    def step(state, row):
        table, total = state
        table[row] += total
        return (table, total + table[0]), total

    def run(scan, table, rows):
        (last, total), totals = scan(step, (table.copy(), table[1]), rows)
        return last + table, total, totals

    compiled = ag.jit(lambda *args: run(ag.scan, *args), backend="native")
    args = np.arange(9.0), RANDOM.integers(3, size=length)
    compiled(*args)
    monkeypatch.setattr(Repeater, "__call__", None)
    for a, b in zip(compiled(*args), run(plain_scan, *args), strict=True):
        np.testing.assert_array_equal(a, b)
    assert args[0].tolist() == list(range(9))


def test_three_levels():
    def nested(scan):
        def inner(total, x):
            return np.sin(total + x), total

        def middle(total, row):
            total, ys = scan(inner, total, row)
            return 0.9 * total, ys.sum()

        return lambda xs: scan(lambda total, block: scan(middle, total, block), 0.5, xs)

    xs = RANDOM.normal(size=(4, 3, 5))
    for a, b in zip(nested(ag.scan)(xs), nested(plain_scan)(xs), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-12)


def test_a_failed_check_inside_stops_the_program():
    def total(table, rows):
        return ag.scan(lambda sum_, row: (sum_ + table[row], None), 0.0, rows)[0]

    compiled, table = ag.jit(total, backend="native"), np.arange(4.0)
    assert [compiled(table, np.array([1, 2, k])) for k in (0, 1, 3)] == [3, 4, 6]
    with pytest.raises(IndexError):
        compiled(table, np.array([1, 9, 0]))
