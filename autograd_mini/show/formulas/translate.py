"""From the calls that a tracer wrote down to expressions."""

import operator
from typing import Any

import numpy as np

from ...arrays.tree import tree_map
from ...ops.elementwise import gap, nonzero, ratio, safe_base, split_on_ties
from ...ops.indexing import add_into_zeros, join, parts_of
from ...ops.own import OwnOp
from ...ops.reductions import axes_of, euclidean_norm
from ...ops.shapes import placeholder
from ...trace import Variable
from ...trace.simplify import number_in
from . import algebra
from .algebra import Call, Expression, Product, add, multiply, number, power

ARITHMETIC: dict[Any, Any] = {
    np.add: add,
    np.subtract: lambda a, b: add(a, multiply(number(-1), b)),
    gap: lambda a, b: add(a, multiply(number(-1), b)),
    np.negative: lambda a: multiply(number(-1), a),
    np.multiply: multiply,
    np.divide: lambda a, b: multiply(a, power(b, -1)),
    np.reciprocal: lambda a: power(a, -1),
    np.square: lambda a: power(a, 2),
}
UNSEEN = (np.broadcast_to, np.positive)
GUARDS = (nonzero, safe_base, split_on_ties)  # left out wherever they change nothing


class Translator:
    """`known` holds the nodes that have an expression already. `symbols` names the constants."""

    def __init__(self, symbols: Any, has_labels: bool) -> None:
        self.symbols, self.has_labels = symbols, has_labels
        self.known: dict[Variable, Expression] = {}

    def __call__(self, item: Any) -> Expression:
        if not isinstance(item, Variable):
            is_number = np.ndim(item) == 0 and np.asarray(item).dtype.kind != "b"
            return number(item) if is_number else self.symbols.constant(np.asarray(item))
        if item not in self.known:
            self.known[item] = self._call(item) if item.constant is None else self(item.constant)
        return self.known[item]

    def _call(self, node: Variable) -> Expression:
        function, args = node.function, node.args
        if function in UNSEEN or (function is np.asarray and node.dtype.kind == "f"):
            return self(args[0])
        if function is np.multiply and _is_outer_product(*args):
            return self._product(np.outer, args[0].args[0], args[1], node)
        if function in ARITHMETIC and node.dtype.kind != "b" and not node.options:
            return ARITHMETIC[function](*map(self, args))
        if function is np.power and (exponent := number_in(args[1])) in range(-99, 100):
            return power(self(args[0]), int(exponent))
        if function is np.matmul:
            return self._product(np.matmul, args[0], args[1], node)
        if function is np.sum and set(node.options) <= {"axis", "keepdims"} and not args[1:]:
            return self._sum(node)
        if function is ratio and np.all(self._value(self(args[1])) != 0):
            return ARITHMETIC[np.divide](*map(self, args))
        call = self._named_call(node)
        if function in GUARDS:
            first, *others = (self._value(self(arg)) for arg in args)
            first = np.ones_like(first) if function is split_on_ties else first
            return self(args[0]) if np.all(function(first, *others) == first) else call
        inner = call.args[0] if _is_transpose(call) else None
        return inner.args[0] if isinstance(inner, Call) and _is_transpose(inner) else call

    def _product(
        self, function: Any, left: Variable, right: Variable, node: Variable
    ) -> Expression:
        (a, of_a), (b, of_b) = map(self._without_coefficient, (left, right))
        return multiply(of_a, of_b, Call(function.__name__, (a, b), node.shape, function=function))

    def _sum(self, node: Variable) -> Expression:
        (operand,) = node.args
        summed, coefficient = self._without_coefficient(operand)
        if node.shape == operand.shape or coefficient == number(0):
            return self(operand)
        axes = axes_of(placeholder(operand.shape), node.options.get("axis"))
        over = f"axis {', '.join(map(str, axes))}" if node.shape else ""
        if node.shape and len(operand.shape) == 2 and len(axes) == 1:
            over = ("rows", "columns")[axes[0]]
        total = Call("sum", (summed,), node.shape, (over,), lambda x: np.sum(x, **node.options))
        # The rule of cross-entropy allows for labels that do not sum to 1, but no text shows that.
        is_of_labels = (
            self.has_labels and over and isinstance(summed, algebra.Symbol) and not summed.of
        )
        if is_of_labels and np.allclose(self._value(total), 1, rtol=1e-14, atol=0):
            return coefficient
        return multiply(coefficient, total)

    def _named_call(self, node: Variable) -> Call:
        function, args = node.function, node.args
        is_elementwise = isinstance(function, np.ufunc) or function in (np.where, *GUARDS)
        operands = args[:1] if function is operator.getitem else args
        places = [
            k for k, arg in enumerate(operands) if is_elementwise or isinstance(arg, Variable)
        ]
        shown = tuple(self(args[k]) if is_elementwise else self._in_full(args[k]) for k in places)

        def call(*values: Any) -> Any:
            filled: list[Any] = [
                None if k in places else tree_map(self._plain, a) for k, a in enumerate(args)
            ]
            for k, value in zip(places, values, strict=True):  # a zero has lost its shape
                filled[k] = value if is_elementwise else np.broadcast_to(value, args[k].shape)
            if function is np.equal:  # tidying changes the last digits
                return np.isclose(filled[0], filled[1], rtol=1e-12, atol=0)
            return function(*filled, **tree_map(self._plain, node.options))

        name, details = _title(node, [arg for k, arg in enumerate(args) if k not in places])
        shape = np.broadcast_shapes(*(x.shape for x in shown)) if is_elementwise else node.shape
        return Call(name, shown, shape, tuple(details), call, node if details else None)

    def _without_coefficient(self, node: Variable) -> tuple[Expression, Expression]:
        product = algebra.as_product(self._in_full(node))
        return multiply(Product(1, product.powers)), Product(product.coefficient)

    def _in_full(self, node: Variable) -> Expression:
        """With its broadcasting spelled out, for functions that the shape matters to."""
        ones = Call("ones", (), node.shape, (_size_text(node.shape),), lambda: np.ones(node.shape))
        return self(node) if self(node).shape == node.shape else multiply(self(node), ones)

    def _plain(self, item: Any) -> Any:
        if not isinstance(item, Variable):
            return item
        return item.constant if item.constant is not None else self._value(self._in_full(item))

    def _value(self, item: Expression) -> Any:
        return algebra.evaluate(item, self.symbols.value_of)


