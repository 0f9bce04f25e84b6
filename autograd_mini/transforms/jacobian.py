"""Jacobians: a pull-back, mapped over the rows of an identity matrix."""

import contextlib
import functools
import math

import numpy as np

from ..arrays.operators import Function
from ..arrays.tree import Tree, unflatten
from ..core.op import Array
from ..trace.program import GuardFailed
from ..trace.tracing import current_trace, trace_pure
from .batching import Batch, batched_values, run_batched
from .derivatives import Argnums, Recording, select

TALL = 8  # with more outputs than this for each input, a Jacobian is built by columns
FEW_ROWS = 16  # up to this many, pulling rows back one by one is faster than tracing a batch
MOST_ENTRIES = 2**16  # in one array of a batch; more would no longer fit the processor's cache
MOST_COMPILED_ENTRIES = 2**25  # the same limit inside `jit`


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns all first derivatives, shaped as the result and then the argument."""

    @functools.wraps(f, updated=())
    def derivatives(*args: Tree, **options: Tree) -> Tree:
        function, chosen = select(f, argnums, args, options)
        recorded = Recording(function, chosen)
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
        return unflatten(
            recorded.results, [unflatten(recorded.arguments, block) for block in blocks]
        )

    return derivatives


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

    def basis_vectors(start: int, count: int) -> np.ndarray:
        return np.eye(count, out.size, start, dtype).reshape(count, *out.shape)

    if not out.ndim:
        return pull_back(dtype.type(1))
    parts = []
    if not out.size:
        parts = [[np.zeros((0, *shape), dtype) for shape, dtype in recorded.inputs.values()]]
    # Many rows are pulled back at once, but not in a recorded walk, whose Tensors would be lost.
    if out.size > (1 if current_trace() else FEW_ROWS) and not recorded.is_nested:
        with contextlib.suppress(TypeError, GuardFailed):  # a rule needs real arrays, or met a NaN
            program, captured = trace_pure(
                pull_back, [basis_vectors(0, 1)[0]], keeps_ops_whole=True
            )
            varying = program.depending_on(program.inputs[:1], for_gradients=False)
            largest = max(math.prod(variable.shape or ()) for variable in varying)
            limit = MOST_COMPILED_ENTRIES if current_trace() else MOST_ENTRIES
            batch_size, batches = max(2, limit // largest), []
            for start in range(0, out.size, batch_size):
                count = min(batch_size, out.size - start)
                found = run_batched(program, [Batch(basis_vectors(start, count)), *captured], count)
                batches.append([batched_values(g, count) for g in found])
            parts = batches
    parts = parts or [[g[None] for g in pull_back(basis_vectors(k, 1)[0])] for k in range(out.size)]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return [column.reshape(out.shape + column.shape[1:]) for column in columns]


def _input_last(block: Array, ndim: int) -> Array:
    return block.transpose([*range(ndim, block.ndim), *range(ndim)])
