"""Just enough to write LLVM's text form: vectors with operators, memory, and counted loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

TYPES = {
    np.dtype(np.float64): "double", np.dtype(np.float32): "float",
    np.dtype(np.int64): "i64", np.dtype(np.int32): "i32", np.dtype(bool): "i1",
}  # fmt: skip
BITS = {"double": 64, "float": 32, "i64": 64, "i32": 32, "i1": 8}  # in memory
FLOATS = ("double", "float")

Integer = int | str  # known now, or else the name of an i64 that is known at run time


def _arithmetic(
    on_floats: str, on_integers: str, swap: bool = False
) -> Callable[[Vector, Vector | float], Vector]:
    def method(self: Vector, other: Vector | float) -> Vector:
        a, b = (self.like(other), self) if swap else (self, self.like(other))
        instruction = on_floats if self.kind in FLOATS else on_integers
        result_kind = "i1" if "cmp" in instruction else self.kind
        return self.code.vector(f"{instruction} {a}, {b.name}", result_kind, self.lanes)

    return method


class Vector:
    """`lanes` numbers of one kind. No fast-math flags: NaN and infinity behave as in NumPy."""

    def __init__(self, code: Code, name: str, kind: str, lanes: int) -> None:
        self.code, self.name, self.kind, self.lanes = code, name, kind, lanes
        self.type = f"<{lanes} x {kind}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "sdiv"), _arithmetic("fdiv", "", swap=True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")
    __lt__, __le__ = _arithmetic("fcmp olt", "icmp slt"), _arithmetic("fcmp ole", "icmp sle")
    __gt__, __ge__ = _arithmetic("fcmp ogt", "icmp sgt"), _arithmetic("fcmp oge", "icmp sge")
    equals, differs = _arithmetic("fcmp oeq", "icmp eq"), _arithmetic("fcmp une", "icmp ne")

    def __neg__(self) -> Vector:
        if self.kind not in FLOATS:
            return 0 - self
        return self.code.vector(f"fneg {self}", self.kind, self.lanes)

    def like(self, other: Vector | float) -> Vector:
        if isinstance(other, Vector):
            return other
        return self.code.constant(other, self.kind, self.lanes)

    def select(self, a: Vector | float, b: Vector | float) -> Vector:
        model = next(choice for choice in (a, b) if isinstance(choice, Vector))
        choices = f"{model.like(a)}, {model.like(b)}"
        return self.code.vector(f"select {self}, {choices}", model.kind, self.lanes)

    def intrinsic(self, name: str, *others: Vector | float) -> Vector:
        args = [self.like(arg).name for arg in (self, *others)]
        result = self.code.call(f"llvm.{name}.{self.suffix()}", self.type, args)
        return Vector(self.code, result, self.kind, self.lanes)

    def suffix(self) -> str:
        return f"v{self.lanes}" + (f"f{BITS[self.kind]}" if self.kind in FLOATS else self.kind)

    def converted(self, instruction: str, kind: str) -> Vector:
        text = f"{instruction} {self} to <{self.lanes} x {kind}>"
        return self.code.vector(text, kind, self.lanes)

    def cast(self, kind: str) -> Vector:
        if kind == self.kind or kind == "i1":
            return self if kind == self.kind else self.differs(0)
        if self.kind == "i1":
            return self.select(self.code.constant(1, kind, self.lanes), 0)
        widens = BITS[kind] > BITS[self.kind]
        if self.kind in FLOATS:
            resizing = "fpext" if widens else "fptrunc"
            return self.converted(resizing if kind in FLOATS else "fptosi", kind)
        return self.converted("sitofp" if kind in FLOATS else "sext" if widens else "trunc", kind)

    def lane(self, number: int) -> str:
        return self.code.value(f"extractelement {self}, i32 {number}")

    def shuffled(self, picks: Sequence[int], other: Vector | float = 0) -> Vector:
        """The chosen lanes, where those of `other` are numbered after this vector's own."""
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        text = f"shufflevector {self}, {self.like(other)}, {mask}"
        return self.code.vector(text, self.kind, len(picks))

    def part(self, start: int, count: int, filler: float = 0) -> Vector:
        """`count` lanes from `start` on, with `filler` beyond the last one."""
        if (start, count) == (0, self.lanes):
            return self
        return self.shuffled([min(k, self.lanes) for k in range(start, start + count)], filler)


