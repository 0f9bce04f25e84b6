"""Turns what a rewritten program reports into steps on the tape."""

import ast
import builtins
import copy
import functools
import operator
import sys
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from ...source import Recorder, Site, followed, is_users
from .later_models import LaterModel
from .minimizers import first_evaluation, is_minimizer
from .tape import COMPARING, RATE_WORDS, Step, Value, kind_of, scatter
from .tracking import (
    NUMBERS,
    WHOLE_NUMBERS,
    Tracker,
    holds_arrays,
    is_array,
    is_numeric,
    is_same_view,
    is_table,
)

Function = Callable[..., Any]
# Calls into these packages can be made again without harm, to replay them.
PURE = {"numpy", "scipy", "math", "statistics", "_operator", "builtins", "pandas", "autograd_mini"}
IMPURE = "random", "optimize", "integrate", ".io", "load", "save", "read", "from", "rvs", "empty"
NUMERIC_BUILTINS = {"abs", "bool", "float", "int", "max", "min", "pow", "round", "sum"}
LOOPING_BUILTINS = {"enumerate", "iter", "list", "map", "reversed", "sorted", "tuple", "zip"}
REDUCING = {"fsum", "max", "min", "prod", "sum"}
WRITING = {"at", "copyto", "fill", "fill_diagonal", "place", "put", "putmask", "shuffle"}
SHAPE_ONLY = {"empty_like", "ndim", "ones_like", "shape", "size", "zeros_like"}
INDEXED = np.ndarray, type(np.c_), type(np.r_)
MOST_ROWS = 2000
WAITING = {"show", "pause", "sleep", "waitforbuttonpress"}
IN_PLACE = {
    getattr(operator, f"__i{name}__"): getattr(operator, f"__{name}__")
    for name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
}


class Stop(BaseException):
    """Ends the user's program. No `except Exception` catches it."""


@dataclass(frozen=True)
class Method:
    name: str

    def __call__(self, owner: Value, *args: Value, **options: Value) -> Value:
        return getattr(owner, self.name)(*args, **options)


@dataclass(frozen=True)
class OnCopy:
    """A function that changes its first argument, made to return the changed array instead."""

    function: Function

    def __call__(self, array: Value, *args: Value, **options: Value) -> Value:
        self.function(array := array.copy(), *args, **options)
        return array


