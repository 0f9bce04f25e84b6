"""The small changes to an expression that undo the usual slips, smallest first."""

import ast
import copy
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

SWAPS: dict[type, list[type]] = {
    ast.Add: [ast.Sub, ast.Mult], ast.Sub: [ast.Add, ast.Mult], ast.Div: [ast.Mult],
    ast.Mult: [ast.Div, ast.MatMult, ast.Add, ast.Sub], ast.MatMult: [ast.Mult],
    ast.Pow: [ast.Mult],
}  # fmt: skip
COMPARISONS = [ast.Gt, ast.LtE, ast.Lt, ast.GtE, ast.Eq, ast.NotEq]
OTHER_FUNCTIONS = {
    "sum": ["mean"], "mean": ["sum"], "dot": ["multiply", "outer"], "multiply": ["dot"],
    "outer": ["dot"], "maximum": ["minimum"], "minimum": ["maximum"], "exp": ["log"],
    "sin": ["cos"], "cos": ["sin"], "abs": ["sign"], "add": ["subtract"], "subtract": ["add"],
}  # fmt: skip
POINTLESS = re.compile(r"[*/] \(1\)|\(1\) \* |[+-] \(0\)")  # the term is dropped instead
HOLE = re.compile(r"\b_\b")
SLOPES = ["{0} * (1 - {0})", "1 - {0} ** 2", "{0} > 0"]
SUMS = ["axis=1, keepdims=True", "axis=0, keepdims=True", "axis=0", "axis=1", ""]


@dataclass
class Vocabulary:
    """What is in scope at an expression, spelled as the user would."""

    values: list[str] = field(default_factory=list)  # that the round computed or read
    forward: list[str] = field(default_factory=list)  # those of the forward pass
    backward: list[str] = field(default_factory=list)
    weights: list[str] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)  # such as `m`, `lam` or `len(X)`
    slopes: list[str] = field(
        default_factory=list
    )  # calls of functions with one argument, as "sigmoid_prime({0})"
    constants: list[str] = field(default_factory=list)  # those of the forward pass first
    undoing: list[tuple[str, str]] = field(
        default_factory=list
    )  # a parameter that has been updated already, and its old value


def edits(expression: ast.expr, words: Vocabulary, size: int, role: str = "whole") -> Iterator[str]:
    """The edits of one size: 0 changes a symbol, 1 a name, 2 adds a factor, and 3 a term.

    They have brackets to spare, which `tidy` takes out.
    """
    changes = (_symbols, _names, _factors, _terms)[size]
    for part, part_role in _parts(expression, role):
        before, _, after = ast.unparse(_replaced(expression, part, ast.Name("§"))).partition("§")
        old = ast.unparse(part)
        for new in changes(part, part_role, words):
            text = HOLE.sub(lambda _: f"({old})", new) if isinstance(new, str) else ast.unparse(new)  # noqa: B023
            whole = before + (text if isinstance(part, ast.Slice) else f"({text})") + after
            if not POINTLESS.search(whole):
                yield whole


def tidy(text: str) -> str:
    return ast.unparse(ast.parse(text, mode="eval"))


def _parts(node: ast.AST, role: str = "whole") -> Iterator[tuple[ast.expr, str]]:
    """The parts of an expression, each as "whole", "value", "index" or "callee"."""
    if isinstance(node, ast.expr):
        yield node, role
    for name, child in ast.iter_fields(node):
        inner = "value" if role == "whole" else role
        if name == "slice" or isinstance(node, ast.keyword) or getattr(node, "attr", "") == "shape":
            inner = "index"
        if name == "func":
            inner = "callee"
        elif role == "callee" or (name == "value" and isinstance(node, ast.Subscript)):
            inner = "value" if role != "index" else role
        for member in child if isinstance(child, list) else [child]:
            if isinstance(member, ast.AST) and not (
                isinstance(member, ast.Name) and member.id in ("np", "numpy", "math", "self")
            ):
                yield from _parts(member, inner)


def _symbols(node: ast.expr, role: str, words: Vocabulary) -> Iterator[str | ast.expr]:
    """In a text, `_` stands for the part itself."""
    if role == "callee":
        if isinstance(node, ast.Attribute):
            yield from (_with(node, attr=name) for name in OTHER_FUNCTIONS.get(node.attr, ()))
        return
    yield from (old for new, old in words.undoing if new == ast.unparse(node))
    if isinstance(node, ast.Attribute) and node.attr == "T":
        yield node.value
    elif isinstance(node, ast.UnaryOp):
        yield node.operand
    elif isinstance(node, ast.Compare):
        yield from (_with(node, ops=[op()]) for op in COMPARISONS)
    elif isinstance(node, ast.Constant):
        yield from _other_constants(node.value, role)
    elif isinstance(node, ast.IfExp):
        yield _with(node, body=node.orelse, orelse=node.body)
    elif isinstance(node, ast.Slice):
        yield from ("1:", ":-1", ":")
    elif isinstance(node, ast.BinOp):
        if not isinstance(node.op, ast.Add):
            yield _with(node, left=node.right, right=node.left)
        yield from (_with(node, op=op()) for op in SWAPS.get(type(node.op), ()))
        yield from (node.left, node.right)
    elif isinstance(node, ast.Call):
        yield from _other_calls(node)
    if role == "index" and isinstance(node, ast.Name | ast.BinOp | ast.UnaryOp):
        yield from ("_ - 1", "_ + 1")
    elif role != "index" and not isinstance(node, ast.Constant | ast.Tuple | ast.Slice):
        yield from ("_.T", "-_") if role == "whole" else ("_.T",)


