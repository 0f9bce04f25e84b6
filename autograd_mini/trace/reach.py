"""All that a function can reach besides its arguments: globals, closures, attributes, other code.

A Program may stand in for the function only if each of those things is of a kind that we can watch
for changes, or is known to be pure. This is an allow-list: anything unknown is an `obstacle`.
"""

import builtins
import dis
import functools
import gc
import pickle
import sys
import types
from typing import NamedTuple

import numpy as np

from ..arrays.data import Data
from ..core.op import Array
from ..core.tensor import Tensor
from ..ops.own import OwnOp
from .purity import (
    FIXED_HOLDERS,
    HOLDERS,
    IMPURE_MODULES,
    IMPURE_NAMES,
    IS_WRITTEN_IN_C,
    UNCHANGING,
    is_generator,
    is_holder,
    is_pure,
    is_trusted,
    package_of,
)
from .tracer import Tracer
from .watch import Watch, member_path

READ_ANY_NAME = {"getattr", "vars", "__dict__", "attrgetter", "methodcaller", "__getattribute__"}
TEST_TYPES = {"isinstance", "issubclass", "type", "MATCH_CLASS"}
CONSTRUCTORS = {"__init__", "__new__", "__post_init__"}
_ARRAY_TYPES = (np.ndarray, np.float64, np.float32, np.int64, np.bool_, bool)


class Wrapper:
    """Base of our own objects that call a user's `function`, and whose own state is no matter."""

    function: Array


