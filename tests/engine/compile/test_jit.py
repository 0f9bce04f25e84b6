import contextvars
import random as python_random
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
from witness import assert_same, leaf

import autograd_mini as ag
from autograd_mini.compile.jit import MOST_PROGRAMS

SCALE = 2.0


@pytest.fixture
def jit(backend):
    return lambda f: ag.jit(f, backend)


@pytest.fixture
def traces(monkeypatch):
    """A list that grows with every trace."""
    from autograd_mini.trace import Trace

    seen, enter = [], Trace.__enter__
    monkeypatch.setattr(Trace, "__enter__", lambda self: seen.append(1) or enter(self))
    return seen


def test_any_arguments(jit, random):
    def f(tree, power=2, *, shift=0.0):
        return {
            "sum": sum((x**power * (1 - shift)).sum() for x in tree),
            "first": tree[0],
            "none": None,
        }

    compiled, matrix = jit(f), random.normal(size=(4, 6))
    frozen = np.broadcast_to(matrix[0], (3, 6))
    for args, options in [
        (([matrix],), {}),
        (([matrix.T],), {}),
        (([matrix[::-2, 1::2]],), {}),
        (([frozen],), {}),
        (((matrix, matrix[0]), 3), {}),
        (([matrix.astype("float32")],), {"shift": 0.25}),
        (([matrix.astype("float32")],), {"shift": 0.5}),
        (([np.arange(5)],), {}),
        (([matrix[:0]],), {}),
        (([matrix.astype(">f8")],), {}),
        (([np.arange(5, dtype="uint8")], 3), {}),
        (([matrix], 3), {}),
    ] * 2:
        assert_same(compiled(*args, **options), f(*args, **options), 1e-6)


def test_new_values_need_no_new_trace(jit, traces):
    W = ag.Tensor([1.0, 2.0])
    compiled = jit(lambda x, rate: (W * x * rate).data)
    for k in range(1, 4):
        W.data = [k, k]
        assert compiled(np.full(2, 1.0 * k), 0.5 * k).tolist() == [k**3 / 2] * 2
    assert len(traces) == 1


def test_a_transform_inside_the_function_is_no_side_effect(jit, traces):
    def cost(x):
        return x * x

    compiled = jit(lambda x: ag.value_and_grad(cost)(x))
    assert [compiled(3.0), compiled(4.0)] == [(9, 6), (16, 8)]
    assert len(traces) == 1


class Settings:
    factor = 1.0

    def __init__(self):
        self.items, self.calls = [np.ones(2)], 0

    @property
    def offset(self):
        return self.items[-1] * self.factor


def helper(x):
    return x * SCALE


def test_nothing_in_reach_goes_stale(jit, monkeypatch, traces):
    settings, table, space, shift = Settings(), {"a": 1.0}, types.SimpleNamespace(k=1), 0.0
    module = types.ModuleType("config")
    module.bias = 0.0

    def f(x):
        return helper(x) + settings.offset + table.get("a", 9) * space.k + shift + module.bias

    compiled, x = jit(f), np.ones(2)
    for change in [
        lambda: monkeypatch.setitem(globals(), "SCALE", 3.0),
        lambda: settings.items[0].fill(4),
        lambda: settings.items.append(np.zeros(2) + 7),
        lambda: monkeypatch.setattr(Settings, "factor", 2.0),
        lambda: setattr(settings, "factor", 5.0),
        lambda: table.update(a=2.0),
        lambda: table.update(b=table.pop("a")),
        lambda: setattr(space, "k", 3),
        lambda: setattr(module, "bias", 1.5),
        lambda: monkeypatch.setitem(globals(), "helper", np.exp),
    ]:
        before = compiled(x)
        change()
        assert_same(compiled(x), f(x))
        assert (before != f(x)).all()
    shift = 100.0
    assert_same(compiled(x), f(x))
    count = len(traces)
    settings.calls += 1  # which f does not read
    compiled(x)
    assert len(traces) == count


def test_objects_as_arguments_are_watched(jit):
    settings, compiled = Settings(), jit(lambda s, x: s.offset * x)
    assert compiled(settings, 2.0).tolist() == [2, 2]
    settings.items[0][0] = 5
    assert compiled(settings, 2.0).tolist() == [10, 2]