class TapeRecorder(Recorder):
    """`on_progress` is called all the time, and may raise to stop the program."""

    def __init__(self, on_progress: Callable[[], None]) -> None:
        self.tracker, self.on_progress = Tracker(), on_progress
        self.paused = self.is_stopped = False
        self.visited: set[Site] = set()  # since the last look at the tape
        self.skipped: Container[Site] = ()  # the places of a long loop, which it sits out
        self.later_model: LaterModel | None = None
        self.margin_test: Step | None = None  # the latest `y * score < 1`
        self.minimized: list[Step] = []  # the start, cost and gradient that SciPy was to work from

    def proceed(self) -> None:
        self.on_progress()

    def assigned(self, site: Site, name: str, value: Value) -> None:
        if is_numeric(value) and not self.paused:
            step = self.tracker.step_of(value, site, verify=False)
            step.name = step.name or name
        self.on_progress()

    def result(self, site: Site, value: Value) -> Value:
        if type(value) is float and type(site.node) is ast.Constant:
            return value * 1.0  # in `w = 0.0; b = 0.0` Python makes one object for two variables
        if is_numeric(value) and not self.paused:
            step = self.tracker.step_of(value, site, verify=False)
            if step.statement is not site.statement or step.kind == "getitem":
                step.aliases.append((self.tracker.count, site))
        return value

    def _visit(self, site: Site) -> None:
        self.visited.add(site)
        if self.later_model and (site.file, site.line) in self.later_model.audited:
            self.later_model.updates += 1
            self.tracker.forget()
        if self.skipped and site not in self.skipped:
            self.paused, self.skipped = False, ()

    def operate(self, site: Site, function: Function, *operands: Value) -> Value:
        first, last, divides = operands[0], operands[-1], function is operator.truediv
        self._visit(site)
        if self.paused or (type(first) is int is type(last) and not divides):
            return function(*operands)
        if function is getattr:
            if not (is_numeric(first) or id(first) in self.tracker.known):
                return getattr(*operands)
            name = operands[1]
            return self._call(site, name, operator.attrgetter(name), (first,), {})
        out_of_place = IN_PLACE.get(function, function)
        if holds_arrays(first) or holds_arrays(last):
            operate = functools.partial(self.operate, site, out_of_place)
            each = np.frompyfunc(operate, len(operands), 1)
            return each(*operands, out=None if out_of_place is function else first)
        if function is operator.mul and type(first) is list and type(last) is int:
            # `[0.0] * n` would hold one object for n variables
            return [x * 1.0 if type(x) is float and not x else x for x in function(*operands)]
        if not (is_numeric(first) or is_numeric(last) or out_of_place is operator.truediv):
            return function(*operands)
        parents: list[Step] = []
        pairs = zip(operands, _operand_nodes(site.node), strict=True)
        args = tuple([self._operand(site, item, node, parents) for item, node in pairs])
        if out_of_place is not function:
            self.tracker.protect(first)
        result = function(*operands)
        step = Step(site, kind_of(out_of_place.__name__.strip("_")), out_of_place, args, parents)
        if out_of_place is not function and result is first and is_numeric(first):
            step.name = args[0].name
            self.tracker.wrote(first, self.tracker.note(step, result))
            return result
        if not all(map(_is_builtin_value, operands)):  # the operator was a method of the user's
            return result
        # A hinge's gradient depends on the weights only through an `if`, which no operand shows.
        if self.margin_test and step.kind == "multiply" and _is_update_step(site):
            parents.append(self.margin_test)
        result = self._keep(step, result)
        if step.number and step.kind in COMPARING and not step.shape and step.is_margin_test:
            self.margin_test = step
        return result

    def _operand(self, site: Site, item: Value, node: ast.expr, parents: list[Step]) -> Value:
        if type(node) is ast.Constant:
            return item
        if type(item) is int or isinstance(item, np.integer):  # `b = 0` may be a parameter
            parents.append(self.tracker.step_of(item))
            return parents[-1]
        return self.tracker.refer(item, parents, site)

    def indexed(self, site: Site, container: Value) -> Value:
        tracked = isinstance(container, INDEXED) or id(container) in self.tracker.known
        tracked = tracked and not holds_arrays(container)
        return _Indexed(self, site, container) if tracked and not self.paused else container

    def get(self, site: Site, array: Value, index: Value) -> Value:
        if array is np.c_ or array is np.r_:
            name = "c_" if array is np.c_ else "r_"
            return self._call(site, name, array.__getitem__, (index,), {})
        result = array[index]
        if self.tracker.is_stale(array) and np.may_share_memory(result, array):
            self.tracker.step_of(result, site)
            return result
        parents = [self.tracker.step_of(array, site, verify=False)]
        args = parents[0], self.tracker.refer(index, parents, site)
        return self._keep(Step(site, "getitem", operator.getitem, args, parents), result)

    def set(self, site: Site, array: Value, index: Value, new: Value) -> None:
        if not is_array(array):
            array[index] = new
            return
        if is_array(new) and np.may_share_memory(new, array) and is_same_view(new, array[index]):
            return  # the second half of `a[i] += x`, which has changed the view already
        if self.tracker.is_stale(array) and np.may_share_memory(part := array[index], array):
            array, index = part, ...
        old, parents = self.tracker.step_of(array, site, verify=False), list[Step]()
        args = self.tracker.refer((index, new), parents, site)
        self.tracker.protect(array)
        array[index] = new
        self.tracker.wrote(array, self.tracker.note_write(site, old, args[0], args[1], parents))

    def iterated(self, site: Site, iterable: Value) -> Value:
        iterable = self.later_model.shortened(site, iterable) if self.later_model else iterable
        if self.paused:
            return iterable
        if is_array(iterable) and iterable.ndim:
            return _Indexed(self, site, iterable)
        if id(iterable) in self.tracker.known and not is_table(iterable):
            parents = [self.tracker.step_of(iterable)]
            return (self._keep(Step(site, "loop", parents=parents), item) for item in iterable)
        return iterable

    def callee(self, site: Site, function: Any) -> Any:
        self._visit(site)
        code = getattr(getattr(function, "__func__", function), "__code__", None)
        if self.is_stopped:  # a `finally` must not save a model that has hardly been trained
            raise Stop
        is_own = (code and is_users(code.co_filename)) or (self.later_model and _is_own(function))
        if self.later_model and not is_own and self.later_model.may_store(function):
            if not getattr(function, "__name__", "").startswith("save"):
                raise Stop
            return lambda *args, **options: None
        if self.paused or is_own:
            return function
        name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        if isinstance(function, functools.partial):
            inner = self.callee(site, function.func)
            return functools.partial(inner, *function.args, **function.keywords)
        if name == "at" and (owner is np.add or owner is np.subtract):
            return functools.partial(self._add_at, site, owner)
        if function is np.lib.stride_tricks.as_strided:
            return function  # its result is a view, and like any other is read from its owner
        if function is np.apply_along_axis:
            return functools.partial(self._along_axis, site)
        if isinstance(function, type) and hasattr(function, "_fields"):
            return function  # a named tuple only holds what it is given
        if function is copy.deepcopy:
            return functools.partial(self._deep_copy, site)
        if function is copy.copy:
            return lambda x: self.callee(site, x.copy)() if is_numeric(x) else copy.copy(x)
        if function is functools.reduce or vars(builtins).get(name) is function:
            if name in LOOPING_BUILTINS or name == "reduce":
                return functools.partial(self._loop, site, function)
            if name not in NUMERIC_BUILTINS:
                return function
        elif is_numeric(owner):
            method = Method(name)
            return lambda *args, **options: self._call(site, name, method, (owner, *args), options)
        elif name == "append" and isinstance(owner, list) and hasattr(site.node.func, "value"):
            return functools.partial(self._append, site, owner)
        elif name in SHAPE_ONLY or isinstance(owner, list | dict | set | str) or _is_own(function):
            return function
        elif name in WAITING:
            return lambda *args, **options: None
        elif is_minimizer(function):
            return functools.partial(self._minimize, site, function)
        return lambda *args, **options: self._call(site, name, function, args, options)

    def _minimize(self, site: Site, function: Function, *args: Value, **options: Value) -> Value:
        if values := first_evaluation(function, args, options):
            as_array = self.callee(site, np.asarray)
            self.minimized = [self.tracker.step_of(as_array(value), site) for value in values]
            self.on_progress()
        return self._call(site, function.__name__, function, args, options)

    def _append(self, site: Site, members: list[Value], item: Value) -> None:
        if is_numeric(item) and np.ndim(item):
            self.assigned(site, f"{ast.unparse(site.node.func.value)}[{len(members)}]", item)
        members.append(item)

    def _loop(self, site: Site, function: Any, *args: Value, **options: Value) -> Value:
        if function in (map, functools.reduce):
            args = self.callee(site, args[0]), *args[1:]
        return function(*[self.iterated(site, arg) for arg in args], **options)

    def _add_at(self, site: Site, ufunc: np.ufunc, array: Value, index: Value, new: Value) -> None:
        """`np.add.at` as the sum that it is, since it may be an update."""
        spread = self._call(site, "scatter", scatter, (array.shape, index, new), {})
        parents = [self.tracker.step_of(array, site), self.tracker.step_of(spread)]
        self.tracker.protect(array)
        ufunc.at(array, index, new)
        step = Step(site, ufunc.__name__, ufunc, tuple(parents), parents, name=parents[0].name)
        self.tracker.wrote(array, self.tracker.note(step, array))

    def _along_axis(
        self, site: Site, func1d: Function, axis: int, arr: Value, *args: Value, **options: Value
    ) -> Value:
        """`np.apply_along_axis` as the loop that it is, since `func1d` may read the parameters."""
        if np.ndim(arr) != 2 or not 0 < np.shape(arr)[1 - axis % 2] <= MOST_ROWS:
            return self._call(
                site, "apply_along_axis", np.apply_along_axis, (func1d, axis, arr, *args), options
            )
        function, other = self.callee(site, followed(func1d)), 1 - axis % 2
        rows = self.callee(site, np.moveaxis)(arr, other, 0)
        results = [function(row, *args, **options) for row in self.iterated(site, rows)]
        return self.callee(site, np.stack)(results, -other)

    def _deep_copy(self, site: Site, item: Value, memo: Any = None) -> Value:
        memo = {} if memo is None else memo
        result = copy.deepcopy(item, memo)
        for key in memo.keys() & self.tracker.known.keys():
            if is_numeric(memo[key]):
                old = self.tracker.step_of(self.tracker.known[key][0], site)
                self._keep(Step(site, "copy", Method("copy"), (old,), [old]), memo[key])
        return result

    def _call(
        self, site: Site, name: str, function: Function, args: tuple, options: dict[str, Value]
    ) -> Value:
        """Call a library's function, and note the call."""
        if name in REDUCING and args and isinstance(args[0], Iterator):
            args = list(args[0]), *args[1:]
        pure, parents = _is_pure(function) and not callable(options.get("key")), list[Step]()
        kept, out = _without_out(name, function, args, options)
        shown = kept if pure else (tuple(map(_shortened, kept[0])), kept[1])
        step_args, step_options = self.tracker.refer(shown, parents, site)
        if id(owner := getattr(function, "__self__", None)) in self.tracker.known:
            parents.append(self.tracker.step_of(owner))
        in_place = name in WRITING or (name == "sort" and isinstance(function, Method))
        target = args[0] if in_place and args else out
        self.tracker.protect(target)
        # So that np.vectorize(f) is one step, whatever f does
        self.paused = pure and (isinstance(function, np.vectorize) or any(map(callable, args)))
        try:
            result = function(*args, **options)
        finally:
            self.paused = False
        if not pure and parents:
            self.tracker.opaque_inputs = parents
        again = (OnCopy(function) if in_place else function) if pure else None
        step = Step(site, kind_of(name), again, step_args, parents, step_options)
        if not is_array(target):
            return self._keep(step, result)
        self.tracker.note(step, target).name = self.tracker.step_of(target, verify=False).name
        self.tracker.wrote(target, step)
        return result

    def _keep(self, step: Step, result: Value) -> Value:
        """Note a step, and return its result, as an object that stands for nothing else."""
        tracker, parents = self.tracker, step.parents
        if id(result) in tracker.known and isinstance(result, NUMBERS) and step.function:
            result = result * type(result)(1)
        if is_numeric(result):
            if id(result) not in tracker.known:  # else it is only handed on, as by random.choice
                tracker.add(step, result)
        elif not parents or isinstance(result, str | type | None) or holds_arrays(result):
            pass
        elif isinstance(result, WHOLE_NUMBERS):
            # A decision, such as the test of an `if`. Python shares these objects.
            tracker.note(step, result)
            is_choice = step.kind in ("max", "min") and type(result) is int
            if is_choice and any(parent.is_float for parent in parents):
                step.snapshot = result = float(result)  # max(0, x) has a slope, be it zero
                tracker.bind(result, step)
        elif type(result) in (list, tuple):
            tracker.note(step, type(result)(result))
            if max(len(result), parents[0].size if step.kind == "tolist" else 0) <= 10_000:
                pick = step.function and operator.getitem
                members = [
                    self._keep(Step(step.site, "getitem", pick, (step, k), [step]), member)
                    for k, member in enumerate(result)
                ]
                if isinstance(result, list):
                    result[:] = members
        elif id(result) not in tracker.known:  # whatever comes out of this object is unseen
            tracker.add(Step(step.site, step.kind, parents=parents), result)
        return result


