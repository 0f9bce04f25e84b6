"""Runs the body of a loop, compiled, for all its steps."""

import time
from collections.abc import Callable

import numpy as np

from ..core.op import Array
from ..trace import Program
from . import source
from .backends import build

SECONDS_PER_BURST = 0.05  # native code returns to Python this often, so that Ctrl-C can stop it

Arrays = list[np.ndarray]


class Repeater:
    """`body` takes the state, a row of each of the xs and the fixed inputs. See `Loop`."""

    def __init__(self, body: Program, backend: str) -> None:
        self.body, self.burst = body, 1
        runner = build(body, backend) if backend == "native" else None
        self.repeat_natively: Callable | None = getattr(runner, "repeat", None)
        self.native_body = runner if self.repeat_natively else None

    @np.errstate(all="ignore")  # each step does so too, but Ctrl-C could come before it is undone
    def __call__(
        self, state: Arrays, xs: Arrays, fixed: list[Array], ys: Arrays, length: int
    ) -> tuple[Arrays, int]:
        """Fills the `ys`. Gives the state after the steps that succeeded, and their number."""
        done = 0
        if self.repeat_natively:
            xs, fixed = [*map(np.ascontiguousarray, xs)], [np.asarray(x, order="C") for x in fixed]
        while done < length:
            if self.repeat_natively:
                burst, started = min(self.burst, length - done), time.perf_counter()
                xs_left = [x[done:] for x in xs] if done else xs
                ys_left = [y[done:] for y in ys] if done else ys
                state, count = self.repeat_natively(state, xs_left, fixed, ys_left, burst)
                done += count
                if count == burst:
                    seconds = time.perf_counter() - started + 1e-6
                    self.burst = 1 + int(burst * SECONDS_PER_BURST / seconds)
                    continue
            # Native code may also stop at what NumPy can do, such as the sine of a huge angle.
            run = self.body.derived("numpy", lambda: source.build(self.body))
            outputs = run(self.body.as_inputs([*state, *[x[done] for x in xs], *fixed]))
            if outputs is None:
                break
            for stacked, y in zip(ys, outputs[len(state) :], strict=True):
                stacked[done] = y
            state, done = [np.asarray(x, order="C") for x in outputs[: len(state)]], done + 1
        return state, done
