"""Runs a program: stretches of native kernels, with NumPy calls between them where needed."""

import functools
import itertools
from typing import Any

import numpy as np

from ...trace import Program
from . import loops, products
from .calls import NumPyCall
from .lower import Lowering
from .machine import NextStep, compiled, driver
from .schedule import ALIGNMENT, Loop, allocate, schedule
from .tasks import Call, View

LARGEST_KEPT_ARENA = 2**27  # bytes; a cached program must not hold on to more between calls


def is_supported(program: Program) -> bool:
    """Whether all arrays hold plain numbers."""
    nodes = (*program.inputs, *program.steps, *program.constants())
    return all(node.shape is None or node.dtype.kind in "biufc" for node in nodes)


class NativeProgram:
    """Called with the program's inputs, it gives the outputs, or None if a check failed.

    The native code gets one list of arrays: inputs, outputs, constants, and the arena.
    """

    def __init__(self, program: Program) -> None:
        lowering = Lowering(program)
        stages = schedule(lowering.tasks, lowering.outputs, lowering.guards)
        self.outputs = [(node.shape, node.dtype) for node in program.outputs]
        self.constants = [value for _, value in lowering.constants.values()]
        own = [lowering.views[node] for node in program.inputs] + lowering.outputs
        own += [view for view, _ in lowering.constants.values()]
        for slot, view in enumerate(own):
            view.buffer.slot = slot

        described = list(map(_describe, stages))
        self.arena_size = allocate([[v.buffer for v in views] for _, views in described], len(own))
        self.spare_arenas: list[np.ndarray] = []  # each thread takes one for the time of its call
        self.code = compiled([kernel for kernel, _ in described if type(kernel) is not Call])
        self.words: list[np.ndarray] = []
        self.stretches: list[Any] = []  # each takes the list of arrays, and says if it succeeded
        for is_call, group in itertools.groupby(described, lambda pair: type(pair[0]) is Call):
            if is_call:
                self.stretches += [NumPyCall(call) for call, _ in group]
                continue
            words = [len(own) + 1, 1]
            for kernel, views in group:
                words += [self.code[kernel][0], *itertools.chain(*map(View.place, views))]
            self.words.append(np.array([*words, 0], np.int64))
            self.stretches.append(functools.partial(driver(), self.words[-1].ctypes.data))

    def __call__(self, inputs: list[Any]) -> list[np.ndarray] | None:
        outputs, arena = [*itertools.starmap(np.empty, self.outputs)], self._arena()
        arrays = [*map(np.ascontiguousarray, inputs), *outputs, *self.constants, arena]
        for stretch in self.stretches:
            if not stretch(arrays):
                return None
        self._keep(arena)
        return outputs

    def repeat(
        self, state: list[Any], xs: list[Any], fixed: list[Any], ys: list[Any], count: int
    ) -> tuple[list[Any], int]:
        """Scan up to `count` steps, overwriting `state`. Returns the state after those that
        passed, and their number."""
        spare, first_output = list(map(np.empty_like, state)), len(state) + len(xs) + len(fixed)
        swaps = [(slot, first_output + slot) for slot in range(len(state))]
        rows = [*enumerate(xs, len(state)), *enumerate(ys, first_output + len(state))]
        arena = self._arena()
        arrays = [*state, *xs, *fixed, *spare, *ys, *self.constants, arena]
        is_all_native = len(self.stretches) == len(self.words) == 1
        done = (self._natively if is_all_native else self._in_python)(arrays, swaps, rows, count)
        self._keep(arena)
        return spare if done % 2 else state, done

    def _natively(self, arrays: list[Any], swaps: list[Any], rows: list[Any], count: int) -> int:
        kernel = NextStep(len(swaps), len(rows))
        code = compiled([kernel])
        advances = [(slot, array[:1].nbytes) for slot, array in rows]
        last = [code[kernel][0], *itertools.chain(*swaps, *advances), 0]
        words = np.concatenate([self.words[0][:-1], last])
        words[1] = count
        return driver()(words.ctypes.data, arrays)

    def _in_python(self, arrays: list[Any], swaps: list[Any], rows: list[Any], count: int) -> int:
        for number in range(count):
            for slot, array in rows:
                arrays[slot] = array[number : number + 1]
            if not all(stretch(arrays) for stretch in self.stretches):
                return number
            for a, b in swaps:
                arrays[a], arrays[b] = arrays[b], arrays[a]
        return count

    def _keep(self, arena: np.ndarray) -> None:
        if self.arena_size <= LARGEST_KEPT_ARENA:
            self.spare_arenas.append(arena)

    def _arena(self) -> np.ndarray:
        try:
            return self.spare_arenas.pop()
        except IndexError:
            memory = np.empty(self.arena_size + ALIGNMENT, np.uint8)
            return memory[-memory.ctypes.data % ALIGNMENT :]


def _describe(stage: Any) -> tuple[Any, list[View]]:
    if type(stage) is Call:
        return stage, [*stage.sources, *stage.targets]
    return (loops if type(stage) is Loop else products).describe(stage)
