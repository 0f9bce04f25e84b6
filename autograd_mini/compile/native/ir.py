"""Just enough to write LLVM's text form: vectors with operators, memory, and counted loops."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

TYPES = {
    np.dtype(np.float64): "double", np.dtype(np.float32): "float",
    np.dtype(np.int64): "i64", np.dtype(np.int32): "i32", np.dtype(bool): "i1",
}  # fmt: skip
BITS = {"double": 64, "float": 32, "i64": 64, "i32": 32, "i1": 8}  # in memory
FLOATS = ("double", "float")


def _arithmetic(on_floats: str, on_integers: str, swap: bool = False) -> Any:
    def method(self: "Vector", other: Any) -> "Vector":
        a, b = (self.like(other), self) if swap else (self, self.like(other))
        instruction = on_floats if self.kind in FLOATS else on_integers
        result_kind = "i1" if "cmp" in instruction else self.kind
        return self.code.vector(f"{instruction} {a}, {b.name}", result_kind, self.lanes)

    return method


class Vector:
    """`lanes` numbers of one kind. No fast-math flags: NaN and infinity behave as in NumPy."""

    def __init__(self, code: "Code", name: str, kind: str, lanes: int) -> None:
        self.code, self.name, self.kind, self.lanes = code, name, kind, lanes
        self.type = f"<{lanes} x {kind}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swap=True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")
    __lt__, __le__ = _arithmetic("fcmp olt", "icmp slt"), _arithmetic("fcmp ole", "icmp sle")
    __gt__, __ge__ = _arithmetic("fcmp ogt", "icmp sgt"), _arithmetic("fcmp oge", "icmp sge")
    equals, differs = _arithmetic("fcmp oeq", "icmp eq"), _arithmetic("fcmp une", "icmp ne")

    def __neg__(self) -> "Vector":
        return (
            self.code.vector(f"fneg {self}", self.kind, self.lanes)
            if self.kind in FLOATS
            else 0 - self
        )

    def like(self, other: Any) -> "Vector":
        return (
            other if isinstance(other, Vector) else self.code.constant(other, self.kind, self.lanes)
        )

    def select(self, a: Any, b: Any) -> "Vector":
        a, b = (a, a.like(b)) if isinstance(a, Vector) else (b.like(a), b)
        return self.code.vector(f"select {self}, {a}, {b}", a.kind, self.lanes)

    def intrinsic(self, name: str, *others: Any) -> "Vector":
        args = ", ".join(str(self.like(arg)) for arg in (self, *others))
        return self.code.vector(
            self.code.call(self.type, f"llvm.{name}.{self.suffix()}", args), self.kind, self.lanes
        )

    def suffix(self) -> str:
        return f"v{self.lanes}" + (f"f{BITS[self.kind]}" if self.kind in FLOATS else self.kind)

    def converted(self, instruction: str, kind: str) -> "Vector":
        return self.code.vector(
            f"{instruction} {self} to <{self.lanes} x {kind}>", kind, self.lanes
        )

    def cast(self, kind: str) -> "Vector":
        if kind == self.kind or kind == "i1":
            return self if kind == self.kind else self.differs(0)
        if self.kind == "i1":
            return self.select(self.code.constant(1, kind, self.lanes), 0)
        widens = BITS[kind] > BITS[self.kind]
        if self.kind in FLOATS:
            return self.converted("fpext" if widens else "fptrunc", kind)
        return self.converted("sitofp" if kind in FLOATS else "sext" if widens else "trunc", kind)

    def lane(self, number: int) -> str:
        return self.code.value(f"extractelement {self}, i32 {number}")


class Code:
    """The body of a kernel: `ptr kernel(ptr bases, ptr words)`.

    It reads its addresses from `words`, as pairs of an index into `bases` and a byte offset. It
    returns the word after them, or null if a check failed.
    """

    def __init__(self, declarations: dict[str, str]) -> None:
        self.head: list[str] = []
        self.lines: list[str] = []
        self.declarations = declarations  # of the whole module, by name
        self.is_long = False  # then sharing code saves more compiling than its calls cost
        self.count = self.words = 0
        self.block = "entry"
        self.failures: dict[int, str] = {}

    def text(self, name: str) -> str:
        failed = "false"
        for lanes, variable in self.failures.items():
            bits = self.value(f"bitcast {self.get(variable, 'i1', lanes)} to i{lanes}")
            failed = self.value(f"or i1 {failed}, {self.value(f'icmp ne i{lanes} {bits}, 0')}")
        following = self.address("%words", "i64", self.words)
        result = self.value(f"select i1 {failed}, ptr null, ptr {following}")
        return self._function(f"ptr @{name}(ptr %bases, ptr %words)", f"ptr {result}")

    def _function(self, signature: str, result: str) -> str:
        body = "\n".join([*self.head, *self.lines, f"ret {result}"])
        return f"define {signature} nounwind {{\nentry:\n{body}\n}}"

    def shared(self, function: Callable[[Vector], Vector], x: Vector) -> Vector:
        """`function(x)`, as a call of code that is written once for the whole module."""
        name = f"{function.__name__}.{x.suffix()}"
        if name not in self.declarations:
            own = Code(self.declarations)
            result = function(Vector(own, "%x", x.kind, x.lanes))
            self.declarations[name] = own._function(f"{x.type} @{name}({x.type} %x)", str(result))
        return self.vector(f"call {x.type} @{name}({x})", x.kind, x.lanes)

    def fresh(self) -> str:
        self.count += 1
        return f"%v{self.count}"

    def value(self, instruction: str) -> str:
        name = self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def vector(self, instruction: str, kind: str, lanes: int) -> Vector:
        return Vector(self, self.value(instruction), kind, lanes)

    def constant(self, number: Any, kind: str, lanes: int) -> Vector:
        text = str(int(number) if kind not in FLOATS else 0)
        if kind in FLOATS:  # LLVM spells both precisions as the bits of a double
            exact = np.float64(np.float32(number) if kind == "float" else number)
            text = f"0x{int(exact.view(np.uint64)):016X}"
        return Vector(self, f"splat ({kind} {text})", kind, lanes)

    def call(self, result: str, function: str, args: str) -> str:
        types = ", ".join(
            arg.rpartition(" splat")[0] or arg.rpartition(" ")[0] for arg in args.split(", ")
        )
        self.declarations[function] = f"declare {result} @{function}({types})"
        return f"call {result} @{function}({args})"

    def word(self) -> str:
        self.words += 1
        return self.value(f"load i64, ptr {self.address('%words', 'i64', self.words - 1)}")

    def pointer(self) -> str:
        base = self.value(f"load ptr, ptr {self.address('%bases', 'ptr', self.word())}")
        return self.address(base, "i8", self.word())

    def address(self, pointer: str, kind: str, offset: Any) -> str:
        kind = "i8" if kind == "i1" else kind
        return (
            self.value(f"getelementptr {kind}, ptr {pointer}, i64 {offset}") if offset else pointer
        )

    def moved(self, pointer: str, kind: str, counters: Any, strides: Any) -> str:
        for counter, stride in zip(counters, strides, strict=True):
            if stride and counter:
                pointer = self.address(pointer, kind, self.value(f"mul i64 {counter}, {stride}"))
        return pointer

    def assemble(self, scalars: list[str], kind: str) -> Vector:
        vector = Vector(self, "poison", kind, len(scalars))
        for lane, scalar in enumerate(scalars):
            vector = self.vector(
                f"insertelement {vector}, {kind} {scalar}, i32 {lane}", kind, len(scalars)
            )
        return vector

    def load(self, pointer: str, kind: str, lanes: int, stride: int = 1) -> Vector:
        if stride not in (0, 1) and lanes > 1:
            return self.gather(
                [self.address(pointer, kind, k * stride) for k in range(lanes)], kind
            )
        stored, count = "i8" if kind == "i1" else kind, lanes if stride else 1
        vector = self.vector(f"load <{count} x {stored}>, ptr {pointer}, align 1", stored, count)
        if count < lanes:
            mask = f"<{lanes} x i32> zeroinitializer"
            vector = self.vector(
                f"shufflevector {vector}, {vector.type} poison, {mask}", stored, lanes
            )
        return vector.cast(kind)

    def gather(self, pointers: list[str], kind: str) -> Vector:
        stored = "i8" if kind == "i1" else kind
        scalars = [self.value(f"load {stored}, ptr {pointer}, align 1") for pointer in pointers]
        return self.assemble(scalars, stored).cast(kind)

    def store(self, vector: Vector, pointer: str, stride: int = 1) -> None:
        vector = vector.converted("zext", "i8") if vector.kind == "i1" else vector
        if stride == 1 or vector.lanes == 1:
            self.lines.append(f"store {vector}, ptr {pointer}, align 1")
            return
        for lane in range(vector.lanes):
            place = self.address(pointer, vector.kind, lane * stride)
            self.lines.append(f"store {vector.kind} {vector.lane(lane)}, ptr {place}, align 1")

    def variable(self, initial: Vector) -> str:
        name = self.fresh()
        self.head.append(f"{name} = alloca {initial.type}")
        self.set(name, initial)
        return name

    def get(self, variable: str, kind: str, lanes: int) -> Vector:
        return self.vector(f"load <{lanes} x {kind}>, ptr {variable}", kind, lanes)

    def set(self, variable: str, vector: Vector) -> None:
        self.lines.append(f"store {vector}, ptr {variable}")

    def fail_if(self, condition: Vector) -> None:
        if condition.lanes not in self.failures:
            name = self.failures[condition.lanes] = self.fresh()
            self.head += [
                f"{name} = alloca {condition.type}",
                f"store {condition.like(0)}, ptr {name}",
            ]
        variable = self.failures[condition.lanes]
        self.set(variable, self.get(variable, "i1", condition.lanes) | condition)

    @contextmanager
    def loop(self, start: Any, stop: int | None = None, step: int = 1) -> Iterator[Any]:
        """Yields the counter. There is at least one turn, and without `stop` just one."""
        if stop is None or start + step >= stop:
            yield start
            return
        counter, following, again = self.fresh(), self.fresh(), self.fresh()
        body, latch, after = (f"{name}{self.count}" for name in ("body", "latch", "after"))
        self.lines += [f"br label %{body}", f"{body}:"]
        self.lines.append(f"{counter} = phi i64 [{start}, %{self.block}], [{following}, %{latch}]")
        self.block = body
        yield counter
        self.lines += [
            f"br label %{latch}",
            f"{latch}:",
            f"{following} = add nsw i64 {counter}, {step}",
        ]
        self.lines.append(f"{again} = icmp slt i64 {following}, {stop}")
        self.lines += [f"br i1 {again}, label %{body}, label %{after}", f"{after}:"]
        self.block = after

    @contextmanager
    def loops(self, sizes: Any) -> Iterator[list[Any]]:
        if not sizes:
            yield []
            return
        with self.loop(0, sizes[0]) as counter, self.loops(sizes[1:]) as inner:
            yield [counter, *inner]


def blocks(length: int, width: int) -> list[tuple[int, int, int]]:
    """Start, stop and width of the whole blocks, and of the one that is left over."""
    whole = length - length % width
    return [run for run in ((0, whole, width), (whole, length, length % width)) if run[0] < run[1]]
