"""A scan as one kernel, which runs the kernels of its body in turn for each step."""

import math
from typing import NamedTuple

import numpy as np

from . import loops, machine
from .driver import RUN_KERNELS, driver
from .ir import Code
from .launch import Launch, Listed
from .run import Arrays, NativeProgram
from .schedule import Loop
from .tasks import Call, Sink, View, squeezed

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


class NativeScan:
    """The `body` takes `state` arrays, a row of each of the `xs`, and then the fixed inputs."""

    def __init__(self, body: NativeProgram, state: int, xs: int) -> None:
        self.body, self.state, self.first_output = body, state, len(body.inputs)
        self.first_constant = self.first_output + len(body.outputs)
        self.rows = (
            *range(state, state + xs),
            *range(self.first_output + state, self.first_constant),
        )
        self.in_place = [slot for slot in body.carried if slot < state]
        skipped = {id(step) for slot in self.in_place for step in body.carried[slot]}
        self.steps = [step for step in body.steps if id(step) not in skipped]
        self.kernels = np.array(body.words(self.steps), np.int64)

    def __call__(
        self, state: Arrays, xs: Arrays, fixed: Arrays, ys: Arrays, count: int
    ) -> tuple[Arrays, int]:
        """Make up to `count` steps, overwriting `state`. All arrays are C-contiguous.

        Returns the state after the steps that passed, and their number.
        """
        if not count:
            return state, 0
        # A step that fails may have spoilt what it updates in place. Then we start again.
        old = [array.copy() for array in state] if self.in_place else state
        new = [a if slot in self.in_place else np.empty_like(a) for slot, a in enumerate(old)]
        arena = self.body.begin()
        arrays = [*old, *xs, *fixed, *new, *ys, *self.body.constants, arena, *old]
        kernel = Repeat(len(arrays), range(0), self.state, self.first_output, self.rows)
        function = machine.compiled([kernel])[kernel]
        addresses = [word for slot in range(len(arrays)) for word in (slot, 0)]
        advances = [arrays[slot][:1].nbytes for slot in self.rows]
        own = [*addresses, *advances, self.kernels.ctypes.data, count, 0]
        words = np.array([len(arrays), function.address, *own, 0], np.int64)
        done = count if driver(words)(arrays) else int(words[-2])
        self.body.spare_arenas.append(arena)
        if self.in_place and done < count:
            return self(state, xs, fixed, ys, done)
        return new if done % 2 else old, done

    def launches(self, call: Call, length: int, is_reversed: bool) -> list[Launch]:
        """The scan as steps of an outer program; none if Python is to run it."""
        body, finals = self.body, call.targets[: self.state]
        work = sum(math.prod(step.space.sizes) for step in self.steps if isinstance(step, Launch))
        has_other_types = [view.dtype for view in call.sources] != body.inputs
        if has_other_types or not 0 < length * work <= MOST_WORK:
            return []
        others = [View.new(view.shape, view.dtype) for view in finals]
        sources, copies = list(call.sources), list[Launch]()
        for k in self.in_place:
            copying = Loop(squeezed(finals[k].shape), [Sink("store", finals[k], [sources[k]])])
            copies += loops.launches(copying)
            sources[k] = others[k] = finals[k]
        first, second = (finals, others) if length % 2 else (others, finals)
        places = [*sources, *first, *call.targets[self.state :]]
        for k in self.rows:
            places[k] = places[k].sliced(slice(None, None, -1 if is_reversed else 1))
        places += [View.new((body.arena_size,), np.dtype(np.uint8)), *second]
        words = [array.ctypes.data for array in body.constants]
        constants = range(self.first_constant, self.first_constant + len(words))
        kernel = Repeat(
            len(places) + len(words), constants, self.state, self.first_output, self.rows
        )
        words += [places[k].strides[0] * places[k].dtype.itemsize for k in self.rows]
        words += [self.kernels.ctypes.data, length, 0]
        return [*copies, Launch(kernel, Listed((length, work), places, words, owner=self))]