class Reach(Watch):
    """A picture of everything within reach of the `roots`, which are given with their names."""

    def __init__(self, roots: list[tuple[str, object]]) -> None:
        super().__init__()
        self.obstacle: str | None = None
        self.tensors: list[Tensor] = []  # their values become inputs of the Program instead
        self.names: set[str] = set()  # of the attributes that the code in reach mentions
        self._generators: list[object] = []
        self._array_types: list[str] = []
        # Modules, classes and functions; names to look up in any case; and those that are done.
        self._by_name: list[tuple[str, Array, set[str], set[str]]] = []
        self._seen: dict[object, object] = {}
        self._pending = list(roots)
        while self._pending and not self.obstacle:
            while self._pending and not self.obstacle:
                self._visit(*self._pending.pop())
            for path, owner, always, done in self._by_name:
                self._look_up_attributes(path, owner, always, done)
        if self._array_types and self.names & TEST_TYPES:
            self._refuse(f"it tests types, and a traced array is no {self._array_types[0]}")
        self.close()

    def random_state(self) -> bytes:
        """A draw can come out the same twice, so the generators themselves are compared."""
        numpy_random = sys.modules.get("numpy.random")
        numpy_state = numpy_random.get_state(legacy=False) if numpy_random else None
        return pickle.dumps((numpy_state, self._generators))

    def _refuse(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    def _visit(self, path: str, item: Array) -> None:
        if isinstance(item, str) and item.isidentifier():
            self.names.add(item)  # perhaps for getattr
        if isinstance(item, UNCHANGING) or id(item) in self._seen:
            return
        self._seen[id(item)] = item
        kind = type(item)
        if isinstance(item, Tensor):
            self.tensors.append(item)
        elif isinstance(item, Tracer):
            self.add_holder(path, getattr(item, "_root", item))
        elif kind in (np.ndarray, Data) and not item.dtype.hasobject:
            self.add_array(path, item)
        elif isinstance(item, OwnOp):
            self._visit_own_op(path, item)
        elif isinstance(item, Wrapper):
            self._pending.append((path, item.function))
        elif package_of(kind.__module__) == "autograd_mini":
            pass
        elif kind is types.FunctionType:
            self._visit_function(path, item)
        elif isinstance(item, types.ModuleType):
            self._by_name.append((path, item, set(), set()))
        elif isinstance(item, type):
            self._visit_class(path, item, is_called=True)
        elif is_generator(item):
            self._generators.append(item)
        elif is_holder(item):
            self._visit_holder(path, item)
        elif not isinstance(getattr(item, "__self__", None), types.ModuleType | None):
            self.names.add(item.__name__)
            self._pending.append((path, item.__self__))  # a method, such as `table.get`
        elif kind is functools._lru_cache_wrapper:
            self._pending.append((path, item.__wrapped__))
        elif not (callable(item) and is_pure(item)):
            self._refuse(f"it uses {path}, which cannot be watched and is not known to be pure")

    def _visit_own_op(self, path: str, op: OwnOp) -> None:
        """Compiled code can call any forward function anew. Only a pure one is traced."""
        self._pending.append((f"a rule of {path}", (op.vjp, op.given_rules)))
        op.is_opaque = op.is_opaque or Reach([(path, op.function)]).obstacle is not None
        if not op.is_opaque:
            self._pending.append((path, op.function))

    def _visit_function(self, path: str, function: Array) -> None:
        code, space = function.__code__, function.__globals__
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        if is_trusted(space.get("__name__")):  # such as `grad`, around a function of the user's
            self._pending += [(path, held) for _, cell in cells for held in gc.get_referents(cell)]
            self.names.add(function.__name__)
            if not is_pure(function, space["__name__"]):
                self._refuse(f"it uses {path}, which is not pure")
            return
        self._pending += [(name, cell) for name, cell in cells if name != "__class__"]
        self._pending.append(
            (f"a default of {path}", (function.__defaults__, function.__kwdefaults__))
        )
        self.add_function(path, function)
        self._by_name.append((path, function, set(), set()))
        mentions = _mentions(code)
        is_of_dataclass = code.co_name in ("__setattr__", "__delattr__")
        self.names |= mentions.names - TEST_TYPES if is_of_dataclass else mentions.names
        for name in mentions.globals:
            self._watch(name, space, name)
            if name not in space and name in vars(builtins):
                self._watch(name, vars(builtins), name, is_checked=False)
        for level, module in mentions.imports:
            parent = (space.get("__package__") or "").rsplit(".", level - 1)[0] if level else ""
            name = ".".join(filter(None, (parent, module)))
            self._watch(name, sys.modules, name)
            self._watch(name, sys.modules, name.partition(".")[0])

    def _visit_class(self, path: str, kind: type, is_called: bool) -> None:
        if is_called and kind is not object and any(issubclass(x, kind) for x in _ARRAY_TYPES):
            self._array_types.append(kind.__name__)
        for base in kind.__mro__:
            if base.__flags__ & IS_WRITTEN_IN_C or is_trusted(base.__module__):
                if package_of(base.__module__) == "nn":  # its methods call those of a subclass
                    self.names |= {n for n in vars(base) if n[:2] != "__"} - IMPURE_NAMES
                    self._by_name.append((path, base, set(), set()))
                elif not (is_pure(base) or base in HOLDERS):
                    self._refuse(f"it uses {path}, which is not known to be pure")
            elif (id(base), is_called) not in self._seen:
                self._seen[id(base), is_called] = base
                # Python calls special methods without their being named.
                special = {n for n, v in vars(base).items() if n.endswith("__") and callable(v)}
                special -= {
                    "__repr__",
                    "__str__",
                    "__class__",
                    *(() if is_called else CONSTRUCTORS),
                }
                self._by_name.append((base.__name__, base, special | {"__match_args__"}, set()))

    def _visit_holder(self, path: str, item: Array) -> None:
        self._visit_class(path, type(item), is_called=False)
        attributes = getattr(item, "__dict__", None)  # Python makes it on first use
        if type(item) not in FIXED_HOLDERS:
            self.add_holder(path, item)
        held = [x for x in gc.get_referents(item) if x is not type(item) and x is not attributes]
        if isinstance(item, dict):
            self._pending += [(member_path(path, key), item[key]) for key in item]
            held = [*item, getattr(item, "default_factory", None)]
        if attributes is not None:
            self._pending.append((path + ".", attributes))
            held = [x for x in held if not any(x is value for value in attributes.values())]
        self._pending += [(path, member) for member in held]

    def _look_up_attributes(
        self, path: str, owner: Array, always: set[str], done: set[str]
    ) -> None:
        """Of a module, a class or a function, only the attributes that some code names count."""
        space: Array = gc.get_referents(vars(owner))[0] if isinstance(owner, type) else vars(owner)
        module = owner.__name__ if isinstance(owner, types.ModuleType) else owner.__module__
        wanted = (self.names | always) - done
        if is_trusted(module) and not isinstance(owner, types.FunctionType):
            done |= wanted
            for name in wanted:
                if f"{module}.{name}" in IMPURE_MODULES or module.startswith(IMPURE_MODULES):
                    self._refuse(f"it uses {module}.{name}, which is not pure")
                elif name in space and not name.startswith("__"):
                    self._watch(f"{path}.{name}", space, name, is_checked=False)
            return
        if self.names & READ_ANY_NAME:
            wanted |= {name for name in space if not name.startswith(("__", "_abc_"))}
        if self.names & (READ_ANY_NAME | {"hasattr"}) and id(space) not in self._seen:
            self.add_holder(path + ".", self._seen.setdefault(id(space), space))  # for new names
        for name in (wanted - done) & space.keys() - {"__dict__"}:
            done.add(name)
            self._watch(f"{path}.{name}", space, name)

    def _watch(self, path: str, space: dict, name: str, is_checked: bool = True) -> None:
        if is_checked and (id(space), name) not in self._seen:
            self._seen[id(space), name] = space
            self.add_name(path, space, name)
        self._pending.append((path, space.get(name)))


class Mentions(NamedTuple):
    globals: set[str]
    names: set[str]  # all names, strings that could be names, and "is" if it compares identities
    imports: set[tuple[int, str]]  # the number of leading dots, and the rest


@functools.lru_cache(1024)
def _mentions(code: types.CodeType) -> Mentions:
    """What the code, and all code inside it, refers to."""
    found = Mentions(set(), set(code.co_names), set())
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for k, step in enumerate(steps):
        if step.opname.endswith(("_GLOBAL", "LOAD_NAME")):
            found.globals.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            found.imports.add((steps[k - 2].argval, step.argval))
        elif step.opname == "IS_OP" and steps[k - 1].opname != "LOAD_CONST":
            found.names.add("is")
        elif step.opname == "MATCH_CLASS":
            found.names.add(step.opname)
    constants = list(code.co_consts)
    for constant in constants:
        if isinstance(constant, tuple | frozenset):
            constants += constant
        elif isinstance(constant, str) and constant.isidentifier():
            found.names.add(constant)
        elif isinstance(constant, types.CodeType):
            for own, inner in zip(found, _mentions(constant), strict=True):
                own |= inner  # type: ignore[operator]
    return found
