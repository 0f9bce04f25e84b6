"""One attention head on embeddings, with clipping by the global norm and weight decay."""

import numpy as np

rng = np.random.default_rng(6)
E, Wq, Wk, Wv = (rng.normal(size=s) for s in [(7, 4), (4, 4), (4, 4), (4, 2)])
for _step in range(200):
    tokens, target = rng.integers(0, 7, 5), rng.normal(size=(5, 2))
    x = E[tokens]
    q, k, v = x @ Wq, x @ Wk, x @ Wv
    scores = q @ k.T / 2
    scores[np.triu_indices(5, 1)] = -1e9
    a = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    out = a @ v
    loss = 0.5 * np.square(out - target).sum()
    # backward
    dout = out - target
    da = dout @ v.T
    dv = a.T @ dout
    ds = a * (da - np.sum(da * a, axis=1, keepdims=True)) / 2
    dq = ds @ k
    dk = ds.T @ q
    dx = dq @ Wq.T + dk @ Wk.T + dv @ Wv.T
    # end
    dE = np.zeros_like(E)
    np.add.at(dE, tokens, dx)
    grads = [dE, x.T @ dq, x.T @ dk, x.T @ dv]
    norm = np.sqrt(sum(np.sum(g**2) for g in grads))
    if norm > 1:
        grads = [g / norm for g in grads]
    E, Wq, Wk, Wv = (0.999 * p - 0.1 * g for p, g in zip((E, Wq, Wk, Wv), grads, strict=True))
