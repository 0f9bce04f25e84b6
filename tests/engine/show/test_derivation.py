import shutil
import subprocess

import numpy as np
import pytest
import scipy.stats
from op_table import CASES
from witness import assert_same, leaf

import autograd_mini as ag
import nn
from autograd_mini.tree import flatten

ODD_NAME = '\\nabla <w|{"1"}> & \\theta'


def assert_formulas_give_the_gradients(cost):
    derivation = ag.derive(cost)
    cost.backward()
    evaluated = derivation.evaluate()
    assert evaluated
    for tensor, gradient in evaluated.items():
        assert_same(gradient, tensor.grad, 1e-10)
    return derivation


def classifier(random, **options):
    net = nn.mlp([2, 4, 4, 3], l2=0.08, seed=0, **options)
    return net.cost(random.random((2, 20)), np.eye(3)[:, np.arange(20) % 3])


def test_the_classifier_reads_like_the_textbook(random):
    lines = str(assert_formulas_give_the_gradients(classifier(random))).splitlines()
    for line in [
        "z₁ = W₁x + b₁",
        "a₁ = σ(z₁)",
        "δ₃ = (σ(z₃) − y)/20",
        "δ₂ = W₃ᵀδ₃ ⊙ a₂ ⊙ (1 − a₂)",
        "∂J/∂W₂ = δ₂a₁ᵀ + 0.004W₂",
        "∂J/∂b₁ = Σ δ₁ over columns",
    ]:
        assert f"  {line}" in lines


def test_relu_and_softmax(random):
    text = str(
        assert_formulas_give_the_gradients(
            classifier(random, activation="relu", loss="cross_entropy")
        )
    )
    assert "δ₃ = (softmax(z₃) − y)/20\n" in text
    assert "δ₂ = W₃ᵀδ₃ ⊙ [z₂ > 0]\n" in text


def test_a_spelled_out_cost_cancels_to_a_minus_y():
    y, a = ag.Tensor([1.0, 0.0, 1.0], name="y"), ag.sigmoid(leaf([0.3, -1, 2], "z")).named("a")
    cost = -(y * ag.log(a) + (1 - y) * ag.log(1 - a)).mean()
    assert "δ = (a − y)/3" in str(assert_formulas_give_the_gradients(cost))


@pytest.mark.parametrize(
    ("f", "text"),
    [
        (lambda x, y: x - (y - x * y), "x − (y − x·y)"),
        (lambda x, y: x / (y * (x + 1)), "x/(y·(x + 1))"),
        (lambda x, y: -((x + y) ** 2), "−(x + y)²"),
        (lambda x, y: (x**2) ** y, "(x²)^y"),
        (lambda x, y: np.sqrt(x * y) / 3, "√(x·y)/3"),
        (lambda x, y: x - 2 * (x + y), "x − 2(x + y)"),
        (lambda x, y: np.sqrt(x) ** y, "(√x)^y"),
        (lambda x, y: 1e-9 * x, "1e-09·x"),
    ],
)
def test_brackets(f, text):
    derivation = assert_formulas_give_the_gradients(f(leaf(0.5, "x"), leaf(1.5, "y")))
    assert f"J = {text}\n" in str(derivation)


def test_users_ops_get_formulas_from_their_rules():
    softplus = ag.primitive(
        lambda x: np.logaddexp(0, x), lambda g, out, x: g * ag.sigmoid(x), name="softplus"
    )
    text = str(assert_formulas_give_the_gradients(softplus(leaf(0.5, "x"))))
    assert "J = softplus(x)" in text
    assert "∂J/∂x = σ(x)" in text
    cdf = ag.primitive(
        scipy.stats.norm.cdf, lambda g, out, x: g * scipy.stats.norm.pdf(x), name="sum"
    )
    assert "backward from J to x" in str(assert_formulas_give_the_gradients(cdf(leaf(0.5, "x"))))


def derivation_of(name, random):
    f, shapes = CASES[name]
    leaves = [
        leaf(random.uniform(0.2, 0.8, shape), n) for shape, n in zip(shapes, "xy", strict=False)
    ]
    return assert_formulas_give_the_gradients(
        sum(np.sin(out).sum() for out in flatten(f(*leaves))[0])
    )


@pytest.mark.parametrize("name", CASES)
def test_every_op(name, random):
    assert "Backward" in str(derivation_of(name, random))


def test_equal_names_are_told_apart():
    assert "J = w#1·w#2" in str(ag.derive(leaf(1.0, "w") * leaf(2.0, "w")))


def test_latex_escapes_names():
    latex = ag.derive(leaf(1.0, ODD_NAME) * leaf(2.0, "权重")).latex
    assert r'\textbackslash{}nabla \textless{}w\textbar{}\{\texttt{"}1' in latex
    assert r"\text{权重}" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path, random):
    costs = [classifier(random), 1e-9 * leaf(1.0, ODD_NAME) * leaf(2.0, "λ_%$#^~θ₁") ** 2]
    blocks = [ag.derive(cost).latex for cost in costs] + [
        derivation_of(name, random).latex for name in CASES
    ]
    page = "\\documentclass{article}\\usepackage{amsmath}\\begin{document}\n%s\n\\end{document}"
    (tmp_path / "page.tex").write_text(page % "\n".join(blocks), encoding="utf-8")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "page.tex"],
        cwd=tmp_path,
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    assert run.returncode == 0, run.stdout[-1500:]
