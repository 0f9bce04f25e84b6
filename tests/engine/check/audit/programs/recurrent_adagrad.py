"""A recurrent network over characters, with clipping and Adagrad."""

import numpy as np

rng = np.random.default_rng(3)
text = [ord(c) - 97 for c in "abcadbbcdacbdadcbabdc" * 5]
U, R, V = (rng.normal(size=s) * 0.5 for s in [(5, 4), (5, 5), (4, 5)])
c = np.zeros((5, 1))
memory = [np.zeros_like(p) for p in (U, R, V, c)]
state, smooth = np.zeros((5, 1)), 1.0
for start in range(0, 100, 4):
    x, h, p, loss = {}, {-1: state.copy()}, {}, 0
    for t in range(4):
        x[t] = np.zeros((4, 1))
        x[t][text[start + t]] = 1
        h[t] = np.tanh(U @ x[t] + R @ h[t - 1] + c)
        e = np.exp(V @ h[t])
        p[t] = e / e.sum()
        loss += -np.log(p[t][text[start + t + 1], 0])
    smooth = 0.99 * smooth + 0.01 * loss
    dU, dR, dV, dc = (np.zeros_like(p) for p in (U, R, V, c))
    later = np.zeros((5, 1))
    for t in reversed(range(4)):
        dy = p[t].copy()
        dy[text[start + t + 1]] -= 1
        # backward
        dV += dy @ h[t].T
        dh = V.T @ dy + later
        da = (1 - h[t] * h[t]) * dh
        dc += da
        dU += da @ x[t].T
        dR += da @ h[t - 1].T
        later = R.T @ da
        # end
    state = h[3]
    for value, grad, total in zip((U, R, V, c), (dU, dR, dV, dc), memory, strict=True):
        np.clip(grad, -0.5, 0.5, out=grad)
        total += grad * grad
        value += -0.1 * grad / np.sqrt(total + 1e-8)
