"""`jit`: trace a function once for each kind of call, and from then on run the compiled program."""

import contextlib
import functools
import importlib.util
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ..tensor import Tensor, recording, runner
from ..trace import Program
from ..tree import Structure, flatten, tree_map, unflatten
from . import source
from .capture import Captured, capture, state_of, tensors_lock, varies
from .reach import Opaque, Reach
from .shortcut import matcher
from .standalone import standalone

MOST_PROGRAMS = 16  # kept for each function; the oldest goes first


def default_backend() -> str:
    """The environment's choice, or else "native" if llvmlite is installed, or else "numpy"."""
    return os.environ.get("AUTOGRAD_MINI_BACKEND") or _installed_backend()


@functools.cache
def _installed_backend() -> str:
    return "native" if importlib.util.find_spec("llvmlite") else "numpy"


def build(program: Program, backend: str) -> Callable[[list[Any]], list[np.ndarray] | None]:
    if backend == "native":
        from .native import NativeProgram, is_supported

        if is_supported(program):
            return NativeProgram(program)
    return source.build(program)


class Compiled:
    """One traced call, ready to run again."""

    def __init__(self, captured: Captured, backend: str, is_reusable: bool) -> None:
        self.captured, self.is_reusable = captured, is_reusable
        self.backend = backend if is_reusable else "numpy"

    @functools.cached_property
    def run(self) -> Any:
        return build(self.captured.program, self.backend)


class Jit(Opaque):
    """A function that runs compiled. See `jit`."""

    def __init__(self, function: Callable[..., Any], backend: str | None = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.backend = function, backend or default_backend()
        if self.backend not in ("native", "numpy"):
            raise ValueError(f"backend must be 'native' or 'numpy', not {self.backend!r}")
        if self.backend == "native" != _installed_backend():
            raise ImportError("the native back end needs llvmlite: pip install llvmlite")
        self._known: dict[Any, tuple[Reach, dict[Any, Compiled]]] = {}
        self._last: Any = None  # the newest program without Tensors, and a quick test for its calls

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if self._last and not options and not runner.get():
            match, was_recording, reach, compiled = self._last
            inputs = match(args)
            if inputs is not None and was_recording is recording.get() and not reach.has_changed():
                return self.finish(compiled, inputs, [], args, options)
        return self.finish(*self.prepare(*flatten((args, options))), args, options)

    def finish(
        self, compiled: Any, inputs: list[Any], tensors: list[Tensor], args: tuple, options: dict
    ) -> Any:
        """Make the call that `prepare` prepared."""
        if compiled is None:
            return self.function(*args, **options)
        outputs = None if compiled.captured.needs_function else compiled.run(inputs)
        if outputs is None:  # a graph, a NaN or an error: the function itself knows what to do
            with tensors_lock if tensors else contextlib.nullcontext():
                results = self.function(*args, **options)
            return results if compiled.captured.needs_function else tree_map(_plain, results)
        if compiled.captured.results is None and not tensors:
            return outputs[0]
        remaining = iter(outputs)
        results = unflatten(compiled.captured.results, remaining)
        if compiled.captured.updates:
            with tensors_lock:
                for k, slot, has_value in compiled.captured.updates:
                    setattr(tensors[k], slot, next(remaining)[()] if has_value else None)
                    tensors[k]._grad_is_shared = True
        return results

    def source(self, *args: Any, **options: Any) -> str:
        """The program for such arguments, as a Python module that needs only NumPy."""
        leaves, arguments = flatten((args, options))
        leaves = [leaf._data if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        compiled, inputs, _ = self.prepare(leaves, arguments)
        if compiled is None or compiled.captured.updates:
            raise TypeError(
                "source needs a function that neither updates Tensors nor extends a graph"
            )
        return standalone(self.function, compiled.captured, leaves, arguments, inputs)

    def prepare(
        self, leaves: list[Any], arguments: Structure
    ) -> tuple[Any, list[Any], list[Tensor]]:
        """The compiled form of this call (None if it must run as it is), its inputs and Tensors."""
        if runner.get():
            return None, [], []
        inputs, kinds, tensors, objects = [], [], [], [self.function]
        for leaf in leaves:
            kind: Any = type(leaf)
            if kind is np.ndarray or (kind is not float and varies(leaf)):
                inputs.append(leaf)
                kind = (leaf.shape, leaf.dtype)
            elif kind is float:
                inputs.append(leaf)
            elif isinstance(leaf, Tensor):
                tensors.append(leaf)
            elif kind in (int, bool, str):
                kind = (kind, leaf)
            else:
                objects.append(leaf)
                kind = id(leaf)  # stays this object's, because the Reach holds on to it
            kinds.append(kind)

        key = (arguments, *kinds, recording.get())
        known = self._known.get(key)
        if known is None or known[0].has_changed():
            known = remember(self._known, key, (Reach(objects), {}))
        reach, programs = known

        state: Any = None
        if tensors or reach.tensors:
            listed = tensors + reach.tensors
            numbers: dict[Tensor, int] = {}
            twins = tuple([numbers.setdefault(tensor, len(numbers)) for tensor in listed])
            tensors = list(numbers)
            if recording.get() and any(tensor._step for tensor in tensors):
                return None, [], []
            with tensors_lock:
                inputs += state_of(tensors)
                forms = [
                    (t._data.shape, t._data.dtype, t.requires_grad, t._grad is None)
                    for t in tensors
                ]
            state = (twins, *forms)

        compiled = programs.get(state)
        if compiled is None:
            flags = [tensor.requires_grad for tensor in tensors]
            captured = capture(self.function, leaves, arguments, tensors, reach)
            is_pure = not reach.has_changed() and flags == [t.requires_grad for t in tensors]
            if not is_pure and Reach(objects).has_stand_in:
                raise TypeError(
                    "this cannot be compiled, because it stores a computed array outside itself: "
                    "return the array instead"
                )
            compiled = Compiled(captured, self.backend, is_pure)
            if is_pure:
                remember(programs, state, compiled)
                positional, (_, keywords, _) = arguments[2]
                if not tensors and not keywords and (match := matcher(positional, leaves)):
                    self._last = match, recording.get(), reach, compiled
        return compiled, inputs, tensors


def remember(cache: dict, key: Any, value: Any) -> Any:
    cache[key] = value
    for oldest in list(cache)[:-MOST_PROGRAMS]:
        cache.pop(oldest, None)
    return value


def _plain(result: Any) -> np.ndarray:
    return np.array(result._data if isinstance(result, Tensor) else result)


def jit(f: Callable[..., Any], backend: str | None = None) -> Jit:
    """`f`, compiled on its first call for each combination of shapes. Results are plain arrays.

    `backend` is "native" (the default when llvmlite is installed) or "numpy".
    """
    return Jit(f, backend)
