"""Each printed line is read as a pupil would read it, and computed from its printed numbers."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import autograd_mini as ag
import nn


def flattened(rows):
    """Rows of text with matrices spread over them, as one line of Python."""
    width = max(map(len, rows))
    rows, text, column = [row.ljust(width) for row in rows], "", 0
    while column < width:
        marks = [row[column] for row in rows if row[column] != " "]
        if "⎡" in marks or (
            marks == ["["] and "  " in rows[(len(rows) - 1) // 2][column:].split("]")[0]
        ):
            inside = [row for row in rows if row[column] != " "]
            end = inside[0].index("⎤" if "⎡" in marks else "]", column)
            entries = [row[column + 1 : end].replace("−", "-").split() for row in inside]
            text, column = text + f"M<{[[*map(float, row)] for row in entries]}>", end + 1
        else:
            text, column = text + (marks or " ")[0], column + 1
    return text


def equations(text):
    """The sides of each equation after "Forward"."""
    rows = [r for r in text.partition("Forward\n")[2].splitlines() if r[:1] == " "]
    found = []
    while rows:
        height = 1
        while sum(row.count("⎡") - row.count("⎣") for row in rows[:height]):
            height += 1
        line, rows = flattened(rows[:height]).strip(), rows[height:]
        if line[0] in "=+−⊙":
            found[-1] += f" {line}"
        else:
            found.append(line)
    return [equation.split(" = ") for equation in found]


def computed(side):
    """By the usual rules: side by side is a matrix product, which binds more tightly than ⊙."""
    matrices = re.findall("M<(.*?)>", side)
    numbers = iter(range(len(matrices)))
    side = re.sub("M<.*?>", lambda m: f"m{next(numbers)}_", side)
    side = re.sub(r"(m\d+_){2,}", lambda m: f"({m[0].replace('_m', '_@m')})", side)
    for old, new in {
        "_(": "_@(", ")m": ")@m", "−": "-", "×": "*", "⊙": "*", "²": "**2", "³": "**3", "^": "**",
    }.items():  # fmt: skip
        side = side.replace(old, new)
    side = re.sub("‖(.*?)‖", r"norm(\1)", side)
    side = re.sub(r"√([\d.]+|(?=\())", lambda m: f"sqrt({m[1]})" if m[1] else "sqrt", side)
    space = {f"m{k}_": np.array(eval(matrix)) for k, matrix in enumerate(matrices)}
    space |= {"σ": lambda z: 1 / (1 + np.exp(-z)), "Σ": np.sum, "norm": np.linalg.norm}
    return eval(side, {**vars(np), **space})


def neuron(w, a, b):
    z = w * a + b
    out = 1 / (1 + np.exp(-z))
    E = (out - 0.01) ** 2 / 2
    return E


def shared(x, y):
    h = x * y
    u = np.tanh(h - x) / np.sqrt(2 + y**2)
    return u * h**3 - np.log(1 + u**2)


def two_layers(W1, b1, W2, x):
    z1 = W1 @ x + b1
    a1 = ag.sigmoid(z1)
    a2 = np.tanh(W2 @ a1)
    return np.sum((a2 - x) ** 2)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("f", "shapes"),
    [(neuron, [()] * 3), (shared, [()] * 2), (two_layers, [(3, 2), (3,), (2, 3), (2,)])],
)
def test_each_line_follows_from_its_printed_numbers(f, shapes, seed):
    random = np.random.default_rng(seed)
    args = [random.normal(size=shape) * (1 + seed / 4) for shape in shapes]
    found = equations(str(ag.derive(f, *args, numbers=True)))
    worked = [sides for sides in found if not re.search("[∂δ]|^[a-zA-Z]+\\d?$", sides[-2])]
    assert len(worked) >= 5
    for *_, numbers, result in worked:
        scale = np.abs(computed(result)).max()
        np.testing.assert_allclose(computed(numbers), computed(result), 2e-3, 2e-6 * scale)
    for sides, true in zip(found[::-1], ag.grad(f, range(len(args)))(*args), strict=False):
        np.testing.assert_allclose(np.ravel(computed(sides[-1])), true.ravel(), 1e-3)


def test_as_on_a_blackboard():
    text = str(ag.derive(neuron, 0.4, 0.5933, 0.87, numbers=True))
    assert "⑤ ∂E/∂w = ∂E/∂z · ∂z/∂w = δ·a = 0.1384 × 0.5933 = 0.08214\n" in text + "\n"


def test_factors_are_not_multiplied_out():
    def f(x):
        z = 2 * x
        a = ag.sigmoid(z)
        return (a - 1) ** 2 / 2

    assert "δ = (a − 1)·a·(1 − a)" in str(ag.derive(f, 0.3))


def test_a_small_difference_gets_more_digits():
    assert "= 1 − 0.99998766 = 1.234e-05" in str(
        ag.derive(lambda a: 1 - a, 0.99998766, numbers=True)
    )


def test_large_matrices_stay_symbols(random):
    text = str(
        ag.derive(lambda W, x: np.sum(W @ x), random.random((2, 30)), np.ones(30), numbers=True)
    )
    assert "W = an input of shape (2, 30)" in text
    assert re.search(r"J = Σ\(Wx\) = [\d.]+\n", text)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_long_lines_of_latex_fit_the_page(tmp_path, random):
    def long_sum(weights):
        return sum(np.sin(w * k) for k, w in enumerate(weights, 2)) ** 2 / 7

    cost = nn.mlp([3, 3, 2], l2=0.1, seed=0).cost(random.random((3, 1)), np.eye(2)[:, :1])
    calls = [(long_sum, [0.3] * 14), (cost,), (shared, 1e-7, -2.0), (neuron, 0.4, 0.5, 0.6)]
    blocks = [ag.derive(*call, numbers=numbers).latex for call in calls for numbers in (0, 1)]
    page = "\\documentclass{article}\\usepackage{amsmath}\\begin{document}\n%s\n\\end{document}"
    (tmp_path / "page.tex").write_text(page % "\n".join(blocks), encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "page.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert run.returncode == 0, run.stdout[-1500:]
    assert b"Overfull \\hbox" not in run.stdout
