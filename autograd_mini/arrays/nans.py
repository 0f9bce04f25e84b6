"""A gradient that comes out NaN is either shown to be harmless, or an error that names its cause.

`where(x > 0, sqrt(x), x)` sends a zero into `sqrt` at negative x, and zero times NaN is NaN. So a
second, careful walk also tracks which entries reach the result at all; the others contribute
nothing. Testing `g == 0` would not do: in `sqrt(x)**2` at 0 the zero is real, and the slope is 1.
"""

import copy
from collections.abc import Callable, Container
from contextvars import ContextVar

import numpy as np

from ..core.backprop import ApplyRule, Gradients, LazySum, apply_rule, backprop
from ..core.graph import Handle, Node, next_order
from ..core.op import Array
from . import memory
from .values import TracerBase, bare, concrete, describe_call, has_nan, is_float

# If set, only the careful walk runs. A function whose compiled form met a NaN is traced again so.
careful = ContextVar("careful", default=False)

_quiet_backprop = np.errstate(all="ignore")(backprop)


def checked_backprop(
    seeds: Gradients,
    rule: ApplyRule = apply_rule,
    since: int = 0,
    targets: Container[Node] | None = None,
) -> Gradients:
    """`backprop`, but a NaN in the gradient of a target (by default, of a leaf) is an error."""
    if not careful.get():
        found = _quiet_backprop(seeds, rule, since, targets)
        if not _has_nan_gradient(found, targets):
            return found
    # A seed's constant zeros, as in a row of a Jacobian, discard their entries too.
    live = {root: (bare(g) != 0) | isinstance(g, Handle) for root, g in seeds.items()}
    careful_rule = _CarefulRule(rule, live)
    found = _quiet_backprop(seeds, careful_rule, since, targets)
    if np.geterr()["invalid"] != "ignore" and _has_nan_gradient(found, targets):
        raise FloatingPointError(careful_rule.fault)
    return found


def unchecked_backprop(
    seeds: Gradients, rule: ApplyRule, since: int, targets: Container[Node], reaching: Gradients
) -> Gradients:
    """For a walk inside a rule, such as that of `scan`. The outer walk looks for NaNs.

    If the outer walk is careful, `reaching` holds a mask for each seed: the entries that reach the
    final result. The masks of all other Nodes are then added to it.
    """
    rule = _CarefulRule(rule, reaching) if reaching else rule
    return _quiet_backprop(seeds, rule, since, targets)


def _has_nan_gradient(found: Gradients, targets: Container[Node] | None) -> bool:
    for node, g in found.items():  # noqa: SIM110 (a generator would cost more than the checks)
        if (targets or node.op is None) and has_nan(g):
            return True
    return False


