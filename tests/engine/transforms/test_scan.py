import _thread
import threading
import warnings

import numpy as np
import pytest
from witness import assert_same, compiled_result, leaf

import autograd_mini as ag
from autograd_mini.arrays.tree import flatten
from autograd_mini.compile import repeat
from autograd_mini.compile.backends import build
from autograd_mini.transforms.scan import _Scan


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
def test_harmless_nans(backend):
    slope = ag.grad(lambda x: np.where(x > 0, np.sqrt(x), x))
    total, ys = ag.scan(
        lambda s, x: (s + slope(x), s), 0.0, np.array([4.0, -1, 1, -1, 4]), backend=backend
    )
    assert (total, ys.tolist()) == (3, [0, 0.25, 1.25, 1.75, 2.75])


def test_it_can_be_differentiated_and_nested(backend):
    def power(x):
        return ag.scan(lambda s, _: (s * x, s), 1.0, length=4, backend=backend)[0]

    assert ag.grad(power)(2.0) == ag.jit(ag.grad(power), backend)(2.0) == 32


def unrolled(step, state, xs, reverse=False):
    state, ys = by_hand(step, state, xs[::-1] if reverse else xs)
    return state, ys[::-1] if reverse else ys


def recurrent_cost(scan, W, E, start, tokens, reverse=False):
    def step(state, token):
        h, t = state
        h = np.tanh(W @ h * (1 + t) + E[token])
        return (h, t + 0.1), ag.logsumexp(h) * ag.stop_gradient(h[0]) ** 0

    (h, t), ys = scan(step, (start, 0.0), tokens, reverse=reverse)
    return np.sum(h**2) * t + np.sum(np.sin(ys))


@pytest.mark.filterwarnings("error::autograd_mini.UncompiledWarning")
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "transform",
    [
        lambda f: ag.value_and_grad(f, (0, 1, 2)),
        lambda f: ag.hessian(f, 2),
        lambda f: ag.grad(lambda *a: ag.grad(lambda *a: ag.grad(f)(*a).sum() ** 2, 1)(*a).sum()),
        lambda f: lambda W, E, h: ag.jvp(f, (W, E, h), (W, E, h)),
        lambda f: lambda W, E, h: ag.vmap(ag.grad(f), (None, None, 0))(W, E, E),
        lambda f: ag.grad(lambda W, E, h: ag.vmap(lambda k: f(W * k, E, h))(h).sum()),
    ],
)
def test_every_transform_agrees_with_the_plain_loop(transform, reverse, backend, random):
    args = [random.normal(size=shape) / 2 for shape in [(3, 3), (4, 3), 3]]
    tokens = random.integers(4, size=5)

    def scan(*args, **options):
        return ag.scan(*args, backend=backend, **options)

    found = transform(lambda *args: recurrent_cost(scan, *args, tokens, reverse))
    expected = transform(lambda *args: recurrent_cost(unrolled, *args, tokens, reverse))(*args)
    assert_same(found(*args), expected, 1e-10)
    assert_same(compiled_result(found, *args, backend=backend), flatten(expected)[0], 1e-10)


def test_loops_in_loops(backend, random):
    def f(scan, rate, xs):
        def epoch(w, rows):
            def descend(w, x):
                return w - rate * ag.grad(lambda w: np.sin(w @ x))(w), w[0]

            w, firsts = scan(descend, w, rows)
            return w, firsts.sum()

        w, ys = scan(epoch, np.ones(2), xs)
        return w.sum() + ys.sum()

    xs, gradient = random.normal(size=(3, 4, 2)), ag.grad(f, (1, 2))
    found = compiled_result(lambda *args: gradient(ag.scan, *args), 0.3, xs, backend=backend)
    assert_same(tuple(found), gradient(unrolled, 0.3, xs))


