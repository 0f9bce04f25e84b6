"""A 2-4-4-3 classifier whose bias gradient is never summed over the samples.

It seems to work very well: each bias grows a column for each sample, and memorises its label.

    autograd-mini audit examples/slips/classifier.py
"""

from pathlib import Path

import numpy as np

rows = np.loadtxt(Path(__file__).parents[1] / "data.txt")
X, Y = rows[:, :2].T, rows[:, 2:].T
X = (X - X.min(1, keepdims=True)) / np.ptp(X, 1, keepdims=True)
m, lam, rate, sizes = len(rows), 0.08, 0.3, [2, 4, 4, 3]

random = np.random.default_rng(0)
W = [random.standard_normal((sizes[k + 1], sizes[k])) for k in range(3)]
b = [random.standard_normal((sizes[k + 1], 1)) for k in range(3)]

for _epoch in range(10_000):
    A = [X]
    for k in range(3):
        A.append(1 / (1 + np.exp(-(W[k] @ A[k] + b[k]))))
    cost = -np.sum(Y * np.log(A[3]) + (1 - Y) * np.log(1 - A[3])) / m
    cost += lam / (2 * m) * sum(np.sum(w**2) for w in W)

    delta = (A[3] - Y) / m
    for k in (2, 1, 0):
        dW = delta @ A[k].T + lam / m * W[k]
        db = delta
        delta = W[k].T @ delta * A[k] * (1 - A[k])
        W[k] = W[k] - rate * dW
        b[k] = b[k] - rate * db

print(f"{np.mean(A[3].argmax(0) == Y.argmax(0)):.0%} right, with a last bias of shape {b[2].shape}")
