"""Expressions as Unicode text and as LaTeX."""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction

import numpy as np

from . import algebra, latex
from .algebra import Call, Expression, Number, Product, Sum, Symbol, UsersName

LOOSE, SUM, PRODUCT, TIGHT, POWER, ATOM = range(6)  # precedence, from the lowest
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SUPERSCRIPTS = str.maketrans("0123456789()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾")

# name: Unicode, LaTeX, the precedence of the result, and the least precedence of its arguments
FORMS = {
    "sigmoid": ("σ(%s)", r"\sigma(%s)", ATOM, LOOSE),
    "relu": ("ReLU(%s)", r"\text{ReLU}(%s)", ATOM, LOOSE),
    "mse": ("MSE(%s, %s)", r"\text{MSE}(%s, %s)", ATOM, LOOSE),
    "bce": ("BCE(%s, %s)", r"\text{BCE}(%s, %s)", ATOM, LOOSE),
    "bce_with_logits": ("BCE(σ(%s), %s)", r"\text{BCE}(\sigma(%s), %s)", ATOM, LOOSE),
    "cross_entropy": ("CE(%s, %s)", r"\text{CE}(%s, %s)", ATOM, LOOSE),
    "add_bias": ("%s + %s", "%s + %s", SUM, SUM),
    "sqrt": ("√%s", r"\sqrt{%s}", POWER, ATOM),
    "absolute": ("|%s|", r"\lvert %s \rvert", ATOM, LOOSE),
    "less": ("[%s < %s]", "[%s < %s]", ATOM, SUM),
    "greater": ("[%s > %s]", "[%s > %s]", ATOM, SUM),
    "less_equal": ("[%s ≤ %s]", r"[%s \le %s]", ATOM, SUM),
    "greater_equal": ("[%s ≥ %s]", r"[%s \ge %s]", ATOM, SUM),
    "equal": ("[%s = %s]", "[%s = %s]", ATOM, SUM),
    "not_equal": ("[%s ≠ %s]", r"[%s \ne %s]", ATOM, SUM),
}
LOSSES = ("mse", "bce", "bce_with_logits", "cross_entropy")

ALSO_OF_MATRICES = ("exp", "log", "sqrt", "absolute", "sin", "cos")  # marked ° when entrywise

LETTER = "[^\\W\\d_₀-₉ᵀ][\u0300-\u036f]?[₀-₉]*ᵀ?"
MATRIX = "\ue000%s\ue001"  # around the entries of a written-out matrix; no name can hold these

Text = tuple[str, int]  # with its precedence


def shortened(text: object, longest: int) -> str:
    """On one line, with the middle left out if it is too long."""
    text = "".join(c if c.isprintable() else " " for c in str(text))
    return text if len(text) <= longest else f"{text[: longest - 9]}…{text[-8:]}"


