"""Runs a program: stretches of native kernels, with NumPy calls between them where needed."""

import itertools
from typing import Any

import numpy as np

from ...trace import Node, Program
from ...trace.program import substitute
from . import loops, products
from .lower import Lowering
from .machine import NextStep, compiled, driver
from .schedule import ALIGNMENT, Loop, allocate, schedule
from .tasks import Call, View


def suits(program: Program) -> bool:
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
        self.driver = driver()
        self.code = compiled([kernel for kernel, _ in described if type(kernel) is not Call])
        self.stretches: list[Any] = []
        self.words: list[np.ndarray] = []
        for is_call, group in itertools.groupby(described, lambda pair: type(pair[0]) is Call):
            if is_call:
                self.stretches += [call for call, _ in group]
                continue
            words = [len(own) + 1, 1]
            for kernel, views in group:
                words += [self.code[kernel][0], *itertools.chain(*map(_place, views))]
            self.words.append(np.array([*words, 0], np.int64))
            self.stretches.append(self.words[-1].ctypes.data)
        self.can_repeat = len(self.stretches) == len(self.words) == 1

    def __call__(self, inputs: list[Any]) -> list[np.ndarray] | None:
        outputs = list(itertools.starmap(np.empty, self.outputs))
        arena = self._arena()
        arrays = [*map(np.ascontiguousarray, inputs), *outputs, *self.constants, arena]
        try:
            for stretch in self.stretches:
                if not (
                    self.driver(arrays, stretch) if type(stretch) is int else _call(stretch, arrays)
                ):
                    return None
            return outputs
        finally:
            self.spare_arenas.append(arena)

    def repeat(
        self, state: list[Any], xs: list[Any], fixed: list[Any], ys: list[Any], count: int
    ) -> tuple[list[Any], int]:
        """Scan `count` steps, overwriting `state`. Returns the state, and how many steps passed."""
        inputs, spare = (
            [*state, *xs, *map(np.ascontiguousarray, fixed)],
            list(map(np.empty_like, state)),
        )
        kernel = NextStep(len(state), len(xs) + len(ys))
        code = compiled([kernel])
        words = [code[kernel][0]]
        for slot in range(len(state)):
            words += [slot, len(inputs) + slot]
        for slot, rows in [*enumerate(xs, len(state)), *enumerate(ys, len(inputs) + len(state))]:
            words += [slot, rows[:1].nbytes]
        program = np.concatenate([self.words[0][:-1], words, [0]])
        program[1] = count
        arena = self._arena()
        done = self.driver([*inputs, *spare, *ys, *self.constants, arena], program.ctypes.data)
        self.spare_arenas.append(arena)
        return spare if done % 2 else state, done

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


def _place(view: View) -> tuple[Any, int]:
    buffer = view.buffer
    return buffer.slot, buffer.start + view.offset * buffer.dtype.itemsize


@np.errstate(all="ignore")
def _call(call: Call, arrays: list[np.ndarray]) -> bool:
    node = call.node

    def array_of(view: View) -> np.ndarray:
        buffer: Any = view.buffer
        return view.over(arrays[buffer.slot], buffer.dtype, buffer.start)

    def value_of(item: Any) -> Any:
        if type(item) is not Node:
            return item
        value = array_of(next(sources))
        return value.item() if item.is_number else value if item.shape else value[()]

    sources, targets = iter(call.sources), list(map(array_of, call.targets))
    try:
        args, options = substitute((node.args, node.options), value_of)
        if isinstance(node.function, np.ufunc):
            node.function(*args, *targets, **options)
            return True
        results = node.function(*args, **options)
        for target, result in zip(targets, results if node.shape is None else [results], strict=True):
            if np.shape(result) != target.shape:
                return False
            np.copyto(target, result, casting="no")
    except Exception:  # the original function will raise it again, in its own words
        return False
    return True