def test_side_effects_and_iterators_happen_on_every_call(jit):
    count, numbers = [0], iter([10, 20, 30])

    def counting(x):
        count[0] += 1
        return x * count[0]

    assert list(map(jit(counting), [1.0] * 3)) == [1, 2, 3]
    assert list(map(jit(lambda x: x * next(numbers)), [1.0] * 3)) == [10, 20, 30]


def update_in_place(x):
    x -= 1
    return x


def update_a_view(x):
    y = x * 2
    first = y[:1]
    first += 1
    return y


GENERATOR, STORE = np.random.default_rng(0), []


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "np.where"),
        (lambda x: x * float(x[0]), "Python number"),
        (lambda x: np.array([x, x]), "np.stack"),
        (update_in_place, "x = x"),
        (update_a_view, "x = x"),
        (lambda x: STORE.append(x * 2) or x, "return the array"),
        (lambda x: x + np.random.rand(2), "pass them in"),
        (lambda x: x + GENERATOR.normal(), "pass them in"),
        (lambda x: x + python_random.random(), "pass them in"),
        (lambda x: x + np.random.default_rng().normal(), "pass them in"),
    ],
)
def test_what_would_freeze_is_refused(jit, f, message):
    with pytest.raises(TypeError, match=message):
        jit(f)(np.ones(2))


def test_in_place_on_its_own_arrays(jit):
    def f(x):
        total = alias = np.zeros_like(x)
        for k in range(3):
            total += x * k
        return alias

    assert jit(f)(np.ones(2)).tolist() == [3, 3]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[x > 0].mean(),
        lambda x: np.unique(x).size * x,
        ag.grad(lambda x: x[x > 0].mean()),
        lambda x: np.cumprod(x) + np.median(x),
        lambda x: x[np.where(x > 0)].sum(),
        lambda x: x[: np.argmax(x)].sum(),
        lambda x: scipy.special.erf(x) + x[np.argmin(x)],
    ],
)
def test_results_that_depend_on_values(jit, f):
    compiled = jit(f)
    for x in ([1.0, -2, 3], [4.0, 4, 6], [-1.0, 2, 2]):
        assert_same(compiled(np.array(x)), f(np.array(x)))


