"""The Programs of one function, for `jit`, `scan` and `vmap` alike, and when they go stale."""

import threading
import warnings
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, TypeVar

from ..arrays.operators import Function
from ..arrays.tree import Tree
from ..core.op import Array
from ..ops.views import View
from .calls import Call, Traced
from .mentions import IS
from .reach import Reach, Wrapper
from .witness import Witness

T = TypeVar("T")
MOST_PROGRAMS = 16  # kept for each function; the oldest goes first

_tensors_lock = threading.RLock()


class UncompiledWarning(UserWarning):
    """A function runs as it is, and so more slowly. The result is the same."""


class Entry(NamedTuple):
    """What is known of the calls with one key: a Program for each state of their Tensors."""

    reach: Reach
    programs: dict[Hashable, Traced]


class TraceCache(Wrapper):
    def __init__(self, function: Function, unrolls_loops: bool = False) -> None:
        self.function, self.unrolls_loops = function, unrolls_loops
        self.name = getattr(function, "__name__", type(function).__name__)
        self.entries: dict[Hashable, Entry] = {}
        self.has_warned = False

    def entry_for(self, call: Call) -> Entry:
        """Also adds the Tensors within the function's reach to those of the call."""
        entry = self.entries.get(call.key)
        call.change = entry.reach.change() if entry else None
        if entry is None or call.change:
            call.is_new, roots = True, [(self.name, self.function), *call.objects]
            entry = remember(self.entries, call.key, Entry(Reach(roots), {}))
        listed = call.tensors + entry.reach.tensors
        listed += [tensor._root for tensor in listed if isinstance(tensor, View)]
        call.tensors, call.twins = list(dict.fromkeys(listed)), _twins(listed)
        return entry

    def find(self, call: Call, entry: Entry) -> Traced | None:
        traced = entry.programs.get(_state_key(call, entry.reach))
        return None if traced and traced.strides and traced.strides != call.strides() else traced

    def learn(self, call: Call, entry: Entry) -> tuple[Tree, Traced]:
        """Make the call, and see whether a Program could have made it. Gives both outcomes."""
        reach, key = entry.reach, _state_key(call, entry.reach)
        twins = _array_twins(call, reach)
        if reach.obstacle or len(set(twins)) < len(twins):
            traced = Traced(obstacle=reach.obstacle or "it may test whether two arrays are one")
            results = self.function(*call.args, **call.options)
        else:
            with locked(call):
                witness = Witness(self.function, call, reach)
                traced = witness.traced(self.unrolls_loops)
            results, call.change = witness.results, reach.change()
        if traced.obstacle:
            self.warn(traced.obstacle)
        # A function that changed its own surroundings may yet settle down.
        return results, traced if reach.change() else remember(entry.programs, key, traced)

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


def remember(cache: dict[Array, T], key: object, value: T) -> T:
    cache.pop(key, None)
    cache[key] = value
    for oldest in list(cache)[:-MOST_PROGRAMS]:
        cache.pop(oldest, None)
    return value


def _state_key(call: Call, reach: Reach) -> Hashable:
    forms = [
        (t.value.shape, t.value.dtype, t.node.requires_grad, t.node.grad is None, t.node.name)
        for t in call.tensors
    ]
    return *forms, call.twins, _array_twins(call, reach)


def _array_twins(call: Call, reach: Reach) -> tuple[int, ...]:
    """Only code that compares with `is` can tell whether two arrays are one."""
    return _twins(call.inputs + reach.arrays()) if IS in reach.names else ()


def _twins(items: list[Array]) -> tuple[int, ...]:
    """For each item, a number that is the same only for the same object."""
    numbers: dict[int, int] = {}
    return tuple([numbers.setdefault(id(item), len(numbers)) for item in items])