def _other_constants(value: object, role: str) -> Iterator[str]:
    if isinstance(value, bool):
        yield repr(not value)
    elif isinstance(value, int | float):
        others = [value - 1, value + 1, 0, 1] + (
            [] if role == "index" else [2, 0.5, -value, value / 2, value * 2]
        )
        yield from map(repr, dict.fromkeys(others))


def _other_calls(call: ast.Call) -> Iterator[ast.expr]:
    if len(call.args) > 1:
        yield _with(call, args=[call.args[1], call.args[0], *call.args[2:]])
    if isinstance(call.func, ast.Attribute):
        yield call.func.value
        if len(call.args) == 1:
            yield _with(call, func=_with(call.func, value=call.args[0]), args=[call.func.value])
        if call.func.attr in ("sum", "mean"):
            for text in SUMS:
                keywords = ast.parse(f"f({text})", mode="eval").body.keywords  # type: ignore[attr-defined]
                is_method = ast.unparse(call.func.value) not in ("np", "numpy")
                yield _with(call, args=call.args[: not is_method], keywords=keywords)
    yield from call.args[:1]


def _names(node: ast.expr, role: str, words: Vocabulary) -> Iterator[str | ast.expr]:
    text = ast.unparse(node)
    if role == "index":
        yield from (
            name for name in words.numbers if isinstance(node, ast.Name) and name.isidentifier()
        )
    elif role != "callee" and isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        is_number = text in words.numbers or "shape" in text
        names = [*words.numbers, *words.values] if is_number else [*words.values, *words.numbers]
        yield from sorted(dict.fromkeys(names), key=lambda name: -_shared(name, text))
    elif isinstance(node, ast.Constant):
        yield from (*words.constants, *words.numbers)
    elif isinstance(node, ast.Call) and len(node.args) == 1:
        yield from (slope.format(ast.unparse(node.args[0])) for slope in words.slopes)
        if text.startswith("len("):
            yield from words.numbers
    if role == "whole":
        yield from (f"_.sum({text})" for text in SUMS)


def _factors(node: ast.expr, role: str, words: Vocabulary) -> Iterator[str]:
    if role not in ("whole", "value") or isinstance(node, ast.Tuple | ast.Slice | ast.Starred):
        return
    yield from ("2 * _", "_ / 2", "-_", "_ ** 2", "1 - _")
    yield from (text for number in words.numbers for text in (f"_ / {number}", f"{number} * _"))
    yield from (f"_ * {value}" for value in words.values)
    yield from (f"{number} * _" for number in words.constants if "." in number)
    yield "_ * (1 - _)"
    if ast.unparse(node) in words.weights:
        yield from (f"{a} / {b} * _" for a, b in itertools.permutations(words.numbers, 2))
    if role == "whole" or isinstance(node, ast.Call | ast.Name):
        for value in words.forward:
            yield from (f"_ * ({slope.format(value)})" for slope in [*words.slopes, *SLOPES])


def _terms(node: ast.expr, role: str, words: Vocabulary) -> Iterator[str]:
    if role not in ("whole", "value") or isinstance(node, ast.Tuple | ast.Slice | ast.Starred):
        return
    # The wrong slope, or the right one at the wrong value
    for value in words.forward:
        yield from (slope.format(value) for slope in [*words.slopes, *SLOPES, "1 - {0}"])
    if isinstance(node, ast.BinOp) and isinstance(getattr(node.left, "op", None), ast.Mult):
        first = ast.unparse(node.left.left)  # type: ignore[attr-defined]
        yield from (f"({first}) * ({s.format(value)})" for value in words.forward for s in SLOPES)
    for value in words.values:
        yield from (f"_ + {value}", f"_ - {value}", f"{value} - _")
    if role == "whole":
        yield from (f"_ * (1 - {value})" for value in words.forward)
        for weight in words.weights:
            yield from (f"{weight}.T @ _", f"_ @ {weight}.T")
            for number in words.numbers:
                yield from (f"_ + {number} * {weight}", f"_ + 2 * {number} * {weight}")
                yield from (f"_ + {number} / {count} * {weight}" for count in words.numbers)
        for weight, value in itertools.product(words.weights, words.backward):
            for term in (f"{weight}.T @ {value}", f"{value} @ {weight}.T"):
                yield from (f"{term} + _", f"({term}) * _")


def _shared(a: str, b: str) -> int:
    return len(set(re.findall(r"[a-zA-Z]+|\d+", a)) & set(re.findall(r"[a-zA-Z]+|\d+", b)))


def _with(node: ast.expr, **fields: object) -> ast.expr:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _replaced(tree: ast.expr, old: ast.AST, new: ast.expr) -> ast.expr:
    """A copy of `tree` with `new` in the place of the node `old`."""

    def copied(node: object) -> object:
        if node is old:
            return new
        if isinstance(node, list):
            return list(map(copied, node))
        if (
            isinstance(node, ast.AST)
            and node._fields
            and not isinstance(node, ast.Name | ast.Constant)
        ):
            return _with(node, **{k: copied(v) for k, v in ast.iter_fields(node)})  # type: ignore[arg-type]
        return node

    return copied(tree)  # type: ignore[return-value]
