"""The small changes to an expression that undo the usual slips.

Each family yields what may replace one part. In a text, `_` stands for the part itself, and `κ`
for a number that is yet to be found.
"""

import ast
import copy
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from .vocabulary import Vocabulary

SWAPS: dict[type, list[type]] = {
    ast.Add: [ast.Sub, ast.Mult], ast.Sub: [ast.Add, ast.Mult], ast.Div: [ast.Mult],
    ast.Mult: [ast.Div, ast.MatMult, ast.Add, ast.Sub], ast.MatMult: [ast.Mult],
    ast.Pow: [ast.Mult],
}  # fmt: skip
COMPARISONS = [ast.Gt, ast.LtE, ast.Lt, ast.GtE, ast.Eq, ast.NotEq]
OTHER_FUNCTIONS = {
    "sum": ["mean"], "mean": ["sum"], "dot": ["multiply", "outer"], "multiply": ["dot"],
    "outer": ["dot"], "maximum": ["minimum"], "minimum": ["maximum"], "exp": ["log"],
    "sin": ["cos"], "cos": ["sin"], "abs": ["sign"], "sign": ["abs"], "add": ["subtract"],
    "subtract": ["add"], "zeros": ["ones"], "ones": ["zeros"],
}  # fmt: skip
HOLE = re.compile(r"\b_\b")
SLOPES = ["{0} * (1 - {0})", "1 - {0} ** 2", "{0} > 0"]
SUMS = ["axis=1, keepdims=True", "axis=0, keepdims=True", "axis=0", "axis=1", ""]
MODULES = ("np", "numpy", "math")

# What a part is: the whole expression, a factor of a product, any other value, or no value at all.
WHOLE, FACTOR, VALUE, INDEX, CALLEE = "whole", "factor", "value", "index", "callee"

Replacements = Iterator[str | ast.expr]
Family = Callable[[ast.expr, str, Vocabulary], Replacements]


def edits(
    expression: ast.expr, family: Family, words: Vocabulary, role: str = WHOLE
) -> Iterator[str]:
    """`expression` with one part replaced, or each occurrence of one, as z in `z * (1 - z)`.

    The texts have brackets to spare, which `tidy` takes out.
    """
    alike = defaultdict(list)
    for part, part_role in _parts(expression, role):
        alike[ast.unparse(part)].append((part, part_role))
    for old, occurrences in alike.items():
        for chosen in [[one] for one in occurrences] + [occurrences] * (len(occurrences) > 1):
            part, part_role = chosen[0]
            frame = ast.unparse(_with_gaps(expression, [node for node, _ in chosen]))
            for new in family(part, part_role, words):
                text = ast.unparse(new) if isinstance(new, ast.expr) else filled_in(new, old)
                yield frame.replace("§", text if has_slice(part) else f"({text})")


def filled_in(template: str, part: str) -> str:
    return f"({part})".join(HOLE.split(template))


def parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def tidy(text: str) -> str:
    return ast.unparse(parsed(text))


def symbols(node: ast.expr, role: str, words: Vocabulary) -> Replacements:
    """Another operator, function, constant or order; a transpose; or a piece left out."""
    if role == CALLEE:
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
    elif isinstance(node, ast.Subscript) and isinstance(node.value, ast.Subscript):
        yield _with(node, value=_with(node.value, slice=node.slice), slice=node.value.slice)
    elif isinstance(node, ast.Tuple) and role == INDEX:
        yield from (", ".join(map(ast.unparse, order)) for order in _swaps(node.elts))
        if labels := re.fullmatch(r"\(:, ([^:]+)\)", ast.unparse(node)):  # one entry in each row
            yield f"range(len({labels[1]})), {labels[1]}"
    elif isinstance(node, ast.Slice):
        yield from ("1:", ":-1", ":")
    elif isinstance(node, ast.BinOp):
        yield from _other_operations(node)
    elif isinstance(node, ast.Call):
        yield from _other_calls(node)
    if role == INDEX and isinstance(node, ast.Name | ast.BinOp | ast.UnaryOp):
        yield from ("_ - 1", "_ + 1")
    elif role != INDEX and not isinstance(node, ast.Constant | ast.Tuple | ast.Slice):
        yield "_.T"
    if role == WHOLE:
        yield from ("-_", *words.reassigning, *_swapped_indices(node))


