"""Rewrites a syntax tree so that the program reports what it does, and otherwise runs as before."""

import ast
import builtins
import functools
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any

OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg",
    ast.Invert: "invert", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq",
    ast.NotEq: "ne",
}  # fmt: skip
COMPUTED_ATTRIBUTES = {"T", "mT", "A", "A1", "I", "real", "flat", "values", "iloc", "loc"}
BUILT_KEY = re.compile(r"f'[^(]+'|'\w+' \+ str\([^(]+\)")  # no other call, so it can run twice


@dataclass(frozen=True, eq=False)
class Site:
    """A place in the user's source: a node of its unchanged syntax tree, and what surrounds it."""

    file: str
    text: str  # of the whole file
    node: Any
    statement: ast.stmt
    scope: ast.AST  # the enclosing function, or the module

    @property
    def line(self) -> int:
        return self.statement.lineno


class Recorder:
    """What rewritten code calls. These defaults change nothing; a subclass takes notes."""

    def operate(self, site: Site, function: Callable[..., Any], *operands: Any) -> Any:
        """An operator, given as its function from the `operator` module, or `x.T` as `getattr`."""
        return function(*operands)

    def callee(self, site: Site, function: Any) -> Any:
        """What to call in place of `function`."""
        return function

    def indexed(self, site: Site, container: Any) -> Any:
        """What to index, for reading or writing, in place of `container`."""
        return container

    def iterated(self, site: Site, iterable: Any) -> Any:
        """What to loop over or unpack in place of `iterable`."""
        return iterable

    def result(self, site: Site, value: Any) -> Any:
        """The value of a whole expression that is about to be assigned, returned or passed on."""
        return value

    def assigned(self, site: Site, name: str, value: Any) -> None:
        """`value` was just given to a variable, an attribute or an item, spelled `name`."""

    def proceed(self) -> None:
        """Called in each round of a loop and in each `except`, so that raising stops a program."""


# Rewritten code finds these among the builtins, which leaves the user's namespaces alone.
SITES: list[Site] = []
vars(builtins).update(__recorder__=Recorder(), __sites__=SITES, __operator__=operator)


@functools.lru_cache(maxsize=256)
def rewritten(text: str, file: str) -> CodeType:
    """The code of a module whose every operation goes through the current Recorder."""
    tree = ast.parse(text, file)
    originals = dict(zip(ast.walk(tree), ast.walk(ast.parse(text, file)), strict=True))
    tree = _Rewriter(file, text, originals, originals[tree]).visit(tree)
    return compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _hook(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(_load("__recorder__"), name, ast.Load()), list(args), [])


def _operator(op: ast.AST, prefix: str = "") -> ast.expr:
    return ast.Attribute(_load("__operator__"), f"__{prefix}{OPERATORS[type(op)]}__", ast.Load())


