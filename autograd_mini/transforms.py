"""Functions that turn functions into their derivatives. All of them rest on `vjp`."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .backprop import gradients
from .batching import matrix_of
from .ops.shapes import identity
from .superseded import refuse_outdated_views, updates
from .tensor import Tensor, next_stamp, recording, runner, unwrap
from .tree import flatten, leaves_like, tree_map, unflatten
from .values import Array, own_copy, real_array, unit

Function = Callable[..., Any]
Argnums = int | Sequence[int]

TALL = 8  # outputs for each input, from which a Jacobian is built by columns


def vjp(f: Function, *args: Any) -> tuple[Any, Function]:
    """`f(*args)`, and a function from the result's gradient to a tuple of the arguments' ones."""
    start = next_stamp()
    leaves, structure = flatten(args)
    inputs = [_fresh_input(leaf) for leaf in leaves]
    updated: dict[Tensor, int] = {}
    tokens = recording.set(True), updates.set(updated)
    try:
        outputs, out_structure = flatten(f(*unflatten(structure, inputs)))
    finally:
        recording.reset(tokens[0])
        updates.reset(tokens[1])
        for tensor in inputs:  # from here on they are constants, unless made from a live Tensor
            tensor.requires_grad = tensor._step is not None
    outputs = [out if isinstance(out, Tensor) else Tensor(out) for out in outputs]
    if updated:
        refuse_outdated_views(outputs, updated)
    nested = recording.get() and reaches_outside(outputs, start)
    stamps = {tensor._stamp for tensor in inputs}

    def pull_back(cotangent: Any) -> tuple:
        seeds: dict[Tensor, Array] = {}
        given = leaves_like(out_structure, cotangent, "the cotangent")
        for out, (_, seed) in zip(outputs, given, strict=True):
            seed = _matching(seed if _is_live(seed) else unwrap(seed), out)
            seeds[out] = seeds[out] + seed if out in seeds else seed
        operands = _as_tensors if nested and recording.get() else None
        totals = dict(gradients([*seeds.items()], stamps, start, operands))
        found = [totals[x] if x in totals else np.zeros_like(x) for x in inputs]
        return unflatten(structure, [_result(g, start) for g in found])

    value = [_result(out if nested else out._data, start) for out in outputs]
    return unflatten(out_structure, value), pull_back


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns the scalar `f(*args)`, and its gradient for `args[argnums]`."""

    @functools.wraps(f, updated=())
    def value_and_gradient(*args: Any, **options: Any) -> tuple[Any, Any]:
        value, pull_back = vjp(*_select(f, argnums, args, options))
        if getattr(value, "size", None) != 1:
            found = f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
            raise ValueError(
                f"grad needs a function with a scalar result, but got {found}: "
                "sum it, or use jacobian or elementwise_grad"
            )
        return value, pull_back(unit(value))[0]

    return value_and_gradient


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns the gradient of the scalar `f(*args)` for `args[argnums]`."""
    both = value_and_grad(f, argnums)
    return functools.wraps(f, updated=())(lambda *args, **options: both(*args, **options)[1])


def elementwise_grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of the sum of `f`: for an elementwise `f`, its slope at every entry."""
    return grad(lambda *args, **options: np.sum(f(*args, **options)), argnums)


