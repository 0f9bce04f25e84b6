"""A new op in three lines. It then has higher derivatives, compiles, and prints its formulas."""

import io
import sys

import numpy as np

import autograd_mini as ag

if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(encoding="utf-8")  # Windows redirects output in a code page without Σ

softplus = ag.primitive(
    lambda x: np.logaddexp(0, x), lambda g, out, x: g * ag.sigmoid(x), name="softplus"
)

x = np.linspace(-2, 2, 5)
report = ag.gradcheck(softplus, x, order=2)
print(report)
assert report
print("\nCurvature, compiled:", ag.jit(ag.elementwise_grad(ag.elementwise_grad(softplus)))(x))
print(f"\n{ag.derive(softplus(ag.Tensor(x, requires_grad=True, name='x')).sum())}\n")

broken = ag.primitive(softplus.forward, lambda g, out, x: g * ag.sigmoid(-x), name="broken")
print(ag.gradcheck(lambda x: np.sin(broken(x)).sum(), x))
