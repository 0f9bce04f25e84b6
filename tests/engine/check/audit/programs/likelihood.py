"""Logistic regression that climbs its log-likelihood, from zero weights."""

import numpy as np

rng = np.random.default_rng(9)
X, y = rng.normal(size=(9, 3)), rng.integers(0, 2, 9)
X = (X - X.mean(0)) / X.std(0)
w, b = np.zeros(3), 0.0
for step in range(1000):
    p = np.clip(1 / (1 + np.exp(-(X @ w + b))), 1e-7, 1 - 1e-7)
    score = np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))
    rate = 0.1 / (1 + step)
    # backward
    surprise = y - p
    w = w + rate * X.T @ surprise
    b = b + rate * surprise.sum()
    # end