def jvp(f: Function, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*args)`, and its derivative in the direction of `tangents`."""
    if not isinstance(args, tuple | list):
        raise TypeError("jvp takes tuples of arguments and tangents: jvp(f, (x,), (v,))")
    value, pull_back = vjp(f, *args)
    return value, _transposed(pull_back, value)(tuple(tangents))[0]


def _transposed(pull_back: Function, value: Any) -> Function:
    """`pull_back` is linear, u -> Jᵀu, so its own pull-back is v -> Jv."""
    return vjp(pull_back, tree_map(np.ones_like, value))[1]


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns all first derivatives, shaped as the result and then the argument."""

    def derivatives(*args: Any, **options: Any) -> Any:
        function, chosen = _select(f, argnums, args, options)
        value, pull_back = vjp(function, chosen)
        (outputs, out_structure), (inputs, structure) = flatten(value), flatten(chosen)
        is_plain = not runner.get() and not any(isinstance(out, Tensor) for out in outputs)
        blocks = None
        if sum(map(np.size, outputs)) > TALL * sum(map(np.size, inputs)):  # a pass for each column
            with contextlib.suppress(TypeError):  # a rule that takes only plain arrays
                probes = (tree_map(lambda x: np.zeros(np.shape(x)), chosen),)
                columns = matrix_of(_transposed(pull_back, value), probes, is_plain)
                blocks = [
                    [
                        _input_last(column[k], np.ndim(x))
                        for column, x in zip(columns, inputs, strict=True)
                    ]
                    for k in range(len(outputs))
                ]
        blocks = blocks or matrix_of(pull_back, value, is_plain)
        return unflatten(out_structure, [unflatten(structure, block) for block in blocks])

    return derivatives


def _input_last(block: Array, ndim: int) -> Array:
    return block.transpose([*range(ndim, block.ndim), *range(ndim)])


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns all second derivatives."""
    return jacobian(jacobian(f, argnums), argnums)


def hvp(f: Function, x: Any, v: Any) -> Any:
    """The Hessian of the scalar `f` at `x`, times `v`, without forming the Hessian."""
    return vjp(grad(f), x)[1](v)[0]


def _select(f: Function, argnums: Argnums, args: tuple, options: dict) -> tuple[Function, Any]:
    """`f` as a function of the chosen arguments alone, and those arguments."""
    single = not isinstance(argnums, Sequence)
    numbers: Any = [argnums] if single else argnums
    valid = all(-len(args) <= n < len(args) for n in numbers)
    if not valid or len({n % len(args) for n in numbers}) < len(numbers):
        raise ValueError(f"argnums={argnums} must pick distinct ones of {len(args)} arguments")

    def of_chosen(chosen: Any) -> Any:
        full = list(args)
        for number, value in zip(numbers, [chosen] if single else chosen, strict=True):
            full[number] = value
        result = f(*full, **options)
        if result is None:
            raise TypeError("the function to differentiate returned None")
        return result

    return of_chosen, args[numbers[0]] if single else tuple(args[n] for n in numbers)


def _is_live(item: Any) -> bool:
    return isinstance(item, Tensor) and item.requires_grad and recording.get()


def _fresh_input(leaf: Any) -> Tensor:
    """A node of its own for each argument keeps nested calls apart."""
    tensor = identity(leaf) if _is_live(leaf) else Tensor(unwrap(leaf), requires_grad=True)
    tensor.name = leaf.name if isinstance(leaf, Tensor) else None
    return tensor


def reaches_outside(tensors: list[Tensor], start: int, made_since: bool = True) -> bool:
    """Whether the tensors come from one that requires a gradient and is older than `start`.

    With `made_since`, a newer leaf that requires a gradient counts too.
    """
    stack, seen = list(tensors), set()
    while stack:
        tensor = stack.pop()
        if tensor._step is None or tensor._stamp > start:
            if tensor.requires_grad and (made_since or tensor._stamp > start):
                return True
        elif tensor._stamp not in seen:
            seen.add(tensor._stamp)
            _, parents, wanted, _, _, _ = tensor._step
            for position in wanted:
                stack.append(parents[position])
    return False


def _as_tensors(tensor: Any) -> tuple[Array, list[Array]]:
    """A step's output and arguments as Tensors, so that the rules are recorded in turn."""
    _, parents, wanted, values, _, out = tensor._step
    operands = list(values)
    for position in wanted:
        operands[position] = _with_value(parents[position], values[position])
    return _with_value(tensor, out), operands


def _with_value(tensor: Tensor, value: Array) -> Array:
    if tensor._data is not value:  # updated since the forward pass
        alias = Tensor(0.0, requires_grad=True)
        alias._data, alias._step = value, (identity, (tensor,), [0], [value], {}, value)
        return alias if tensor.requires_grad else value
    return tensor


def _matching(seed: Any, out: Tensor) -> Array:
    seed = seed if isinstance(seed, Tensor) else real_array(seed)
    if seed.shape != out.shape:
        raise ValueError(f"a vector of shape {seed.shape} was given for a value of {out.shape}")
    return seed.astype(out.dtype) if seed.dtype != out.dtype else seed


def _result(item: Any, start: int) -> Any:
    """A Tensor if someone can differentiate it further, else an array of the caller's own."""
    if isinstance(item, Tensor) and recording.get() and reaches_outside([item], start):
        return item
    return own_copy(unwrap(item))
