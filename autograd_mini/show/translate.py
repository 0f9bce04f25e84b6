"""From the calls that a stand-in wrote down to expressions."""

import operator
from typing import Any

import numpy as np

from ..ops.elementwise import nonzero, ratio
from ..ops.indexing import add_into_zeros, join
from ..ops.reductions import axes_of
from ..ops.shapes import identity
from ..primitive import Primitive
from ..trace import Node
from ..trace.program import substitute
from ..trace.simplify import number_in
from .algebra import (
    Call,
    Expression,
    Product,
    UsersName,
    add,
    as_product,
    evaluate,
    multiply,
    number,
    power,
    symbols_in,
)

ARITHMETIC: dict[Any, Any] = {
    np.add: add,
    np.subtract: lambda a, b: add(a, multiply(number(-1), b)),
    np.negative: lambda a: multiply(number(-1), a),
    np.multiply: multiply,
    np.divide: lambda a, b: multiply(a, power(b, -1)),
    np.reciprocal: lambda a: power(a, -1),
    np.square: lambda a: power(a, 2),
}
UNSEEN = (np.broadcast_to, np.positive, identity)
COMPARISONS = {np.less: "<", np.less_equal: "≤", np.greater: ">", np.greater_equal: "≥",
               np.equal: "=", np.not_equal: "≠"}  # fmt: skip


class Translator:
    """`known` holds the nodes that have an expression already. `symbols` names the constants."""

    def __init__(self, symbols: Any) -> None:
        self.symbols = symbols
        self.known: dict[Node, Expression] = {}

    def __call__(self, item: Any) -> Expression:
        if not isinstance(item, Node):
            return number(item) if np.ndim(item) == 0 else self.symbols.constant(np.asarray(item))
        if item not in self.known:
            self.known[item] = (
                self(item.constant) if item.constant is not None else self._call(item)
            )
        return self.known[item]

    def _call(self, node: Node) -> Expression:
        function, args = node.function, node.args
        if function in UNSEEN or (function is np.asarray and node.dtype.kind == "f"):
            return self(args[0])
        if function is np.multiply and _is_outer_product(*args):
            return self._product("outer", np.outer, args[0].args[0], args[1], node)
        if function in ARITHMETIC and node.dtype.kind != "b" and not node.options:
            return ARITHMETIC[function](*map(self, args))
        if function is np.power and (exponent := number_in(args[1])) in range(-99, 100):
            return power(self(args[0]), int(exponent))
        if function is np.matmul:
            return self._product("matmul", np.matmul, args[0], args[1], node)
        if function in (nonzero, ratio) and np.all(self._value(self(args[-1])) != 0):
            return self(args[0]) if function is nonzero else ARITHMETIC[np.divide](*map(self, args))
        if function is np.sum and set(node.options) <= {"axis", "keepdims"} and not args[1:]:
            return self._sum(node)
        return self._named_call(node)

    def _product(self, name: str, function: Any, left: Node, right: Node, node: Node) -> Expression:
        (a, of_a), (b, of_b) = map(self._without_coefficient, (left, right))
        return multiply(of_a, of_b, Call(name, (a, b), node.shape, function=function))

    def _sum(self, node: Node) -> Expression:
        (operand,) = node.args
        axes = axes_of(np.empty([0] * len(operand.shape)), node.options.get("axis"))
        if node.shape == operand.shape:
            return self(operand)
        over = "" if not node.shape else f"axis {', '.join(map(str, axes))}"
        if node.shape and len(operand.shape) == 2 and len(axes) == 1:
            over = ("rows", "columns")[axes[0]]
        summed, coefficient = self._without_coefficient(operand)
        if coefficient == number(0):
            return coefficient
        total = Call("sum", (summed,), node.shape, (over,), lambda x: np.sum(x, **node.options))
        is_fixed = not any(map(self.symbols.varies, symbols_in(total)))
        if is_fixed and np.allclose(
            self._value(total), 1, rtol=1e-14, atol=0
        ):  # as one-hot labels are
            return coefficient
        return multiply(coefficient, total)

    def _named_call(self, node: Node) -> Expression:
        function, args = node.function, node.args
        name = COMPARISONS.get(function) or function.__name__
        if isinstance(function, Primitive) and function.forward.__module__ == Primitive.__module__:
            name = UsersName(
                name
            )  # so that a user's "sum" or "mse" is not taken for the built-in one
        is_elementwise = isinstance(function, np.ufunc) or function is np.where
        places = (
            range(len(args))
            if is_elementwise
            else [k for k, a in enumerate(args) if _is_operand(function, k, a)]
        )
        shown = [self(args[k]) if is_elementwise else self._in_full(args[k]) for k in places]
        rest = [arg for k, arg in enumerate(args) if k not in places]
        details = [_text(arg) for arg in rest] + [
            f"{k}={_text(v)}" for k, v in node.options.items()
        ]
        if function is operator.getitem:
            details = [_index_text(args[1])]
        elif function is add_into_zeros:
            name, details = (
                "place",
                [f"at {'; '.join(f'[{_index_text(index)}]' for index in args[2])}"],
            )
        elif function is join:
            name, details = "concatenate", [f"axis={args[0]}"]
        elif function is np.reshape:
            details = ["×".join(map(str, node.shape)) or "scalar"]
        elif function is np.transpose and args[1] == (1, 0):
            details = []

        def call(*values: Any) -> Any:
            given = {k: v for k, v in zip(places, values, strict=True) if isinstance(args[k], Node)}
            if not is_elementwise:  # a zero has lost its shape
                given = {k: np.broadcast_to(value, args[k].shape) for k, value in given.items()}
            filled = [
                given[k] if k in given else substitute(a, self._plain) for k, a in enumerate(args)
            ]
            return function(*filled, **substitute(node.options, self._plain))

        shape = (
            np.broadcast_shapes(*(part.shape for part in shown)) if is_elementwise else node.shape
        )
        return Call(name, tuple(shown), shape, tuple(details), call, node if details else None)

    def _without_coefficient(self, node: Node) -> tuple[Expression, Expression]:
        product = as_product(self._in_full(node))
        return multiply(Product(1, product.powers)), Product(product.coefficient)

    def _in_full(self, node: Any) -> Expression:
        """With its broadcasting spelled out, for functions that the shape matters to."""
        item, shape = self(node), getattr(node, "shape", ())
        if item.shape == shape:
            return item
        return multiply(
            item, Call("ones", (), shape, ("×".join(map(str, shape)),), lambda: np.ones(shape))
        )

    def _plain(self, item: Any) -> Any:
        if not isinstance(item, Node):
            return item
        return item.constant if item.constant is not None else self._value(self._in_full(item))

    def _value(self, item: Expression) -> Any:
        return evaluate(item, self.symbols.value_of)


def _is_operand(function: Any, position: int, arg: Any) -> bool:
    if function is operator.getitem:
        return position == 0
    return isinstance(arg, Node)


def _is_outer_product(left: Any, right: Any) -> bool:
    """Whether this is `u[:, None] * v` for two vectors."""
    if getattr(left, "function", None) is not operator.getitem or not isinstance(right, Node):
        return False
    vector, index = left.args
    return len(vector.shape) == len(right.shape) == 1 and index in (
        (..., None),
        (slice(None), None),
    )


def _text(item: Any) -> str:
    if isinstance(item, Node):
        is_short = item.constant is not None and item.constant.size <= 8
        return (
            str(item.constant.tolist())
            if is_short
            else "mask"
            if item.dtype.kind == "b"
            else "positions"
        )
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

    return ", ".join(map(part_text, index if type(index) is tuple else (index,)))
