"""The op behind `scan`: a Program, repeated. Its rule is a second loop, which runs backwards."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays.dispatch import is_live
from ..arrays.operators import ArrayLike, Function
from ..arrays.values import concrete
from ..compile.repeat import Repeater
from ..core.op import Array, current_watcher, set_to, watcher
from ..ops.joint import Cotangents, JointOp, Results
from ..trace import Program
from ..trace.program import NUMBERS, GuardFailed
from ..trace.tracing import current_trace, trace_pure, tracers_in
from .derivatives import gradients_within_rule


class StepFailed(GuardFailed):
    def __init__(self, number: int, state: list[Array]) -> None:
        super().__init__(f"the compiled loop does not hold in step {number}")
        self.number, self.state = number, state  # the state that this step started from


@dataclass(frozen=True)
class Loop(JointOp):
    """`body` takes the state, one row of each of the xs, and the fixed inputs. It gives the new
    state, and one row of each of the ys. The Loop takes and gives the same, with all the rows."""

    body: Program
    state_count: int
    xs_count: int
    length: int
    is_reversed: bool
    backend: str
    saves_states: bool = False  # the last ys are the states that the steps started from

    __name__ = "scan"
    is_own = property(lambda self: self.body.has_own_ops())  # type: ignore[assignment]

    def split(self, items: Sequence[Array]) -> tuple[list[Array], list[Array], list[Array]]:
        """The state, the xs and the fixed inputs."""
        first, second = self.state_count, self.state_count + self.xs_count
        return list(items[:first]), list(items[first:second]), list(items[second:])

    def examples(self, args: Sequence[Array]) -> list[Array]:
        """Inputs for one step."""
        state, xs, fixed = self.split(list(map(concrete, args)))
        return state + [x[-1 if self.is_reversed else 0] for x in xs] + fixed

    def affected(self, positions: Sequence[int], for_gradients: bool) -> list[bool]:
        """Which results depend on the inputs at these positions, after any number of steps."""
        sources = set(positions)
        while True:
            reached = self.body.depending_on([self.body.inputs[k] for k in sources], for_gradients)
            outputs = [out in reached for out in self.body.outputs]
            state = [k in sources or outputs[k] for k in range(self.state_count)]
            if sources.issuperset(np.flatnonzero(state)):
                return state + outputs[self.state_count :]
            sources.update(k for k, is_affected in enumerate(state) if is_affected)

    def differentiable_results(self, results: Results, argnums: list[int]) -> list[bool]:
        return self.body.derived(("live", *argnums), lambda: self.affected(argnums, True))

    def __call__(self, *args: Array) -> tuple:
        if not (current_watcher() or any([isinstance(arg, ArrayLike) for arg in args])):
            return tuple(self.run(args))  # as from compiled code, where microseconds count
        if self.saves_states or not any(map(is_live, args)):
            return super().__call__(*args)
        body, count = self.body, self.state_count
        saving = body.derived(
            "saving",
            lambda: Program(
                body.inputs, body.steps, body.outputs + body.inputs[:count], body.guards
            ),
        )
        return replace(self, body=saving, saves_states=True)(*args)[: len(body.outputs)]

    def forward(self, *values: Array) -> Sequence[Array]:
        if (trace := current_trace()) and (tracers_in(values) or self.is_own):
            arrays = [np.asarray(x) if type(x) in NUMBERS else x for x in values]
            return trace.record(self, tuple(arrays))
        with set_to(watcher, None):
            return self.run(values)

    def run(self, values: Sequence[Array]) -> list[Array]:
        state, xs, fixed = self.split(values)
        ys = [np.empty((self.length, *y.shape), y.dtype) for y in self.body.outputs[len(state) :]]
        pairs = zip(state, self.body.inputs, strict=False)
        state = [np.array(value, variable.dtype, order="C") for value, variable in pairs]
        if self.length:
            key = self.state_count, self.xs_count, self.backend
            repeat = self.body.derived(key, lambda: Repeater(self.opened(values), *key))
            xs = [x[::-1] for x in xs] if self.is_reversed else xs
            state, done = repeat(state, xs, fixed, ys, self.length)
            if done < self.length:
                raise StepFailed(self.length - 1 - done if self.is_reversed else done, state)
        return [value[()] for value in state] + ([y[::-1] for y in ys] if self.is_reversed else ys)

    @property
    def native_body(self) -> object:
        """The compiled body, once the loop has run. An outer native program can call it."""
        repeat = self.body.made((self.state_count, self.xs_count, self.backend))
        return getattr(repeat, "native", None)

    def opened(self, args: Sequence[Array]) -> Program:
        """The body with its ops opened up into NumPy calls, for the compiler."""
        return self.body.derived(
            "opened",
            lambda: trace_pure(self.body, self.body.as_inputs(self.examples(args)), False)[0],
        )

    def gradients(
        self, cotangents: Cotangents, results: list[Array], args: tuple, argnums: list[int]
    ) -> dict[int, Array]:
        """Each step of the backward loop repeats a forward step from its saved state, and pulls
        the gradient back through it. Its state is the gradient of ours, and of the fixed inputs."""
        count, first_fixed = self.state_count, self.state_count + self.xs_count
        if not self.length:
            return {k: cotangents[k] if k < count else None for k in argnums}
        is_live_result = self.differentiable_results(Results(results), argnums)
        of_state = [k for k in range(count) if is_live_result[k]]
        of_xs = [k for k in argnums if count <= k < first_fixed]
        of_fixed = [k for k in argnums if k >= first_fixed]
        of_ys = [k for k in range(count, len(results)) if cotangents[k] is not None]
        # A careful walk has a mask beside each gradient, which travels in the same way.
        reaching = cotangents.reaching or {}
        masked_state, masked_ys, masked_xs = (of_state, of_ys, of_xs) if reaching else ([], [], [])

        def step(*values: Array) -> list[Array]:
            rest = iter(values)
            carried, sums, masks, ys, y_masks = (
                dict(zip(numbers, rest, strict=False))
                for numbers in (of_state, of_fixed, masked_state, of_ys, masked_ys)
            )
            body = functools.partial(self.body, checks_guards=False)
            found, reached = gradients_within_rule(
                body, list(rest), of_state + of_fixed + of_xs, carried | ys, masks | y_masks
            )
            state = [found[k] for k in of_state] + [sums[k] + found[k] for k in of_fixed]
            state += [reached[k] for k in masked_state]
            return state + [found[k] for k in of_xs] + [reached[k] for k in masked_xs]

        def zeros(k: int, dtype: type | None = None) -> Array:
            return np.zeros(self.body.inputs[k].shape, dtype or self.body.inputs[k].dtype)

        state = [zeros(k) if cotangents[k] is None else cotangents[k] for k in of_state]
        state += [*map(zeros, of_fixed), *[reaching.get(k, zeros(k, bool)) for k in masked_state]]
        xs = [cotangents[k] for k in of_ys] + [reaching[k] for k in masked_ys]
        xs += [*results[len(results) - count :], *args[count:first_fixed]]
        key = "backward", tuple(argnums), tuple(of_ys), bool(reaching)
        found = self.derived_loop(key, step, state, xs, args[first_fixed:], not self.is_reversed)
        rest = iter(found)
        gradients = dict(zip(of_state + of_fixed, rest, strict=False))
        cotangents.reached = dict(zip(masked_state, rest, strict=False))
        gradients |= zip(of_xs, rest, strict=False)
        cotangents.reached |= zip(masked_xs, rest, strict=False)
        return gradients

    def first_failure(self, results: Results) -> str:
        ys = [np.asarray(concrete(y)) for y in results[self.state_count :]]
        failed = [n for y in ys for n in np.nonzero(~np.isfinite(y))[0]]
        first = (max if self.is_reversed else min)(failed, default=None)
        return "" if first is None else f", which is no longer finite in step {first}"

    def derived_loop(
        self, key: tuple, step: Function, state: list, xs: list, fixed: Sequence, is_reversed: bool
    ) -> Sequence[Array]:
        """Run a loop as long as this one, such as its gradient. Its trace is kept under `key`."""
        loop = Loop(self.body, len(state), len(xs), self.length, is_reversed, self.backend)
        args = [*state, *xs, *fixed]

        def traced() -> Program | None:
            try:
                return trace_pure(step, loop.examples(args), keeps_ops_whole=True)[0]
            except TypeError:  # a user's rule needs real arrays
                return None

        if body := self.body.derived(key, traced):
            return replace(loop, body=body)(*args)
        rows, order = [], -1 if is_reversed else 1
        for number in range(self.length)[::order]:
            outputs = step(*state, *[x[number] for x in xs], *fixed)
            rows.append(outputs[len(state) :])
            state = outputs[: len(state)]
        return [*state, *map(np.stack, zip(*rows[::order], strict=True))]
