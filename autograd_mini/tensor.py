"""The Tensor: a value, its gradient, and the step that made it."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from .arraylike import ArrayLike
from .backprop import gradients
from .superseded import supersede
from .values import Array, Data, Substitute, is_self_contained, own_copy, real_array, unit

# The `ops` package fills these: NumPy function -> its recorded form, and those with no slope.
RECORDED: dict[Any, Any] = {}
CONSTANT: set[Any] = set()

recording = ContextVar("recording", default=True)
runner: ContextVar[Any] = ContextVar("runner", default=None)  # if set, it is asked to run each op
next_stamp = itertools.count(0, -1).__next__  # falling, so that a heap pops the newest first


@contextmanager
def set_to(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def no_grad() -> Any:
    """Within `with no_grad():`, this thread records nothing."""
    return set_to(recording, False)


def enable_grad() -> Any:
    """Within `with enable_grad():`, this thread records, even inside `no_grad`."""
    return set_to(recording, True)


class Tensor(ArrayLike):
    """A copy of `data` that remembers how it is used, if it requires a gradient."""

    __slots__ = (
        "_data", "_grad", "_grad_is_shared", "_step", "_stamp",
        "requires_grad", "name", "group", "__weakref__",
    )  # fmt: skip
    _data: Array
    _grad: Array
    _grad_is_shared: bool
    _step: Any  # a `Step`, or None for a leaf
    group: str | None

    def __init__(self, data: Any, requires_grad: bool = False, name: str | None = None) -> None:
        value = real_array(data._release("Tensor()") if isinstance(data, Tensor) else data)
        value = value.astype(float if requires_grad and value.dtype.kind != "f" else value.dtype)
        self._data = value if value.ndim else value[()]  # NumPy's scalars are the faster 0-d form
        self._grad = self._step = self.group = None
        self._stamp = next_stamp()
        self.requires_grad, self.name = requires_grad, name

    shape = property(lambda self: self._data.shape)
    ndim = property(lambda self: self._data.ndim)
    size = property(lambda self: self._data.size)
    dtype = property(lambda self: self._data.dtype)

    @property
    def data(self) -> np.ndarray:
        """The value. Assigning to it leaves the old value with the graphs that used it."""
        value = self._data
        return value.as_data_of(self) if isinstance(value, Substitute) else Data.of(self)

    @data.setter
    def data(self, new: Any) -> None:
        if not (type(new) is Data and new.shown is self._data):  # as after `x.data -= step`
            self._data = self._fitted(new, "value")

    @property
    def grad(self) -> Any:
        """The sum of the gradients that reached this tensor; None before the first."""
        if self._grad is not None and self._grad_is_shared:  # copy only what is read and shared
            if sys.getrefcount(self._grad) > 2 or not is_self_contained(self._grad):
                self._grad = own_copy(self._grad)
            self._grad_is_shared = False
        return self._grad

    @grad.setter
    def grad(self, new: Any) -> None:
        self._grad = None if new is None else self._fitted(new, "gradient")
        self._grad_is_shared = True

    def backward(self, grad: Any = None) -> None:
        """Add the gradient of this tensor to `.grad` of every tensor that it was made from."""
        if not self.requires_grad:
            raise RuntimeError(
                f"backward() on {self._describe()}, which records nothing: it was made under "
                "no_grad, or from no tensor with requires_grad=True"
            )
        if grad is None and self._data.size != 1:
            raise ValueError(
                f"backward() needs a scalar, not {self._describe()}: call .sum() first, "
                "or pass the gradient that flows in, as in backward(grad)"
            )
        seed = unit(self._data) if grad is None else self._fitted(grad, "gradient")
        for tensor, gradient in gradients([(self, seed)]):
            tensor._grad = gradient if tensor._grad is None else tensor._grad + gradient
            tensor._grad_is_shared = True

    def named(self, name: str, group: str | None = None) -> "Tensor":
        """Set the name, and the group (such as a layer) that the tensor belongs to."""
        self.name, self.group = name, group or self.group
        return self

    def item(self) -> Any:
        return self._data.item()

    def tolist(self) -> Any:
        return self._data.tolist()

    def detach(self) -> "Tensor":
        """The same value, as a constant."""
        return Tensor(self._data, name=self.name)

    def _call(self, function: Any, args: tuple, options: dict[str, Any]) -> Any:
        op = RECORDED.get(function) or RECORDED.get(function.__name__)
        if options and options.get("out") is not None:
            raise TypeError("out= cannot be recorded: use the result, or pass plain .data")
        if op is None:
            user = None if function in CONSTANT else f"{function.__name__}, which has no rule,"
            return function(*unwrap(args, user), **unwrap(options, user))
        if options and isinstance(function, np.ufunc):
            if set(options) != {"dtype"}:
                raise TypeError(f"of a ufunc's keywords only dtype= is recorded: {list(options)}")
            cast = options["dtype"]
            return op(*[a.astype(cast) if cast and hasattr(a, "astype") else a for a in args])
        return op(*args, **options)

    def _operate(self, function: Any, operands: tuple) -> Any:
        op = RECORDED.get(function)
        if function is np.multiply and operands[0] is operands[1]:  # half the work, backwards
            op, operands = RECORDED[np.square], operands[:1]
        return op.apply(operands, {}) if op else self._call(function, operands, {})

    def _update(self, function: Any, other: Any) -> Any:
        """`x -= step` gives a leaf a new value. On an inner node it makes a new node."""
        if self._step is None and self.requires_grad:
            if recording.get():
                raise RuntimeError(
                    f"{self._describe()} requires a gradient, so write `x = x - step` to record "
                    "the step, or train it inside `with no_grad():`"
                )
            old = self._data
            new = function(old, other._data if isinstance(other, Tensor) else other)
            fits = type(new) is np.ndarray and new.dtype is old.dtype and new.shape == old.shape
            self._data = new if fits else self._fitted(new, "value")
            return self
        result = self._operate(function, (self, other))
        if self._step or getattr(result, "requires_grad", False) or result.shape != self.shape:
            supersede(self, next_stamp())
            return result
        self._data = self._fitted(result, "value", copy=False)
        return self

    def _fitted(self, new: Any, role: str, copy: bool = True) -> Array:
        """`new` in this tensor's shape and precision."""
        old, value = self._data, real_array(new._data if isinstance(new, Tensor) else new)
        if isinstance(old, Substitute) and not runner.get():
            raise RuntimeError(
                f"{self._describe()} cannot be updated while another thread traces it"
            )
        if value.shape != old.shape:
            raise ValueError(f"{self._describe()} cannot take a {role} of shape {value.shape}")
        if copy or value.dtype is not old.dtype:
            value = value.astype(old.dtype if old.dtype.kind == "f" else value.dtype)
        return value if value.ndim else value[()]

    def _release(self, user: str) -> Array:
        """The bare value, unless that would silently cut the graph."""
        if self.requires_grad and recording.get():
            raise TypeError(
                f"{user} would lose the gradient of {self._describe()}. Use np.* functions, "
                "np.stack to join tensors, or ag.primitive to add a rule; "
                ".item(), .data and .detach() give the value alone"
            )
        return self._data

    def _describe(self) -> str:
        return f"{self.name or 'a tensor'} of shape {self.shape}"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._release("conversion to an array"), dtype)

    def __float__(self) -> float:
        return float(self._release("conversion to a float"))

    def __int__(self) -> int:
        return int(self._data)

    def __index__(self) -> int:
        self._release("conversion to an index")
        return self._data.__index__()

    def __bool__(self) -> bool:
        return bool(self._data)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        value = self._data
        if not isinstance(value, Substitute):
            value = np.array2string(np.asarray(value), separator=", ", prefix="Tensor(")
        details = ", dtype=float32" if self.dtype == np.float32 else ""
        details += ", requires_grad=True" if self.requires_grad else ""
        return f"Tensor({value}{details}{f', name={self.name!r}' if self.name else ''})"

    def __reduce__(self) -> tuple:
        if self._step is not None:
            raise TypeError(f"{self._describe()} is inside a graph: copy or pickle its .detach()")
        state = {"grad": self.grad, "group": self.group}
        return Tensor, (self._data, self.requires_grad, self.name), (None, state)


def unwrap(item: Any, user: str | None = None) -> Any:
    """`item` with bare values for its Tensors. A named `user` may not cut the graph."""
    if isinstance(item, Tensor):
        return item._release(user) if user else item._data
    if type(item) in (tuple, list):
        return type(item)([unwrap(member, user) for member in item])
    if type(item) is dict:
        return {key: unwrap(member, user) for key, member in item.items()}
    return item
