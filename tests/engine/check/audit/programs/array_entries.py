"""Arrays that are read and updated entry by entry, and a ReLU on its kink."""

import numpy as np

rng = np.random.default_rng(10)
X, Y = (
    np.array([[0.0, 0.0], [0.5, 1.0], [1.0, 0.3]]),
    np.array([[0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]),
)
W, V, b = rng.random((2, 3)), rng.normal(size=(3, 2)), np.zeros(3)
for _epoch in range(100):
    for x, y in zip(X, Y, strict=True):
        z = np.zeros(3)
        for j in range(3):
            z[j] = b[j] + sum(x[i] * W[i, j] for i in range(2))
        h = np.maximum(z, 0)
        out = h @ V
        error = np.sum((out - y) ** 2) / 2
        # backward
        e = out - y
        back = V @ e
        back[z < 0] = 0
        for j in range(3):
            for i in range(2):
                W[i, j] -= 0.1 * back[j] * x[i]
                V[j][i] = V[j][i] - 0.1 * e[i] * h[j]
        b -= 0.1 * back
        # end
