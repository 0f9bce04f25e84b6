"""Expressions as Unicode text and as LaTeX."""

import re
import unicodedata
from fractions import Fraction
from typing import Any

from .algebra import Call, Expression, Product, Sum, Symbol, UsersName, as_product

LOOSE, SUM, PRODUCT, TIGHT, POWER, ATOM = range(6)  # how tightly a piece of text holds together
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
LETTER = re.compile(f"([A-Za-z{GREEK}])([₀-₉]*)")
LATEX_ESCAPES = {
    **{c: "\\" + c for c in "{}$&#%_"},
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r'\texttt{"}',
    "…": r"\ldots{}", "×": r"$\times$", "−": "$-$", "∂": r"$\partial$", "∇": r"$\nabla$",
    "ŷ": r"\^{y}", "ᵀ": r"$^\top$",
    **{chr(0x2080 + k): f"$_{k}$" for k in range(10)},
}  # fmt: skip

# name: Unicode, LaTeX, how tightly the result holds, and how tightly its arguments must
FORMS = {
    "sigmoid": ("σ({0})", r"\sigma({0})", ATOM, LOOSE),
    "relu": ("ReLU({0})", r"\operatorname{{ReLU}}({0})", ATOM, LOOSE),
    "softmax": ("softmax({0})", r"\operatorname{{softmax}}({0})", ATOM, LOOSE),
    "mse": ("MSE({0}, {1})", r"\operatorname{{MSE}}({0}, {1})", ATOM, LOOSE),
    "bce": ("BCE({0}, {1})", r"\operatorname{{BCE}}({0}, {1})", ATOM, LOOSE),
    "bce_with_logits": ("BCE(σ({0}), {1})", r"\operatorname{{BCE}}(\sigma({0}), {1})", ATOM, LOOSE),
    "cross_entropy": ("CE(softmax({0}), {1})",
                      r"\operatorname{{CE}}(\operatorname{{softmax}}({0}), {1})", ATOM, LOOSE),
    "add_bias": ("{0} + {1}", "{0} + {1}", SUM, SUM),
    "sqrt": ("√{0}", r"\sqrt{{{0}}}", POWER, ATOM),
    "absolute": ("|{0}|", r"\left|{0}\right|", ATOM, LOOSE),
    "power": ("{0}^{1}", "{{{0}}}^{{{1}}}", POWER, ATOM),
    **{
        sign: (f"[{{0}} {sign} {{1}}]", f"[{{0}} {command} {{1}}]", ATOM, SUM)
        for sign, command in zip("<>=≤≥≠", ["<", ">", "=", r"\le", r"\ge", r"\ne"], strict=True)
    },
}  # fmt: skip
LOSSES = ("mse", "bce", "bce_with_logits", "cross_entropy")


def delta_name(name: str) -> str | None:
    """The gradient of a tensor called z, z1 or z₁ is δ, δ1 or δ₁."""
    return "δ" + name[1:] if re.fullmatch("[zZ][0-9₀-₉]*", name) else None


