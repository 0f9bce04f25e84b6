"""Fair timing: equal results first, then the best of interleaved rounds."""

import time
from typing import NamedTuple

import numpy as np

from autograd_mini.arrays.tree import flatten

ROUNDS, SECONDS_PER_ROUND = 5, 0.06


class Row(NamedTuple):
    job: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None
    unit: str = "s"

    @property
    def ratio(self):
        return self.theirs / self.ours

    def amount(self, value):
        if self.unit != "s":
            return f"{value:.3g} {self.unit}".strip()
        scale, unit = next(
            (s, u) for s, u in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if value >= s or u == "µs"
        )
        return f"{value / scale:.3g} {unit}".replace("1e+03", "1000")

    def __str__(self):
        target = (
            ""
            if self.target is None
            else f"{self.target:.2g}" + " **missed**" * (self.ratio < self.target)
        )
        cells = self.job, self.amount(self.ours), self.peer, self.amount(self.theirs)
        return f"| {' | '.join(cells)} | {self.ratio:.{2 if self.ratio < 10 else 0}f} | {target} |"


def seconds(f, calls=1):
    started = time.perf_counter()
    for _ in range(calls):
        f()
    return (time.perf_counter() - started) / calls


def best_times(contenders, rounds=ROUNDS):
    """Seconds per call of each function in a dict."""
    calls = {
        name: 1 + int(SECONDS_PER_ROUND / min(seconds(f), seconds(f)))
        for name, f in contenders.items()
    }
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(rounds):
        for name, f in contenders.items():
            time.sleep(0.12)  # lets the worker threads of the last contender stop spinning
            best[name] = min(best[name], seconds(f, calls[name]))
    return best


def race(job, ours, peers, target=None, steps=1, rounds=ROUNDS):
    """Ours against the fastest of the peers, for one of the `steps` that each call makes."""
    times = best_times({"ours": ours, **peers}, rounds)
    peer = min(peers, key=times.get)
    return Row(job, times["ours"] / steps, peer, times[peer] / steps, target)


def require_equal(ours, *others):
    for other in others:
        for a, b in zip(flatten(ours)[0], flatten(other)[0], strict=True):
            a, b = np.asarray(a), np.asarray(b)
            tolerance = 2e-3 if np.float32 in (a.dtype, b.dtype) else 1e-8
            np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max())


def configured_jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax
