"""One call of a user's function as a Program, for `jit`, `scan` and `vmap` alike.

The first call of each kind runs the function as it is: the witness. Its result and its effects are
the real ones. Only then is the function traced, and the trace counts only if it agrees.
"""

import operator
import threading
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from ..arrays.copies import copy_if_array
from ..arrays.dispatch import is_live, reaches_outside
from ..arrays.nans import careful
from ..arrays.operators import Function, Options
from ..arrays.tree import Structure, Tree, flatten, unflatten
from ..arrays.values import concrete, has_own_arithmetic
from ..core.graph import Node, next_order
from ..core.op import Array, recording, set_to
from ..core.tensor import Tensor, wrap
from ..ops.views import View
from .reach import Reach, Wrapper
from .tracer import TraceError, Tracer
from .tracing import Trace, current_trace

T = TypeVar("T")
MOST_PROGRAMS = 16  # kept for each function; the oldest goes first

# Tracing puts tracers into the user's own Tensors, so no other thread may use those meanwhile.
tensors_lock = threading.RLock()


class UncompiledWarning(UserWarning):
    """A function runs as it is, and so more slowly. The result is the same."""


@dataclass(eq=False)
class Traced:
    """What was learned about one kind of call. Without a program, the function has to run."""

    program: Array = None  # it takes `Call.inputs`, and then the `captured` tracers
    results: Structure = None  # of the program's first outputs
    captured: list[Tracer] = field(default_factory=list)
    updates: list[tuple[int, str, bool]] = field(default_factory=list)  # tensor, field, not None
    updates_tensors: bool = False
    strides: list[tuple] | None = None  # of the inputs, if writes to views make them matter
    compiled: Array = None  # for the caller's own use


class Call:
    """The arguments of one call: the `inputs` of a Program, and a cache `key` for all the rest."""

    def __init__(self, args: tuple, options: Options, is_whole: bool, varying: int = 0) -> None:
        """Arrays and floats are inputs, and so is anything among the first `varying` leaves."""
        self.args, self.options = args, options
        self.leaves, self.structure = flatten((args, options))
        self.positions: list[int] = []  # of the inputs among the leaves
        self.tensors: list[Tensor] = []  # whose values and gradients are further inputs
        self.objects: list[tuple[str, object]] = []
        kinds: list[object] = []
        for position, leaf in enumerate(self.leaves):
            kind: object = type(leaf)
            if isinstance(leaf, Tensor) and not is_whole:
                self.tensors.append(leaf)
            elif varies(leaf) or position < varying:
                self.positions.append(position)
                value = concrete(leaf)
                kind = (
                    isinstance(leaf, Tensor),
                    type(value),
                    getattr(value, "shape", None),
                    getattr(value, "dtype", None),
                )
            elif kind in (int, bool, str):
                kind = kind, leaf
            else:
                self.objects.append((f"the {type(leaf).__name__} argument", leaf))
                kind = id(leaf)  # stays this object's, because the Reach holds on to it
            kinds.append(kind)
        self.inputs = [self.leaves[position] for position in self.positions]
        self.key = self.structure, *kinds, recording.get(), careful.get(), *np.geterr().values()
        self.is_new = False  # whether the function's reach had to be looked at anew
        self.change: str | None = None  # and if so, what had changed in it


def varies(leaf: object) -> bool:
    is_array = isinstance(leaf, np.ndarray) and not has_own_arithmetic(leaf)
    return is_array or isinstance(leaf, float | np.number | np.bool_ | Tracer | Tensor)


