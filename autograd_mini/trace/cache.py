"""The Programs of one function, for `jit`, `scan` and `vmap` alike, and when they go stale."""

import threading
import warnings
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, TypeVar

from ..arrays.memory import seldom_collecting
from ..arrays.operators import Function
from ..arrays.tree import Tree
from ..ops.views import View
from .calls import Call, Traced
from .environment import Environment, Wrapper
from .mentions import IS
from .witness import Witness

K = TypeVar("K")
T = TypeVar("T")
MOST_PROGRAMS = 16  # kept for each function; the oldest goes first

_tensors_lock = threading.RLock()


class UncompiledWarning(UserWarning):
    """A function runs as it is, and so more slowly. The result is the same."""


class Entry(NamedTuple):
    """For one cache key: the environment, and a Program for each state of the Tensors in use."""

    env: Environment
    programs: dict[Hashable, Traced]


class TraceCache(Wrapper):
    def __init__(self, function: Function, unrolls_loops: bool = False) -> None:
        self.function, self.unrolls_loops = function, unrolls_loops
        self.name = getattr(function, "__name__", type(function).__name__)
        self.entries: dict[Hashable, Entry] = {}
        self.has_warned = False

    def entry_for(self, call: Call) -> Entry:
        """A new entry if the environment has changed. Adds its Tensors to the call."""
        entry = self.entries.get(call.key)
        call.change = entry.env.change() if entry else None
        if entry is None or call.change:
            call.is_new, roots = True, [(self.name, self.function), *call.objects]
            entry = remember(self.entries, call.key, Entry(Environment(roots), {}))
        listed = call.tensors + entry.env.tensors
        listed += [tensor._root for tensor in listed if isinstance(tensor, View)]
        call.tensors, call.aliases = list(dict.fromkeys(listed)), _aliases(listed)
        return entry

    def find(self, call: Call, entry: Entry) -> Traced | None:
        traced = entry.programs.get(_state_key(call, entry.env))
        return None if traced and traced.strides and traced.strides != call.strides() else traced

    def learn(self, call: Call, entry: Entry) -> tuple[Tree, Traced]:
        """Make the call, then try to trace it. Returns its results, and what tracing gave."""
        env, key = entry.env, _state_key(call, entry.env)
        aliases = _array_aliases(call, env)
        if env.obstacle or len(set(aliases)) < len(aliases):
            traced = Traced(obstacle=env.obstacle or "it may test whether two arrays are one")
            results = self.function(*call.args, **call.options)
        else:
            with locked(call), seldom_collecting():
                witness = Witness(self.function, call, env)
                traced = witness.traced(self.unrolls_loops)
            results, call.change = witness.results, env.change()
        if traced.obstacle:
            self.warn(traced.obstacle)
        # If the call changed its own environment, as lazy set-up does, try again next time.
        return results, traced if env.change() else remember(entry.programs, key, traced)

    def find_or_learn(self, call: Call) -> tuple[Tree, Traced]:
        """As `learn`, but if the Program is known, nothing runs and the results are None."""
        entry = self.entry_for(call)
        if traced := self.find(call, entry):
            return None, traced
        results, traced = self.learn(call, entry)
        if call.change and traced.program is None:
            self.warn(f"it changes {call.change}")
        return results, traced

    def warn(self, reason: str) -> None:
        if not self.has_warned:
            self.has_warned = True
            warnings.warn(f"{self.name} runs uncompiled: {reason}", UncompiledWarning, stacklevel=6)


def locked(call: Call) -> AbstractContextManager:
    """Tracing puts tracers into the user's own Tensors, so other threads must wait meanwhile."""
    return _tensors_lock if call.tensors else nullcontext()


def remember(cache: dict[K, T], key: K, value: T) -> T:
    """Store the value as the newest entry, and drop the oldest if there are too many."""
    cache.pop(key, None)
    cache[key] = value
    for oldest in list(cache)[:-MOST_PROGRAMS]:
        cache.pop(oldest, None)
    return value


def _state_key(call: Call, env: Environment) -> Hashable:
    forms = [
        (t.value.shape, t.value.dtype, t.node.requires_grad, t.node.grad is None, t.node.name)
        for t in call.tensors
    ]
    return *forms, call.aliases, _array_aliases(call, env)


def _array_aliases(call: Call, env: Environment) -> tuple[int, ...]:
    """Only code that compares with `is` can tell whether two arrays are one."""
    return _aliases(call.inputs + env.arrays()) if IS in env.names else ()


def _aliases(items: Sequence[object]) -> tuple[int, ...]:
    """For each item, a number that is the same only for the same object."""
    numbers: dict[int, int] = {}
    return tuple([numbers.setdefault(id(item), len(numbers)) for item in items])
