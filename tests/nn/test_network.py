import copy
import pickle

import numpy as np
import pytest
from witness import assert_same

import autograd_mini as ag
import nn

X, Y = np.array([[0.0, 1, 2], [5, 5, 5]]), np.array([[1.0, 0, 1], [0, 1, 0]])


@pytest.mark.parametrize(
    ("loss", "data_term"),
    [
        ("bce", lambda A: -(Y * np.log(A) + (1 - Y) * np.log(1 - A)).sum() / 3),
        ("cross_entropy", lambda A: -(Y * np.log(A)).sum() / 3),
        ("mse", lambda A: ((A - Y) ** 2).mean()),
    ],
)
def test_costs(loss, data_term):
    net = nn.mlp([2, 3, 2], "tanh", loss=loss, l2=0.6, init="normal", seed=0)
    penalty = 0.1 * sum((layer.W.data**2).sum() for layer in net.layers)
    assert net.cost(X, Y).item() == pytest.approx(data_term(net.predict(X)) + penalty)


def test_initial_weights():
    for options, variance in [
        ({}, 2 / 500),
        ({"activation": "relu"}, 2 / 200),
        ({"init": "normal"}, 1),
    ]:
        first = nn.mlp([200, 300, 1], seed=0, **options).layers[0]
        assert first.W.data.var() == pytest.approx(variance, rel=0.05)
        assert first.b.data.any() == (variance == 1)


def test_float32_stays_float32():
    net = nn.mlp([2, 3, 2], l2=0.1, dtype=np.float32)
    net.scaling = nn.Scaling.fit(X)
    assert net.cost(X, Y).dtype == net.predict(X).dtype == np.float32


def test_callers_always_pass_raw_values():
    net, plain = (nn.mlp([2, 3, 2], seed=0) for _ in range(2))
    net.scaling, scaled = nn.Scaling.fit(X), np.array([[0, 0.5, 1], [0, 0, 0]])
    assert_same(net.predict(X), plain.predict(scaled))
    assert_same(nn.closed_form(net, X, Y), nn.closed_form(plain, scaled, Y))
    assert_same(nn.fit(net, X, Y, epochs=3).cost, nn.fit(plain, scaled, Y, epochs=3).cost)
    assert nn.check(net, X, Y)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copies_are_independent(clone):
    net = nn.mlp([2, 3, 2], seed=0)
    twin = clone(net)
    (net.cost(X, Y) + 2 * twin.cost(X, Y)).backward()
    assert_same(twin.layers[0].W.grad, 2 * net.layers[0].W.grad)


def test_standard_scaling(random):
    X = np.vstack([random.normal(5, 3, 50), np.full(50, 0.1), random.normal(0, 1e200, 50)])
    scaling = nn.Scaling.fit(X, "standard")
    np.testing.assert_allclose(scaling.apply(X).mean(1), 0, atol=1e-12)
    np.testing.assert_allclose(scaling.apply(X).std(1), [1, 0, 1])
    np.testing.assert_allclose(scaling.undo(scaling.apply(X)), X)


def test_predict_never_loses_a_gradient():
    net, x = nn.mlp([2, 3, 2], seed=0), ag.Tensor(X, requires_grad=True)
    with pytest.raises(TypeError, match=r"net\(X\)"):
        ag.grad(lambda x: net.predict(x).sum())(X)
    with pytest.raises(TypeError, match=r"net\(X\)"):
        ag.grad(lambda W: nn.Network([nn.Dense(W, np.ones(2))]).predict(X).sum())(np.eye(2))
    assert_same(ag.grad(lambda w: (w * net.predict(X)).sum())(1.0), net.predict(X).sum())
    with ag.no_grad():
        assert_same(net.predict(x), net.predict(X))
    assert nn.accuracy(net, x, Y) == nn.accuracy(net, X, Y)


@pytest.mark.parametrize("activation", ["sigmoid", "relu", "tanh"])
def test_nan_has_no_class(activation):
    net, damaged = nn.mlp([2, 3, 2], activation, seed=0), np.where(X == 1, np.nan, X)
    with pytest.raises(ValueError, match="sample 1 .*NaN"):
        net.classify(damaged)
    with pytest.raises(ValueError, match="sample 1 .*NaN"):
        nn.accuracy(net, damaged, Y)
    with pytest.raises(ValueError, match="Y holds NaN"):
        nn.accuracy(net, X, Y * np.nan)


def test_a_network_prints_in_any_code_page():
    net = nn.mlp([2, 2], l2=0.5)
    assert f"{net} {net.layers}".isascii()


def test_a_compiled_cost_still_checks_its_targets(backend):
    net = nn.mlp([2, 2], seed=0)
    cost = ag.no_grad()(ag.jit(net.cost, backend))
    assert_same(cost(X, Y), net.cost(X, Y))
    with pytest.raises(ValueError, match="between 0 and 1"):
        cost(X, Y * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.mlp([2, 2]).cost(X.T, Y.T), r"pass X\.T"),
        (lambda: nn.mlp([2, 2]).cost(X, Y.T), r"pass Y\.T"),
        (lambda: nn.mlp([2, 2]).cost(X, Y[:, :2]), "3 samples"),
        (lambda: nn.mlp([2, 2]).predict(np.ones(2)), "reshape"),
        (lambda: nn.mlp([2, 2]).cost(X, -Y), "between 0 and 1"),
        (lambda: nn.mlp([2, 2], loss="cross_entropy").cost(X, Y / 2), "sum to 1"),
        (lambda: nn.mlp([2, 2], output="relu"), "needs sigmoid"),
        (lambda: nn.mlp([2, 1], loss="cross_entropy"), "one unit"),
        (lambda: nn.mlp([2, 2, 2], "softmax"), "last layer"),
        (lambda: nn.mlp([2, 2, 2], "gelu"), "must be one of"),
        (lambda: nn.mlp([2, 2], "gelu"), "must be one of"),
        (lambda: nn.mlp([2, 0]), "positive"),
        (lambda: nn.mlp([2, 2], l2=-1), "l2"),
        (lambda: nn.mlp([10**7, 10**7]), "memory"),
        (lambda: nn.Dense(np.ones((3, 2)), np.ones((1, 3)), "relu"), "outputs × 1"),
        (lambda: nn.Network([nn.Dense(np.ones((3, 2)), np.ones(3))] * 2), "3 outputs"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
