"""Loops, batches and Hessians: the same expression under our `jit` and under `jax.jit`."""

import statistics
import time
from types import SimpleNamespace

import numpy as np

import autograd_mini as ag

from .timing import Row, configured_jax, race, require_equal

jax = configured_jax()
OURS = SimpleNamespace(np=np, scan=ag.scan, vmap=ag.vmap, grad=ag.grad, hessian=ag.hessian)
JAX = SimpleNamespace(
    np=jax.numpy, scan=jax.lax.scan, vmap=jax.vmap, grad=jax.grad, hessian=jax.hessian
)
normal = np.random.default_rng(0).normal


def layers(*sizes):
    return [
        (normal(size=(n, m)) / m**0.5, normal(size=n) / 10)
        for m, n in zip(sizes, sizes[1:], strict=False)
    ]


def network(xp, parameters, x):
    for W, b in parameters[:-1]:
        x = xp.tanh(W @ x + b)
    return parameters[-1][0] @ x + parameters[-1][1]


def solver(lib, steps, size):
    """Runge-Kutta steps of damped pendulums."""
    xp = lib.np

    def cost(damping):
        def slope(angle, speed):
            return speed, -9.81 * xp.sin(angle) - damping * speed

        def step(state, _):
            angle, speed = state
            a1, s1 = slope(angle, speed)
            a2, s2 = slope(angle + 0.0005 * a1, speed + 0.0005 * s1)
            a3, s3 = slope(angle + 0.0005 * a2, speed + 0.0005 * s2)
            a4, s4 = slope(angle + 0.001 * a3, speed + 0.001 * s3)
            angle = angle + 0.001 / 6 * (a1 + 2 * a2 + 2 * a3 + a4)
            return (angle, speed + 0.001 / 6 * (s1 + 2 * s2 + 2 * s3 + s4)), angle

        start = xp.ones_like(damping), xp.zeros_like(damping)
        return xp.mean(lib.scan(step, start, None, length=steps)[1] ** 2)

    return lib.grad(cost)


def recurrent(lib):
    def cost(parameters, xs):
        W, U = parameters

        def step(h, x):
            h = lib.np.tanh(h @ W + x @ U)
            return h, lib.np.mean(h**2)

        return lib.scan(step, lib.np.zeros_like(xs[0] @ U), xs)[1].sum()

    return lib.grad(cost)


def embedding(lib):
    def cost(parameters, tokens):
        E, W = parameters

        def step(h, token):
            return lib.np.tanh(W @ h + E[token]), None

        return lib.np.sum(lib.scan(step, lib.np.zeros_like(E[0]), tokens)[0] ** 2)

    return lib.grad(cost)


def per_sample(lib):
    def cost(parameters, x, y):
        return lib.np.sum((network(lib.np, parameters, x) - y) ** 2)

    return lib.vmap(lib.grad(cost), (None, 0, 0))


def physics(lib):
    def cost(parameters, points):
        def residual(x):
            curvature = lib.hessian(lambda x: network(lib.np, parameters, x)[0])(x)
            return curvature[0, 0] + curvature[1, 1] - lib.np.sin(x[0] * x[1])

        return lib.np.mean(lib.vmap(residual)(points) ** 2)

    return lib.grad(cost)


def _descent(lib, steps):
    def final_cost(rate, w, X, y):
        def cost(w):
            return lib.np.mean((lib.np.tanh(X @ w) - y) ** 2)

        return cost(
            lib.scan(lambda w, _: (w - rate * lib.grad(cost)(w), None), w, None, length=steps)[0]
        )

    return final_cost


def sweep(lib, steps):
    return lib.vmap(_descent(lib, steps), (0, None, None, None))


def learning_to_learn(lib, steps):
    def cost(start, Xs, ys):
        return lib.np.mean(lib.vmap(_descent(lib, steps), (None, None, 0, 0))(0.1, start, Xs, ys))

    return lib.grad(cost)


def hessian(lib):
    def cost(x):
        return lib.np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2) + lib.np.log1p(
            x @ x
        )

    return lib.hessian(cost)


def gaussian_process(lib):
    xp = lib.np

    def cost(theta, x, y):
        K = xp.exp(theta[0] - (x[:, None] - x) ** 2 * xp.exp(theta[1]))
        L = xp.linalg.cholesky(K + xp.exp(theta[2]) * xp.eye(len(x)))
        return xp.sum(xp.linalg.solve(L, y) ** 2) / 2 + xp.sum(xp.log(xp.diag(L)))

    return lib.grad(cost)


def lorenz(lib):
    def step(state, _):
        x, y, z = state
        return state + 1e-4 * lib.np.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]), x

    return lambda start: lib.scan(step, start, None, length=10_000)[1]


def kalman_filter(lib):
    xp = lib.np

    def means(A, H, observations):
        def step(state, z):
            m, P = A @ state[0], A @ state[1] @ A.T + xp.eye(4) / 10
            gain = xp.linalg.solve(H @ P @ H.T + xp.eye(2), H @ P).T
            return (m + gain @ (z - H @ m), P - gain @ H @ P), m

        return lib.scan(step, (xp.zeros(4), xp.eye(4)), observations)[1]

    return means


