"""Runs the body of a loop, compiled, for all its steps."""

import time

import numpy as np

from ..core.op import Array
from ..trace import Program
from . import source
from .backends import build

SECONDS_PER_BURST = 0.05  # native code returns to Python this often, so that Ctrl-C can stop it

Arrays = list[np.ndarray]


class Repeater:
    """`body` takes the state, a row of each of the xs and the fixed inputs. See `Loop`."""

    def __init__(self, body: Program, state: int, xs: int, backend: str) -> None:
        self.body, self.burst, self.run, self.native = body, 1, build(body, backend), None
        if getattr(self.run, "is_native", False):
            from .native import NativeScan

            self.native = NativeScan(self.run, state, xs)  # type: ignore[arg-type]

    @np.errstate(all="ignore")  # each step does so too, but Ctrl-C could come before it is undone
    def __call__(
        self, state: Arrays, xs: Arrays, fixed: list[Array], ys: Arrays, length: int
    ) -> tuple[Arrays, int]:
        """Fills the `ys`. Gives the state after the steps that succeeded, and their number."""
        done = 0
        if self.native:
            xs, fixed = [*map(np.ascontiguousarray, xs)], [np.asarray(x, order="C") for x in fixed]
        while done < length:
            if self.native:
                burst, started = min(self.burst, length - done), time.perf_counter()
                xs_left, ys_left = [x[done:] for x in xs], [y[done:] for y in ys]
                state, count = self.native(state, xs_left, fixed, ys_left, burst)
                done += count
                if count == burst:
                    seconds = time.perf_counter() - started + 1e-6
                    self.burst = 1 + int(burst * SECONDS_PER_BURST / seconds)
                    continue
            inputs = self.body.as_inputs([*state, *[x[done] for x in xs], *fixed])
            outputs = None if self.native else self.run(inputs)
            if outputs is None:  # native code may also stop at the sine of a huge angle
                outputs = self.body.derived("numpy", lambda: source.build(self.body))(inputs)
            if outputs is None:
                break
            for stacked, y in zip(ys, outputs[len(state) :], strict=True):
                stacked[done] = y
            state, done = [np.asarray(x, order="C") for x in outputs[: len(state)]], done + 1
        return state, done
