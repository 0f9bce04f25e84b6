"""Whole files: their imports and arguments, what cannot be seen, and the limits."""

# The tables read best with one case to a line.
# ruff: noqa: E501

import json
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from mutants import with_fixes

import autograd_mini as ag
from autograd_mini.check.audit import running

SLIPS = Path(__file__).parents[4] / "examples" / "slips"
START = """import numpy as np
rng = np.random.default_rng(0)
X, Y = rng.normal(size=(6, 3)), rng.random((6, 3))
W, V, b = rng.normal(size=(3, 3)), rng.normal(size=(3, 3)), np.zeros(3)
"""
STEP = dict(
    before="pass",
    forward="h = np.tanh(X @ W + b); out = h @ V",
    cost="loss = np.sum((out - Y) ** 2) / 2",
    error="d = out - Y",
    hidden="e = d @ V.T * (1 - h**2)",
    update="W -= 0.01 * X.T @ e; V -= 0.01 * h.T @ d; b -= 0.01 * e.sum(0)",
)
SIGMOID = "h = np.tanh(X @ W + b); out = 1 / (1 + np.exp(-h @ V))"


@pytest.fixture
def audited(tmp_path):
    """Audits a two-layer network in which some lines are replaced."""

    def audit(before="pass", **lines):
        _, *body = {**STEP, **lines}.values()
        loop = textwrap.indent("\n".join(body).replace("; ", "\n"), "    ")
        (tmp_path / "train.py").write_text(f"{START}{before}\nfor step in range(300):\n{loop}\n")
        return ag.audit(tmp_path / "train.py")

    return audit


@pytest.mark.parametrize(
    "name, line, fix",
    [
        ("neuron", 19, "dz = da * a * (1 - a)"),
        ("image_network", 26, "error = weights[k].T @ delta"),
        ("classifier", 31, "db = delta.sum(axis=1, keepdims=True)"),
    ],
)
def test_the_tutorials_slips_are_mended(name, line, fix, tmp_path):
    path = SLIPS / f"{name}.py"
    text = path.read_text(encoding="utf-8")
    report = ag.audit(path)
    mistake = report.mistakes[0]
    assert (report.status, mistake.file) == ("fail", str(path))
    assert (mistake.line, mistake.fix) == (line, fix)
    assert path.read_text(encoding="utf-8") == text
    mended = with_fixes(text, [mistake]).replace("__file__", repr(str(path)))
    (tmp_path / "mended.py").write_text(mended, encoding="utf-8")
    assert ag.audit(tmp_path / "mended.py")


