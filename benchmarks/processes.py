"""What a new process costs: time to a first result, and peak memory."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from .timing import Row, race

BYTECODE = tempfile.TemporaryDirectory()
CLASSIFIER = """
import nn
table = nn.read_table("examples/data.txt")
net = nn.mlp([2, 4, 4, 3], l2=0.08, init="normal", seed=0).adapt_to(table)
print(nn.fit(net, table.X, table.Y, epochs=10_000).cost[-1])
"""
CLASSIFIER_IN_JAX = """
import jax, jax.numpy as jnp, numpy as np
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)
rows, normal = np.loadtxt("examples/data.txt").T, np.random.default_rng(0).normal
X, Y = (rows[:2] - rows[:2].min(1, keepdims=True)) / np.ptp(rows[:2], 1, keepdims=True), rows[2:]
start = [(normal(size=(n, m)), normal(size=(n, 1))) for m, n in [(2, 4), (4, 4), (4, 3)]]
def cost(layers):
    a = X
    for W, b in layers:
        z = W @ a + b
        a = jax.nn.sigmoid(z)
    return ((jnp.logaddexp(0, z) - z * Y).sum() + 0.04 * sum((W * W).sum() for W, _ in layers)) / 20
def step(layers, _):
    value, gradients = jax.value_and_grad(cost)(layers)
    return jax.tree.map(lambda p, g: p - 0.3 * g, layers, gradients), value
print(np.asarray(jax.lax.scan(step, start, length=10_000)[1])[-1])
"""
# Peak memory beyond that of the imports, the network and the data. It reads Linux's /proc.
MEMORY = """
import numpy as np, nn, torch, llvmlite.binding
def kilobytes(name):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if name in line)
net = nn.mlp([{size}] * 4, l2=0.08, seed=0, dtype=np.float32)
X = np.random.default_rng(0).random(({size}, {samples}), np.float32)
tensors, x = [torch.tensor(p.data, requires_grad=True) for p in net.parameters()], torch.tensor(X)
def torch_step():
    z = tensors[0] @ x + tensors[1]
    for W, b in zip(tensors[2::2], tensors[3::2]):
        z = W @ torch.sigmoid(z) + b
    cost = torch.nn.functional.binary_cross_entropy_with_logits(z, x, reduction="sum")
    ((cost + 0.04 * sum((W * W).sum() for W in tensors[::2])) / {samples}).backward()
    with torch.no_grad():
        for p in tensors:
            p -= 0.01 * p.grad
            p.grad = None
open("/proc/self/clear_refs", "w").write("5")
before = kilobytes("VmRSS")
{work}
print((kilobytes("VmHWM") - before) / 1000)
"""


def python(*arguments):
    """With bytecode cached for everything, as it is for an installed package."""
    settings = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": BYTECODE.name}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, text=True, env=os.environ | settings)


def megabytes(work, size, samples):
    return float(python("-c", MEMORY.format(work=work, size=size, samples=samples)))


def rows():
    numpy = {"`import numpy`": partial(python, "-c", "import numpy")}
    yield race(
        "`import autograd_mini`", partial(python, "-c", "import autograd_mini"), numpy, 1 / 1.5
    )
    yield race("`autograd-mini --help`", partial(python, "-m", "nn", "--help"), numpy)
    ours, theirs = partial(python, "-c", CLASSIFIER), partial(python, "-c", CLASSIFIER_IN_JAX)
    assert abs(float(ours()) - float(theirs())) < 1e-9
    yield race(
        "The classifier's 10,000 epochs in a new process", ours, {"JAX": theirs}, 3, rounds=3
    )
    for size, samples in ((1024, 512), (2048, 2048)):
        own = megabytes("nn.fit(net, X, X, 0.01, 5)", size, samples)
        peer = megabytes("for _ in range(5): torch_step()", size, samples)
        yield Row(
            f"Peak memory of `fit`, 3 layers of {size}² × {samples}", own, "PyTorch", peer, 1, "MB"
        )
    long, short = (megabytes(f"nn.fit(net, X, X, 0.01, {n})", 256, 256) for n in (2000, 200))
    yield Row("Peak memory of `fit`, 2,000 epochs", long, "itself, 200 epochs", short, None, "MB")
