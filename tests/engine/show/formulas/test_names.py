import math
import sys

import numpy as np
import pytest
from witness import assert_same, leaf

import autograd_mini as ag

X = np.array([[1.0, 2.0], [0.5, -1.0], [0.0, 3.0]])
W = np.array([[0.1, 0.2], [-0.3, 0.4]])


def lines(*args, **options):
    return [line.strip() for line in str(ag.derive(*args, **options)).splitlines()]


def layer(a, weights):
    net = a @ weights
    out = np.tanh(net)
    return out


def model(W):
    hidden = layer(X, W)
    alias = hidden
    loss = np.sum(alias**2)
    return loss


def test_variables_of_the_function_of_its_helpers_and_of_its_module():
    code = layer.__code__
    assert lines(model, W)[:4] == ["Forward", "net = XW", "hidden = tanh(net)", "loss = ‖hidden‖²"]
    assert layer.__code__ is code


def test_a_loop_numbers_its_variables():
    def recurrence(W, h):
        for x in X:
            h = np.tanh(W @ h + x)
        return h @ h

    found = lines(recurrence, W, np.zeros(2))
    assert "h⁽¹⁾ = tanh(Wh⁽⁰⁾ + x⁽¹⁾)" in found
    assert "h⁽³⁾ = tanh(Wh⁽²⁾ + x⁽³⁾)" in found


def test_containers_and_attributes():
    class Model:
        def __init__(self):
            self.data = X + 1

        def cost(self, params, biases):
            cache, outputs = {}, []
            cache["Z1"] = self.data @ params["W1"]
            self.shifted = cache["Z1"] * biases[0]
            outputs.append(np.sin(self.shifted))
            return outputs[0].sum(), cache

    found = lines(Model().cost, {"W1": W}, [2.0])
    assert found[1:4] == ["Z1 = data·W1", "shifted = biases[0]·Z1", "outputs[0] = sin(shifted)"]


def test_which_arguments_get_gradients():
    def f(x, y, n):
        return math.exp(x) * y**n

    def targets(*args, **options):
        return [line.split(" = ")[0] for line in lines(f, *args, **options) if line[:1] == "∂"]

    assert targets(1.0, 2.0, 3) == ["∂J/∂y", "∂J/∂x"]
    assert targets(1.0, 2.0, 3, argnums=0) == ["∂J/∂x"]
    assert targets(1, 2, 3) == ["∂J/∂n", "∂J/∂y", "∂J/∂x"]
    assert "J = exp(x)·y³" in lines(f, 1.0, 2.0, 3)


def test_locals_name_a_graph_and_leave_it_alone():
    w = ag.Tensor(W, requires_grad=True)
    z = X @ w
    cost = np.sin(z).named("s").sum()
    assert lines(cost, names={**locals(), "X": X})[1:4] == ["z = Xw", "s = sin(z)", "cost = Σ(s)"]
    assert "z = c₁w" in ag.draw(cost, names=locals()).source
    assert z.name is w.name is w.grad is None


def test_writes_stopped_gradients_loops_and_batches():
    def f(x, W):
        out = np.zeros(2, like=x)
        out[0] = x[0] * x[1]
        h, _ = ag.scan(lambda h, row: (np.tanh(W @ h + row), None), out, X)
        mapped = ag.vmap(lambda row: W @ row)(X)
        return np.sum(h * ag.stop_gradient(x + 1)) + np.sum(mapped**2)

    x, weights = leaf([0.5, 2.0]), leaf(W)
    found = lines(f, x, weights)
    assert "out⁽¹⁾ = out⁽⁰⁾ with [0] set to x[0]·x[1]" in found
    assert "h = scan(out⁽¹⁾, X, W, result 1)" in found
    assert "mapped = XWᵀ" in found
    assert "∂J/∂h = stop_gradient(x + 1)" in found
    evaluated = ag.derive(f, x, weights).evaluate()
    assert_same((evaluated[x], evaluated[weights]), ag.grad(f, (0, 1))(x.data, W), 1e-12)
    assert ag.draw(f, x, weights).steps()[-1].render()
    assert x.grad is None


def test_an_op_with_several_results():
    def rule(g, out, x):
        return g[0] * np.cos(x) + g[1] * 2

    both = ag.primitive(lambda x: (np.sin(x), 2 * x), vjp=rule, name="both")

    def f(x):
        s, d = both(x)
        return s * d

    found = lines(f, 0.5)
    assert found[1:3] == ["s = both(x, result 1)", "d = both(x, result 2)"]
    assert "∂J/∂x = ∂J/∂s · cos(x) + 2 · ∂J/∂d" in found


def test_idioms_that_plain_tensors_refuse_masks_and_arrays_filled_later():
    def f(w):
        x = np.zeros((1, 2))
        x[0, 1] = 3
        z = x.dot(w)
        parts = np.array([z[0], w[1]])
        return np.where(parts > 0, parts, 0).sum()

    found = lines(f, W[0])
    assert "z = xw" in found
    assert "J = Σ(where([parts > 0], parts, 0))" in found


def test_a_function_without_source():
    space, debugger = {"np": np, "X": X}, sys.gettrace()
    exec("def f(h):\n for x in X[:2]:\n  h = np.sin(h * x)\n total = h.sum()\n return total", space)
    assert lines(space["f"], W[0])[1:4] == [
        "h⁽¹⁾ = sin(h⁽⁰⁾ ⊙ x⁽¹⁾)", "h⁽²⁾ = sin(h⁽¹⁾ ⊙ x⁽²⁾)", "total = Σ(h⁽²⁾)",
    ]  # fmt: skip
    assert sys.gettrace() is debugger


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((W,), "a Tensor is needed"),
        ((lambda x: None, 1.0), "must return"),
        ((lambda x: x,), "missing a required argument"),
        ((leaf(1.0) * 2, W), "not after a Tensor"),
    ],
)
def test_refusals(args, message):
    with pytest.raises(TypeError, match=message):
        ag.derive(*args)


def test_of_two_equal_arrays_each_keeps_its_name():
    h0, b = np.zeros(2), np.zeros(2)

    def cell(W):
        z = W @ h0
        a = z + b
        c = a * h0
        return np.sum(c)

    assert {"z = W·h0", "a = z + b", "c = a ⊙ h0"} <= set(lines(cell, W))
