"""One neuron, with its cost spelled out: backward() arrives at δ = a − y."""

import io
import sys

import numpy as np

import autograd_mini as ag
import nn

if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(encoding="utf-8")  # Windows redirects output in a code page without δ

x = ag.Tensor([[1.0], [0.5], [-1.5]], name="x")
y = ag.Tensor([[1.0]], name="y")
w = ag.Tensor([[0.4, -0.6, 0.2]], requires_grad=True, name="w")
b = ag.Tensor([[0.1]], requires_grad=True, name="b")

z = ag.add_bias(ag.matmul(w, x), b).named("z")
a = ag.sigmoid(z).named("a")
cost = -(y * ag.log(a) + (1 - y) * ag.log(1 - a)).sum()
cost.backward()

print(ag.derive(cost))
print(f"\nδ = {z.grad.item():.6f} and a − y = {a.item() - y.item():.6f}\n")
assert np.allclose(z.grad, a.data - y.data)

net = nn.Network([nn.Dense(w.data, b.data, "sigmoid")])
report = nn.check(net, x, y, dW=[w.grad], db=[b.grad], deltas=[z.grad])
print(report)
assert report
