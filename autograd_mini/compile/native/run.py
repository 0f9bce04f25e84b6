"""Runs a program: stretches of native kernels, with NumPy calls between them where needed."""

import itertools
import sys
import weakref
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...trace import Program
from . import borrowed, loops, machine, nested, products
from .calls import NumPyCall
from .driver import Stretch, driver
from .launch import Launch
from .lower import Lowering
from .maths import ROUNDING
from .schedule import ALIGNMENT, Loop, Stage, allocate, needless_copies, schedule
from .tasks import Buffer, Call
from .threads import YIELD, team
from .unroll import is_worth_unrolling, unrolled

LARGEST_KEPT_ARENA = 2**27  # bytes; a cached program must not hold on to more between calls
# C functions that any program may call. On Windows, `__chkstk` makes room for a large stack frame.
ALWAYS_NEEDED = [name + f for name in ("fma", *ROUNDING) for f in ("", "f")]
ALWAYS_NEEDED += ["memcpy", "memset", YIELD]
ALWAYS_NEEDED += ["__chkstk"] if sys.platform == "win32" else []

Arrays = list[np.ndarray]

# Programs of about one size share their working memory. Each run takes an arena, and puts it back.
_spare_arenas = weakref.WeakValueDictionary[int, deque[np.ndarray]]()


def is_supported(program: Program) -> bool:
    """Whether all arrays hold plain numbers, and this llvmlite can run our code."""
    nodes = (*program.inputs, *program.steps, *program.constants())
    has_numbers = all(node.shape is None or node.dtype.kind in "biufc" for node in nodes)
    return has_numbers and machine.IS_RECENT and all(map(machine.can_call, ALWAYS_NEEDED))


class Plan(NamedTuple):
    stretches: list[Stretch]
    words: Arrays  # of each native stretch


