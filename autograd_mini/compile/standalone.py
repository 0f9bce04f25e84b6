"""`jit(f).source(...)`: a module that needs only NumPy, with a function that is called like `f`."""

import inspect
import re
import sys

from ..arrays.operators import Function
from ..arrays.tree import Structure, leaves_like
from ..trace import Program
from ..trace.calls import Call, Traced, is_dynamic
from .source import HELPERS, Writer, function_text, is_name, result_texts, tree_text

SCIPY_UFUNCS = "scipy.special", "scipy.special._ufuncs"  # they do not know their own module
TAKEN = re.compile(
    r"np|float|int|bool|slice|range|sum|dict|add_into_zeros|with_entries|keywords|([xcv]|object|arg)\d+"
)


def standalone(function: Function, call: Call, traced: Traced, program: Program) -> str:
    writer, args, options = Writer(program), call.args, call.options
    (_, _, positional), by_keyword = call.structure[2]
    parameters = _parameter_names(function, len(args))
    named = [*zip(positional, args, parameters, strict=True), (by_keyword, options, "keywords")]
    paths = [path for each in named for path, leaf in leaves_like(*each) if is_dynamic(leaf)]

    lines = []
    for node, path in zip(program.inputs, paths, strict=False):
        if path.isidentifier():
            writer.names[node] = path
        else:
            lines.append(f"{writer.names[node]} = {path}")
    results = tree_text(_plain(traced.results), iter(result_texts(writer)), writer.text)
    lines += [*writer.body(), f"return {results}"]

    # The inputs beyond the arguments are captured Tensors, which become constants here.
    used = {*program.outputs, *(node for step in program.steps for node in step.operands)}
    values = {node: node.constant for node in program.constants()}
    others = list(zip(program.inputs, call.program_inputs(traced), strict=True))[len(paths) :]
    values |= {node: value for node, value in others if node in used}
    head = ["import numpy as np", *(_import(name, item) for name, item in writer.objects.items())]
    for node, value in values.items():
        entries, dtype = writer.text(value.tolist()), writer.text(node.dtype)
        reshape = "" if value.size else f".reshape({node.shape})"
        literal = f"np.array({entries}, {dtype}){reshape}" if node.shape else f"{dtype}({entries})"
        head.append(f"{writer.names[node]} = {literal}")

    name = getattr(function, "__name__", "")
    name = name if is_name(name) and not TAKEN.fullmatch(name) else "compiled"
    definition = function_text(name, parameters + ["**keywords"] * bool(options), lines)
    return "\n".join([*head, "", "", definition])


def _parameter_names(function: Function, count: int) -> list[str]:
    try:
        names = list(inspect.signature(function).parameters)[:count]
    except (TypeError, ValueError):
        names = []
    names += ["np"] * (count - len(names))
    return [f"arg{k}" if TAKEN.fullmatch(name) else name for k, name in enumerate(names)]


def _import(name: str, item: object) -> str:
    for helper in HELPERS:
        if item is helper:
            return "\n\n" + re.sub(r"  # type:.*", "", inspect.getsource(helper)) + "\n"
    own_name = getattr(item, "__name__", "")
    for module in (getattr(item, "__module__", ""), *SCIPY_UFUNCS):
        if module != "__main__" and getattr(sys.modules.get(module), own_name, None) is item:
            return f"from {module} import {own_name} as {name}"
    raise TypeError(f"{own_name or item!r} is not plain NumPy, so it cannot be written as source")


def _plain(structure: Structure) -> Structure:
    """With dicts and tuples in place of their subclasses, which the module could not import."""
    if structure is None:
        return None
    kind, keys, inner = structure
    kind = next(base for base in (dict, tuple, kind) if issubclass(kind, base))
    return kind, keys, [*map(_plain, inner)]
