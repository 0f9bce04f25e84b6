"""The stand-in array. It carries a real value, so NumPy itself works out shapes and dtypes."""

import operator
import sys
from typing import Any, NoReturn

import numpy as np

from ..arraylike import ArrayLike
from ..ops.shapes import SMALL
from ..primitive import Primitive
from ..tensor import RECORDED, Tensor, runner
from ..values import Substitute, snapshot
from .program import Program, Variable, substitute
from .simplify import identity_of, simplified

DESCRIBING = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
FILLED_WITH = {np.zeros_like: 0, np.empty_like: 0, np.ones_like: 1}
PROMOTING = {np.einsum, np.mean, np.max, np.min, np.prod}  # our forms suit only floats exactly
WRITING = {np.copyto, np.put, np.place, np.putmask, np.fill_diagonal, np.put_along_axis}


class Trace:
    """Within `with Trace() as trace:`, NumPy calls on its stand-ins are written down.

    An op such as `sigmoid` is opened up into NumPy calls, unless `keep_ops_whole` is set.
    """

    def __init__(self, keep_ops_whole: bool = False) -> None:
        self.keep_ops_whole = keep_ops_whole
        self.inputs: list[Variable] = []
        self.guards: list[Variable] = []
        self.steps: dict[Any, Variable] = {}
        self.constants: dict[Any, Variable] = {}
        self.expanding: set[Any] = set()
        self.is_open = False
        self.has_raised = False  # if the function goes on after an error, that is a branch

    def __enter__(self) -> "Trace":
        self.token, self.is_open = runner.set(self), True
        return self

    def __exit__(self, *error: object) -> None:
        runner.reset(self.token)
        self.is_open = False

    def input(self, value: Any) -> "Tracer":
        self.inputs.append(Variable.like(value))
        return Tracer(self, self.inputs[-1], value)

    def program(self, results: list[Any]) -> Program:
        outputs = [self.node_of(r if isinstance(r, Tracer) else np.asarray(r)) for r in results]
        guards = list(dict.fromkeys(self.guards))
        return Program.needed_for(self.inputs, list(self.steps.values()), outputs, guards)

    def __call__(self, op: Primitive, values: list[Any], options: dict[str, Any]) -> Any:
        """Run one op."""
        if not _stand_ins_in((values, options)):
            return op.forward(*values, **options)
        if op.equals or self.keep_ops_whole:
            return self.record(op.equals or op, tuple(values), options)
        had_raised = self.has_raised
        try:
            return op.forward(*values, **options)
        except Exception:  # it needs real arrays, as a SciPy call does; a true error comes again
            self.has_raised = had_raised
            return self.record(op.forward, tuple(values), options)

    def call(self, function: Any, args: tuple, options: dict[str, Any]) -> Any:
        """Run one NumPy function, in terms of the engine's few basic ops if it can be."""
        if function in DESCRIBING:
            return function(*substitute(args, _value_of), **options)
        if function in WRITING or options.get("out") is not None:
            _refuse(
                f"{function.__name__} writes in place", "use a function that returns its result"
            )
        if function in FILLED_WITH:
            like = function(*substitute(args, _value_of), **options)
            filler = like.dtype.type(FILLED_WITH[function])
            return self.record(np.broadcast_to, (filler, like.shape), {}).copy()
        composed = RECORDED.get(function) or RECORDED.get(function.__name__)
        if function in PROMOTING and any(x.dtype.kind != "f" for x in _stand_ins_in(args)):
            composed = None
        if composed and function not in self.expanding:
            self.expanding.add(function)
            had_raised = self.has_raised
            try:
                return composed(*args, **options)
            except TypeError:  # a keyword that has no rule needs none here
                self.has_raised = had_raised
            finally:
                self.expanding.remove(function)
        return self.record(function, args, options)

    def record(self, function: Any, args: tuple, options: dict[str, Any]) -> Any:
        try:
            value = function(*substitute(args, _value_of), **substitute(options, _value_of))
        except Exception:
            self.has_raised = True
            raise
        node = Variable.like(value, function=function)

        def to_node(item: Any) -> Any:
            item = self.node_of(item)
            if isinstance(item, Variable):
                node.operands.append(item)
            return item

        node.args, node.options = substitute((args, options), to_node)
        if node.shape == () and all(o.constant is not None for o in node.operands):
            node = self.node_of(np.asarray(value)) if not node.is_number else self._added(node)
        else:
            node = self._added(node)
        result = Tracer(self, node, value)
        if node.shape is None:
            members = [self.record(operator.getitem, (result, k), {}) for k in range(len(value))]
            return value._make(members) if hasattr(value, "_make") else type(value)(members)
        if getattr(value, "base", None) is not None and function is not np.asarray:
            for operand in _stand_ins_in(args):
                if operand.node.shape and np.may_share_memory(value, operand.value):
                    operand.is_shared = result.is_shared = True
        return result

    def _added(self, node: Variable) -> Variable:
        simpler = simplified(node)
        return self.steps.setdefault(identity_of(node), node) if simpler is node else simpler

    def node_of(self, item: Any) -> Any:
        if isinstance(item, Tracer) and item.made_in is self:
            return item.node
        item = _value_of(item)
        if not isinstance(item, np.ndarray | np.generic):
            return item
        if item.size > 1 and (compact := _without_repeats(np.asarray(item))).size < item.size:
            return self.record(np.broadcast_to, (compact.copy(), item.shape), {}).node
        value = snapshot(np.asarray(item))
        key = (value.dtype, value.shape, value.tobytes()) if value.size <= 64 else id(value)
        return self.constants.setdefault(key, Variable.like(value, constant=value))