class _Indexed:
    """Stands in for an array between the brackets, or in a loop."""

    def __init__(self, recorder: TapeRecorder, site: Site, array: Value) -> None:
        self.recorder, self.site, self.array = recorder, site, array

    def __getitem__(self, index: Value) -> Value:
        return self.recorder.get(self.site, self.array, index)

    def __setitem__(self, index: Value, new: Value) -> None:
        self.recorder.set(self.site, self.array, index, new)

    def __delitem__(self, index: Value) -> None:
        del self.array[index]

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Value]:
        return map(self.__getitem__, range(len(self)))


def _operand_nodes(node: Any) -> tuple[ast.expr, ...]:
    if isinstance(node, ast.BinOp):
        return node.left, node.right
    if isinstance(node, ast.AugAssign):
        return node.target, node.value
    return (node.left, node.comparators[0]) if isinstance(node, ast.Compare) else (node.operand,)


@functools.lru_cache(maxsize=256)
def _is_update_step(site: Site) -> bool:
    """Whether it is the `rate * …` of `P -= rate * …` or `P = P - rate * …`."""
    value = getattr(site.statement, "value", None)
    step = value if isinstance(site.statement, ast.AugAssign) else getattr(value, "right", None)
    is_step = site.node is step
    return is_step and bool(RATE_WORDS.search(ast.unparse(site.node)))


