"""A scan as one kernel, which runs the kernels of its body in turn for each step."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .driver import RUN_KERNELS
from .ir import Code
from .launch import Launch, Listed
from .tasks import Call, View

if TYPE_CHECKING:
    from ...transforms.loop import Loop
    from .run import NativeProgram

MOST_WORK = 20_000_000  # a longer scan repays going through Python, where Ctrl-C can stop it


class Repeat(NamedTuple):
    """The kernel. Its arrays are the body's, and a second buffer for each part of the state.

    Its words are those arrays, the plain addresses of the `constants` among them, how far each of
    the `rows` advances, the body's kernels, the number of steps, and the step that it has reached.
    """

    arrays: int
    constants: range
    state: int
    first_output: int
    rows: tuple[int, ...]

    def write(self, code: Code) -> None:
        bases = code.allocate("ptr", self.arrays)
        slots = [code.address(bases, "ptr", k) for k in range(self.arrays)]

        def put(k: int, pointer: str) -> None:
            code.lines.append(f"store ptr {pointer}, ptr {slots[k]}")

        def get(k: int) -> str:
            return code.value(f"load ptr, ptr {slots[k]}")

        def plain_address() -> str:
            return code.value(f"inttoptr i64 {code.word()} to ptr")

        for k in range(self.arrays):
            if k not in self.constants:
                put(k, code.pointer())
        for k in self.constants:
            put(k, plain_address())
        advances = {k: code.word() for k in self.rows}
        kernels, length, progress = plain_address(), code.word(), code.next_word()
        code.declarations["kernels"] = RUN_KERNELS
        with code.loop(0, length) as number:
            code.lines.append(f"store i64 {number}, ptr {progress}")
            passed = code.value(f"call i8 @kernels(ptr {bases}, ptr {kernels})")
            code.fail_if(code.assemble([passed], "i8").equals(0))
            code.check()
            for k in range(self.state):
                output, spare = self.first_output + k, self.arrays - self.state + k
                new, free = get(output), get(spare)
                for slot, pointer in ((k, new), (spare, new), (output, free)):
                    put(slot, pointer)
            for k, advance in advances.items():
                put(k, code.address(get(k), "i8", advance))


def launch(call: Call, loop: Loop, body: NativeProgram) -> Launch | None:
    """None if Python is to run this scan."""
    count, kinds = loop.state_count, [variable.dtype for variable in loop.body.inputs]
    launches = [step for step in body.steps if isinstance(step, Launch)]
    work = sum(math.prod(step.space.sizes) for step in launches)
    if not (len(launches) == len(body.steps) and 0 < loop.length * work <= MOST_WORK):
        return None
    updates_in_place = any(slot < count for slot in body.carried)  # which only `repeat` does
    if updates_in_place or [view.dtype for view in call.sources] != kinds:
        return None

    finals = call.targets[:count]
    others = [View.new(view.shape, view.dtype) for view in finals]
    first, second = (finals, others) if loop.length % 2 else (others, finals)
    places = [*call.sources, *first, *call.targets[count:]]
    rows = (*range(count, count + loop.xs_count), *range(len(kinds) + count, len(places)))
    for k in rows:
        places[k] = places[k].sliced(slice(None, None, -1 if loop.is_reversed else 1))
    advances = [places[k].strides[0] * places[k].dtype.itemsize for k in rows]
    constants = range(len(places), len(places) + len(body.constants))
    places += [View.new((body.arena_size,), np.dtype(np.uint8)), *second]
    kernel = Repeat(len(places) + len(constants), constants, count, len(kinds), rows)
    words = [*(array.ctypes.data for array in body.constants), *advances]
    words += [body.plan.words[0][1:].ctypes.data, loop.length, 0]
    return Launch(kernel, Listed((loop.length, work), places, words, owner=body))