ALWAYS_ON = dict(  # in the first rounds, no input of the ReLU is negative
    before="X, W, Y = abs(X), abs(W) + 1, Y + 1",
    forward="z = X @ W + b; h = np.maximum(z, 0); out = h @ V",
    update="W -= 1e-4 * X.T @ e; V -= 1e-4 * h.T @ d; b -= 1e-4 * e.sum(0)",
)
OBJECTS = dict(
    before="P = np.array([W, np.zeros(1)], dtype=object)",
    forward="W, b = P; " + STEP["forward"],
    update="P -= 0.01 * np.array([X.T @ e, e.sum(keepdims=True)[0]], dtype=object)",
)
LOGISTIC = dict(forward="out = 1 / (1 + np.exp(-X @ W))", cost="pass", hidden="pass")
PENALISED = dict(before="v = 0", cost=STEP["cost"] + " + 0.1 * np.sum(W**2)")
SAMPLES = dict(
    forward="outs = [np.tanh(x @ W) for x in X]",
    cost="loss = sum(np.sum((out - y) ** 2) for out, y in zip(outs, Y))",
    error="dW = np.zeros((3, 3))",
    update="W -= 0.01 * dW",
)
BACKWARD = (
    "for i in range({}):\n    out = {}\n    dW += np.outer(X[i], (out - Y[i]) * (1 - out**2))"
)
MARGIN = dict(
    before="w, c, lr, y = np.zeros(3), 0, 0.5, np.where(X[:, 0] > 0, 1, -1)",
    forward="i = step % 6; score = X[i] @ w + c",
    cost="pass",
    error="pass",
    hidden="pass",
    update="if y[i] * score >= 1:\n    w -= lr * 0.1 * w\nelse:\n    w -= lr * (0.1 * w - y[i] * X[i])\n    c += lr * y[i]",
)
NO_SHORT_FIX = dict(forward="h = np.arctan(X @ W + b); out = h @ V", hidden="e = np.cos(d + h) / 7")
RIGHT = {
    "a ReLU that is always on": dict(ALWAYS_ON, hidden="e = d @ V.T * (z > 0)"),
    "two rates": dict(update="W -= 0.1 * X.T @ e; V -= 0.01 * h.T @ d; b -= 0.5 * e.sum(0)"),
    "a mean is printed": dict(cost="loss = np.mean((out - Y) ** 2)"),
    "a root is printed": dict(cost="print(np.sqrt(np.mean((out - Y) ** 2)))"),
    "a test of convergence": dict(before="last = 0", cost=STEP["cost"] + "; change = abs(last - loss); last = loss"),
    "the cost of other samples": dict(cost="loss = np.sum((np.tanh(2 * X @ W + b) @ V - Y) ** 2)"),
    "the cost of one sample": dict(cost="loss = np.sum((np.tanh(X[0] @ W + b) @ V - Y[0]) ** 2)"),
    "absolute error": dict(cost="loss = np.abs(out - Y).sum()", error="d = np.sign(out - Y)"),
    "hinge": dict(cost="loss = np.maximum(0, 1 - out * Y).sum()", error="d = -Y * (out * Y < 1)"),
    "cross-entropy, no cost": dict(forward=SIGMOID, cost="pass"),
    "saturated": dict(before="V *= 40", forward=SIGMOID, cost="loss = -np.sum(Y * np.log(out + 1e-9) + (1 - Y) * np.log(1 - out + 1e-9))"),
    "vectorize": dict(before="import math\nf = np.vectorize(lambda z: math.tanh(z))", forward="h = f(X @ W + b); out = h @ V"),
    "a function with no rule": dict(before="from scipy.special import erf", forward="z = X @ W + b; h = erf(z); out = h @ V", hidden="e = d @ V.T * np.exp(-z * z) * 2 / np.pi**0.5"),
    "out= and views": dict(forward="h = X @ W; h += b; np.tanh(h, out=h); out = np.empty((6, 3)); top = out[:3]; top[...] = h[:3] @ V; out[3:] = h[3:] @ V"),
    "weights in one buffer": dict(before="theta = rng.normal(size=21)\nW, V, b = theta[:9].reshape(3, 3), theta[9:18].reshape(3, 3), theta[18:]", update="theta -= 0.01 * np.concatenate([(X.T @ e).ravel(), (h.T @ d).ravel(), e.sum(0)])"),
    "views of one buffer": dict(before="theta = rng.normal(size=21)\nW, V, b = theta[:9].reshape(3, 3), theta[9:18].reshape(3, 3), theta[18:]"),
    "shuffled in place": dict(forward="np.random.shuffle(X); " + STEP["forward"]),
    "Nesterov": dict(before="v = np.zeros((3, 3))", forward="h = np.tanh(X @ (W + 0.9 * v) + b); out = h @ V", update="v = 0.9 * v - 0.01 * X.T @ e; W += v; V -= 0.01 * h.T @ d; b -= 0.01 * e.sum(0)"),
    "RMSprop on one": dict(before="s = 0", update="g = X.T @ e; s = 0.9 * s + 0.1 * g**2; W -= 0.01 * g / (np.sqrt(s) + 1e-8); V -= 0.01 * h.T @ d; b -= 0.01 * e.sum(0)"),
    "decay afterwards": dict(update=STEP["update"] + "; W -= 0.001 * W; V *= 0.99"),
    "residual layers": dict(forward="x = X; xs = []\nfor k in range(3):\n    xs.append(x)\n    x = x + np.tanh(x @ W)\nout = x @ V", hidden="e = d @ V.T; dW = 0\nfor u in xs[::-1]:\n    g = e * (1 - np.tanh(u @ W) ** 2)\n    dW = dW + u.T @ g\n    e = e + g @ W.T", update="W -= 0.01 * dW; V -= 0.01 * x.T @ d"),
    "simulated data first": dict(before="u = 0.1\nfor k in range(2000):\n    u = u + 0.01 * u * (1 - u)\nY = Y * u"),
    "written into a copy": dict(update="g = X.T @ e; new = W.copy()\nfor i in range(3):\n    new[i] = W[i] - 0.01 * g[i]\nW = new"),
    "a target held fixed": dict(cost="target = Y + 0.9 * np.tanh(X[::-1] @ W) @ V; loss = np.sum((out - target) ** 2)", error="d = out - target"),
    "terms printed apart": dict(cost="print(np.sum((out - Y) ** 2) / 2, np.sum(h**2) / 2)", hidden="e = (d @ V.T + h) * (1 - h**2)"),
    "taking turns": dict(update="V -= 0.01 * h.T @ d; p = 1 / (1 + np.exp(-h @ V)); other_loss = -np.log(p).sum(); W -= 0.01 * X.T @ ((p - 1) @ V.T * (1 - h**2))"),
    "decay row by row": dict(update="g = X.T @ e; first = W[0] @ X.T\nfor i in range(3):\n    W[i] -= 0.01 * (g[i] + 0.1 * W[i])"),
    "a bare except": dict(update="try:\n    W -= 0.01 * X.T @ e\nexcept:\n    pass; V -= 0.01 * h.T @ d"),
    "np.c_": dict(before="V = rng.normal(size=(4, 3))", forward="h = np.tanh(X @ W + b); a = np.c_[h, np.ones(6)]; out = a @ V", hidden="e = d @ V[:3].T * (1 - h**2)", update="W -= 0.01 * X.T @ e; V -= 0.01 * a.T @ d"),
    "apply_along_axis": dict(forward="h = np.apply_along_axis(lambda x: np.tanh(x @ W + b), 1, X); out = h @ V"),
    "as_strided": dict(forward="h = np.tanh(X @ W + b); out = np.lib.stride_tricks.as_strided(h, (6, 3), h.strides) @ V"),
    "resized": dict(forward="h = np.tanh(X @ W + b).ravel(); h.resize(6, 3); out = h @ V"),
    "filled in a loop": dict(forward="h = np.tanh(X @ W + b); out = np.zeros((6, 3))\nfor i in range(6):\n    for k in range(3):\n        out[i] += h[i, k] * V[k]"),
    "flattened for the update": dict(update="g = X.T @ e; W = (W.T.ravel() - 0.01 * g.T.ravel()).reshape(3, 3).T; V -= 0.01 * h.T @ d"),
    "put together again": dict(update="g = e.sum(0); b = np.array([b[k] - 0.01 * g[k] for k in range(3)]); V -= 0.01 * h.T @ d"),
    "joined for the update": dict(update="theta = np.concatenate([W.ravel(), V.ravel()]) - 0.01 * np.concatenate([(X.T @ e).ravel(), (h.T @ d).ravel()]); W, V = theta[:9].reshape(3, 3), theta[9:].reshape(3, 3)"),
    "the last gradient as momentum": dict(before="last = np.zeros((3, 3))", update="g = X.T @ e; W = W - 0.01 * g - 0.005 * last; last = g; V -= 0.01 * h.T @ d"),
    "momentum on one, before its rate": dict(before="v = 0", update="v = 0.9 * v + X.T @ e; W -= 0.01 * v; V -= 0.01 * h.T @ d"),
    "data centred row by row": dict(before="Z = rng.normal(size=(900, 3))\nfor i in range(900):\n    Z[i] = Z[i] - Z[i].mean()\nX = Z[:6]"),
    "a norm is printed": dict(cost="print(np.linalg.norm(out - Y) / 6)"),
    "a likelihood of squares": dict(cost="fit = -np.sum((out - Y) ** 2) / 2"),
    "a rate that starts at 0": dict(update="lr = 0.002 * min(step, 5); W -= lr * X.T @ e; V -= lr * h.T @ d"),
    "a running mean": dict(before="mean = np.zeros(3)", cost=STEP["cost"] + "; mean += 0.1 * (h.mean(0) - mean)"),
    "Lion": dict(before="m = np.zeros((3, 3))", update="g = X.T @ e; W -= 0.01 * np.sign(0.9 * m + 0.1 * g); m = 0.99 * m + 0.01 * g"),
    "a layer that thaws": dict(update="if step >= 5:\n    W -= 0.01 * X.T @ e\nV -= 0.01 * h.T @ d"),
    "clipped on the way back": dict(hidden="e = np.clip(d @ V.T, -0.1, 0.1) * (1 - h**2)"),
    "one literal for a guard and for Adagrad": dict(before="s, eps = 0, 1e-7", forward="h = np.tanh(X @ W + b + 0 * np.clip(X @ W, eps, 1)); out = h @ V", update="g = X.T @ e; s = s + g**2; W -= 0.01 * g / (np.sqrt(s) + eps)"),
    "a gradient that is applied a step late": dict(before="late = 0", update="W = W - late; late = 0.01 * X.T @ e + 0.5 * late"),
    "two rates, a step late": dict(before="u = v = 0", update="W = W - u; V = V - v; u = 0.01 * X.T @ e; v = 0.03 * h.T @ d"),
    "a history of costs in an array": dict(before="history = np.ones(300)", cost="history[step] = np.sum((out - Y) ** 2); print(history[step])"),
    "one function for two costs": dict(before="def cost(x):\n    return np.sum((np.tanh(x @ W + b) @ V - Y) ** 4)", cost="other = cost(2 * X); third = cost(3 * X); loss = cost(X)", error="d = (out - Y) ** 3"),
    "a line search": dict(before="def cost(w):\n    return np.sum((np.tanh(X @ w + b) @ V - Y) ** 2)", cost="down = -(X.T @ ((out - Y) @ V.T * (1 - h**2)))" + "".join(f"; loss{k} = cost(W + 0.00{k} * down)" for k in range(1, 6)), hidden="pass", update="W += 0.001 * (1 + (loss2 < loss1)) * down"),
    "an array of objects": OBJECTS,
    "the absolute error is printed as a loss": dict(cost="print('loss', np.abs(out - Y).mean())"),
    "weights that start as a list": dict(before="w, c = [0] * 3, 0", forward="out = np.dot(X, w) + c", cost="pass", error="d = out - Y[:, 0]", hidden="pass", update="w = w - 0.01 * X.T @ d; c = c - 0.01 * d.sum()"),
    "a margin, and no cost": MARGIN,
    "a margin, and its cost": dict(MARGIN, cost="loss = max(0, 1 - y[i] * score) + 0.05 * w @ w"),
    "whole numbers at first": dict(before="w = c = 0; xs, ys = [1, 2, 3], [5, 7, 9]", forward="ds = [w * x + c - y for x, y in zip(xs, ys)]", cost="pass", error="pass", hidden="pass", update="w = w - 0.01 * sum(d * x for d, x in zip(ds, xs)); c = c - 0.01 * sum(ds)"),
    "targets in a list": dict(forward="h = np.tanh(X[0] @ W + b); out = h @ V", cost="pass", error="d = out - [k == 1 for k in range(3)]", update="W -= 0.01 * np.outer(X[0], e)"),
    "a rate of its own, before momentum": dict(before="u = v = 0", update="g = 0.02 * X.T @ e; f = 0.01 * h.T @ d; u = 0.9 * u + g; v = 0.9 * v + f; W -= u; V -= v"),
    "a test of the gradient's norm": dict(LOGISTIC, update="g = X.T @ d / 6\nif np.linalg.norm(g) < 1e-9:\n    break\nW -= 0.1 * g"),
    "a test of the step's norm": dict(LOGISTIC, update="old = W; W = W - 0.1 * X.T @ d\nif np.linalg.norm(W - old) < 1e-9:\n    break"),
    "a penalty that joins the momentum": dict(PENALISED, update="v = 0.9 * v - 0.01 * 0.2 * W - 0.01 * X.T @ e; W += v"),
    "a penalty after clipping": dict(PENALISED, update="g = np.clip(X.T @ e, -50, 50); W -= 0.01 * (g + 0.2 * W)"),
    "a loop over all samples": dict(SAMPLES, hidden=BACKWARD.format(6, "outs[i]")),
    "a sum that is reset through a slice": dict(before="dW = np.zeros((3, 3))", update="dW[:] = 0; dW += X.T @ e; W -= 0.01 * dW"),
    "momentum as friction": dict(before="v = np.zeros((3, 3))", update="v -= 0.1 * v; v += X.T @ e; W -= 0.01 * v"),
    "the gap to a validation loss": dict(before="def run(x):\n    return np.tanh(x @ W)", forward="out = run(X)", cost=STEP["cost"] + "; print(np.sum((run(2 * X) - Y) ** 2) - loss)", hidden="e = d * (1 - out**2)", update="W -= 0.01 * X.T @ e"),
    "a norm of the weights beside the loss": dict(cost=STEP["cost"] + "; print('loss', loss, np.linalg.norm(W))"),
    "a penalty that is printed apart": dict(cost="data_loss = np.mean((out - Y) ** 2); reg_loss = 0.1 * np.sum(W**2)", error="d = (out - Y) / 9", update="W -= 0.01 * (X.T @ e + 0.2 * W)"),
    "the norm of a hidden error": dict(cost="pass", hidden=STEP["hidden"] + "; print(np.linalg.norm(e))"),
    "the distance from known weights": dict(LOGISTIC, cost="print(np.linalg.norm(W - V))", update="W -= 0.1 * X.T @ d"),
    "a plot in the loop": dict(before="import matplotlib.pyplot as plt", cost=STEP["cost"] + "\nif step < 2:\n    plt.plot(out)\n    plt.show()"),
}  # fmt: skip
WRONG = {
    "no mask for a ReLU that is always on": (dict(ALWAYS_ON, hidden="e = d @ V.T"), "> 0"),
    "one mean among sums": (dict(update=STEP["update"].replace("e.sum", "e.mean")), "e.sum(0)"),
    "one count": (dict(update=STEP["update"].replace("h.T @ d", "h.T @ d / len(X)")), "V -= 0.01 * h.T @ d"),
    "ascent without a cost": (dict(cost="pass", error="d = Y - out"), "d = out - Y"),
    "one sign": (dict(update=STEP["update"].replace("V -=", "V +=")), "V -="),
    "the sign behind momentum": (dict(before="v = 0", update="v = 0.9 * v + X.T @ e; W += 0.01 * v; V -= 0.01 * h.T @ d"), "-"),
    "no slope": (dict(hidden="e = d @ V.T"), "(1 - h ** 2)"),
    "no slope, no cost": (dict(cost="pass", hidden="e = d @ V.T"), "(1 - h ** 2)"),
    "no output slope": (dict(forward=SIGMOID), "(1 - out)"),
    "no output slope, other samples": (dict(forward=SIGMOID, cost="loss = np.sum((1 / (1 + np.exp(-np.tanh(X[:2] @ W + b) @ V)) - Y[:2]) ** 2)"), "(1 - out)"),
    "no penalty": (dict(before="lam = 0.3", cost="data = np.sum((out - Y) ** 2) / 2; loss = data + lam / 2 * np.sum(W**2); print(data)", update="dW = X.T @ e; W -= 0.01 * dW; V -= 0.01 * h.T @ d"), "lam * W"),
    "never reset": (dict(before="dW = np.zeros((3, 3))", update="dW += X.T @ e; W -= 0.01 * dW; V -= 0.01 * h.T @ d"), "dW = X.T @ e"),
    "overwritten": (dict(update=STEP["update"].replace("V -=", "V =")), "V -="),
    "the last sample only": (dict(update="dW = np.zeros((3, 3))\nfor i in range(6):\n    dW = np.outer(X[i], e[i])\nW -= 0.01 * dW; V -= 0.01 * h.T @ d"), "dW += "),
    "a sample too few": (dict(update="dW = np.zeros((3, 3))\nfor i in range(1, 6):\n    dW += np.outer(X[i], e[i])\nW -= 0.01 * dW; V -= 0.01 * h.T @ d"), "for i in range(0, 6):"),
    "changed in place": (dict(hidden="s = h; s *= h; e = d @ V.T * (1 - s)"), "s = s * h"),
    "a slope at the wrong value, twice": (dict(forward=SIGMOID, error="d = (out - Y) * h * (1 - h)"), "out * (1 - out)"),
    "a slope too many": (dict(error="d = (out - Y) * out * (1 - out)"), "d = out - Y"),
    "no error": (dict(error="d = out"), "out - Y"),
    "a sum for the error, no cost": (dict(cost="pass", error="d = out + Y"), "d = out - Y"),
    "an error before the activation, no cost": (dict(cost="pass", forward="h = np.tanh(X @ W + b); z = h @ V; out = 1 / (1 + np.exp(-z))", error="d = z - Y"), "d = out - Y"),
    "no rate for one": (dict(update=STEP["update"].replace("0.01 * e.sum", "e.sum")), "0.01 * e.sum(0)"),
    "a penalty without its count": (dict(before="lam, m = 0.3, 6", cost="loss = np.sum((out - Y) ** 2) / 2 + lam / (2 * m) * np.sum(W**2)", update="dW = X.T @ e + W; W -= 0.01 * dW; V -= 0.01 * h.T @ d"), "lam * W / m"),
    "only handed on": (dict(hidden="back = d @ V.T; e = back"), "e = back * (1 - h ** 2)"),
    "swapped indices": (dict(update="g = X.T @ e\nfor i in range(3):\n    for j in range(3):\n        W[i][j] -= 0.01 * g[j][i]\nV -= 0.01 * h.T @ d"), "g[i][j]"),
    "the last sample only, no cost": (dict(cost="pass", forward="dW = 0\nfor i in range(6):\n    d = X[i] @ W - Y[i]\n    dW = np.outer(X[i], d)", error="pass", hidden="pass", update="W -= 0.01 * dW"), "dW += "),
    "entries updated too early": (dict(hidden="for k in range(3):\n    V[k] -= 0.01 * h[:, k] @ d\ne = d @ V.T * (1 - h**2)", update="W -= 0.01 * X.T @ e"), "d @ old_V.T"),
    "an index that repeats later": (dict(forward="rows = [0, 1, 2] if step < 8 else [0, 0, 2]; rows = np.array(rows); out = X @ W[rows]", hidden="pass", update="W[rows] -= 0.01 * X.T @ d"), "np.subtract.at(W, rows, "),
    "a branch that is taken later": (dict(hidden="e = d @ V.T * (1 - h**2)\nif step > 8:\n    e = d @ V * (1 - h**2)"), "V.T"),
    "the sign behind clipping": (dict(update="g = np.clip(X.T @ e, -5, 5); W += 0.01 * g; V -= 0.01 * h.T @ d"), "W -= 0.01 * g"),
    "behind a mask of -inf": (dict(forward="h = np.tanh(X @ W + b); out = h @ V + np.exp(np.where(Y > 2, h, -np.inf) + 1)", hidden="e = d @ V.T * (1 - h**2) / 2"), "e = d @ V.T * (1 - h ** 2)"),
    "a transposed update": (dict(update="g = X.T @ e; W -= 0.01 * g.T; V -= 0.01 * h.T @ d"), "W -= 0.01 * g"),
    "too early, by too little to measure": (dict(hidden="V -= 1e-11 * h.T @ d; e = d @ V.T * (1 - h**2)", update="W -= 1e-11 * X.T @ e"), "V"),
    "a gradient that is applied a step late": (dict(before="late = 0", hidden="e = d @ V * (1 - h**2)", update="W = W - late; late = 0.01 * X.T @ e"), "V.T"),
    "a key in an f-string": (dict(before="k = 1", forward="z = X @ W + b; h = np.tanh(z); out = h @ V; cache = {}; cache[f'Z{k}'] = z; cache[f'A{k}'] = h", hidden="e = d @ V.T * (1 - cache[f'Z{k}'] ** 2)"), "1 - cache[f'A{k}']"),
    "another argument": (dict(before="def train(delta):\n    W[:] -= 0.01 * X.T @ delta", hidden="back = d @ V.T; e = back * (1 - h**2)", update="train(back); V -= 0.01 * h.T @ d"), "train(e)"),
    "all rows for each label": (dict(before="y = np.array([0, 1, 2, 2, 1, 0])", forward="h = np.tanh(X @ W + b); p = np.exp(h @ V); p = p / p.sum(1, keepdims=True)", cost="loss = -np.log(p[np.arange(6), y]).sum()", error="d = p.copy(); d[:, y] -= 1"), "d[range(len(y)), y] -= 1"),
    "two slips in one line": (dict(hidden="e = out @ V * h"), "d @ V.T * (1 - h ** 2)"),
    "a count for one sum that starts at zero": (dict(update="db = np.zeros(3); db += e.sum(0); W -= 0.01 * X.T @ e; V -= 0.01 * h.T @ d; b -= 0.01 * db / 6"), "0.01 * db"),
    "a rate and no gradient": (dict(before="rate = 0.01", update="dW = X.T @ e; W -= rate; V -= rate * h.T @ d"), "rate * dW"),
    "a penalty that is left out of a second report": (dict(cost="terms = (out - Y) ** 2 / 2; data = terms.sum(); loss = data + 0.2 * np.sum(W**2); mean_loss = terms.mean()", update="dW = X.T @ e; W -= 0.01 * dW"), "0.4 * W"),
    "the scale of attention": (dict(forward="h = np.tanh(X @ W / 3**0.5 + b); out = h @ V"), "** 0.5"),
    "no rate for one, behind clipping": (dict(before="rate = 0.01", update="g, f = np.clip(X.T @ e, -1, 1), np.clip(h.T @ d, -1, 1); W -= rate * g; V -= f"), "V -= rate * f"),
    "no rate for one, behind momentum": (dict(before="lr, beta, u, v = 0.01, 0.9, 0, 0", update="u = beta * u + X.T @ e; v = beta * v + h.T @ d; W = W - u; V = V - lr * v"), "W = W - lr * u"),
    "a sign in one of two branches": (dict(forward="h = np.tanh(X @ W + b); s = np.sin(h); u = h @ V; out = s + u", hidden="ds = d * -np.cos(h); du = d @ V.T; dh = ds + du; e = dh * (1 - h**2)"), "ds = d * np.cos(h)"),
    "the other end of a slice": (dict(before="n = 3; V = rng.normal(size=(6, 3))", forward="h = np.tanh(X @ W + b); both = np.hstack([X, h]); out = both @ V", hidden="back = d @ V.T; e = back[:, :n] * (1 - h**2)", update="W -= 0.01 * X.T @ e"), "back[:, n:]"),
    "an array of objects": (dict(OBJECTS, hidden="e = d @ V * (1 - h**2)"), "V.T"),
    "a cost under another name": (dict(before="smooth = 0.0\ndef passes(h, out):\n    total_loss = np.sum((out - Y) ** 2)\n    return total_loss, (out - Y) @ V * (1 - h**2)", cost="loss, e = passes(h, out); smooth = 0.99 * smooth + 0.01 * loss", hidden="pass", update="W -= 0.01 * X.T @ e"), "V.T"),
    "the sign of a number that starts as 0": (dict(before="w, c = np.zeros(3), 0", forward="out = X @ w + c", error="d = out - Y[:, 0]", cost="pass", hidden="dc = d.sum()", update="w = w - 0.01 * X.T @ d; c = c + 0.01 * dc; zero = 0"), "c = c - 0.01 * dc"),
    "the sign of a margin's bias": (dict(MARGIN, update=MARGIN["update"].replace("c +=", "c -=")), "c += lr * y[i]"),
    "a method with whole numbers": (dict(before="g = {}", hidden="e = d @ V * (1 - h**2); g['b'] = e.reshape(6, 3)", update="W -= 0.01 * X.T @ g['b']"), "V.T"),
    "a gradient that is returned and then added to": (dict(before="def grads(e):\n    dW = X.T @ e\n    db = e.mean(0)\n    return dW, db", cost=STEP["cost"] + " + 0.1 * np.sum(W**2)", update="dW, db = grads(e); dW += 0.2 * W; W -= 0.01 * dW; b -= 0.01 * db"), "db = e.sum(0)"),
    "never reset, and an odd cost now and then": (dict(before="dW = np.zeros((3, 3))", cost="if step % 100 == 0:\n    loss = np.log(np.cosh(out - Y)).sum()", error="d = np.tanh(out - Y)", update="dW += X.T @ e; W -= 0.01 * dW"), "dW = X.T @ e"),
    "a stray factor before momentum": (dict(before="u = v = 0", update="g = 0.5 * X.T @ e; f = h.T @ d; u = 0.9 * u + g; v = 0.9 * v + f; W -= 0.01 * u; V -= 0.01 * v"), "g = X.T @ e"),
    "a rate that is added": (dict(before="lr = 0.01", update="W -= lr + X.T @ e; V -= lr * h.T @ d"), "lr * (X.T @ e)"),
    "a loop that stops short of the forward pass": (dict(SAMPLES, hidden=BACKWARD.format("len(X) - 1", "outs[i]")), "range(len(X))"),
    "a loop that stops short of a second pass": (dict(SAMPLES, hidden=BACKWARD.format("1, 6", "np.tanh(X[i] @ W)")), "range(0, 6)"),
    "two faults": (dict(hidden="e = d @ V * (1 - h**2)", update=STEP["update"].replace("e.sum", "d.sum")), "V.T"),
}  # fmt: skip


