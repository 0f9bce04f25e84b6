import contextvars
import copy
import dataclasses
import functools
import os
import random as python_random
import sys
import time
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
import scipy.stats
from witness import assert_same, compiled_result, leaf

import autograd_mini as ag
import nn
from autograd_mini.trace.cache import MOST_PROGRAMS

SCALE = 2.0
pytestmark = pytest.mark.filterwarnings("ignore::autograd_mini.UncompiledWarning")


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


def test_nothing_in_reach_goes_stale(jit, monkeypatch):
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
        compiled = jit(f)
        before = [compiled(x), compiled(x)][1]
        change()
        assert_same(compiled(x), f(x))
        assert (before != f(x)).all()
    shift = 100.0
    assert_same(compiled(x), f(x))


def test_a_deleted_closure_variable_is_missed(jit):
    scale = 2.0
    compiled = jit(lambda x: x * scale)  # noqa: F821
    assert [compiled(1.0) for _ in range(3)] == [2] * 3
    del scale
    with pytest.raises(NameError):
        compiled(1.0)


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


def fill_a_plain_array(x):
    out = np.zeros(2)
    out[0] = x[0]
    return out


GENERATOR, STORE = np.random.default_rng(0), []


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "np.where"),
        (lambda x: x * float(x[0]), "Python number"),
        (lambda x: np.array([x, x]), "np.stack"),
        (fill_a_plain_array, "like=x"),
    ],
)
def test_what_would_freeze_is_refused(jit, f, message):
    with pytest.raises(TypeError, match=message):
        jit(f)(np.ones(2))


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.rand(),
        lambda: GENERATOR.normal(),
        lambda: python_random.random(),
        lambda: np.random.default_rng().normal(),
        lambda: time.perf_counter_ns(),
        lambda: scipy.stats.norm.rvs(),
        lambda: int.from_bytes(os.urandom(4), "big"),
    ],
)
def test_draws_and_clocks_stay_fresh_and_say_so_once(jit, draw):
    compiled = jit(lambda x: x + draw())
    with pytest.warns(ag.UncompiledWarning) as caught:
        assert len({float(compiled(0.0)) for _ in range(5)}) == 5
    assert len(caught) == 1


def test_a_draw_that_comes_out_the_same_is_noticed(jit):
    random = np.random.default_rng(0)
    compiled = jit(lambda x: x + (random.random() > 0.9))
    assert {float(compiled(0.0)) for _ in range(60)} == {0, 1}


def test_a_seeded_generator_has_one_answer(jit):
    compiled = jit(lambda x: x + np.random.default_rng(0).normal())
    assert [compiled(0.0) for _ in range(3)] == [np.random.default_rng(0).normal()] * 3


def test_effects_on_arguments_and_outer_lists_happen_once(jit):
    x, stored = np.full(2, 9.0), []
    update, store = jit(update_in_place), jit(lambda x: stored.append(x * 2) or x)
    for _ in range(3):
        store(update(x))
    assert_same((x, stored), (np.full(2, 6.0), [np.full(2, k) for k in (16.0, 14.0, 12.0)]))


def test_no_tracer_is_left_behind(jit):
    box, x = types.SimpleNamespace(last=None), np.ones(2)
    compiled = jit(lambda x: setattr(box, "last", x) or x * 2)
    for _ in range(3):
        assert compiled(x).tolist() == [2, 2]
        assert box.last is x


def view_then_write(x):
    u = 2 * x
    left, turned, diagonal = u[:-1], u.reshape(3, 1).T, np.diag(np.outer(u, u))
    stretched = np.broadcast_to(u, (2, 3))
    u += 1
    return left, turned, diagonal, stretched


def raising(x):
    try:
        with np.errstate(all="raise"):
            return np.log(x - 0.5)
    except FloatingPointError:
        return x


def halved(x):
    integers = np.arange(3, like=x) + (x > 1)
    try:
        integers /= 2
    except TypeError:
        return x
    return integers


def guarded_division(t):
    try:
        return 1 / t
    except ZeroDivisionError:
        return 0.0


def flattened_write(x):
    y = x * 2
    y.reshape(-1)[0] = 0  # a view only if y is in C order
    return y


