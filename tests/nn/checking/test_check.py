import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
    for skipped in (..., [...] * 3):
        assert nn.check(net, X, Y, dW=skipped).status == "inconclusive"
    assert nn.check(net, X, Y, dW=[dW[0] * np.nan, *dW[1:]]).status == "fail"
    assert "No known mistake fits" in str(nn.check(net, X, Y, dW=[dW[0] * 1.37, *dW[1:]]))
    assert "run backwards" in str(nn.check(net, X, Y, dW=dW[::-1]))
    assert not nn.check(net, X * np.nan, Y).ok
    with pytest.raises(ValueError, match="list of 3"):
        nn.check(net, X, Y, dW=dW[:2])


@pytest.mark.parametrize("missing", [None, [], [None] * 3])
def test_a_stub_never_passes(missing):
    net, X, Y = problem()
    true = nn.closed_form(net, X, Y)
    for dW in (missing, true.dW):
        report = nn.check(net, X, Y, dW=dW, db=missing)
        assert (report.status, report.mistakes) == ("fail", [])
        assert "`...`" in str(report)
    assert nn.check(net, X, Y, dW=true.dW, db=[..., *true.db[1:]])


def by_pencil(random, loss, sign=1):
    """A 2-2-1 pass on one sample, with every number that is written down at four decimals."""
    W1, b1, W2, b2, x = (
        random.uniform(-1, 1, shape).round(2) for shape in [(2, 2), (2, 1), (1, 2), (1, 1), (2, 1)]
    )
    y = np.ones((1, 1))
    a1 = ag.sigmoid((W1 @ x + b1).round(4)).round(4)
    a2 = ag.sigmoid((W2 @ a1 + b2).round(4)).round(4)
    d2 = a2 - y if loss == "bce" else (2 * (a2 - y) * (a2 * (1 - a2)).round(4)).round(4)
    d1 = sign * ((W2.T @ d2).round(4) * (a1 * (1 - a1)).round(4)).round(4)
    net = nn.Network([nn.Dense(W1, b1), nn.Dense(W2, b2)], loss)
    return nn.check(net, x, y, [(d1 @ x.T).round(4), (d2 @ a1.T).round(4)], [d1, d2], [d1, d2])


@pytest.mark.parametrize("loss", ["bce", "mse"])
def test_a_pass_worked_by_pencil(loss, random):
    assert [by_pencil(random, loss).status for _ in range(50)] == ["pass"] * 50
    assert [by_pencil(random, loss, -1).status for _ in range(10)] == ["fail"] * 10


def test_a_flat_db_suits_a_flat_b():
    net, X, Y = problem()
    db = [g.ravel() for g in nn.closed_form(net, X, Y).db]
    assert "bias_flat" in str(nn.check(net, X, Y, db=db))
    layers = [nn.Dense(layer.W, layer.b.data.ravel()) for layer in net.layers]
    assert nn.check(nn.Network(layers, l2=net.l2), X, Y, db=db)


@pytest.mark.parametrize("rate", [1.0, 0.3, 0.01, 1e-3])
def test_gradients_recovered_from_a_float32_update(rate):
    net, X, Y = problem(dtype=np.float32, init="normal")
    true, before = nn.closed_form(net, X, Y), [p.data for p in net.parameters()]

    def recovered(l2_share):
        dW = [g - (1 - l2_share) * 0.06 * W for g, W in zip(true.dW, before[::2], strict=True)]
        gradients = [g.astype("float32") for pair in zip(dW, true.db, strict=True) for g in pair]
        found = [(p - (p - rate * g)) / rate for p, g in zip(before, gradients, strict=True)]
        return found[::2], found[1::2]

    assert nn.check(net, X, Y, *recovered(1))
    assert [m.name for m in nn.check(net, X, Y, *recovered(0)).mistakes] == ["l2_missing"]


