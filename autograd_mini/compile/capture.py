"""Trace one call of a user's function, with the Tensors that it can reach as extra inputs."""

import operator
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..tensor import Tensor, next_stamp, unwrap
from ..trace import Program, Trace, Tracer
from ..transforms import reaches_outside
from ..tree import Structure, flatten, unflatten
from .reach import Reach

# Tracing puts stand-ins into the user's own Tensors, so no other thread may read those meanwhile.
tensors_lock = threading.RLock()


@dataclass
class Captured:
    program: Program  # inputs: the varying leaves, then `state_of` the tensors
    results: Structure  # of the program's first outputs
    updates: list[tuple[int, str, bool]]  # tensor, slot, and whether a further output holds it
    needs_function: bool  # its results belong to a graph, or it caught an error on the way


def varies(leaf: Any) -> bool:
    """Arrays and floats are inputs of a program. Other arguments are built into it."""
    if isinstance(leaf, np.ndarray) and type(leaf).__name__ in ("MaskedArray", "matrix"):
        raise TypeError(f"a {type(leaf).__name__} has its own arithmetic: pass a plain array")
    return isinstance(leaf, np.ndarray | float | np.number | np.bool_)


def state_of(tensors: list[Tensor]) -> list[Any]:
    return [value for t in tensors for value in (t._data, t._grad) if value is not None]


def capture(
    function: Any, leaves: list[Any], arguments: Structure, tensors: list[Tensor], reach: Reach
) -> Captured:
    before = reach.random_state()
    captured = _trace(function, leaves, arguments, tensors)
    is_random = before != reach.random_state()
    # A generator made inside the function leaves no state behind, but shows in further traces.
    if not (is_random or reach.has_changed()) and (repeats := reach.traces_to_show_chance()):
        first = _content(captured.program)
        others = (_trace(function, leaves, arguments, tensors) for _ in range(repeats))
        is_random = any(_content(again.program) != first for again in others)
    if is_random:
        raise TypeError(
            "this cannot be compiled, because it draws random numbers or reads a clock, and the "
            "values would be frozen: draw them outside and pass them in as an argument"
        )
    return captured


def _trace(
    function: Any, leaves: list[Any], arguments: Structure, tensors: list[Tensor]
) -> Captured:
    start = next_stamp()
    slots = [(k, slot) for k in range(len(tensors)) for slot in ("_data", "_grad")]
    with tensors_lock, Trace() as trace:
        stand_ins = [trace.input(leaf) if varies(leaf) else leaf for leaf in leaves]
        for stand_in in stand_ins:
            if isinstance(stand_in, Tracer):
                stand_in.is_shared = True  # with the caller's array
        saved = [getattr(tensors[k], slot) for k, slot in slots]
        entering = [None if value is None else trace.input(value) for value in saved]
        nodes = [getattr(value, "node", None) for value in entering]
        try:
            for (k, slot), value in zip(slots, entering, strict=True):
                setattr(tensors[k], slot, value)
            args, options = unflatten(arguments, stand_ins)
            results, structure = flatten(function(*args, **options))
            after, arguments_after = flatten((args, options))
            if arguments_after != arguments or not all(map(operator.is_, after, stand_ins)):
                raise TypeError(
                    "this cannot be compiled, because it changes a list or dict that it was given: "
                    "return a new one instead"
                )
            values = [_as_output(result) for result in results]
            leaving = [getattr(tensors[k], slot) for k, slot in slots]
        finally:
            for (k, slot), value in zip(slots, saved, strict=True):
                setattr(tensors[k], slot, value)
                tensors[k]._grad_is_shared = True

    updates = []
    for (k, slot), node, value in zip(slots, nodes, leaving, strict=True):
        if trace.node_of(value) is not node:
            updates.append((k, slot, value is not None))
            values += [] if value is None else [value]
    # A training step's cost has had its backward pass. Other results may still get one.
    pending = [
        r for r in results if isinstance(r, Tensor) and not (r._step and r._grad is not None)
    ]
    needs_function = trace.has_raised or reaches_outside(pending, start, made_since=False)
    return Captured(trace.program(values), structure, updates, needs_function)


def _as_output(result: Any) -> Any:
    if not isinstance(result, Tensor | Tracer | int) and not varies(result):
        raise TypeError(
            f"a compiled function returns arrays and numbers, in lists, tuples and dicts, "
            f"not {type(result).__name__}"
        )
    return unwrap(result)


def _content(program: Program) -> list[Any]:
    literals = [repr(a) for step in program.steps for a in step.args if isinstance(a, int | float)]
    calls = [step.function.__name__ for step in program.steps]
    return calls + literals + [node.constant.tobytes() for node in program.constants()]
