"""Keeps the variables as they were at chosen expressions, so that edits can be tried later."""

import ast
import copy
import sys
from collections import defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass
from types import FunctionType, ModuleType

import numpy as np

from ...source import Site
from .reachable import has_own_attributes
from .recording import TapeRecorder
from .tape import Step, Value
from .tracking import is_array, is_numeric, is_table

LONGEST = 300  # entries of a list that is kept; a longer one is data, which does not change
DEEPEST = 6


@dataclass
class Visit:
    """One evaluation of an expression: its result, and its variables, with Steps for values."""

    result: Step
    variables: dict[str, Value]


class ScopeRecorder(TapeRecorder):
    """Notes a Visit whenever one of the `statements` (a file and a line) works out a value."""

    def __init__(self, on_progress: Callable[[], None], statements: Container[tuple[str, int]]):
        super().__init__(on_progress)
        self.statements = statements
        self.visits: dict[Site, list[Visit]] = defaultdict(list)

    def result(self, site: Site, value: Value) -> Value:
        value = super().result(site, value)
        if self.paused or (site.file, site.line) not in self.statements or not is_numeric(value):
            return value
        frame, kept = sys._getframe(1), dict[int, Value]()
        space = {**frame.f_globals, **frame.f_locals}
        variables = {
            name: self._frozen(item, kept, 0) for name, item in space.items() if name[:2] != "__"
        }
        step = self.tracker.step_of(value, site)
        is_alias = isinstance(site.node, ast.Name | ast.Attribute | ast.Subscript)
        if (
            is_alias
            and not is_table(value)
            and (step.site is None or step.site.statement is not site.statement)
        ):
            # In `db = delta`, an edit must change db alone, so db needs a step of its own.
            value = value.view() if is_array(value) else value * 1
            alias = self.tracker.note(site, "copy", copy.copy, (step,), {}, [step], value)
            step = self.tracker.bind(value, alias)
        self.visits[site].append(Visit(step, variables))
        return value

    def _frozen(self, item: Value, kept: dict[int, Value], depth: int) -> Value:
        if is_numeric(item):
            is_known = id(item) in self.tracker.known
            return self.tracker.step_of(item, verify=False) if is_known else item
        if depth > DEEPEST or not _is_container(item):
            return item
        if id(item) not in kept:
            kept[id(item)] = item  # in case it holds itself
            kept[id(item)] = _rebuilt(item, lambda member: self._frozen(member, kept, depth + 1))
        return kept[id(item)]


def thawed(item: Value, value_of: Callable[[Step], Value], depth: int = 0) -> Value:
    """A Visit's variable with values again. They are read-only, as an edit may call anything."""
    if isinstance(item, Step):
        value = value_of(item)
        if isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        return value
    if depth > DEEPEST or not _is_container(item):
        return item
    return _rebuilt(item, lambda member: thawed(member, value_of, depth + 1))


def _is_container(item: Value) -> bool:
    if type(item) in (list, tuple, dict):
        return len(item) <= LONGEST
    is_object = hasattr(item, "__dict__") and not isinstance(item, type | ModuleType | FunctionType)
    return is_object and has_own_attributes(item)


def _rebuilt(item: Value, change: Callable[[Value], Value]) -> Value:
    if type(item) is dict:
        return {key: change(member) for key, member in item.items()}
    if type(item) in (list, tuple):
        return type(item)(map(change, item))
    twin = copy.copy(item)
    vars(twin).update({key: change(member) for key, member in vars(item).items()})
    return twin
