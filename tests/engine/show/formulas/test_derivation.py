import contextlib
import re
import shutil
import subprocess

import numpy as np
import pytest
import scipy.stats
from op_table import CASES
from witness import assert_same, leaf

import autograd_mini as ag
import nn
from autograd_mini.arrays.tree import flatten

ODD_NAME = '\\nabla <w|{"1"}> & \\theta'


def assert_formulas_give_the_gradients(cost, numbers=False):
    derivation = ag.derive(cost, numbers=numbers)
    cost.backward()
    evaluated = derivation.evaluate()
    assert evaluated
    for tensor, gradient in evaluated.items():
        if tensor.node.keeps_grad:  # an overwritten version has none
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
    y, a = (
        ag.Tensor([1.0, 0.0, 1.0], name="y"),
        ag.sigmoid((leaf([0.3, -1, 2], "x") + 1).named("z")).named("a"),
    )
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


@pytest.mark.parametrize(
    ("f", "line"),
    [
        (lambda A, u: (A @ A**2).sum(), "J = Σ(A·(A°²))"),
        (lambda A, u: (1 / A).sum(), "J = Σ(1 ⊘ A)"),
        (lambda A, u: u @ A @ u, "J = uᵀAu"),
        (lambda A, u: np.linalg.norm(u), "∂J/∂u = u/J"),
        (lambda A, u: np.maximum(0, 1 - u).sum(), "∂J/∂u = −[1 − u ≥ 0]"),
        (
            lambda A, u: (leaf([[1.0]], "w") * ag.Tensor([[0.3, 0.7]], name="p")).sum(),
            "∂J/∂w = Σ p over columns",
        ),
        (lambda A, u: ag.softmax(A, 1), "v₁ = softmax(A, axis=1)"),
        (lambda A, u: (u * 1.00001).named("a-b") ** 2, "∂J/∂(a-b) = 2 · ∂J/∂v₁ ⊙ (a-b)"),
        (lambda A, u: leaf(1.0, "z") * 3, "∂J/∂z = 3"),
        (lambda A, u: A @ (u @ A), "v₁ = AAᵀu"),
        (lambda A, u: (u @ A + 1) @ u, "∂J/∂u = Aᵀu + 1 + Au"),
        (lambda A, u: A @ A + u, "v₁ = AA + uᵀ"),
        (lambda A, u: A @ A + u[:, None], "v₁ = AA + u"),
        (lambda A, u: np.outer(u, u), "v₁ = uuᵀ"),
        (lambda A, u: (A @ u).sum(), "∂J/∂A = ones(2×1)·uᵀ"),
        (lambda A, u: A**0.5, "v₁ = A°^0.5"),
        (lambda A, u: np.exp(A) + abs(A) + np.sqrt(A), "v₁ = exp°(A) + abs°(A) + sqrt°(A)"),
        (lambda A, u: A / A.sum(1), "v₁ = A/(Σ A over columns)ᵀ"),
        (lambda A, u: A / A.sum(1, keepdims=True), "v₁ = A/(Σ A over columns)"),
        (lambda A, u: ag.cross_entropy(A, np.eye(2), 0), "J = CE(softmax(A), y)"),
        (lambda A, u: ag.cross_entropy(A, np.eye(2), 1), "J = CE(softmax(A, axis=1), y)"),
        (lambda A, u: A.named("W1") @ u.named("x1"), "v₁ = W1·x1"),
        (lambda A, u: A.named("W") @ u.named("h0"), "v₁ = W·h0"),
        (lambda A, u: (A @ u).named("Au") * 2, "Au = A·u"),
        (lambda A, u: A.named("W1") @ u * u, "v₁ = (W1·u) ⊙ u"),
        (lambda A, u: u * ag.stop_gradient(u), "v₁ = u ⊙ stop_gradient(u)"),
        (
            lambda A, u: u * np.arange(2.0) + u**2 * (1 - np.arange(2.0)),
            "v₁ = u ⊙ c₁ + u² ⊙ (1 − c₁)",
        ),
        (lambda A, u: np.stack([u @ u, A.sum()]).sum(), "J = uᵀu + Σ(A)"),
        (lambda A, u: (1 / (1 + np.exp(-u))).named("a"), "∂J/∂u = ∂J/∂a ⊙ a ⊙ (1 − a)"),
    ],
)
def test_formulas_cannot_be_misread(f, line):
    derivation = ag.derive(f(leaf([[1.0, 2], [3, 5]], "A"), leaf([0.5, 2], "u")))
    assert f"  {line}" in str(derivation).splitlines()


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