class TraceCache(Wrapper):
    """The Programs of one function.

    A whole Program (for `scan` and `vmap`) keeps its ops whole, takes Tensors as inputs, and may
    not change any. The others (for `jit`) take the Tensors' values, and give their new ones.
    """

    def __init__(self, function: Function, is_whole: bool, unrolls_loops: bool = False) -> None:
        self.function, self.is_whole, self.unrolls_loops = function, is_whole, unrolls_loops
        self.name = getattr(function, "__name__", type(function).__name__)
        self.known: dict[Hashable, tuple[Reach, dict[Hashable, Traced]]] = {}
        self.has_warned = False

    def find(self, call: Call) -> "Entry":
        known = self.known.get(call.key)
        call.change = known[0].change() if known else None
        if known is None or call.change:
            call.is_new, roots = True, [(self.name, self.function), *call.objects]
            known = remember(self.known, call.key, (Reach(roots), {}))
        reach, programs = known
        listed = call.tensors + reach.tensors
        listed += [tensor._root for tensor in listed if isinstance(tensor, View)]  # type: ignore
        call.tensors = list(dict.fromkeys(listed))
        forms = [(t.shape, t.dtype, t.requires_grad, t.node.grad is None) for t in call.tensors]
        key = (*forms, _twins(listed), _twins(call.inputs, reach) if "is" in reach.names else ())
        traced = programs.get(key)
        if traced and traced.strides not in (None, traced.strides and _strides(call)):
            traced = None
        return Entry(reach, programs, key, traced)

    def inputs(self, call: Call, traced: Traced) -> list[Array]:
        held = [(t if self.is_whole else t.value, t.node.grad) for t in call.tensors]
        return call.inputs + [x for pair in held for x in pair if x is not None] + traced.captured

    def learn(self, call: Call, entry: "Entry") -> tuple[Tree, Traced]:
        """Make the call, and see whether a Program could have made it. Gives both outcomes."""
        if obstacle := entry.reach.obstacle or self._identity_obstacle(call, entry.reach):
            self.warn(obstacle)
            traced = remember(entry.programs, entry.key, Traced())
            return self.function(*call.args, **call.options), traced
        with tensors_lock if call.tensors else nullcontext():
            results, traced, obstacle = self._witness_and_trace(call, entry.reach)
        call.change = entry.reach.change()  # by the function itself, which may settle down yet
        if obstacle:
            self.warn(obstacle)
        return results, traced if call.change else remember(entry.programs, entry.key, traced)

    def warn(self, reason: str) -> None:
        if not self.has_warned:
            self.has_warned = True
            warnings.warn(f"{self.name} runs uncompiled: {reason}", UncompiledWarning, stacklevel=5)

    def _identity_obstacle(self, call: Call, reach: Reach) -> str | None:
        twins = _twins(call.inputs, reach) if "is" in reach.names else ()
        return "it may test whether two arrays are one" if len(set(twins)) < len(twins) else None

    def _witness_and_trace(self, call: Call, reach: Reach) -> tuple[Tree, Traced, str | None]:
        outer = current_trace()
        start, chance, guards = (
            next_order(),
            reach.random_state(),
            len(outer.guards) if outer else 0,
        )
        watched = call.tensors + [leaf for leaf in call.inputs if isinstance(leaf, Tensor)]
        before, inputs = _states(watched), list(map(copy_if_array, map(concrete, call.inputs)))
        grads = [copy_if_array(state.grad) for state in before]  # these can be written in place
        results = self.function(*call.args, **call.options)
        after, (leaves, structure) = _states(watched), flatten((call.args, call.options))

        if reach.change():
            return results, Traced(), None
        if chance != reach.random_state():
            return results, Traced(), "it draws random numbers; pass them in as an argument"
        if structure != call.structure or not all(map(operator.is_, leaves, call.leaves)):
            return results, Traced(), "it changes a list or dict that it was given"
        if any(old[2:] != new[2:] for old, new in zip(before, after, strict=True)):
            return results, Traced(), None  # it records on a Tensor, or sets `requires_grad`
        if self.is_whole and not all(map(operator.is_, flatten(before)[0], flatten(after)[0])):
            return results, Traced(updates_tensors=True), None
        if not self.is_whole and awaits_backward(results, start):
            return results, Traced(), None

        entering = [state._replace(grad=grad) for state, grad in zip(before, grads, strict=True)]
        try:
            try:
                traced, obstacle, values = self._trace(call, inputs, entering, None)
            except (TraceError, ValueError, IndexError):  # perhaps `table[i]` or `W.dot(x)`
                traced, obstacle, values = self._trace(call, inputs, entering, reach)
        except Exception as error:
            refusal = error.__cause__ if isinstance(error.__cause__, TraceError) else error
            if isinstance(refusal, TraceError) and not self.is_whole:
                _install(watched, entering)
                raise refusal from None
            return results, Traced(), str(refusal).removeprefix("this cannot be compiled, because ")
        if reach.change():  # it stored a tracer, where the witness stored what was there already
            _install(watched, entering)
            return self.function(*call.args, **call.options), Traced(), None
        expected = results, [state[:2] for state in after[: len(call.tensors)]]
        if obstacle or not _agree(values, expected):
            return (
                results,
                Traced(),
                obstacle or "a traced call gives another result than a real one",
            )
        if self.is_whole and traced.updates:
            return results, Traced(updates_tensors=True), None
        if outer:
            del outer.guards[guards:]  # the Program takes the witness's place
        return results, traced, None

    def _trace(
        self, call: Call, inputs: list[Array], entering: list["State"], reach: Reach | None
    ) -> tuple[Traced, str | None, Tree]:
        """What was traced, any obstacle, and the values of the results and of the Tensors.

        With `reach`, its plain arrays become tracers too: their own methods cannot take one.
        """
        start, leaves = next_order(), list(call.leaves)
        trace = Trace(self.is_whole, self.unrolls_loops)
        trace.minds_errstate = True
        with trace, set_to(recording, self.is_whole or recording.get()):
            for position, value in zip(call.positions, inputs, strict=True):
                tracer = trace.input(value)
                tracer.is_argument = True
                is_tensor = isinstance(leaves[position], Tensor)
                leaves[position] = wrap(tracer, Node()) if is_tensor else tracer
            given = [(leaf, leaf.value) for leaf in leaves if isinstance(leaf, Tensor)]
            states = [self._traced_state(trace, state) for state in entering[: len(call.tensors)]]
            old = [[trace.variable_of(value) for value in state[:2]] for state in states]
            with (
                holding(call.tensors, states),
                reach.arrays_replaced(trace.constant) if reach else nullcontext(),
            ):
                args, options = unflatten(call.structure, leaves)
                results = self.function(*args, **options)
                outputs, structure = flatten(results)
                traced, new = Traced(results=structure), [s[:2] for s in _states(call.tensors)]
                is_recorded = self.is_whole and awaits_backward(results, start)
                values = unflatten(structure, map(concrete, map(_as_output, outputs))), new
                outputs = [out.value if isinstance(out, Tensor) else out for out in outputs]
            if is_recorded or (self.is_whole and any(t.value is not v for t, v in given)):
                trace.give_up("it uses a graph that it was not given, or writes to a Tensor")
            for k, tensor in enumerate(call.tensors):
                for name, variable, value in zip(("value", "grad"), old[k], new[k], strict=True):
                    if trace.variable_of(value) is not variable and not isinstance(tensor, View):
                        traced.updates.append((k, name, value is not None))
                        outputs += [] if value is None else [value]
            traced.program, traced.captured = trace.program(outputs)
        traced.strides = _strides(call) if trace.has_writes else None
        return traced, trace.obstacle, values

    def _traced_state(self, trace: Trace, state: "State") -> "State":
        value, grad = (None if x is None else trace.input(x) for x in state[:2])
        return State(value, grad, Node() if self.is_whole else state.node, False)


