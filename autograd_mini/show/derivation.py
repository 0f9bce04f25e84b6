"""`derive`: the forward and the backward pass, as a textbook would write them."""

from typing import Any

import numpy as np

from ..tensor import Tensor
from .algebra import Expression, Symbol, evaluate
from .outline import Outline
from .printing import Printer


class Derivation:
    """`str()` gives Unicode text, and `.latex` an `align*` block, which needs amsmath."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._targets = [
            t for t in outline.shown[::-1] if t.requires_grad and t is not outline.root
        ]
        self.forward = [(outline.symbol(t), outline.formula(t)) for t in outline.shown if t._step]
        self.backward = [(outline.gradient_symbol(t), outline.gradient(t)) for t in self._targets]

    def _passes(self, printer: Printer) -> dict[str, list[tuple[str, str]]]:
        def printed(lines: list[tuple[Symbol, Expression]]) -> list[tuple[str, str]]:
            return [(printer(left), printer(right)) for left, right in lines]

        leaves = [tensor for tensor in self._outline.shown if not tensor._step and not tensor.name]
        unnamed = [(self._outline.symbol(t), "an input") for t in leaves]
        unnamed += [(symbol, "a constant") for symbol in self._outline.constants]
        given = [(printer(s), printer.name(f"{role} of shape {s.shape}")) for s, role in unnamed]
        passes = {
            "Given": given,
            "Forward": printed(self.forward),
            "Backward": printed(self.backward),
        }
        return {title: lines for title, lines in passes.items() if lines}

    def __repr__(self) -> str:
        return "\n\n".join(
            "\n".join([title, *(f"  {left} = {right}" for left, right in lines)])
            for title, lines in self._passes(Printer()).items()
        )

    @property
    def latex(self) -> str:
        rows = []
        for title, lines in self._passes(Printer(latex=True)).items():
            rows += [rf"&\textbf{{{title}}}", *(f"{left} &= {right}" for left, right in lines)]
        return "\\begin{align*}\n" + " \\\\\n".join(rows) + "\n\\end{align*}"

    def _repr_latex_(self) -> str:
        return self.latex

    @np.errstate(all="ignore")
    def evaluate(self) -> dict[Tensor, np.ndarray]:
        """Each tensor's gradient, computed from the expressions behind the printed formulas."""
        known: dict[Symbol, Any] = {}
        for symbol, expression in self.backward:
            value = evaluate(
                expression, lambda s: known[s] if s in known else self._outline.value_of(s)
            )
            known[symbol] = np.broadcast_to(value, symbol.shape)
        return dict(zip(self._targets, known.values(), strict=True))


def derive(tensor: Tensor, every_op: bool = False) -> Derivation:
    """The formulas of the graph that made `tensor`. `every_op` keeps unnamed steps apart."""
    outline = Outline(tensor, every_op)
    if tensor._step is None:
        raise ValueError(f"{tensor._describe()} records no steps: give an input requires_grad=True")
    return Derivation(outline)