@pytest.mark.parametrize("name", RIGHT)
def test_a_choice_is_no_fault(audited, name):
    assert audited(**RIGHT[name])


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_is_mended(audited, name):
    lines, fix = WRONG[name]
    report = audited(**lines)
    assert report.status == "fail"
    assert any(fix in (mistake.fix or "") for mistake in report.mistakes[:2]), report


@pytest.mark.parametrize(
    "lines",
    [
        dict(before="dW = np.zeros((3, 3))", update="dW += X.T @ e; np.clip(dW, -5, 5, out=dW); W -= 0.01 * dW"),
        dict(PENALISED, before="dW = np.zeros((3, 3))", update="dW += X.T @ e; dW += 0.2 * W; W -= 0.01 * dW"),
        dict(before="g = np.zeros((3, 3))", update="g -= X.T @ e; W += 0.01 * g"),
        dict(cost="loss = np.sum((out - Y) ** 4); print('loss', loss, np.mean((out - Y) ** 2))"),
        dict(before="data_loss = 0", cost="fit = np.sum((out - Y) ** 2) / 2; loss = fit + np.sum(h**2); data_loss += fit"),
        dict(before="y = [0, 1, 2, 2, 1, 0]", cost="target_scores = out[range(6), y]; loss = np.sum(np.log(np.exp(out).sum(1)) - target_scores)", error="d = np.exp(out) / np.exp(out).sum(1, keepdims=True)"),
    ],
)  # fmt: skip
def test_a_fault_that_resembles_a_choice_fails(audited, lines):
    assert audited(**lines).status == "fail"