X = np.array([1.0, 2.0, 3.0])
GRID = np.arange(1.0, 7).reshape(2, 3)


@pytest.mark.parametrize(
    ("f", "calls"),
    [
        (update_a_view, [X, -X]),
        (view_then_write, [X, -X]),
        (flattened_write, [GRID, GRID, np.asfortranarray(GRID), GRID]),
        (lambda x: np.linalg.norm(np.fft.fft(x)), [X, -2 * X]),
        (lambda x: (np.var(np.fft.fft(x)), np.vdot(x * 1j, x + 1j)), [X, -2 * X]),
        (lambda t: 0.1 ** ((t > 30) + (t > 60)), [10.0, 70.0, 40.0]),
        (lambda t: (-(t > 0), (t > 0) * 3 // 2, t % 2, 2 ** -(t > 0)), [1.5, -1.5]),
        (guarded_division, [2.0, 0.0, 4.0]),
        (lambda t: t**0.5, [4.0, -4.0]),
        (lambda x: x * 2 if type(x) is np.ndarray else x, [0 * X, X]),
        (lambda x: x * 2 if isinstance(x, np.ndarray) else x, [0 * X, X]),
        (lambda t: t * 2 if hasattr(t, "__len__") or hasattr(t, "shape") else t, [0.0, 1.0]),
        (lambda t: t * 2 if isinstance(t, float) else t, [0.0, 1.0]),
        (lambda x: x * 2 if np.isscalar(x.sum()) else x, [0 * X, X]),
        (lambda x: x * 2 if x is X else x, [0 * X, X, X.copy()]),
        (raising, [X, 0 * X, X]),
        (halved, [X, -X]),
        (lambda t: {"0.1": 2.0}.get(f"{t}", 1.0), [0.3, 0.1]),
        (lambda x: (x > 1) * (x > 1), [X, X]),
        (lambda x: copy.deepcopy(x) + copy.copy(x), [X, -X]),
        (lambda x: x.mean(), [np.ones(100_000, "float16")] * 2),
        (lambda x: x.sum(np.int64(0)), [X, -X]),
    ],
)
def test_it_means_what_it_does_without_jit(jit, f, calls):
    compiled = jit(f)
    for x in calls * 2:
        assert_same(compiled(x), f(x))


def test_plain_arrays_in_reach_take_traced_arguments(jit):
    model, table = Model(), [np.arange(6.0)]
    compiled = jit(lambda x, index: model.W.dot(x) + table[0][index] + X[index])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for index in (np.array([0, 1, 2]), np.array([2, 2, 0]), np.array([1, 0, 0])):
            assert_same(compiled(X, index), compiled.function(X, index))
    assert type(model.W) is type(table[0]) is type(X) is np.ndarray


def test_arguments_that_are_one_object(jit):
    compiled = jit(lambda a, b: a * 2 if a is b else a)
    for b in (X.copy(), X.copy(), X, X.copy(), X):
        assert compiled(X, b)[0] == (2 if b is X else 1)


def test_an_errstate_around_the_call_counts(jit):
    compiled = jit(lambda x: np.log(x))
    assert compiled(X)[0] == compiled(X)[0] == 0
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        compiled(0 * X)


class Model:
    def __init__(self):
        self.W = np.random.default_rng(0).normal(size=(3, 3))

    def __call__(self, x):
        return np.tanh(self.W @ x)

    def save(self, path):
        np.save(path, self.W)


@dataclasses.dataclass(frozen=True)
class Scaled:
    k: float = 1.0

    def __post_init__(self):
        object.__setattr__(self, "k", self.k * SCALE)


def test_ordinary_classes_compile(jit, traces):
    model, scaled, net = Model(), Scaled(), nn.mlp([3, 2], seed=0)
    compiled = jit(lambda x: model(x) * scaled.k * float(len(x)) + net(x[:, None]).data.sum())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_same([compiled(X) for _ in range(3)][1:], [compiled.function(X)] * 2)
    assert len(traces) == 1


def test_a_changing_attribute_is_named_once_and_not_traced_again(jit, traces):
    opt = types.SimpleNamespace(lr=1.0)
    compiled = jit(lambda x: x * opt.lr)
    with pytest.warns(ag.UncompiledWarning, match=r"opt\.lr changes") as caught:
        for _ in range(300):
            opt.lr *= 0.99
            assert compiled(2.0) == 2 * opt.lr
    assert (len(caught), len(traces) < 6) == (1, True)
    count = len(traces)
    assert {float(compiled(2.0)) for _ in range(1100)} == {2 * opt.lr}
    assert len(traces) == count + 1  # it compiles again once things are calm


def test_threads_lose_no_gradient(jit):
    w = leaf(1.0)
    step = jit(lambda: (w * 1.0).backward())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: [step() for _ in range(500)], range(4)))
    assert w.grad == 2000


