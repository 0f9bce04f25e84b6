"""A function's environment: the globals, closures, attributes and other code that it can reach.

A Program may replace the function only if each of those things is of a kind that we can watch
for changes, or is known to be pure. This is an allow-list: anything unknown is an `obstacle`.
"""

import builtins
import functools
import gc
import pickle
import sys
import types
from collections.abc import Callable

import numpy as np

from ..arrays.data import Data
from ..core.op import Array
from ..core.tensor import Tensor
from ..ops.own import OwnOp
from .mentions import IS, MATCH_CLASS, mentions_of
from .purity import (
    FIXED_HOLDERS,
    HOLDERS,
    IMPURE_MODULES,
    IMPURE_NAMES,
    UNCHANGING,
    is_generator,
    is_holder,
    is_plain_instance,
    is_pure,
    is_trusted,
    is_trusted_class,
    is_written_in_c,
    package_of,
)
from .tracer import Tracer
from .watch import Watch, member_path, namespace_of

# With these, code can reach attributes that it does not name. Then all attributes count.
REFLECTIVE = {
    "getattr", "setattr", "hasattr", "vars", "__dict__", "attrgetter", "methodcaller", "format",
    "format_map", "asdict", "astuple", "__getattribute__", "__getstate__", "__reduce__",
    "__reduce_ex__", MATCH_CLASS,
}  # fmt: skip
TYPE_TESTS = {"type", MATCH_CLASS}  # `isinstance` is made to see through tracers instead
CONSTRUCTORS = {"__init__", "__new__", "__post_init__"}
NOT_CALLED = {"__repr__", "__class__", "__annotate__", "__annotate_func__"}
_ARRAY_TYPES = (np.ndarray, np.float64, np.float32, np.int64, np.bool_, bool)


class Wrapper:
    """Base of our own objects that call a user's `function`, and whose own state is ignored."""

    function: Callable


