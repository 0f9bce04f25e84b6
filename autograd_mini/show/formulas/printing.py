"""Expressions as Unicode text and as LaTeX."""

import re
from fractions import Fraction
from typing import Any

from . import latex
from .algebra import Call, Expression, Product, Sum, Symbol, UsersName, as_product

LOOSE, SUM, PRODUCT, TIGHT, POWER, ATOM = range(6)  # how tightly a piece of text holds together
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SUPERSCRIPTS = str.maketrans("0123456789()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾")

# name: Unicode, LaTeX, how tightly the result holds, and how tightly its arguments must
FORMS = {
    "sigmoid": ("σ(%s)", r"\sigma(%s)", ATOM, LOOSE),
    "relu": ("ReLU(%s)", r"\text{ReLU}(%s)", ATOM, LOOSE),
    "mse": ("MSE(%s, %s)", r"\text{MSE}(%s, %s)", ATOM, LOOSE),
    "bce": ("BCE(%s, %s)", r"\text{BCE}(%s, %s)", ATOM, LOOSE),
    "bce_with_logits": ("BCE(σ(%s), %s)", r"\text{BCE}(\sigma(%s), %s)", ATOM, LOOSE),
    "cross_entropy": ("CE(softmax(%s), %s)", r"\text{CE}(\text{softmax}(%s), %s)", ATOM, LOOSE),
    "add_bias": ("%s + %s", "%s + %s", SUM, SUM),
    "sqrt": ("√%s", r"\sqrt{%s}", POWER, ATOM),
    "absolute": ("|%s|", r"\left|%s\right|", ATOM, LOOSE),
    "power": ("%s^%s", "{%s}^{%s}", POWER, ATOM),
    "less": ("[%s < %s]", "[%s < %s]", ATOM, SUM),
    "greater": ("[%s > %s]", "[%s > %s]", ATOM, SUM),
    "less_equal": ("[%s ≤ %s]", r"[%s \le %s]", ATOM, SUM),
    "greater_equal": ("[%s ≥ %s]", r"[%s \ge %s]", ATOM, SUM),
    "equal": ("[%s = %s]", "[%s = %s]", ATOM, SUM),
    "not_equal": ("[%s ≠ %s]", r"[%s \ne %s]", ATOM, SUM),
}
LOSSES = ("mse", "bce", "bce_with_logits", "cross_entropy")

Text = tuple[str, int]  # and how tightly it holds together


