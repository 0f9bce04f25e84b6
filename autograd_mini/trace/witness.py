"""The first call of each kind runs the function as it is: that is the witness.

Its result and its effects are the real ones. Only then is the function traced, from the state that
the witness started in, and the trace counts only if it comes to the same result.
"""

import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

import numpy as np

from ..arrays.copies import copy_if_array
from ..arrays.dispatch import is_live, reaches_outside
from ..arrays.nans import careful
from ..arrays.operators import Function
from ..arrays.tree import Tree, flatten, unflatten
from ..arrays.values import bare, concrete
from ..core.graph import Node, next_order
from ..core.op import Array, recording, set_to
from ..core.tensor import Tensor, wrap
from ..ops.views import View
from .calls import Call, Traced, is_dynamic
from .environment import Environment
from .tracer import TraceError, Tracer
from .tracing import Trace, current_trace


class State(NamedTuple):
    """All that a call may change in one Tensor."""

    value: Array
    grad: Array
    node: Node
    requires_grad: bool


class Witness:
    """Makes the real call, and keeps its `results`. Then `traced` tries to trace the same call."""

    def __init__(self, function: Function, call: Call, env: Environment) -> None:
        self.function, self.call, self.env = function, call, env
        self.start, self.random_state = next_order(), env.random_state()
        self.outer_guards = getattr(current_trace(), "guards", [])
        self.guard_count = len(self.outer_guards)
        self.tensors = call.tensors + [leaf for leaf in call.inputs if isinstance(leaf, Tensor)]
        self.before = _states(self.tensors)
        # Arguments and gradients are plain arrays, which the call may write to.
        self.inputs = [_as_it_is_now(concrete(leaf)) for leaf in call.inputs]
        self.entering = [state._replace(grad=copy_if_array(state.grad)) for state in self.before]
        self.results = function(*call.args, **call.options)
        self.after = _states(self.tensors)

    def traced(self, unrolls_loops: bool) -> Traced:
        if effects := self._effects():
            return effects
        try:
            try:
                traced, values = self._trace(unrolls_loops, traces_env_arrays=False)
            except (TraceError, ValueError, IndexError):
                # In `table[i]` or `W.dot(x)`, a plain array cannot take a traced argument.
                traced, values = self._trace(unrolls_loops, traces_env_arrays=True)
        except Exception as error:
            cause = error.__cause__ if isinstance(error.__cause__, TraceError) else error
            if isinstance(cause, TraceError) and not self.call.is_differentiable:
                _install(self.tensors, self.entering)  # a call that is refused changes nothing
                raise cause from None
            return Traced(obstacle=str(cause).removeprefix("this cannot be compiled, because "))

        if self.env.change():  # it left a tracer in its environment: a real call replaces that
            _install(self.tensors, self.entering)
            self.results = self.function(*self.call.args, **self.call.options)
            return Traced()
        expected = self.results, _changes(self.before[: len(self.call.tensors)], self.after)
        if traced.obstacle or not _agree(values, expected):
            if traced.program and traced.program.guards and not (traced.obstacle or careful.get()):
                with set_to(careful, True):  # the witness may have met a NaN that is harmless
                    return self.traced(unrolls_loops)
            differs = "a traced call gives another result than a real one"
            return Traced(obstacle=traced.obstacle or differs)
        if self.call.is_differentiable and traced.updates:
            return Traced(updates_tensors=True)
        del self.outer_guards[self.guard_count :]  # the Program takes the witness's place
        return traced

    def _effects(self) -> Traced | None:
        """If the real call had effects that no Program could have, a `Traced` without a program."""
        call, before, after = self.call, self.before, self.after
        leaves, structure = flatten((call.args, call.options))
        if self.env.change():
            return Traced()
        if self.random_state != self.env.random_state():
            return Traced(obstacle="it draws random numbers; pass them in as an argument")
        if structure != call.structure or not all(map(operator.is_, leaves, call.leaves)):
            return Traced(obstacle="it changes a list or dict that it was given")
        if any(old[2:] != new[2:] for old, new in zip(before, after, strict=True)):
            return Traced()  # it records on a Tensor, or sets `requires_grad`
        if any(
            new.node.op and new.grad is not old.grad for old, new in zip(before, after, strict=True)
        ):
            return Traced()  # its backward pass went on into an older graph
        if not call.is_differentiable:
            return Traced() if awaits_backward(self.results, self.start) else None
        are_same = map(operator.is_, flatten(before)[0], flatten(after)[0])
        is_reset = [s.grad is None for s in before] != [s.grad is None for s in after]
        return Traced(updates_tensors=True) if is_reset or not all(are_same) else None

    def _trace(self, unrolls_loops: bool, traces_env_arrays: bool) -> tuple[Traced, Tree]:
        """What was traced, and the values that it gave the results and the Tensors."""
        call, start = self.call, next_order()
        trace = Trace(call.is_differentiable, unrolls_loops, checks_errstate=True)
        arrays: AbstractContextManager = nullcontext()
        if traces_env_arrays:
            arrays = self.env.arrays_replaced(trace.constant)
        with trace, set_to(recording, call.is_differentiable or recording.get()):
            leaves = self._traced_leaves(trace)
            given = [(leaf, leaf.value) for leaf in leaves if isinstance(leaf, Tensor)]
            states = [self._traced_state(trace, s) for s in self.entering[: len(call.tensors)]]
            old = [[trace.variable_of(value) for value in state[:2]] for state in states]
            with (
                temporary_states(call.tensors, states),
                arrays,
                self.env.builtin_replaced("isinstance", _isinstance),
            ):
                args, options = unflatten(call.structure, leaves)
                results = self.function(*args, **options)
                outputs, structure = flatten(results)
                outputs = [bare(_as_output(out)) for out in outputs]
                new = _changes(states, _states(call.tensors))
                if call.is_differentiable and awaits_backward(results, start):
                    trace.give_up("it uses a graph that it was not given")
            if call.is_differentiable and any(tensor.value is not value for tensor, value in given):
                trace.give_up("it writes to a Tensor that it was given")

            values = unflatten(structure, map(concrete, outputs)), new
            traced = Traced(results=structure, strides=call.strides() if trace.has_writes else None)
            for k, (value, entries, grad) in enumerate(new):
                changed = {
                    "value": (value, trace.variable_of(value) is not old[k][0]),
                    "entries": (entries, trace.variable_of(entries) is not old[k][1]),
                    "grad": (grad, grad is not entries),
                }
                for field, (output, is_changed) in changed.items():
                    if is_changed and not isinstance(call.tensors[k], View):
                        traced.updates.append((k, field, output is not None))
                        outputs += [] if output is None else [output]
            traced.program, traced.captured = trace.program(outputs)
        traced.obstacle = trace.obstacle
        return traced, values

    def _traced_leaves(self, trace: Trace) -> list[Array]:
        leaves = list(self.call.leaves)
        for position, value in zip(self.call.positions, self.inputs, strict=True):
            tracer = trace.input(value)
            tracer.is_argument = True
            is_tensor = isinstance(leaves[position], Tensor)
            leaves[position] = wrap(tracer, Node()) if is_tensor else tracer
        return leaves

    def _traced_state(self, trace: Trace, state: State) -> State:
        """A differentiable Program gets its gradients later, so its trace records no graph."""
        value, grad = (None if x is None else trace.input(x) for x in state[:2])
        return State(value, grad, Node() if self.call.is_differentiable else state.node, False)


