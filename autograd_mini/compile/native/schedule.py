"""Which tasks share a loop, and which values need memory."""

from collections import defaultdict
from dataclasses import dataclass, field

from .tasks import Buffer, Call, Map, Product, Sink, Task, View, reads, squeezed, writes

LONGEST_LOOP_BODY = 48  # LLVM's time grows faster than the length of a body
ALIGNMENT = 64


@dataclass(eq=False)
class Loop:
    shape: tuple[int, ...]
    tasks: list[Map | Sink] = field(default_factory=list)
    stored: list[Buffer] = field(default_factory=list)  # results of its Maps that others read


Stage = Loop | Product | Call


def schedule(tasks: list[Task], outputs: list[View], guards: list[View]) -> list[Stage]:
    """Move each Map down into the first loop that uses it, so that it may never reach memory."""
    stages: list[Stage] = []  # last first
    readers: dict[Buffer, list[tuple[int, View | None]]] = defaultdict(list)
    wanted = {view.buffer for view in outputs}
    for task in reversed(tasks):
        number, made = len(stages), task.target.buffer if type(task) is Map else None
        if made and not (readers[made] or made in wanted or made.is_guarded):
            continue
        if isinstance(task, Product | Call):
            stages.append(task)
        else:
            buffer, shape = task.target.buffer, squeezed(task.target.shape)
            uses = readers[buffer] if type(task) is Map else []
            first = max((reader for reader, _ in uses), default=None)
            if first is not None and _can_join(
                stages[first], shape, [v for n, v in uses if n == first]
            ):
                number = first
            else:
                stages.append(Loop(shape))
            loop: Loop = stages[number]  # type: ignore[assignment]
            loop.tasks.insert(0, task)
            if type(task) is Map and (buffer in wanted or any(n != number for n, _ in uses)):
                loop.stored.append(buffer)
        for position, view in enumerate(reads(task)):
            readers[view.buffer].append((number, view if position < len(task.sources) else None))

    # A guarded value is checked by a loop that has it at hand anyway, or else by one of its own.
    mapped = {writes(task)[0].buffer for task in tasks if type(task) is Map or checks_itself(task)}
    checks: list[Stage] = []
    for view in guards:
        in_loops = [v for n, v in readers[view.buffer] if v and type(stages[n]) is Loop]
        if view.buffer not in mapped and not any(v.is_whole() for v in in_loops):
            check = Map("copy", View.new(view.shape, view.buffer.dtype), [view], view.buffer.dtype)
            checks.append(Loop(squeezed(view.shape), [check]))
    return stages[::-1] + checks


def checks_itself(task: Task) -> bool:
    """A NaN, once written or added, stays; so checking each write checks the whole result."""
    return (
        type(task) is Sink and task.op in ("set", "add", "add_at") and task.target.buffer.is_guarded
    )


def _can_join(stage: Stage, shape: tuple[int, ...], uses: list[View | None]) -> bool:
    if type(stage) is not Loop or stage.shape != shape or len(stage.tasks) >= LONGEST_LOOP_BODY:
        return False
    return all(view and view.is_whole() for view in uses)


def allocate(touched: list[list[Buffer]], slot: int) -> int:
    """Place the buffers that have no array of their own in one arena, and return its size.

    `touched` lists the buffers of each stage. Memory is reused once its last stage is over.
    """
    last_stage = {buffer: number for number, buffers in enumerate(touched) for buffer in buffers}
    free: dict[int, list[int]] = defaultdict(list)
    total = 0

    def room(buffer: Buffer) -> int:
        return -(-buffer.size * buffer.dtype.itemsize // ALIGNMENT) * ALIGNMENT

    for number, buffers in enumerate(touched):
        for buffer in buffers:
            if buffer.slot is None:
                buffer.slot = slot
                if free[room(buffer)]:
                    buffer.start = free[room(buffer)].pop()
                else:
                    buffer.start, total = total, total + room(buffer)
        for buffer in dict.fromkeys(buffers):
            if buffer.slot == slot and last_stage[buffer] == number:
                free[room(buffer)].append(buffer.start)
    return total
