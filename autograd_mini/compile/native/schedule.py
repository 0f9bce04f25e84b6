"""Which tasks share a loop, and which values need memory."""

from collections import defaultdict
from dataclasses import dataclass, field

from .tasks import Buffer, Call, Map, Product, Shape, Sink, Task, View, reads, squeezed, writes

LONGEST_LOOP_BODY = 48  # LLVM's time grows faster than the length of a body
ALIGNMENT = 64


@dataclass(eq=False)
class Loop:
    shape: Shape
    tasks: list[Map | Sink] = field(default_factory=list)
    stored: list[Buffer] = field(default_factory=list)  # results of its Maps that others read


Stage = Loop | Product | Call


def schedule(tasks: list[Task], outputs: list[View], guards: list[View]) -> list[Stage]:
    """Move each Map down into the first loop that uses it, so that it may never reach memory."""
    stages: list[Stage] = []  # last first
    readers: dict[Buffer, list[tuple[int, View | None]]] = defaultdict(list)
    copied: dict[Buffer, int] = {}  # no reader moves past a copy, which may then be left out
    results = {view.buffer for view in outputs}
    for task in reversed(tasks):
        number = len(stages)
        if isinstance(task, Product | Call):
            stages.append(task)
        else:
            buffer, loop = task.target.buffer, Loop(squeezed(task.target.shape))
            uses = readers[buffer] if isinstance(task, Map) else []
            if isinstance(task, Map) and not (uses or buffer in results or buffer.is_guarded):
                continue
            first = max((reader for reader, _ in uses), default=-1)
            if first > max(copied.get(view.buffer, -1) for view in reads(task)):
                stage, views = stages[first], [view for n, view in uses if n == first]
                if isinstance(stage, Loop) and _can_join(stage, loop.shape, views):
                    number, loop = first, stage
            stages += [] if loop.tasks else [loop]
            loop.tasks.insert(0, task)
            if isinstance(task, Map) and (buffer in results or any(n != number for n, _ in uses)):
                loop.stored.append(buffer)
            if isinstance(task, Sink) and task.is_copy:
                copied[task.sources[0].buffer] = number
        for position, view in enumerate(reads(task)):
            readers[view.buffer].append((number, view if position < len(task.sources) else None))

    # A guarded value is checked by a loop that has it at hand anyway, or else by one of its own.
    mapped = {writes(t)[0].buffer for t in tasks if isinstance(t, Map) or checks_its_target(t)}
    checks: list[Stage] = []
    for view in guards:
        in_loops = [v for n, v in readers[view.buffer] if v and isinstance(stages[n], Loop)]
        if view.buffer not in mapped and not any(v.is_whole() for v in in_loops):
            check = Map("copy", View.new(view.shape, view.dtype), [view], view.dtype)
            checks.append(Loop(squeezed(view.shape), [check]))
    return stages[::-1] + checks


def checks_its_target(task: Task) -> bool:
    """If each write is checked, so is the whole result."""
    is_write = isinstance(task, Sink) and task.op in ("store", "increment")
    return is_write and writes(task)[0].buffer.is_guarded


def _can_join(loop: Loop, shape: Shape, uses: list[View | None]) -> bool:
    has_room = loop.shape == shape and len(loop.tasks) < LONGEST_LOOP_BODY
    return has_room and all(view and view.is_whole() for view in uses)


def needless_copies(stages: list[Stage]) -> dict[Stage, tuple[Buffer, Buffer]]:
    """The stages that only copy a buffer which is never read again, with source and target.

    They come last first.
    """
    found: dict[Stage, tuple[Buffer, Buffer]] = {}
    read_later: set[Buffer] = set()
    for stage in reversed(stages):
        first, *_ = tasks = stage.tasks if isinstance(stage, Loop) else [stage]
        if isinstance(first, Sink) and first.is_copy:
            source, target = first.sources[0].buffer, first.target.buffer
            if not (source in read_later or source.is_guarded or target.is_guarded):
                found[stage] = source, target
        read_later.update(view.buffer for task in tasks for view in reads(task))
    return found


def allocate(touched: list[list[Buffer]], homes: dict[Buffer, Buffer], slot: int) -> int:
    """Place the buffers that have no array of their own in one arena, and return its size.

    `touched` lists the buffers of each stage. Memory is reused once its last stage is over.
    A buffer in `homes` shares the memory of another.
    """
    touched = [[homes.get(buffer, buffer) for buffer in buffers] for buffers in touched]
    last_stage = {buffer: number for number, buffers in enumerate(touched) for buffer in buffers}
    free: dict[int, list[int]] = defaultdict(list)
    total = 0

    def room(buffer: Buffer) -> int:
        return -(-buffer.size * buffer.dtype.itemsize // ALIGNMENT) * ALIGNMENT

    for number, buffers in enumerate(touched):
        for buffer in buffers:
            if buffer.slot < 0:
                buffer.slot = slot
                if free[room(buffer)]:
                    buffer.start = free[room(buffer)].pop()
                else:
                    buffer.start, total = total, total + room(buffer)
        for buffer in dict.fromkeys(buffers):
            if buffer.slot == slot and last_stage[buffer] == number:
                free[room(buffer)].append(buffer.start)
    for buffer, home in homes.items():
        buffer.slot, buffer.start = home.slot, home.start
    return total