@pytest.mark.parametrize(
    "update",
    ["v = 0.9 * v + (X.T @ e + 0.2 * W) + 0.2 * W; W -= 0.01 * v", "g = X.T @ e; v = v + g**2; W -= 0.01 * (g / np.sqrt(v + 1e-8) + 0.2 * W)",
     "W -= 0.002 * W; g = X.T @ e; v = v + g**2; W -= 0.01 * g / np.sqrt(v + 1e-8)"],
)  # fmt: skip
def test_a_decay_behind_the_optimizer_that_is_not_the_penalty(audited, update):
    report = audited(**PENALISED, update=update)
    assert report.status == "inconclusive" and "behind the optimizer" in report.notes[0]


@pytest.mark.parametrize("decay, status", [(" + 0.2 * W", "pass"), ("", "inconclusive")])
def test_a_penalty_that_is_only_reported_later_needs_a_decay(audited, decay, status):
    update = f"W -= 0.01 * (X.T @ e{decay}); cost = loss + 0.1 * np.sum(W**2)"
    assert audited(update=update).status == status


def test_a_validation_cost_does_not_stand_in_for_the_training_loss(audited):
    cost = (
        "loss = np.abs(out - Y).mean(); val_loss = np.mean((np.tanh(2 * X @ W + b) @ V - Y) ** 2)"
    )
    assert audited(cost=cost).status == "inconclusive"


