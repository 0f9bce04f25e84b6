"""From the calls that a tracer wrote down to expressions."""

import itertools
import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...arrays.tree import tree_map
from ...core.op import Array
from ...ops.basic import sigmoid
from ...ops.elementwise import gap, nonzero, ratio, safe_base, split_on_ties
from ...ops.indexing import add_into_zeros, join, parts_of, with_entries
from ...ops.own import Keywords
from ...ops.reductions import axes_of, euclidean_norm
from ...ops.shapes import placeholder
from ...trace import Variable
from ...trace.simplify import number_in
from . import algebra
from .algebra import Call, Expression, Product, Shape, Symbol, add, multiply, number, power
from .printing import Printer

if TYPE_CHECKING:
    from .rules import Formulas

ARITHMETIC: dict[object, Callable[..., Expression]] = {
    np.add: add,
    np.subtract: lambda a, b: add(a, multiply(number(-1), b)),
    gap: lambda a, b: add(a, multiply(number(-1), b)),
    np.negative: lambda a: multiply(number(-1), a),
    np.multiply: multiply,
    np.divide: lambda a, b: multiply(a, power(b, -1)),
    np.reciprocal: lambda a: power(a, -1),
    np.square: lambda a: power(a, 2),
}
NOT_PRINTED = (np.broadcast_to, np.positive)  # printed as their argument
SAFEGUARDS = (nonzero, safe_base, split_on_ties)  # left out wherever they change nothing
DEFAULTS = {"axis": None, "keepdims": False}  # not printed either
ALL = slice(None)
MOST_DIGITS = 18  # a power is not multiplied out if its coefficient would have more


