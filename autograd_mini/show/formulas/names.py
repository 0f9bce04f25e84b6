"""Names for tensors and plain arrays, taken from the user's variables."""

import ast
import functools
import inspect
import math
import re
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from types import FrameType, FunctionType

import numpy as np

from ...arrays.tree import flatten, tree_map
from ...core.graph import Node, next_order
from ...core.op import Array, enable_grad
from ...core.tensor import Tensor
from ...source import Recorder, Session, Site, is_users

Function = Callable[..., object]
Argnums = int | Sequence[int] | None
LAST_RESORT = math.inf  # the depth of a name such as `params[0]`, which any variable replaces


class Names(Recorder):
    """A value keeps its first name, unless a caller further out gives it another."""

    def __init__(self, variables: Mapping[str, object]) -> None:
        self._nodes: dict[Node, tuple[float, str]] = {}
        self._arrays: dict[Hashable, list[tuple[int, str, np.ndarray]]] = defaultdict(list)
        self._to_be_filled: list[tuple[str, np.ndarray, int]] = []
        self._followed: set[object] = set()
        self.add_variables(variables)

    def of_node(self, node: Node) -> str | None:
        return node.name or self._nodes.get(node, (0, None))[1]

    def of_array(self, value: Array, before: float = math.inf) -> str | None:
        """A graph holds copies of plain arrays, so they are known by their entries."""
        for array, mark in ((value, ""), (value.T, "ᵀ")) if type(value) is np.ndarray else ():
            for order, name, known in reversed(self._arrays.get(_fingerprint(array), ())):
                if order < before and np.array_equal(array, known):
                    return name + mark
        return None

    def add_variables(self, variables: Mapping[str, object], depth: float = 0) -> None:
        public = {name: value for name, value in variables.items() if not name.startswith("_")}
        for name, value in public.items():
            for path, member in _members(name, value):
                self._add(path, member, LAST_RESORT, order=-1)
        for name, value in public.items():
            self._add(name, value, depth, order=-1)

    def _add(self, name: str, value: object, depth: float, order: int = 0) -> object:
        if isinstance(value, Tensor):
            if value.node not in self._nodes or depth < self._nodes[value.node][0]:
                self._nodes[value.node] = depth, name
        elif type(value) is np.ndarray and value.dtype.kind in "fiub":
            self._arrays[_fingerprint(value)].append((order or next_order(), name, value))
        return value

    def assigned(self, site: Site, name: str, value: object) -> None:
        frame, target = sys._getframe(1), site.node
        if isinstance(target, ast.Attribute):
            name = target.attr
        elif isinstance(target, ast.Subscript):
            holder = ast.unparse(target.value)
            if isinstance(frame.f_locals.get(holder), Tensor):  # the write made a new version
                name, value = holder, frame.f_locals[holder]
            else:
                key = frame.f_locals.get(ast.unparse(target.slice))
                name = _path(holder, getattr(target.slice, "value", key)) or name
        self._bind(name, value, frame)

    def _bind(self, name: str, value: object, frame: FrameType) -> None:
        if type(value) is np.ndarray:
            self._to_be_filled.append((name, value, next_order()))
            value = value.copy()
        if name != "_":
            self._add(name, value, depth=sum(1 for _ in traceback.walk_stack(frame)))

    @contextmanager
    def watching(self, file: str) -> Iterator[None]:
        """Code from `exec` or a prompt has no source to rewrite, so look at it after each line."""
        seen: dict[tuple[FrameType, str], object] = {}

        def look(frame: FrameType, event: str, arg: object) -> Array:
            if frame.f_code.co_filename != file:
                return None
            for name, value in frame.f_locals.items():
                now = value.node if isinstance(value, Tensor) else value
                if seen.get((frame, name)) is not now and event != "call":
                    self._bind(name, value, frame)
                seen[frame, name] = now
            return look

        debugger = sys.gettrace()
        sys.settrace(look)
        try:
            yield
        finally:
            sys.settrace(debugger)

    def operate(self, site: Site, function: Function, *operands: object) -> object:
        for part, operand in zip(_operands_of(site.node), operands, strict=False):
            self._prefer(getattr(part, "id", ""), operand)
        result = function(*operands)
        if isinstance(site.node, ast.Compare) and type(result) is np.ndarray:
            self._add(f"[{ast.unparse(site.node)}]", result, LAST_RESORT)
        return result

    def _prefer(self, name: str, value: object) -> None:
        """Of several names for equal arrays, such as two of zeros, the one that the line uses."""
        alike = self._arrays.get(_fingerprint(value), []) if type(value) is np.ndarray else []
        if alike and alike[-1][1] != name and any(other == name for _, other, _ in alike):
            self._add(name, np.array(value), 0)

    def callee(self, site: Site, function: Function) -> Function:
        self.add_surroundings(function)
        name, holder = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        if function is np.array or holder is math or (name == "dot" and type(holder) is np.ndarray):
            return functools.partial(_call_numpy_form, function, name, holder)
        if name == "append" and type(holder) is list:
            path = f"{ast.unparse(site.node.func).removesuffix('.append')}[{len(holder)}]"
            return lambda value: function(self._add(path, value, LAST_RESORT))
        if name in ("stop_gradient", "detach"):
            written = re.sub(r"^\w+\.(?=stop)", "", ast.unparse(site.node))
            return lambda *args: self._add(written, function(*args), LAST_RESORT)
        return function

    def add_filled_arrays(self) -> None:
        """Each array as it is now, since `x = np.zeros(3)` may be followed by `x[i] = 1`."""
        for name, array, order in self._to_be_filled:
            if not self.of_array(array):
                self._add(name, array, 0, order)

    def add_surroundings(self, function: object) -> None:
        """The globals that a function mentions, and the variables that it closes over."""
        if type(function) is FunctionType and function not in self._followed:
            self._followed.add(function)
            with suppress(ValueError):  # a variable of the closure has no value yet
                found = inspect.getclosurevars(function)
                self.add_variables({**found.globals, **found.nonlocals})


