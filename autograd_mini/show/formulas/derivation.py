"""`derive`: the forward and the backward pass, as a textbook would write them."""

from collections.abc import Iterator, Mapping

import numpy as np

from ...core.tensor import Tensor, wrap
from . import latex
from .algebra import evaluate
from .graph import Vertex, seed_of
from .names import Argnums, Function, result_and_names
from .printing import Printer
from .rules import Formulas
from .worked import as_latex, as_text, step_mark, worked, written_out

Equation = tuple[str, list[str]]  # a step's mark, and its sides as `worked` gives them


def derive(
    tensor: Tensor | Function,
    *args: object,
    names: Mapping[str, object] | None = None,
    argnums: Argnums = None,
    numbers: bool = False,
    every_op: bool = False,
) -> "Derivation":
    """The formulas of the graph that made `tensor`, or of a NumPy function: `derive(f, *args)`.

    A function's variables name its steps; for a tensor, pass `names=locals()`. `argnums` picks the
    arguments that get a gradient, by default all floats. `numbers` puts the values into each
    formula. `every_op` keeps unnamed steps apart.
    """
    if isinstance(tensor, Tensor) and args:
        raise TypeError("derive takes arguments after a function, but not after a Tensor")
    result, found = result_and_names(tensor, args, argnums, names)
    if result.node.op is None:
        raise ValueError(f"{result._describe()} records no steps: give an input requires_grad=True")
    return Derivation(Formulas(result, found, every_op), numbers)


class Derivation:
    """`str()` gives Unicode text, and `.latex` an `align*` block, which needs amsmath."""

    def __init__(self, formulas: Formulas, has_numbers: bool) -> None:
        self._formulas, self._has_numbers = formulas, has_numbers
        self.forward = [(formulas.symbol(v), formulas.formula(v)) for v in formulas.shown if v.op]
        self.backward = [
            (formulas.gradient_symbol(v), formulas.gradient(v)) for v in formulas.backward
        ]

    def _passes(self, is_latex: bool) -> dict[str, list[Equation]]:
        formulas = self._formulas
        text = Printer(formulas.names.values(), is_latex)
        if self._has_numbers:
            forward = [("", worked(formulas, v, False, text)) for v in formulas.shown if v.op]
            backward = [
                (step_mark(formulas, v), worked(formulas, v, True, text)) for v in formulas.backward
            ]
        else:
            forward, backward = (
                [("", [f"{text(left)} = {text(right)}"]) for left, right in lines]
                for lines in (self.forward, self.backward)
            )
        has_delta = any(symbol.alias for symbol, _ in self.backward)
        title = "Backward" + f", with δ = ∂{formulas.cost_name}/∂z" * has_delta
        passes = {"Given": list(self._given(text)), "Forward": forward, title: backward}
        return {title: lines for title, lines in passes.items() if lines}

    def _given(self, text: Printer) -> Iterator[Equation]:
        """The symbols that the user has not named, and with numbers all inputs."""
        formulas = self._formulas
        leaves = [v for v in formulas.shown if not v.op and (self._has_numbers or not v.name)]
        roles = {formulas.symbol(v): "an input" for v in leaves}
        for symbol, value in formulas.constants.items():
            role = "a mask" if value.dtype.kind == "b" else "a constant"
            roles[symbol] = "the targets," if symbol in formulas.labels else role
        if self._has_numbers and formulas.root.size != 1:
            roles[formulas.gradient_symbol(formulas.root)] = "the gradient that flows in,"
        for symbol, role in roles.items():
            numbers = written_out(formulas, symbol, text) if self._has_numbers else []
            yield "", [text(symbol), *(numbers or [text.name(f"{role} of shape {symbol.shape}")])]

    def __repr__(self) -> str:
        paragraphs = []
        for title, equations in self._passes(is_latex=False).items():
            rows, indent = [title], max(len(mark) + 1 if mark else 0 for mark, _ in equations)
            for mark, runs in equations:
                block = as_text(runs) if self._has_numbers else [" = ".join(runs)]
                if block[1:] and "⎡" in block[0] and "⎣" in rows[-1]:
                    rows.append("")
                marks = [mark, *[""] * (len(block) - 1)]
                rows += [
                    f"  {m:{indent or ''}}{row}".rstrip()
                    for m, row in zip(marks, block, strict=True)
                ]
            paragraphs.append("\n".join(rows))
        return "\n\n".join(paragraphs)

    @property
    def latex(self) -> str:
        rows = []
        for title, equations in self._passes(is_latex=True).items():
            rows.append("&" + latex.name(title).replace("text", "textbf", 1))
            for number, (mark, runs) in enumerate(equations, 1):
                first, *others = as_latex(runs)
                rows += [first + rf" \tag{{{number}}}" * bool(mark), *others]
        return "\\begin{align*}\n" + " \\\\\n".join(rows) + "\n\\end{align*}"

    def _repr_latex_(self) -> str:
        return self.latex

    @np.errstate(all="ignore")
    def evaluate(self) -> Mapping[Tensor, np.ndarray]:
        """Each tensor's gradient, computed from the expressions behind the printed formulas."""
        formulas = self._formulas
        known = {formulas.gradient_symbol(formulas.root): seed_of(formulas.root)}
        for vertex in formulas.differentiated:
            value = evaluate(
                formulas.gradient(vertex),
                lambda s: known[s] if s in known else formulas.value_of(s),
            )
            known[formulas.gradient_symbol(vertex)] = np.broadcast_to(value, vertex.shape)
        return _ByTensor({v: known[formulas.gradient_symbol(v)] for v in formulas.differentiated})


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