def _title(node: Variable, settings: list[Any]) -> tuple[str, list[str]]:
    """A call's name, and its arguments other than arrays as text."""
    function, args = node.function, node.args
    if function is operator.getitem:
        return "getitem", [_index_text(args[1])]
    if function is add_into_zeros:
        return "place", ["at " + "; ".join(f"[{_index_text(index)}]" for index in args[2])]
    if function is join:
        return "concatenate", [f"axis={args[0]}"]
    if function is np.reshape:
        return "reshape", [_size_text(node.shape)]
    if function is np.transpose and args[1] == (1, 0):
        return "transpose", []
    if function is euclidean_norm:
        return "norm", [] if args[1] is None else [f"axis={args[1]}"]
    details = [*map(_text, settings), *(f"{key}={_text(v)}" for key, v in node.options.items())]
    is_users = isinstance(function, OwnOp)
    return algebra.UsersName(function.name) if is_users else _name_of(function), details


def _name_of(function: Any) -> str:
    return getattr(function, "name", None) or function.__name__


def _is_transpose(call: Call) -> bool:
    return call.name == "transpose" and not call.details and type(call.name) is str


def _is_outer_product(left: Any, right: Any) -> bool:
    """Whether this is `u[:, None] * v` for two vectors."""
    if getattr(left, "function", None) is not operator.getitem or not isinstance(right, Variable):
        return False
    vector, index = left.args
    makes_column = index in ((..., None), (slice(None), None))
    return makes_column and len(vector.shape) == len(right.shape) == 1


def _size_text(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape)) or "scalar"


def _text(item: Any) -> str:
    if isinstance(item, Variable):
        if item.constant is not None and item.constant.size <= 8:
            return str(item.constant.tolist())
        return "mask" if item.dtype.kind == "b" else "positions"
    if type(item) in (tuple, list):
        inner = ", ".join(map(_text, item[:8])) + ", …" * (len(item) > 8)
        return f"[{inner}]" if type(item) is list else f"({inner})"
    return getattr(item, "__name__", None) or ("…" if item is ... else str(item))


def _index_text(index: Any) -> str:
    def part_text(part: Any) -> str:
        if type(part) is not slice:
            return _text(part)
        ends = (part.start, part.stop, *([part.step] if part.step not in (None, 1) else []))
        return ":".join("" if end is None else _text(end) for end in ends)

    return ", ".join(map(part_text, parts_of(index)))