def test_an_index_out_of_range_is_an_error(jit):
    for f in (lambda x, index: x[index].sum(), ag.grad(lambda x, index: x[index].sum())):
        compiled, x = jit(f), np.arange(6.0).reshape(3, 2)
        assert_same(compiled(x, np.array([-3, 2])), f(x, np.array([-3, 2])))
        for bad in (3, -4, 2**60):
            with pytest.raises(IndexError):
                compiled(x, np.array([0, bad]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_nan_gradient_is_an_error_even_if_it_is_not_returned(jit):
    compiled = jit(lambda x: ag.grad(lambda x: np.sqrt(x) ** 2)(x) > 0)
    assert compiled(1.0)
    with pytest.raises(FloatingPointError, match="sqrt"):
        compiled(0.0)


def test_results_are_the_callers_own(jit):
    constant, x = np.ones(3), np.zeros(3)
    compiled = jit(lambda x: (x, constant, y := x + 1, y, y[:]))
    for result in compiled(x):
        result += 1
    assert [r[0] for r in compiled(x)] == [0, 1, 1, 1, 1]


def test_two_threads_at_once(jit, random):
    W = ag.Tensor(random.normal(size=(40, 40)))
    compiled = jit(lambda x: np.tanh(W @ np.tanh(x)).cumsum(0))
    xs = [random.normal(size=(40, 30 + k % 3)) for k in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(
            list(pool.map(compiled, xs)), [np.tanh(W.data @ np.tanh(x)).cumsum(0) for x in xs]
        )


def test_another_threads_update_is_not_taken_for_the_functions_own(jit):
    w, errors = ag.Tensor(1.0), []

    def f(x):
        with ThreadPoolExecutor(1) as pool:
            errors.append(str(pool.submit(setattr, w, "data", 5.0).exception()))
        return w * x

    assert (jit(f)(2.0), w.item()) == (2, 1)
    assert "another thread" in errors[0]


def test_it_stays_differentiable(jit):
    compiled, x, W = jit(lambda x: (x**3).sum()), leaf([2.0]), leaf(5.0)
    (compiled(x) + jit(lambda k: W * k)(3.0)).backward()
    assert (x.grad, W.grad) == (12, 3)
    assert ag.grad(compiled)(2.0) == 12
    assert ag.grad(lambda w: jit(lambda k: w * k)(3.0))(1.0) == 3
    assert jit(ag.grad(compiled))(2.0) == 12
    with ag.no_grad():
        assert type(compiled(x)) is np.ndarray


def test_an_ordinary_training_step_compiles_unchanged(jit, traces):
    def train(wrap):
        W, b = leaf([[1.0, -1.0]]), leaf([[0.5]])

        @wrap
        def step(X, Y):
            W.grad = None  # and b.grad adds up
            cost = ag.mse(ag.sigmoid(W @ X + b), Y)
            cost.backward()
            W.data -= 0.5 * W.grad
            data = b.data
            data -= 0.1 * b.grad
            return cost

        return [step(np.eye(2) * k, np.ones((1, 2))) for k in range(5)], W, b, W.grad, b.grad

    assert_same(train(jit), train(lambda f: f))
    assert len(traces) == 2  # without and with gradients already there


def test_source_runs_on_its_own(jit, random):
    table, W = random.normal(size=3), ag.Tensor([1.0, np.inf, 3.0])

    def loss(p, np_, mode):
        return (np.minimum(W, p["w'\n"][0]) * table)[1:].sum() * scipy.special.erf(np_).sum()

    compiled, args = (
        jit(ag.value_and_grad(loss)),
        ({"w'\n": [np.array([3.0, 2, 1])]}, np.ones(2), "x"),
    )
    source, space = compiled.source(*args), {}
    exec(source, space)
    assert "autograd_mini" not in source
    assert "def loss(p, np_, mode):" in source
    assert_same(space["loss"](*args), compiled(*args))


def test_the_cache_is_bounded(jit):
    compiled = jit(lambda x, k: x + k)
    assert [compiled(1.0, k) for k in range(40)] == list(range(1, 41))
    assert len(compiled._known) == MOST_PROGRAMS


def test_it_stays_differentiable_when_it_also_updates_a_tensor(jit):
    calls, w = ag.Tensor(0.0), leaf(3.0)

    @jit
    def f(x):
        calls.data += 1
        return w * x * x

    (f(2.0) + w).backward()
    assert (w.grad, ag.grad(f)(2.0).item(), calls.item()) == (5, 12, 2)


def inverse_or_zero(A):
    try:
        return np.linalg.inv(A)
    except np.linalg.LinAlgError:
        return A * 0


def float_or_one(x):
    try:
        return x * float(x[0, 0])
    except TypeError:
        return x


@pytest.mark.parametrize(
    "f",
    [
        inverse_or_zero,
        float_or_one,
        lambda x: x * 2 if isinstance(x, np.ndarray) else x,
        lambda x: x * 2 if np.isscalar(x.sum()) else x,
        lambda x: np.einsum("ij->", x > 0),
        lambda x: np.fft.rfft(x).real,
    ],
)
def test_type_tests_and_caught_errors_take_the_same_branch(jit, f):
    compiled = jit(f)
    for x in (np.zeros((2, 2)), 3 * np.eye(2), np.ones((2, 2))):
        assert_same(compiled(x), f(x))


def test_changes_to_arguments_are_not_lost(jit):
    def count(state):
        state["t"] += 1
        return 0.0

    for f, argument in ((count, {"t": 0}), (update_in_place, np.array(1.0)), ({0.5: 1}.get, 0.5)):
        with pytest.raises(TypeError, match="cannot be compiled"):
            jit(f)(argument)


def test_less_obvious_reads_do_not_go_stale(jit):
    settings, scale, masked = Settings(), [1.0], np.ma.array([1.0, 2.0])
    reference, variable = weakref.ref(settings), contextvars.ContextVar("k", default=1.0)

    class Made:
        def __init__(self):
            self.k = scale[0]

    def default(k=1.0):
        return k

    for read, change in [
        (lambda: getattr(settings, "new", 1.0), lambda: setattr(settings, "new", 5.0)),
        (lambda: Made().k, lambda: scale.insert(0, 5.0)),
        (lambda: reference().calls, lambda: setattr(settings, "calls", 5)),
        (variable.get, lambda: variable.set(5.0)),
        (default, lambda: setattr(default, "__defaults__", (5.0,))),
        (lambda: masked.sum(), lambda: masked.__setitem__(0, np.ma.masked)),
    ]:
        compiled = jit(lambda x, read=read: x * read())
        before = compiled(1.0)
        change()
        assert before != compiled(1.0) == read()