def _as_it_is_now(value: Array) -> Array:
    return value.copy("K") if isinstance(value, np.ndarray) and value.flags.writeable else value


def _states(tensors: list[Tensor]) -> list[State]:
    return [State(t.value, t.grad, t.node, t.requires_grad) for t in tensors]


def _changes(before: list[State], after: list[State]) -> list[tuple[Array, Array, Array]]:
    """Each Tensor's value; the array that was its `.grad`, perhaps written to; and its `.grad`."""
    return [(new.value, old.grad, new.grad) for old, new in zip(before, after, strict=False)]


def _install(tensors: list[Tensor], states: list[State]) -> None:
    pairs: list[tuple[Array, State]] = list(zip(tensors, states, strict=True))
    for tensor, state in sorted(pairs, key=lambda pair: isinstance(pair[0], View)):
        state.node.grad = tensor._own_grad = state.grad
        if isinstance(tensor, View):
            tensor._current, tensor._seen = wrap(state.value, state.node), tensor._root.value  # type: ignore
        else:
            tensor.value, tensor.node = state.value, state.node


@contextmanager
def temporary_states(tensors: list[Tensor], states: list[State] | None = None) -> Iterator[None]:
    """Gives the Tensors these states, and at the end those that they had."""
    saved = _states(tensors)
    try:
        _install(tensors, states or saved)
        yield
    finally:
        _install(tensors, saved)


def awaits_backward(results: Tree, start: int) -> bool:
    """Whether a result belongs to a graph. A training step's cost has had its backward pass."""
    nodes = [leaf.node for leaf in flatten(results)[0] if is_live(leaf)]
    waiting = [node for node in nodes if not node.op or node.grad is None]
    return reaches_outside(waiting, start, with_new_leaves=False)


def _isinstance(item: object, kinds: type | tuple[type, ...]) -> bool:
    """A tracer answers as the array or number that it stands for."""
    return isinstance(item.value if isinstance(item, Tracer) else item, kinds)


def _as_output(result: Array) -> Array:
    if not (is_dynamic(result) or isinstance(result, int)):
        raise TraceError(
            "a compiled function returns arrays and numbers, in lists, tuples and dicts, "
            f"not {type(result).__name__}"
        )
    return result


@np.errstate(all="ignore")
def _agree(found: Tree, expected: Tree) -> bool:
    (found, structure), (expected, expected_structure) = flatten(found), flatten(expected)
    pairs = [[np.asarray(concrete(x)) for x in pair] for pair in zip(found, expected, strict=False)]
    if structure != expected_structure or any(
        (a.shape, a.dtype) != (b.shape, b.dtype) for a, b in pairs
    ):
        return False
    for a, b in pairs:
        if a.tobytes() != b.tobytes():  # a function composed of ops rounds in its own way
            digits = np.finfo(a.dtype).eps ** 0.5 if a.dtype.kind in "fc" else 0
            scale = digits and np.abs(b[np.isfinite(b)]).max(initial=digits)
            if not np.allclose(a, b, rtol=0, atol=digits * scale, equal_nan=True):
                return False
    return True
