"""A 2-4-4-3 sigmoid classifier with L2. data.txt has 20 generated points from three clusters."""

import io
import sys
from pathlib import Path

import numpy as np

import autograd_mini as ag
import nn

if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(encoding="utf-8")  # Windows redirects output in a code page without δ

table = nn.read_table(Path(__file__).with_name("data.txt"))
X, Y, m = table.X, table.Y, table.X.shape[1]
net = nn.mlp([2, 4, 4, 3], l2=0.08, init="normal", seed=0).adapt_to(table)

# The cost, spelled out with sigmoid and log.
a, zs = net.scaling.apply(X), []
for layer in net.layers:
    zs.append(ag.add_bias(layer.W @ a, layer.b))
    a = ag.sigmoid(zs[-1])
cost = -(Y * ag.log(a) + (1 - Y) * ag.log(1 - a)).sum() / m
cost += net.l2 / (2 * m) * sum((layer.W**2).sum() for layer in net.layers)
cost.backward()

print(
    f"Largest difference of δ₃ from (a₃ − y)/m: {abs(zs[-1].grad - (a.data - Y) / m).max():.1e}\n"
)
dW, db = [layer.W.grad for layer in net.layers], [layer.b.grad for layer in net.layers]
report = nn.check(net, X, Y, dW=dW, db=db, deltas=[z.grad for z in zs])
print(report)
assert report

history = nn.fit(net, X, Y, lr=0.3, epochs=10_000)
print(f"\nCost: {history.cost[0]:.3f} → {history.cost[-1]:.3f}\nprediction        label")
for prediction, label in zip(net.predict(X).T, Y.T, strict=True):
    print(*(f"{p:.3f}" for p in prediction), label.astype(int))
print(f"Accuracy: {nn.accuracy(net, X, Y):.0%}")
assert np.array_equal(net.classify(X), Y.argmax(0))
