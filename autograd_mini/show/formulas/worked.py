"""One step as on a blackboard: the chain rule, the formula, its numbers and the result."""

import copy
import itertools
import math
import re
from collections.abc import Callable, Iterator

import numpy as np

from . import latex
from .algebra import Expression, Symbol, add, evaluate, multiply, parts_of
from .graph import Vertex
from .printing import MATRIX, Printer
from .rules import Formulas

MOST_ENTRIES, LONGEST_SIDE = 16, 6  # of a matrix that is written out
LINE_WIDTH = 96


def step_mark(formulas: Formulas, vertex: Vertex) -> str:
    """Common fonts have circled numbers up to ten."""
    number = formulas.backward[vertex]
    return chr(ord("①") + number - 1) if len(formulas.backward) <= 10 else f"{number}:"


def worked(formulas: Formulas, vertex: Vertex, is_backward: bool, text: Printer) -> list[str]:
    """The sides of the equation, in two runs: those in symbols, and those in numbers."""
    symbol = formulas.gradient_symbol(vertex) if is_backward else formulas.symbol(vertex)
    result = _value(formulas, symbol)
    results = written_out(formulas, symbol, text)
    is_abridged = text.most_terms < math.inf
    formula = formulas.gradient(vertex, is_abridged) if is_backward else formulas.formula(vertex)
    chain = _chain_rule(formulas, vertex) if is_backward else []
    in_symbols = [text(side) for side in (symbol, *chain, formula)]
    in_numbers = dict.fromkeys([_with_numbers(formulas, formula, result, text), *results])
    new = [side for side in in_numbers if side != in_symbols[-1]]
    return [" = ".join(in_symbols), *[" = ".join(new)] * bool(new)]


def written_out(formulas: Formulas, symbol: Symbol, text: Printer) -> list[str]:
    """The symbol's numbers, if they are few."""
    value = _value(formulas, symbol)
    return [text.numbers(value)[0]] if _is_small(value) else []


def _chain_rule(formulas: Formulas, vertex: Vertex) -> list[Expression]:
    """∂J/∂z · ∂z/∂w, summed over the users. Among arrays those factors would be Jacobians."""
    users, names = formulas.users[vertex], formulas.names
    if not all(user.size == vertex.size == 1 and user in formulas.backward for user in users):
        return []
    outer = [Symbol(names[user], None, (), formulas.cost_name) for user in users]
    inner = [Symbol(names[vertex], None, (), names[user]) for user in users]
    return [add(*map(multiply, outer, inner))]


@np.errstate(all="ignore")
def _with_numbers(
    formulas: Formulas, formula: Expression, result: np.ndarray, text: Printer
) -> str:
    """With more than four digits where a difference needs them, as 1 − 0.99998 does."""
    values = {symbol: _value(formulas, symbol) for symbol in _symbols(formula)}
    text = copy.copy(text)
    text.values = {symbol: value for symbol, value in values.items() if _is_small(value)}
    for digits in range(4, 18) if text.values and _is_small(result) else ():
        rounding = np.vectorize(lambda x, digits=digits: float(f"{x:.{digits}g}"))
        rounded = values | {s: rounding(v) for s, v in text.values.items() if v.dtype.kind == "f"}
        try:
            error = np.abs(evaluate(formula, rounded.__getitem__) - result)
        except ValueError:  # rounding has left the function's domain
            continue
        if np.all(error <= 1e-3 * np.abs(result) + 1e-6 * np.abs(result).max()):
            text.digits = digits
            break
    return text(formula)


def _value(formulas: Formulas, symbol: Symbol) -> np.ndarray:
    if not symbol.of:
        return np.asarray(formulas.value_of(symbol))
    return np.asarray(formulas.gradients.get(formulas.vertex_of(symbol), 0), float)


def _symbols(item: Expression) -> Iterator[Symbol]:
    if isinstance(item, Symbol):
        yield item
    for part in parts_of(item):
        yield from _symbols(part)


def _is_small(value: np.ndarray) -> bool:
    is_flat = value.ndim <= 2 and max(value.shape, default=1) <= LONGEST_SIDE
    return is_flat and 0 < value.size <= MOST_ENTRIES


def as_text(runs: list[str]) -> list[str]:
    """The rows of an equation in a font of fixed width."""
    whole = _stacked(" = ".join(runs))
    if len(whole[0]) <= LINE_WIDTH and (len(whole) == 1 or " = " not in runs[0]):
        return whole
    margin = " " * min(len(runs[0].partition(" = ")[0]), 16)
    rows: list[str] = []
    for run in (runs[0], *(f" = {run}" for run in runs[1:])):
        pieces = re.split("(?= [=+−⊙] )", run)
        for line in _wrapped(pieces, LINE_WIDTH - len(margin), lambda text: len(_stacked(text)[0])):
            indent = margin + "  " * (line[1:2] != "=") if rows else ""
            block = _stacked(indent + line)
            if block[1:] and rows and "⎣" in rows[-1]:
                rows.append("")  # or two matrices would run into one
            rows += block
    return rows


def as_latex(runs: list[str]) -> list[str]:
    """The rows of an equation in `align*`."""
    whole = " = ".join(runs)
    room = latex.LINE_WIDTH - 8
    runs = [whole] if latex.width(whole) <= room else [runs[0], *(f" = {r}" for r in runs[1:])]
    left, *pieces = latex.pieces(runs[0])
    lines = _wrapped(pieces, room, latex.width)
    lines += [line for run in runs[1:] for line in _wrapped(latex.pieces(run), room, latex.width)]
    rows = ["&" + (line[1:] if line[1] == "=" else r"\quad{}" + line) for line in lines]
    return [f"{left} {rows[0]}", *rows[1:]]


def _wrapped(pieces: list[str], room: int, width: Callable[[str], int]) -> list[str]:
    lines: list[str] = []
    for piece in filter(None, pieces):
        if lines and width(lines[-1] + piece) <= room:
            lines[-1] += piece
        else:
            lines.append(piece)
    return lines


def _stacked(line: str) -> list[str]:
    """A line with its matrices spread over several rows, and the rest on the middle one."""
    parts = re.split(MATRIX % "(.*?)", line)
    blocks = [_matrix_rows(part) if k % 2 else [part] for k, part in enumerate(parts)]
    height = max(map(len, blocks))
    columns = []
    for block in blocks:
        above, blank = (height - 1) // 2 - (len(block) - 1) // 2, " " * len(block[0])
        columns.append([blank] * above + block + [blank] * (height - above - len(block)))
    return list(map("".join, zip(*columns, strict=True)))


def _matrix_rows(entries: str) -> list[str]:
    grid = [row.split(",") for row in entries.split(";")]
    columns = []
    for column in zip(*grid, strict=True):
        sign = any(entry.startswith("−") for entry in column)
        signed = [" " * (sign and not entry.startswith("−")) + entry for entry in column]
        columns.append([entry.ljust(max(map(len, signed))) for entry in signed])
    brackets = ["⎡⎤", *itertools.repeat("⎢⎥", len(grid) - 2), "⎣⎦"] if grid[1:] else ["[]"]
    rows = map("  ".join, zip(*columns, strict=True))
    return [f"{ends[0]}{row}{ends[1]}" for ends, row in zip(brackets, rows, strict=True)]