class Printer:
    """A symbol that is among `values` is written as its numbers, to so many `digits`."""

    def __init__(self, names: Iterable[str] = (), is_latex: bool = False) -> None:
        self.is_latex, self.most_terms = is_latex, math.inf
        self.minus = self._either("−", "-")
        self.values: Mapping[Symbol, np.ndarray] = {}
        self.digits = 4
        self._word_starts = {m[0] for name in names if (m := re.match(LETTER + r"\w", name))}

    def __call__(self, item: Expression, least: int = LOOSE) -> str:
        return self._bracketed(*self._text(item), least)

    def name(self, name: str) -> str:
        return latex.name(name) if self.is_latex else name

    def _either(self, unicode: str, in_latex: str) -> str:
        return in_latex if self.is_latex else unicode

    def _text(self, item: Expression) -> Text:
        return getattr(self, f"_{type(item).__name__.lower()}")(item)

    def _bracketed(self, text: str, own: int, least: int) -> str:
        """`text`, in brackets if its `own` precedence is below the `least` that is needed."""
        if own >= least:
            return text
        return latex.bracketed(text) if self.is_latex else f"({text})"

    def _symbol(self, item: Symbol) -> Text:
        if item in self.values:
            return self.numbers(self.values[item])
        name = item.alias or item.name
        bare = re.sub(r"((?<=\w)\(.*\)|(?<![^\w])\[.*\])$", "", name)
        is_loose = re.search(r"^[\d.]|[-+−*/^ ,=<>·×⊙|()]", bare)
        if item.alias or not item.of:
            has_power = re.search("[⁰¹²³⁴⁵⁶⁷⁸⁹⁾ᵀ]$", name)
            return self.name(name), LOOSE if is_loose else TIGHT if has_power else ATOM
        top, bottom = (self(Symbol(part, None, ()), TIGHT) for part in (item.of, name))
        if self.is_latex:
            return rf"\frac{{\partial {top}}}{{\partial {bottom}}}", TIGHT
        return f"∂{top}/∂{bottom}", PRODUCT

    def numbers(self, value: np.ndarray) -> Text:
        grid = value.reshape(-1, 1) if value.ndim < 2 else value
        rows = [[self._digits(f"{x + 0:.{self.digits}g}") for x in row] for row in grid.tolist()]
        if value.size == 1:
            (text,) = rows[0]
            return text, LOOSE if value.item() < 0 else PRODUCT if re.search("[e^]", text) else ATOM
        if self.is_latex:
            return latex.matrix(rows), ATOM
        return MATRIX % ";".join(map(",".join, rows)), ATOM

    def _sum(self, item: Sum) -> Text:
        pieces = []
        for term in item.terms:
            sign, least = (self.minus, PRODUCT) if term.coefficient < 0 else ("+", SUM)
            pieces.append(f" {sign} {self(Product(algebra.magnitude(term), term.powers), least)}")
        if len(pieces) > self.most_terms:
            pieces[2:-1] = [" + …"]
        return self.minus * (item.terms[0].coefficient < 0) + "".join(pieces)[3:], SUM

    def _product(self, item: Product) -> Text:
        size = algebra.magnitude(item)
        is_ratio = isinstance(size, Fraction) and size.denominator < 1e7
        top, bottom = size.as_integer_ratio() if is_ratio else (float(size), 1)
        below = [(base, -exponent) for base, exponent in item.powers if exponent < 0]
        text, own = self._factors(top, [pair for pair in item.powers if pair[1] > 0])
        if below or bottom != 1:
            divisor = self._factors(bottom, below)
            left = self._bracketed(text, own, POWER if "∂" in text else PRODUCT)
            if any(_is_square(base) for base, _ in below):
                sign = self._either(" ⊘ ", r" \oslash ")
                text, own = left + sign + self._bracketed(*divisor, POWER), PRODUCT
            elif self.is_latex and latex.fits_a_fraction(text + divisor[0]):
                text, own = rf"\frac{{{text}}}{{{divisor[0]}}}", TIGHT
            else:
                text, own = f"{left}/{self._bracketed(*divisor, POWER)}", PRODUCT
        if item.coefficient < 0:
            return self.minus + self._bracketed(text, own, PRODUCT), SUM
        return text, own

    def _factors(self, number: Number, powers: list[tuple[Expression, int]]) -> Text:
        """`number` times the factors, scalars first."""
        is_exact = isinstance(number, int) or len(str(number)) <= 10
        digits = self._digits(str(number) if is_exact else f"{number:.6g}")
        if not powers:
            return digits, PRODUCT if "e" in digits or "^" in digits else ATOM
        if number == 1 and len(powers) == 1:
            return self._power(*powers[0])
        powers = sorted(powers, key=lambda pair: _is_array(pair[0]))
        texts = [self._bracketed(*self._power(*pair), PRODUCT) for pair in powers]
        dot = self._dot(*texts)
        text = texts[0]
        for (before, _), following in zip(powers, texts[1:], strict=False):
            text += (self._either(" ⊙ ", r" \odot ") if _is_array(before) else dot) + following
        if number != 1:
            unclear = r"\\frac|\{*\d" if self.is_latex else r"[\d∂Σ[]|\w[^\W\d₀-₉ᵀ⁰-⁹²³¹]"
            is_clear = not (self.values or re.match(unclear, text) or "e" in digits)
            text = digits + (self._either("", r"\,") if is_clear else dot) + text
        return text, PRODUCT

    def _dot(self, *factors: str) -> str:
        if self.values:
            return self._either(" × ", r" \times ")
        return self._either(" · " if any("∂" in text for text in factors) else "·", r" \cdot ")

    def _digits(self, digits: str) -> str:
        if self.is_latex:
            digits = re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", digits)
        digits = re.sub("^-", self.minus, digits).replace("nan", "NaN")
        return digits.replace("inf", self._either("∞", r"\infty"))

    def _power(self, base: Expression, exponent: int) -> Text:
        """An entrywise power. On a square matrix it is marked °, or it would be a matrix power."""
        if exponent == 1:
            return self._text(base)
        ring = self._either("°", r"\circ ") * _is_square(base)
        return self._raised(self(base, ATOM), f"{ring}{exponent}"), POWER

    def _raised(self, text: str, exponent: str) -> str:
        if self.is_latex:
            return (text if text.endswith(")") else f"{{{text}}}") + f"^{{{exponent}}}"
        return text + exponent.translate(SUPERSCRIPTS)

    def _transposed(self, item: Expression) -> Text:
        if not _is_array(item):
            return self._text(item)
        if isinstance(item, Symbol) and item in self.values:
            value = self.values[item]
            return self.numbers(value.T if value.ndim == 2 else value[None])
        return self._raised(self(item, ATOM), self._either("ᵀ", r"\top")), POWER

    def _norm(self, item: Expression) -> str:
        return self._either("‖%s‖", r"\lVert %s \rVert") % self(item)

    def _call(self, item: Call) -> Text:
        name = None if isinstance(item.name, UsersName) else item.name
        args, details = item.args, item.details
        if name == "…":
            return self.name(name), ATOM
        if name in ALSO_OF_MATRICES and _is_square(item):
            ring = self._either("°", r"^{\circ}")
            return self._applied(self.name(name.replace("olute", "")) + ring, [self(args[0])]), ATOM
        if name in ("power", "float_power"):
            ring = self._either("°", r"\circ ") * _is_square(item)
            base, exponent = self(args[0], ATOM), self(args[1], LOOSE if self.is_latex else ATOM)
            text = self._either(f"{base}{ring}^{exponent}", self._raised(base, ring + exponent))
            return text, TIGHT
        if name == "softmax":  # of each column, unless it says otherwise
            is_usual = details == ("0",) or len(item.shape) == 1
            details = () if is_usual else (f"axis={details[0]}",)
        if name == "cross_entropy":
            args = Call("softmax", args[:1], args[0].shape, details[:1]), args[1]
        if name in FORMS:
            unicode, in_latex, own, least = FORMS[name]
            text = self._either(unicode, in_latex) % tuple(self(arg, least) for arg in args)
            if name in LOSSES and details[-1] == "1" and _is_array(args[0]):
                return self._either("Σ ", r"\sum ") + text, PRODUCT
            return text, own
        if name == "reoriented" and algebra.is_row(item.shape) == algebra.is_row(args[0].shape):
            return self._text(args[0])
        if name in ("reoriented", "transposed"):
            return self._transposed(args[0])
        if name == "matmul":
            return self._matrix_product(*args)
        if name == "sum":
            return self._total(args[0], details[0])
        if name == "getitem":
            return f"{self(args[0], ATOM)}[{self.name(details[0])}]", ATOM
        if name == "with_entries":
            setting = self.name(f" with [{details[0]}] set to ")
            return self(args[0], PRODUCT) + setting + self(args[1], PRODUCT), LOOSE
        if name == "norm" and not details:
            return self._norm(args[0]), ATOM
        arguments = [*map(self, args), *map(self.name, details)]
        return self._applied(self.name(item.name), arguments), ATOM

    def _applied(self, function: str, arguments: list[str]) -> str:
        return function + self._bracketed(", ".join(arguments), LOOSE, ATOM)

    def _matrix_product(self, a: Expression, b: Expression) -> Text:
        """Single letters stand side by side, unless the two would spell a name."""
        left, right = (self._factor(x) for x in (a, b))
        if len(a.shape) == 1:
            left = self._bracketed(*self._transposed(a), TIGHT)
        if self.values:
            is_tight = _is_array(a) and _is_array(b) and left[-1] in "\ue001}"
        elif self.is_latex:
            is_tight = r"\text" not in left + right and "/" not in left
        elif right[0] == "(":  # W(x + y) would read as a function
            is_tight = left[-1] == "ᵀ" or left[0] + left[-1] == "()"
        else:
            spelled = "".join(re.findall(LETTER + "$", left)) + right[0]
            is_tight = _is_letters(b) and (_is_letters(a) or left[0] == "(")
            is_tight = is_tight and spelled not in self._word_starts
        text = left + (self._either("", r"\,") if is_tight else self._dot()) + right
        return text, TIGHT if is_tight else SUM  # so that beside ⊙ or / it gets brackets

    def _factor(self, item: Expression) -> str:
        is_product = isinstance(item, Call) and item.name == "matmul" and item.shape
        return self(item, SUM if is_product else ATOM if isinstance(item, Product) else TIGHT)

    def _total(self, item: Expression, over: str) -> Text:
        powers = algebra.as_product(item).powers
        if not over and [exponent for _, exponent in powers] == [2]:
            return self._raised(self._norm(powers[0][0]), "2"), POWER
        if not _is_array(item):
            return self._text(item)
        if self.is_latex:
            return rf"\sum{f'_{{{self.name(over)}}}' if over else ''} {self(item, TIGHT)}", SUM
        if over:
            return f"Σ {self(item, PRODUCT)} over {over}", LOOSE
        return f"Σ({self(item)})", TIGHT


def _is_letters(item: Expression) -> bool:
    """Whether it is written with single letters alone, as W₂ᵀδ₂ is."""
    if isinstance(item, Symbol):
        return bool(re.fullmatch(LETTER + "(⁽.*⁾)?", item.alias or item.name))
    is_product = isinstance(item, Call) and item.name in ("matmul", "transposed", "reoriented")
    return is_product and all(map(_is_letters, algebra.parts_of(item)))


def _is_square(item: Expression) -> bool:
    return len(item.shape) == 2 and item.shape[0] == item.shape[1] > 1


def _is_array(item: Expression) -> bool:
    return math.prod(item.shape) != 1