class Printer:
    def __init__(self, latex: bool = False, most_terms: int = 10**9) -> None:
        self.latex, self.most_terms = latex, most_terms
        self.minus = "-" if latex else "−"

    def __call__(self, item: Expression, least: int = LOOSE) -> str:
        return self._held(*self._text(item), least)

    def _text(self, item: Expression) -> tuple[str, int]:
        """The text, and how tightly it holds together."""
        return getattr(self, f"_{type(item).__name__.lower()}")(item)

    def _held(self, text: str, own: int, least: int) -> str:
        return text if own >= least else rf"\left({text}\right)" if self.latex else f"({text})"

    def name(self, name: str) -> str:
        if not self.latex:
            return name
        if match := LETTER.fullmatch(name):
            digits = unicodedata.normalize("NFKC", match[2])
            return _latex_letter(match[1]) + (f"_{{{digits}}}" if digits else "")
        escaped = (f"${_latex_letter(c)}$" if c in GREEK else LATEX_ESCAPES.get(c, c) for c in name)
        return r"\text{" + "".join(c if c.isprintable() else " " for c in escaped) + "}"

    def _symbol(self, item: Symbol) -> tuple[str, int]:
        if item.of is None or (delta := delta_name(item.name)):
            return self.name(item.name if item.of is None else delta), ATOM  # type: ignore[arg-type]
        if self.latex:
            return (
                rf"\frac{{\partial {self.name(item.of)}}}{{\partial {self.name(item.name)}}}",
                TIGHT,
            )
        return f"∂{item.of}/∂{item.name}", PRODUCT

    def _sum(self, item: Sum) -> tuple[str, int]:
        pieces = [
            f" {self.minus if term.coefficient < 0 else '+'} "
            + self(Product(abs(term.coefficient), term.powers), SUM + (term.coefficient < 0))
            for term in item.terms
        ]
        if len(pieces) > self.most_terms:
            pieces[2:-1] = [" + …"]
        return self.minus * (item.terms[0].coefficient < 0) + "".join(pieces)[3:], SUM

    def _product(self, item: Product) -> tuple[str, int]:
        size = abs(item.coefficient)
        top, bottom = (
            size.as_integer_ratio()
            if isinstance(size, Fraction) and size.denominator < 1e7
            else (float(size), 1)
        )
        above = [(base, exponent) for base, exponent in item.powers if exponent > 0]
        below = [(base, -exponent) for base, exponent in item.powers if exponent < 0]
        text, own = self._factors(top, above)
        if below or bottom != 1:
            divisor = self._factors(bottom, below)
            if self.latex:
                text, own = rf"\frac{{{text}}}{{{divisor[0]}}}", TIGHT
            else:
                text = self._held(text, own, ATOM if "∂" in text else PRODUCT)
                text, own = f"{text}/{self._held(*divisor, POWER)}", PRODUCT
        if item.coefficient < 0:
            return self.minus + self._held(text, own, PRODUCT), SUM
        return text, own

    def _factors(self, number: Any, powers: list[Any]) -> tuple[str, int]:
        """`number` times the factors, scalars first."""
        digits = self._digits(number)
        if not powers:
            return digits, TIGHT if "e" in digits or "^" in digits else ATOM
        if number == 1 and len(powers) == 1:
            base, exponent = powers[0]
            return (
                self._text(base)
                if exponent == 1
                else (self._raised(self(base, ATOM), exponent), POWER)
            )
        powers = sorted(powers, key=lambda pair: bool(pair[0].shape))
        texts = [self(b, PRODUCT) if e == 1 else self._raised(self(b, ATOM), e) for b, e in powers]
        dot = r" \cdot " if self.latex else " · " if any("∂" in text for text in texts) else "·"
        entrywise = r" \odot " if self.latex else " ⊙ "
        text = texts[0]
        for (before, _), following in zip(powers, texts[1:], strict=False):
            text += (entrywise if before.shape else dot) + following
        if number != 1:
            is_simple = not text.startswith(r"\frac") if self.latex else _starts_simply(text)
            text = digits + (r"\," * self.latex if is_simple and "e" not in digits else dot) + text
        return text, PRODUCT

    def _digits(self, number: Any) -> str:
        digits = str(number) if isinstance(number, int) else f"{number:.4g}"
        if self.latex:
            digits = re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", digits)
        return digits.replace("inf", r"\infty" if self.latex else "∞")

    def _raised(self, text: str, exponent: Any) -> str:
        return (
            f"{{{text}}}^{{{exponent}}}"
            if self.latex
            else text + str(exponent).translate(SUPERSCRIPTS)
        )

    def _transposed(self, item: Expression) -> str:
        return f"{{{self(item, ATOM)}}}^\\top" if self.latex else self(item, ATOM) + "ᵀ"

    def _call(self, item: Call) -> tuple[str, int]:
        name, args, details = (
            None if isinstance(item.name, UsersName) else item.name,
            item.args,
            item.details,
        )
        if name in FORMS:
            *templates, own, least = FORMS[name]
            text = templates[self.latex].format(*(self(arg, least) for arg in args))
            is_summed = name in LOSSES and details[-1] == "1" and max(args[0].shape, default=1) > 1
            return (
                r"\sum " if self.latex else "Σ "
            ) * is_summed + text, PRODUCT if is_summed else own
        if name == "transpose" and not details:
            return self._transposed(args[0]), POWER
        if name in ("matmul", "outer"):
            left, right = self(args[0], TIGHT), self(args[1], TIGHT)
            right = self._transposed(args[1]) if name == "outer" else right
            if name == "matmul" and len(args[0].shape) == 1:
                left = self._transposed(args[0]) if len(args[1].shape) == 1 else left
            gap = (
                r"\,"
                if self.latex
                else ""
                if _starts_simply(left) and _starts_simply(right)
                else " "
            )
            return left + gap + right, TIGHT
        if name == "sum":
            return self._total(args[0], details[0])
        if name == "getitem":
            return f"{self(args[0], ATOM)}[{self.name(details[0])}]", ATOM
        inside = ", ".join([*map(self, args), *map(self.name, details)])
        return f"{self.name(item.name)}({inside})", ATOM

    def _total(self, item: Expression, over: str) -> tuple[str, int]:
        powers = as_product(item).powers
        if not over and [exponent for _, exponent in powers] == [2]:
            inner = self(powers[0][0])
            return self._raised(rf"\lVert {inner} \rVert" if self.latex else f"‖{inner}‖", 2), POWER
        if self.latex:
            return rf"\sum{f'_{{{self.name(over)}}}' if over else ''} {self(item, TIGHT)}", SUM
        if over:
            return f"Σ {self(item, PRODUCT)} over {over}", LOOSE
        return (
            (f"Σ {self(item)}", PRODUCT)
            if isinstance(item, Symbol) and not item.of
            else (f"Σ({self(item)})", TIGHT)
        )


def _starts_simply(text: str) -> bool:
    """Whether the text can follow a factor directly: not a digit, a word or a derivative."""
    return not re.match(r"[0-9∂Σ]|\w[A-Za-z_\u4e00-\u9fff]", text)


def _latex_letter(letter: str) -> str:
    if letter not in GREEK:
        return letter
    _, case, _, name = unicodedata.name(letter).replace("LAMDA", "LAMBDA").split()
    return "\\" + (name.title() if case == "CAPITAL" else name.lower())
