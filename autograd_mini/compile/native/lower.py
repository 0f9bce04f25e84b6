"""From NumPy calls to tasks. Slices, transposes and reshapes vanish into strides."""

import math
import operator
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...ops.indexing import add_into_zeros, along, join, with_entries
from ...trace import Program, Variable
from ...trace.simplify import number_in
from .borrowed import PREFIX, inner_loop, matrix_ufunc
from .builder import Builder, NoNativeForm, is_constant_integer, literal, require
from .indexing import INT64, indexed, scattered, updated
from .ir import TYPES
from .maths import has_form
from .products import beats_blas
from .tasks import Call, Product, View, writes

SIMPLE_EXPONENTS = (2, 3, 4, 5, 6, -1, -2, 0.5, 1.5, 2.5, -0.5, -1.5, -2.5)
REDUCTIONS = {np.sum: "sum", np.max: "max", np.min: "min"}
SEARCHES = {np.argmax: "max", np.argmin: "min"}
FLOAT64 = np.dtype(np.float64)
ALIASES = {"fabs": "absolute", "positive": "copy", "conjugate": "copy", "float_power": "power"}


class Lowering(Builder):
    def __init__(self, program: Program) -> None:
        super().__init__()
        self.views |= {node: View.new(node.shape, node.dtype) for node in program.inputs}
        self.views |= {node: self.constant(node, node.constant) for node in program.constants()}
        self.users: dict[Variable, list[Variable]] = defaultdict(list)
        for node in program.steps:
            for operand in node.operands:
                self.users[operand].append(node)
        self.guarded, self.guards = set(program.guards), list[View]()
        self.increments = _increments(program, self.users)
        self.overwritten = {table for table, _ in self.increments.values()}
        self.overwritten |= {n.args[0] for n in program.steps if n.function is with_entries}

        merged = {scatter for _, scatter in self.increments.values()}
        for node in program.steps:
            results = [node] if node.shape is not None else self.users[node]  # a tuple's members
            ufunc = matrix_ufunc(node)
            if ufunc and all(map(_is_matrices, node.operands)):
                self._linear_algebra(ufunc, node.operands, results)
            elif node.shape is None:
                sources = [self.views[operand] for operand in node.operands]
                sources = [view if view.is_dense() else self.copy(view) for view in sources]
                self.views |= {result: View.new(result.shape, result.dtype) for result in results}
                self.tasks.append(Call(node, [self.views[result] for result in results], sources))
            elif node not in merged:
                self._step(node)

        guarded = [self.views[node] for node in program.guards if node in self.views]
        self.guards += [self._guard(view) for view in guarded if 0 not in view.shape]
        self.outputs: list[View] = []
        computed = {view.buffer for task in self.tasks for view in writes(task)}
        for node in program.outputs:
            view = self.views[node]
            if not (view.is_whole() and view.buffer in computed):
                view = self.copy(view)
            computed.discard(view.buffer)
            self.outputs.append(view)

    def _step(self, node: Variable) -> None:
        if node in self.views:
            return
        if node in self.increments or node.function is with_entries:
            # Read what can be read of the old entries now, so that nothing needs them later.
            old = self.increments[node][0] if node in self.increments else node.args[0]
            for user in self.users[old]:
                if user.function is operator.getitem and self.views.keys() >= {*user.operands}:
                    self._step(user)
        before = len(self.tasks)
        try:
            require(_fits(node))
            self.views[node] = self._lower(node)
        except NoNativeForm:
            del self.tasks[before:]
            if node in self.increments:
                self._step(self.increments[node][1])
            self.views[node] = self.call(node)

    def _lower(self, node: Variable) -> View:
        function, args, dtype = node.function, node.args, node.dtype
        if function in (*REDUCTIONS, *SEARCHES, np.any, np.all, np.cumsum):
            return self._along_axes(node)
        require(not node.options)
        if node in self.increments:
            table, scatter = self.increments[node]
            require(_fits(scatter))
            changes = list(zip(scatter.args[2], scatter.args[3:], strict=True))
            return updated(self, self.views[table], "increment", changes, scatter in self.guarded)
        if function is np.matmul:
            return self._matmul(node)
        if isinstance(function, np.ufunc):
            return self._ufunc(node)
        if function is np.convolve:
            return self._convolve(node)
        if function is np.where:
            require(len(args) == 3)
            choices = [self.view(arg, dtype) for arg in args[1:]]
            return self.map("where", dtype, self.view(args[0], np.dtype(bool)), *choices)
        if function is join:
            (axis,) = _axes(args[0], len(node.shape))
            return self._join(dtype, axis, [self.view(arg, dtype) for arg in args[1:]])
        if function is add_into_zeros:
            return scattered(self, node)
        require(args and isinstance(args[0], Variable))
        first = self.view(args[0], dtype)
        if function in (np.asarray, float, int, bool):
            require(dtype.kind != "i" or first.dtype.kind != "f")
            return self.map("copy", dtype, first)
        if function is np.broadcast_to:
            return first.broadcast(node.shape)
        if function is np.transpose and len(args) == 2:
            return first.permuted(_axes(args[1], len(first.shape)) or range(len(first.shape))[::-1])
        if function is np.reshape and len(args) == 2:
            return self.reshape(first, node.shape)
        if function is operator.getitem:
            entries, *offsets = indexed(self, first, args[1])
            if offsets:
                return self.map("take", dtype, *offsets, table=entries)
            return self.copy(entries) if args[0] in self.overwritten else entries
        if function is np.diagonal:
            return first.through(operator.methodcaller("diagonal", *map(literal, args[1:])))
        require(function is with_entries)
        require(dtype.kind != "i" or np.can_cast(_kind_of(args[2]), dtype))  # else NumPy checks
        return updated(self, first, "store", [(args[1], args[2])])

    def _ufunc(self, node: Variable) -> View:
        ufunc, args = node.function, node.args
        name = ALIASES.get(ufunc.__name__, ufunc.__name__)
        require(getattr(np, ufunc.__name__, None) is ufunc)
        kinds = list(map(_kind_of, args))
        if all(kind is int for kind in kinds):  # NumPy would compare these as objects
            kinds = [INT64] * len(kinds)
        work, *others, _ = ufunc.resolve_dtypes((*kinds, None))
        require(work in TYPES and all(other == work for other in others))
        sources = [self.view(arg, work) for arg in args]
        exponent = number_in(args[1]) if name == "power" and work.kind == "f" else None
        if exponent is not None and float(exponent) in SIMPLE_EXPONENTS:
            return self._power(sources[0], float(exponent), work)
        if not has_form(name, work):
            require(work.kind == "f" and inner_loop(ufunc, work.char) and not ufunc.signature)
            name = PREFIX + ufunc.__name__
        return self.map(name, node.dtype, *sources, work=work)

    def _power(self, base: View, exponent: float, dtype: np.dtype) -> View:
        if exponent == 0.5:
            return self.map("sqrt", dtype, base)
        result = base
        if exponent % 1:  # these powers of -0 and of -inf are those of 0 and inf
            zero, infinity, lowest = (self.view(x, dtype) for x in (0.0, math.inf, -math.inf))
            is_lowest = self.map("equal", np.dtype(bool), base, lowest, work=dtype)
            base = self.map("where", dtype, is_lowest, infinity, self.map("add", dtype, base, zero))
            result = self.map("sqrt", dtype, base)
        for _ in range(math.ceil(abs(exponent)) - 1):
            result = self.map("multiply", dtype, result, base)
        return result if exponent > 0 else self.map("reciprocal", dtype, result)

    def _along_axes(self, node: Variable) -> View:
        operand, *rest = node.args
        require(isinstance(operand, Variable) and len(rest) <= 1)
        require(node.options.keys() <= {"axis", "keepdims"})
        source = self.view(operand, node.dtype)
        axis, ndim = rest[0] if rest else node.options.get("axis"), len(source.shape)
        if node.function is np.cumsum:
            (axis,) = _axes(axis, len(node.shape)) or [0]
            target = View.new(node.shape, node.dtype)
            totals = View.new(target.sliced(*along(axis, slice(1))).shape, node.dtype)
            self.sink("running_sum", target, self.reshape(source, node.shape), totals)
            return target
        axes = range(ndim) if axis is None or not ndim else _axes(axis, ndim)
        if node.function in (np.any, np.all):  # count the entries that settle the answer
            op = "copy" if node.function is np.any else "logical_not"
            count = self.reduce("sum", INT64, self.map(op, node.dtype, source), axes)
            result = self.map(op, node.dtype, count)
        elif node.function in SEARCHES:
            require(source.dtype.kind == "f" and len(axes) == 1)
            result = self.map(
                "copy", node.dtype, self._search(SEARCHES[node.function], source, *axes)
            )
        else:
            require(node.function is np.sum or node.dtype.kind == "f")
            result = self.reduce(REDUCTIONS[node.function], node.dtype, source, axes)
        return self.reshape(result, node.shape)

    def _search(self, op: str, source: View, axis: int) -> View:
        """The lowest position at which the "max" or "min" stands, as a float."""
        best = self._checked(self.reduce(op, source.dtype, source, [axis]), source.dtype)
        is_best = self.map("equal", np.dtype(bool), source, best, work=source.dtype)
        count, later_axes = source.shape[axis], len(source.shape) - axis - 1
        positions = self.constant(range(count), np.arange(float(count))).sliced(
            ..., *[None] * later_axes
        )
        found = self.map("where", FLOAT64, is_best, positions, self.view(count, FLOAT64))
        return self.reduce("min", FLOAT64, found, [axis])

    def _matmul(self, node: Variable) -> View:
        dtype = node.dtype
        require(dtype.kind == "f")
        a, b = (self._as(dtype, arg) for arg in node.args)
        a = a if len(a.shape) > 1 else a.sliced(None)
        b = b if len(b.shape) > 1 else b.sliced(..., None)
        if math.prod(b.shape[:-2]) == 1:  # one matrix for the whole batch: one taller product
            a, b = a.like(lambda a: a.reshape(-1, a.shape[-1])) or a, self.reshape(b, b.shape[-2:])
        elif math.prod(a.shape[:-2]) == 1 == b.shape[-1]:  # likewise, for a batch of columns
            rows_of_b = self.reshape(b, (math.prod(b.shape[:-2]), b.shape[-2]))
            a, b = rows_of_b, self.reshape(a, a.shape[-2:]).permuted((1, 0))
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        rows, depth, columns = *a.shape[-2:], b.shape[-1]
        require(beats_blas(rows, depth, columns))
        if 1 not in (rows, depth, columns):
            target = View.new((*batch, rows, columns), dtype)
            self.tasks.append(Product(target, [v.broadcast(batch + v.shape[-2:]) for v in (a, b)]))
            return self.reshape(target, node.shape)

        # Plain loops can fuse with their neighbours. They follow the matrix through its memory.
        shape = (*batch, rows, depth, columns)
        factors = [a.sliced(..., None), b.sliced(..., None, slice(None), slice(None))]
        factors = [factor.broadcast(shape) for factor in factors]
        order, matrix = list(range(len(shape))), factors[0 if columns == 1 else 1]
        if depth > 1:
            order[-3:] = sorted(order[-3:], key=lambda k: -abs(matrix.strides[k]))
        result = self.map("multiply", dtype, *(factor.permuted(order) for factor in factors))
        if depth > 1:
            result = self.reduce("sum", dtype, result, [order.index(len(shape) - 2)])
        return self.reshape(result, node.shape)

    def _linear_algebra(
        self, ufunc: np.ufunc, operands: list[Variable], results: list[Variable]
    ) -> None:
        """As NumPy does, this computes in float64."""
        views = [self._as(FLOAT64, operand) for operand in operands]
        batch = np.broadcast_shapes(*(view.shape[:-2] for view in views))
        views = [view.broadcast(batch + view.shape[-2:]) for view in views]
        sources = [self.reshape(view, (-1, *view.shape[-2:])) for view in views]
        targets = [View.new((math.prod(batch), *r.shape[len(batch) :]), FLOAT64) for r in results]
        self.tasks.append(Call(Variable(None, None, function=ufunc), targets, sources, True))
        for result, target in zip(results, targets, strict=True):
            self.views[result] = self.reshape(self._checked(target, result.dtype), result.shape)

    def _convolve(self, node: Variable) -> View:
        *signals, mode = node.args
        require(mode in ("full", "valid") and node.dtype.kind == "f" and len(signals) == 2)
        v, a = sorted((self._as(node.dtype, x) for x in signals), key=lambda view: view.shape)
        require(len(v.shape) == 1)
        if mode == "full" and v.shape[0] > 1:
            zeros = self.view(0, node.dtype).broadcast((v.shape[0] - 1,))
            a = self._join(node.dtype, 0, [zeros, a, zeros])
        windows = a._replace(shape=(*node.shape, *v.shape), strides=a.strides * 2)
        terms = self.map("multiply", node.dtype, windows, v.sliced(slice(None, None, -1)))
        total = self.reshape(self.reduce("sum", node.dtype, terms, [1]), node.shape)
        return self._checked(total, node.dtype)  # those zeros would make an infinity NaN

    def _checked(self, view: View, dtype: np.dtype) -> View:
        """A copy, in which a NaN stops the program."""
        copy = self.map("copy", dtype, view)
        self.guards.append(self._guard(copy))
        return copy

    def _as(self, dtype: np.dtype, arg: object) -> View:
        view = self.view(arg, dtype)
        return view if view.dtype == dtype else self.map("copy", dtype, view)

    def _join(self, dtype: np.dtype, axis: int, pieces: list[View]) -> View:
        shape, start = list(pieces[0].shape), 0
        shape[axis] = sum(piece.shape[axis] for piece in pieces)
        target = View.new(tuple(shape), dtype)
        for piece in pieces:
            stop = start + piece.shape[axis]
            self.sink("store", target.sliced(*along(axis, slice(start, stop))), piece)
            start = stop
        return target

    def _guard(self, view: View) -> View:
        in_memory_order = view.permuted(np.argsort(view.strides)[::-1].tolist())
        view = in_memory_order if in_memory_order.is_whole() else self.copy(view)
        view.buffer.is_guarded = True
        return view