class Translator:
    """`known` holds the variables that have an expression already."""

    def __init__(self, symbols: "Formulas", has_labels: bool) -> None:
        self.symbols, self.has_labels = symbols, has_labels
        self.known: dict[Variable, Expression] = {}
        self._sigmoids: list[tuple[Variable, Variable]] = []  # each with the exp inside it

    def use_sigmoids(self) -> None:
        """Within s = 1/(1 + e), e is (1 − s)/s. With that, the slope comes out as s·(1 − s)."""
        for node, exponential in self._sigmoids:
            self.known[node.args[1]] = inverse = power(self(node), -1)
            self.known[exponential] = multiply(
                ARITHMETIC[np.subtract](number(1), self(node)), inverse
            )

    def __call__(self, item: Array) -> Expression:
        if not isinstance(item, Variable):
            is_number = np.ndim(item) == 0 and np.asarray(item).dtype.kind != "b"
            return number(item) if is_number else self.symbols.constant(np.asarray(item))
        if item not in self.known:
            self.known[item] = self._call(item) if item.constant is None else self(item.constant)
        return self.known[item]

    def _call(self, node: Variable) -> Expression:
        function, args = node.function, node.args
        if function is np.broadcast_to and node.dtype.kind == "b" and args[0].constant is not None:
            return self(np.broadcast_to(args[0].constant, node.shape))  # traced as one entry
        if function in NOT_PRINTED or (function is np.asarray and node.dtype.kind == "f"):
            return self._broadcast(args[0], node)
        if function in (np.reshape, operator.getitem) and not node.is_member():
            if function is np.reshape and math.prod(node.shape) == 1:
                return algebra.reoriented(self(args[0]), node.shape)
            if args[0].shape and not self(args[0]).shape:
                return self(args[0])  # one number stands for all entries
        if _only_turns_a_vector(node):
            return algebra.reoriented(self(args[0]), node.shape)
        if function is np.transpose and args[1] == (1, 0):
            return algebra.transposed(self._in_full(args[0]))
        if exponential := _exponential_in_sigmoid(node):
            self._sigmoids.append((node, exponential))
            z = multiply(number(-1), self(exponential.args[0]))
            return Call("sigmoid", (z,), z.shape, function=sigmoid)
        if function in ARITHMETIC and node.dtype.kind != "b" and not node.options:
            operands = [self._broadcast(arg, node) for arg in args]
            if function is np.multiply and _is_outer_product(*operands):
                column, row = sorted(operands, key=lambda item: algebra.is_row(item.shape))
                return _product(column, row, (column.shape[0], row.shape[1]))
            return ARITHMETIC[function](*operands)
        if function is np.power and (exponent := number_in(args[1])) in range(-99, 100):
            size = algebra.magnitude(algebra.as_product(self(args[0]))) or 1
            if abs(exponent * math.log10(size)) < MOST_DIGITS:
                return power(self(args[0]), int(exponent))
        if function is np.matmul:
            return _product(self._in_full(args[0]), self._in_full(args[1]), node.shape)
        if function is np.sum and set(node.options) <= {"axis", "keepdims"} and not args[1:]:
            return self._sum(node)
        if function is ratio and np.all(self._value(self(args[1])) != 0):
            return ARITHMETIC[np.divide](*(self._broadcast(arg, node) for arg in args))
        if function in SAFEGUARDS:
            first, *others = (self._value(self(arg)) for arg in args)
            first = np.ones_like(first) if function is split_on_ties else first
            if np.all(function(first, *others) == first):
                return self._broadcast(args[0], node)
        return self._named_call(node)

    def _broadcast(self, operand: Array, node: Variable) -> Expression:
        """NumPy lays a flat array along each row of a matrix, so there it is written as a row."""
        item = self(operand)
        is_turned = len(item.shape) == 1 and len(node.shape) > 1
        return algebra.reoriented(item, (1, *item.shape)) if is_turned else item

    def _sum(self, node: Variable) -> Expression:
        (operand,) = node.args
        if operand.function is join and all(_shape(part) == (1,) for part in operand.args[1:]):
            terms = (algebra.reoriented(self(part), ()) for part in operand.args[1:])
            return add(*terms)  # as in np.sum(a_list_of_costs)
        summed, coefficient = _without_coefficient(self._in_full(operand))
        if node.shape == operand.shape or coefficient == number(0):
            return self(operand)
        axes = axes_of(placeholder(operand.shape), node.options.get("axis"))
        over, shape = f"axis {', '.join(map(str, axes))}", node.shape
        if len(axes) == len(operand.shape):
            over = ""
        elif len(operand.shape) == 2 and axes:  # the sum over rows is a row
            over = ("rows", "columns")[axes[0]]
            shape = (1, operand.shape[1]) if axes == (0,) else (operand.shape[0], 1)
        elif len(shape) == len(operand.shape):
            over += ", kept"
        total = Call("sum", (summed,), shape, (over,), lambda x: np.sum(x, axes).reshape(shape))
        # The rule of cross-entropy allows for labels that do not sum to 1, but textbooks do not.
        is_of_labels = self.has_labels and isinstance(summed, Symbol) and not summed.of
        if is_of_labels and node.shape and np.allclose(self._value(total), 1, rtol=1e-14, atol=0):
            return coefficient
        is_turned = shape != node.shape
        return multiply(coefficient, algebra.reoriented(total, node.shape) if is_turned else total)

    def _named_call(self, result: Variable) -> Call:
        node = result.args[0] if result.is_member() else result
        function, args = node.function, node.args
        is_elementwise = isinstance(function, np.ufunc) or function in (np.where, *SAFEGUARDS)
        is_elementwise = is_elementwise and node is result
        places = [k for k, arg in enumerate(args) if is_elementwise or isinstance(arg, Variable)]
        places = {operator.getitem: [0], with_entries: [0, 2]}.get(function, places)

        def operand(arg: Array) -> Expression:
            if is_elementwise:
                return self._broadcast(arg, node)
            return self(arg) if math.prod(_shape(arg)) == 1 else self._in_full(arg)

        shown = tuple(operand(args[k]) for k in places)

        def call(*values: Array) -> Array:
            filled = [
                None if k in places else tree_map(self._concrete, a) for k, a in enumerate(args)
            ]
            for k, value in zip(places, values, strict=True):  # an array may simplify to 0
                filled[k] = value if is_elementwise else np.broadcast_to(value, _shape(args[k]))
            if function is np.equal:  # a simplified formula rounds differently
                return np.isclose(filled[0], filled[1], rtol=1e-12, atol=0)  # type: ignore
            out = function(*filled, **tree_map(self._concrete, node.options))
            return out if node is result else out[result.args[1]]

        name, details = self._title(node, [arg for k, arg in enumerate(args) if k not in places])
        shape = np.broadcast_shapes(*(x.shape for x in shown)) if is_elementwise else result.shape
        if node is not result:
            details.append(f"result {result.args[1] + 1}")
        return Call(name, shown, shape, tuple(details), call, result if details else None)

    def _in_full(self, operand: Array) -> Expression:
        """With its broadcasting spelled out, for functions that the shape matters to."""
        item, shape = self(operand), _shape(operand)
        return item if item.shape == shape else multiply(item, algebra.ones(shape))

    def _concrete(self, item: Array) -> Array:
        if not isinstance(item, Variable):
            return item
        if item.constant is not None:
            return item.constant
        return np.asarray(self._value(self._in_full(item))).astype(item.dtype)  # as of an index

    def _value(self, item: Expression) -> Array:
        return algebra.evaluate(item, self.symbols.value_of)

    def _title(self, node: Variable, settings: list[Array]) -> tuple[str, list[str]]:
        """A call's name, and its arguments other than arrays as text."""
        function, args = node.function, node.args
        if function in (operator.getitem, with_entries):
            return function.__name__, [self._index_text(args[1])]
        if function is add_into_zeros:
            return "place", ["at " + "; ".join(f"[{self._index_text(index)}]" for index in args[2])]
        if function is join:
            return "concatenate", [f"axis={args[0]}"]
        if function is np.reshape:
            return "reshape", [_size_text(node.shape)]
        if function is euclidean_norm:
            return "norm", [] if args[1] is None else [f"axis={args[1]}", *["kept"] * args[2]]
        options = dict(node.options)
        if settings and type(settings[-1]) is Keywords:
            options |= settings.pop().options
        details = [*map(self._text, settings)]
        details += [
            f"{k}={self._text(v)}" for k, v in options.items() if v is not DEFAULTS.get(k, k)
        ]
        name = getattr(function, "name", None) or function.__name__
        return algebra.UsersName(name) if getattr(function, "is_own", False) else name, details

    def _text(self, item: Array) -> str:
        if isinstance(item, Variable):  # a mask or positions: by name, in full, or as a formula
            name = re.sub(r"^\[(.*)\]$", r"\1", self.symbols.name_of(item.constant) or "")
            is_short = item.constant is not None and item.constant.size <= 8
            return name or (str(item.constant.tolist()) if is_short else Printer()(self(item)))
        if type(item) in (tuple, list):
            inner = ", ".join(map(self._text, item[:8])) + ", …" * (len(item) > 8)
            return f"[{inner}]" if type(item) is list else f"({inner})"
        return getattr(item, "__name__", None) or ("…" if item is ... else str(item))

    def _index_text(self, index: Array) -> str:
        def part_text(part: Array) -> str:
            if type(part) is not slice:
                return self._text(part)
            ends = (part.start, part.stop, *([part.step] if part.step not in (None, 1) else []))
            return ":".join("" if end is None else self._text(end) for end in ends)

        return ", ".join(map(part_text, parts_of(index)))


