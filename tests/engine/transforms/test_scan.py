import _thread
import threading

import numpy as np
import pytest
from witness import assert_same, leaf

import autograd_mini as ag


def by_hand(step, state, xs):
    ys = []
    for x in xs:
        state, y = step(state, x)
        ys.append(y)
    return state, np.stack(ys)


@pytest.mark.parametrize("length", [1, 2, 7, 500])
@pytest.mark.parametrize("mix", [np.tanh, np.cumsum])  # all native, and with a call to NumPy
def test_against_a_python_loop(length, mix, backend, random):
    def step(state, x):
        a, b = state["pair"]
        return {"n": state["n"] + 1, "pair": (b, mix(a / 4 + x))}, a @ x

    start, xs = (
        {"pair": (np.ones(3), np.zeros(3)), "n": np.array(0)},
        random.normal(size=(3, length)).T,
    )
    (state, ys), (expected, expected_ys) = (
        ag.scan(step, start, xs, backend=backend),
        by_hand(step, start, xs),
    )
    assert_same((state["pair"], state["n"], ys), (expected["pair"], expected["n"], expected_ys))
    assert start["pair"][0].tolist() == [1, 1, 1]


def test_numbers_take_the_dtype_of_the_loop(backend):
    xs = np.arange(4, dtype="float32") / 2
    assert_same(
        ag.scan(lambda s, x: (s + x, s), 0, xs, backend=backend),
        (xs.sum(), np.float32([0, 0, 0.5, 1.5])),
    )
    assert_same(
        ag.scan(lambda s, _, k: (s * k, None), 1, length=3, args=(0.5,), backend=backend),
        (0.125, None),
    )
    assert_same(
        ag.scan(lambda s, x: (s + x, x), 1.0, np.zeros(0), backend=backend), (1.0, np.zeros(0))
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_step_that_needs_care_runs_eagerly(backend):
    slope = ag.grad(lambda x: np.where(x > 0, np.sqrt(x), x))
    total, ys = ag.scan(
        lambda s, x: (s + slope(x), s), 0.0, np.array([4.0, -1, 1, -1, 4]), backend=backend
    )
    assert (total, ys.tolist()) == (3, [0, 0.25, 1.25, 1.75, 2.75])


def test_it_can_be_differentiated_and_nested(backend):
    def power(x):
        return ag.scan(lambda s, _: (s * x, s), 1.0, length=4, backend=backend)[0]

    assert ag.grad(power)(2.0) == ag.jit(ag.grad(power), backend)(2.0) == 32


def test_a_step_may_update_tensors(backend):
    w = leaf(1.0)

    def step(state, _):
        w.data *= 2
        return state, w.data

    assert ag.scan(step, None, length=3, backend=backend)[1].tolist() == [2, 4, 8]


def test_ctrl_c_stops_an_endless_loop(backend):
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        ag.scan(lambda s, _: (np.sin(s), None), 1.0, length=10**15, backend=backend)


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        (lambda s, x: (s, x), {}, "number of steps"),
        (lambda s, x: (s, x), {"xs": np.ones(2), "length": 3}, "number of steps"),
        (lambda s, x: (s * np.ones(2), x), {"length": 3}, "shape"),
        (lambda s, x: s, {"length": 3}, "pair"),
    ],
)
def test_bad_calls(step, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ag.scan(step, 1.0, **options)
