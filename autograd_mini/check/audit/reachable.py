"""Walks the user's objects: to name the arrays in them, and to put them back as they were."""

import functools
import random
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...source import is_users
from ...trace.mentions import mentions_of
from .tracking import holds_arrays, is_numeric, is_table


def reachable(roots: Mapping[str, object], longest: float = np.inf) -> Iterator[tuple[str, Any]]:
    """Each object under `roots`, with how a user would spell it. Long lists are not entered."""
    seen, queue, later = set(), deque[tuple[str, Any]](), deque(roots.items())
    while queue or later:  # a root at a time, so that `weights[0]` wins over a loop's `W`
        name, item = (queue or later).popleft()
        if not (isinstance(item, int) or is_numeric(item)):  # these are listed under each name
            if id(item) in seen:
                continue
            seen.add(id(item))
        yield name, item
        if not isinstance(item, list | tuple | dict) or len(item) <= longest:
            queue += _members(name, item)


def _members(name: str, item: Any) -> list[tuple[str, object]]:
    if isinstance(item, dict):
        return [(f"{name}[{key!r}]", member) for key, member in item.items()]
    if isinstance(item, list | tuple) or holds_arrays(item):
        return [(f"{name}[{k}]", member) for k, member in enumerate(item)]
    if isinstance(item, MethodType):
        return [("self", item.__self__), (name, item.__func__)]
    if isinstance(item, FunctionType):
        return _surroundings(item) if is_users(item.__code__.co_filename) else []
    if not has_own_attributes(item):
        return []
    slots = [(k, getattr(item, k, None)) for k in getattr(type(item), "__slots__", ())]
    attributes = [*getattr(item, "__dict__", {}).items(), *slots]
    classes = item.__bases__ if isinstance(item, type) else [type(item)]
    members = [(f"{name}.{key}", member) for key, member in attributes if key != "__builtins__"]
    return members + [(kind.__name__, kind) for kind in classes]


def has_own_attributes(item: object) -> bool:
    """Whether it is a module, a class or an object that the user wrote, or a bag of attributes."""
    if isinstance(item, ModuleType):
        return is_users(getattr(item, "__file__", None) or "<>")
    return _is_own_class(item if isinstance(item, type) else type(item))


@functools.lru_cache(maxsize=256)
def _is_own_class(kind: type) -> bool:
    functions = [f for k in kind.__mro__ for f in vars(k).values() if isinstance(f, FunctionType)]
    return (
        kind.__module__ == "__main__"
        or kind.__name__ in ("SimpleNamespace", "Namespace")
        or hasattr(kind, "__dataclass_fields__")
        or any(is_users(function.__code__.co_filename) for function in functions)
    )


def _surroundings(function: FunctionType) -> list[tuple[str, object]]:
    """The variables outside a function that it may read."""
    code, space = function.__code__, function.__globals__
    found = [(name, space[name]) for name in sorted(mentions_of(code).globals) if name in space]
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    return found + [(name, c.cell_contents) for name, c in cells if _has(c, "cell_contents")]


def checkpoint(roots: Mapping[str, object]) -> Callable[[], None]:
    """A function that puts everything under `roots` back as it is now, in place."""
    undo = [_saved(np.random), _saved(random)]
    for _, item in reachable(roots):
        undo.append(_saved(item))
        if isinstance(item, FunctionType) and is_users(item.__code__.co_filename):
            undo.append(_saved_keys(item.__globals__, mentions_of(item.__code__).globals))
            undo += [_saved_attributes(c, ["cell_contents"]) for c in item.__closure__ or ()]

    def restore() -> None:
        for action in filter(None, undo):
            action()

    return restore


def _saved(item: Any) -> Callable[[], object] | None:
    if isinstance(item, np.ndarray) and item.flags.writeable:
        array = item.copy()
        return lambda: np.copyto(item, array)
    if is_table(item):
        table = item.copy()
        return lambda: item.equals(table) or item.__init__(table.copy())
    if isinstance(item, list):
        members = item[:]
        return lambda: item.__setitem__(slice(None), members)
    if isinstance(item, dict | set):
        contents = item.copy()
        return lambda: (item.clear(), item.update(contents))
    if item is np.random or isinstance(item, np.random.RandomState):
        state = item.get_state()
        return lambda: item.set_state(state)
    if item is random or isinstance(item, random.Random):
        state = item.getstate()
        return lambda: item.setstate(state)
    if isinstance(item, np.random.Generator):
        return _saved_attributes(item.bit_generator, ["state"])
    if is_numeric(item) or isinstance(item, FunctionType) or not has_own_attributes(item):
        return None
    return _saved_attributes(item, getattr(type(item), "__slots__", ()))


def _saved_keys(space: dict[str, object], names: set[str]) -> Callable[[], None]:
    before = {name: space[name] for name in names if name in space}

    def restore() -> None:
        for name in names - before.keys():
            space.pop(name, None)
        space.update(before)

    return restore


def _saved_attributes(item: Any, slots: Any) -> Callable[[], None]:
    def attributes() -> dict[str, object]:
        return {
            **getattr(item, "__dict__", {}),
            **{k: getattr(item, k) for k in slots if _has(item, k)},
        }

    def restore() -> None:
        now = attributes()
        for name in now.keys() - before.keys():
            delattr(item, name)
        for name, value in before.items():
            if name not in now or now[name] is not value:
                setattr(item, name, value)

    before = attributes()
    return restore


def _has(item: object, name: str) -> bool:
    try:
        return hasattr(item, name)
    except ValueError:  # a closure's variable that has no value yet
        return False
