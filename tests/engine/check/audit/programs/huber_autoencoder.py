"""An autoencoder with tied weights and Huber's slope, without a cost."""

import numpy as np

rng = np.random.default_rng(11)
X, W = rng.normal(size=(8, 4)) * 2, rng.normal(size=(4, 2))
for _step in range(500):
    code = np.tanh(X @ W)
    back = code @ W.T
    slope = np.clip(X - back, -1, 1)
    # backward
    dcode = (slope @ W) * (1 - code**2)
    W += 0.01 * (X.T @ dcode + slope.T @ code)
    # end