class _CarefulRule:
    """Applies a rule, drops the discarded entries, and notes where the first real NaN arose.

    It never branches on values, so that it can be compiled too.
    """

    def __init__(self, rule: ApplyRule, reaching: Gradients) -> None:
        memory.restore(reaching)
        self.rule = apply_rule if rule is memory.apply_rule_and_release else rule  # keep values
        self.reaching = reaching  # for each Node, a mask of the entries that reach the result
        self.fault = "the gradient is NaN: it was passed in, or infinities of both signs were added"
        self.has_found_fault = False

    def __call__(self, node: Node, position: int, g: Array) -> Array:
        parent, arg = dict(node.parents)[position], node.args[position]
        if isinstance(arg, tuple):  # an op with several results, of which this Node picks one
            members = self.reaching.setdefault(parent, {})
            members[node.args[1]] = members.get(node.args[1], False) | self.reaching[node]
            return self.rule(node, position, g)
        if isinstance(node.out, tuple):
            g.reaching, g.reached = self.reaching[node], g.reached or {}
        part = _dense(self.rule, node, position, g)
        if isinstance(node.out, tuple):  # its rule is a walk of its own, or a user's
            reached = g.reached.get(position, np.ones(arg.shape, bool))
        else:
            part, reached = self._without_discarded(node, position, g, part)
        added = reached.ndim - arg.ndim
        stretched = tuple(axis for axis, size in enumerate(arg.shape) if size == 1)
        reached = np.any(np.any(reached, tuple(range(added))), stretched, keepdims=True)
        self.reaching[parent] = self.reaching.get(parent, False) | reached

        is_traced = isinstance(bare(part), TracerBase)
        if not (is_traced or self.has_found_fault) and _any_nan(part) and not _any_nan(g):
            self.has_found_fault, self.fault = True, _explain(node, g)
        return part

    def _without_discarded(
        self, node: Node, position: int, g: Array, part: Array
    ) -> tuple[Array, Array]:
        live = self.reaching[node]
        if node.op.is_choice:
            reached = _dense(apply_rule, node, position, live.astype(g.dtype)) != 0
            reached = reached | (live & np.isnan(node.out))
        elif node.op.is_elementwise:
            reached = live
        else:
            # Send NaN down from the live entries, past harmless values, and see where it arrives.
            harmless = _with_values(node, lambda x: np.isfinite(x) & (x != 0), 2.0**-10)
            probe = np.where(live, np.nan, 0).astype(g.dtype)
            reached = np.isnan(_dense(apply_rule, harmless, position, probe))
            reached = reached | (abs(bare(part)) > 0)
            # As in `(X @ w)[rows]` with NaN in other rows, bad values may all be discarded.
            is_bad = ~np.isfinite(node.out)
            are_discarded = np.any(is_bad) & ~np.any(is_bad & live)
            retry = _dense(self.rule, _with_values(node, np.isfinite, 0.0), position, g)
            part = np.where(np.isnan(bare(part)) & are_discarded, retry, part)
        return np.where(reached, part, 0), reached


def _dense(rule: ApplyRule, node: Node, position: int, g: Array) -> Array:
    part = rule(node, position, g)
    return part.total() if isinstance(part, LazySum) else part


def _with_values(node: Node, keep: Callable[[Array], Array], filler: float) -> Node:
    """A copy of the Node, with `filler` for the entries that are not to be kept."""

    def replaced(value: Array) -> Array:
        return np.where(keep(value), value, filler) if is_float(value) else value

    altered = copy.copy(node)
    altered.order = next_order()
    altered.args, altered.out = list(map(replaced, node.args)), replaced(node.out)
    return altered


def _any_nan(value: Array) -> bool:
    members = value if isinstance(value, tuple | list) else [value]
    return any(np.isnan(concrete(member)).any() for member in members if member is not None)


def _explain(node: Node, g: Array) -> str:
    if _any_nan(node.out):
        cause = f"the forward pass already had NaN, first in {_first_nan(node)}"
    elif not isinstance(node.out, tuple) and np.isinf(concrete(g)).any():
        cause = "an infinite gradient met a zero slope. Look for a log, root or division at 0 "
        is_saturated = node.op.name == "sigmoid"
        cause += "just after it" + "; for log(sigmoid(z)), use bce_with_logits" * is_saturated
    else:
        cause = "it has no finite slope at these values"
    return (
        f"the gradient became NaN in {_describe(node)}: {cause}. "
        "No .grad was changed; under np.errstate(invalid='ignore') the NaN is returned"
    )


def _first_nan(node: Node) -> str:
    while earlier := [pair for pair in _tensors_of(node) if _any_nan(node.args[pair[0]])]:
        position, parent = earlier[0]
        if parent.op is None:
            return f"the input {parent.name or 'tensor'} of shape {node.args[position].shape}"
        node = parent
    return _describe(node)


def _tensors_of(node: Node) -> list[tuple[int, Node]]:
    return [*node.parents, *node.constants]


def _describe(node: Node) -> str:
    within = joint.first_failure(node.out) if (joint := getattr(node.op, "joint", None)) else ""
    return describe_call(node.op, node.args, _tensors_of(node)) + within