def _is_builtin_value(item: object) -> bool:
    return isinstance(item, (np.ndarray, np.generic, int, float, list, tuple)) or is_table(item)


def _is_own(function: object) -> bool:
    """Whether it is a class of the user's, or an object of one."""
    return _is_users_class(function if isinstance(function, type) else type(function))


@functools.lru_cache(maxsize=256)
def _is_users_class(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or "<>"
    return kind is not FunctionType and (kind.__module__ == "__main__" or is_users(file))


def _is_pure(function: object) -> bool:
    if isinstance(function, Method):
        return function.name not in ("sample", "tofile", "to_csv", "plot", "hist")
    if isinstance(function, np.ufunc | np.vectorize | operator.attrgetter):
        return True
    owner = getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) or type(owner).__module__
    name = getattr(function, "__name__", "")
    return module.partition(".")[0] in PURE and not any(part in module + name for part in IMPURE)


def _shortened(item: Value) -> Value:
    """Of a long list, the end is enough to tell whether a call depends on the parameters."""
    return item[-100:] if isinstance(item, list) else item


def _without_out(
    name: str, function: Function, args: tuple, options: dict[str, Value]
) -> tuple[tuple[tuple, dict[str, Value]], Value]:
    """The arguments that give the same result as a new array, and the array written otherwise."""
    count = function.nin if isinstance(function, np.ufunc) else {"clip": 3, "dot": 2}.get(name)
    if "where" in options:
        return (args, options), None
    if count is not None and len(args) == count + 1:
        return (args[:count], options), args[count]
    return (args, {key: options[key] for key in options if key != "out"}), options.get("out")
