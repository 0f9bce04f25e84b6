"""The tracer: an array that writes down what is done with it.

It carries a real value too, so NumPy itself works out every shape and dtype.
"""

import numbers
import operator
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from ..arrays.dispatch import constant_of
from ..arrays.operators import ArrayLike, Function, Options, call_into
from ..arrays.tree import flatten, tree_map
from ..arrays.values import TracerBase, concrete, is_violated
from ..core.op import Array, Op, watcher
from ..core.tensor import Tensor
from ..ops.shapes import cast, identity
from ..ops.views import View, ViewOp
from .program import NUMBERS, Variable

if TYPE_CHECKING:
    from .tracing import Trace


class TraceError(TypeError):
    """The function needs an array's values, which a trace does not know."""


class Tracer(ArrayLike, TracerBase):
    """Takes the place of an array, also inside a Tensor."""

    __slots__ = ("made_in", "variable", "value", "owner", "is_argument")

    def __init__(self, trace: "Trace", variable: Variable, value: Array) -> None:
        self.made_in, self.variable, self.value = trace, variable, value
        self.owner: Tensor | None = None  # if this is a Tensor's `.data`
        self.is_argument = False  # then a write would have to reach the caller's array

    shape = property(lambda self: self.variable.shape)
    dtype = property(lambda self: self.variable.dtype)
    ndim = property(lambda self: len(self.variable.shape))
    size = property(lambda self: np.size(self.value))

    def copy(self, order: str = "C") -> "Tracer":
        return tracer_for(self.made_in, self.variable, identity.forward(self.value, order))

    def snapshot(self) -> "Tracer":
        return tracer_for(self.made_in, self.variable, self.value)

    def as_array(self) -> "Tracer":
        return cast(self, self.variable.dtype) if self.variable.is_number else self

    def as_number(self, kind: type) -> "Tracer":
        return self if type(self.value) is kind else self._trace().record(kind, (self,))

    def as_view(self, source: Array, op: Op, settings: tuple) -> "Tracer":
        return TracerView(self, source, op, settings)  # type: ignore[arg-type]

    def as_data_of(self, tensor: Tensor) -> "Tracer":
        data = self.without_gradient().copy("K")
        data.owner = tensor
        return data

    def without_gradient(self) -> "Tracer":
        trace: Array = watcher.get()
        is_needed = getattr(trace, "keeps_ops_whole", False) and self.variable.dtype.kind == "f"
        return trace.record(constant_of, (self,)) if is_needed else self

    def assume_no_nan(self) -> None:
        self._trace().guards.append(self._trace().variable_of(self))

    def _trace(self) -> Array:
        """The innermost trace, which need not be the one that made this tracer."""
        return watcher.get() or _refuse("another thread used a traced array", "use one thread")

    def _apply(self, op: Op, args: tuple) -> Array:
        return self._call(op.equals, args, {})  # type: ignore[arg-type]

    def _call(self, function: Function, args: tuple, options: Options) -> Array:
        if isinstance(options.get("out"), ArrayLike):
            return call_into(options["out"], function, args, options)
        for leaf in args if isinstance(function, np.ufunc) else flatten((args, options))[0]:
            if isinstance(leaf, Tensor):
                return leaf._call(function, args, options)
        if not (self.made_in.is_open or watcher.get()):  # it has outlived its trace
            return function(*tree_map(concrete, args), **tree_map(concrete, options))
        if options.get("out") is not None:
            _refuse("a result is written into a plain array", FILL_ADVICE)
        return self._trace().call(function, args, options)

    def _to_fill(self, array: np.ndarray) -> "Tracer":
        return tracer_for(self._trace(), self._trace().variable_of(array), array)

    def _rebind(self, new: Array) -> None:
        """A write: from now on this tracer stands for `new`."""
        trace = self._trace()
        trace.has_writes = True
        if trace.has_unknown_views:
            trace.give_up("it writes to an array, and has views that cannot be followed")
        if self.is_argument:
            trace.give_up("it writes to an array that it was given")
        if self.owner is not None:
            self.owner.data = new
        self.made_in, self.variable, self.value = trace, trace.variable_of(new), concrete(new)

    def _concrete(self, problem: str, remedy: str) -> Array:
        """The real value, if the trace is over. Until then, asking for it is an error."""
        return _refuse(problem, remedy) if self.made_in.is_open else self.value

    def __bool__(self) -> bool:
        return bool(self._concrete("a branch depends on an array's values", "use np.where"))

    def _number(self) -> Array:
        remedy = f"keep it as an array, use np.* functions and np.where; {FILL_ADVICE}"
        return np.asarray(self._concrete("an array is turned into a Python number", remedy)).item()

    item = _number

    def __float__(self) -> float:
        return float(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __index__(self) -> int:
        remedy = "pass it as a Python int, or as an index into an array"
        return operator.index(self._concrete("Python needs the value of an integer", remedy))

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        remedy = f"use np.stack for np.array; {FILL_ADVICE}; pass an array to index as an argument"
        return np.array(self._concrete("a traced array is turned into a plain one", remedy), dtype)

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and name != "value" and hasattr(self.value, name):
            _refuse(f"it asks an array for .{name}", "use NumPy's functions in its place")
        raise AttributeError(f"an array has no attribute {name!r}")

    def __copy__(self, memo: dict | None = None) -> "Tracer":
        return self if type(self.value) is not np.ndarray else self.copy("K")

    __deepcopy__ = __copy__

    def __format__(self, spec: str) -> str:
        return format(self._number(), spec) if spec else repr(self)

    def __hash__(self) -> int:
        return hash(self._concrete("a lookup depends on a number", "pass it as an int or a string"))

    def __repr__(self) -> str:
        if not self.made_in.is_open:
            return repr(self.value)
        self.made_in.give_up("it turns a traced value into text")
        return f"<traced {self.variable.dtype} array of shape {self.variable.shape}>"


FILL_ADVICE = "make an array to fill with np.zeros(shape, like=x)"


class TracerView(View, Tracer):
    __slots__ = View.SLOTS

    made_in = property(lambda self: self._fresh().made_in)  # type: ignore[assignment]
    variable = property(lambda self: self._fresh().variable)  # type: ignore[assignment]
    value = property(lambda self: self._fresh().value)  # type: ignore[assignment]


@numbers.Number.register
class ScalarTracer(Tracer):
    """For one of NumPy's scalars. `hasattr` and `np.isscalar` answer as they would for that."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Array:
        if name in _OF_ARRAYS and not hasattr(self.value, name):
            raise AttributeError(name)
        return object.__getattribute__(self, name)


_OF_ARRAYS = set(dir(np.ndarray)) - {name for name in dir(np.ndarray) if "__array" in name}


_DIVIDING = (np.divide, np.power, np.floor_divide, np.remainder)


def _as_float64(number: Array) -> Array:
    return cast(number, np.dtype(float)) if isinstance(number, Tracer) else float(number)


def _as_python_does(python: Function, ufunc: np.ufunc, is_reflected: bool = False) -> Function:
    def method(self: "NumberTracer", *others: Array) -> Array:
        args = (*others, self) if is_reflected else (self, *others)
        if any(isinstance(x, Tensor) or type(concrete(x)) not in NUMBERS for x in others):
            return self._call(ufunc, args, {})
        kind = type(python(*map(concrete, args)))
        if kind not in NUMBERS:
            raise ValueError("a power of a negative number is complex")
        if ufunc in _DIVIDING or (kind is int and ufunc in (np.add, np.subtract, np.multiply)):
            # Where NumPy wraps round or gives infinity, Python has long integers or an error.
            size = ufunc(*map(_as_float64, args))
            is_violated(~(np.abs(size) < (2.0**62 if kind is int else np.inf)))
        if ufunc is np.power and float not in [type(concrete(x)) for x in args]:
            is_violated((_as_float64(args[1]) < 0) != (kind is float))  # 2 ** -1 is a float
        if kind is not bool:  # True + True is 2
            args = tuple(x.as_number(kind) if isinstance(x, Tracer) else kind(x) for x in args)
        return self._call(ufunc, args, {}).as_number(kind)

    return method


class NumberTracer(ScalarTracer):
    """For a Python number, whose operators differ a little from NumPy's."""

    __slots__ = ()

    def __round__(self, digits: int | None = None) -> Array:
        return round(self._number(), digits)


for _name, _ufunc in {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power,
    "floordiv": np.floor_divide, "mod": np.remainder, "and": np.bitwise_and, "or": np.bitwise_or,
    "xor": np.bitwise_xor, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal, "neg": np.negative,
    "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}.items():  # fmt: skip
    _python = getattr(operator, f"__{_name}__")
    for _form in ("", "i", "r") if hasattr(operator, f"__i{_name}__") else [""]:
        setattr(NumberTracer, f"__{_form}{_name}__", _as_python_does(_python, _ufunc, _form == "r"))


def tracer_for(trace: "Trace", variable: Variable, value: Array) -> Tracer:
    kind = NumberTracer if variable.is_number else ScalarTracer if np.isscalar(value) else Tracer
    return kind(trace, variable, value)


def read_only_view(result: Tracer, source: Tracer, function: Function, settings: tuple) -> Tracer:
    """For a NumPy function that we have no op for, and that turns out to give a view."""
    return result.as_view(source, ViewOp("this function", function, []), settings)


def _refuse(problem: str, remedy: str) -> NoReturn:
    message = f"this cannot be compiled, because {problem}: {remedy}"
    if trace := watcher.get():
        trace.give_up(f"{problem}, and the error is caught")  # type: ignore[attr-defined]
    raise TraceError(message)