def test_neither_the_length_nor_a_fresh_closure_costs_a_compile(monkeypatch):
    built = []
    monkeypatch.setattr(
        repeat, "build", lambda *args: built.append(len(args[0].steps)) or build(*args)
    )

    def swing(damping, length):
        def step(state, _):
            angle, speed = state
            return (angle + 0.01 * speed, speed - 0.013 * (np.sin(angle) + damping * speed)), None

        return ag.scan(step, (1.0, 0.0), length=length)[0][0]

    for damping, length in ((0.1, 10), (0.2, 10_000), (0.3, 77)):
        slope = (swing(damping + 1e-6, length) - swing(damping - 1e-6, length)) / 2e-6
        count = len(built)
        assert ag.grad(swing)(damping, length) == pytest.approx(slope, rel=1e-4, abs=1e-9)
        assert len(built) - count == (2 if length == 10 else 0)
    assert max(built) < 40


def test_backward_reaches_captured_tensors_and_their_views():
    p = leaf([[0.5, 2.0]])
    row = p[0]
    for _ in range(2):
        p.grad = row.grad = None
        ag.scan(lambda s, _: (s * row[0] + p[0, 1], None), 1.0, length=3)[0].backward()
        assert (p.grad.tolist(), row.grad.tolist()) == ([[4.75, 1.75]], [4.75, 0])


def test_an_own_rule_that_needs_real_arrays(random):
    cube = ag.primitive(lambda x: x**3, lambda g, out, x: np.asarray(g) * 3 * np.asarray(x) ** 2)
    assert ag.grad(lambda x: ag.scan(lambda s, _: (cube(s), s), x, length=2)[0])(
        1.1
    ) == pytest.approx(9 * 1.1**8)


def test_python_numbers_stay_python_numbers(backend):
    xs = np.arange(4, dtype="float32") / 2

    def delayed(state, x):
        return (state[1], state[1] + x), state[0] * x

    (a, b), ys = by_hand(delayed, (0.0, 0.0), xs)
    assert_same(ag.scan(delayed, (0.0, 0.0), xs, backend=backend), ((a, b), ys))
    assert ag.scan(lambda n, _: (n * 3, None), 1, length=50, backend=backend)[0] == 3**50


def test_a_state_that_starts_as_none_is_refused():
    with pytest.raises(ValueError, match="start from zeros"):
        ag.scan(lambda s, x: (x if s is None else s + x, x), None, np.ones(3))


def test_draws_and_counters_happen_at_every_step():
    random, calls = np.random.default_rng(0), []
    with pytest.warns(ag.UncompiledWarning):
        assert len(set(ag.scan(lambda s, _: (s, random.normal()), 0.0, length=5)[1])) == 5
    with pytest.warns(ag.UncompiledWarning, match="calls"):
        ag.scan(lambda s, _: (s, calls.append(1)), 0.0, length=5)
    assert len(calls) == 5


def test_a_loop_that_diverges(backend, monkeypatch):
    def descend(x, _):
        return x - 1e3 * ag.grad(lambda x: x**4 - x**3)(x), None

    with warnings.catch_warnings(), pytest.raises(FloatingPointError, match="in step 4 of scan"):
        warnings.simplefilter("ignore")
        ag.scan(descend, 2.0, length=100, backend=backend)
    monkeypatch.setattr(_Scan, "in_python", None)
    with np.errstate(all="ignore"):
        assert np.isnan(ag.scan(descend, 2.0, length=100, backend=backend)[0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nans_on_the_way_back():
    def f(xs):
        return ag.scan(lambda s, x: (s + np.where(x > 0, np.sqrt(x), x), None), 0.0, xs)[0]

    assert ag.grad(f)(np.array([4.0, -1])).tolist() == [0.25, 1]
    for step in (lambda s, x: (s, np.sqrt(x)), lambda s, x: (s * np.sqrt(x), s * np.sqrt(x))):
        slope = ag.grad(lambda xs, step=step: ag.scan(step, 1.0, xs)[1][0])
        assert slope(np.array([4.0, -1])).tolist() == [0.25, 0]
    with pytest.raises(FloatingPointError, match="in step 9"):
        ag.grad(lambda x: ag.scan(lambda s, _: (s * s - s, None), x, length=50)[0])(5.0)
    with pytest.raises(FloatingPointError, match="scan"):
        ag.grad(lambda x: ag.scan(lambda s, _: (np.sqrt(s), None), x, length=1)[0] ** 2)(0.0)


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
