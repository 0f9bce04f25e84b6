"""Running a Program on a whole batch of examples at once.

Each basic op has a batch rule, which makes one call for all the examples. Any other op is opened up
into basic ones, and what cannot be is called for one example after another.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays.dispatch import constant_of, is_live, unwrap
from ..arrays.operators import ArrayLike, Function, Options
from ..arrays.tree import all_leaves, flatten, tree_map
from ..arrays.values import has_nan, is_float
from ..core.op import Array
from ..ops.declare import Axis, operand
from ..ops.indexing import add_into_zeros, assign, getitem, join, parts_of, scatter, with_entries
from ..ops.joint import Cotangents, JointOp
from ..ops.products import einsum
from ..ops.reductions import axes_of
from ..trace import Program, Variable
from ..trace.program import NUMBERS, GuardFailed
from ..trace.tracing import current_trace, trace_pure, tracers_in
from .derivatives import gradients_within_rule
from .loop import Loop


@dataclass
class Batch:
    """One value for each example, along the first axis of `values`."""

    values: Array

    shape = property(lambda self: self.values.shape[1:])
    ndim = property(lambda self: self.values.ndim - 1)

    def example(self, number: int) -> Array:
        """An empty batch makes one up, to learn shapes from. Its matrices can be inverted."""
        if len(self.values):
            return self.values[number]
        diagonal = np.eye(*self.shape[-2:]) if self.ndim > 1 else 0
        return np.full(self.shape, 0.25 + diagonal / 2).astype(self.values.dtype)[()]

    def with_ndim(self, ndim: int) -> Array:
        """With axes of length 1 put in front of each example, as broadcasting does."""
        added = (1,) * (ndim - self.ndim)
        return self.values.reshape(len(self.values), *added, *self.shape) if added else self.values


def run_batched(program: Program, inputs: Sequence[Array], size: int) -> list[Array]:
    """Inputs and outputs are Batches, or else the same for all examples."""

    def evaluate(step: Variable, args: tuple, options: Options) -> Array:
        if step.is_member():
            return args[0][args[1]]
        if getattr(step.op or step.function, "is_own", False):  # its rule need not be linear
            args = tree_map(
                lambda x: Batch(batched_values(x, size)) if _may_be_live(x) else x, args
            )
        if not any(type(leaf) is Batch for leaf in flatten((args, options))[0]):
            return step.evaluate(args, options)
        if step.shape is not None and step.dtype.kind in "biu":
            args = tree_map(
                lambda x: Batch(unwrap(x.values)) if type(x) is Batch else unwrap(x), args
            )
        result = _batch_rule(step, args, options)(step, size, *args, **options)
        if step.shape is None:
            return result
        if result.shape != (size, *step.shape):
            raise GuardFailed("the examples give results of different shapes")
        return Batch(step.with_own_dtype(result))

    return program.run(inputs, evaluate, lambda guard: has_nan(getattr(guard, "values", guard)))


def _may_be_live(item: Array) -> bool:
    is_differentiable_later = getattr(current_trace(), "keeps_ops_whole", False)
    return is_live(item) or (
        is_differentiable_later and isinstance(item, ArrayLike) and is_float(item)
    )


def batched_values(item: Array, size: int) -> Array:
    """The values of a Batch; anything else, repeated for each example."""
    if type(item) is Batch:
        return item.values
    return np.broadcast_to(item := operand(item), (size, *item.shape))


def _batch_rule(step: Variable, args: tuple, options: Options) -> Function:
    function, op = step.function, step.op
    if isinstance(function, Loop):
        return _loop
    if function is np.matmul and not options:
        return _matmul
    if function in (np.angle, np.imag) and len(step.operands) == 1 and args:
        return _elementwise
    if function is np.searchsorted and len(step.operands) == 2 and _is_lookup(*args):
        return lambda step, size, a, v, *rest, **options: function(a, v.values, *rest, **options)
    is_ufunc = isinstance(function, np.ufunc) and not function.signature
    if (is_ufunc and "where" not in options) or (op and (op.is_elementwise or op.takes_stacks)):
        return _elementwise
    if function in (np.argmax, np.argmin, np.argsort, np.any, np.all) and len(args) <= 2:
        return _reduction if set(options) <= {"axis", "keepdims", "kind"} else _by_other_ops
    if function in INDEXING and _has_batched_mask_or_slice(args):
        return _by_other_ops
    is_ours = op or function in (constant_of, *NUMBERS)
    return BATCH_RULES.get(function, _by_other_ops) if is_ours else _by_other_ops


def _elementwise(step: Variable, size: int, *args: Array, **options: Array) -> Array:
    ndim = max(len(variable.shape) for variable in step.operands)
    result = step.call([a.with_ndim(ndim) if type(a) is Batch else a for a in args], options)
    return result if step.shape is not None else tuple(map(Batch, result))


def _is_lookup(table: Array = None, wanted: Array = None, *settings: Array) -> bool:
    return type(table) is not Batch and type(wanted) is Batch


def _reduction(step: Variable, size: int, x: Batch, *axis: Axis, **options: Array) -> Array:
    chosen = axis[0] if axis else options.get("axis", -1 if step.function is np.argsort else None)
    values = x.values
    if chosen is None or not x.ndim:
        values, shifted = values.reshape(size, math.prod(x.shape)), 1
    else:
        axes = tuple(k + 1 for k in axes_of(x, chosen))
        shifted = axes if isinstance(chosen, tuple) else axes[0]  # type: ignore[assignment]
    if step.function is np.cumsum:
        return values.cumsum(shifted)
    return step.function(values, **options | {"axis": shifted}).reshape(size, *step.shape)


def _matmul(step: Variable, size: int, a: Array, b: Array) -> Array:
    """As an einsum, which makes one large product where a factor is the same for all examples."""
    if a.ndim == 1 and b.ndim == 2 and type(b) is not Batch:
        return a.values @ b
    if a.ndim == 2 and b.ndim == 1 and type(a) is not Batch:
        return b.values @ a.T
    example, row, inner, column = range(4)
    rows, columns = [row] * (a.ndim > 1), [column] * (b.ndim > 1)
    terms = [
        (x.values, [example, ..., *labels]) if type(x) is Batch else (x, [..., *labels])
        for x, labels in ((a, [*rows, inner]), (b, [inner, *columns]))
    ]
    first, second = terms if type(a) is Batch else terms[::-1]
    return einsum(*first, *second, [example, ..., *rows, *columns])


def _join(step: Variable, size: int, axis: int, *arrays: Array) -> Array:
    return np.concatenate([batched_values(array, size) for array in arrays], axis + 1)


class _Index:
    """An index into one example, as an index into the batch.

    NumPy puts the axes that arrays of positions make in one block. With positions for the examples
    in front, that block comes first, and has to be moved to where one example has it.
    """

    def __init__(self, index: Array, ndim: int, size: int, is_for_batch: bool) -> None:
        parts = [
            operand(p) if isinstance(p, list | tuple | range | bool) else p for p in parts_of(index)
        ]
        picking = [
            k for k, p in enumerate(parts) if not (p is None or p is ... or type(p) is slice)
        ]
        is_mask = [getattr(parts[k], "dtype", None) == bool for k in picking]  # noqa: E721
        ranks = [1 if mask else _ndim(parts[k]) for k, mask in zip(picking, is_mask, strict=True)]
        rank, is_batched = max(ranks, default=0), any(type(part) is Batch for part in parts)
        is_adjacent = not picking or picking[-1] - picking[0] == len(picking) - 1
        self.moves: tuple[list[int], list[int]] = [], []
        if not is_batched and (is_adjacent or not rank):
            self.index = (slice(None), *parts)
            return
        used = sum(type(p) is slice for p in parts) + sum(
            _ndim(parts[k]) if mask else 1 for k, mask in zip(picking, is_mask, strict=True)
        )
        before = sum(ndim - used if p is ... else 1 for p in parts[: picking[0]]) * is_adjacent
        parts = [part.with_ndim(rank) if type(part) is Batch else part for part in parts]
        examples = np.arange(size).reshape(size, *[1] * rank)
        self.index = (examples, *parts) if is_for_batch else tuple(parts)
        start = 0 if is_for_batch else before  # of the block, with the examples' axis first
        self.moves = [*range(start, start + rank + 1)], [0, *range(before + 1, before + rank + 1)]

    def taken(self, values: Array) -> Array:
        taken = getitem(values, self.index)
        return np.moveaxis(taken, *self.moves) if self.moves[0] else taken

    def to_put(self, values: Array) -> Array:
        return np.moveaxis(values, *self.moves[::-1]) if self.moves[0] else values


def _ndim(item: Array) -> int:
    return getattr(item, "ndim", 0)


def _has_batched_mask_or_slice(args: tuple) -> bool:
    """Whether the examples' indices could pick different numbers of entries."""

    def has_one(index: Array) -> bool:
        if type(index) in (tuple, list):
            return any(map(has_one, index))
        if type(index) is slice:
            return any(type(end) is Batch for end in all_leaves(index))
        return type(index) is Batch and index.values.dtype == bool

    return has_one(args[1] if len(args) < 4 else args[2])  # a scatter has its indices third


