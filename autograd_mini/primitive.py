"""An op is a forward function and one rule for each differentiable argument."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from .tensor import Tensor, next_stamp, recording, unwrap
from .values import Array, Substitute, real_array, snapshot

Rule = Callable[..., Array]

# While a Substitute watches a computation, it is asked to run each op.
runner: ContextVar[Any] = ContextVar("runner", default=None)

_IMMUTABLE = {float, int, bool, str, type(None), np.float64, np.float32}


class Primitive:
    """An op. Call it with Tensors to record a step, or with plain arrays for a plain result."""

    def __init__(self, forward: Rule, rules: tuple[Rule | None, ...], name: str) -> None:
        self.forward, self.rules, self.name = forward, rules, name
        self.differentiable = {position for position, rule in enumerate(rules) if rule}
        self.equals: Any = None  # the NumPy function that does the same, if there is one
        self.__name__, self.__doc__ = name, forward.__doc__

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

    def __call__(self, *args: Any, **options: Any) -> Any:
        values: list[Any] = []
        parents = []
        has_tensor = has_other = False
        for arg in args:
            if isinstance(arg, Tensor):
                has_tensor = True
                parents.append(arg)
                values.append(arg._data)
            else:
                has_other = has_other or type(arg) not in _IMMUTABLE
                parents.append(None)
                values.append(arg)
        wanted = has_tensor and recording.get() and self._wanted(parents)
        if has_other:
            values = [
                value if parent is not None else self._operand(position, value, bool(wanted))
                for position, (parent, value) in enumerate(zip(parents, values, strict=True))
            ]
        if options:
            options = {key: self._setting(value, bool(wanted)) for key, value in options.items()}

        run = runner.get()
        try:
            out = run(self, values, options) if run else self.forward(*values, **options)
        except ValueError as error:
            if type(error) is not ValueError:
                raise
            raise ValueError(f"{self.describe(parents, values)}: {error}") from None
        if not has_tensor:
            return out

        result = Tensor.__new__(Tensor)
        result._data = out
        result._grad = result.name = result.group = None
        result._stamp = next_stamp()
        result.requires_grad = True if wanted else False  # noqa: SIM210 (faster than bool())
        result._step = (self, parents, wanted, values, options, out) if wanted else None
        return result

    def _wanted(self, parents: list[Any]) -> list[int]:
        """The positions of the arguments that need a gradient."""
        wanted = []
        for position, parent in enumerate(parents):
            if parent is not None and parent.requires_grad:
                if position not in self.differentiable:
                    raise TypeError(
                        f"{self.name} has no rule for argument {position + 1}, but that is "
                        f"{parent._describe()}, which requires a gradient: pass its .detach()"
                    )
                wanted.append(position)
        return wanted

    def _operand(self, position: int, value: Any, keep: bool) -> Any:
        if type(value) in _IMMUTABLE:
            return value
        if position in self.differentiable:
            value = real_array(value)
        return self._setting(value, keep)

    def _setting(self, value: Any, keep: bool) -> Any:
        """A plain argument, copied if the graph will keep it."""
        if type(value) in _IMMUTABLE:
            return value
        if isinstance(value, np.ndarray):
            return snapshot(np.asarray(value)) if keep else value
        if isinstance(value, Tensor):
            return unwrap(value, f"{self.name}, as a keyword or inside a list,")
        if type(value) in (tuple, list):
            return type(value)([self._setting(member, keep) for member in value])
        if type(value) is dict:
            return {key: self._setting(member, keep) for key, member in value.items()}
        return value.copy() if isinstance(value, Substitute) else value

    def describe(self, parents: list[Any], values: list[Any]) -> str:
        """As in "matmul of W (4, 2) and x (3, 20)"."""
        operands = [
            f"{getattr(parent, 'name', None) or 'shape'} {value.shape}"
            for parent, value in zip(parents, values, strict=True)
            if hasattr(value, "shape")
        ]
        return f"{self.name} of {' and '.join(operands)}" if operands else self.name


def primitive(forward: Rule, *rules: Rule | None, name: str | None = None) -> Primitive:
    """Declare an op: `exp = primitive(np.exp, lambda g, out, x: g * out)`.

    Each `rule(g, out, *args, **options)` turns the gradient `g` of the output into the gradient of
    one argument; None marks an argument that has none. Broadcasting is undone for you. Rules use
    ordinary NumPy, and never branch on values or write in place. `forward` may be anything.
    """
    name = name or getattr(forward, "__name__", "op").strip("_<>")

    def checked(*values: Any, **options: Any) -> Array:
        out = forward(*values, **options)
        if isinstance(out, tuple):
            raise TypeError(f"{name} must return one array, not a tuple: declare an op for each")
        out = real_array(out)  # copied below, since a foreign function may reuse its buffer
        return (out.copy() if out.dtype.kind == "f" else out.astype(float))[()]

    checked.__doc__ = forward.__doc__
    return Primitive(checked, rules, name)
