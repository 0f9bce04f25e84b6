"""`vmap`: a function of one example, applied to a batch."""

import functools

import numpy as np

from ..arrays.copies import copy_if_array
from ..arrays.nans import careful
from ..arrays.operators import Function
from ..arrays.tree import Structure, Tree, flatten, unflatten
from ..core.op import Array, set_to
from ..ops.declare import operand
from ..trace.cache import TraceCache
from ..trace.calls import Call
from ..trace.program import GuardFailed
from .batching import Batch, batched_values, run_batched

Axes = Tree  # a number, None, or these nested like the arguments or results


def vmap(f: Function, in_axes: Axes = 0, out_axes: Axes = 0) -> Function:
    """`f`, applied to each example along an axis of its arguments, with the results stacked.

    `in_axes` gives that axis: one for all arguments, or a tuple with one for each, nested as far as
    needed. None marks an argument that all examples share. `out_axes` does so for the results.
    """
    cache = TraceCache(f)

    @functools.wraps(f, updated=())
    def mapped(*args: Tree, **options: Tree) -> Tree:
        leaves, structure = flatten((args, options))
        axes = _for_each_leaf(in_axes, args, "in_axes") + _for_each_leaf(0, options, "in_axes")
        leaves = [
            x if axis is None else _batch(x, axis) for x, axis in zip(leaves, axes, strict=True)
        ]
        sizes = {len(leaf.values) for leaf in leaves if type(leaf) is Batch}
        if len(sizes) != 1:
            raise ValueError(
                f"vmap needs one number of examples in its arguments, not {sorted(sizes)}"
            )
        size = sizes.pop()
        results = _run(cache, leaves, structure, size)
        outputs, structure = flatten(results)
        pairs = zip(outputs, _for_each_leaf(out_axes, results, "out_axes"), strict=True)
        return unflatten(structure, [_stacked(out, axis, size) for out, axis in pairs])

    return mapped


def _run(cache: TraceCache, leaves: list[Array], structure: Structure, size: int) -> Tree:
    def example(number: int) -> Tree:
        return unflatten(structure, [x.example(number) if type(x) is Batch else x for x in leaves])

    args, options = example(0)
    call = Call(args, options, is_differentiable=True)
    first, traced = cache.find_or_learn(call)
    if traced.program is not None:
        inputs = call.program_inputs(traced)
        inputs[: len(call.positions)] = [leaves[position] for position in call.positions]
        try:
            return unflatten(traced.results, run_batched(traced.program, inputs, size))
        except GuardFailed:
            if traced.program.guards and not careful.get():  # a NaN in a gradient may be harmless
                with set_to(careful, True):
                    return _run(cache, leaves, structure, size)

    rows = [] if first is None else [first]
    rows += [
        cache.function(*args, **options)
        for args, options in map(example, range(len(rows), size or 1))
    ]
    columns = zip(*[flatten(row)[0] for row in rows], strict=True)
    return unflatten(flatten(rows[0])[1], [Batch(np.stack(column)[:size]) for column in columns])


def _batch(leaf: Array, axis: int) -> Batch:
    array = operand(leaf)
    if not -array.ndim <= axis < array.ndim:
        raise ValueError(
            f"vmap cannot map axis {axis} of an argument of shape {array.shape}: "
            "give None in in_axes for a positional argument that all examples share, and bind "
            "such a keyword with functools.partial"
        )
    return Batch(np.moveaxis(array, axis, 0) if axis else array)


def _stacked(result: Array, axis: int | None, size: int) -> Array:
    if axis is None and type(result) is Batch:
        raise ValueError("out_axes is None for a result that differs from example to example")
    if axis is None:
        return copy_if_array(result)
    stacked = batched_values(result, size)
    return (np.moveaxis(stacked, 0, axis) if axis else stacked).copy("C")


def _for_each_leaf(axes: Axes, tree: Tree, name: str) -> list[int | None]:
    if axes is None or isinstance(axes, int | np.integer):
        return [None if axes is None else int(axes)] * len(flatten(tree)[0])
    if isinstance(axes, dict) and isinstance(tree, dict) and axes.keys() == tree.keys():
        axes, tree = [axes[key] for key in tree], list(tree.values())
    if not (
        isinstance(axes, tuple | list) and isinstance(tree, tuple | list) and len(axes) == len(tree)
    ):
        raise ValueError(f"{name} has {axes!r}, which is not nested like the values that it is for")
    return [axis for pair in zip(axes, tree, strict=True) for axis in _for_each_leaf(*pair, name)]
