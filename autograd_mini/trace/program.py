"""A straight-line program: NumPy calls on values whose shapes are known."""

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from ..arrays.dispatch import constant_of, is_live, unwrap
from ..arrays.operators import ArrayLike, Function, Options
from ..arrays.tree import Tree, flatten, tree_map
from ..arrays.values import TracerBase, bare, concrete, has_nan, real_array
from ..core.op import Array, Op
from ..ops.indexing import add_into_zeros, join, parts_of, with_entries
from ..ops.joint import JointOp

T = TypeVar("T")

NUMBERS = (float, int, bool)
FIXED_SHAPE = {
    np.reshape, np.transpose, np.broadcast_to, np.asarray, np.sum, np.max, np.min, np.cumsum,
    np.diagonal, add_into_zeros, join, with_entries, constant_of, *NUMBERS,
}  # fmt: skip


class GuardFailed(FloatingPointError):
    """These values break an assumption of the trace, so the original function has to run."""


@dataclass(eq=False, slots=True, repr=False)
class Variable:
    """One value: the result of a call, or else a constant, or else an input."""

    shape: Array  # None if the call returns several arrays
    dtype: Array
    is_number: bool = False  # a Python number, which takes on the precision of the arrays it meets
    function: Array = None
    args: tuple = ()
    options: Options = field(default_factory=dict)
    operands: list["Variable"] = field(default_factory=list)  # those within args and options
    constant: Array = None
    op: Op | None = None  # if the call is one of our ops

    @classmethod
    def like(cls, value: Array, **fields: Array) -> "Variable":
        if isinstance(value, tuple | list):
            return cls(None, None, **fields)
        array = value if type(value) is np.ndarray else np.asarray(value)
        return cls(array.shape, array.dtype, type(value) in NUMBERS, **fields)

    def is_member(self) -> bool:
        """Whether it is one of the several arrays that a call returned."""
        return self.function is operator.getitem and self.args[0].shape is None

    def shape_may_vary(self) -> bool:
        """Whether values could decide the shape, as with a boolean mask or `np.unique`."""
        if self.is_member():
            maker = self.args[0].function
            return not isinstance(maker, JointOp) or maker.is_opaque
        if self.function is operator.getitem:
            index = parts_of(self.args[1])
            positions = [p for p in index if type(p) is Variable and p.dtype.kind in "iu"]
            return any(o.constant is None and o not in positions for o in self.operands[1:])
        is_fixed = isinstance(self.function, np.ufunc) or self.function in FIXED_SHAPE
        is_fixed |= self.op is not None and self.function is self.op and not self.op.is_own
        return not (is_fixed or self.shape is None or (self.function is np.where and self.args[1:]))

    def evaluate(self, args: tuple, options: Options) -> Array:
        """Make this step's call on other values: arrays, Tensors or tracers."""
        if self.function in NUMBERS:
            return _as_number(args[0], self.function)
        if self.shape is not None and self.dtype.kind in "biu":
            args = unwrap(args)
        result = self.call(args, options)
        if self.shape is not None and np.shape(concrete(result)) != self.shape:
            raise GuardFailed("these values give another shape")
        return self.with_own_dtype(result)

    def call(self, args: Sequence[Array], options: Options) -> Array:
        op = self.op
        if op is None or isinstance(self.function, np.ufunc):
            return self.function(*args, **options)
        is_plain = not (op.is_own or any(isinstance(x, ArrayLike) for x in flatten(args)[0]))
        return (op.forward if is_plain else op)(*args, *options.values())  # type: ignore[operator]

    def with_own_dtype(self, result: Array) -> Array:
        """Cast back to the traced dtype. An array in a Python number's place may widen it."""
        is_other = self.shape is not None and getattr(result, "dtype", self.dtype) != self.dtype
        return result.astype(self.dtype) if is_other else result


