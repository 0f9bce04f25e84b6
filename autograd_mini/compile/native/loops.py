"""The kernel of a fused loop: what it computes, along which axis, and in how many parts."""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from . import borrowed, machine
from .ir import BITS, TYPES, Code, Integer, Vector
from .launch import Grid, Launch, Space, cut, parts_for
from .maths import FORMS, LONG_FORMS
from .schedule import Loop, checks_its_target
from .tasks import Map, Shape, Sink, View, squeezed

# For each reduction, the ufunc that it repeats and its starting value.
REDUCTIONS = {"sum": ("add", 0), "max": ("maximum", -math.inf), "min": ("minimum", math.inf)}
LONG_SUM = 4096  # longer float32 sums accumulate in float64, to be as accurate as NumPy's pairwise
ACCESS_WORK = 3  # how many more instructions a load or a store is worth


class Instruction(NamedTuple):
    op: str
    kind: str  # the type that it works in
    args: tuple[int, ...] = ()  # earlier instructions
    place: int = -1  # which of the kernel's addresses it reads or writes


class LoopKernel(NamedTuple):
    grid: Grid  # the last axis runs in vectors
    body: tuple[Instruction, ...]
    widths: tuple[int, ...]  # of the vectors that cover the last axis, in turn
    total_kind: str  # the type that a reduction accumulates in

    def write(self, code: Code) -> None:
        _Writer(self, code).write()


