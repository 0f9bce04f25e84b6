"""Formulas and pictures at ten times their usual size, against ten times the usual time."""

import numpy as np

import autograd_mini as ag
import nn

from .timing import race


def recurrence(W, h, xs):
    for x in xs:
        h = np.tanh(W @ h + x)
    return h @ h


def subjects(scale):
    """What `draw` and `derive` are given."""
    random = np.random.default_rng(0)
    net = nn.mlp([3] * (1 + 4 * scale), l2=0.1, seed=0)
    return {
        "4 and 40 layers": (net.cost(random.random((3, 1)), np.eye(3)[:, :1]),),
        "a loop of 10 and 100 rounds": (
            recurrence, random.random((2, 2)), np.ones(2), random.random((10 * scale, 2)),
        ),
    }  # fmt: skip


def rows():
    def drawn(*args):
        return ag.draw(*args, max_nodes=10_000)

    jobs = {
        "`derive`": lambda *args: str(ag.derive(*args)),
        "`derive` with numbers": lambda *args: str(ag.derive(*args, numbers=True)),
        "`draw` to SVG, every box": lambda *args: drawn(*args).render(),
        "`steps()` and its last frame": lambda *args: drawn(*args).steps()[-1].render(),
        "The step-by-step page": lambda *args: drawn(*args).render("html"),
    }
    small, large = subjects(1), subjects(10)
    for job, run in jobs.items():
        for name in small:
            usual = {
                "the small one, 10 times": lambda r=run, a=small[name]: [r(*a) for _ in range(10)]
            }
            yield race(f"{job}, {name}", lambda r=run, a=large[name]: r(*a), usual, 0.7, rounds=2)
