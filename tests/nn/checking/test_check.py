import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from witness import along

import autograd_mini as ag
import nn

OUTPUTS = [("bce", None), ("cross_entropy", None)]
OUTPUTS += [("mse", output) for output in ("linear", "sigmoid", "tanh", "relu", "softmax")]


def problem(sizes=(3, 3, 3, 2), m=5, **options):
    random = np.random.default_rng(0)
    net = nn.mlp(sizes, **{"l2": 0.3, "seed": 0, **options})
    return (
        net,
        random.normal(size=(sizes[0], m)),
        np.eye(sizes[-1])[:, random.integers(sizes[-1], size=m)],
    )


@given(
    st.lists(st.integers(2, 7), min_size=2, max_size=9),
    st.integers(1, 20),
    st.sampled_from(OUTPUTS),
    st.sampled_from(["sigmoid", "tanh", "relu", "linear"]),
    st.sampled_from([0, 0.08, 5]),
)
def test_backward_reproduces_the_closed_form(sizes, m, output, activation, l2):
    net, X, Y = problem(sizes, m, activation=activation, loss=output[0], output=output[1], l2=l2)
    report = nn.check(net, X, Y)
    assert report
    assert len(report.rows) == 3 * len(net.layers)
    assert max(row.error for row in report.rows) < 1e-12


@pytest.mark.parametrize(("loss", "output"), OUTPUTS)
def test_the_closed_form_against_finite_differences(loss, output, random):
    net, X, Y = problem(activation="tanh", loss=loss, output=output)
    found, start = nn.closed_form(net, X, Y), [p.data.copy() for p in net.parameters()]
    directions = [random.normal(size=p.shape) for p in start]

    def cost(*values):
        for parameter, value in zip(net.parameters(), values, strict=True):
            parameter.data = value
        return net.cost(X, Y).item()

    gradients = [g for pair in zip(found.dW, found.db, strict=True) for g in pair]
    assert sum(map(np.vdot, gradients, directions)) == pytest.approx(along(cost, start, directions))


@pytest.mark.parametrize("factor", [2, 1 + 1e-9, np.nan])
def test_a_broken_engine_rule_fails(monkeypatch, factor):
    monkeypatch.setattr(ag.sigmoid, "rules", (lambda g, out, x: g * out * (1 - out) * factor,))
    report = nn.check(*problem())
    assert [row.status for row in report.rows] == ["pass"] * 3 + ["fail"] * 6


def test_it_leaves_the_network_untouched():
    net, X, Y = problem()
    net.layers[0].W.grad = np.ones((3, 3))
    with ag.no_grad():
        assert nn.check(net, X, Y)
    assert [None if p.grad is None else p.grad.sum() for p in net.parameters()] == [9] + [None] * 5


def test_the_report_names_the_mistake_with_both_formulas():
    net, X, Y = problem()
    true = nn.closed_form(net, X, Y)
    report = nn.check(net, X, Y, db=[true.db[0], true.deltas[1], true.db[2]])
    assert [(m.name, m.layer) for m in report.mistakes] == [("bias_not_summed", 2)]
    for text in ("starts at ∂J/∂b₂", "yours: ∂J/∂b₂ = δ₂\n", "right: ∂J/∂b₂ = Σ δ₂ over samples"):
        assert text in str(report)


def test_it_says_which_delta_it_saw():
    net, X, Y = problem()
    deltas = nn.closed_form(net, X, Y).deltas
    assert "includes 1/m" in str(nn.check(net, X, Y, deltas=deltas))
    report = nn.check(net, X, Y, deltas=[5 * delta for delta in deltas])
    assert report
    assert "leaves out 1/m" in str(report)


def test_numbers_typed_with_three_digits():
    net, X, Y = problem()
    dW = nn.closed_form(net, X, Y).dW
    typed = np.vectorize(lambda number: float(f"{number:.3g}"))
    assert "look rounded" in str(report := nn.check(net, X, Y, dW=list(map(typed, dW))))
    assert report
    assert "error_sign" not in str(report)
    wrong = [typed(g - 0.06 * layer.W.data) for g, layer in zip(dW, net.layers, strict=True)]
    assert [m.name for m in nn.check(net, X, Y, dW=wrong).mistakes] == ["l2_missing"]


def test_a_tiny_l2_term_is_missed_in_no_dtype():
    for dtype in (np.float32, np.float64):
        net, X, Y = problem(l2=0, dtype=dtype)
        dW = [g.astype(dtype) for g in nn.closed_form(net, X, Y).dW]
        net.l2 = 1e-4
        assert "l2_missing" in [m.name for m in nn.check(net, X, Y, dW=dW).mistakes]


def test_a_pass_says_what_it_could_not_see():
    net, X, Y = problem(m=1, l2=0, activation="relu")
    net.layers[0].b.data = [[-99.0], [9], [9]]
    text = " ".join(nn.check(net, X, Y).notes)
    for spot in ("one sample", "λ = 0", "1 of 3 units of layer 1 are dead"):
        assert spot in text


def test_what_is_no_pass():
    net, X, Y = problem()
    dW = nn.closed_form(net, X, Y).dW
    assert (
        nn.check(net, X, Y, dW=[]).status
        == nn.check(net, X, Y, dW=[None] * 3).status
        == "inconclusive"
    )
    assert nn.check(net, X, Y, dW=[dW[0] * np.nan, *dW[1:]]).status == "fail"
    assert "No known mistake fits" in str(nn.check(net, X, Y, dW=[dW[0] * 1.37, *dW[1:]]))
    assert "run backwards" in str(nn.check(net, X, Y, dW=dW[::-1]))
    assert not nn.check(net, X * np.nan, Y).ok
    with pytest.raises(ValueError, match="list of 3"):
        nn.check(net, X, Y, dW=dW[:2])