class Printer:
    def __init__(self, is_latex: bool = False, most_terms: int = 10**9) -> None:
        self.is_latex, self.most_terms = is_latex, most_terms
        self.minus = self._either("−", "-")

    def __call__(self, item: Expression, least: int = LOOSE) -> str:
        return self._held(*self._text(item), least)

    def name(self, name: str) -> str:
        return latex.name(name) if self.is_latex else name

    def _either(self, unicode: str, in_latex: str) -> str:
        return in_latex if self.is_latex else unicode

    def _text(self, item: Expression) -> Text:
        return getattr(self, f"_{type(item).__name__.lower()}")(item)

    def _held(self, text: str, own: int, least: int) -> str:
        return text if own >= least else self._either(f"({text})", rf"\left({text}\right)")

    def _symbol(self, item: Symbol) -> Text:
        name = item.alias or item.name
        if item.alias or not item.of:
            has_power = re.search("[⁰¹²³⁴⁵⁶⁷⁸⁹⁾ᵀ]$", name)
            own = LOOSE if re.search(r"[-+−*/^ ,=<>]", name) else TIGHT if has_power else ATOM
            return self.name(name), own
        if self.is_latex:
            return rf"\frac{{\partial {self.name(item.of)}}}{{\partial {self.name(name)}}}", TIGHT
        return f"∂{item.of}/∂{name}", PRODUCT

    def _sum(self, item: Sum) -> Text:
        pieces = []
        for term in item.terms:
            sign, least = (self.minus, PRODUCT) if term.coefficient < 0 else ("+", SUM)
            pieces.append(f" {sign} {self(Product(abs(term.coefficient), term.powers), least)}")
        if len(pieces) > self.most_terms:
            pieces[2:-1] = [" + …"]
        return self.minus * (item.terms[0].coefficient < 0) + "".join(pieces)[3:], SUM

    def _product(self, item: Product) -> Text:
        size = abs(item.coefficient)
        is_ratio = isinstance(size, Fraction) and size.denominator < 1e7
        top, bottom = size.as_integer_ratio() if is_ratio else (float(size), 1)
        below = [(base, -exponent) for base, exponent in item.powers if exponent < 0]
        text, own = self._factors(top, [pair for pair in item.powers if pair[1] > 0])
        if below or bottom != 1:
            divisor = self._factors(bottom, below)
            left = self._held(text, own, ATOM if "∂" in text else PRODUCT)
            if any(_is_square(base) for base, _ in below):
                sign = self._either(" ⊘ ", r" \oslash ")
                text, own = left + sign + self._held(*divisor, POWER), PRODUCT
            elif self.is_latex:
                text, own = rf"\frac{{{text}}}{{{divisor[0]}}}", TIGHT
            else:
                text, own = f"{left}/{self._held(*divisor, POWER)}", PRODUCT
        if item.coefficient < 0:
            return self.minus + self._held(text, own, PRODUCT), SUM
        return text, own

    def _factors(self, number: Any, powers: list[Any]) -> Text:
        """`number` times the factors, scalars first."""
        digits = self._digits(number)
        if not powers:
            return digits, TIGHT if "e" in digits or "^" in digits else ATOM
        if number == 1 and len(powers) == 1:
            return self._power(*powers[0])
        powers = sorted(powers, key=lambda pair: bool(pair[0].shape))
        texts = [self._held(*self._power(*pair), PRODUCT) for pair in powers]
        dot = self._either(" · " if any("∂" in text for text in texts) else "·", r" \cdot ")
        text = texts[0]
        for (before, _), following in zip(powers, texts[1:], strict=False):
            text += (self._either(" ⊙ ", r" \odot ") if before.shape else dot) + following
        if number != 1:
            is_clear = (
                not re.match(r"\\frac|\{*\d", text) if self.is_latex else _starts_simply(text)
            )
            text = (
                digits + (self._either("", r"\,") if is_clear and "e" not in digits else dot) + text
            )
        return text, PRODUCT

    def _digits(self, number: Any) -> str:
        exact = str(number)
        digits = exact if len(exact) <= 10 or isinstance(number, int) else f"{number:.6g}"
        if self.is_latex:
            digits = re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", digits)
        return digits.replace("inf", self._either("∞", r"\infty"))

    def _power(self, base: Expression, exponent: int) -> Text:
        """Entry by entry, which for a square matrix has to be said."""
        if exponent == 1:
            return self._text(base)
        ring = self._either("°", r"\circ ") * _is_square(base)
        return self._raised(self(base, ATOM), f"{ring}{exponent}"), POWER

    def _raised(self, text: str, exponent: str) -> str:
        return self._either(text + exponent.translate(SUPERSCRIPTS), f"{{{text}}}^{{{exponent}}}")

    def _transposed(self, item: Expression) -> str:
        return self._raised(self(item, ATOM), self._either("ᵀ", r"\top"))

    def _norm(self, item: Expression) -> str:
        return self._either("‖%s‖", r"\lVert %s \rVert") % self(item)

    def _call(self, item: Call) -> Text:
        name = None if isinstance(item.name, UsersName) else item.name
        args, details = item.args, item.details
        if name in FORMS:
            unicode, in_latex, own, least = FORMS[name]
            text = self._either(unicode, in_latex) % tuple(self(arg, least) for arg in args)
            if name in LOSSES and details[-1] == "1" and max(args[0].shape, default=1) > 1:
                return self._either("Σ ", r"\sum ") + text, PRODUCT
            return text, own
        if name in ("matmul", "outer"):
            return self._matrix_product(name, *args), TIGHT
        if name == "sum":
            return self._total(args[0], details[0])
        if name == "getitem":
            return f"{self(args[0], ATOM)}[{self.name(details[0])}]", ATOM
        if name in ("transpose", "norm") and not details:
            return (
                (self._norm(args[0]), ATOM)
                if name == "norm"
                else (self._transposed(args[0]), POWER)
            )
        if name == "softmax":  # of each column, unless it says otherwise
            details = () if details == ("0",) else (f"axis={details[0]}",)
        inside = ", ".join([*map(self, args), *map(self.name, details)])
        return f"{self.name(item.name)}({inside})", ATOM

    def _matrix_product(self, name: str, a: Expression, b: Expression) -> str:
        left, right = (self(x, ATOM if isinstance(x, Product) else TIGHT) for x in (a, b))
        is_row = isinstance(a, Call) and a.name == "matmul" and len(a.args[0].shape) == 1
        if name == "outer":
            right = self._transposed(b)
        elif len(a.shape) == 1 and not is_row:
            left = self._transposed(a)
        are_letters = _starts_simply(left) and _starts_simply(right)
        return left + self._either("" if are_letters else " ", r"\,") + right

    def _total(self, item: Expression, over: str) -> Text:
        powers = as_product(item).powers
        if not over and [exponent for _, exponent in powers] == [2]:
            return self._raised(self._norm(powers[0][0]), "2"), POWER
        if self.is_latex:
            return rf"\sum{f'_{{{self.name(over)}}}' if over else ''} {self(item, TIGHT)}", SUM
        if over:
            return f"Σ {self(item, PRODUCT)} over {over}", LOOSE
        return f"Σ({self(item)})", TIGHT


def _is_square(item: Expression) -> bool:
    return len(item.shape) == 2 and item.shape[0] == item.shape[1] > 1


def _starts_simply(text: str) -> bool:
    """Whether the text can follow a factor directly: not a digit, a word or a derivative."""
    return not re.match(r"[0-9∂Σ]|\w[A-Za-z_\u4e00-\u9fff]", text)
