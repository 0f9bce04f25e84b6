import importlib.util
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from witness import leaf

import autograd_mini as ag
import nn
from autograd_mini.show.diagrams.labels import NOT_FINITE, SHADES

X, Y = np.array([[1.0], [0.5]]), np.array([[1.0], [0.0]])


@pytest.fixture(params=["dot", "pygraphviz"])
def renderer(request, monkeypatch):
    if request.param == "pygraphviz":
        monkeypatch.setattr(shutil, "which", lambda name: None)
    elif not shutil.which("dot"):
        pytest.skip("needs the dot program")


def texts(diagram):
    picture = ElementTree.fromstring(diagram.render("svg"))
    return [
        element.text.replace("\xa0", " ").strip()
        for element in picture.findall(".//{*}text")
        if element.text
    ]


def network_cost(l2=0.0):
    return nn.mlp([2, 3, 2], l2=l2, seed=0).cost(X, Y)


def test_it_shows_formulas_values_and_gradients(renderer):
    x = leaf([[1.5], [-2.0]], "x")
    cost = ((x * 3).named("h") ** 2).sum()
    cost.backward()
    shown = texts(ag.draw(cost))
    assert {
        "h = 3x",
        "2×1",
        "4.500",
        "−12.000",
        "∂J/∂h",
        "① ∂J/∂h = 2h",
        "J = ‖h‖² = 56.25",
    } <= set(shown)


def test_it_changes_nothing_and_repeats_itself():
    cost = network_cost()
    before = ag.draw(cost).source
    assert cost.grad is None
    assert before == ag.draw(cost).source == ag.draw(network_cost()).source
    assert "gradient size" not in before
    cost.backward()
    assert "gradient size" in ag.draw(cost).source


def test_gradients_from_other_passes_are_not_passed_off_as_this_ones():
    x = leaf(2.0, "x")
    (first := x * x).backward()
    assert ".grad" not in ag.draw(first).source
    assert ".grad *" in ag.draw(second := x * 3).source
    second.backward()
    assert ".grad *" in ag.draw(second).source


def test_it_shows_the_values_that_forward_saw():
    x = leaf(1.234, "x")
    cost = x * 2
    x.data = 9.876
    assert "1.234" in ag.draw(cost).source


def test_the_l2_term_adds_no_edges():
    with_l2 = ag.draw(network_cost(0.5)).source
    assert with_l2.count("->") == ag.draw(network_cost()).source.count("->")
    assert "δ₂a₁ᵀ + 0.5W₂" in with_l2


@pytest.mark.parametrize(
    "name", ['\\nabla <w|{"1"}> & \\theta', "权重", "\\N \\\\ &lt; ]]> \\", "a\\G"]
)
def test_names_are_shown_as_typed(name, renderer):
    cost = (leaf(1.0).named(name, group=name) * 2).named("h", group=name) + 1
    assert texts(ag.draw(cost, title=name)).count(name) == 3


@pytest.mark.parametrize("direction", ["TB", "LR", "BT", "RL"])
@pytest.mark.parametrize("detail", ["values", "summary", "formulas", "groups"])
def test_options(direction, detail, renderer):
    cost = network_cost(0.1)
    cost.backward()
    assert "z₁ = W₁x + b₁" in texts(ag.draw(cost, direction=direction, detail=detail))
    assert "v₁ = W₁x" in texts(ag.draw(cost, direction=direction, detail=detail, every_op=True))


def test_a_report_marks_the_wrong_gradients():
    net = nn.mlp([2, 3, 2], seed=0)
    dW = nn.closed_form(net, X, Y).dW
    source = ag.draw(net.cost(X, Y), nn.check(net, X, Y, dW=[-dW[0], dW[1]])).source
    assert re.findall(r"(∂J/∂\w+)  <B>✗", source) == ["∂J/∂W₁"]