def _increments(
    program: Program, users: dict[Variable, list[Variable]]
) -> dict[Variable, tuple[Variable, Variable]]:
    """The steps `table + add_into_zeros(...)` that touch few entries, each with its two terms."""
    found: dict[Variable, tuple[Variable, Variable]] = {}
    outputs = set(program.outputs)
    for node in program.steps:
        if node.function is not np.add or len(node.operands) != 2 or node.dtype.kind != "f":
            continue
        if any((term.shape, term.dtype) != (node.shape, node.dtype) for term in node.operands):
            continue
        for table, scatter in (node.operands[::-1], node.operands):
            is_only_use = users[scatter] == [node] and scatter not in outputs
            if scatter.function is add_into_zeros and is_only_use:
                touched = sum(math.prod(getattr(p, "shape", ())) for p in scatter.args[3:])
                found |= {node: (table, scatter)} if 2 * touched <= math.prod(node.shape) else {}
    return found


def _fits(node: Variable) -> bool:
    arrays = [node, *(operand for operand in node.operands if not is_constant_integer(operand))]
    return all(array.dtype in TYPES and 0 not in array.shape for array in arrays)


def _is_matrices(node: Variable) -> bool:
    return node.dtype in TYPES and len(node.shape) > 1 and 0 not in node.shape


def _axes(axis: object, ndim: int) -> Sequence[int]:
    return () if axis is None else normalize_axis_tuple(literal(axis), ndim)  # type: ignore[arg-type]


def _kind_of(arg: object) -> np.dtype | type:
    """What `resolve_dtypes` takes: a dtype, or `float` or `int` for a Python number."""
    if isinstance(arg, Variable):
        dtype: np.dtype = arg.dtype
        return {"f": float, "i": int}.get(dtype.kind, dtype) if arg.is_number else dtype
    require(type(arg) in (float, int, bool))
    return np.dtype(bool) if type(arg) is bool else type(arg)
