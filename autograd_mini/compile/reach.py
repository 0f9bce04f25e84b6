"""Everything that a function can read besides its arguments, so that no change goes unseen."""

import array
import contextvars
import dis
import functools
import gc
import io
import operator
import random
import sys
import types
import weakref
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from ..tensor import Tensor
from ..trace import Tracer

# These, like the standard library, are taken not to change.
LIBRARIES = {"autograd_mini", "numpy", "scipy", "pandas", "sklearn", "matplotlib", "jax", "torch"}
READS_ANY_ATTRIBUTE = {"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "replace",
                       "copy", "deepcopy", "format"}  # fmt: skip
READS_ANY_GLOBAL = {"globals", "eval", "exec"}
MAKES_GENERATOR = {"default_rng", "RandomState", "Random", "SystemRandom", "secrets", "urandom"}
HINTS_AT_CHANCE = ("rand", "rng", "qmc", "uuid", "time", "perf_counter", "monotonic", "now")
MOST_FUNCTIONS = 2000  # beyond this it has strayed into a library, and gives up
_ATOMS = (int, float, complex, str, bytes, type(None), np.number, np.bool_, np.dtype, np.ufunc,
          types.CodeType, io.IOBase)  # fmt: skip
_UNWATCHABLE = (
    Iterator,
    np.ndarray,
    np.void,
    bytearray,
    memoryview,
    array.array,
    contextvars.ContextVar,
)
_BOUNDARY = [object()]


class Opaque:
    """Base of objects whose own bookkeeping is not watched, only their `function`."""

    function: Any


class Reach:
    """A picture of the globals, closures, attributes and arrays within reach of `roots`."""

    def __init__(self, roots: list[Any]) -> None:
        self.tensors: list[Tensor] = []  # their values become inputs of the program instead
        self.generators: list[Any] = []
        self.has_hidden_state = self.has_stand_in = False
        self.names: set[str] = set()  # of the attributes that the code in reach mentions
        self._entries: list[tuple[dict, str, Any]] = []
        self._containers: list[Any] = []
        self._dicts: list[dict] = []
        self._functions: list[Any] = []
        self._arrays: list[tuple[np.ndarray, tuple, bytearray]] = []
        self._by_name: list[tuple[dict, str, set[str]]] = []
        self._seen: dict[Any, Any] = {}
        self._pending = list(roots)
        while self._pending and len(self._functions) <= MOST_FUNCTIONS:
            while self._pending:
                self._visit(self._pending.pop())
            for space, kind, done in self._by_name:
                self._look_up_attributes(space, kind, done)
        self.has_hidden_state |= len(self._functions) > MOST_FUNCTIONS
        self._growing = [space for space, kind, _ in self._by_name if kind != "module"]
        self._contents, self._sizes = self._current(), [*map(len, self._growing)]

    def has_changed(self) -> bool:
        for space, name, value in self._entries:
            if space.get(name) is not value:
                return True
        for function, code, defaults in self._functions:  # reloading a module swaps these
            if function.__code__ is not code or function.__defaults__ is not defaults:
                return True
        if self._containers:
            now = self._current()
            if len(now) != len(self._contents) or not all(map(operator.is_, now, self._contents)):
                return True
        if self._growing and [*map(len, self._growing)] != self._sizes:  # a new attribute
            return True
        for watched, form, saved in self._arrays:
            if (watched.shape, watched.dtype) != form or saved != _memory(watched):
                return True
        return self.has_hidden_state

    def traces_to_show_chance(self) -> int:
        """How often to trace again: a coin flip comes out the same half the time."""
        if self.names & MAKES_GENERATOR:
            return 12
        return any(hint in name.lower() for name in self.names for hint in HINTS_AT_CHANCE)

    def random_state(self) -> bytes:
        import pickle

        numpy_random = sys.modules.get("numpy.random")
        numpy_state = numpy_random.get_state(legacy=False) if numpy_random else None
        return pickle.dumps((random.getstate(), numpy_state, self.generators))

    def _current(self) -> list[Any]:
        now = gc.get_referents(*self._containers)
        if self._dicts:
            now += chain.from_iterable(self._dicts)  # the collector skips keys that are strings
        return now

    def _visit(self, item: Any) -> None:
        if id(item) in self._seen or isinstance(item, _ATOMS):
            return
        self._seen[id(item)] = item
        kind = type(item)
        if isinstance(item, types.FunctionType | types.BuiltinFunctionType | type):
            self.names.add(item.__name__)  # a clock, say, under whatever name it is held
        if isinstance(item, Tensor):
            self.tensors.append(item)
            self.has_stand_in |= isinstance(item._data, Tracer) and not item._data.made_in.is_open
        elif isinstance(item, Tracer):
            self.has_stand_in = True
        elif isinstance(item, np.ndarray) and not (item.dtype.hasobject or hasattr(item, "mask")):
            self._arrays.append((item, (item.shape, item.dtype), bytearray(_memory(item))))
        elif isinstance(item, Opaque):
            self._pending.append(item.function)
        elif kind is types.FunctionType:
            self._visit_function(item)
        elif isinstance(item, types.ModuleType):
            if not _is_library(item.__name__):
                self._by_name.append((vars(item), "module", set()))
        elif isinstance(item, type):
            self._visit_class(item, "class")
        elif isinstance(item, weakref.ref):
            self._pending.append(item())
        elif _is_generator(item):
            self.generators.append(item)
        elif isinstance(item, _UNWATCHABLE) or kind.__module__ == "torch":
            self.has_hidden_state = True
        elif hasattr(item, "__dict__") and all(map(_has_own_code, kind.__mro__[:-1])):
            self._by_name.append((vars(item), "instance", set()))
            self._visit_class(kind, "class of an instance")
        else:
            getattr(item, "__dict__", None)  # Python makes it on first use, which would look new
            self._pending += gc.get_referents(item)
            if kind not in (tuple, frozenset, types.MethodType, types.BuiltinFunctionType):
                self._containers += [item] if kind is types.CellType else [item, _BOUNDARY]
            if isinstance(item, dict):
                self._dicts.append(item)

    def _visit_function(self, function: Any) -> None:
        self._pending += (function.__defaults__, function.__kwdefaults__)
        if _is_library(function.__globals__.get("__name__")):  # such as `grad`, around a user's own
            self._pending += gc.get_referents(*function.__closure__ or ())
            return
        self._pending.append(function.__closure__)
        self._functions.append((function, function.__code__, function.__defaults__))
        global_names, names, imports = _names_in(function.__code__)
        if global_names & READS_ANY_GLOBAL:
            global_names = frozenset(function.__globals__)
        for name in global_names:
            if name in function.__globals__ or name not in function.__builtins__:
                self._watch(function.__globals__, name)
        self.names |= names
        self._by_name.append((vars(function), "module", set()))
        self._pending += map(sys.modules.get, imports)

    def _visit_class(self, kind: type, role: str) -> None:
        for base in kind.__mro__:
            if not _is_library(base.__module__) and (id(base), role) not in self._seen:
                self._seen[id(base), role] = base
                self._by_name.append((gc.get_referents(vars(base))[0], role, set()))

    def _look_up_attributes(self, space: dict, kind: str, done: set[str]) -> None:
        wanted = self.names & space.keys()
        if self.names & (READS_ANY_ATTRIBUTE if kind == "instance" else {"getattr", "vars"}):
            wanted = {name for name in space if kind == "instance" or not name.startswith("__")}
        if kind.startswith("class"):  # Python calls special methods without naming them
            unused = {"__repr__"} if kind == "class" else {"__repr__", "__init__", "__post_init__"}
            wanted |= {n for n in space.keys() - unused if n.endswith("__") and callable(space[n])}
        for name in wanted - done:
            done.add(name)
            self._watch(space, name)

    def _watch(self, space: dict, name: str) -> None:
        self._entries.append((space, name, space.get(name)))
        self._pending.append(space.get(name))


