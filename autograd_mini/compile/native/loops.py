"""The kernel of a fused loop. It is described without addresses, so that equal loops share it."""

import math
from typing import Any, NamedTuple

from .ir import BITS, FLOATS, TYPES, Code, Vector, blocks
from .maths import FORMS, IN_C_LIBRARY, LONG_FORMS
from .schedule import Loop, checks_itself
from .tasks import Map, View

REDUCTIONS = {"sum": 0, "maximum": -math.inf, "minimum": math.inf}  # with their starting values
LONG_SUM = 4096  # longer float32 sums accumulate in float64, to be as accurate as NumPy's pairwise


class Instruction(NamedTuple):
    op: str
    kind: str  # the type that it works in
    args: tuple[int, ...] = ()  # earlier instructions
    place: int | None = None  # which of the kernel's addresses it reads or writes
    lookup: Any = None  # length and stride of an indexed axis


class LoopKernel(NamedTuple):
    shape: tuple[int, ...]  # the last axis runs in vectors
    strides: tuple[tuple[int, ...], ...]  # for each address
    body: tuple[Instruction, ...]

    def write(self, code: Code, vector_bits: int) -> None:
        _Writer(self, code, vector_bits).write()


def describe(loop: Loop) -> tuple[LoopKernel, list[View]]:
    body: list[Instruction] = []
    places: list[View] = []
    known: dict[Any, int] = {}

    def add(
        op: str, kind: str, args: Any = (), view: View | None = None, lookup: Any = None
    ) -> int:
        body.append(Instruction(op, kind, tuple(args), len(places) if view else None, lookup))
        places.extend([view] if view else [])
        return len(body) - 1

    def value_of(view: View) -> int:
        key = view.buffer if view.is_whole() else (view.buffer, view.offset, view.long_strides())
        if key not in known:
            known[key] = add("load", TYPES[view.buffer.dtype], view=view)
            if view.buffer.is_guarded and key is view.buffer:
                add("guard", TYPES[view.buffer.dtype], [known[key]])
        return known[key]

    for task in loop.tasks:
        args, target = [value_of(view) for view in task.sources], task.target
        kind = TYPES[target.buffer.dtype]
        if type(task) is not Map:
            written = add(task.op, kind, args, target, task.lookup)
            if checks_itself(task):
                add("guard", kind, [written])
            continue
        table, *lookup = task.lookup or [None]
        result = known[target.buffer] = add(task.op, TYPES[task.work], args, table, tuple(lookup))
        if target.buffer.is_guarded:
            add("guard", kind, [result])
        if target.buffer in loop.stored:
            add("set", kind, [result], target)
    return LoopKernel(*_arranged(loop.shape, places), tuple(body)), places


def _arranged(shape: tuple[int, ...], places: list[View]) -> tuple[Any, Any]:
    """Merge axes that every address steps through evenly, and put the best one for vectors last."""
    axes: list[tuple[int, tuple[int, ...]]] = []
    by_axis = zip(*(view.long_strides() for view in places), strict=True)
    for size, strides in zip(shape, by_axis, strict=True):
        if axes and axes[-1][1] == tuple(stride * size for stride in strides):
            size *= axes.pop()[0]
        axes.append((size, strides))
    axes = axes or [(1, (0,) * len(places))]
    best = min(reversed(axes), key=lambda axis: sum(s not in (0, 1) for s in axis[1]))
    axes.append(axes.pop(len(axes) - 1 - axes[::-1].index(best)))
    sizes, strides_by_axis = zip(*axes, strict=True)
    return sizes, tuple(zip(*strides_by_axis, strict=True))


