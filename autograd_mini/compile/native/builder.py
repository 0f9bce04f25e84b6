"""Collects tasks. Each method adds those for one array operation, and returns the result's view."""

from collections.abc import Container, Hashable

import numpy as np

from ...arrays.tree import tree_map
from ...trace import Variable
from ...trace.simplify import number_in
from .ir import TYPES
from .tasks import Buffer, Call, Map, Shape, Sink, Task, View


class NoNativeForm(Exception):
    """The step is left to NumPy."""


def require(condition: object) -> None:
    if not condition:
        raise NoNativeForm


def is_constant_integer(item: object) -> bool:
    return isinstance(item, Variable) and number_in(item) is not None and item.dtype.kind in "iu"


def literal(item: object) -> object:
    """Axes and the like in Python's own integers, also where NumPy's were given."""

    def value_of(member: object) -> object:
        if not isinstance(member, Variable):
            return member
        require(member.constant is not None and member.dtype.kind in "biu")
        return member.constant.tolist()

    return tree_map(value_of, item)


class Builder:
    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self.views: dict[Variable, View] = {}
        self.maps: dict[Buffer, Map] = {}
        self.constants: dict[Hashable, tuple[View, np.ndarray]] = {}

    def view(self, arg: object, dtype: np.dtype) -> View:
        """The view of a variable as it is, or of a number as `dtype`."""
        arg = literal(arg) if is_constant_integer(arg) else arg
        if isinstance(arg, Variable):
            return self.views[arg]
        require(
            isinstance(arg, float)
            or (isinstance(arg, int) and abs(arg) < 2 ** (31 if dtype == np.int32 else 63))
        )
        with np.errstate(over="ignore"):
            return self.constant((repr(arg), dtype), np.array(arg).astype(dtype))

    def constant(self, key: Hashable, value: np.ndarray) -> View:
        if key not in self.constants:
            self.constants[key] = View.new(value.shape, value.dtype), np.ascontiguousarray(value)
        return self.constants[key][0]

    def map(
        self,
        op: str,
        dtype: np.dtype,
        *sources: View,
        work: np.dtype | None = None,
        table: View | None = None,
    ) -> View:
        shapes = {source.shape for source in sources}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        target, spread = View.new(shape, dtype), [source.broadcast(shape) for source in sources]
        self.maps[target.buffer] = Map(op, target, spread, dtype if work is None else work, table)
        self.tasks.append(self.maps[target.buffer])
        return target

    def sink(self, op: str, target: View, *sources: View, is_guarded: bool = False) -> None:
        spread = [source.broadcast(target.shape) for source in sources]
        self.tasks.append(Sink(op, target, spread, is_guarded))

    def call(self, node: Variable) -> View:
        target = View.new(node.shape, node.dtype)
        self.tasks.append(Call(node, [target], [self.views[operand] for operand in node.operands]))
        return target

    def copy(self, view: View) -> View:
        if view.dtype in TYPES and 0 not in view.shape:
            return self.map("copy", view.dtype, view)
        source = Variable(view.shape, view.dtype)
        self.views[source] = view
        return self.call(
            Variable(view.shape, view.dtype, function=np.copy, args=(source,), operands=[source])
        )

    def reshape(self, view: View, shape: Shape) -> View:
        return view.like(lambda a: a.reshape(shape)) or self.reshape(self.copy(view), shape)

    def reduce(self, op: str, dtype: np.dtype, source: View, axes: Container[int]) -> View:
        kept = tuple(1 if k in axes else size for k, size in enumerate(source.shape))
        if kept == source.shape:
            return self.map("copy", dtype, source)
        target = View.new(kept, dtype)
        self.sink(op, target.broadcast(source.shape), source)
        return target
