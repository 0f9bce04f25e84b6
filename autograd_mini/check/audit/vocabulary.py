"""What is in scope at an expression, spelled as the user would."""

import ast
import copy
import inspect
import itertools
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ...source import Site, is_users
from .case import Case
from .scopes import Frozen, Visit
from .tape import Step, Value

# Only these and the forward pass's own are called on trial. Any other might, say, write a file.
SLOPE_WORDS = re.compile(r"prime|deriv|grad|back|slope|diff|^d|_d$|_p$|_der", re.IGNORECASE)
PRIVATE = re.compile(r"(?<!\w)_[^\W_]\w*?(?=__\w)")  # Python stores `__slope` as `_Network__slope`
MOST_SPELLINGS, MOST_PHRASES, LONGEST_PHRASE = 2000, 200, 60


@dataclass
class Vocabulary:
    values: list[str] = field(default_factory=list)  # that the round computed or read
    forward: list[str] = field(default_factory=list)  # those of the forward pass
    backward: list[str] = field(default_factory=list)
    gradients: list[str] = field(default_factory=list)  # those that are true, but for a factor
    weights: list[str] = field(default_factory=list)
    numbers: dict[str, float] = field(default_factory=dict)  # such as `m`, `lam` or `X.shape[0]`
    indices: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)  # as the "Z" of `cache["Z"]`
    functions: list[str] = field(default_factory=list)  # as "sigmoid_prime({0})"
    phrases: list[str] = field(default_factory=list)  # as `W[i][j]` or `out - y`
    undoing: list[tuple[str, str]] = field(default_factory=list)  # updated weights, and the old
    reassigning: list[str] = field(default_factory=list)  # edits that turn `=` into `+=`, and back

    def is_constant(self, node: ast.expr) -> bool:
        """Whether it is made of numbers alone, as `lam / (2 * m)` is."""
        if isinstance(node, ast.BinOp | ast.UnaryOp):
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
            return all(map(self.is_constant, parts))
        return isinstance(node, ast.Constant) or ast.unparse(node) in self.numbers


def vocabulary(case: Case, site: Site, visit: Visit, true: Container[Step]) -> Vocabulary:
    round, source, words = case.round, ast.unparse(site.scope), Vocabulary()
    computed = case.forward - round.starts
    inputs = {parent for step in computed for parent in step.parents}
    begun = min(step.number for step in computed or round.starts)
    scopes = {step.site.scope for step in computed if step.site}
    layers = {user.site.scope for step in round.alone for user in step.users if user.site}
    activations = {getattr(scope, "name", "") for scope in scopes - layers}
    used = set(re.findall(r"\w+", source))
    variables = dict(sorted(visit.variables.items(), key=lambda item: item[0] not in used))
    indices = _indices(site.scope, variables)
    words.indices = [text for text, index in indices.items() if isinstance(index, int | str)]
    words.keys = list(dict.fromkeys(re.findall(r"""\[f?['"](\w+)""", site.text)))
    shapes, data, entries, formulas = {}, [], [], []
    for name, item, is_near in itertools.islice(_spellings(variables, indices), MOST_SPELLINGS):
        while isinstance(item, Step) and item.function is copy.copy:  # made for the search alone
            item = item.parents[0]
        number = item.value if isinstance(item, Step) and not item.shape else item
        if isinstance(item, Step) and (
            item in round.live or item in inputs or (item.shape and item.number > begun)
        ):
            for text, shape in [(name, item.shape), *_entries(name, item, indices, visit.result)]:
                if text not in source and not (is_near and text is name):
                    entries.append(text)
                    continue
                shapes[text] = shape
                words.values.append(text)
                words.weights += [text] * (item in round.alone)
                words.forward += [text] * (item in computed and item not in round.alone)
                words.backward += [text] * (item in round.live and item not in case.forward)
                words.gradients += [text] * (item in true)
                data += [text] * (item not in round.live)
            words.undoing += _undoing(case, name, item)
        elif isinstance(item, Step) and item.shape and is_near and name in source:
            shapes[name] = item.shape  # data that a fault may have kept out of the round
            words.values.append(name)
            data.append(name)
        if isinstance(number, int | float | np.number) and not isinstance(number, bool):
            is_live = isinstance(item, Step) and item in round.live
            if is_near and not is_live and len(words.numbers) < 16 and name not in indices:
                words.numbers[name] = float(number)
        elif _arguments(item) == 0 and _is_formula(item):
            formulas.append(f"{name}()")
        elif _arguments(item) == 1 and (
            SLOPE_WORDS.search(name.rpartition(".")[2]) or item.__name__ in activations
        ):
            words.functions.append(name + "({0})")
    flagged = re.findall(r"([\w.]+)\([\w.\[\]-]+, *((?:\w+ ?= ?)?True)\)", source)
    words.functions += [f"{name}({{0}}, {flag})" for name, flag in flagged[:1]]
    words.functions += [
        f"{call}({{0}})" for call in dict.fromkeys(re.findall(r"\w+\.(?:tanh|sign)\b", site.text))
    ]
    for name, shape in shapes.items():
        for axis, length in enumerate(shape):
            if length > 1 and length not in [n for k, n in words.numbers.items() if "shape" in k]:
                words.numbers[f"{name}.shape[{axis}]"] = length
    errors = [f"{a} - {b}" for a in words.forward for b in data if shapes[a] == shapes[b]]
    phrases = [*errors[:20], *formulas[:40], *_expressions(case, site), *entries]
    words.phrases = phrases[:MOST_PHRASES]
    words.reassigning = _reassigning(site)
    return words


