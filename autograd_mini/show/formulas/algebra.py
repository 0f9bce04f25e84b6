"""Expressions, kept tidy as they are built: like terms are collected, and like factors cancel."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from ...core.op import Array

Shape = tuple[int, ...]
Number = Fraction | float


@dataclass(frozen=True)
class Symbol:
    """A tensor's value; or if `of` is the name of a cost, the gradient ∂of/∂name."""

    name: str
    key: Hashable
    shape: Shape
    of: str | None = None
    alias: str | None = None  # a shorter name for that gradient


class UsersName(str):
    """The name of a user's op, which is printed as it is."""


@dataclass(frozen=True)
class Call:
    """Anything but a sum or an entry-by-entry product. `function` takes the values of `args`."""

    name: str
    args: tuple["Expression", ...]
    shape: Shape
    details: tuple[str, ...] = ()  # the other arguments, as text
    function: Callable[..., Array] = field(default=np.asarray, compare=False)
    key: Hashable = None  # tells apart calls whose details were shortened to the same text


@dataclass(frozen=True)
class Product:
    coefficient: Number
    powers: tuple[tuple["Expression", int], ...] = ()

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(*(factor.shape for factor, _ in self.powers))


@dataclass(frozen=True)
class Sum:
    terms: tuple[Product, ...]

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(*(term.shape for term in self.terms))


Expression = Symbol | Call | Product | Sum


def number(value: Array) -> Product:
    """Whole numbers stay exact, so that a division by 20 is printed as one."""
    value = value if isinstance(value, Fraction) else float(value)
    return Product(Fraction(value) if abs(value) < 1e9 and value == int(value) else value)


def as_product(item: Expression) -> Product:
    return item if isinstance(item, Product) else Product(Fraction(1), ((item, 1),))


def magnitude(product: Product) -> Number:
    return max(product.coefficient, -product.coefficient)


def _unwrapped(product: Product) -> Expression:
    is_bare = product.coefficient == 1 and [power for _, power in product.powers] == [1]
    return product.powers[0][0] if is_bare else product


def multiply(*factors: Expression) -> Expression:
    coefficient: Number = Fraction(1)
    powers: dict[Expression, int] = {}
    for product in map(as_product, factors):
        coefficient *= product.coefficient
        for base, exponent in product.powers:
            powers[base] = powers.get(base, 0) + exponent
    kept = tuple((base, exponent) for base, exponent in powers.items() if exponent and coefficient)
    return _unwrapped(Product(number(coefficient).coefficient, kept))


def power(base: Expression, exponent: int) -> Expression:
    product = as_product(base)
    coefficient = (
        product.coefficient**exponent if product.coefficient or exponent >= 0 else math.inf
    )
    return multiply(Product(coefficient, tuple((b, e * exponent) for b, e in product.powers)))


def add(*items: Expression) -> Expression:
    totals: dict[Hashable, Product] = {}
    for term in (term for item in items for term in terms_of(item)):
        earlier = totals.get(frozenset(term.powers), Product(0, term.powers))
        totals[frozenset(term.powers)] = Product(
            earlier.coefficient + term.coefficient, earlier.powers
        )
    terms = sorted((t for t in totals.values() if t.coefficient), key=lambda t: t.coefficient < 0)
    return Sum(tuple(terms)) if terms[1:] else _unwrapped(terms[0]) if terms else number(0)


def terms_of(item: Expression) -> tuple[Product, ...]:
    return item.terms if isinstance(item, Sum) else (as_product(item),)


def is_vector(shape: Shape) -> bool:
    """A flat array, a column or a row. In formulas, a flat array is a column."""
    return len(shape) == 1 or (len(shape) == 2 and 1 in shape)


def is_row(shape: Shape) -> bool:
    return len(shape) == 2 and shape[0] == 1 != shape[1]


def reoriented(item: Expression, shape: Shape) -> Expression:
    """A vector as a flat array, a column or a row. A broadcast scalar is left as it is."""
    if isinstance(item, Product):
        factors = (power(reoriented(base, shape), exponent) for base, exponent in item.powers)
        return multiply(Product(item.coefficient), *factors)
    if isinstance(item, Call) and item.key is reoriented:
        item = item.args[0]
    if math.prod(item.shape) == 1:
        shape = (1,) * len(shape) if item.shape else ()
    if item.shape == shape:
        return item
    return Call("reoriented", (item,), shape, (), lambda x: np.reshape(x, shape), reoriented)


