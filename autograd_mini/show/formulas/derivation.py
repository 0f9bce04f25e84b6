"""`derive`: the forward and the backward pass, as a textbook would write them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...core.tensor import Tensor, wrap
from . import latex
from .algebra import Expression, Symbol, evaluate
from .graph import Vertex
from .printing import Printer
from .rules import Formulas


class Derivation:
    """`str()` gives Unicode text, and `.latex` an `align*` block, which needs amsmath."""

    def __init__(self, formulas: Formulas) -> None:
        self._formulas = formulas
        self._targets = [
            t for t in formulas.shown[::-1] if t.requires_grad and t is not formulas.root
        ]
        self.forward = [(formulas.symbol(t), formulas.formula(t)) for t in formulas.shown if t.op]
        self.backward = [(formulas.gradient_symbol(t), formulas.gradient(t)) for t in self._targets]

    def _passes(self, printer: Printer) -> dict[str, list[tuple[str, str]]]:
        def printed(lines: list[tuple[Symbol, Expression]]) -> list[tuple[str, str]]:
            return [(printer(left), printer(right)) for left, right in lines]

        leaves = [tensor for tensor in self._formulas.shown if not tensor.op and not tensor.name]
        unnamed = [(self._formulas.symbol(t), "an input") for t in leaves]
        unnamed += [
            (symbol, "a mask" if value.dtype.kind == "b" else "a constant")
            for symbol, value in self._formulas.constants.items()
        ]
        given = [(printer(s), printer.name(f"{role} of shape {s.shape}")) for s, role in unnamed]
        has_delta = any(symbol.alias for symbol, _ in self.backward)
        backward = "Backward" + f", with δ = ∂{self._formulas.cost_name}/∂z" * has_delta
        passes = {
            "Given": given,
            "Forward": printed(self.forward),
            backward: printed(self.backward),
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
        for title, lines in self._passes(Printer(is_latex=True)).items():
            rows += [
                "&" + latex.name(title).replace("text", "textbf", 1),
                *(f"{left} &= {right}" for left, right in lines),
            ]
        return "\\begin{align*}\n" + " \\\\\n".join(rows) + "\n\\end{align*}"

    def _repr_latex_(self) -> str:
        return self.latex

    @np.errstate(all="ignore")
    def evaluate(self) -> Mapping[Tensor, np.ndarray]:
        """Each tensor's gradient, computed from the expressions behind the printed formulas."""
        known: dict[Symbol, Any] = {}
        for symbol, expression in self.backward:
            value = evaluate(
                expression, lambda s: known[s] if s in known else self._formulas.value_of(s)
            )
            known[symbol] = np.broadcast_to(value, symbol.shape)
        return _ByTensor(dict(zip(self._targets, known.values(), strict=True)))


class _ByTensor(Mapping[Tensor, np.ndarray]):
    """A graph holds Nodes, so any Tensor with the right Node is a key."""

    def __init__(self, gradients: dict[Vertex, np.ndarray]) -> None:
        self._entries = {vertex.node: (vertex, g) for vertex, g in gradients.items()}

    def __getitem__(self, tensor: Tensor) -> np.ndarray:
        return self._entries[tensor.node][1]

    def __iter__(self) -> Iterator[Tensor]:
        return (wrap(vertex.value, node) for node, (vertex, _) in self._entries.items())

    def __len__(self) -> int:
        return len(self._entries)


def derive(tensor: Tensor, every_op: bool = False) -> Derivation:
    """The formulas of the graph that made `tensor`. `every_op` keeps unnamed steps apart."""
    formulas = Formulas(tensor, every_op)
    if tensor.node.op is None:
        raise ValueError(f"{tensor._describe()} records no steps: give an input requires_grad=True")
    return Derivation(formulas)