def launches(loop: Loop) -> list[Launch]:
    body, places = _instructions(loop)
    last, target = body[-1], places[-1]
    reduces, is_running = last.op in REDUCTIONS, loop.tasks[-1].op == "running_sum"
    # Where offsets are given, they may repeat.
    in_order = any(step.op in ("store", "increment") and len(step.args) == 2 for step in body)
    # A single number, such as a float64 rate beside float32 weights, does not narrow the vectors.
    varying = [step for step in body if step.op != "load" or any(places[step.place].strides)]
    lanes = machine.host().bits // max(32, *(BITS[step.kind] for step in varying))
    work = sum(work_of(step.op) for step in body)
    sizes, strides = _arranged(loop.shape, places, lanes, 0 if in_order else work)
    lanes = 1 if is_running and not strides[-1][-1] else lanes

    widths, total_kind = [lanes, sizes[-1] % lanes], last.kind
    is_light_sum = reduces and work < 12 and 8 < 8 * lanes <= sizes[-1]
    is_heavy = 30 <= work < 120 and 4 < 4 * lanes <= sizes[-1] and math.prod(sizes) >= 1024
    if is_light_sum or is_heavy:  # several vectors side by side hide each other's latency
        widths.insert(0, 4 * lanes)
    is_long = math.prod(sizes) > LONG_SUM * target.buffer.size and not is_running
    if is_long and (last.op, last.kind) == ("sum", "float"):
        total_kind = "double"

    work += ACCESS_WORK * sum(row[-1] != 0 for row in strides)
    parts = 1 if in_order else parts_for(math.prod(sizes) * work / min(lanes, sizes[-1]))
    space, joining = Space(sizes, places, strides, {}), list[Launch]()
    axes = [axis for axis, stride in enumerate(strides[-1]) if stride or not is_running]
    if parts > 1 and axes:
        units = [1 if stride else 16 for stride in strides[-1][:-1]] + [16 * lanes]
        axis = max(axes, key=lambda k: min(sizes[k] // units[k], parts))
        space.cuts[axis] = cut(sizes[axis], parts, units[axis])
        if reduces and not strides[-1][axis] and space.cuts[axis] < sizes[axis]:
            space, joining = _with_partial_results(space, axis, last.op)
    return [Launch(LoopKernel(space.grid(), body, tuple(widths), total_kind), space), *joining]


def _with_partial_results(space: Space, axis: int, op: str) -> tuple[Space, list[Launch]]:
    """For a reduction that is cut across: a result for each part, and the loop that joins them."""
    *sources, target = space.places
    count = -(-space.sizes[axis] // space.cuts[axis])
    partial = View.new((count, target.buffer.size), target.dtype)
    sink = Sink(op, View(target.buffer, partial.shape, (0, 1)), [partial])
    space = space._replace(places=[*sources, partial], spacing=target.buffer.size)
    return space, launches(Loop(squeezed(partial.shape), [sink]))


def work_of(op: str) -> int:
    """About how many instructions it takes."""
    return 30 if op in LONG_FORMS or op.startswith(borrowed.PREFIX) or op == "logaddexp" else 1


def _instructions(loop: Loop) -> tuple[tuple[Instruction, ...], list[View]]:
    body: list[Instruction] = []
    places: list[View] = []
    known: dict[Hashable, int] = {}

    def add(op: str, kind: str, args: Sequence[int] = (), view: View | None = None) -> int:
        body.append(Instruction(op, kind, tuple(args), len(places) if view else -1))
        places.extend([view] if view else [])
        return len(body) - 1

    def value_of(view: View) -> int:
        key = view.buffer if view.is_whole() else (view.buffer, view.offset, view.long_strides())
        if key not in known:
            known[key] = add("load", TYPES[view.dtype], view=view)
            if view.buffer.is_guarded and key is view.buffer:
                add("guard", TYPES[view.dtype], [known[key]])
        return known[key]

    for task in loop.tasks:
        target, kind = task.target, TYPES[task.target.dtype]
        if task.op == "running_sum":
            term = add(task.op, kind, [value_of(task.sources[0])], target)
            add("sum", kind, [term], task.sources[1])
            continue
        args = [value_of(view) for view in task.sources]
        if isinstance(task, Map):
            result = known[target.buffer] = add(task.op, TYPES[task.work], args, task.table)
            is_guarded = target.buffer.is_guarded
        else:
            result = add(task.op, kind, args, target)
            is_guarded = task.is_guarded or checks_its_target(task)
        if is_guarded:
            add("guard", kind, [result])
        if target.buffer in loop.stored:
            add("store", kind, [result], target)
    return tuple(body), places


def _arranged(shape: Shape, places: list[View], lanes: int, work: int) -> tuple[Shape, list[Shape]]:
    """Merge the axes that every address steps through evenly.

    Unless the `work` of one turn is given as 0, also put the axis last that runs best in vectors.
    """
    axes: list[tuple[int, Shape]] = []
    by_axis = zip(*(view.long_strides() for view in places), strict=True)
    for size, strides in zip(shape, by_axis, strict=True):
        if axes and axes[-1][1] == tuple(stride * size for stride in strides):
            size *= axes.pop()[0]
        axes.append((size, strides))
    axes = axes or [(1, (0,) * len(places))]

    def cost_per_entry(axis: int) -> float:
        size, strides = axes[axis]
        return work / min(size, lanes) + 2 * sum(s not in (0, 1) for s in strides)

    if work:
        axes.append(axes.pop(min(reversed(range(len(axes))), key=cost_per_entry)))
    sizes, strides_by_axis = zip(*axes, strict=True)
    return sizes, list(zip(*strides_by_axis, strict=True))


class _Writer:
    def __init__(self, kernel: LoopKernel, code: Code) -> None:
        self.kernel, self.code = kernel, code
        self.pointers, (*self.outer, length), self.strides = kernel.grid.read(code)
        self.runs = code.runs(length, kernel.widths)
        code.is_long = sum(step.op in LONG_FORMS for step in kernel.body) > 3

    def write(self) -> None:
        code, last = self.code, self.kernel.body[-1]
        if last.op in REDUCTIONS:
            return self._reduce(last)
        with code.loops(self.outer) as counters:
            for start, stop, lanes in self.runs:
                with code.loop(start, stop, lanes) as column:
                    self._body([*counters, column], lanes)

    def _reduce(self, last: Instruction) -> None:
        code, outer, kind = self.code, self.outer, self.kernel.total_kind
        *strides, stride = self.strides[-1]
        kept = [axis for axis in range(len(outer)) if strides[axis]]
        reduced = [axis for axis in range(len(outer)) if not strides[axis]]
        name, neutral = REDUCTIONS[last.op]

        def total_of(at: dict[int, Integer], start: Integer, stop: Integer, lanes: int) -> Vector:
            totals = [code.constant(neutral, kind, lanes)]
            with (
                code.loops([outer[axis] for axis in reduced], totals) as inner,
                code.loop(start, stop, lanes, totals) as column,
            ):
                at = {len(outer): column} | at | dict(zip(reduced, inner, strict=True))
                value = self._body([at[axis] for axis in sorted(at)], lanes, *totals)
                totals[0] = FORMS[name](totals[0], value.cast(kind))
            return totals[0]

        def folded(vector: Vector, lanes: int) -> Vector:
            while vector.lanes > lanes:
                half = 2 ** (vector.lanes - 1).bit_length() // 2
                vector = FORMS[name](vector.part(0, half), vector.part(half, half, neutral))
            return vector.part(0, lanes, neutral)

        with code.loops([outer[axis] for axis in kept]) as counters:
            at = dict(zip(kept, counters, strict=True))
            target = code.moved(self.pointers[-1], last.kind, counters, [strides[k] for k in kept])
            if not stride:
                lanes = min(self.runs[0][2], self.kernel.widths[-2])
                totals = [folded(total_of(at, *run), lanes) for run in self.runs]
                total = folded(functools.reduce(FORMS[name], totals), 1)
                return code.store(total.cast(last.kind), target)
            for start, stop, lanes in self.runs:
                with code.loop(start, stop, lanes) as column:
                    total = total_of(at | {len(outer): column}, 0, 1, lanes).cast(last.kind)
                    code.store(total, code.address(target, last.kind, column, stride), stride)

    def _body(self, counters: list[Integer], lanes: int, *total: Vector) -> Vector:
        """Write the instructions once. Returns the last value."""
        code, body = self.code, self.kernel.body
        values: list[Vector] = []
        for op, kind, numbers, place in body:
            args = [values[number] for number in numbers]
            if op == "running_sum":
                pointer = code.moved(self.pointers[place], kind, counters, self.strides[place])
                code.store(total[0] + args[0].cast(kind), pointer, self.strides[place][-1])
            if op in REDUCTIONS or op == "running_sum":
                values.append(args[0])
            elif op == "guard":
                code.fail_if(args[0].differs(args[0]))
                values.append(args[0])
            elif place >= 0:
                pointer = code.moved(self.pointers[place], kind, counters, self.strides[place])
                values.append(self._access(body[len(values)], pointer, args, lanes))
            else:
                kinds = ["i1", kind, kind] if op == "where" else [kind] * len(args)
                form = FORMS.get(op) or functools.partial(borrowed.elementwise, op)
                values.append(form(*map(Vector.cast, args, kinds)))
        code.check()
        return values[-1]

    def _access(self, step: Instruction, pointer: str, args: list[Vector], lanes: int) -> Vector:
        """Read or write memory. Returns what was read or written."""
        code, kind, stride = self.code, step.kind, self.strides[step.place][-1]

        def at(pointer: str, value: Vector) -> Vector:
            if step.op == "increment":
                value += code.load(pointer, kind, value.lanes, stride)
            code.store(value, pointer, stride)
            return value

        if step.op == "take" or len(args) == 2:
            offsets, origin = args[-1], self.kernel.body[step.args[-1]]
            if origin.op == "load" and not self.strides[origin.place][-1]:  # one for all lanes
                pointer = code.address(pointer, kind, offsets.lane(0))
            else:
                starts = [code.address(pointer, kind, k, stride) for k in range(lanes)]
                places = [code.address(p, kind, offsets.lane(k)) for k, p in enumerate(starts)]
                if step.op == "take":
                    return code.gather(places, kind)
                value = args[0].cast(kind)  # lane by lane, since an entry may be named twice
                written = [at(place, value.part(k, 1)).lane(0) for k, place in enumerate(places)]
                return code.assemble(written, kind)
        if step.op in ("load", "take"):
            return code.load(pointer, kind, lanes, stride)
        return at(pointer, args[0].cast(kind))
