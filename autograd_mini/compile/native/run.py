"""Runs a program: stretches of native kernels, with NumPy calls between them where needed."""

import itertools
import sys
import weakref
from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...trace import Program
from . import borrowed, loops, machine, products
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
    return has_numbers and machine.IS_RECENT and machine.can_call(*ALWAYS_NEEDED)


class NativeProgram:
    """Called with the program's inputs, it gives the outputs, or None if a check failed.

    The native code gets one list of arrays: inputs, outputs, constants, and the arena.
    """

    def __init__(self, program: Program) -> None:
        lowering = Lowering(program)
        stages = schedule(lowering.tasks, lowering.outputs, lowering.guards)
        if is_worth_unrolling(lowering.tasks, len(stages)):
            stages = [unrolled(lowering.tasks, lowering.outputs, lowering.guards)]
        self.inputs = [node.dtype for node in program.inputs]
        self.outputs = [(node.shape, node.dtype) for node in program.outputs]
        self.constants = [value for _, value in lowering.constants.values()]
        own = [lowering.views[node] for node in program.inputs] + lowering.outputs
        own += [view for view, _ in lowering.constants.values()]
        for slot, view in enumerate(own):
            view.buffer.slot = slot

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
        self.is_native = all(isinstance(step, Launch) for step in self.steps)  # throughout
        self.stretches: list[Stretch] = []
        for is_native, group in itertools.groupby(self.steps, lambda s: isinstance(s, Launch)):
            if is_native:
                self.stretches.append(driver([len(own) + 1, *self.words(group)]))
            else:
                self.stretches += [NumPyCall(call) for call in group if isinstance(call, Call)]

    def words(self, steps: Iterable[Launch | Call]) -> list[int]:
        """The address and the arguments of each kernel, and then 0."""
        words: list[int] = []
        for step in steps:
            assert isinstance(step, Launch), "a Call needs Python"
            parts = [[self.code[step.kernel].address, *part] for part in step.space.arguments()]
            if len(parts) > 1:
                words += [team().share.address, len(parts), len(parts[0])]
                self.is_shared = True
            words += itertools.chain(*parts)
        return [*words, 0]

    def __call__(self, inputs: Sequence[ArrayLike]) -> Arrays | None:
        outputs, arena = [*itertools.starmap(np.empty, self.outputs)], self.begin()
        arrays = [*map(np.ascontiguousarray, inputs), *outputs, *self.constants, arena]
        for stretch in self.stretches:
            if not stretch(arrays):
                return None
        self.spare_arenas.append(arena)
        return outputs

    def begin(self) -> np.ndarray:
        """Get ready for a run, and return its arena. Put that back in `spare_arenas` afterwards."""
        if self.is_shared:
            team().start()
        try:
            return self.spare_arenas.pop()
        except IndexError:
            memory = np.empty(self.arena_size + ALIGNMENT, np.uint8)
            return memory[-memory.ctypes.data % ALIGNMENT :]


def _steps_of(stage: Stage) -> list[Launch | Call]:
    if isinstance(stage, Call) and stage.is_borrowed:
        return [borrowed.launch(stage)]
    if isinstance(stage, Call):
        body = getattr(loop := stage.node.function, "native_body", None)
        return (body and body.launches(stage, loop.length, loop.is_reversed)) or [stage]
    return [*(loops.launches(stage) if isinstance(stage, Loop) else products.launches(stage))]


def _buffers_of(step: Launch | Call) -> list[Buffer]:
    views = [*step.sources, *step.targets] if isinstance(step, Call) else step.space.places
    return [view.buffer for view in views]