class Tracer(ArrayLike, Substitute):
    """Takes the place of an array, also inside a Tensor."""

    __slots__ = ("made_in", "node", "value", "is_shared", "owner")

    def __init__(self, trace: Trace, node: Variable, value: Any) -> None:
        self.made_in, self.node, self.value = trace, node, value
        self.is_shared = False  # its memory is also another array's, so it cannot be updated
        self.owner: Tensor | None = None

    shape = property(lambda self: self.node.shape)
    dtype = property(lambda self: self.node.dtype)
    ndim = property(lambda self: len(self.node.shape))
    size = property(lambda self: np.size(self.value))

    def copy(self, order: str = "C") -> "Tracer":
        return Tracer(self.made_in, self.node, self.value)

    def has_nan(self) -> bool:
        self.made_in.guards.append(self.node)
        return False

    def as_data_of(self, tensor: Tensor) -> "Tracer":
        data = self.copy()
        data.owner = tensor
        return data

    def _call(self, function: Any, args: tuple, options: dict[str, Any]) -> Any:
        if _found_in((args, options), Tensor):
            return _found_in((args, options), Tensor)[0]._call(function, args, options)
        if trace := runner.get():
            return self.copy() if function is np.copy else trace.call(function, args, options)
        self._plain("another thread used a traced array", "do that work in the traced thread")
        return function(*substitute(args, _value_of), **substitute(options, _value_of))

    def _operate(self, function: Any, operands: tuple) -> Any:
        result = self._call(function, operands, {})
        if isinstance(result, Tracer) and all(map(_is_number, operands)):
            return result.made_in.record(type(result.value.item()), (result,), {})
        return result

    def _update(self, function: Any, other: Any) -> Any:
        result = self._operate(function, (self, other))
        if self.owner is not None:
            self.owner.data = result
            return self.owner.data
        if not self.ndim and not (self.is_shared and type(self.value) is np.ndarray):
            return result
        if self.is_shared or not isinstance(result, Tracer) or result.shape != self.shape:
            _refuse("an argument or a view is updated in place", "write `x = x + y` for `x += y`")
        result = result.astype(self.dtype)
        self.node, self.value = result.node, result.value
        return self

    def _plain(self, problem: str, remedy: str) -> Any:
        return _refuse(problem, remedy) if self.made_in.is_open else self.value

    def __bool__(self) -> bool:
        return bool(self._plain("a branch depends on an array's values", "use np.where"))

    def item(self) -> Any:
        remedy = "keep it as an array, use np.* functions and np.where, and convert the result"
        return np.asarray(self._plain("an array is turned into a Python number", remedy)).item()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        remedy = (
            "use np.stack for np.array, np.concatenate for assigning to entries, "
            "and pass an array that it indexes as an argument"
        )
        return np.array(self._plain("a traced array is turned into a plain one", remedy), dtype)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The user's `isinstance(x, np.ndarray)` must take the branch that it takes untraced."""
        is_ours = sys._getframe(1).f_globals.get("__name__", "").startswith("autograd_mini")
        return Tracer if is_ours else type(self.value)

    def __hash__(self) -> int:
        return hash(self._plain("a lookup depends on a number", "pass it as an int or a string"))

    def __repr__(self) -> str:
        if not self.made_in.is_open:
            return repr(self.value)
        return f"<traced {self.dtype} array of shape {self.shape}>"


def _without_repeats(array: np.ndarray) -> np.ndarray:
    """The smallest array that broadcasts to this one, as far as is quick to tell."""
    if array.size <= SMALL and array.tobytes() == array.flat[:1].tobytes() * array.size:
        return array.flat[:1].reshape(())
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def _refuse(problem: str, remedy: str) -> NoReturn:
    if trace := runner.get():
        trace.has_raised = True
    raise TypeError(f"this cannot be compiled, because {problem}: {remedy}")


def _value_of(item: Any) -> Any:
    return item.value if isinstance(item, Tracer) else item


def _is_number(item: Any) -> bool:
    return type(_value_of(item)) in (float, int, bool)


def _found_in(item: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    substitute(item, lambda member: found.append(member) if isinstance(member, kind) else None)
    return found


def _stand_ins_in(item: Any) -> list[Tracer]:
    return _found_in(item, Tracer)