def transposed(item: Expression) -> Expression:
    """The transpose of a matrix, a row or a column."""
    if math.prod(item.shape) == 1:
        return item
    if isinstance(item, Call) and item.key is transposed:
        return item.args[0]
    if is_vector(item.shape):
        return reoriented(item, item.shape[::-1])
    return Call("transposed", (item,), item.shape[::-1], (), np.transpose, transposed)


def matrix_product(a: Expression, b: Expression, shape: Shape) -> Call:
    """NumPy's `a @ b` as valid algebra: `x @ A` is Aᵀx, and `x @ A @ y` is xᵀAy."""
    if len(a.shape) == 1 and len(b.shape) == 2:
        a, b = transposed(b), a
    elif not shape and isinstance(a, Call) and a.key is matrix_product:
        matrix, vector = a.args
        a, b = vector, matrix_product(transposed(matrix), b, vector.shape)
    return Call("matmul", (a, b), shape, (), np.matmul, matrix_product)


def as_outer_product(item: Expression, shape: Shape) -> Expression:
    """A row or column that stands for a matrix of its repeats is an outer product with ones."""
    if len(shape) != 2 or item.shape == shape or math.prod(item.shape) == 1:
        return item
    missing = (shape[0], 1) if is_row(item.shape) else (1, shape[1])
    left, right = (ones(missing), item) if is_row(item.shape) else (item, ones(missing))
    return matrix_product(left, right, shape)


def ones(shape: Shape) -> Call:
    return Call("ones", (), shape, ("×".join(map(str, shape)),), lambda: np.ones(shape))


def shortest(item: Expression) -> Expression:
    """`item`, or its expansion if that is shorter: ((1−y)/(1−a) − y/a)·a·(1−a) is a − y."""
    if isinstance(item, Sum):
        item = add(*map(shortest, item.terms))
    expanded = _expanded(item)
    if isinstance(item, Product) and item.coefficient == -1 and len(item.powers) == 1:
        item = expanded if size_of(expanded) <= size_of(item) else item  # −(y − a) is a − y
    if isinstance(expanded, Sum) and len(set(map(magnitude, expanded.terms))) == 1:
        common = Product(magnitude(expanded.terms[0]))
        expanded = multiply(common, add(*(multiply(t, power(common, -1)) for t in expanded.terms)))
    return expanded if size_of(expanded) < size_of(item) - 1 else item


def _expanded(item: Expression) -> Expression:
    if isinstance(item, Sum):
        return add(*map(_expanded, item.terms))
    powers = as_product(item).powers
    sums = [base for base, exponent in powers if isinstance(base, Sum) and exponent == 1]
    if not sums or len(sums) > 3 or size_of(item) > 40:
        return item
    # A sum with divisors goes first, so that they cancel before the other sums are taken apart.
    chosen = max(sums, key=lambda s: any(e < 0 for term in s.terms for _, e in term.powers))
    rest = multiply(item, power(chosen, -1))
    return add(*(_expanded(multiply(term, rest)) for term in chosen.terms))


def parts_of(item: Expression) -> Iterable[Expression]:
    if isinstance(item, Product):
        return [base for base, _ in item.powers]
    return item.terms if isinstance(item, Sum) else item.args if isinstance(item, Call) else ()


def size_of(item: Expression) -> int:
    raised = sum(exponent > 1 for _, exponent in item.powers) if isinstance(item, Product) else 0
    return max(1, isinstance(item, Call) + raised + sum(map(size_of, parts_of(item))))


def evaluate(item: Expression, value_of: Callable[[Symbol], Array]) -> Array:
    if isinstance(item, Symbol):
        return value_of(item)
    values = [evaluate(part, value_of) for part in parts_of(item)]
    if isinstance(item, Call):
        return item.function(*values)
    if isinstance(item, Sum):
        return sum(values)
    powers = (
        np.float_power(v, exponent) for v, (_, exponent) in zip(values, item.powers, strict=True)
    )
    return math.prod(powers, start=np.float64(item.coefficient))
