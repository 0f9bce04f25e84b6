import _thread
import threading

import numpy as np
import pytest
from witness import assert_same

import autograd_mini as ag
import nn
from autograd_mini.trace import Trace

IRIS = nn.read_iris()
X, Y = IRIS.X, IRIS.Y


def network(**options):
    return nn.mlp([4, 5, 3], **{"l2": 0.08, "seed": 0, **options}).adapt_to(IRIS)


def by_the_closed_form(net, optimizer, lr, epochs, size):
    """The textbook loop, with none of the engine."""
    random, l2, costs, t = np.random.default_rng(1), net.l2, [], 0
    means, squares = [0] * 4, [0] * 4
    for _ in range(epochs):
        order, total = random.permutation(150) if size < 150 else np.arange(150), 0
        for start in range(0, 150, size):
            rows, t = order[start : start + size], t + 1
            net.l2 = l2 * len(rows) / 150  # the penalty keeps the whole set's m
            total += net.cost(X[:, rows], Y[:, rows]).item() * len(rows)
            found = nn.closed_form(net, X[:, rows], Y[:, rows])
            gradients = [g for pair in zip(found.dW, found.db, strict=True) for g in pair]
            for k, (parameter, g) in enumerate(zip(net.parameters(), gradients, strict=True)):
                if optimizer == "momentum":
                    g = means[k] = 0.9 * means[k] + g
                elif optimizer == "adam":
                    means[k], squares[k] = (
                        0.9 * means[k] + 0.1 * g,
                        0.999 * squares[k] + 0.001 * g**2,
                    )
                    g = means[k] / (1 - 0.9**t) / (np.sqrt(squares[k] / (1 - 0.999**t)) + 1e-8)
                parameter.data -= lr * g
        costs.append(total / 150)
    return np.array(costs)


@pytest.mark.parametrize("backend", ["native", "numpy", "eager"])
@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam"])
@pytest.mark.parametrize(("size", "epochs"), [(150, 9), (1000, 2), (30, 4), (32, 4), (100, 31)])
def test_fit_follows_the_textbook(backend, optimizer, size, epochs):
    net, twin = network(), network()
    history = nn.fit(net, X, Y, 0.05, epochs, size, optimizer, seed=1, backend=backend)
    assert_same(history.cost, by_the_closed_form(twin, optimizer, 0.05, epochs, size), 1e-10)
    assert_same(net.parameters(), twin.parameters(), 1e-10)


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
def test_float32_with_relu(backend, loss):
    net, twin = (network(activation="relu", loss=loss, dtype=np.float32) for _ in range(2))
    for each, way in ((net, backend), (twin, "eager")):
        nn.fit(each, X, Y, epochs=5, batch_size=25, optimizer="adam", seed=0, backend=way)
    assert_same(net.parameters(), twin.parameters(), 1e-4)


def test_iris_is_learned_natively_by_default():
    training, held_out = IRIS.split(0.2, seed=0)
    net = nn.mlp([4, 8, 3], l2=0.08, seed=0).adapt_to(training)
    assert nn.fit(net, training.X, training.Y, batch_size=5, seed=0).backend == "native"
    assert nn.accuracy(net, held_out.X, held_out.Y) >= 0.9


def test_a_second_fit_traces_nothing(monkeypatch):
    nn.fit(network(), X, Y, lr=0.1, epochs=2)
    monkeypatch.setattr(Trace, "__enter__", None)
    assert len(nn.fit(network(seed=1, l2=0.5), X, Y, lr=0.2, epochs=7).cost) == 7


def test_frozen_and_tied_weights(backend):
    W = ag.Tensor(np.eye(4), requires_grad=True)
    layers = [nn.Dense(W, np.zeros(4), "tanh"), nn.Dense(W, np.zeros(4), "tanh")]
    net = nn.Network([*layers, nn.Dense(np.ones((3, 4)) * [[1], [2], [3]], np.zeros(3))])
    net.layers[2].W.requires_grad = False
    net.cost(X, Y).backward()
    expected, frozen = W.data - 0.3 * W.grad, net.layers[2].W.data.copy()
    with ag.no_grad():
        nn.fit(net, X, Y, epochs=1, backend=backend)
    assert_same([W, net.layers[2].W], [expected, frozen])


def test_divergence_names_the_epoch_and_keeps_finite_weights():
    messages = set()
    for backend in ("native", "numpy", "eager"):
        net = network(activation="linear", loss="mse")
        with pytest.raises(FloatingPointError, match=r"epoch \d+: try a learning rate") as error:
            nn.fit(net, X, Y, lr=50, backend=backend)
        messages.add(str(error.value))
        assert all(np.isfinite(p.data).all() for p in net.parameters())
    assert len(messages) == 1


def test_ctrl_c_keeps_the_progress(backend):
    net = network()
    nn.fit(net, X, Y, epochs=1, backend=backend)
    before = net.cost(X, Y).item()
    threading.Timer(0.7, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        nn.fit(net, X, Y, epochs=10**8, backend=backend)
    assert net.cost(X, Y).item() < before


def test_the_bar_goes_to_stderr_only_when_wanted(capsys):
    pytest.importorskip("ipykernel")  # importing it makes no notebook
    nn.fit(network(), X, Y, epochs=5)
    assert capsys.readouterr() == ("", "")
    nn.fit(network(), X, Y, epochs=5, progress=True)
    assert "5/5" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": -1}, "learning rate"),
        ({"epochs": 1.5}, "epochs"),
        ({"batch_size": 0}, "batch_size"),
        ({"optimizer": "lbfgs"}, "optimizer"),
        ({"X": np.where(X == 7.9, np.nan, X)}, r"X\[0, 131\]"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        nn.fit(network(), **{"X": X, "Y": Y, **options})