class Environment(Watch):
    """A snapshot of all that can be reached from the `roots`, which are (name, object) pairs."""

    def __init__(self, roots: list[tuple[str, object]]) -> None:
        super().__init__()
        self.obstacle: str | None = None
        self.tensors: list[Tensor] = []  # their values become inputs of the Program instead
        self.names: set[str] = set()  # of the attributes that the code in reach mentions
        self.sees_all_attributes = False  # as library code may, in objects that it is given
        self._strings: set[str] = set()  # which reflective code may use as names
        self._generators: list[object] = []
        self._array_types: list[str] = []
        # For each module, class, function or instance: its path, itself, the attributes to watch
        # even if no code mentions them, and the attributes that have been dealt with.
        self._by_name: list[tuple[str, Array, set[str], set[str]]] = []
        self._seen: dict[object, object] = {}
        self._pending = list(roots)
        while self._pending and not self.obstacle:
            while self._pending and not self.obstacle:
                self._visit(*self._pending.pop())
            self.names |= self._strings if self.names & REFLECTIVE else set()
            for path, owner, always, done in self._by_name:
                self._look_up_attributes(path, owner, always, done)
        if self._array_types and self.names & TYPE_TESTS:
            self._refuse(f"it calls type(), and a traced array is no {self._array_types[0]}")

    def random_state(self) -> bytes:
        """The generators' states. Comparing results would miss a draw that came out the same."""
        numpy_random = sys.modules.get("numpy.random")
        numpy_state = numpy_random.get_state(legacy=False) if numpy_random else None
        return pickle.dumps((numpy_state, self._generators))

    def _refuse(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    def _visit(self, path: str, item: Array) -> None:
        kind = type(item)
        if kind is str and item.isidentifier():
            self._strings.add(item)
        if (isinstance(item, UNCHANGING) and is_written_in_c(kind)) or id(item) in self._seen:
            return
        self._seen[id(item)] = item
        if isinstance(item, Tensor | int | float | str):
            self.tensors += [item] if isinstance(item, Tensor) else []
            if hasattr(item, "__dict__"):  # a subclass with attributes of its own
                self._visit_class(path, kind, is_called=False)
                self._visit_attributes(path, item)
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
            self.sees_all_attributes |= package_of(item.__name__) in ("scipy", "nn")
            self._by_name.append((path, item, set(), set()))
        elif isinstance(item, type):
            self._visit_class(path, item, is_called=True)
        elif is_generator(item):
            self._generators.append(item)
        elif kind in (staticmethod, classmethod, functools.cached_property):
            self._pending.append((path, getattr(item, "func", None) or item.__func__))
        elif is_plain_instance(item):
            self._visit_class(path, kind, is_called=False)
            self._visit_attributes(path, item)
        elif is_holder(item):
            self._visit_holder(path, item)
        elif not isinstance(getattr(item, "__self__", None), types.ModuleType | None):
            self.names.add(item.__name__)
            self._pending.append((path, item.__self__))  # a method, such as `table.get`
        elif callable(item) and is_pure(item):
            self.names.add(getattr(item, "__name__", ""))  # under whatever name it is held
        else:
            self._refuse(f"it uses {path}, which cannot be watched and is not known to be pure")

    def _visit_own_op(self, path: str, op: OwnOp) -> None:
        """A pure forward function is traced. Compiled code calls any other one on every run."""
        self.sees_all_attributes = True
        self._pending.append((f"a rule of {path}", (op.vjp, op.given_rules)))
        op.is_opaque = op.is_opaque or Environment([(path, op.function)]).obstacle is not None
        if not op.is_opaque:
            self._pending.append((path, op.function))

    def _visit_function(self, path: str, function: types.FunctionType) -> None:
        code, space = function.__code__, function.__globals__
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        if is_trusted(space.get("__name__")):  # such as `grad`, around a function of the user's
            self._pending += [(path, held) for _, cell in cells for held in gc.get_referents(cell)]
            self.names.add(function.__name__)
            self.sees_all_attributes |= package_of(space["__name__"]) in ("scipy", "nn")
            if not is_pure(function, space["__name__"]):
                self._refuse(f"it uses {path}, which is not pure")
            return
        self._pending += [(name, cell) for name, cell in cells if name != "__class__"]
        self._pending.append(
            (f"a default of {path}", (function.__defaults__, function.__kwdefaults__))
        )
        self.add_function(path, function)
        self._by_name.append((path, function, set(), set()))
        mentions = mentions_of(code)
        is_of_dataclass = code.co_name in ("__eq__", "__setattr__", "__delattr__")
        self.names |= mentions.names - {IS, "type"} if is_of_dataclass else mentions.names
        self._pending += [(path, constant) for constant in mentions.constants]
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
            if is_written_in_c(base) or is_trusted_class(base):
                if package_of(base.__module__) == "nn":  # its methods call those of a subclass
                    self.names |= {n for n in vars(base) if n[:2] != "__"} - IMPURE_NAMES
                    self.sees_all_attributes = True
                    self._by_name.append((path, base, set(), set()))
                elif not (is_pure(base) or base in HOLDERS):
                    self._refuse(f"it uses {path}, which is not known to be pure")
            elif (id(base), is_called) not in self._seen:
                self._seen[id(base), is_called] = base
                # Python calls special methods without their being named.
                special = {n for n, v in vars(base).items() if n.endswith("__") and callable(v)}
                special -= NOT_CALLED | (set() if is_called else CONSTRUCTORS)
                self.add_namespace(base.__name__, base)  # a new attribute may hide an inherited one
                self._by_name.append((base.__name__, base, special | {"__match_args__"}, set()))

    def _visit_attributes(self, path: str, instance: object) -> None:
        self.add_namespace(path, instance)
        self._by_name.append((path, instance, set(), set()))

    def _visit_holder(self, path: str, item: Array) -> None:
        self._visit_class(path, type(item), is_called=False)
        attributes = getattr(item, "__dict__", None)  # Python makes it on first use
        if type(item) not in FIXED_HOLDERS:
            self.add_holder(path, item)
        self.sees_all_attributes |= package_of(type(item).__module__) == "scipy"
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
        """Only the attributes that some code names count, unless it can read others too."""
        space, is_module = namespace_of(owner), isinstance(owner, types.ModuleType)
        is_instance = not (is_module or isinstance(owner, type | types.FunctionType))
        module = owner.__name__ if is_module else owner.__module__
        to_watch = (self.names | always) - done
        if is_trusted(module) if is_module else isinstance(owner, type) and is_trusted_class(owner):
            done |= to_watch
            for name in to_watch:
                if f"{module}.{name}" in IMPURE_MODULES or module.startswith(IMPURE_MODULES):
                    self._refuse(f"it uses {module}.{name}, which is not pure")
                elif name in space and not name.startswith("__"):
                    self._watch(f"{path}.{name}", space, name, is_checked=False)
            return
        is_reflective = bool(self.names & REFLECTIVE)
        if is_instance and (is_reflective or self.sees_all_attributes):
            to_watch |= space.keys()
        elif self.names & {"getattr", "vars", "attrgetter", "methodcaller", "__dict__"}:
            to_watch |= {name for name in space if not name.startswith(("__", "_abc_"))}
        if is_module and is_reflective and (id(space), "") not in self._seen:
            self._seen[id(space), ""] = space
            self.add_namespace(path, owner)
        for name in (to_watch - done) & space.keys() - {"__dict__"}:
            done.add(name)
            self._watch(f"{path}.{name}", space, name)

    def _watch(self, path: str, space: dict, name: str, is_checked: bool = True) -> None:
        if is_checked and (id(space), name) not in self._seen:
            self._seen[id(space), name] = space
            self.add_name(path, space, name)
        self._pending.append((path, space.get(name)))