def _getitem(step: Variable, size: int, x: Array, index: Array) -> Array:
    is_batch = type(x) is Batch
    return _Index(index, x.ndim, size, is_batch).taken(x.values if is_batch else x)


def _scatter(
    step: Variable, size: int, shape: tuple, _: np.dtype, indices: tuple, *pieces: Array
) -> Array:
    places = [_Index(index, len(shape), size, True) for index in indices]
    values = [
        place.to_put(batched_values(piece, size))
        for place, piece in zip(places, pieces, strict=True)
    ]
    return scatter((size, *shape), [place.index for place in places], values)


def _assign(step: Variable, size: int, x: Array, index: Array, new: Array) -> Array:
    place, values = _Index(index, x.ndim, size, True), batched_values(x, size)
    shape = place.taken(unwrap(values)).shape
    new = new.with_ndim(len(shape) - 1) if type(new) is Batch else operand(new)
    return assign(values, place.index, place.to_put(np.broadcast_to(new, shape)))


def _loop(step: Variable, size: int, *args: Array) -> tuple:
    """One scan for all examples. A part of the state is a Batch if any step makes it one."""
    loop: Loop = step.function
    batched = [k for k, arg in enumerate(args) if type(arg) is Batch]
    gives_batch, count = loop.affected(batched, for_gradients=False), loop.state_count
    takes_batch = gives_batch[:count] + [k in batched for k in range(count, len(args))]
    state, xs, fixed = loop.split(_from_batches(args, takes_batch, size))
    xs = [
        x.swapaxes(0, 1) if is_batch else x
        for x, is_batch in zip(xs, takes_batch[count:], strict=False)
    ]

    def body(*values: Array) -> list[Array]:
        inputs = loop.body.as_inputs(values, skipped=takes_batch)
        return _from_batches(
            run_batched(loop.body, _to_batches(inputs, takes_batch), size), gives_batch, size
        )

    results = loop.derived_loop(
        ("batched", size, *batched), body, state, xs, fixed, loop.is_reversed
    )
    moved = [
        r.swapaxes(0, 1) if k >= count and gives_batch[k] else r for k, r in enumerate(results)
    ]
    return tuple(_to_batches(moved, gives_batch))


