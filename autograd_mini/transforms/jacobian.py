"""Jacobians: a pull-back, mapped over the rows of an identity matrix."""

import contextlib
import functools
import math
from collections.abc import Iterator

import numpy as np

from ..arrays.memory import seldom_collecting
from ..arrays.operators import Function
from ..arrays.tree import Tree, unflatten
from ..core.graph import history
from ..core.op import Array, watcher
from ..ops.joint import JointStep
from ..trace.program import GuardFailed
from ..trace.tracing import current_trace, trace_pure
from .batching import Batch, batched_values, run_batched
from .derivatives import Argnums, Recording, select
from .rows import pull_back_rows

TALL = 8  # with more outputs than this for each input, a Jacobian is built by columns
FEW_ROWS = 4  # up to this many, pulling rows back one by one is faster than a batch
MOST_ENTRIES = 2**17  # in one array of a batch; more would no longer fit the processor's cache
MOST_COMPILED_ENTRIES = 2**25  # the same limit inside `jit`


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns all first derivatives, shaped as the result and then the argument."""

    @functools.wraps(f, updated=())
    def derivatives(*args: Tree, **options: Tree) -> Tree:
        function, chosen = select(f, argnums, args, options)
        with seldom_collecting():
            return _jacobian(Recording(function, chosen))

    return derivatives


def _jacobian(recorded: Recording) -> Tree:
    shapes = [shape for shape, _ in recorded.inputs.values()]
    is_tall = sum(out.size for out in recorded.outputs) > TALL * sum(map(math.prod, shapes))
    if is_tall and not recorded.has_own_ops():  # a user's rule need not be linear
        columns = _blocks(recorded.transposed())
        blocks = [
            [
                _input_last(column[k], len(shape))
                for column, shape in zip(columns, shapes, strict=True)
            ]
            for k in range(len(recorded.outputs))
        ]
    else:
        blocks = _blocks(recorded)
    return unflatten(recorded.results, [unflatten(recorded.arguments, block) for block in blocks])


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns all second derivatives."""
    return jacobian(jacobian(f, argnums), argnums)


def _blocks(recorded: Recording) -> list[list[Array]]:
    """For each output and each input, the block of the Jacobian."""
    return [_rows(recorded, number) for number in range(len(recorded.outputs))]


def _rows(recorded: Recording, number: int) -> list[Array]:
    out = recorded.outputs[number]
    dtype = np.result_type(out.dtype, 1.0)

    def pull_back(seed: Array) -> list[Array]:
        return recorded.gradients(
            [seed if k == number else None for k in range(len(recorded.outputs))]
        )

    def seeds(count: int) -> Iterator[np.ndarray]:
        """The rows of an identity matrix, `count` at a time."""
        for start in range(0, out.size, count):
            yield np.eye(min(count, out.size - start), out.size, start, dtype).reshape(
                -1, *out.shape
            )

    if not out.ndim:
        return pull_back(dtype.type(1))
    if not out.size:
        return [np.zeros(out.shape + shape, dtype) for shape, dtype in recorded.inputs.values()]
    for way in _ways_to_batch(recorded, out.size):
        with contextlib.suppress(TypeError, GuardFailed):  # a rule needs real arrays, or met a NaN
            of_batch = way(pull_back, next(seeds(1))[0])
            parts = [
                [batched_values(g, len(batch)) for g in of_batch(batch)]
                for batch in seeds(_batch_size(recorded))
            ]
            break
    else:
        parts = [[g[None] for g in pull_back(batch[0])] for batch in seeds(1)]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return [column.reshape(out.shape + column.shape[1:]) for column in columns]


def _ways_to_batch(recorded: Recording, count: int) -> list[Function]:
    """Each turns a pull-back into one that takes a batch of seeds. The quickest comes first."""
    if recorded.is_nested or count <= (1 if current_trace() else FEW_ROWS):
        return []  # a recorded walk would lose its Tensors
    ops = [node.op for node in history(recorded.roots, recorded.start) if node.op]
    needs_trace = watcher.get() or any([op.is_own or type(op) is JointStep for op in ops])
    return [_traced] if needs_trace else [_direct, _traced]


def _direct(pull_back: Function, example: np.ndarray) -> Function:
    return functools.partial(pull_back_rows, pull_back)


def _traced(pull_back: Function, example: np.ndarray) -> Function:
    program, captured = trace_pure(pull_back, [example], keeps_ops_whole=True)
    return lambda seeds: run_batched(program, [Batch(seeds), *captured], len(seeds))


def _batch_size(recorded: Recording) -> int:
    sizes = [node.out.size for node in history(recorded.roots, recorded.start) if node.op]
    sizes += [math.prod(shape) for shape, _ in recorded.inputs.values()]
    return max(2, (MOST_COMPILED_ENTRIES if current_trace() else MOST_ENTRIES) // max(1, *sizes))


def _input_last(block: Array, ndim: int) -> Array:
    return block.transpose([*range(ndim, block.ndim), *range(ndim)])