def moving_average(lib):
    return lambda xs: lib.scan(lambda mean, x: (0.9 * mean + 0.1 * x, mean), 0.0, xs)[1]


def automaton(lib):
    """The row that a step reads depends on the state, so the lookups cannot be done beforehand."""

    def cost(table, symbols):
        def step(state, symbol):
            row = (7 * state[0] + symbol) % len(table)
            return (row, lib.np.tanh(state[1] + table[row])), None

        return lib.scan(step, (lib.np.zeros((), int), table[0]), symbols)[0][1].sum()

    return lib.grad(cost)


def corners():
    """Cases that stay out of the geometric means."""
    yield "Lorenz system, 10,000 steps", lorenz, [np.ones(3)]
    matrices = normal(size=(4, 4)) / 4, normal(size=(2, 4)), normal(size=(1000, 2))
    yield "Kalman filter, 1,000 steps", kalman_filter, matrices
    yield "moving average, 10,000 steps", moving_average, [normal(size=10_000)]
    symbols = np.random.default_rng(0).integers(99, size=3000)
    yield "automaton, 20,000 rows, 3,000 steps", automaton, [normal(size=(20_000, 8)), symbols]
    for dtype in ("float64", "float32"):
        args = [np.abs(normal(size=300_001)).astype(dtype)]
        yield f"tanh, 300,001 of {dtype}", lambda lib: lambda x: lib.np.tanh(x), args
        name = f"log10 · exp2, 300,001 of {dtype}"
        yield name, lambda lib: lambda x: lib.np.log10(x) * lib.np.exp2(x), args


def cases():
    """A name, a function from a library to the expression, and its arguments."""
    for steps, size in ((10_000, ()), (2000, (500,))):
        name = f"solver, {steps:,} steps of {np.prod(size, dtype=int)}"
        yield name, lambda lib, n=steps, s=size: solver(lib, n, s), [np.full(size, 0.3)]
    for steps, batch, n in ((200, (), 16), (100, (32,), 128)):
        name = f"recurrent network, {n} units, {steps} steps, batch {np.prod(batch, dtype=int)}"
        yield (
            name,
            recurrent,
            [list(normal(size=(2, n, n)) / n**0.5), normal(size=(steps, *batch, n))],
        )
    for steps, words, n in ((100, 100, 16), (500, 10_000, 64)):
        tokens = np.random.default_rng(0).integers(words, size=steps)
        arrays = [normal(size=(words, n)), normal(size=(n, n)) / n**0.5]
        yield f"embedding, {words:,} words, {steps} steps", embedding, [arrays, tokens]
    for m, sizes in ((32, (4, 16, 3)), (256, (64, 128, 10))):
        data = [normal(size=(m, sizes[0])), normal(size=(m, sizes[-1]))]
        yield f"per-sample gradients, {m} of {sizes}", per_sample, [layers(*sizes), *data]
    for m, n in ((64, 16), (2000, 50)):
        yield (
            f"physics-informed, {m} points, {n} units",
            physics,
            [layers(2, n, n, 1), normal(size=(m, 2))],
        )
    for rates, m, n in ((8, 30, 5), (64, 500, 40)):
        data = [normal(size=n) / 10, normal(size=(m, n)), normal(size=m)]
        yield (
            f"sweep, {rates} rates, {m}×{n}",
            lambda lib: sweep(lib, 200),
            [np.linspace(0.01, 0.1, rates), *data],
        )
    for tasks, m, n in ((4, 10, 5), (32, 100, 40)):
        data = [normal(size=n) / 10, normal(size=(tasks, m, n)), normal(size=(tasks, m))]
        yield (
            f"learning to learn, {tasks} tasks, {m}×{n}",
            lambda lib: learning_to_learn(lib, 20),
            data,
        )
    for n in (30, 300):
        yield f"Hessian, {n} inputs", hessian, [normal(size=n)]
    for n in (30, 500):
        yield f"Gaussian process, {n} points", gaussian_process, [-np.ones(3), *normal(size=(2, n))]


def rows_of(name, make, args):
    """The race, and that of the first calls. Ours makes two, since the first runs uncompiled."""
    ours, theirs, on_device = ag.jit(make(OURS)), jax.jit(make(JAX)), jax.device_put(args)
    started = time.perf_counter()
    ours(*args)
    found, middle = ours(*args), time.perf_counter()
    expected = jax.block_until_ready(theirs(*on_device))
    first = Row(name, middle - started, "`jax.jit`", time.perf_counter() - middle)
    require_equal(found, expected)
    peers = {"`jax.jit`": lambda: jax.block_until_ready(theirs(*on_device))}
    return race(name, lambda: ours(*args), peers, 0.9), first


def rows():
    found = []
    for case in cases():
        found.append(rows_of(*case))
        yield found[-1][0]
    titles = "**Loops and batches, geometric mean**", "**Their first calls, geometric mean**"
    for title, column, target in zip(titles, zip(*found, strict=True), (2, 1.5), strict=True):
        ours = statistics.geometric_mean(row.ours for row in column)
        yield Row(
            title,
            ours,
            "`jax.jit`",
            statistics.geometric_mean(row.theirs for row in column),
            target,
        )
    yield from (rows_of(*case)[0] for case in corners())