def _indices(scope: ast.AST, variables: dict[str, Value]) -> dict[str, Value]:
    """What the code nearby puts between brackets, and its loops' counters; with their values."""
    found = [node.slice for node in ast.walk(scope) if isinstance(node, ast.Subscript)]
    loops = [
        node.target for node in ast.walk(scope) if isinstance(node, ast.For | ast.comprehension)
    ]
    counters = [
        node.id for target in loops for node in ast.walk(target) if isinstance(node, ast.Name)
    ]
    whole = [name for name in counters if type(variables.get(name)) is int]
    space = {name: item for name, item in variables.items() if not isinstance(item, Step)}
    indices = {}
    for text in dict.fromkeys([*map(ast.unparse, found), *whole]):
        text = text[1:-1] if text.startswith("(") and "," in text else text
        if not re.search(r"(?<!str)(?<!len)\(", text):  # no call of the user's
            with suppress(Exception):
                indices[text] = eval(f"__index[{text}]", {**space, "__index": np.s_})
    return indices


def _spellings(
    variables: dict[str, Value], indices: dict[str, Value]
) -> Iterator[tuple[str, Value, bool]]:
    """Variables, then their attributes and items, and so on; and whether each is near at hand."""
    queue = [(name, item, 0.0) for name, item in variables.items()]
    for name, item, distance in queue:
        yield PRIVATE.sub("", name), item, distance < 2
        if distance >= 3:
            continue
        if isinstance(item, Frozen):
            queue += [(f"{name}.{key}", member, distance + 0.5) for key, member in item.members()]
        elif type(item) in (dict, list, tuple):
            keys = (
                {repr(key): key for key in item if isinstance(key, str)}
                if type(item) is dict and len(item) < 30
                else {}
            )
            for text, index in (indices | keys).items():
                with suppress(LookupError, TypeError):  # an index that does not suit this one
                    if type(index) is not slice:
                        queue.append((f"{name}[{text}]", item[index], distance + 1))


def _entries(
    name: str, array: Step, indices: dict[str, Value], result: Step
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Parts of an array, if they are as small as what the expression works with."""
    pending = [(name, np.broadcast_to(0, array.shape))] * (array.size > result.size)
    for whole, zeros in pending:
        for text, index in indices.items():
            with suppress(IndexError, TypeError, ValueError):
                part = zeros[index]
                if part.size <= result.size:
                    yield f"{whole}[{text}]", part.shape
                elif whole is name and type(index) is int:
                    pending.append((f"{whole}[{text}]", part))


def _expressions(case: Case, site: Site) -> list[str]:
    """The pieces of other lines in the same function. Often one of them has what this one lacks."""
    steps = sorted(case.round.needed - case.round.starts, key=lambda step: -step.number)
    nodes = dict.fromkeys(s.site.node for s in steps if s.site and s.site.scope is site.scope)
    texts = [
        ast.unparse(node) for node in nodes if isinstance(node, ast.BinOp | ast.Call | ast.Compare)
    ]
    return [text for text in dict.fromkeys(texts) if len(text) <= LONGEST_PHRASE]


def _undoing(case: Case, name: str, weights: Step) -> list[tuple[str, str]]:
    return [
        (name, f"_ {'+' if update.sign < 0 else '-'} ({ast.unparse(update.change.site.node)})")
        for update in case.round.updates
        if update.new is weights is update.total and update.change.site
    ]


def _reassigning(site: Site) -> list[str]:
    statement = site.statement
    if getattr(statement, "value", None) is not site.node:
        return []
    if isinstance(statement, ast.Assign):
        return [f"{ast.unparse(statement.targets[0])} {sign} _" for sign in "+-"]
    is_sum = isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Add)
    return [f"_ - {ast.unparse(statement.target)}"] if is_sum else []  # type: ignore[attr-defined]


def _arguments(item: Value) -> int | None:
    """How many a function of the user's needs."""
    code = getattr(item, "__code__", None)
    if code is None or not is_users(code.co_filename):
        return None
    return code.co_argcount - inspect.ismethod(item) - len(item.__defaults__ or ())


def _is_formula(method: Value) -> bool:
    """Whether it only works something out from its object, as `neuron.slope()` does."""
    return (
        inspect.ismethod(method)
        and len({line for _, _, line in method.__code__.co_lines()}) <= 2
        and not {"open", "save", "dump", "print"} & set(method.__code__.co_names)
    )