def _from_batches(items: Sequence[Array], are_batches: Sequence[bool], size: int) -> list[Array]:
    return [
        batched_values(x, size) if is_batch else x
        for x, is_batch in zip(items, are_batches, strict=True)
    ]


def _to_batches(items: Sequence[Array], are_batches: Sequence[bool]) -> list[Array]:
    return [Batch(x) if is_batch else x for x, is_batch in zip(items, are_batches, strict=True)]


class Mapped(JointOp):
    """A function of one example, as an op on batches. Its rule maps that function's pull-back."""

    def __init__(self, function: Function, are_batches: list[bool], size: int, like: Array) -> None:
        """`function` gives a list of arrays. The name and the flags are those of `like`."""
        self.function, self.are_batches, self.size = function, are_batches, size
        self.__name__ = like.__name__ if hasattr(like, "__name__") else like.name
        self.is_own = getattr(like, "is_own", False)
        self.is_opaque = getattr(like, "is_opaque", False)
        self.loops = False  # it cannot be opened up, and so takes one example after another

    def _example(self, values: Sequence[Array], number: int) -> list[Array]:
        pairs = zip(values, self.are_batches, strict=True)
        return [Batch(x).example(number) if is_batch else x for x, is_batch in pairs]

    def forward(self, *values: Array) -> Sequence[Array]:
        if not (self.loops or self.is_opaque):
            try:
                program, captured = trace_pure(self.function, self._example(values, 0), False)
                self.loops = program.has_own_ops()  # which could not be opened up
            except TypeError:  # it needs real arrays
                self.loops = True
            if not self.loops:
                inputs = [*_to_batches(values, self.are_batches), *captured]
                return [
                    batched_values(out, self.size)
                    for out in run_batched(program, inputs, self.size)
                ]
        if (trace := current_trace()) and (tracers_in(values) or self.is_opaque):
            return trace.record(self, values)
        rows = [self.function(*self._example(values, k)) for k in range(self.size or 1)]
        if any(len({np.shape(x) for x in column}) > 1 for column in zip(*rows, strict=True)):
            raise GuardFailed("the examples give results of different shapes")
        return [np.stack(column)[: self.size] for column in zip(*rows, strict=True)]

    def gradients(
        self, cotangents: Cotangents, results: list[Array], args: tuple, argnums: list[int]
    ) -> dict[int, Array]:
        given = [k for k, g in enumerate(cotangents) if g is not None]
        masks = [cotangents.reaching[k] for k in given if cotangents.reaching]

        def pull_back(*values: Array) -> list[Array]:
            seeds = dict(zip(given, values[len(args) :], strict=False))
            reaching = dict(zip(given, values[len(args) + len(given) :], strict=False))
            found = gradients_within_rule(
                self.function, values[: len(args)], argnums, seeds, reaching
            )
            return list(found[0].values())

        more = [cotangents[k] for k in given] + masks
        backwards = Mapped(pull_back, self.are_batches + [True] * len(more), self.size, self)
        found = zip(argnums, backwards(*args, *more), strict=True)
        return {k: g if self.are_batches[k] else g.sum(0) for k, g in found}


