"""From NumPy calls to tasks. Slices, transposes and reshapes vanish into strides."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...ops.indexing import add_into_zeros, along, join, parts_of
from ...trace import Program, Variable
from ...trace.simplify import number_in
from .ir import TYPES
from .maths import IN_C_LIBRARY, has_form
from .tasks import Buffer, Call, Map, Product, Sink, Task, View, writes
from .tiles import Tile, tiles_of

LARGEST_PRODUCT = 1_500_000  # multiplications; beyond this BLAS wins, with its blocking and threads
LARGEST_VECTOR_PRODUCT = 2**17
MOST_C_LIBRARY_CALLS = 256  # beyond this NumPy's own vector forms repay the hand-over
LEAST_TILED = 4096  # smaller sums of slices are not worth a kernel for each tile
MOST_RECOMPUTED = 40
CHEAP = {"add", "subtract", "multiply", "negative", "copy"}
REDUCTIONS = {np.sum: "sum", np.max: "maximum", np.min: "minimum"}
ALIASES = {"fabs": "absolute", "positive": "copy", "conjugate": "copy", "float_power": "power"}


class NoNativeForm(Exception):
    """The step is left to NumPy."""


def _require(condition: Any) -> None:
    if not condition:
        raise NoNativeForm


class Lowering:
    def __init__(self, program: Program) -> None:
        self.tasks: list[Task] = []
        self.views = {node: View.new(node.shape, node.dtype) for node in program.inputs}
        self.maps: dict[Buffer, Map] = {}
        self.calls: dict[Variable, Call] = {}  # that return tuples
        self.constants: dict[Any, tuple[View, np.ndarray]] = {}
        for node in program.constants():
            self.views[node] = self._constant(node, node.constant)
        for node in program.steps:
            if node.shape is None:
                self.calls[node] = Call(node, [], [self.views[o] for o in node.operands])
                self.tasks.append(self.calls[node])
            elif node.operands[:1] and node.operands[0] in self.calls:  # its results, in order
                self.views[node] = View.new(node.shape, node.dtype)
                self.calls[node.operands[0]].targets.append(self.views[node])
            else:
                self.views[node] = self._native(node) or self._call(node)
        self.guards = [self._guarded(self.views[node]) for node in program.guards]
        self.outputs: list[View] = []
        computed = {view.buffer for task in self.tasks for view in writes(task)}
        for node in program.outputs:
            view = self.views[node]
            if not (view.is_whole() and view.buffer in computed):
                view = self._copy(view)
            computed.discard(view.buffer)
            self.outputs.append(view)

    def _native(self, node: Variable) -> View | None:
        before = len(self.tasks)
        try:
            _require(all(n.dtype in TYPES and 0 not in n.shape for n in (node, *node.operands)))
            return self._lower(node)
        except NoNativeForm:
            del self.tasks[before:]
            return None

    def _lower(self, node: Variable) -> View:
        function, args = node.function, node.args
        if function in REDUCTIONS:
            return self._reduce(node, **node.options)
        _require(not node.options)
        if function is np.matmul:
            return self._matmul(node)
        if isinstance(function, np.ufunc):
            return self._ufunc(node)
        if function is np.where:
            _require(len(args) == 3)
            sources = [self._view(args[0], bool), *(self._view(a, node.dtype) for a in args[1:])]
            return self._map("where", node.shape, node.dtype, sources)
        if function in (np.asarray, float):
            _require(node.dtype.kind != "i" or args[0].dtype.kind != "f")
            return self._map("copy", node.shape, node.dtype, [self.views[args[0]]])
        if function is np.broadcast_to:
            return self.views[args[0]].broadcast(node.shape)
        if function is np.transpose:
            return self.views[args[0]].permuted(args[1])
        if function is np.reshape:
            return self._reshape(self.views[args[0]], node.shape)
        if function is operator.getitem:
            view, positions, lookup = self._indexed(self.views[args[0]], args[1])
            if positions is None:
                return view
            return self._map("take", node.shape, node.dtype, [positions], lookup=(view, *lookup))
        if function is join:
            return self._join(node)
        _require(function is add_into_zeros)
        return self._scatter(node)

    def _ufunc(self, node: Variable) -> View:
        ufunc, args = node.function, node.args
        name = ALIASES.get(ufunc.__name__, ufunc.__name__)
        _require(getattr(np, ufunc.__name__, None) is ufunc)
        kinds = [_kind_of(arg) for arg in args]
        work = ufunc.resolve_dtypes((*kinds, None))[: len(args)]
        _require(work[0] == work[-1] and work[0] in TYPES and has_form(name, work[0]))
        sources = [self._view(arg, work[0]) for arg in args]
        exponent = number_in(args[1]) if name == "power" else None
        if exponent is not None and float(exponent) in (2, 3, 4, 5, 6, -1, -2, 0.5):
            return self._power(sources[0], float(exponent), node)
        _require(name not in IN_C_LIBRARY or math.prod(node.shape) <= MOST_C_LIBRARY_CALLS)
        return self._map(name, node.shape, node.dtype, sources, work[0])

    def _power(self, base: View, exponent: float, node: Variable) -> View:
        if exponent == 0.5:
            return self._map("sqrt", node.shape, node.dtype, [base])
        result = base
        for _ in range(int(abs(exponent)) - 1):
            result = self._map("multiply", node.shape, node.dtype, [result, base])
        return result if exponent > 0 else self._map("reciprocal", node.shape, node.dtype, [result])

    def _reduce(
        self, node: Variable, axis: Any = None, keepdims: bool = False, **others: Any
    ) -> View:
        _require(len(node.args) == 1 and not others)
        _require(node.function is np.sum or node.dtype.kind == "f")
        source = self.views[node.args[0]]
        ndim = len(source.shape)
        axes = range(ndim) if axis is None or not ndim else normalize_axis_tuple(axis, ndim)
        return self._reshape(
            self._reduced(REDUCTIONS[node.function], source, axes, node.dtype), node.shape
        )

    def _reduced(self, op: str, source: View, axes: Any, dtype: np.dtype) -> View:
        kept = tuple(1 if k in axes else size for k, size in enumerate(source.shape))
        if kept == source.shape:
            return self._map("copy", kept, dtype, [source])
        target = View.new(kept, dtype)
        self.tasks.append(Sink(op, target.broadcast(source.shape), [source]))
        return target

    def _matmul(self, node: Variable) -> View:
        _require(node.dtype.kind == "f")
        a, b = (self._view(arg, node.dtype) for arg in node.args)
        a, b = (v if v.buffer.dtype == node.dtype else self._copy(v, node.dtype) for v in (a, b))
        a = a if len(a.shape) > 1 else a.sliced(None)
        b = b if len(b.shape) > 1 else b.sliced((..., None))
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        rows, depth, columns = *a.shape[-2:], b.shape[-1]
        work = rows * depth * columns
        if 1 in (rows, depth, columns):  # plain loops, which can fuse with their neighbours
            _require(depth == 1 or work <= LARGEST_VECTOR_PRODUCT)
            shape = (*batch, rows, depth, columns)
            factors = [a.sliced((..., None)), b.sliced((..., None, slice(None), slice(None)))]
            factors = [factor.broadcast(shape) for factor in factors]
            order = list(range(len(shape)))  # follow the matrix through its memory
            matrix = factors[0 if columns == 1 else 1]
            if depth > 1:
                order[-3:] = sorted(order[-3:], key=lambda k: -abs(matrix.strides[k]))
            factors = [factor.permuted(order) for factor in factors]
            result = self._map("multiply", factors[0].shape, node.dtype, factors)
            if depth > 1:
                result = self._reduced("sum", result, [order.index(len(shape) - 2)], node.dtype)
            return self._reshape(result, node.shape)
        _require(work <= LARGEST_PRODUCT)
        b = b if b.strides[-1] == 1 else self._copy(b)
        target = View.new(node.shape, node.dtype)
        self.tasks.append(Product(target, [v.broadcast(batch + v.shape[-2:]) for v in (a, b)]))
        return target

    def _join(self, node: Variable) -> View:
        axis, *pieces = node.args
        target, start = View.new(node.shape, node.dtype), 0
        for piece in pieces:
            place = target.sliced(along(axis, slice(start, start + piece.shape[axis])))
            self.tasks.append(Sink("set", place, [self.views[piece]]))
            start += piece.shape[axis]
        return target

    def _scatter(self, node: Variable) -> View:
        _, _, indices, *pieces = node.args
        _require(node.dtype.kind == "f")
        target = View.new(node.shape, node.dtype)
        if math.prod(node.shape) >= LEAST_TILED and (tiles := tiles_of(node.shape, indices)):
            return self._tiled(target, tiles, pieces, recompute=len(set(map(repr, indices))) <= 2)
        self.tasks.append(Sink("set", target, [self._view(0, node.dtype).broadcast(node.shape)]))
        for index, piece in zip(indices, pieces, strict=True):
            place, positions, lookup = self._indexed(target, index)
            sources = [
                self.views[piece].broadcast(place.shape),
                *([positions] if positions else []),
            ]
            self.tasks.append(Sink("add_at" if positions else "add", place, sources, lookup))
        return target

    def _tiled(
        self, target: View, tiles: list[Tile], pieces: list[Variable], recompute: bool
    ) -> View:
        """Write each tile once, as the sum of the pieces that cover it."""
        dtype = target.buffer.dtype
        for index, parts in tiles:
            place, total, made = target.sliced(index), None, {}  # type: ignore[var-annotated]
            for number, whole_shape, part in parts:
                piece = self._reshape(self.views[pieces[number]], whole_shape)
                piece = self._recomputed(piece, part, made) if recompute else piece.sliced(part)
                total = (
                    piece if total is None else self._map("add", place.shape, dtype, [total, piece])
                )
            self.tasks.append(
                Sink("set", place, [total or self._view(0, dtype).broadcast(place.shape)])
            )
        return target

    def _recomputed(self, view: View, index: tuple, made: dict) -> View:
        """`view[index]`, by doing its cheap arithmetic again on the slices of its sources."""
        task, key = self.maps.get(view.buffer), (view, repr(index))
        if not task or task.target != view or task.op not in CHEAP or len(made) > MOST_RECOMPUTED:
            return view.sliced(index)
        if key not in made:
            made[key] = None
            sources = [self._recomputed(source, index, made) for source in task.sources]
            made[key] = self._map(task.op, sources[0].shape, view.buffer.dtype, sources, task.work)
        return made[key]

    def _indexed(self, view: View, index: Any) -> tuple[View, Any, Any]:
        """The part of `view` that slices pick; and for one array of positions, it and its axis."""
        parts = parts_of(index)
        arrays = [k for k, part in enumerate(parts) if not _is_basic(part)]
        if not arrays:
            return view.sliced(parts), None, None
        k = arrays[0]
        _require(len(arrays) == 1 and int not in map(type, parts))
        _require(isinstance(parts[k], Variable) and parts[k].dtype.kind == "i")
        whole, none = (view.sliced((*parts[:k], cut, *parts[k + 1 :])) for cut in np.s_[:, :0])
        axis = none.shape.index(0)
        positions, after = self.views[parts[k]], len(whole.shape) - axis - 1
        shape = whole.shape[:axis] + positions.shape + whole.shape[axis + 1 :]
        strides = whole.strides[:axis] + (0,) * len(positions.shape) + whole.strides[axis + 1 :]
        positions = positions.sliced((..., *[None] * after)).broadcast(shape)
        lookup = whole.shape[axis], whole.strides[axis]
        return View(view.buffer, shape, strides, whole.offset), positions, lookup

    def _reshape(self, view: View, shape: tuple[int, ...]) -> View:
        return view.like(lambda a: a.reshape(shape)) or self._reshape(self._copy(view), shape)

    def _guarded(self, view: View) -> View:
        in_memory_order = view.permuted(np.argsort(view.strides)[::-1])
        view = in_memory_order if in_memory_order.is_whole() else self._copy(view)
        view.buffer.is_guarded = True
        return view

    def _copy(self, view: View, dtype: Any = None) -> View:
        if view.buffer.dtype not in TYPES or 0 in view.shape:
            source = Variable(view.shape, view.buffer.dtype)
            self.views[source] = view
            return self._call(
                Variable(source.shape, source.dtype, False, np.copy, (source,), {}, [source])
            )
        return self._map("copy", view.shape, dtype or view.buffer.dtype, [view])

    def _map(
        self,
        op: str,
        shape: tuple,
        dtype: Any,
        sources: list[View],
        work: Any = None,
        lookup: Any = None,
    ) -> View:
        target = View.new(shape, dtype)
        sources = [source.broadcast(shape) for source in sources]
        self.maps[target.buffer] = Map(op, target, sources, dtype if work is None else work, lookup)
        self.tasks.append(self.maps[target.buffer])
        return target

    def _call(self, node: Variable) -> View:
        target = View.new(node.shape, node.dtype)
        self.tasks.append(Call(node, [target], [self.views[operand] for operand in node.operands]))
        return target

    def _view(self, arg: Any, dtype: Any) -> View:
        if isinstance(arg, Variable):
            return self.views[arg]
        _require(isinstance(arg, float) or (isinstance(arg, int) and abs(arg) < 2**31))
        with np.errstate(over="ignore"):
            return self._constant((repr(arg), np.dtype(dtype)), np.array(arg).astype(dtype))

    def _constant(self, key: Any, value: np.ndarray) -> View:
        if key not in self.constants:
            self.constants[key] = View.new(value.shape, value.dtype), np.ascontiguousarray(value)
        return self.constants[key][0]


def _kind_of(arg: Any) -> Any:
    """What `resolve_dtypes` takes: a dtype, or `float` or `int` for a Python number."""
    if isinstance(arg, Variable):
        return {"f": float, "i": int}.get(arg.dtype.kind, arg.dtype) if arg.is_number else arg.dtype
    _require(type(arg) in (float, int, bool))
    return np.dtype(bool) if type(arg) is bool else type(arg)


def _is_basic(part: Any) -> bool:
    if type(part) is slice:
        return all(end is None or type(end) is int for end in (part.start, part.stop, part.step))
    return part is None or part is ... or type(part) is int
