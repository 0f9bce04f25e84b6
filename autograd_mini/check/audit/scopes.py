"""Keeps the variables as they were at chosen expressions, so that edits can be tried later."""

import ast
import copy
import functools
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType, FunctionType, ModuleType

import numpy as np

from ...source import Site
from .reachable import has_own_attributes
from .recording import TapeRecorder
from .tape import Step, Value
from .tracking import is_array, is_numeric, is_table

LONGEST = 300  # entries of a list that is kept; a longer one is data, which does not change
DEEPEST = 6
COMPREHENSIONS = "<listcomp>", "<dictcomp>", "<genexpr>"


@dataclass
class Visit:
    """One evaluation of an expression: its result, and its variables, with Steps for values."""

    result: Step
    variables: dict[str, Value]


@dataclass(eq=False)
class Frozen:
    """An object of the user's, with its attributes as they were."""

    original: object
    attributes: dict[str, Value]

    def members(self) -> Iterator[tuple[str, Value]]:
        yield from self.attributes.items()
        for name in dir(type(self.original)):
            is_property = inspect.isdatadescriptor(getattr(type(self.original), name))
            if name[:2] != "__" and name not in self.attributes and not is_property:
                yield name, getattr(self.original, name)


class ScopeRecorder(TapeRecorder):
    """Notes a Visit whenever a site that `is_wanted` works out a value."""

    def __init__(self, on_progress: Callable[[], None], is_wanted: Callable[[Site], bool]):
        super().__init__(on_progress)
        self.is_wanted = is_wanted
        self.visits: dict[Site, list[Visit]] = defaultdict(list)

    def result(self, site: Site, value: Value) -> Value:
        value = super().result(site, value)
        if self.paused or not self.is_wanted(site):
            return value
        is_entry = isinstance(getattr(site.statement, "targets", [None])[0], ast.Subscript)
        is_entry &= site.node is getattr(site.statement, "value", None)
        value = float(value) if type(value) is int and is_entry else value  # so that it has a step
        if not is_numeric(value):
            return value
        frame, kept = sys._getframe(1), dict[int, Value]()
        used = _names_in(site.scope)
        space = {
            name: item
            for name, item in frame.f_globals.items()
            if name in used or callable(item) or not isinstance(item, list | tuple | dict)
        }
        variables = {
            name: self._frozen(item, kept, 0)
            for name, item in (space | _locals(frame)).items()
            if name[:2] != "__"
        }
        step = self.tracker.step_of(value, site)
        if not is_table(value) and step.statement is not site.statement:
            # In `db = delta`, an edit must change db alone, so db needs a step of its own.
            value = value.view() if is_array(value) else value * 1
            step = self.tracker.add(Step(site, "copy", copy.copy, (step,), [step]), value)
        self.visits[site].append(Visit(step, variables))
        return value

    def _frozen(self, item: Value, kept: dict[int, Value], depth: int) -> Value:
        known = self.tracker.known.get(id(item))
        if known and type(item) is np.ndarray and item.base is None:
            return known[1]  # only a view can be out of date
        if is_numeric(item):
            return self.tracker.step_of(item, verify=False) if known else item
        if id(item) in kept or depth > DEEPEST:
            return kept.get(id(item), item)
        kept[id(item)] = item  # in case it holds itself
        if _is_short(item):
            kept[id(item)] = _rebuilt(item, lambda member: self._frozen(member, kept, depth + 1))
        elif _is_object(item):
            attributes = {k: self._frozen(v, kept, depth + 1) for k, v in vars(item).items()}
            kept[id(item)] = Frozen(item, attributes)
        return kept[id(item)]


def _locals(frame: FrameType) -> dict[str, Value]:
    """A comprehension may have a frame of its own, which holds only the variables that it reads."""
    outer = frame.f_back if frame.f_code.co_name in COMPREHENSIONS else None
    while outer and frame.f_code not in outer.f_code.co_consts:
        outer = outer.f_back
    return (_locals(outer) if outer else {}) | dict(frame.f_locals)


def thawed(item: Value, value_of: Callable[[Step], Value], depth: int = 0) -> Value:
    """A Visit's variable with values again."""
    if isinstance(item, Step):
        return value_of(item)
    if isinstance(item, Frozen):
        return _Thawed(item, value_of)
    if depth > DEEPEST or not _is_short(item):
        return item
    return _rebuilt(item, lambda member: thawed(member, value_of, depth + 1))


class _Thawed:
    """Stands in for an object. Only the attributes that are read get computed."""

    def __init__(self, frozen: Frozen, value_of: Callable[[Step], Value]) -> None:
        self.__frozen, self.__value_of = frozen, value_of

    def __getattr__(self, name: str) -> Value:
        attributes, kind = self.__frozen.attributes, type(self.__frozen.original)
        if name.startswith("__") and not name.endswith("__"):  # private, and so stored otherwise
            name = next((k for k in (*attributes, *dir(kind)) if k.endswith(name)), name)
        if name in attributes:
            return thawed(attributes[name], self.__value_of)
        member = inspect.getattr_static(kind, name)
        return member.__get__(self, kind) if hasattr(member, "__get__") else member


def _is_short(item: Value) -> bool:
    is_plain = type(item) in (list, tuple, dict) or hasattr(type(item), "_make")  # a named tuple
    return is_plain and len(item) <= LONGEST


def _is_object(item: Value) -> bool:
    is_object = hasattr(item, "__dict__") and not isinstance(item, type | ModuleType | FunctionType)
    return is_object and has_own_attributes(item)


def _rebuilt(item: Value, change: Callable[[Value], Value]) -> Value:
    if type(item) is dict:
        return {key: change(member) for key, member in item.items()}
    return getattr(item, "_make", type(item))(map(change, item))


@functools.lru_cache(maxsize=256)
def _names_in(scope: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(scope) if isinstance(node, ast.Name)}