def _spelling(target: ast.expr) -> ast.expr:
    """Code for a target's name. A key that is put together is given whole: `cache['A2']`."""
    if isinstance(target, ast.Subscript) and BUILT_KEY.fullmatch(key := ast.unparse(target.slice)):
        return ast.parse(f"{ast.unparse(target.value)!r} + repr([{key}])", mode="eval").body
    return ast.Constant(ast.unparse(target))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, file: str, text: str, originals: dict[ast.AST, Any], scope: ast.AST) -> None:
        self.file, self.text, self.originals, self.scope = file, text, originals, scope
        self.statement: Any = None

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.pattern | ast.arg):  # patterns and annotations must stay literal
            return node
        outer = self.statement, self.scope
        if isinstance(node, ast.stmt):
            self.statement = self.originals[node]
        if isinstance(node, ast.FunctionDef):
            if any("jit" in ast.unparse(decorator) for decorator in node.decorator_list):
                self.statement, self.scope = outer
                return node  # a compiler reads this function, and would not know the hooks
            self.scope = self.originals[node]
        new = super().visit(node)
        self.statement, self.scope = outer
        return new

    def report(self, hook: str, node: ast.AST, *args: ast.expr) -> ast.Call:
        SITES.append(Site(self.file, self.text, self.originals[node], self.statement, self.scope))
        site = ast.Subscript(_load("__sites__"), ast.Constant(len(SITES) - 1), ast.Load())
        return ast.copy_location(_hook(hook, site, *args), node)

    def result(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Tuple | ast.List):
            node.elts = [self.result(member) for member in node.elts]
            return node
        if isinstance(node, ast.Dict):
            node.keys = [key and self.visit(key) for key in node.keys]
            node.values = [self.result(member) for member in node.values]
            return node
        new = self.visit(node)
        return new if isinstance(node, ast.Starred) else self.report("result", node, new)

    def announced(self, target: ast.expr) -> list[ast.stmt]:
        """Statements that report what `target` now holds."""
        if isinstance(target, ast.Tuple | ast.List):
            return [line for member in target.elts for line in self.announced(member)]
        if not isinstance(target, ast.Name):
            return []
        name = ast.Constant(target.id)
        return [ast.Expr(self.report("assigned", target, name, _load(target.id)))]

    # Expressions

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        operands = self.visit(node.left), self.visit(node.right)
        return self.report("operate", node, _operator(node.op), *operands)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if type(node.op) not in OPERATORS or isinstance(node.operand, ast.Constant):
            return self.generic_visit(node)
        return self.report("operate", node, _operator(node.op), self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1 or type(node.ops[0]) not in OPERATORS:
            return self.generic_visit(node)
        operands = self.visit(node.left), self.visit(node.comparators[0])
        return self.report("operate", node, _operator(node.ops[0]), *operands)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr not in COMPUTED_ATTRIBUTES or not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        operands = self.visit(node.value), ast.Constant(node.attr)
        return self.report("operate", node, _load("getattr"), *operands)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        is_whole = self.originals[node] is getattr(self.statement, "value", None)
        passes_on = is_whole and not ast.unparse(node.func).startswith(("np.", "numpy.", "math."))
        node.func = self.report("callee", node, self.visit(node.func))
        node.args = [self.result(arg) if passes_on else self.visit(arg) for arg in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        is_mask = isinstance(node.ctx, ast.Store) and isinstance(node.slice, ast.Compare)
        node.value = self.report("indexed", node, self.visit(node.value))
        node.slice = self.result(node.slice) if is_mask else self.visit(node.slice)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        if isinstance(node.ctx, ast.Load):
            node.value = self.report("iterated", node, self.visit(node.value))
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.iter = self.report("iterated", node.iter, self.visit(node.iter))
        node.ifs = [self.visit(test) for test in node.ifs]
        return node

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.AST:
        node.elt = self.result(node.elt)
        node.generators = [self.visit(generator) for generator in node.generators]
        return node

    visit_GeneratorExp = visit_ListComp

    def visit_DictComp(self, node: ast.DictComp) -> ast.AST:
        node.key, node.value = self.visit(node.key), self.result(node.value)
        node.generators = [self.visit(generator) for generator in node.generators]
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        node.body = self.result(node.body)
        return node

    # Statements

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        node.value = node.value and self.result(node.value)
        return node

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> list[ast.stmt]:
        if node.value is None:
            return [node]
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        first, value = targets[0], self.result(node.value)
        if isinstance(first, ast.Attribute | ast.Subscript):  # reading these back might run code
            value = ast.NamedExpr(ast.Name("__value__", ast.Store()), value)
            after = [ast.Expr(self.report("assigned", first, _spelling(first), _load("__value__")))]
        else:
            after = []
        if len(targets) == 1 and isinstance(first, ast.Tuple | ast.List):
            value = self.report("iterated", node, value)
        node.value = value
        lines = [line for target in targets for line in self.announced(target)]
        for target in targets:
            self.visit(target)
        return [node, *after, *lines]

    visit_AnnAssign = visit_Assign

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        """`a[i] += v` becomes `c = a; k = i; c[k] = iadd(c[k], v)`, so each part runs once."""
        target, lines = self.visit(node.target), []
        for field in [name for name in ("value", "slice") if hasattr(target, name)]:
            variable = ast.Name(f"__{field}__", ast.Store())
            lines.append(ast.Assign([variable], getattr(target, field)))
            setattr(target, field, _load(f"__{field}__"))
        old = type(target)(**{**dict(ast.iter_fields(target)), "ctx": ast.Load()})
        new = self.report("operate", node, _operator(node.op, "i"), old, self.result(node.value))
        lines.append(ast.Assign([target], new))
        return [ast.copy_location(line, node) for line in [*lines, *self.announced(target)]]

    def visit_For(self, node: ast.For) -> ast.AST:
        iterable, names = node.iter, self.announced(node.target)
        self.generic_visit(node)
        node.iter = self.report("iterated", iterable, node.iter)
        node.body[:0] = [ast.Expr(_hook("proceed")), *names]
        return node

    def visit_While(self, node: ast.While | ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(_hook("proceed")))
        return node

    visit_ExceptHandler = visit_While
