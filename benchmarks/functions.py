"""Gradients of functions that are no network, and higher derivatives."""

import statistics
import tracemalloc

import autograd
import autograd.numpy as anp
import numpy as np
import torch

import autograd_mini as ag

from .timing import Row, configured_jax, race, require_equal

jax = configured_jax()


def rosenbrock(xp, x):
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def stencil(xp, u):
    laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
    return xp.mean(laplacian**2)


def distances(xp, points):
    squares = xp.sum((points[:, None, :] - points[None, :, :]) ** 2, axis=-1)
    return xp.sum(xp.exp(-squares))


def normalised_cube(xp, x):
    centred = x - xp.mean(x, axis=(0, 2), keepdims=True)
    return xp.sum(xp.tanh(centred / xp.sqrt(xp.mean(centred**2, axis=1, keepdims=True) + 1)))


def pendulum(steps):
    def scalar_loop(xp, gravity):
        angle, speed = gravity * 0.1, 0.0
        for _ in range(steps):
            speed = speed - 0.01 * gravity * xp.sin(angle)
            angle = angle + 0.01 * speed
        return angle

    return scalar_loop


def recurrence(xp, W, inputs):
    h = inputs[0]
    for t in range(1, inputs.shape[0]):
        h = xp.tanh(W @ h + inputs[t])
    return xp.sum(h**2)


def least_squares(xp, w, A, b):
    return xp.sum((A @ w - b) ** 2)


def cases():
    normal = np.random.default_rng(0).normal
    for n in (100, 100_000):
        yield f"Rosenbrock, {n:,}", rosenbrock, [normal(size=n)]
    for n in (20, 500):
        yield f"stencil, {n}²", stencil, [normal(size=(n, n))]
    for shape in ((15, 3), (200, 20)):
        yield f"pairwise distances, {shape[0]}×{shape[1]}", distances, [normal(size=shape) / 3]
    for shape in ((5, 6, 7), (50, 60, 70)):
        yield f"normalised cube, {'×'.join(map(str, shape))}", normalised_cube, [normal(size=shape)]
    for n in (30, 300):
        yield f"scalar loop, {n} steps", pendulum(n), [np.array(9.8)]
    for n, steps in ((8, 20), (96, 100)):
        yield (
            f"recurrence, {n} units, {steps} steps",
            recurrence,
            [normal(size=(n, n)) / n**0.5, normal(size=(steps, n))],
        )
    for m, n in ((50, 5), (5000, 200)):
        yield (
            f"least squares, {m}×{n}",
            least_squares,
            [normal(size=n), normal(size=(m, n)), normal(size=m)],
        )


def gradient_rows(name, f, args):
    ours, hips = ag.grad(lambda *args: f(np, *args)), autograd.grad(lambda *args: f(anp, *args))
    our_jit, their_jit = ag.jit(ours), jax.jit(jax.grad(lambda *args: f(jax.numpy, *args)))
    on_device = jax.device_put(args)
    our_jit(*args)  # the first call runs uncompiled
    require_equal(ours(*args), hips(*args), our_jit(*args), their_jit(*on_device))
    eager_peer = {"HIPS autograd": lambda: hips(*args)}
    yield race(f"`grad`, {name}", lambda: ours(*args), eager_peer, 0.9)
    peer = {"`jax.jit`": lambda: their_jit(*on_device).block_until_ready()}
    yield race(f"`jit(grad)`, {name}", lambda: our_jit(*args), peer, 0.9)
    if args[1:] and args[1].nbytes > 1e6:
        wrapped = [args[0], *map(ag.Tensor, args[1:])]
        yield race(f"`grad`, {name}, data in a Tensor", lambda: ours(*wrapped), eager_peer, 0.9)


def peak_arrays(f, x):
    tracemalloc.start()
    f(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / x.nbytes


def memory_rows():
    for name, f, (x, *others) in cases():
        if x.nbytes > 5e5 and not others:
            ours, hips = ag.grad(lambda x, f=f: f(np, x)), autograd.grad(lambda x, f=f: f(anp, x))
            peaks = peak_arrays(ours, x), "HIPS autograd", peak_arrays(hips, x)
            yield Row(f"Peak memory of `grad`, {name}", *peaks, 1, "arrays")


def filling_rows():
    def filled(zeros_like, x):
        out = zeros_like(x)
        for k in range(1, len(x)):
            out[k] = out[k - 1].sum() * x[k] + x[0]
        return out.sum()

    def in_torch(x):
        filled(torch.zeros_like, x := torch.tensor(x, requires_grad=True)).backward()
        return x.grad

    ours = ag.grad(lambda x: filled(np.zeros_like, x))
    for x in (np.full(1000, 0.5), np.full(10_000, 0.5)):
        require_equal(ours(x), in_torch(x))
        peers = {"PyTorch": lambda x=x: in_torch(x)}
        yield race(f"`grad`, filling {len(x):,} entries", lambda x=x: ours(x), peers, rounds=2)


def higher_rows(n):
    x, v = np.random.default_rng(0).normal(size=(2, n))
    as_torch, functional = torch.tensor(x), torch.autograd.functional

    def residuals(xp):
        return lambda x: xp.sin(x[1:] * x[:-1]) / (1 + xp.sum(x**2))

    def scalar(xp):
        return lambda x: rosenbrock(xp, x)

    jobs = {
        "jacobian": (
            lambda: ag.jacobian(residuals(np))(x),
            lambda: autograd.jacobian(residuals(anp))(x),
            lambda: functional.jacobian(residuals(torch), as_torch, vectorize=True),
        ),
        "hessian": (
            lambda: ag.hessian(scalar(np))(x),
            lambda: autograd.hessian(scalar(anp))(x),
            lambda: functional.hessian(scalar(torch), as_torch, vectorize=True),
        ),
        "hvp": (
            lambda: ag.hvp(scalar(np), x, v),
            lambda: autograd.hessian_vector_product(scalar(anp))(x, v),
            lambda: functional.vhp(scalar(torch), as_torch, torch.tensor(v))[1],
        ),
    }
    for name, (ours, hips, in_torch) in jobs.items():
        require_equal(ours(), hips(), in_torch())
        yield race(f"`{name}`, {n} inputs", ours, {"HIPS autograd": hips})
        yield race(f"`{name}`, {n} inputs", ours, {"PyTorch": in_torch})


def rows():
    eager, compiled = [], []
    for case in cases():
        found = list(gradient_rows(*case))
        eager.append(found[0])
        compiled.append(found[1])
        yield from found
    for name, found, target in (("`grad`", eager, 2.5), ("`jit(grad)`", compiled, 2)):
        ours, theirs = (
            statistics.geometric_mean(times)
            for times in zip(*((r.ours, r.theirs) for r in found), strict=True)
        )
        yield Row(f"**{name}, geometric mean**", ours, found[0].peer, theirs, target)
    for n in (10, 300):
        yield from higher_rows(n)
    yield from memory_rows()
    yield from filling_rows()
