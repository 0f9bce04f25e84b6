"""`scan`: a loop that runs compiled from its first step to its last."""

import operator
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..tensor import Tensor
from ..tree import flatten, leaves_like, tree_map, unflatten
from ..values import copy_if_array, real_array
from .jit import Jit, default_backend, remember

SECONDS_PER_BURST = 0.05  # native code cannot be interrupted, so it comes up for Ctrl-C this often

_recent_steps: dict[Any, Jit] = {}


def scan(
    step: Callable[..., Any],
    state: Any,
    xs: Any = None,
    length: int | None = None,
    *,
    args: tuple = (),
    backend: str | None = None,
) -> tuple[Any, Any]:
    """Run `state, y = step(state, x, *args)` for each `x` along the first axis of `xs`.

    Returns the last state, and the `y`s stacked. Without `xs`, give `length`; `x` is then None.
    """
    jitted = _jitted(step, backend or default_backend())
    carried, state_structure = flatten(state)
    columns, x_structure = flatten(tree_map(_as_array, xs))
    length = _common_length(columns, length)

    def prepare(carried: list[Any], number: int) -> tuple:
        """The arguments of `jitted.finish` for one step."""
        x = [c[number] if length else np.zeros(c.shape[1:], c.dtype) for c in columns]
        call: Any = (unflatten(state_structure, carried), unflatten(x_structure, x), *args), {}
        return *jitted.prepare(*flatten(call)), *call

    first = prepare(carried, 0)
    while _stands_alone(first[0], carried + columns):
        outputs = first[0].captured.program.outputs
        promoted = list(map(_promoted, carried, (node.dtype for node in outputs)))
        if not all(map(operator.is_, promoted, carried)):  # as when a sum of floats starts from 0
            carried, first = promoted, prepare(promoted, 0)
        elif all(leaf.dtype == node.dtype for leaf, node in zip(carried, outputs, strict=False)):
            return _compiled_loop(jitted, prepare, first, carried, columns, length)
        else:
            break

    # The step extends a graph or a trace, or changes things outside itself.
    collected, y_structure = [], flatten(None)[1]
    for number in range(length):
        state, y = jitted.finish(*(prepare(carried, number) if number else first))
        carried, (leaves, y_structure) = flatten(state)[0], flatten(y)
        collected.append(leaves)
    return state, unflatten(y_structure, map(np.stack, zip(*collected, strict=True)))


def _stands_alone(compiled: Any, leaves: list[Any]) -> bool:
    """Whether the program does all that the step does."""
    if not compiled or not compiled.is_reusable or any(isinstance(x, Tensor) for x in leaves):
        return False
    return not (compiled.captured.updates or compiled.captured.needs_function)


def _compiled_loop(
    jitted: Jit, prepare: Any, first: tuple, carried: list, columns: list, length: int
) -> tuple[Any, Any]:
    (compiled, inputs, *_), count, done = first, len(carried), 0
    y_nodes, fixed = compiled.captured.program.outputs[count:], inputs[count + len(columns) :]
    ys = [np.empty((length, *node.shape), node.dtype) for node in y_nodes]
    while done < length:
        carried, done = _repeat(compiled.run, carried, columns, fixed, ys, done, length)
        if done < length:  # the program met a NaN or an error, so this step runs on its own
            results = flatten(jitted.finish(*prepare(carried, done)))[0]
            for stacked, y in zip(ys, results[count:], strict=True):
                stacked[done] = y
            carried, done = results[:count], done + 1
    return unflatten(
        compiled.captured.results, [*(carried if length else map(np.array, carried)), *ys]
    )


def _repeat(
    run: Any, carried: list, columns: list, fixed: list, ys: list, done: int, length: int
) -> tuple[list[Any], int]:
    """Run the program from step `done` until the end, or until a step that it cannot do."""
    if hasattr(run, "repeat"):
        columns, fixed = (list(map(np.ascontiguousarray, arrays)) for arrays in (columns, fixed))
        carried, burst = [np.array(leaf, order="C") for leaf in carried], 1
        while done < length:
            burst, started = min(burst, length - done), time.perf_counter()
            rest = [[array[done:] for array in arrays] for arrays in (columns, ys)]
            carried, count = run.repeat(carried, rest[0], fixed, rest[1], burst)
            done += count
            if count < burst:
                break
            burst = 1 + int(burst * SECONDS_PER_BURST / (time.perf_counter() - started + 1e-6))
        return carried, done
    for number in range(done, length):
        outputs = run([*carried, *[column[number] for column in columns], *fixed])
        if outputs is None:
            return carried, number
        carried = outputs[: len(carried)]
        for stacked, y in zip(ys, outputs[len(carried) :], strict=True):
            stacked[number] = y
    return carried, length


def _jitted(step: Any, backend: str) -> Jit:
    def checked_step(state: Any, x: Any, *args: Any) -> tuple[Any, Any]:
        old_leaves, structure = flatten(state)
        # The state is the step's own, to update in place if it likes.
        result = step(unflatten(structure, map(copy_if_array, old_leaves)), x, *args)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("scan's step must return a pair (state, y); y may be None")
        new_leaves = leaves_like(structure, result[0], "state")
        for old, (path, new) in zip(old_leaves, new_leaves, strict=True):
            if np.shape(old) != np.shape(new):
                raise ValueError(
                    f"scan's step turns {path} from shape {np.shape(old)} to {np.shape(new)}"
                )
        return unflatten(structure, [new for _, new in new_leaves]), result[1]

    key = id(getattr(step, "__func__", step)), id(getattr(step, "__self__", None)), backend
    return _recent_steps.get(key) or remember(_recent_steps, key, Jit(checked_step, backend))


def _as_array(leaf: Any) -> Any:
    return leaf if isinstance(leaf, Tensor) else real_array(leaf)


def _promoted(leaf: Any, dtype: np.dtype) -> Any:
    dtype = np.result_type(leaf, dtype)
    return leaf if hasattr(leaf, "dtype") and leaf.dtype == dtype else np.asarray(leaf, dtype)


def _common_length(columns: list[Any], length: int | None) -> int:
    if any(not column.ndim for column in columns):
        raise ValueError("scan's xs holds a scalar: pass arrays, with the steps on the first axis")
    lengths = {len(column) for column in columns} | ({length} if length is not None else set())
    if len(lengths) != 1 or min(lengths) < 0:
        raise ValueError(
            f"scan needs one number of steps, from xs or length, not {sorted(lengths)}"
        )
    return lengths.pop()