def result_and_names(
    subject: Tensor | Function,
    args: Sequence[object],
    argnums: Argnums,
    variables: Mapping[str, object] | None,
) -> tuple[Tensor, Names]:
    """What `draw` and `derive` show: a tensor, or the result of calling a function."""
    names = Names(variables or {})
    if isinstance(subject, Tensor):
        return subject, names
    if not callable(subject):
        raise TypeError(
            "a Tensor is needed, such as a cost, or a function and its arguments; "
            f"not {type(subject).__name__}"
        )
    inputs = _as_inputs(args, argnums)
    names.add_surroundings(subject)
    if owner := getattr(subject, "__self__", None):
        names.add_variables(getattr(owner, "__dict__", {}))
    with suppress(ValueError):  # a ufunc has no signature
        names.add_variables(inspect.signature(subject).bind(*inputs).arguments, depth=-1)
    file = getattr(getattr(subject, "__code__", None), "co_filename", "")
    has_no_source = file.startswith("<") and not is_users(file)
    with (
        Session(names) as session,
        enable_grad(),
        names.watching(file) if has_no_source else nullcontext(),
    ):
        result = session.follow(subject)(*inputs)
    names.add_filled_arrays()
    result = result[0] if isinstance(result, tuple) and result else result
    if not isinstance(result, Tensor):
        raise TypeError(
            "the function must return a number or an array that is computed from its float "
            f"arguments, but its {type(result).__name__} is not"
        )
    return result, names


def _as_inputs(args: Sequence[object], argnums: Argnums) -> list[object]:
    """Floats get a gradient. Integers are counts or labels, unless chosen or all that there is."""
    numbers = range(len(args)) if argnums is None else np.ravel(argnums).tolist()
    if not all(-len(args) <= number < len(args) for number in numbers):
        raise ValueError(f"argnums={argnums} must pick from {len(args)} arguments")
    chosen = {number % len(args) for number in numbers}
    kinds = "f" if argnums is None and "f" in map(_kind, flatten(list(args))[0]) else "fiu"

    def as_input(leaf: Array, is_chosen: bool) -> object:
        if isinstance(leaf, Tensor):
            return leaf
        if is_chosen and _kind(leaf) in kinds:
            return Tensor(leaf, requires_grad=True)
        return Tensor(leaf) if isinstance(leaf, float) else leaf  # so that it keeps its name

    return [tree_map(lambda x: as_input(x, k in chosen), arg) for k, arg in enumerate(args)]  # noqa: B023


def _kind(leaf: Array) -> str:
    if isinstance(leaf, Tensor | np.ndarray | np.generic):
        return leaf.dtype.kind
    return {float: "f", int: "i"}.get(type(leaf), "O")


def _members(name: str, value: object, levels: int = 2) -> Iterator[tuple[str, object]]:
    """What a list, tuple or dict holds, under names such as `Ws[0]`, or a dict's own keys."""
    if levels and isinstance(value, dict | list | tuple) and len(value) <= 1000:
        keys = getattr(value, "_fields", range(len(value)))
        for key, member in value.items() if isinstance(value, dict) else zip(keys, value):  # noqa: B905
            if path := _path(name, key):
                yield path, member
                yield from _members(path, member, levels - 1)


def _operands_of(node: ast.AST) -> list[ast.AST]:
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def _path(holder: str, key: object) -> str | None:
    return key if type(key) is str else f"{holder}[{key}]" if type(key) is int else None


def _fingerprint(array: np.ndarray) -> Hashable:
    return array.shape, *array.flat[:: max(1, array.size // 16)].tolist()


def _call_numpy_form(
    function: Function, name: str, holder: object, *args: Array, **options: Array
) -> object:
    """`math.exp(x)`, `array.dot(x)` and `np.array([x])` would refuse Tensors: call NumPy's form."""
    tensor = next((leaf for leaf in flatten(args)[0] if isinstance(leaf, Tensor)), None)
    if tensor is None or (holder is math and (args[1:] or not hasattr(np, name))):
        return function(*args, **options)
    if function is np.array:
        return function(*args, **{"like": tensor, **options})
    return getattr(np, name)(*[holder] * (holder is not math), *args, **options)