class NativeProgram:
    """Called with the program's inputs, it gives the outputs, or None if a check failed.

    The native code gets one list of arrays: inputs, outputs, constants, and the arena.
    """

    def __init__(self, program: Program) -> None:
        lowering = Lowering(program)
        stages = schedule(lowering.tasks, lowering.outputs, lowering.guards)
        if is_worth_unrolling(lowering.tasks, len(stages)):
            stages = [unrolled(lowering.tasks, lowering.outputs, lowering.guards)]
        self.outputs = [(node.shape, node.dtype) for node in program.outputs]
        self.constants = [value for _, value in lowering.constants.values()]
        own = [lowering.views[node] for node in program.inputs] + lowering.outputs
        own += [view for view, _ in lowering.constants.values()]
        for slot, view in enumerate(own):
            view.buffer.slot = slot
        self.array_count = len(own) + 1

        steps = {stage: _steps_of(stage) for stage in stages}
        homes: dict[Buffer, Buffer] = {}
        self.carried: dict[int, list[Launch | Call]] = {}  # copies of input k to output k
        for stage, (source, target) in needless_copies(stages).items():
            home = homes.get(target, target)
            if source.slot < 0:
                homes[source], steps[stage] = home, []
            elif source.slot == home.slot - len(program.inputs):
                self.carried[source.slot] = steps[stage]
        self.steps = list(itertools.chain(*steps.values()))
        self.arena_size = allocate(list(map(_buffers_of, self.steps)), homes, len(own))
        self.spare_arenas: deque[np.ndarray] = deque(maxlen=0)
        if self.arena_size <= LARGEST_KEPT_ARENA:
            self.arena_size += -self.arena_size % 2 ** max(self.arena_size.bit_length() - 3, 12)
            self.spare_arenas = _spare_arenas.setdefault(self.arena_size, deque())
        self.code = machine.compiled(s.kernel for s in self.steps if isinstance(s, Launch))
        self.is_shared = False  # among threads
        self.plan = self._planned(self.steps)
        self.scan_plans: dict[int, Plan] = {}  # by the length of the state

    def _planned(self, steps: list[Launch | Call]) -> Plan:
        stretches: list[Stretch] = []
        tables = []
        for is_native, group in itertools.groupby(steps, lambda step: isinstance(step, Launch)):
            words = [self.array_count]
            for step in group:
                if isinstance(step, Call):
                    stretches.append(NumPyCall(step))
                    continue
                parts = [[self.code[step.kernel].address, *part] for part in step.space.arguments()]
                if len(parts) > 1:
                    words += [team().share.address, len(parts), len(parts[0])]
                    self.is_shared = True
                words += itertools.chain(*parts)
            if is_native:
                tables.append(np.array([*words, 0], np.int64))
                stretches.append(driver(tables[-1]))
        return Plan(stretches, tables)

    def __call__(self, inputs: Sequence[ArrayLike]) -> Arrays | None:
        outputs, arena = [*itertools.starmap(np.empty, self.outputs)], self._begin()
        arrays = [*map(np.ascontiguousarray, inputs), *outputs, *self.constants, arena]
        for stretch in self.plan.stretches:
            if not stretch(arrays):
                return None
        self.spare_arenas.append(arena)
        return outputs

    def repeat(
        self, state: Arrays, xs: Arrays, fixed: Arrays, ys: Arrays, count: int
    ) -> tuple[Arrays, int]:
        """Scan up to `count` steps, overwriting `state`. All arrays are C-contiguous.

        Returns the state after the steps that passed, and their number.
        """
        if not count:
            return state, 0
        in_place = [slot for slot in self.carried if slot < len(state)]
        if len(state) not in self.scan_plans:
            skipped = {id(step) for slot in in_place for step in self.carried[slot]}
            self.scan_plans[len(state)] = self._planned(
                [s for s in self.steps if id(s) not in skipped]
            )
        plan, first_output = self.scan_plans[len(state)], len(state) + len(xs) + len(fixed)

        # A step that fails may have spoilt what it updates in place. Then we start again.
        old = [array.copy() for array in state] if in_place else state
        new = [a if slot in in_place else np.empty_like(a) for slot, a in enumerate(old)]
        arena = self._begin()
        arrays = [*old, *xs, *fixed, *new, *ys, *self.constants, arena, *old]
        rows = (k for k, _ in (*enumerate(xs, len(old)), *enumerate(ys, first_output + len(old))))
        kernel = nested.Repeat(len(arrays), range(0), len(old), first_output, tuple(rows))
        is_native = len(plan.words) == 1 == len(plan.stretches)
        done = (_natively if is_native else _in_python)(kernel, plan, arrays, count)
        self.spare_arenas.append(arena)
        if in_place and done < count:
            return self.repeat(state, xs, fixed, ys, done)
        return new if done % 2 else old, done

    def _begin(self) -> np.ndarray:
        """Get ready for a run, and return its arena."""
        if self.is_shared:
            team().start()
        try:
            return self.spare_arenas.pop()
        except IndexError:
            memory = np.empty(self.arena_size + ALIGNMENT, np.uint8)
            return memory[-memory.ctypes.data % ALIGNMENT :]


def _natively(kernel: nested.Repeat, plan: Plan, arrays: Arrays, count: int) -> int:
    function = machine.compiled([kernel])[kernel]
    addresses = [word for slot in range(len(arrays)) for word in (slot, 0)]
    advances = [arrays[slot][:1].nbytes for slot in kernel.rows]
    own = [*addresses, *advances, plan.words[0][1:].ctypes.data, count, 0]
    words = np.array([len(arrays), function.address, *own, 0], np.int64)
    return count if driver(words)(arrays) else int(words[-2])


def _in_python(kernel: nested.Repeat, plan: Plan, arrays: Arrays, count: int) -> int:
    for number in range(count):
        for stretch in plan.stretches:
            if not stretch(arrays):
                return number
        for old, new in enumerate(range(kernel.first_output, kernel.first_output + kernel.state)):
            arrays[old], arrays[new] = arrays[new], arrays[old]
        for slot in kernel.rows:
            arrays[slot] = arrays[slot][1:]
    return count


def _steps_of(stage: Stage) -> list[Launch | Call]:
    if isinstance(stage, Call) and stage.is_borrowed:
        return [borrowed.launch(stage)]
    if isinstance(stage, Call):
        body = getattr(loop := stage.node.function, "native_body", None)
        return [(body and nested.launch(stage, loop, body)) or stage]
    return [*(loops.launches(stage) if isinstance(stage, Loop) else products.launches(stage))]


def _buffers_of(step: Launch | Call) -> list[Buffer]:
    views = [*step.sources, *step.targets] if isinstance(step, Call) else step.space.places
    return [view.buffer for view in views]