def test_harmless_nans_run_compiled(jit, traces):
    compiled = jit(ag.grad(lambda x: np.where(x > 0, np.sqrt(x), x).sum()))
    with np.errstate(invalid="ignore"):
        assert [compiled(np.array([4.0, k])).tolist() for k in (1, -1, -2, -3)] == [[0.25, 0.5]] + [
            [0.25, 1]
        ] * 3
    assert len(traces) == 2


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


def test_source_of_a_function_that_scipy_keeps_private(jit):
    slope, space = ag.elementwise_grad(scipy.special.digamma), {}
    exec(jit(lambda x: slope(x)).source(X), space)
    assert_same(space["compiled"](X), scipy.special.polygamma(1, X))


def test_keys_that_are_equal_and_yet_differ(jit):
    def f(table):
        return [np.copysign(x, key) * len(repr(key)) for key, x in table.items()]

    compiled = jit(f)
    for key in (1, 1.0, True, np.float32(1), 1, 0.0, -0.0, (1,), (1.0,), (True,)):
        for _ in range(3):
            assert_same(compiled({key: X}), f({key: X}))


def test_an_object_as_a_key_is_watched(jit):
    settings, compiled = Settings(), jit(lambda table: [s.calls * x for s, x in table.items()])
    for settings.calls in (1, 1, 1, 2):
        assert compiled({settings: 3.0}) == [3 * settings.calls]


def zero_then_backward(w, x):
    w.grad[:] = 0
    (w * x).sum().backward()


def halve(w, x):
    w.grad *= 0.5


def add_then_read(w, x):
    w.grad[:1] += 1
    return x * 1


@pytest.mark.parametrize(
    "step", [zero_then_backward, halve, add_then_read, lambda w, x: w.grad * x]
)
def test_a_gradient_that_is_held_outside_sees_writes(jit, step):
    def run(step):
        w, seen = leaf(X), []
        w.grad = X
        for k in range(5):
            held = w.grad
            result = step(w, held if k == 4 else X)
            seen.append((held.copy(), w.grad.copy(), held is w.grad, result))
        return seen

    assert_same(run(jit(step)), run(step))


def test_the_cache_is_bounded(jit):
    compiled = jit(lambda x, k: x + k)
    assert [compiled(1.0, k) for k in range(40)] == list(range(1, 41))
    assert len(compiled._cache.entries) == MOST_PROGRAMS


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

    state, compiled = {"t": 0.0}, jit(count)
    assert [compiled(state) for _ in range(3)] == [0] * 3
    assert state == {"t": 3}
    with pytest.raises(TypeError, match="cannot be compiled"):
        jit({0.5: 1}.get)(0.5)


def test_subclasses_do_not_go_stale(jit):
    class Base:
        rate = 1.0

    class Derived(Base):
        pass

    class Parameter(ag.Tensor):
        pass

    def keyword(*, k=1.0):
        return k

    w, held, scale = Parameter(1.0), Settings(), [1.0]
    made = dataclasses.make_dataclass("Made", [], namespace={"read": lambda self: scale[0]})()
    w.scale, table = 1.0, functools.lru_cache(lambda: np.ones(1))
    for read, change in [
        (lambda: Derived.rate, lambda: setattr(Derived, "rate", 5.0)),
        (lambda: w.scale, lambda: setattr(w, "scale", 5.0)),
        (lambda: len(w.name or ""), lambda: w.named("W")),
        (lambda: float("{0.calls}".format(held)), lambda: setattr(held, "calls", 5)),  # noqa: UP030, UP032
        (lambda: made.read(), lambda: scale.insert(0, 5.0)),
        (lambda: table()[0], lambda: table().fill(5)),
        (keyword, lambda: setattr(keyword, "__kwdefaults__", {"k": 5.0})),
    ]:
        compiled = jit(lambda x, read=read: x * read())
        before = [compiled(1.0) for _ in range(3)][-1]
        change()
        assert before != compiled(1.0) == read()


