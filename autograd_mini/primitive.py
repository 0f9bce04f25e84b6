"""An op is a forward function and one rule for each differentiable argument."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .tensor import Tensor, next_stamp, recording, runner, unwrap
from .values import Array, Substitute, copy_if_array, real_array, snapshot

Rule = Callable[..., Array]

_IMMUTABLE = {float, int, bool, str, type(None), np.float64, np.float32, slice, type(...)}
_allocate = object.__new__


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
        return self.apply(args, options)

    def apply(self, args: tuple, options: dict[str, Any]) -> Any:
        values, wanted = [], []  # wanted: the positions of the arguments that need a gradient
        has_tensor = has_other = False
        position = 0
        for arg in args:
            if isinstance(arg, Tensor):
                has_tensor = True
                if arg.requires_grad and recording.get():
                    if position not in self.differentiable:
                        raise TypeError(
                            f"{self.name} has no rule for argument {position + 1}, but that is "
                            f"{arg._describe()}, which requires a gradient: pass its .detach()"
                        )
                    wanted.append(position)
                arg = arg._data
            elif type(arg) not in _IMMUTABLE:
                has_other = True
            values.append(arg)
            position += 1  # noqa: SIM113 (enumerate would add a tenth to every op)
        if has_other:
            args = self._take_plain(args, values, bool(wanted))
        if options:
            options = self._setting(options, bool(wanted))

        run = runner.get()
        try:
            if run or options:
                out = run(self, values, options) if run else self.forward(*values, **options)
            else:
                out = self.forward(*values)
        except ValueError as error:
            if type(error) is not ValueError:
                raise
            raise ValueError(f"{self.describe(args, values)}: {error}") from None
        if not has_tensor:
            return out

        result = _allocate(Tensor)  # unlike Tensor(out), this makes no copy
        result._data, result._stamp = out, next_stamp()
        result._grad = result.name = result.group = None
        if wanted:
            result.requires_grad, result._step = True, (self, args, wanted, values, options, out)
        else:
            result.requires_grad, result._step = False, None
        return result

    def _take_plain(self, args: tuple, values: list[Any], keep: bool) -> tuple:
        """Put checked copies of the plain arguments into `values`, and let go of the originals."""
        parents = []
        for position, arg in enumerate(args):
            if not isinstance(arg, Tensor) and type(arg) not in _IMMUTABLE:
                if position in self.differentiable:
                    arg = real_array(arg)
                values[position], arg = self._setting(arg, keep), None
            parents.append(arg)
        return tuple(parents)

    def _setting(self, value: Any, keep: bool) -> Any:
        """A plain argument, copied if the graph will keep it."""
        kind = type(value)
        if isinstance(value, np.ndarray):
            return snapshot(np.asarray(value)) if keep else value
        if kind is tuple or kind is list:
            if _IMMUTABLE.issuperset(map(type, value)):
                return value[:]
            return kind([self._setting(member, keep) for member in value])
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return value._make(self._setting(tuple(value), keep))
        if kind is dict:
            return dict(zip(value, self._setting([*value.values()], keep), strict=True))
        if isinstance(value, Tensor):
            return unwrap(value, f"{self.name}, as a keyword or inside a list,")
        return value.copy() if isinstance(value, Substitute) else value

    def describe(self, parents: tuple, values: list[Any]) -> str:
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

    def guarded(function: Rule) -> Rule:
        """It gets copies, so that a write in place cannot reach the graph."""
        return lambda *args, **options: function(*map(copy_if_array, args), **options)

    def checked(*values: Any, **options: Any) -> Array:
        out = guarded(forward)(*values, **options)
        if isinstance(out, tuple):
            raise TypeError(f"{name} must return one array, not a tuple: declare an op for each")
        out = real_array(out)  # copied below, since a foreign function may reuse its buffer
        return (out.copy() if out.dtype.kind == "f" else out.astype(float))[()]

    checked.__doc__ = forward.__doc__
    return Primitive(checked, tuple(guarded(rule) if rule else None for rule in rules), name)
