"""Layer classes, integer labels, float32, dropout, mini-batches and Adam."""

import numpy as np

rng = np.random.default_rng(2)


class Linear:
    def __init__(self, n, k):
        self.W, self.b = rng.normal(size=(n, k)).astype(np.float32), np.zeros(k, np.float32)

    def __call__(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, g):
        # backward
        self.dW = self.x.T @ g
        self.db = g.sum(axis=0)
        return g @ self.W.T
        # end


class Leaky:
    def __call__(self, x):
        self.x = x
        self.mask = (rng.random(x.shape) < 0.8).astype(np.float32) / 0.8
        return np.where(x > 0, x, 0.1 * x) * self.mask

    def backward(self, g):
        # backward
        g = g * self.mask
        return np.where(self.x > 0, g, 0.1 * g)
        # end


net = [Linear(4, 5), Leaky(), Linear(5, 5), Leaky(), Linear(5, 3)]
X, y = rng.normal(size=(40, 4)).astype(np.float32), rng.integers(0, 3, 40)
X -= X.mean(0)
moments, t = {}, 0
for _epoch in range(100):
    for batch in rng.permutation(40).reshape(5, 8):
        h = X[batch]
        for layer in net:
            h = layer(h)
        p = np.exp(h - h.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        loss = -np.log(p[np.arange(8), y[batch]]).mean()
        p[np.arange(8), y[batch]] -= 1
        g = p / 8
        for layer in reversed(net):
            g = layer.backward(g)
        t += 1
        for layer in net[::2]:
            for value, grad in (layer.W, layer.dW), (layer.b, layer.db):
                mean, square = moments.get(id(value), (0, 0))
                mean = 0.9 * mean + 0.1 * grad
                square = 0.999 * square + 0.001 * grad**2
                moments[id(value)] = mean, square
                value -= 0.01 * (mean / (1 - 0.9**t)) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