def _product(left: Expression, right: Expression, shape: Shape) -> Expression:
    (a, of_a), (b, of_b) = map(_without_coefficient, (left, right))
    if a.shape != left.shape or b.shape != right.shape:  # one of them is zero
        return number(0)
    if algebra.ones((1, 1)) in (a, b) and len(a.shape) == len(b.shape):
        return multiply(of_a, of_b, a if b == algebra.ones((1, 1)) else b)
    return multiply(of_a, of_b, algebra.matrix_product(a, b, shape))


def _without_coefficient(item: Expression) -> tuple[Expression, Expression]:
    product = algebra.as_product(item)
    return multiply(Product(1, product.powers)), Product(product.coefficient)


def _exponential_in_sigmoid(node: Variable) -> Variable | None:
    """The exp in `1 / (1 + exp(…))`, if that is what this is."""
    if node.function is np.divide and number_in(node.args[0]) == 1:
        terms = node.args[1].args if getattr(node.args[1], "function", None) is np.add else ()
        for one, other in itertools.permutations(terms, 2):
            if number_in(one) == 1 and getattr(other, "function", None) is np.exp:
                return other
    return None


def _only_turns_a_vector(node: Variable) -> bool:
    """Whether this is `x.reshape(-1, 1)`, `x[None, :]` or their like."""
    if node.function is operator.getitem and not node.is_member():
        parts = parts_of(node.args[1])
        keeps_all = all(p is None or p is ... or (type(p) is slice and p == ALL) for p in parts)
    else:
        keeps_all = node.function is np.reshape
    return keeps_all and algebra.is_vector(node.shape) and algebra.is_vector(node.args[0].shape)


def _is_outer_product(a: Expression, b: Expression) -> bool:
    row, column = sorted([a.shape, b.shape])
    return algebra.is_row(row) and algebra.is_row(column[::-1])


def _shape(operand: Array) -> Shape:
    return getattr(operand, "shape", ())


def _size_text(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)) or "scalar"