def names(node: ast.expr, role: str, words: Vocabulary) -> Replacements:
    """Another variable or function, a function that was left out, or a missing sum."""
    text = ast.unparse(node)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield from map(repr, words.keys)
    elif isinstance(node, ast.JoinedStr):
        yield from (_with(node, values=[ast.Constant(key), *node.values[1:]]) for key in words.keys)
    elif isinstance(node, ast.Slice):
        counts = [name for name, number in words.numbers.items() if number % 1 == 0]
        yield from (form.format(n) for n in counts for form in ("{0}:", ":{0}", "{0}:-{0}"))
    elif role == INDEX:
        yield from words.indices if not isinstance(node, ast.Tuple) else ()
    elif role != CALLEE and isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        is_number = text in words.numbers or "shape" in text
        others = [*words.numbers, *words.values] if is_number else [*words.values, *words.numbers]
        yield from sorted(others, key=lambda name: -_shared(name, text))
        yield from (function.format("_") for function in words.functions)
    elif isinstance(node, ast.Constant):
        yield from words.numbers
    elif isinstance(node, ast.Call) and role != CALLEE:
        if len(node.args) == 1:
            yield from (function.format(ast.unparse(node.args[0])) for function in words.functions)
        yield from words.numbers if text.startswith("len(") else words.values
    if role == WHOLE:
        yield from (f"_.sum({text})" for text in SUMS)


def factors(node: ast.expr, role: str, words: Vocabulary) -> Replacements:
    """A missing or wrong factor: a number, a variable, or the slope of an activation."""
    if not _is_value(node, role):
        return
    if words.is_constant(node):
        yield "κ"
        if role == FACTOR:
            return
    yield from ("1 - _", "_ + 1", "_ - 1", "_ ** 2", "_ * (1 - _)")
    if role != FACTOR:
        yield "κ * _"
        yield from (f"_ * {value}" for value in words.values)
        yield from (f"_ * ({slope})" for slope in _slopes(words))


def terms(node: ast.expr, role: str, words: Vocabulary) -> Replacements:
    """The wrong slope; a missing term or penalty; or a missing step back through the weights."""
    if not _is_value(node, role):
        return
    yield from _slopes(words)
    yield from (f"1 - {value}" for value in words.forward)
    if isinstance(node, ast.BinOp) and isinstance(getattr(node.left, "op", None), ast.Mult):
        first = ast.unparse(node.left.left)  # type: ignore[attr-defined]
        yield from (f"({first}) * ({slope})" for slope in _slopes(words))
    for value in words.values:
        yield from (value, f"-{value}")
        yield from (f"_ + {value}", f"_ - {value}", f"{value} - _", f"_ / {value}")
    for weight in words.weights:
        yield f"{weight}.T"
        yield from (f"{weight}.T @ _", f"_ @ {weight}.T", f"{weight} @ _", f"_ @ {weight}")
        yield from (f"_ + κ * {weight}", f"κ * {weight}") if role != FACTOR else ()
    if role == WHOLE:
        yield from (f"_ + κ * {value}" for value in [*words.backward, *words.forward])
        yield from (f"_ * (1 - {value})" for value in words.forward)
        yield from (f"_ - {label}" for label in words.numbers)
        yield from (f"{value} * ({slope})" for value in words.backward for slope in _slopes(words))
        for weight, value in itertools.product(words.weights, words.backward):
            for term in (f"{weight}.T @ {value}", f"{value} @ {weight}.T", f"{weight} * {value}"):
                yield from (f"{term} + _", f"({term}) * _")


def phrases(node: ast.expr, role: str, words: Vocabulary) -> Replacements:
    """A missing piece that is more than a name: an entry, an error, or part of another line."""
    for phrase in words.phrases if _is_value(node, role) else ():
        yield phrase
        if role != FACTOR:
            yield from (f"_ * ({phrase})", f"_ + ({phrase})", f"_ - ({phrase})")


def formulas(node: ast.expr, role: str, words: Vocabulary) -> Replacements:
    """The whole line anew: one of backpropagation's equations, for a gradient that is right."""
    for delta in words.gradients if role == WHOLE else ():
        yield from (f"{delta}.sum({text})" for text in SUMS)
        for value in words.values:
            yield from (f"{delta} * {value}", f"_ + {delta} * {value}", f"_ + {delta} @ {value}")
            yield from _products(delta, value)
            yield from (f"np.outer({delta}, {value})", f"np.outer({value}, {delta})")
        for weight, slope in itertools.product(words.weights, _slopes(words)):
            yield from (f"({back}) * ({slope})" for back in _products(delta, weight))


def _products(delta: str, other: str) -> Iterator[str]:
    yield from (f"{other}.T @ {delta}", f"{delta} @ {other}.T", f"{delta}.T @ {other}")
    yield from (f"{other} @ {delta}", f"{delta} @ {other}", f"{other} @ {delta}.T")


def _slopes(words: Vocabulary) -> Iterator[str]:
    return (slope.format(value) for slope in [*words.functions, *SLOPES] for value in words.forward)


def has_slice(node: ast.expr) -> bool:
    """Then it cannot stand in round brackets."""
    return any(isinstance(part, ast.Slice) for part in [node, *getattr(node, "elts", ())])