def half_squared_error(net, X, Y, transposes=True):
    """The cost ½Σ(a − y)² + λΣW² of a sigmoid network, and its gradients."""
    Ws, A = [layer.W.data for layer in net.layers], [X]
    for layer in net.layers:
        A.append(ag.sigmoid(layer.W.data @ A[-1] + layer.b.data))
    cost = np.sum((A[-1] - Y) ** 2) / 2 + net.l2 * sum(np.sum(W**2) for W in Ws)
    error, dW, db = A[-1] - Y, [], []
    for k in reversed(range(len(Ws))):
        delta = error * A[k + 1] * (1 - A[k + 1])
        dW.insert(0, delta @ A[k].T + 2 * net.l2 * Ws[k])
        db.insert(0, delta.sum(1, keepdims=True))
        error = (Ws[k].T if transposes else Ws[k]) @ delta
    return cost, dW, db


@pytest.mark.parametrize("l2", [0, 0.3])
def test_another_cost_is_named_as_a_convention(l2):
    net, X, Y = problem((3, 3, 3, 3), loss="mse", output="sigmoid", l2=l2)
    for transposes, mistakes in ((True, []), (False, ["missing_transpose"])):
        cost, *gradients = half_squared_error(net, X, Y, transposes)
        unsettled, settled = (nn.check(net, X, Y, *gradients, cost=J) for J in (None, cost))
        assert (unsettled.ok, settled.ok) == (False, transposes)
        for report in (unsettled, settled):
            assert [m.name for m in report.mistakes] == mistakes
            assert "convention" in str(report)
            assert "J = ½Σ(a−y)²" + " + λΣW²" * (l2 > 0) in " ".join(report.notes)


def test_the_cost_rules():
    net, X, Y = problem((3, 3, 3, 3), loss="mse", output="sigmoid")
    true, own = nn.closed_form(net, X, Y), net.cost(X, Y).item()
    other, *gradients = half_squared_error(net, X, Y)
    for cost in (own, np.float32(own), round(own, 4)):
        assert nn.check(net, X, Y, true.dW, true.db, cost=cost)
    assert nn.check(net, X, Y, true.dW, true.db, cost=other).status == "fail"
    assert nn.check(net, X, Y, *gradients, cost=own).status == "fail"
    for cost in (own * 1.001, -own, np.nan, np.inf):
        report = nn.check(net, X, Y, true.dW, true.db, cost=cost)
        assert report.status == "fail"
        assert "forward pass" in str(report)


@pytest.mark.parametrize("shape", [(5,), (5, 1)])
def test_rows_with_integer_labels(shape):
    net, X, Y = problem((3, 4, 3), loss="cross_entropy")
    labels, dW = Y.argmax(0).reshape(shape), [g.T for g in nn.closed_form(net, X, Y).dW]
    assert nn.check(net, X.T, labels, dW, rows=True)
    assert nn.check(net, X.T, (labels + 1) % 3, dW, rows=True).status == "fail"
    with pytest.raises(ValueError, match="from 0 to 2"):
        nn.check(net, X.T, labels - 3, dW, rows=True)
    with pytest.raises(ValueError, match="samples × 3"):
        nn.check(net, X, labels, dW, rows=True)


def test_a_tolerance_of_the_users_own():
    net, X, Y = problem()
    dW = [g * 1.004 for g in nn.closed_form(net, X, Y).dW]
    assert nn.check(net, X, Y, dW, rtol=0.01)
    assert nn.check(net, X, Y, dW, rtol=0.001).status == "fail"


def test_a_mistake_deep_in_a_deep_network_is_named():
    net, X, Y = problem((3,) * 41, activation="tanh")
    true = nn.closed_form(net, X, Y)
    true.dW[2] = true.dW[2] - 0.06 * net.layers[2].W.data
    true.db[20] = true.deltas[20]
    found = {(m.name, m.layer) for m in nn.check(net, X, Y, true.dW, true.db).mistakes}
    assert found == {("l2_missing", 3), ("bias_not_summed", 21)}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_small_error_is_not_taken_for_a_cost_and_a_mistake_that_undoes_it(dtype):
    net, X, Y = problem(m=11, dtype=dtype)
    true = nn.closed_form(net, X, Y)
    assert nn.check(net, X, Y, *[[g.round(4) for g in arrays] for arrays in true[1:]])
