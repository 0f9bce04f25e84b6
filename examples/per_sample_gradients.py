"""One gradient for each sample, all at once. The largest shows which label is wrong."""

import numpy as np

import autograd_mini as ag

X = np.random.default_rng(0).normal(size=(200, 3))
labels = 1.0 * (X @ [2.0, -1.0, 0.5] > 0)
spoiled = np.argmax(X[:, 0])
labels[spoiled] = 1 - labels[spoiled]


def cost(w, x, label):
    return ag.bce_with_logits(w @ x, label)


per_sample = ag.jit(ag.vmap(ag.grad(cost), in_axes=(None, 0, 0)))

w = np.zeros(3)
for _ in range(500):
    w = w - per_sample(w, X, labels).mean(0)

sizes = np.linalg.norm(per_sample(w, X, labels), axis=1)
print(f"Largest gradient: sample {sizes.argmax()}. The wrong label is that of sample {spoiled}.")
assert sizes.argmax() == spoiled