def _is_value(node: ast.expr, role: str) -> bool:
    return role not in (INDEX, CALLEE) and not isinstance(node, ast.Tuple | ast.List | ast.Starred)


def _parts(node: ast.AST, role: str) -> Iterator[tuple[ast.expr, str]]:
    if isinstance(node, ast.Attribute) and ast.unparse(node.value) in MODULES and role != CALLEE:
        return  # such as np.c_, over which a function would loop for ever
    if isinstance(node, ast.expr):
        yield node, role
    if isinstance(node, ast.JoinedStr):  # of its pieces, only those in braces are expressions
        fields = [piece.value for piece in node.values if isinstance(piece, ast.FormattedValue)]
        yield from (part for field in fields for part in _parts(field, INDEX))
        return
    for field, child in ast.iter_fields(node):
        if field == "func":
            inner = CALLEE
        elif role == INDEX or field == "slice" or isinstance(node, ast.keyword):
            inner = INDEX
        else:
            inner = FACTOR if isinstance(getattr(node, "op", None), ast.Mult) else VALUE
        for member in child if isinstance(child, list) else [child]:
            if isinstance(member, ast.AST) and getattr(member, "id", "") not in (*MODULES, "self"):
                yield from _parts(member, inner)


def _other_constants(value: object, role: str) -> Iterator[str]:
    if isinstance(value, bool):
        yield repr(not value)
    elif isinstance(value, int | float):
        others = [value - 1, value + 1, 0, 1, -1]
        others += [] if role == INDEX else [2, -value, 2 * value]
        yield from map(repr, dict.fromkeys(others))


def _other_operations(node: ast.BinOp) -> Replacements:
    if not isinstance(node.op, ast.Add):
        yield _with(node, left=node.right, right=node.left)
    yield from (_with(node, op=op()) for op in SWAPS.get(type(node.op), ()))
    yield from (node.left, node.right)
    if isinstance(node.op, ast.MatMult):
        yield _with(node, left=_transposed(node.right), right=_transposed(node.left))
    if len(product := _factors_of(node)) > 2:  # a slope too many is often two factors
        for first in range(len(product) - 1):
            yield " * ".join(f"({ast.unparse(f)})" for f in product[:first] + product[first + 2 :])


def _swapped_indices(node: ast.expr) -> Iterator[str]:
    """As `delta[i] * x[j]` for `delta[j] * x[i]`."""
    text = ast.unparse(node)
    for a, b in itertools.combinations(dict.fromkeys(re.findall(r"\[([^\W\d]\w*)\]", text)), 2):
        yield f"[{b}]".join(part.replace(f"[{b}]", f"[{a}]") for part in text.split(f"[{a}]"))


def _factors_of(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return _factors_of(node.left) + _factors_of(node.right)
    return [node]


def _other_calls(call: ast.Call) -> Replacements:
    args = call.args
    yield from (_with(call, args=order) for order in _swaps(args))
    if len(args) == 2 and ast.unparse(call.func).endswith(("dot", "matmul")):
        yield _with(call, args=[_transposed(args[1]), _transposed(args[0])])
    if isinstance(call.func, ast.Attribute):
        is_method = ast.unparse(call.func.value) not in MODULES
        if is_method:
            yield call.func.value
        if is_method and len(args) == 1:
            yield _with(call, func=_with(call.func, value=args[0]), args=[call.func.value])
        for text in SUMS if call.func.attr in ("sum", "mean") else ():
            keywords = parsed(f"f({text})").keywords  # type: ignore[attr-defined]
            yield _with(call, args=args[: not is_method], keywords=keywords)
    yield from args[:2]


def _swaps(nodes: list[ast.expr]) -> Iterator[list[ast.expr]]:
    for k in range(len(nodes) - 1):
        yield [*nodes[:k], nodes[k + 1], nodes[k], *nodes[k + 2 :]]


def _transposed(node: ast.expr) -> ast.expr:
    is_transposed = isinstance(node, ast.Attribute) and node.attr == "T"
    return node.value if is_transposed else ast.Attribute(node, "T")  # type: ignore[attr-defined]


def _shared(a: str, b: str) -> int:
    return len(set(re.findall(r"[a-zA-Z]+|\d+", a)) & set(re.findall(r"[a-zA-Z]+|\d+", b)))


def _with(node: ast.expr, **fields: object) -> ast.expr:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _with_gaps(tree: ast.expr, parts: list[ast.expr]) -> ast.expr:
    """A copy of `tree` with the name § in the place of each of the `parts`."""

    def copied(node: object) -> object:
        if node in parts:
            return ast.Name("§")
        if isinstance(node, list):
            return list(map(copied, node))
        if isinstance(node, ast.AST) and node._fields:
            return _with(node, **{k: copied(v) for k, v in ast.iter_fields(node)})  # type: ignore[arg-type]
        return node

    return copied(tree)  # type: ignore[return-value]