def test_vanishing_gradients_and_nan_stand_out():
    x = leaf(1.0, "x")
    cost = ((x * 1e-9).named("h") * 3 + leaf(1.0, "bad") * np.nan).named("J")
    with np.errstate(invalid="ignore"):
        cost.backward()
    boxes = {
        name: next(line for line in ag.draw(cost).source.splitlines() if f"∂J/∂{name}<" in line)
        for name in ("x", "h", "bad")
    }
    assert SHADES[0] in boxes["x"]
    assert SHADES[-1] in boxes["h"]
    assert NOT_FINITE in boxes["bad"]


@pytest.mark.parametrize("name", [None, "x"])
def test_large_graphs_say_what_is_left_out(name):
    y = leaf(np.ones((1000, 1000)), name).mean()
    for _ in range(3000):
        y = np.sin(y) + 0.1
    y.backward()
    shown = texts(ag.draw(y))
    assert any("tensors left out" in text for text in shown)
    assert "1000×1000" in shown
    assert len(shown) < 500


@pytest.mark.parametrize(
    "tensor", [ag.Tensor(1.0), leaf(np.zeros(0)) * 2, leaf(np.ones((2, 2, 2)))[0]]
)
def test_odd_graphs(tensor):
    assert "▶ forward" in texts(ag.draw(tensor))


def test_formats(tmp_path, renderer):
    diagram = ag.draw(network_cost())
    for suffix, start in {
        "svg": b"<?xml",
        "PNG": b"\x89PNG",
        "pdf": b"%PDF",
        "dot": b"digraph",
    }.items():
        assert diagram.save(tmp_path / f"graph.{suffix}").read_bytes().startswith(start)
    with pytest.raises(ValueError, match=r"\.jpeg"):
        diagram.save(tmp_path / "graph.jpeg")


def test_without_graphviz_it_says_what_to_install(tmp_path, monkeypatch):
    diagram = ag.draw(network_cost())
    monkeypatch.setattr(shutil, "which", lambda name: None)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(RuntimeError, match="pip install pygraphviz"):
        diagram.save(tmp_path / "graph.svg")
    assert [path.name for path in [diagram.save(tmp_path / "graph.dot"), *tmp_path.iterdir()]] == [
        "graph.dot"
    ] * 2


def test_an_audit_marks_the_faulty_value_and_quotes_its_line():
    def backprop(w, x):
        z = w * x
        a = np.tanh(z)
        cost = np.sum(a**2)
        da = 2 * a
        dz = da * (1 + a**2)
        return cost, dz * x

    report = ag.audit(backprop, np.array([0.3, -0.8]), np.array([1.5, 0.5]))
    shown = [" ".join(text.split()) for text in texts(report.draw())]
    line = backprop.__code__.co_firstlineno + 5
    assert f"✗ test_drawing.py, line {line}" in shown
    assert "yours: dz = da * (1 + a**2)" in shown
    assert shown[shown.index(f"✗ first wrong value, line {line}") - 1] == "δ"


def test_a_penalty_adds_no_edges_without_groups_either():
    def f(V, W, l2):
        h = np.tanh(V @ X)
        out = W @ h
        return np.sum(out**2) + (np.sum(V**2) + np.sum(W**2) if l2 else 0)

    plain, penalised = (ag.draw(f, np.eye(2), np.ones((2, 2)), l2).source for l2 in (False, True))
    assert penalised.count("->") == plain.count("->")
    assert "+ 2V" in penalised


def test_a_weight_with_very_many_uses_shows_the_first_and_the_last():
    def f(w):
        h = 1.0
        for _ in range(200):
            h = np.sin(w * h)
        return h

    diagram = ag.draw(f, 0.9)
    assert "+ …" in diagram.steps()[-1].source.replace("&#160;", " ")
    assert "+ …" in diagram.source


@pytest.mark.parametrize("steps, max_nodes", [(25, 2), (110, 12), (125, 12)])
def test_max_nodes_is_the_number_of_boxes(steps, max_nodes):
    x = leaf(0.5)
    for _ in range(steps):
        x = np.sin(x)
    assert len(re.findall(r"\n\tn\d+ \[label", ag.draw(x, max_nodes=max_nodes).source)) == max_nodes
