import numpy as np
import pytest
from witness import along

import nn
from nn.checking.replay import backward, forward

OUTPUTS = [("bce", None), ("cross_entropy", None)]
OUTPUTS += [("mse", output) for output in ("linear", "sigmoid", "tanh", "relu", "softmax")]


@pytest.fixture(params=OUTPUTS, ids=str)
def problem(request, random):
    loss, output = request.param
    net = nn.mlp([3, 3, 3, 2], "tanh", output, loss, l2=0.3, seed=0)
    return net, random.normal(size=(3, 5)), np.eye(2)[:, random.integers(2, size=5)]


def test_against_finite_differences(problem, random):
    net, X, Y = problem
    found, start = nn.closed_form(net, X, Y), [p.data.copy() for p in net.parameters()]
    directions = [random.normal(size=p.shape) for p in start]

    def cost(*values):
        for parameter, value in zip(net.parameters(), values, strict=True):
            parameter.data = value
        return net.cost(X, Y).item()

    gradients = [g for pair in zip(found.dW, found.db, strict=True) for g in pair]
    assert sum(map(np.vdot, gradients, directions)) == pytest.approx(along(cost, start, directions))


def test_the_checker_replays_the_same_formulas(problem):
    replayed = list(backward(forward(*problem, np.asarray), lambda name, layer, value: value))
    for k, arrays in enumerate(nn.closed_form(*problem)):
        for theirs, ours in zip(replayed[k::3][::-1], arrays, strict=True):
            np.testing.assert_allclose(theirs, ours, 1e-13)