def _by_other_ops(step: Variable, size: int, *args: Array, **options: Array) -> Array:
    """The batch rule for a step that has none of its own."""
    pairs = zip(all_leaves((step.args, step.options)), all_leaves((args, options)), strict=True)
    leaves = [value for item, value in pairs if type(item) is Variable]

    def on_one_example(*operands: Array) -> list[Array]:
        remaining = iter(operands)
        filled = tree_map(
            lambda x: next(remaining) if type(x) is Variable else x, (step.args, step.options)
        )
        result = step.call(*filled)
        return list(result) if step.shape is None else [result]

    are_batches = [type(leaf) is Batch for leaf in leaves]
    mapped = Mapped(on_one_example, are_batches, size, step.op or step.function)
    is_op = step.function is step.op or isinstance(step.function, JointOp)
    mapped.loops = not is_op or getattr(step.function, "loops", False)
    results = mapped(*_from_batches(leaves, are_batches, size))
    return tuple(map(Batch, results)) if step.shape is None else results[0]


INDEXING = (operator.getitem, add_into_zeros, with_entries)
BATCH_RULES: dict[object, Function] = {
    **dict.fromkeys([np.sum, np.max, np.min, np.cumsum], _reduction),
    **dict.fromkeys([np.asarray, *NUMBERS], lambda step, size, x, *_: x.values.astype(step.dtype)),
    constant_of: lambda step, size, x: constant_of(x.values),
    np.reshape: lambda step, size, x, shape: x.values.reshape(size, *step.shape),
    np.transpose: lambda step, size, x, axes: x.values.transpose(0, *[k + 1 for k in axes]),
    np.broadcast_to: lambda step, size, x, shape: np.broadcast_to(
        x.with_ndim(len(shape)), (size, *shape)
    ),
    np.diagonal: lambda step, size, x, offset, *axes: x.values.diagonal(
        offset, *[k % x.ndim + 1 for k in axes]
    ),
    np.matmul: _matmul,
    operator.getitem: _getitem,
    add_into_zeros: _scatter,
    with_entries: _assign,
    join: _join,
}
