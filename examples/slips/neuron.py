"""One sigmoid neuron. Its slope is written a(a − 1), so training makes the cost grow.

autograd-mini audit examples/slips/neuron.py
"""

import numpy as np

random = np.random.default_rng(0)
x, y = random.random((3, 1)), 1.0
w, b = random.standard_normal((1, 3)), np.zeros((1, 1))

for step in range(20):
    a = 1 / (1 + np.exp(-(w @ x + b)))
    cost = -(y * np.log(a) + (1 - y) * np.log(1 - a)).sum()
    if step % 5 == 0:
        print(f"cost {cost:.3f}")

    da = (a - y) / (a * (1 - a))
    dz = da * a * (a - 1)
    w -= 0.1 * dz @ x.T
    b -= 0.1 * dz