def derivation_of(name, random, numbers=False):
    f, shapes = CASES[name]
    leaves = [
        leaf(random.uniform(0.2, 0.8, shape), n) for shape, n in zip(shapes, "xy", strict=False)
    ]
    return assert_formulas_give_the_gradients(
        sum(np.sin(out).sum() for out in flatten(f(*leaves))[0]), numbers
    )


@pytest.mark.parametrize("name", CASES)
def test_every_op(name, random):
    assert "Backward" in str(derivation_of(name, random, numbers=True))


def test_different_functions_print_differently(random):
    """Square arguments, so that each misreading would be a valid computation."""
    parts = ["A", "A.T", "u", "u[:, None]", "u[None]", "(u @ A)", "(A @ u)"]
    parts += [f"A.{f}({k}, keepdims={d})" for f in ("sum", "max") for k in "01" for d in (0, 1)]
    space = {"A": leaf(random.random((3, 3)), "A"), "u": leaf(random.random(3), "u")}
    seen = {}
    for code in (f"A {op} {part}" for op in "+*/@" for part in parts):
        with contextlib.suppress(ValueError):  # the shapes do not fit
            result = eval(code, space)
            formula, value = str(ag.derive(result)).splitlines()[1], result.data.ravel()
            assert np.allclose(seen.setdefault(formula, value), value), formula
    assert len(seen) > 30


def test_equal_names_are_told_apart():
    assert "J = w⁽¹⁾·w⁽²⁾" in str(ag.derive(leaf(1.0, "w") * leaf(2.0, "w")))


def test_latex_escapes_names():
    latex = ag.derive(leaf(1.0, ODD_NAME) * leaf(2.0, "权重")).latex
    assert r'{\backslash}\text{nabla }{<}\text{w}{|}{\{}{\mathtt{"}}' in latex
    assert r"\text{权重}" in latex


@pytest.mark.parametrize("name", ["x⁽}\\input{a}⁾", "x⁽%⁾", "x⁽$&⁾", "W_in", "a^b~"])
def test_latex_has_no_commands_inside_text_and_none_of_the_users(name):
    latex = ag.derive(leaf(1.0, name) * 2).latex
    assert "\\input" not in latex
    assert not re.search(r"(?<!\\)[%$]|\\text\{[^}]*[\\_]", latex)  # MathJax 2 would show those


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path, random):
    costs = [classifier(random), 1e-9 * leaf(1.0, ODD_NAME) * leaf(2.0, "λ_%$#^~θ₁") ** 2]
    costs += [
        leaf(1.0, name) ** 2
        for name in ("ℒ", "θ̂", "ŷ", "ϕ", "W1", "x²", "aₗ", "x⁽}\\input{a}⁾", "x⁽%$&⁾", "W_in")
    ]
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


def test_evaluate_uses_the_gradient_that_flowed_in():
    x = ag.Tensor([1.0, 2.0], True, "x")
    y = (x * x).named("y")
    y.backward(np.array([10.0, 0.0]))
    assert_same(ag.derive(y).evaluate()[x], np.array([20.0, 0.0]))


@pytest.mark.parametrize("scale, exponent", [(1e100, 3), (1e8, 40), (1e-8, -40)])
def test_a_huge_coefficient_is_not_multiplied_out(scale, exponent):
    text = str(ag.derive(lambda x: (scale * x) ** exponent, 1 / scale))
    assert not re.search(r"\d{19}|∞", text)