def test_what_a_function_never_reads_costs_nothing(jit, traces):
    model = Model()
    model.losses, model.log, model.init = [], sys.stderr, "random"
    compiled = jit(lambda a, b: model(a).sum() + (isinstance(b, np.ndarray) and float(len(b))))
    for _ in range(5):
        model.losses.append(compiled(X, X))
    assert (model.losses[-1], len(traces)) == (pytest.approx(model(X).sum() + 3), 1)
    assert "isinstance" not in globals()


def test_a_backward_pass_into_an_older_graph(jit):
    w = leaf(1.0)
    h = 2 * w
    step = jit(ag.enable_grad()(lambda a: (h * a).backward()))
    with ag.no_grad():
        for k in (1.0, 2.0, 3.0):
            step(k)
    assert w.grad == 12


def test_writes_at_traced_positions_have_gradients(backend):
    def f(a):
        z = np.zeros_like(a)
        z[a > 1] = np.sqrt(a[a > 1])
        z[np.argmax(a)] *= 3
        return z.sum()

    assert_same(compiled_result(ag.grad(f), X, backend=backend), [ag.grad(f)(X)])


def test_a_copy_of_a_model_has_its_own_step(jit):
    model = Model()
    model.step = jit(model.__call__)
    assert_same(model.step(X), model.step(X))
    twin = copy.deepcopy(model)
    twin.W *= 0
    assert (twin.step(X).any(), model.step(X).any()) == (False, True)


def test_less_obvious_reads_do_not_go_stale(jit, monkeypatch):
    module, other, third = types.ModuleType("package.config"), Settings(), Settings()
    module.k, other.k, empty = 1.0, 1.0, types.ModuleType("empty")
    package = types.ModuleType("package")
    package.config, relative = module, {"__package__": "package", "__name__": "package.main"}
    monkeypatch.setitem(sys.modules, "package", package)
    monkeypatch.setitem(sys.modules, "package.config", module)
    exec("def read():\n from .config import k\n return k", relative)

    def matched():
        match other:
            case Settings(k=value):
                return value

    settings, scale, masked = Settings(), [1.0], np.ma.array([1.0, 2.0])
    reference, variable = weakref.ref(settings), contextvars.ContextVar("k", default=1.0)

    class Made:
        def __init__(self):
            self.k = scale[0]

    def default(k=1.0):
        return k

    for read, change in [
        (lambda: getattr(settings, "new", 1.0), lambda: setattr(settings, "new", 5.0)),
        (lambda: getattr(empty, "k", 2), lambda: setattr(empty, "k", 5.0)),
        (matched, lambda: setattr(other, "k", 5.0)),
        (relative["read"], lambda: setattr(module, "k", 5.0)),
        (lambda: Scaled().k, lambda: monkeypatch.setitem(globals(), "SCALE", 5.0)),
        (lambda: third.calls, lambda: setattr(third, "__dict__", {"calls": 5})),
        (lambda: float(os.environ.get("SOME_K", 1)), lambda: monkeypatch.setenv("SOME_K", "5")),
        (lambda: Made().k, lambda: scale.insert(0, 5.0)),
        (lambda: reference().calls, lambda: setattr(settings, "calls", 5)),
        (variable.get, lambda: variable.set(5.0)),
        (default, lambda: setattr(default, "__defaults__", (5.0,))),
        (lambda: masked.sum(), lambda: masked.__setitem__(0, np.ma.masked)),
    ]:
        compiled = jit(lambda x, read=read: x * read())
        before = [compiled(1.0), compiled(1.0)][1]
        change()
        assert before != compiled(1.0) == read()