def test_batches_must_follow_the_kind_of_cost_that_is_reported(audited):
    report = audited(
        forward="x = X[step % 2 :: 2]; out = x @ W",
        cost="p = 1 / (1 + np.exp(-X @ W)); loss = -np.sum(Y * np.log(p) + (1 - Y) * np.log(1 - p))",
        error="d = out - Y[step % 2 :: 2]",
        hidden="pass",
        update="W -= 0.01 * x.T @ d",
    )
    assert report.status == "inconclusive"


@pytest.mark.parametrize(
    "penalty", ["0.1 * np.sum(W**2)", "np.sum(0.1 * W * W)", "0.1 * np.linalg.norm(W) ** 2"]
)
@pytest.mark.parametrize(
    "decay, status", [(0.2, "pass"), (0.1, "inconclusive"), (0, "inconclusive")]
)
def test_the_decay_of_a_batch_must_suit_the_penalty_of_the_whole_set(
    audited, penalty, decay, status
):
    report = audited(
        forward="x = X[step % 2 :: 2]; h = np.tanh(x @ W + b); out = h @ V",
        cost=f"loss = np.sum((np.tanh(X @ W + b) @ V - Y) ** 2) / 6 + {penalty}",
        error="d = 2 * (out - Y[step % 2 :: 2]) / 3",
        update=f"W -= 0.01 * (x.T @ e + {decay} * W); V -= 0.01 * h.T @ d",
    )
    assert report.status == status