class _Writer:
    def __init__(self, kernel: LoopKernel, code: Code, vector_bits: int) -> None:
        self.kernel, self.code = kernel, code
        self.pointers = [code.pointer() for _ in kernel.strides]
        body = kernel.body
        code.is_long = sum(step.op in LONG_FORMS for step in body) > 3
        self.lanes = vector_bits // max(32, *(BITS[step.kind] for step in body))
        if any(step.op in IN_C_LIBRARY or step.op == "add_at" for step in body):
            self.lanes = 1
        elif _reduces(body[-1]) and len(body) < 12 and kernel.shape[-1] >= 8 * self.lanes:
            self.lanes *= 4  # several running totals hide the latency of each addition

    def write(self) -> None:
        code, (*outer, length), last = self.code, self.kernel.shape, self.kernel.body[-1]
        if _reduces(last):
            return self._reduce(last)
        with code.loops(outer) as counters:
            for start, stop, lanes in blocks(length, self.lanes):
                with code.loop(start, stop, lanes) as column:
                    self._body([*counters, column], lanes)

    def _reduce(self, last: Instruction) -> None:
        code, (*outer, length) = self.code, self.kernel.shape
        strides = self.kernel.strides[-1]
        kept = [axis for axis in range(len(outer)) if strides[axis]]
        reduced = [axis for axis in range(len(outer)) if not strides[axis]]
        count = math.prod(outer[axis] for axis in reduced) * (1 if strides[-1] else length)
        is_long = (last.op, last.kind) == ("sum", "float") and count > LONG_SUM
        kind = "double" if is_long else last.kind
        combine = FORMS["add" if last.op == "sum" else last.op]

        def accumulate(at: dict[int, Any], columns: Any, lanes: int) -> Vector:
            total = code.variable(code.constant(REDUCTIONS[last.op], kind, lanes))
            sizes = [outer[axis] for axis in reduced]
            with code.loops(sizes) as inner, code.loop(*columns) as column:
                at = at | dict(zip(reduced, inner, strict=True))
                value = self._body([*(at[axis] for axis in range(len(outer))), column], lanes)
                code.set(total, combine(code.get(total, kind, lanes), value.cast(kind)))
            return code.get(total, kind, lanes)

        with code.loops([outer[axis] for axis in kept]) as counters:
            at = dict(zip(kept, counters, strict=True))
            target = code.moved(self.pointers[-1], last.kind, counters, [strides[k] for k in kept])
            runs = blocks(length, self.lanes)
            if not strides[-1]:
                totals = [_across_lanes(last.op, accumulate(at, run, run[2])) for run in runs]
                total = combine(*totals) if totals[1:] else totals[0]
                return code.store(total.cast(last.kind), target)
            for start, stop, lanes in runs:
                with code.loop(start, stop, lanes) as column:
                    total = accumulate(at, [column], lanes).cast(last.kind)
                    place = code.moved(target, last.kind, [column], strides[-1:])
                    code.store(total, place, strides[-1])

    def _body(self, counters: list[Any], lanes: int) -> Vector:
        """Write the instructions once. Returns the value that the last one reduces, if it does."""
        code = self.code
        values: list[Any] = []
        for op, kind, numbers, place, lookup in self.kernel.body:
            args, result = [values[number] for number in numbers], None
            if op in REDUCTIONS and place is not None:
                return args[0]
            if place is not None:
                strides, stride = self.kernel.strides[place], self.kernel.strides[place][-1]
                pointer = code.moved(self.pointers[place], kind, counters, strides)
            if op == "load":
                result = code.load(pointer, kind, lanes, stride)
            elif op == "take":
                result = code.gather(self._looked_up(pointer, kind, stride, args[0], *lookup), kind)
            elif op == "guard":
                code.fail_if(args[0].differs(args[0]))
            elif place is not None:  # set, add or add_at
                result = args[0].cast(kind)
                if op == "add_at":
                    (pointer,) = self._looked_up(pointer, kind, stride, args[1], *lookup)
                if op != "set":
                    result += code.load(pointer, kind, lanes, stride)
                code.store(result, pointer, stride)
            else:
                kinds = ["i1", kind, kind] if op == "where" else [kind] * len(args)
                result = FORMS[op](*map(Vector.cast, args, kinds))
            values.append(result)
        return values[0]

    def _looked_up(
        self, pointer: str, kind: str, stride: int, positions: Vector, length: int, step: int
    ) -> list[str]:
        """An address for each lane. A position out of range fails the run, and reads entry 0."""
        positions = positions.cast("i64")
        positions = (positions < 0).select(positions + length, positions)
        is_outside = (positions < 0) | (positions >= length)
        self.code.fail_if(is_outside)
        offsets = is_outside.select(0, positions) * step
        starts = [self.code.address(pointer, kind, k * stride) for k in range(positions.lanes)]
        return [self.code.address(start, kind, offsets.lane(k)) for k, start in enumerate(starts)]


def _reduces(step: Instruction) -> bool:
    return step.op in REDUCTIONS and step.place is not None


def _across_lanes(op: str, vector: Vector) -> Vector:
    code, kind = vector.code, vector.kind
    name, args = ("add" if op == "sum" else op), str(vector)
    if kind in FLOATS:
        name, args = f"f{name}", f"{kind} -0.0, {args}" if op == "sum" else args
    call = code.call(kind, f"llvm.vector.reduce.{name}.{vector.suffix()}", args)
    call = call.replace("call", "call reassoc") if name == "fadd" else call
    return code.assemble([code.value(call)], kind)
