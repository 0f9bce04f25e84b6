"""No NumPy: loops over lists of floats, one sample at a time."""

import math
import random

random.seed(4)
samples = [([0.2, 0.9], 1), ([0.8, 0.7], 0), ([0.9, 0.1], 1)]
hidden = [[random.uniform(-1, 1) for _ in range(2)] for _ in range(3)]
output = [random.uniform(-1, 1) for _ in range(3)]
offsets, bias, rate = [0.0] * 3, 0, 0.5
for _epoch in range(500):
    total = 0
    for x, y in samples:
        h = [
            math.tanh(sum(w * v for w, v in zip(row, x, strict=True)) + offsets[j])
            for j, row in enumerate(hidden)
        ]
        z = bias
        for j in range(3):
            z += output[j] * h[j]
        out = 1 / (1 + math.exp(-z))
        total += 0.5 * (out - y) ** 2
        # backward
        delta = (out - y) * out * (1 - out)
        deltas = [delta * output[j] * (1 - h[j] ** 2) for j in range(3)]
        bias -= rate * delta
        for j in range(3):
            output[j] -= rate * delta * h[j]
            offsets[j] -= rate * deltas[j]
            for i in range(2):
                hidden[j][i] -= rate * deltas[j] * x[i]
        # end
    print(total)
