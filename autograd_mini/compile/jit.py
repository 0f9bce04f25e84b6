"""`jit`: trace a function once for each kind of call, and from then on run the compiled program."""

import copy
import functools
from contextvars import copy_context
from types import MethodType

import numpy as np

from ..arrays.copies import own_copy
from ..arrays.dispatch import is_live
from ..arrays.nans import careful
from ..arrays.operators import Function, Options
from ..arrays.tree import Tree, flatten, tree_map, unflatten
from ..arrays.values import bare
from ..core.graph import next_order
from ..core.op import Array, recording, set_to, watcher
from ..core.tensor import Tensor
from ..trace import Program
from ..trace.cache import Entry, TraceCache, locked
from ..trace.calls import Call, Traced
from ..trace.environment import Environment, Wrapper
from ..trace.witness import awaits_backward, temporary_states
from .backends import Runner, build, chosen_backend
from .shortcut import shortcut
from .standalone import standalone

# A trace costs as much as some 50 plain calls. Each adds to a debt, which compiled calls pay off.
# At MOST_DEBT, tracing backs off: the function runs uncompiled, for twice as many calls each time.
CALLS_PER_TRACE, MOST_DEBT, LONGEST_BACKOFF = 50, 16, 1024


class Jit(Wrapper):
    """A function that runs compiled. See `jit`."""

    def __init__(self, function: Function, backend: str | None = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.backend = function, chosen_backend(backend)
        self._cache = TraceCache(function)
        self._shortcut: Function | None = None
        self._debt, self._compiled_calls = 0.0, 0
        self._backoff, self._next_backoff, self._is_probing = 0, 16, False

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else functools.partial(self, instance)

    def __deepcopy__(self, memo: dict) -> "Jit":
        return Jit(copy.deepcopy(self.function, memo), self.backend)

    def __call__(self, *args: Tree, **options: Tree) -> Tree:
        if self._backoff > 0:
            self._backoff -= 1
            return _as_results(self.function(*args, **options))
        if self._shortcut and not options and (found := self._shortcut(args)):
            self._compiled_calls += 1
            return found[0]
        if watcher.get():  # an outer trace is running, and records the function's own steps
            return self.function(*args, **options)
        return self._call(args, options)

    def _call(self, args: tuple, options: Options) -> Tree:
        call = Call(args, options, is_differentiable=False)
        entry = self._cache.entry_for(call)
        if recording.get() and any([tensor.node.op for tensor in call.tensors]):
            return _as_results(self.function(*args, **options))  # it extends a graph
        with locked(call):
            traced = self._cache.find(call, entry)
            if traced is None:
                return _as_results(self._learn(call, entry))
            inputs = call.program_inputs(traced)
            if traced.updates:  # no other thread may come between the reading and the writing
                return self._run(call, entry, traced, inputs)
        return self._run(call, entry, traced, inputs)

    def _run(self, call: Call, entry: Entry, traced: Traced, inputs: list[Array]) -> Tree:
        program = traced.program
        if program and not _reads_what_it_writes(call, entry.env, traced):
            run = self._built(program)
            outputs = run(inputs)
            if outputs is not None:
                self._compiled_calls += 1
                if not (call.tensors or call.options or careful.get()):
                    make = functools.partial(shortcut, call, entry.env, traced, run)
                    if made := program.derived("shortcut", make):
                        self._shortcut = MethodType(made, copy_context())
                return _finish(call, traced, outputs)
            if program.guards and not careful.get():  # a NaN, which may be harmless
                with set_to(careful, True):
                    return self._call(call.args, call.options)
        return _as_results(self.function(*call.args, **call.options))

    def _learn(self, call: Call, entry: Entry) -> Tree:
        was_unused = self._compiled_calls == 0
        self._debt = max(0, self._debt - self._compiled_calls / CALLS_PER_TRACE)
        self._compiled_calls, change = 0, call.change
        if self._debt >= MOST_DEBT and call.is_new:
            self._cache.warn(
                f"{change} changes too often; pass it as an argument"
                if change
                else "the shapes, integers or objects that it is given change too often"
            )
            self._is_probing = not self._is_probing  # if the next call is like this one, trace it
            if not self._is_probing:
                self._backoff = self._next_backoff
                self._next_backoff = min(2 * self._next_backoff, LONGEST_BACKOFF)
            return self.function(*call.args, **call.options)
        results, traced = self._cache.learn(call, entry)
        cost: float = 1
        if change or call.change:  # worse still if the last program went stale before any use
            cost = MOST_DEBT / 2 if was_unused else 2
        self._debt = min(self._debt + cost, 2 * MOST_DEBT)
        if traced.program is not None and not change:  # after a change, it may never be used
            self._built(traced.program)
        return tree_map(own_copy, tree_map(bare, results)) if traced.program else results

    def _built(self, program: Program) -> Runner:
        return program.derived(self.backend, lambda: build(program, self.backend))

    def source(self, *args: Tree, **options: Tree) -> str:
        """The program for such arguments, as a Python module that needs only NumPy."""
        call = Call(tree_map(bare, args), tree_map(bare, options), is_differentiable=False)
        cache = TraceCache(self.function, unrolls_loops=True)
        entry = cache.entry_for(call)
        with temporary_states(call.tensors):
            traced = cache.learn(call, entry)[1]
        if traced.program is None or traced.updates:
            raise TypeError(
                "source needs a function that compiles, and neither updates Tensors nor extends "
                "a graph"
            )
        return standalone(self.function, call, traced, traced.program)


def _reads_what_it_writes(call: Call, env: Environment, traced: Traced) -> bool:
    """Whether a `.grad` that is written to in place also comes in as a plain array."""
    written = [call.tensors[k].grad for k, field, _ in traced.updates if field == "entries"]
    return any(np.may_share_memory(grad, x) for grad in written for x in call.inputs + env.arrays())


def _finish(call: Call, traced: Traced, outputs: list[np.ndarray]) -> Tree:
    remaining = iter(outputs)
    results = unflatten(traced.results, remaining)
    for number, field, has_value in traced.updates:
        tensor = call.tensors[number]
        new = next(remaining)[()] if has_value else None
        if field == "entries":  # someone may hold this array
            tensor.grad[...] = new
        else:
            setattr(tensor if field == "value" else tensor.node, field, new)
    return results


def _as_results(results: Tree) -> Tree:
    """Plain arrays, as from compiled code, unless `backward()` may still be called on them."""
    if type(results) is np.ndarray:
        return results
    if isinstance(results, np.generic):
        return np.array(results)
    leaves, structure = flatten(results)
    if any(map(is_live, leaves)) and awaits_backward(results, next_order()):
        return results
    return unflatten(structure, map(_as_result, leaves))


def _as_result(leaf: Array) -> Array:
    if isinstance(leaf, Tensor):
        return np.array(leaf.value) if not watcher.get() else leaf
    return np.asarray(leaf) if isinstance(leaf, int | float | np.generic) else leaf


def jit(f: Function, backend: str | None = None) -> Jit:
    """`f`, compiled on its first call for each combination of shapes. Results are plain arrays.

    `backend` is "native" (the default when llvmlite is installed) or "numpy".
    """
    return Jit(f, backend)