@functools.lru_cache(1024)
def _names_in(code: types.CodeType) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The globals, all names and strings, and the imports of the code and of code inside it."""
    instructions = [(step.opname, step.argval) for step in dis.get_instructions(code)]
    global_names = {name for kind, name in instructions if kind.endswith(("_GLOBAL", "LOAD_NAME"))}
    imports = {name for kind, name in instructions if kind == "IMPORT_NAME"}
    names = {*code.co_names, *(c for c in code.co_consts if type(c) is str and c.isidentifier())}
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            for found, more in zip((global_names, names, imports), _names_in(inner), strict=True):
                found |= more
    return frozenset(global_names), frozenset(names), frozenset(imports)


def _is_library(module: Any) -> bool:
    """By name, and by place too, since a user's own file may be called `code.py`."""
    top = str(module).partition(".")[0]
    if top in sys.stdlib_module_names:
        path = getattr(sys.modules.get(top), "__file__", None) or _STANDARD_LIBRARY
        return path.startswith(_STANDARD_LIBRARY) or not path.endswith(".py")
    return top in LIBRARIES


_STANDARD_LIBRARY = random.__file__.removesuffix("random.py")


def _has_own_code(kind: type) -> bool:
    """Whether the class keeps its state in `__dict__` and reads it in code that is searched."""
    return not _is_library(kind.__module__) and "__slots__" not in vars(kind)


def _is_generator(item: Any) -> bool:
    if isinstance(item, random.Random):
        return not isinstance(item, random.SystemRandom)
    return type(item).__module__.startswith("numpy.random") and not callable(item)


def _memory(values: np.ndarray) -> memoryview:
    return np.asarray(values).ravel("K").view(np.uint8).data