class Entry(NamedTuple):
    """A call's place in the cache."""

    reach: Reach
    programs: dict[Hashable, Traced]
    key: Hashable
    traced: Traced | None


class State(NamedTuple):
    """Of one Tensor."""

    value: Array
    grad: Array
    node: Node
    requires_grad: bool


def _states(tensors: list[Tensor]) -> list[State]:
    return [State(t.value, t.node.grad, t.node, t.requires_grad) for t in tensors]


def _install(tensors: list[Tensor], states: list[State]) -> None:
    pairs: list[tuple[Array, State]] = list(zip(tensors, states, strict=True))
    for tensor, state in sorted(pairs, key=lambda pair: isinstance(pair[0], View)):
        state.node.grad = state.grad
        if isinstance(tensor, View):
            tensor._current, tensor._seen = wrap(state.value, state.node), tensor._root.value  # type: ignore
        else:
            tensor.value, tensor.node = state.value, state.node


@contextmanager
def holding(tensors: list[Tensor], states: list[State] | None = None) -> Iterator[None]:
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


def remember(cache: dict[Array, T], key: object, value: T) -> T:
    cache.pop(key, None)
    cache[key] = value
    for oldest in list(cache)[:-MOST_PROGRAMS]:
        cache.pop(oldest, None)
    return value


def _twins(items: list[Array], reach: Reach | None = None) -> tuple[int, ...]:
    """For each item, a number that is the same only for the same object."""
    numbers: dict[int, int] = {}
    watched = [array for _, array, _, _ in reach.arrays] if reach else []
    return tuple([numbers.setdefault(id(item), len(numbers)) for item in items + watched])


def _strides(call: Call) -> list[tuple]:
    return [getattr(concrete(item), "strides", ()) for item in call.inputs + call.tensors]


def _as_output(result: Array) -> Array:
    if not (varies(result) or isinstance(result, int)):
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
