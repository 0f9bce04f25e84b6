"""Newton's method on the Rosenbrock function, with the exact gradient and Hessian."""

import numpy as np

import autograd_mini as ag


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


x = np.array([-1.2, 1.0])
for step in range(1, 8):
    x = x - np.linalg.solve(ag.hessian(rosenbrock)(x), ag.grad(rosenbrock)(x))
    print(f"step {step}: x = {x.round(6)}, f = {rosenbrock(x):.3g}")
assert np.allclose(x, 1)