@dataclass(eq=False, repr=False)
class Program:
    """It is called like a function, with arrays, Tensors or tracers, and returns a list."""

    inputs: list[Variable]
    steps: list[Variable]
    outputs: list[Variable]
    guards: list[Variable]  # a NaN in one of these hands the call back to the original function
    _derived: dict[Hashable, Array] = field(default_factory=dict)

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
        kept = [s for s in steps if s in needed or (s.is_member() and s.args[0] in needed)]
        return cls(inputs, kept, outputs, guards)

    def __call__(self, *inputs: Array, checks_guards: bool = True) -> list[Array]:
        is_failed = has_nan if checks_guards else lambda guard: False
        return self.run(self.as_inputs(inputs), Variable.evaluate, is_failed)

    def as_inputs(self, values: Sequence[Array], skipped: Sequence[bool] = ()) -> list[Array]:
        """Python numbers where the program was traced with them, and NumPy's elsewhere."""
        triples = itertools.zip_longest(self.inputs, values, skipped)
        return [
            x if is_skipped else _as_kind_of(variable, x) for variable, x, is_skipped in triples
        ]

    def run(
        self, inputs: Sequence[Array], evaluate: Function, is_failed: Function = has_nan
    ) -> list[Array]:
        """The outputs, with `evaluate(step, args, options)` giving the value of each step."""
        values = dict(zip(self.inputs, inputs, strict=True))

        def value_of(item: Array) -> Array:
            if type(item) is not Variable:
                return item
            if item in values:
                return values[item]
            return item.constant.item() if item.is_number else item.constant[()]

        for step in self.steps:
            options = step.options and tree_map(value_of, step.options)
            values[step] = evaluate(step, tree_map(value_of, step.args), options)
            for operand in self.last_uses.get(step, ()):
                values.pop(operand, None)
        if any([is_failed(value_of(guard)) for guard in self.guards]):
            raise GuardFailed("a gradient is NaN, or a check of the input failed")
        return list(map(value_of, self.outputs))

    @functools.cached_property
    def last_uses(self) -> dict[Variable, list[Variable]]:
        """For each step, the operands that nothing needs after it."""
        last_user = {operand: step for step in self.steps for operand in step.operands}
        kept, found = {*self.outputs, *self.guards}, dict[Variable, list[Variable]]()
        for operand, step in last_user.items():
            if operand not in kept:
                found.setdefault(step, []).append(operand)
        return found

    def used(self) -> list[Variable]:
        operands = [operand for step in self.steps for operand in step.operands]
        return list(dict.fromkeys(operands + self.outputs + self.guards))

    def constants(self) -> list[Variable]:
        return [variable for variable in self.used() if variable.constant is not None]

    def depending_on(self, inputs: Iterable[Variable], for_gradients: bool) -> set[Variable]:
        """These inputs, and all that is computed from them, or could send them a gradient."""
        found = set(inputs)
        for step in self.steps:
            is_cut = step.function is constant_of or (step.dtype and step.dtype.kind in "biu")
            if not (for_gradients and is_cut) and not found.isdisjoint(step.operands):
                found.add(step)
        return found

    def has_own_ops(self) -> bool:
        return any(getattr(step.op or step.function, "is_own", False) for step in self.steps)

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something made from this program, such as its gradient: made once, and then kept."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    def made(self, key: Hashable) -> object:
        """What `derived` has kept under this key, or None."""
        return self._derived.get(key)

    def fingerprint(self) -> Hashable:
        """Equal for two programs that do the same."""
        variables = dict.fromkeys([*self.inputs, *self.constants(), *self.steps])
        numbers = {variable: number for number, variable in enumerate(variables)}
        described = [
            (v.shape, v.dtype, v.is_number, v.function, as_key((v.args, v.options), numbers.get))
            + (() if v.constant is None or v in self.inputs else (v.constant.tobytes(),))
            for v in variables
        ]
        return len(self.inputs), *described, as_key((self.outputs, self.guards), numbers.get)


def as_key(item: Tree, name: Callable[[Variable], object] = id) -> object:
    """A call's arguments as a key. It tells 1 from 1.0, and 0.0 from -0.0."""
    kind = type(item)
    if kind is Variable:
        return Variable, name(item)
    if kind is tuple or kind is list:
        return kind, *[as_key(member, name) for member in item]
    if kind is dict or kind is slice:
        return kind, as_key([*item.items()] if kind is dict else item.__reduce__()[1], name)
    return repr(item) if isinstance(item, int | float | str | np.dtype) else id(item)


def _as_number(value: Array, kind: type) -> Array:
    if is_live(value):
        return value
    value = bare(value)
    return value.as_number(kind) if isinstance(value, TracerBase) else kind(value)  # type: ignore


def _as_kind_of(variable: Variable, value: Array) -> Array:
    if variable.is_number:
        return _as_number(value, type(variable.dtype.type().item()))
    return real_array(value) if type(concrete(value)) in NUMBERS else value