@pytest.mark.parametrize("update", ["b -= 0.01", "b = 0.01 * e.sum(0)", "b -= 0.01 * Y.sum(0)"])
def test_a_parameter_that_moves_by_no_gradient_is_not_overlooked(audited, update):
    assert not audited(update=f"W -= 0.01 * X.T @ e; V -= 0.01 * h.T @ d; {update}").ok


@pytest.mark.parametrize("term", ["lam", "lam * Y[:3]"])
def test_a_constant_in_an_update_is_no_momentum(audited, term):
    assert not audited(before="lam = 0.1", update=f"W -= 0.01 * (X.T @ e + {term})").ok


@pytest.mark.parametrize(
    "forward",
    ["target_layer = np.tanh(X @ W); out = target_layer @ V + X @ W", "target_word = W[0]; out = X @ W * target_word"],
)  # fmt: skip
def test_a_layer_that_is_only_named_like_a_target_must_pass_its_gradient_on(audited, forward):
    update = "W -= 0.01 * X.T @ d" if "layer" in forward else "W -= 0.01 * X.T @ (d * target_word)"
    assert not audited(forward=forward, hidden="pass", update=update).ok


@pytest.mark.parametrize(
    "lines, status",
    [(dict(before="def truncated_normal():\n    pass"), "fail"), (dict(cost=STEP["cost"] + "; truncate = 4"), "inconclusive")],
)  # fmt: skip
def test_only_the_training_code_can_say_that_it_is_truncated(audited, lines, status):
    assert audited(**NO_SHORT_FIX, **lines).status == status


@pytest.mark.parametrize("operator, status", [("-=", "pass"), ("+=", "fail")])
def test_the_logarithm_of_a_small_error_is_no_likelihood(audited, operator, status):
    report = audited(
        before="V, Y = V / 9, Y / 9",
        cost="loss = np.log(np.mean((out - Y) ** 2))",
        error="d = (out - Y) / np.sum((out - Y) ** 2)",
        update=f"W {operator} 0.01 * X.T @ e",
    )
    assert report.status == status


def test_a_doubt_still_points_at_a_line(audited):
    report = audited(before="M = rng.random((3, 3)) < 0.5", update="g = X.T @ e; W -= 0.01 * g * M")
    assert report.status == "inconclusive"
    assert (report.mistakes[0].line, report.mistakes[0].fix) == (13, None)


def test_a_cost_that_the_gradients_do_not_belong_to_is_the_first_suspect(audited):
    report = audited(cost="loss = np.sum((out[:, :, None] - Y[:, None]) ** 2)")
    assert (report.status, report.mistakes[0].line) == ("fail", 9)


