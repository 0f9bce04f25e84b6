"""Three 16×16 layers map one 4×4 image to another. The error goes back through W, and not Wᵀ.

The square shapes hide that, and the cost falls all the same.

    autograd-mini audit examples/slips/image_network.py
"""

import numpy as np

random = np.random.default_rng(0)
image, target = random.random((2, 16, 1))
weights = [random.standard_normal((16, 16)) for _ in range(3)]
biases = [random.standard_normal((16, 1)) for _ in range(3)]

for epoch in range(1000):
    activations = [image]
    for W, b in zip(weights, biases, strict=True):
        activations.append(1 / (1 + np.exp(-(W @ activations[-1] + b))))
    cost = np.mean((activations[-1] - target) ** 2)
    if epoch % 250 == 0:
        print(f"cost {cost:.5f}")

    error = 2 * (activations[-1] - target) / 16
    for k in (2, 1, 0):
        delta = error * activations[k + 1] * (1 - activations[k + 1])
        error = weights[k] @ delta
        weights[k] -= delta @ activations[k].T
        biases[k] -= delta
