import itertools

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from op_table import CASES
from witness import assert_same, compiled_result, leaf

import autograd_mini as ag
from autograd_mini.arrays.tree import flatten
from autograd_mini.transforms import batching

pytestmark = pytest.mark.filterwarnings("error::autograd_mini.UncompiledWarning")


def looped(f, axes):
    def mapped(*args):
        size = next(len(arg) for arg, axis in zip(args, axes, strict=True) if axis == 0)
        rows = [
            flatten(
                f(*[arg if axis is None else arg[k] for arg, axis in zip(args, axes, strict=True)])
            )[0]
            for k in range(size)
        ]
        return [np.stack(column) for column in zip(*rows, strict=True)]

    return mapped


def total(f):
    return lambda *args: sum(np.sum(np.sin(out + 0.3)) for out in flatten(f(*args))[0])


@pytest.mark.parametrize("name", CASES)
def test_every_op(name, random):
    f, shapes = CASES[name]
    numbers = tuple(range(len(shapes)))
    for axes in list(itertools.product((0, None), repeat=len(shapes)))[:-1]:
        args = [
            random.uniform(0.2, 0.8, (2,) * (axis == 0) + shape)
            for axis, shape in zip(axes, shapes, strict=True)
        ]
        if "x[x > 0.5] (" in name:  # all examples must pick equally many entries
            args[0][1] = args[0][0][::-1]
        mapped, by_loop = ag.vmap(f, axes), looped(f, axes)
        assert_same(flatten(mapped(*args))[0], by_loop(*args), 1e-11)
        assert_same(*(ag.grad(total(g), numbers)(*args) for g in (mapped, by_loop)), 1e-10)
        per_example = ag.grad(total(f), numbers)
        assert_same(
            list(ag.vmap(per_example, axes)(*args)), looped(per_example, axes)(*args), 1e-10
        )


@pytest.mark.parametrize("f", [np.linalg.inv, np.linalg.cholesky, np.cov, ag.grad(np.linalg.det)])
def test_an_empty_batch(f):
    assert ag.vmap(f)(np.zeros((0, 2, 2))).shape == (0, 2, 2)


@pytest.mark.parametrize("f", [np.angle, np.imag, lambda x: np.searchsorted(np.arange(3.0), x)])
def test_lookups_and_angles_take_all_examples_at_once(f, random, monkeypatch):
    monkeypatch.delattr(batching, "Mapped")  # which would loop
    x = random.normal(size=(4, 2, 3))
    assert_same(ag.vmap(f)(x), f(x))


PARTS = st.sampled_from(["i", "j", "1", ":", "::-1", "None", "...", "[0, 1]", "mask"])


@given(st.lists(PARTS, min_size=1, max_size=4), st.tuples(*[st.sampled_from([0, None])] * 3))
def test_any_index(parts, axes):
    source = f"""def f(x, i, j):
    mask, y = np.array([True, True]), x * 2
    y[{", ".join(parts)},] = np.sin(x[{", ".join(parts)},])
    return y"""
    exec(source, space := {"np": np})
    f, random = space["f"], np.random.default_rng(0)
    args = (
        random.normal(size=(3, 2, 2, 2)),
        random.integers(-2, 2, 3),
        random.integers(-2, 2, (3, 2)),
    )
    try:
        f(*[arg[0] for arg in args])
    except IndexError:
        return
    axes = axes if 0 in axes else (0, 0, 0)
    args = [arg if axis == 0 else arg[0] for arg, axis in zip(args, axes, strict=True)]
    for g in (f, ag.grad(total(f))):
        assert_same([ag.vmap(g, axes)(*args)], looped(g, axes)(*args))


