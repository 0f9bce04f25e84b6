"""`primitive`: an op of the user's own. Nothing is known of its code, so all of it is checked."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..arrays.copies import copy_if_array
from ..arrays.dispatch import is_live
from ..arrays.operators import ArrayLike, Function, Options
from ..arrays.tree import Structure, Tree, flatten, leaves_like, tree_map, unflatten
from ..arrays.values import IMMUTABLE, is_float, real_array
from ..core.op import Array, Rule
from ..core.tensor import Primitive, apply
from .joint import JointOp


def primitive(
    forward: Function, *rules: Rule | None, vjp: Rule | None = None, name: str | None = None
) -> "OwnOp":
    """Declare an op: `exp = primitive(np.exp, lambda g, out, x: g * out)`.

    Each `rule(g, out, *args, **options)` turns the gradient `g` of the output into the gradient of
    one argument; None marks an argument that has none. Or one rule, `vjp`, returns a tuple of all
    the gradients: then arguments may be nested, and `forward` may return a tuple.

    Broadcasting is undone for you. `forward` may be anything. A rule that keeps to NumPy, and does
    not branch on values, also gives higher derivatives and compiles.
    """
    if vjp and rules:
        raise TypeError("give either a rule for each argument, or one joint rule as vjp=")
    name = name or getattr(forward, "__name__", "op").strip("_<>")

    def checked(*values: Array) -> Array:
        out = _call(forward, values, is_forward=True)
        if isinstance(out, tuple):
            raise TypeError(f"{name} returns a tuple, which needs one joint rule: pass it as vjp=")
        return _as_result(out)

    def for_argument(position: int, rule: Rule) -> Rule:
        return lambda *values: _as_gradient(_call(rule, values), values[position + 2], name)

    checked_rules = [for_argument(k, rule) if rule else None for k, rule in enumerate(rules)]
    declared = OwnOp(name, checked, checked_rules, is_own=True, function=forward, vjp=vjp)
    declared.__doc__, declared.given_rules = forward.__doc__, rules
    return declared


@dataclass(eq=False, repr=False)
class OwnOp(Primitive):
    function: Function = field(kw_only=True)  # this and the rules are as the user gave them
    vjp: Rule | None = None
    given_rules: Sequence[Rule | None] = ()
    is_opaque: bool = False  # compiled code has to call `function` anew each time

    def __call__(self, *args: Array, **options: Array) -> Tree:
        args += (Keywords(options),) * bool(options)
        leaves, structure = flatten(args)
        if any(map(is_live, leaves)):
            leaves = [leaf if _is_known(leaf) else ObjectArgument(leaf) for leaf in leaves]
        if self.vjp:
            joint = _JointCall(self, structure)
            results = joint(*leaves)
            return unflatten(joint.results, results)
        for position, arg in enumerate(args):
            if is_live(arg) and not any(self.rules[position : position + 1]):
                raise TypeError(
                    f"{self.name} has no rule for argument {position + 1}, but that is "
                    f"{arg._describe()}, which requires a gradient: pass its .detach()"
                )
        wrapped = unflatten(structure, leaves)  # an argument with a rule becomes an array anyway
        chosen = [arg if any(self.rules[k : k + 1]) else wrapped[k] for k, arg in enumerate(args)]
        return apply(self, tuple(chosen))


class Keywords(NamedTuple):
    """An op has only positional arguments, so its keywords travel as a last one."""

    options: Options


class ObjectArgument:
    """An argument that is no array, such as a dataclass. Rules get a copy made after `forward`."""

    def __init__(self, original: object) -> None:
        self.original = self.copy = original


class _JointCall(JointOp):
    is_own = True

    def __init__(self, op: OwnOp, arguments: Structure) -> None:
        self.op, self.arguments, self.__name__ = op, arguments, op.name
        self.is_opaque = op.is_opaque
        self.results: Structure = None

    def forward(self, *values: Array) -> list[Array]:
        out = _call(self.op.function, unflatten(self.arguments, values), is_forward=True)
        leaves, self.results = flatten(out)
        return [_as_result(leaf, keeps_integers=self.results is not None) for leaf in leaves]

    def gradients(
        self, cotangents: list[Array], results: list[Array], args: tuple, argnums: list[int]
    ) -> dict[int, Array]:
        pairs = zip(cotangents, results, strict=True)
        g = [np.zeros(out.shape, out.dtype) if g is None else g for g, out in pairs]
        nested = unflatten(self.arguments, args)
        given = [unflatten(self.results, g), unflatten(self.results, results), *nested]
        found = _call(self.op.vjp, given)  # type: ignore[arg-type]
        count = len(nested) - isinstance(nested[-1], Keywords)
        if count == 1 and not (isinstance(found, tuple) and len(found) == 1):
            found = (found,)
        if not isinstance(found, tuple | list) or len(found) != count:
            raise TypeError(
                f"the rule of {self.op.name} must return a tuple of {count} gradients, one for "
                "each argument, with None for those that have none"
            )
        trees = [*found, *[None] * (len(nested) - count)]
        leaves = leaves_like(self.arguments, trees, f"the gradients from {self.op.name}")
        return {k: _as_gradient(leaves[k][1], args[k], self.op.name) for k in argnums}


def _is_known(leaf: object) -> bool:
    is_data = type(leaf) in IMMUTABLE or isinstance(leaf, np.ndarray | np.generic | ArrayLike)
    return is_data or (callable(leaf) and not hasattr(leaf, "__dataclass_fields__"))


def _call(function: Function, values: Sequence[Array], is_forward: bool = False) -> Array:
    """Call a user's function on copies of the arrays, so that a write cannot reach the graph."""
    objects = []

    def handed_over(leaf: Array) -> Array:
        if type(leaf) is not ObjectArgument:
            return copy_if_array(leaf)
        objects.append(leaf)
        return leaf.original if is_forward else leaf.copy

    args = tree_map(handed_over, list(values))
    options = args.pop().options if args and type(args[-1]) is Keywords else {}
    result = function(*args, **options)
    for given in objects if is_forward else ():
        try:
            given.copy = copy.deepcopy(given.original)
        except TypeError as error:
            raise TypeError(
                f"an op's {type(given.original).__name__} argument cannot be copied for the "
                f"backward pass ({error}): pass only its arrays, or close over it"
            ) from None
    return result


def _as_result(out: Array, keeps_integers: bool = False) -> Array:
    out = real_array(out)  # copied below, since a foreign function may reuse its buffer
    return (out.copy() if is_float(out) or keeps_integers else out.astype(float))[()]


def _as_gradient(part: Array, arg: Array, name: str) -> Array:
    if not hasattr(part, "shape"):
        raise TypeError(f"the rule of {name} returned {type(part).__name__}, not an array")
    pairs = zip(reversed(arg.shape), reversed(part.shape), strict=False)
    if part.ndim < arg.ndim or any(size not in (1, found) for size, found in pairs):
        raise ValueError(
            f"the rule of {name} gave shape {part.shape} for an argument of {arg.shape}"
        )
    return part