@pytest.mark.parametrize("call", ["minimize(both, w, jac=True)", "fmin_cg(cost, w, slope)"])
@pytest.mark.parametrize(
    "factor, fix", [("2 * ", None), ("", "return 2 * X.T @ (X @ w - Y[:, 0])")]
)
def test_the_gradient_that_scipy_is_given(call, factor, fix, tmp_path):
    (tmp_path / "fit.py").write_text(
        f"{START}from scipy.optimize import fmin_cg, minimize\nw = np.zeros(3)\n"
        "def cost(w):\n    return np.sum((X @ w - Y[:, 0]) ** 2)\n"
        f"def slope(w):\n    return {factor}X.T @ (X @ w - Y[:, 0])\n"
        f"def both(w):\n    return cost(w), slope(w)\n{call}\n"
    )
    report = ag.audit(tmp_path / "fit.py")
    assert report.status == ("fail" if fix else "pass")
    assert [m.fix.replace("(X.T", "X.T").replace("]))", "])") for m in report.mistakes[:1]] == [
        fix
    ] * bool(fix)


@pytest.mark.parametrize(
    "lines, reason",
    [
        (dict(hidden="pass", update="V -= 0.1 * np.linalg.solve(h.T @ h, h.T @ d)"), "Newton"),
        (dict(before="M = rng.random((3, 3)) < 0.5", update="g = X.T @ e; W -= 0.01 * g * M"), "unknown way"),
        (dict(hidden="e = d @ V.T * (1 - h**2); e = e / np.linalg.norm(e, axis=1)[:, None]"), "norm"),
        (dict(cost="print(np.sum((out - Y) ** 2), np.sum(h**2))", hidden="e = (d @ V.T + 3 * h) * (1 - h**2)"), "a multiple of"),
    ],
)  # fmt: skip
def test_a_deliberate_departure_from_the_gradient_is_not_blamed(audited, lines, reason):
    report = audited(**lines)
    assert report.status == "inconclusive" and reason in report.notes[0]


@pytest.mark.parametrize(
    "decay", ["+ 0.1 * W", "- 0.1 * W", "+ np.sign(W) / 99", "- np.sign(W) / 99"]
)
def test_decay_behind_an_optimizer_must_shrink_the_weights(audited, decay):
    update = f"g = X.T @ e; s = s + g**2; W -= 0.01 * (g / np.sqrt(s + 1e-8) {decay})"
    assert audited(before="s = 0", update=update).ok == (decay[0] == "+")


def test_an_odd_cost_that_one_round_confirms_rules_in_the_next(audited):
    cost, error = (
        "print(np.abs(out - Y).sum())",
        "d = np.sign(out - Y) if step == 0 else np.sign(out)",
    )
    assert audited(cost=cost, error=error).status == "fail"


def test_an_entry_of_a_list_that_is_skipped_is_no_pass(tmp_path):
    text = Path(__file__).with_name("programs").joinpath("lists_of_floats.py").read_text()
    (tmp_path / "mutant.py").write_text(
        text.replace(
            "for i in range(2):\n                hidden",
            "for i in range(1):\n                hidden",
        )
    )
    assert "never updated, unlike" in ag.audit(tmp_path / "mutant.py").notes[0]


def test_a_penalty_that_is_switched_off_gets_a_note(audited):
    report = audited(before="lam = 0.0", cost=STEP["cost"] + " + lam * np.sum(W**2)")
    assert report and any("multiplied by 0" in note for note in report.notes)


def test_a_change_that_only_helps_is_not_called_a_fix(audited):
    report = audited(**NO_SHORT_FIX, error="d = out + Y")
    assert (report.mistakes[0].line, report.mistakes[0].fix) == (10, None)
    assert "better:  d = out - Y" in repr(report)


def test_pandas_data(audited):
    pytest.importorskip("pandas")
    before = "import pandas as pd\nX, Y = pd.DataFrame(X), pd.DataFrame(Y)"
    update = "W -= 0.01 * X.T.dot(e).values; V -= 0.01 * np.dot(h.T, d); b -= 0.01 * e.sum().values"
    lines = dict(before=before, cost="loss = ((out - Y) ** 2).sum().sum()", update=update)
    assert audited(**lines)
    assert audited(**lines, hidden="e = d @ V * (1 - h**2)").status == "fail"


def test_a_pass_names_the_updates_that_it_did_not_reach(audited):
    later = "rate = 0.01\ndef second_model(dW):\n    return W - rate * dW\nprint(2 * rate)"
    report = audited(before=later, update="W -= rate * X.T @ e")
    assert report and report.notes[-1].endswith("not checked: line 7 of train.py.")
    assert not audited().notes


@pytest.mark.parametrize("slope, line", [("(1 - h**2)", None), ("(1 - h)", 11)])
def test_a_second_model_is_audited_too(slope, line, tmp_path):
    first = "for step in range(10**9):\n    V -= 0.01 * X.T @ (X @ V - Y)\nrate = 0.01\n"
    second = f"""for step in range(300):
    h = np.tanh(X @ W + b)
    loss = np.sum((h - Y) ** 2) / 2
    e = (h - Y) * {slope}
    W -= rate * X.T @ e
    b -= rate * e.sum(0)
"""
    (tmp_path / "two.py").write_text(START + first + second)
    report = ag.audit(tmp_path / "two.py")
    assert [mistake.line for mistake in report.mistakes[:1]] == [line] * bool(line)
    assert report.status == ("fail" if line else "pass") and "W" in [r.name for r in report.rows]


@pytest.mark.parametrize(
    "saving",
    ["np.save(path, V)", "V.tofile(path)", "open(path, 'wb')", "import pathlib; pathlib.Path(path).touch()"],
)  # fmt: skip
def test_a_model_whose_training_was_cut_short_is_not_saved(saving, tmp_path):
    training = "for step in range(10**9):\n    V -= 0.01 * X.T @ (X @ V - Y)\n"
    later = f"path = {str(tmp_path / 'V.npy')!r}\n{saving}\nrate = 0.1\nW -= rate * W\n"
    (tmp_path / "saving.py").write_text(START + training + later)
    assert ag.audit(tmp_path / "saving.py") and not (tmp_path / "V.npy").exists()