class Code:
    """The body of a kernel: `ptr kernel(ptr bases, ptr words)`.

    It reads its arguments from `words`; an address is an index into `bases` and a byte offset. It
    returns the word after them, or null if a check failed.
    """

    def __init__(self, declarations: dict[str, str]) -> None:
        self.lines: list[str] = []
        self.stack: list[str] = []  # the lines that make room on it, which must come first
        self.declarations = declarations  # of the whole module, by name
        self.is_long = False  # then sharing code saves more compiling than its calls cost
        self.count = self.words = 0
        self.block = "entry"
        self.failure: Vector | None = None  # the lanes that have failed since the last `check`

    def text(self, name: str) -> str:
        following = self.next_word()
        self.lines += [f"ret ptr {following}", "failed:", "ret ptr null"]
        return self._function(f"ptr @{name}(ptr %bases, ptr %words)")

    def _function(self, signature: str) -> str:
        return "\n".join(
            [f"define {signature} nounwind {{", "entry:", *self.stack, *self.lines, "}"]
        )

    def shared(self, function: Callable[[Vector], Vector], x: Vector) -> Vector:
        """`function(x)`, as a call of code that is written once for the whole module."""
        name = f"{function.__name__}.{x.suffix()}"
        if name not in self.declarations:
            own = Code(self.declarations)
            own.lines.append(f"ret {function(Vector(own, '%x', x.kind, x.lanes))}")
            self.declarations[name] = own._function(f"{x.type} @{name}({x.type} %x)")
        return self.vector(f"call {x.type} @{name}({x})", x.kind, x.lanes)

    def fresh(self, prefix: str = "%v") -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def value(self, instruction: str) -> str:
        name = self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def vector(self, instruction: str, kind: str, lanes: int) -> Vector:
        return Vector(self, self.value(instruction), kind, lanes)

    def constant(self, number: float, kind: str, lanes: int) -> Vector:
        if kind in FLOATS:  # LLVM spells both precisions as the bits of a double
            exact = np.float64(np.float32(number) if kind == "float" else number)
            entry = f"{kind} 0x{int(exact.view(np.uint64)):016X}"
        else:
            entry = f"{kind} {int(number)}"
        return Vector(self, f"<{', '.join([entry] * lanes)}>", kind, lanes)

    def call(self, function: str, kind: str, args: list[str]) -> str:
        """Call a function whose arguments and result all have one type."""
        self.declarations[function] = f"declare {kind} @{function}({', '.join([kind] * len(args))})"
        return self.value(f"call {kind} @{function}({', '.join(f'{kind} {arg}' for arg in args)})")

    def allocate(self, kind: str, count: int = 1) -> str:
        name = self.fresh()
        self.stack.append(f"{name} = alloca [{count} x {kind}], align 64")
        return name

    def on_stack(self, kind: str, values: Sequence[Integer]) -> str:
        start = self.allocate(kind, len(values))
        for k, value in enumerate(values):
            self.lines.append(f"store {kind} {value}, ptr {self.address(start, kind, k)}")
        return start

    def next_word(self) -> str:
        """The address of the next argument."""
        self.words += 1
        return self.address("%words", "i64", self.words - 1)

    def word(self) -> str:
        return self.value(f"load i64, ptr {self.next_word()}")

    def pointer(self) -> str:
        base = self.value(f"load ptr, ptr {self.address('%bases', 'ptr', self.word())}")
        return self.address(base, "i8", self.word())

    def address(self, pointer: str, kind: str, count: Integer, stride: Integer = 1) -> str:
        if not count or not stride:
            return pointer
        offset = count if stride == 1 else self.value(f"mul i64 {count}, {stride}")
        return self.value(f"getelementptr {_stored(kind)}, ptr {pointer}, i64 {offset}")

    def moved(
        self, pointer: str, kind: str, counters: Iterable[Integer], strides: Iterable[Integer]
    ) -> str:
        for counter, stride in zip(counters, strides, strict=True):
            pointer = self.address(pointer, kind, counter, stride)
        return pointer

    def assemble(self, scalars: list[str], kind: str) -> Vector:
        vector = Vector(self, "poison", kind, len(scalars))
        for lane, scalar in enumerate(scalars):
            text = f"insertelement {vector}, {kind} {scalar}, i32 {lane}"
            vector = self.vector(text, kind, len(scalars))
        return vector

    def load(self, pointer: str, kind: str, lanes: int, stride: Integer = 1) -> Vector:
        if stride not in (0, 1) and lanes > 1:
            return self.gather([self.address(pointer, kind, k, stride) for k in range(lanes)], kind)
        stored, count = _stored(kind), lanes if stride else 1
        vector = self.vector(f"load <{count} x {stored}>, ptr {pointer}, align 1", stored, count)
        return (vector.shuffled([0] * lanes) if count < lanes else vector).cast(kind)

    def gather(self, pointers: list[str], kind: str) -> Vector:
        scalars = [self.value(f"load {_stored(kind)}, ptr {at}, align 1") for at in pointers]
        return self.assemble(scalars, _stored(kind)).cast(kind)

    def store(self, vector: Vector, pointer: str, stride: Integer = 1) -> None:
        vector = vector.converted("zext", "i8") if vector.kind == "i1" else vector
        if stride == 1 or vector.lanes == 1:
            self.lines.append(f"store {vector}, ptr {pointer}, align 1")
            return
        for lane in range(vector.lanes):
            place = self.address(pointer, vector.kind, lane, stride)
            self.lines.append(f"store {vector.kind} {vector.lane(lane)}, ptr {place}, align 1")

    def fail_if(self, condition: Vector) -> None:
        self.failure = self.failure | condition if self.failure else condition

    def check(self) -> None:
        """Leave the kernel if a condition given to `fail_if` held."""
        if self.failure:
            bits = self.value(f"bitcast {self.failure} to i{self.failure.lanes}")
            failed = self.value(f"icmp ne i{self.failure.lanes} {bits}, 0")
            self.block, self.failure = self.fresh("passed"), None
            self.lines += [f"br i1 {failed}, label %failed, label %{self.block}", f"{self.block}:"]

    @contextmanager
    def loop(
        self, start: Integer, stop: Integer, step: int = 1, totals: list[Vector] | None = None
    ) -> Iterator[Integer]:
        """Yields the counter. What the body puts in `totals` is carried to the next turn."""
        if isinstance(start, int) and isinstance(stop, int) and start + step >= stop:
            yield start
            return
        totals, before = totals or [], self.block
        initial, counter = list(totals), self.fresh()
        body, after = self.fresh("body"), self.fresh("after")
        enters = self.value(f"icmp slt i64 {start}, {stop}")
        self.lines += [f"br i1 {enters}, label %{body}, label %{after}", f"{body}:"]
        totals[:] = current = [Vector(self, self.fresh(), t.kind, t.lanes) for t in totals]
        head, self.block = len(self.lines), body
        yield counter
        following = self.value(f"add nsw i64 {counter}, {step}")
        again = self.value(f"icmp slt i64 {following}, {stop}")
        self.lines += [f"br i1 {again}, label %{body}, label %{after}", f"{after}:"]
        phis = [f"{counter} = phi i64 [{start}, %{before}], [{following}, %{self.block}]"]
        for k, (first, last) in enumerate(zip(initial, totals, strict=True)):
            phi = f"phi {first.type} [{first.name}, %{before}], [{last.name}, %{self.block}]"
            phis.append(f"{current[k].name} = {phi}")
            totals[k] = self.vector(phi, first.kind, first.lanes)
        self.lines[head:head], self.block = phis, after

    @contextmanager
    def loops(
        self, sizes: Sequence[Integer], totals: list[Vector] | None = None
    ) -> Iterator[list[Integer]]:
        if not sizes:
            yield []
            return
        with self.loop(0, sizes[0], 1, totals) as counter, self.loops(sizes[1:], totals) as inner:
            yield [counter, *inner]

    def runs(self, length: Integer, widths: Sequence[int]) -> list[tuple[Integer, Integer, int]]:
        """Cover a length with blocks of each width in turn: their start, stop and width."""
        runs: list[tuple[Integer, Integer, int]] = []
        start: Integer = 0
        for width in filter(None, dict.fromkeys(widths)):
            if isinstance(length, int):
                stop: Integer = length - (length - int(start)) % width
            else:
                left = self.value(f"urem i64 {self.value(f'sub i64 {length}, {start}')}, {width}")
                stop = self.value(f"sub i64 {length}, {left}")
            runs += [(start, stop, width)] if start != stop else []
            start = stop
        return runs


def _stored(kind: str) -> str:
    return "i8" if kind == "i1" else kind
