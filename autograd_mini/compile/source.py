"""The NumPy back end: a program as Python source."""

import builtins
import keyword
import math
import operator
from collections.abc import Callable, Iterator

import numpy as np

from ..arrays.tree import Structure
from ..core.op import Array
from ..ops.indexing import add_into_zeros, join, with_entries
from ..trace import Program, Variable

SYMBOLS = {
    np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/", np.matmul: "@",
    np.less: "<", np.less_equal: "<=", np.greater: ">", np.greater_equal: ">=",
    np.equal: "==", np.not_equal: "!=", np.bitwise_and: "&", np.bitwise_or: "|",
}  # fmt: skip
HELPERS = (add_into_zeros, with_entries)  # whose text goes into exported source
FREE_FROM_SIZE = 10_000  # larger temporaries are deleted after their last use


class Writer:
    """Names the values of a program, and writes its steps as lines of Python."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.names = {node: f"x{k}" for k, node in enumerate(program.inputs)}
        self.names |= {node: f"c{k}" for k, node in enumerate(program.constants())}
        self.names |= {node: f"v{k}" for k, node in enumerate(program.steps)}
        self.objects: dict[str, object] = {}  # what the lines use and cannot spell out

    def body(self) -> list[str]:
        program, lines = self.program, []
        for step in program.steps:
            name = self.names[step]
            lines.append(f"{name} = {self.call(step)}")
            if step.shape_may_vary():
                lines.append(f"if np.shape({name}) != {step.shape}:")
                lines.append("    raise ValueError('these values give another shape')")
            for used in program.last_uses.get(step, ()):
                if used.function and math.prod(used.shape or ()) >= FREE_FROM_SIZE:
                    lines.append(f"del {self.names[used]}")
        if program.guards:
            squares = " + ".join(f"np.vdot({n}, {n})" for n in map(self.text, program.guards))
            if len(program.guards) > 20:  # a long sum would exhaust the parser
                squares = f"sum(np.vdot(v, v) for v in {self.text(program.guards)})"
            lines.append(f"if np.isnan({squares}):")
            lines.append("    raise FloatingPointError('NaN: call the original function instead')")
        return lines

    def call(self, step: Variable) -> str:
        function, args = step.function, [self.text(arg) for arg in step.args]
        has_array = any(isinstance(arg, Variable) and not arg.is_number for arg in step.args[:2])
        if function in SYMBOLS and has_array and not step.options:
            return f" {SYMBOLS[function]} ".join(args)
        if function is operator.getitem:
            return f"{args[0]}[{self.index(step.args[1])}]"
        if function is np.transpose and step.args[1:] == ((1, 0),):
            return f"{args[0]}.T"
        if function is join:
            return f"np.concatenate([{', '.join(args[1:])}], {args[0]})"
        for key, value in step.options.items():
            if step.op and (value is None or value is False):  # a reduction's defaults
                continue
            text = self.text(value)
            args.append(f"{key}={text}" if is_name(key) else f"**{{{key!r}: {text}}}")
        return f"{self.text(function)}({', '.join(args)})"

    def index(self, index: object) -> str:
        if type(index) is tuple and len(index) > 1:
            return ", ".join(
                self.index(part) if type(part) is slice else self.text(part) for part in index
            )
        if type(index) is slice:
            ends = (index.start, index.stop, *([] if index.step is None else [index.step]))
            return ":".join("" if end is None else self.text(end) for end in ends)
        return self.text(index)

    def text(self, item: Array) -> str:
        kind = type(item)
        if kind is Variable:
            return self.names[item]
        if kind is tuple or kind is list:
            inner = ", ".join(map(self.text, item))
            return f"[{inner}]" if kind is list else f"({inner}{',' * (len(item) == 1)})"
        if isinstance(item, tuple) and hasattr(kind, "_fields"):
            return f"{self.text(kind)}(*{self.text(tuple(item))})"
        if kind is dict:
            return f"dict({self.text(list(item.items()))})"
        if kind is slice:
            return f"slice{self.text((item.start, item.stop, item.step))}"
        if kind is float and not math.isfinite(item):
            return f"float('{item}')"
        if item is ...:
            return "..."
        if item is None or kind in (int, float, complex, bool, str, range):
            return repr(item)
        if isinstance(item, np.dtype) and item.isnative and item.kind in "biufc":
            return f"np.{item.name}"
        name = getattr(item, "__name__", "")
        for prefix, module in (("np.", np), ("np.linalg.", np.linalg), ("", builtins)):
            if vars(module).get(name, np) is item:
                return prefix + name
        name = name if any(item is helper for helper in HELPERS) else f"object{len(self.objects)}"
        self.objects[name] = item
        return name


def tree_text(structure: Structure, leaves: Iterator[str], spell: Callable[[object], str]) -> str:
    """An expression for these leaves in this structure. `spell` names its keys and classes."""
    if structure is None:
        return next(leaves)
    kind, keys, inner = structure
    members = [tree_text(member, leaves, spell) for member in inner]
    if keys is not None:
        text = ", ".join(f"{spell(key)}: {m}" for key, m in zip(keys, members, strict=True))
        return f"{{{text}}}" if kind is dict else f"{spell(kind)}({{{text}}})"
    text = ", ".join(members)
    if kind is tuple:
        return f"({text}{',' * (len(members) == 1)})"
    if kind is list:
        return f"[{text}]"
    return "None" if kind is type(None) else f"{spell(kind)}({text})"


def is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def function_text(name: str, parameters: list[str], lines: list[str]) -> str:
    head = f"@np.errstate(all='ignore')\ndef {name}({', '.join(parameters)}):"
    return "\n    ".join([head, *lines]) + "\n"


def result_texts(writer: Writer) -> list[str]:
    """Each result as an array of its own."""
    texts, seen = [], set()
    for node in writer.program.outputs:
        is_fresh = isinstance(node.function, np.ufunc) and node.shape and node not in seen
        texts.append(writer.text(node) if is_fresh else f"np.array({writer.text(node)})")
        seen.add(node)
    return texts


def build(program: Program) -> Callable[[list[Array]], list[np.ndarray] | None]:
    """A function from the program's inputs to its outputs, or to None if a guard or step fails."""
    writer = Writer(program)
    lines = [*writer.body(), f"return [{', '.join(result_texts(writer))}]"]
    constants = {writer.names[node]: node.constant[()] for node in program.constants()}
    space = {"np": np, **constants, **writer.objects}
    exec(function_text("run", list(map(writer.text, program.inputs)), lines), space)
    function = space["run"]

    def run(inputs: list[Array]) -> list[np.ndarray] | None:
        try:
            return function(*inputs)
        except Exception:  # the original function then runs, and raises its own error
            return None

    return run