def test_axes_as_in_jax(random):
    W, X = random.normal(size=(2, 3)), random.normal(size=(3, 5))

    def f(p, x, *, k):
        return {"y": p["W"] @ x * k, "size": p["W"].sum()}

    found = ag.vmap(f, ({"W": None}, -1), {"y": 1, "size": None})({"W": W}, X, k=np.arange(5.0))
    assert_same(found, {"y": W @ X * np.arange(5), "size": W.sum()})
    assert_same(ag.vmap(lambda x: 2.0)(np.ones(3)), np.full(3, 2.0))
    assert ag.vmap(lambda x: W @ x)(np.ones((0, 3))).shape == (0, 2)
    assert_same(
        ag.vmap(ag.vmap(np.multiply, (None, 0)), (0, None))(X[0], X[1]), np.outer(X[0], X[1])
    )


@pytest.mark.parametrize(
    ("options", "args", "message"),
    [
        ({}, (np.ones(2), np.ones(3)), "one number of examples"),
        ({}, (np.ones(2), 1.0), "give None"),
        ({"in_axes": (0,)}, (np.ones(2), np.ones(2)), "nested like"),
        ({"in_axes": None}, (np.ones(2), np.ones(2)), "one number of examples"),
        ({"out_axes": None}, (np.ones(2), np.ones(2)), "differs"),
    ],
)
def test_bad_calls(options, args, message):
    with pytest.raises(ValueError, match=message):
        ag.vmap(np.add, **options)(*args)


def test_captured_tensors_get_their_gradient_and_cuts_hold(random):
    W, X = leaf(random.normal(size=(2, 3))), random.normal(size=(4, 3))

    def f(x):
        z = W @ x
        with ag.no_grad():
            quiet = W @ x
        return np.sum(z * z.detach() * z.data * ag.stop_gradient(z) * quiet + W[0] @ x)

    mapped = ag.vmap(f)
    for _ in range(2):
        W.grad = None
        mapped(X).sum().backward()
        found, W.grad = W.grad, None
        sum(map(f, X)).backward()
        assert_same(found, W.grad)
        W.data = W.data * 2


def test_what_cannot_be_traced_runs_one_by_one():
    random, calls = np.random.default_rng(0), []
    for f, check in [
        (lambda x: x if x > 0 else -x, lambda y: y.tolist() == [1, 2, 3]),
        (lambda x: x * 0 + random.normal(), lambda y: len(set(y)) == 3),
        (lambda x: calls.append(1) or x, lambda y: len(calls) == 3),
    ]:
        with pytest.warns(ag.UncompiledWarning):
            assert check(ag.vmap(f)(np.array([1.0, -2, 3])))


def test_own_ops_keep_their_rules(random):
    rounded = ag.primitive(np.round, lambda g, out, x: g)
    bessel = ag.primitive(
        lambda x: scipy.special.i0(np.asarray(x)), lambda g, out, x: g * scipy.special.i1(x)
    )
    X = random.normal(size=(3, 2))
    for op, slope in ((rounded, np.ones_like(X)), (bessel, scipy.special.i1(X))):
        assert_same(ag.grad(lambda X, op=op: ag.vmap(op)(X).sum())(X), slope)
        assert_same(ag.vmap(ag.elementwise_grad(op))(X), slope)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nans_are_harmless_or_an_error():
    slope = ag.vmap(ag.grad(lambda x: np.where(x > 0, np.sqrt(x), x)))
    assert slope(np.array([4.0, -1])).tolist() == [0.25, 1]
    with pytest.raises(FloatingPointError, match="sqrt"):
        ag.vmap(ag.grad(lambda x: np.sqrt(x) ** 2))(np.array([1.0, 0.0]))


def test_a_physics_informed_loss(backend, random):
    def loss(W, X, over):
        def u(x):
            return np.tanh(W[1] @ np.tanh(W[0] @ x)).sum()

        return np.sum(over(lambda x: np.trace(ag.hessian(u)(x)) ** 2)(X))

    W, X = [random.normal(size=(4, 2)), random.normal(size=(3, 4))], random.normal(size=(5, 2))
    expected = ag.grad(loss)(W, X, lambda f: lambda X: np.stack(list(map(f, X))))
    gradient = ag.grad(lambda W, X: loss(W, X, ag.vmap))
    assert_same(gradient(W, X), expected)
    assert_same(compiled_result(gradient, W, X, backend=backend), expected)
