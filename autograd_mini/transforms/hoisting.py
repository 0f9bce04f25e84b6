"""What does not depend on a loop's state is computed before the loop, for all steps at once.

That matters most on the way back: the gradient of `table[x]` or `U @ x` is then one op, where the
loop would add up a whole table or matrix at every step.
"""

import math
from dataclasses import replace

from ..core.op import Array
from ..ops.joint import JointOp
from ..trace import Program, Variable
from .batching import Batch, batched_values, run_batched
from .loop import Loop

MOST_GROWTH = 8  # what is hoisted may take this many times the memory of the state and the xs


def run_hoisted(loop: Loop, args: list[Array]) -> tuple:
    """The results of `loop(*args)`, with the work that needs no state done first."""
    parts = loop.body.derived("hoisted", lambda: _split(loop))
    if parts is None or not loop.length:
        return loop(*args)
    before, body, xs_count = parts
    state, xs, fixed = loop.split(args)
    given = before.as_inputs([*map(Batch, xs), *fixed], skipped=[True] * len(xs))
    results = run_batched(before, given, loop.length)
    xs = [batched_values(x, loop.length) for x in results[:xs_count]]
    return replace(loop, body=body, xs_count=xs_count)(*state, *xs, *results[xs_count:])


def _split(loop: Loop) -> tuple[Program, Program, int] | None:
    """The program to run before, the body that is left, and how many of its inputs are xs."""
    body = loop.body
    state, xs, fixed = loop.split(body.inputs)
    most = MOST_GROWTH * sum(map(_size, state + xs))
    by_row = body.depending_on(xs, for_gradients=False)
    staying = [
        step
        for step in body.steps
        if step.shape is None
        or step.shape_may_vary()
        or isinstance(step.function, JointOp)
        or (step in by_row and (step.is_number or _size(step) > most))
    ]
    inside = body.depending_on(state + staying, for_gradients=False)
    moved = [step for step in body.steps if step not in inside]
    if not any(step in by_row for step in moved):
        return None
    steps = [step for step in body.steps if step in inside]
    used = Program([], steps, body.outputs, body.guards).used()
    passed = [v for v in used if v not in inside and v.constant is None]
    rows, shared = [v for v in passed if v in by_row], [v for v in passed if v not in by_row]
    if sum(map(_size, rows)) > most:
        return None
    before = Program.needed_for(xs + fixed, moved, rows + shared, [])
    return before, Program(state + rows + shared, steps, body.outputs, body.guards), len(rows)


def _size(variable: Variable) -> int:
    return math.prod(variable.shape)