@pytest.mark.parametrize("name, status", [("mse", "pass"), ("cross_entropy", "inconclusive")])
def test_an_assumed_cost_must_suit_the_name_of_its_gradient(audited, name, status):
    before = f"def {name}_grad(out):\n    return out - Y"
    assert audited(before=before, cost="pass", error=f"d = {name}_grad(out)").status == status


def test_beside_a_fix_in_a_slope_function_its_caller_is_named(audited):
    before = "def slope(z):\n    return 1 - np.tanh(z) ** 2"
    report = audited(before=before, hidden="back = d @ V.T; e = back * slope(h)")
    assert [(m.line, m.fix) for m in report.mistakes] == [(6, "return 1 - z ** 2"), (13, None)]


def test_a_program_that_is_stopped_does_not_save_on_its_way_out(tmp_path):
    loop = "for step in range(10**9): V -= 0.01 * X.T @ (X @ V - Y)"
    saving = f"np.save({str(tmp_path / 'V.npy')!r}, V)"
    (tmp_path / "saving.py").write_text(f"{START}try:\n    {loop}\nfinally:\n    {saving}\n")
    assert ag.audit(tmp_path / "saving.py") and not (tmp_path / "V.npy").exists()


def test_a_numbers_step_that_is_never_applied_is_no_cost(tmp_path):
    lines = "x, y, w, b, lr = 1.5, 2.0, 0.3, 0.1, 0.1; e = w * x + b - y; dw = e * x; w = w - lr * dw; step_b = lr * e"
    (tmp_path / "once.py").write_text(lines.replace("; ", "\n"))
    assert ag.audit(tmp_path / "once.py").status == "inconclusive"


def test_a_comparison_of_constants_may_come_before_any_step(tmp_path):
    loop = "for step in range(300): V -= 0.01 * X.T @ (X @ V - Y)"
    (tmp_path / "first.py").write_text(f"is_small = 0.1 < 0.5\n{START}{loop}\n")
    assert ag.audit(tmp_path / "first.py")


def test_a_frozen_bias_gets_a_note(audited):
    report = audited(update="W -= 0.01 * X.T @ e; V -= 0.01 * h.T @ d")
    assert report and "Never updated: b." in report.notes


def test_without_an_edit_that_fits_the_line_and_the_true_formula_are_given(audited):
    report = audited(**NO_SHORT_FIX)
    assert (report.mistakes[0].line, report.mistakes[0].fix) == (11, None)
    assert "∂loss/∂h" in repr(report)


@pytest.mark.parametrize(
    "forward",
    [
        "h = pickle.loads(pickle.dumps(np.tanh(X @ W + b))); out = h @ V",
        "h = np.array([v for v in np.nditer(np.tanh(X @ W + b))]).reshape(6, 3); out = h @ V",
        "h = np.zeros((6, 3)); z = np.tanh(X @ W + b); fill(h, z); out = h @ V + 0 * z",
    ],
)
def test_a_step_that_cannot_be_seen_is_never_a_constant(audited, forward):
    before = "import pickle\nfill = eval('lambda a, b: a.__setitem__(..., b)')"
    report = audited(before=before, forward=forward)
    assert report.status == "inconclusive"
    assert "line" in report.notes[0]


def test_crashes_and_limits_get_a_message(audited, monkeypatch):
    assert "line 11 of train.py with NameError" in audited(hidden="e = missing").notes[0]
    assert "SyntaxError" in audited(hidden="e = = 1").notes[0]
    assert "EOFError" in audited(before="input()").notes[0]
    assert "without updating" in audited(before="raise SystemExit").notes[0]
    monkeypatch.setattr(running, "MOST", (3000, 1 << 30))
    monkeypatch.setattr(running, "LOOP_SECONDS", 0.5)
    assert "without an update" in audited(before="while True:\n    Y = np.sin(Y)").notes[0]
    assert audited(before="for k in range(4000):\n    Y = np.sin(Y)")
    monkeypatch.setattr(running, "SECONDS_TO_TRAIN", 0.05)
    assert "no update in 0.05 seconds" in audited(before="while True:\n    pass").notes[0]
    with pytest.raises(FileNotFoundError):
        ag.audit("missing.py")


def test_a_fault_in_an_imported_module_with_arguments(tmp_path, capsys):
    (tmp_path / "utils.py").write_text(
        "# σ\ndef slope(h):\n    return 1 - h  # σ′\n", encoding="utf-8"
    )
    lines = {**STEP, "hidden": "e = d @ V.T * slope(h); print(loss)"}
    loop = "; ".join(lines.values())
    main = f"{START}import sys\nfrom utils import slope\nfor _ in range(int(sys.argv[1])): {loop}"
    (tmp_path / "main.py").write_text(main)
    state, path = np.random.get_state()[1].copy(), sys.path[:]
    mistake = ag.audit(tmp_path / "main.py", 5).mistakes[0]
    assert (Path(mistake.file).name, mistake.line, mistake.fix) == (
        "utils.py",
        3,
        "return 1 - h ** 2",
    )
    assert sys.path == path and "utils" not in sys.modules and not capsys.readouterr().out
    assert (np.random.get_state()[1] == state).all()


def cells(hidden):
    body = "\n    ".join({**STEP, "hidden": hidden}.values()).replace("; ", "\n    ")
    return [f"%matplotlib inline\n{START}", f"def step():\n    global W, V, b\n    {body}"]


def test_a_notebook_file(tmp_path):
    sources = [*cells("e = d @ V * (1 - h**2)"), "for _ in range(9): step()"]
    notebook = {"cells": [{"cell_type": "code", "source": source} for source in sources]}
    (tmp_path / "lesson.ipynb").write_text(json.dumps(notebook))
    mistake = ag.audit(tmp_path / "lesson.ipynb").mistakes[0]
    assert (mistake.file, mistake.cell, mistake.line) == (str(tmp_path / "lesson.ipynb"), 2, 8)


def test_a_function_in_a_running_notebook(monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.setenv("PYTHONPATH", str(Path(ag.__file__).parents[1]))
    sources = [
        START,
        cells("e = d @ V * (1 - h**2)")[1],
        "import autograd_mini as ag\nag.audit(step)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.NotebookClient(notebook, timeout=60).execute()
    assert "e = d @ V.T" in notebook.cells[-1].outputs[0].data["text/html"]
