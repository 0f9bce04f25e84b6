"""Three slips from tutorials on backpropagation, each written out and then named by nn.check."""

from pathlib import Path

import numpy as np

import nn


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def forward(Ws, bs, X):
    activations = [X]
    for W, b in zip(Ws, bs, strict=True):
        activations.append(sigmoid(W @ activations[-1] + b))
    return activations


def arrays_of(net):
    return [d.W.data.copy() for d in net.layers], [d.b.data.copy() for d in net.layers]


def show(title, report, mistake):
    print(f"\n=== {title}\n{report}")
    assert mistake in [found.name for found in report.mistakes]


random = np.random.default_rng(0)

net, x, y = nn.mlp([3, 1], init="normal", seed=0), random.random((3, 1)), np.ones((1, 1))
a = net.predict(x)
delta = (a - y) / (a * (1 - a)) * a * (a - 1)
show("The neuron, with a(a−1) for σ′", nn.check(net, x, y, [delta @ x.T], [delta]), "slope_sign")

net = nn.mlp([16] * 4, output="sigmoid", loss="mse", init="normal", seed=0)
(x, y), (Ws, bs) = random.random((2, 16, 1)), arrays_of(net)
A = forward(Ws, bs, x)
error, dW = 2 * (A[3] - y) / 16, []
for k in (2, 1, 0):
    delta = error * A[k + 1] * (1 - A[k + 1])
    dW.insert(0, delta @ A[k].T)
    error = Ws[k] @ delta
show("The image network, with W for Wᵀ", nn.check(net, x, y, dW), "missing_transpose")


def classifier_gradients(Ws, bs, X, Y, sums_bias):
    A, m = forward(Ws, bs, X), X.shape[1]
    delta, dW, db = (A[-1] - Y) / m, [], []
    for k in (2, 1, 0):
        dW.insert(0, delta @ A[k].T + 0.08 / m * Ws[k])
        db.insert(0, delta.sum(1, keepdims=True) if sums_bias else delta)
        delta = Ws[k].T @ delta * A[k] * (1 - A[k])
    return dW, db


table = nn.read_table(Path(__file__).with_name("data.txt"))
X, Y = nn.Scaling.fit(table.X).apply(table.X), table.Y
net = nn.mlp([2, 4, 4, 3], l2=0.08, init="normal", seed=0)
report = nn.check(net, X, Y, *classifier_gradients(*arrays_of(net), X, Y, sums_bias=False))
show("The classifier, with a bias gradient that is never summed", report, "bias_not_summed")

print("\nWhy that looked like success: each row gets its own bias, which memorises any label.")
for sums_bias in (False, True):
    scores = []
    for labels in (Y, Y[:, random.permutation(20)]):
        Ws, bs = arrays_of(net)
        for _ in range(10_000):
            dW, db = classifier_gradients(Ws, bs, X, labels, sums_bias)
            Ws = [W - 0.3 * g for W, g in zip(Ws, dW, strict=True)]
            bs = [b - 0.3 * g for b, g in zip(bs, db, strict=True)]
        scores.append(np.mean(forward(Ws, bs, X)[-1].argmax(0) == labels.argmax(0)))
    print(f"  b₃ of {bs[-1].shape}: {scores[0]:.0%} on true labels, {scores[1]:.0%} on shuffled")
    assert (scores[1] == 1) != sums_bias
