"""A straight-line program: NumPy calls on values whose shapes are known."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..ops.indexing import add_into_zeros, join, parts_of

FIXED_SHAPE = {
    np.reshape, np.transpose, np.broadcast_to, np.asarray, np.sum, np.max, np.min, np.cumsum,
    float, add_into_zeros, join,
}  # fmt: skip


@dataclass(eq=False, slots=True)
class Variable:
    """One value: the result of a call, or else a constant, or else an input."""

    shape: Any  # None if the call returns several arrays
    dtype: Any
    is_number: bool = False  # a Python number, which takes on the precision of the arrays it meets
    function: Any = None
    args: tuple = ()
    options: dict[str, Any] = field(default_factory=dict)
    operands: list["Variable"] = field(default_factory=list)  # those within args and options
    constant: Any = None

    @classmethod
    def like(cls, value: Any, **fields: Any) -> "Variable":
        if isinstance(value, tuple | list):
            return cls(None, None, **fields)
        array = np.asarray(value)
        return cls(array.shape, array.dtype, type(value) in (float, int, bool), **fields)

    def shape_may_vary(self) -> bool:
        """Whether values could decide the shape, as with a boolean mask or `np.unique`."""
        if self.function is operator.getitem:
            index = parts_of(self.args[1])
            positions = [p for p in index if type(p) is Variable and p.dtype.kind in "iu"]
            others = [o for o in self.operands[1:] if o.constant is None and o not in positions]
            return bool(others) or self.args[0].shape is None
        is_fixed = isinstance(self.function, np.ufunc) or self.function in FIXED_SHAPE
        return not (is_fixed or self.shape is None or (self.function is np.where and self.args[1:]))


@dataclass
class Program:
    inputs: list[Variable]
    steps: list[Variable]
    outputs: list[Variable]
    guards: list[Variable]  # a NaN in one of these hands the call back to the original function

    @classmethod
    def needed_for(
        cls,
        inputs: list[Variable],
        steps: list[Variable],
        outputs: list[Variable],
        guards: list[Variable],
    ) -> "Program":
        """The program without the steps that nothing uses."""
        needed = {*outputs, *guards}
        for step in reversed(steps):
            if step in needed or step.shape_may_vary():  # its shape may have been used as a number
                needed.add(step)
                needed.update(step.operands)
        return cls(inputs, [step for step in steps if step in needed], outputs, guards)

    def constants(self) -> list[Variable]:
        used = [node for step in self.steps for node in step.operands] + self.outputs + self.guards
        return [node for node in dict.fromkeys(used) if node.constant is not None]


def substitute(item: Any, replace: Callable[[Any], Any]) -> Any:
    """Apply `replace` to everything inside a call's arguments."""
    kind = type(item)
    if kind is tuple or kind is list:
        return kind([substitute(member, replace) for member in item])
    if kind is dict:
        return {key: substitute(member, replace) for key, member in item.items()}
    if kind is slice:
        return slice(*substitute((item.start, item.stop, item.step), replace))
    return replace(item)
