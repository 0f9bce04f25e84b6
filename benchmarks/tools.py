"""The checkers, drawing and reading, and how costs grow with size."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torchviz

import autograd_mini as ag
import nn

from .networks import Case, cost_function
from .timing import Row, best_times, configured_jax, race, require_equal, seconds


def checker_rows():
    case = Case("", (784, 64, 10), 8, "float64", 0)
    net, start, X, Y = case.setup()
    ours, theirs = cost_function("ours", case), cost_function("PyTorch", case)
    x, y, tensors = (
        torch.tensor(X),
        torch.tensor(Y),
        [torch.tensor(p, requires_grad=True) for p in start],
    )
    peer = seconds(lambda: torch.autograd.gradcheck(lambda *p: theirs(p, x, y), tensors))

    true, right = nn.closed_form(net, X, Y), ag.grad(ours)(start, X, Y)
    unknown = [
        true.dW[0] * 1.37,
        true.dW[1],
    ]  # the slowest failure: every pair of mistakes is tried
    broken = ag.primitive(lambda x: x, lambda g, out, x: 2 * g)
    calls = {
        "`gradcheck`, passing": lambda: ag.gradcheck(lambda p: ours(p, X, Y), start),
        "`gradcheck`, failing": lambda: ag.gradcheck(
            lambda p: ours([broken(p[0]), *p[1:]], X, Y), start
        ),
        "`compare`, passing": lambda: ag.compare(ours, [start, X, Y], [right, ..., ...]),
        "`compare`, failing": lambda: ag.compare(
            ours, [start, X, Y], [[g * 1.37 for g in right], ..., ...]
        ),
        "`nn.check`, passing": lambda: nn.check(net, X, Y, true.dW, true.db),
        "`nn.check`, failing": lambda: nn.check(net, X, Y, unknown, true.db),
    }
    for job, time_taken in best_times(calls, rounds=2).items():
        assert calls[job]().status == job.split()[-1][:4]
        yield Row(f"{job}, 784-64-10 × 8", time_taken, "`torch.autograd.gradcheck`", peer, 20)


def checker_growth_rows():
    """Ten times the job, against ten runs of the usual one: 1 means linear growth."""
    random, broken = np.random.default_rng(0), ag.primitive(lambda x: x, lambda g, out, x: 2 * g)

    def failing_check(layers):
        net = nn.mlp([8] * (layers + 1), "tanh", l2=0.1, seed=0)
        X, Y = random.normal(size=(8, 20)), random.integers(2, size=(8, 20))
        true = nn.closed_form(net, X, Y)
        return lambda: nn.check(net, X, Y, [true.dW[0] * 1.37, *true.dW[1:]], true.db)

    def chain(weights, first=np.positive):
        a = first(weights[0])
        for W in weights[1:]:
            a = a + np.tanh(W @ a) / 8
        return np.sum(a**2)

    def gradcheck(count, first):
        weights = list(random.normal(size=(count, 4, 4)) / 2)
        return lambda: ag.gradcheck(lambda weights: chain(weights, first), weights)

    def compare(count):
        weights = list(random.normal(size=(count, 4, 4)) / 2)
        right = ag.grad(chain)(weights)
        return lambda: ag.compare(chain, [weights], [right])

    jobs = {
        "`nn.check`, failing, 100 layers": (failing_check(100), failing_check(10)),
        "`gradcheck`, passing, 150 arrays": [gradcheck(n, np.positive) for n in (150, 15)],
        "`gradcheck`, failing, 150 arrays": [gradcheck(n, broken) for n in (150, 15)],
        "`compare`, passing, 150 arrays": (compare(150), compare(15)),
    }
    for job, (large, small) in jobs.items():
        assert large().status == small().status == job.split()[1][:4]
        times = best_times({"large": large, "small": small}, rounds=2)
        yield Row(job, times["large"], "a tenth of the job, ten times", 10 * times["small"], 0.5)


def drawing_rows():
    for layers in ((2, 4, 4, 3), (8,) * 201):
        case = Case("", layers, 20, "float64", 0)
        net, start, X, Y = case.setup()
        cost = net.cost(X, Y)
        cost.backward()
        tensors = [torch.tensor(p, requires_grad=True) for p in start]
        in_torch = cost_function("PyTorch", case)(tensors, torch.tensor(X), torch.tensor(Y))
        peers = {"torchviz": lambda c=in_torch: ag.Diagram(torchviz.make_dot(c).source).render()}
        yield race(
            f"`draw` to SVG, {len(layers) - 1} layers",
            lambda c=cost: ag.draw(c).render(),
            peers,
            rounds=2,
        )


def reading_rows():
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for count in (1000, 100_000, 1_000_000):
            path = Path(folder, "data.csv")
            rows = np.column_stack([random.normal(size=(count, 4)), random.integers(3, size=count)])
            np.savetxt(path, rows, "%.4f,%.4f,%.4f,%.4f,%d")
            peers = {"`numpy.loadtxt`": lambda p=path: np.loadtxt(p, delimiter=",")}
            require_equal(nn.read_table(path).X.T, peers["`numpy.loadtxt`"]()[:, :4])
            yield race(
                f"`read_table`, {count:,} rows", lambda p=path: nn.read_table(p), peers, rounds=2
            )


def compiling_rows():
    jax = configured_jax()
    for count in (100, 1000, 10_000):
        picks = np.random.default_rng(count).integers(4, size=count)

        def chain(xp, x, picks=picks):
            steps = [xp.sin, xp.tanh, lambda x: x * 1.01, lambda x: x + 0.1]
            for pick in picks:
                x = steps[pick](x)
            return xp.sum(x)

        x, times = np.linspace(0, 1, 24), []
        for library, xp in ((ag, np), (jax, jax.numpy)):
            started = time.perf_counter()
            compiled = library.jit(library.grad(lambda x, xp=xp, f=chain: f(xp, x)))
            for _ in range(2):  # our first call runs uncompiled
                np.asarray(compiled(x))
            times.append(time.perf_counter() - started)
        yield Row(
            f"First two calls of `jit(grad)`, {count:,} ops in random order",
            times[0],
            "`jax.jit`",
            times[1],
        )


def rows():
    for section in (checker_rows, checker_growth_rows, drawing_rows, reading_rows, compiling_rows):
        yield from section()
