"""Lists of layers, gradients summed sample by sample, and a cost only after each epoch."""

import random

import numpy as np

random.seed(8)
rng = np.random.default_rng(8)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


# backward
def sigmoid_prime(z):
    return sigmoid(z) * (1 - sigmoid(z))


# end
class Network:
    def __init__(self, sizes):
        self.ws = [rng.normal(size=(b, a)) for a, b in zip(sizes, sizes[1:], strict=False)]
        self.bs = [rng.normal(size=(b, 1)) for b in sizes[1:]]

    def run(self, x):
        acts, zs = [x], []
        for w, b in zip(self.ws, self.bs, strict=True):
            zs.append(w @ acts[-1] + b)
            acts.append(sigmoid(zs[-1]))
        return acts, zs

    def gradients(self, x, y):
        acts, zs = self.run(x)
        grad_ws, grad_bs = [None] * 3, [None] * 3
        # backward
        delta = (acts[-1] - y) * sigmoid_prime(zs[-1])
        for k in (2, 1, 0):
            grad_bs[k] = delta
            grad_ws[k] = delta @ acts[k].T
            if k:
                delta = self.ws[k].T @ delta * sigmoid_prime(zs[k - 1])
        # end
        return grad_ws, grad_bs

    def learn(self, batch, eta):
        sum_ws, sum_bs = [0 * w for w in self.ws], [np.zeros(b.shape) for b in self.bs]
        for x, y in batch:
            grad_ws, grad_bs = self.gradients(x, y)
            sum_ws = [s + g for s, g in zip(sum_ws, grad_ws, strict=True)]
            sum_bs = [s + g for s, g in zip(sum_bs, grad_bs, strict=True)]
        self.ws = [w - eta / len(batch) * s for w, s in zip(self.ws, sum_ws, strict=True)]
        self.bs = [b - eta / len(batch) * s for b, s in zip(self.bs, sum_bs, strict=True)]


data = [(rng.normal(size=(3, 1)), rng.random((2, 1))) for _ in range(12)]
net = Network([3, 3, 3, 2])
if __name__ == "__main__":
    for _epoch in range(50):
        random.shuffle(data)
        for k in range(0, 12, 3):
            net.learn(data[k : k + 3], 3.0)
        print(sum(np.linalg.norm(net.run(x)[0][-1] - y) ** 2 for x, y in data))
