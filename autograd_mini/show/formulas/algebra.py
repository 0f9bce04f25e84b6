"""Expressions, kept tidy as they are built: like terms are collected, and like factors cancel."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Symbol:
    """A tensor's value, or with `of` set, the gradient of `of` for the tensor."""

    name: str
    key: Any
    shape: tuple[int, ...]
    of: str | None = None
    alias: str | None = None  # a shorter name for that gradient


class UsersName(str):
    """The name of a user's op, which is printed as it is."""


@dataclass(frozen=True)
class Call:
    """Anything but a sum or an entry-by-entry product. `function` takes the values of `args`."""

    name: str
    args: tuple["Expression", ...]
    shape: tuple[int, ...]
    details: tuple[str, ...] = ()  # the other arguments, as text
    function: Any = field(default=None, compare=False)
    key: Any = None  # tells apart calls whose details were shortened to the same text


@dataclass(frozen=True)
class Product:
    coefficient: Any
    powers: tuple[tuple["Expression", Any], ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(factor.shape for factor, _ in self.powers))


@dataclass(frozen=True)
class Sum:
    terms: tuple[Product, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(term.shape for term in self.terms))


Expression = Symbol | Call | Product | Sum


def number(value: Any) -> Product:
    """Whole numbers stay exact, so that a division by 20 is printed as one."""
    value = value if isinstance(value, Fraction) else float(value)
    return Product(Fraction(value) if abs(value) < 1e9 and value == int(value) else value)


def as_product(item: Expression) -> Product:
    return item if isinstance(item, Product) else Product(Fraction(1), ((item, 1),))


def _plain(product: Product) -> Expression:
    is_bare = product.coefficient == 1 and [power for _, power in product.powers] == [1]
    return product.powers[0][0] if is_bare else product


def multiply(*factors: Expression) -> Expression:
    coefficient: Any = Fraction(1)
    powers: dict[Expression, Any] = {}
    for product in map(as_product, factors):
        coefficient *= product.coefficient
        for base, exponent in product.powers:
            powers[base] = powers.get(base, 0) + exponent
    kept = tuple((base, exponent) for base, exponent in powers.items() if exponent and coefficient)
    return _plain(Product(number(coefficient).coefficient, kept))


def power(base: Expression, exponent: int) -> Expression:
    product = as_product(base)
    coefficient = (
        product.coefficient**exponent if product.coefficient or exponent >= 0 else math.inf
    )
    return multiply(Product(coefficient, tuple((b, e * exponent) for b, e in product.powers)))


def add(*items: Expression) -> Expression:
    totals: dict[Any, Product] = {}
    for term in (term for item in items for term in terms_of(item)):
        earlier = totals.get(frozenset(term.powers), Product(0, term.powers))
        totals[frozenset(term.powers)] = Product(
            earlier.coefficient + term.coefficient, earlier.powers
        )
    terms = sorted((t for t in totals.values() if t.coefficient), key=lambda t: t.coefficient < 0)
    return Sum(tuple(terms)) if terms[1:] else _plain(terms[0]) if terms else number(0)


def terms_of(item: Expression) -> tuple[Product, ...]:
    return item.terms if isinstance(item, Sum) else (as_product(item),)


def shortest(item: Expression) -> Expression:
    """`item`, or its expansion if that is shorter: ((1−y)/(1−a) − y/a)·a·(1−a) is a − y."""
    if isinstance(item, Sum):
        item = add(*map(shortest, item.terms))
    expanded = _expanded(item)
    if isinstance(expanded, Sum) and len({abs(term.coefficient) for term in expanded.terms}) == 1:
        common = Product(abs(expanded.terms[0].coefficient))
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
    return max(1, isinstance(item, Call) + sum(map(size_of, parts_of(item))))


def evaluate(item: Expression, value_of: Callable[[Symbol], Any]) -> Any:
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
