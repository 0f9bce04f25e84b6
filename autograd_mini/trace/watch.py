"""A snapshot of variables, containers and arrays, which tells quickly whether one has changed."""

import functools
import gc
import operator
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np


class Watch:
    """Each thing is added with its path, such as `model.W`: the name to report it by."""

    def __init__(self) -> None:
        self._entries: list[tuple[str, dict, str, object]] = []
        self._functions: list[tuple[str, types.FunctionType, types.CodeType, object, object]] = []
        self._namespaces: list[tuple[str, object, type, dict | None, dict, int]] = []
        self._cells: list[tuple[str, types.CellType, object]] = []
        self._holders: list[tuple[str, object, list[object]]] = []
        self._arrays: list[tuple[str, np.ndarray, tuple, bytearray]] = []

    def add_name(self, path: str, space: dict, name: str) -> None:
        self._entries.append((path, space, name, space.get(name, self)))

    def add_function(self, path: str, function: types.FunctionType) -> None:
        parts = function.__code__, function.__defaults__, function.__kwdefaults__
        self._functions.append((path, function, *parts))

    def add_namespace(self, path: str, owner: object) -> None:
        """Notices a new attribute, another class, or another `__dict__`."""
        space = namespace_of(owner)
        own = None if isinstance(owner, type) else space
        self._namespaces.append((path, owner, type(owner), own, space, len(space)))

    def add_holder(self, path: str, holder: object) -> None:
        if isinstance(holder, types.CellType) and gc.get_referents(holder):  # unless it is empty
            return self._cells.append((path, holder, holder.cell_contents))
        self._holders.append((path, holder, _contents(holder)))

    def add_array(self, path: str, array: np.ndarray) -> None:
        self._arrays.append((path, array, (array.shape, array.dtype), bytearray(_memory(array))))

    def arrays(self) -> list[np.ndarray]:
        return [array for _, array, _, _ in self._arrays]

    def change(self) -> str | None:
        """The name of something that has changed since the snapshot, or None."""
        for path, space, name, value in self._entries:
            if space.get(name, self) is not value:
                return path
        try:
            for path, cell, value in self._cells:
                if cell.cell_contents is not value:
                    return path
        except ValueError:  # the variable was deleted
            return path
        for path, f, code, defaults, keywords in self._functions:  # reloading a module swaps these
            if f.__code__ is not code or f.__defaults__ is not defaults:
                return path
            if keywords and f.__kwdefaults__ is not keywords:
                return path
        for path, owner, kind, own, space, size in self._namespaces:
            if len(space) != size or type(owner) is not kind:
                return path
            if own is not None and owner.__dict__ is not own:
                return path
        for path, holder, before in self._holders:
            now = _contents(holder)
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return _changed_member(path, holder, before) if isinstance(holder, dict) else path
        for path, array, form, saved in self._arrays:
            if (array.shape, array.dtype) != form or saved != _memory(array):
                return path
        return None

    @contextmanager
    def arrays_replaced(self, replace: Callable[[np.ndarray], object]) -> Iterator[None]:
        """For a while, put something else in each variable, attribute or list that has an array."""
        places = [(put, value) for put, value in self._places() if type(value) is np.ndarray]
        try:
            for put, array in places:
                put(replace(array))
            yield
        finally:
            for put, array in places:
                put(array)

    @contextmanager
    def builtin_replaced(self, name: str, replacement: object) -> Iterator[None]:
        """For a while, hide a builtin behind a global, wherever the watched code uses it."""
        spaces = [space for _, space, key, value in self._entries if key == name and value is self]
        try:
            for space in spaces:
                space[name] = replacement
            yield
        finally:
            for space in spaces:
                space.pop(name, None)

    def _places(self) -> Iterator[tuple[Callable[[object], None], object]]:
        """For each watched variable, attribute or item: a setter, and its present value."""
        for _, space, name, value in self._entries:
            if "__module__" not in space:  # a class's dict may not be written to
                yield functools.partial(space.__setitem__, name), value
        for _, cell, value in self._cells:
            yield functools.partial(setattr, cell, "cell_contents"), value
        for _, holder, _ in self._holders:
            if isinstance(holder, list) or (
                isinstance(holder, dict) and "__module__" not in holder
            ):
                for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
                    yield functools.partial(holder.__setitem__, key), value


def namespace_of(owner: object) -> dict:
    """The dict with its attributes. `vars` of a class gives only a view of that."""
    return gc.get_referents(vars(owner))[0] if isinstance(owner, type) else vars(owner)  # type: ignore


def member_path(path: str, key: object) -> str:
    return f"{path}{key}" if path.endswith(".") else f"{path}[{key!r}]"


def _contents(holder: object) -> list[object]:
    """The garbage collector lists what an object holds, but skips keys that are strings."""
    return [*holder.values(), *holder] if isinstance(holder, dict) else gc.get_referents(holder)


def _changed_member(path: str, new: dict, before: list[object]) -> str:
    old = dict(zip(before[len(before) // 2 :], before, strict=False))
    changed = (key for key in (*old, *new) if old.get(key, old) is not new.get(key, old))
    return next((member_path(path, key) for key in changed), path)


def _memory(values: np.ndarray) -> memoryview:
    return np.asarray(values).ravel("K").view(np.uint8).data
