"""Batch norm, a residual layer, and momentum."""

import numpy as np

rng = np.random.default_rng(5)
X, T, n = rng.normal(size=(6, 3)), rng.normal(size=(6, 2)), 6
W, S, V = rng.normal(size=(3, 4)), rng.normal(size=(4, 4)), rng.normal(size=(4, 2))
b, gamma, beta, running = np.zeros(4), np.ones(4), np.zeros(4), np.zeros(4)
speeds = [np.zeros_like(p) for p in (W, b, gamma, beta, S, V)]
for _step in range(300):
    z = X @ W + b
    std = np.sqrt(z.var(axis=0) + 1e-5)
    unit = (z - z.mean(axis=0)) / std
    running = 0.9 * running + 0.1 * z.mean(axis=0)
    h = gamma * unit + beta
    inner = np.tanh(h @ S)
    r = h + inner
    out = r @ V
    loss = np.mean((out - T) ** 2)
    # backward
    dout = 2 * (out - T) / T.size
    dV = r.T @ dout
    dr = dout @ V.T
    dinner = dr * (1 - inner**2)
    dS = h.T @ dinner
    dh = dr + dinner @ S.T
    dgamma = np.sum(dh * unit, axis=0)
    dbeta = np.sum(dh, axis=0)
    dunit = dh * gamma
    dz = (dunit - dunit.mean(axis=0) - unit * (dunit * unit).mean(axis=0)) / std
    dW = X.T @ dz
    # end
    grads = dW, dz.sum(axis=0), dgamma, dbeta, dS, dV
    for k, value in enumerate((W, b, gamma, beta, S, V)):
        speeds[k] = 0.9 * speeds[k] - 0.01 * grads[k]
        value += speeds[k]
