"""`grad`, `vjp`, `jvp` and `hvp`. All use a `Recording`: one call, ready to be walked backwards."""

import functools
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from ..arrays import memory
from ..arrays.copies import is_sole_owner, own_copy
from ..arrays.dispatch import (
    LostGradient,
    constant_of,
    differentiated,
    is_live,
    reaches_outside,
)
from ..arrays.nans import checked_backprop, unchecked_backprop
from ..arrays.operators import Function, Options
from ..arrays.tree import Tree, flatten, leaves_like, tree_map, unflatten
from ..arrays.values import bare, concrete, is_violated, ones_like, real_array
from ..core.backprop import ApplyRule, Gradients, apply_rule
from ..core.graph import history, next_order
from ..core.op import Array, no_grad, recording
from ..core.tensor import Tensor, record_rule
from ..ops.shapes import identity

Argnums = int | Sequence[int]
Numbered = dict[int, Array]  # by the position of an argument or a result


class Recording:
    """The graph of `f(x)`. With `is_for_one_walk`, it lets go of values as early as it can."""

    def __init__(
        self, f: Function, x: Tree, has_aux: bool = False, is_for_one_walk: bool = False
    ) -> None:
        self.start, self.is_for_one_walk = next_order(), is_for_one_walk
        leaves, self.arguments = flatten(x)
        inputs = list(map(_fresh_input, leaves))
        self.inputs = {tensor.node: (tensor.value.shape, tensor.value.dtype) for tensor in inputs}
        result = self._run(f, unflatten(self.arguments, inputs))
        if has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError("with has_aux=True, the function must return a pair (value, aux)")
            result, aux = result
            self.aux = tree_map(lambda x: self._handed_out(x) if isinstance(x, Tensor) else x, aux)
        outputs, self.results = flatten(result)
        self.outputs = [out if isinstance(out, Tensor) else Tensor(out) for out in outputs]
        self.roots = [out.node for out in self.outputs]
        # If someone may differentiate the gradient in turn, the walk has to be recorded too.
        self.is_nested = recording.get() and reaches_outside(self.roots, self.start)
        values = self.outputs if self.is_nested else map(bare, self.outputs)
        self.value = unflatten(self.results, map(self._handed_out, values))

    def _run(self, f: Function, x: Tree) -> Tree:
        for node in self.inputs:
            node.memory_flags |= memory.FOR_ONE_WALK * self.is_for_one_walk
        differentiated.update(self.inputs)
        token = recording.set(True)
        try:
            return f(x)
        except ValueError as error:  # NumPy words a failed `plain[i] = x` as one about sequences
            raise error.__cause__ if isinstance(error.__cause__, LostGradient) else error  # noqa: B904
        finally:
            recording.reset(token)
            differentiated.difference_update(self.inputs)
            for node in self.inputs:  # from here on constants, unless made from a live Tensor
                node.requires_grad = node.op is not None

    def pull_back(self, cotangent: Tree) -> Tree:
        """From the gradient of the result to the gradient of `x`."""
        given = leaves_like(self.results, cotangent, "the cotangent")
        if any(seed is None for _, seed in given):
            raise TypeError("the cotangent holds None: pass zeros for a result that is not used")
        return unflatten(self.arguments, self.gradients([seed for _, seed in given]))

    def gradients(self, cotangents: list[Array], reaching: Gradients | None = None) -> list[Array]:
        """`pull_back` on the leaves. A cotangent of None stands for zeros.

        `reaching` is for a walk inside a rule: see `unchecked_backprop`.
        """
        seeds: Gradients = {}
        for root, out, seed in zip(self.roots, self.outputs, cotangents, strict=True):
            if seed is not None:
                seed = _matching(seed, out)
                seeds[root] = seeds[root] + seed if root in seeds else seed
        return self.walk(seeds, reaching)

    def walk(self, seeds: Gradients, reaching: Gradients | None = None) -> list[Array]:
        if reaching is None:
            totals = checked_backprop(seeds, self._rule(), self.start, self.inputs)
        else:
            totals = unchecked_backprop(seeds, self._rule(), self.start, self.inputs, reaching)
        found = []
        for node, form in self.inputs.items():
            box = SimpleNamespace(g=totals.pop(node) if node in totals else np.zeros(*form))
            found.append(box.g if is_sole_owner(box, "g") else self._handed_out(box.g))
        return found

    def _rule(self) -> ApplyRule:
        if self.is_nested and recording.get():
            return record_rule
        if self.is_for_one_walk and self.roots[0].memory_flags & memory.HAS_MET_A_LARGE_ARRAY:
            return memory.apply_rule_and_release
        return apply_rule

    def has_own_ops(self) -> bool:
        return any(node.op and node.op.is_own for node in history(self.roots, self.start))

    def transposed(self) -> "Recording":
        """`pull_back` is linear, u -> Jᵀu, so its own pull-back is v -> Jv."""
        return Recording(self.pull_back, tree_map(ones_like, self.value))

    def _handed_out(self, item: Array) -> Array:
        """A Tensor if someone can differentiate it further, else an array of the caller's own."""
        if is_live(item) and reaches_outside([item.node], self.start):
            return item.copy("K")
        return own_copy(bare(item))


def vjp(f: Function, *args: Tree) -> tuple[Tree, Function]:
    """`f(*args)`, and a function from the result's gradient to a tuple of argument gradients."""
    recorded = Recording(lambda args: f(*args), args)
    return recorded.value, recorded.pull_back


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns the scalar `f(*args)`, and its gradient for `args[argnums]`.

    With `has_aux`, `f` returns `(value, aux)`, and this returns `((value, aux), gradient)`.
    """

    @functools.wraps(f, updated=())
    def value_and_gradient(*args: Tree, **options: Tree) -> tuple[Tree, Tree]:
        function, chosen = select(f, argnums, args, options)
        with memory.seldom_collecting():
            return _value_and_gradient(function, chosen, has_aux)

    return value_and_gradient


def _value_and_gradient(f: Function, x: Tree, has_aux: bool) -> tuple[Tree, Tree]:
    recorded = Recording(f, x, has_aux, is_for_one_walk=True)
    value = recorded.value
    if getattr(value, "size", None) != 1:
        found = f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
        raise ValueError(
            f"grad needs a function with a scalar result, but got {found}: sum it, pass "
            "has_aux=True for further results, or use jacobian or elementwise_grad"
        )
    seeds = {recorded.roots[0]: ones_like(bare(value))}
    gradient = unflatten(recorded.arguments, recorded.walk(seeds))
    return (value, recorded.aux) if has_aux else value, gradient


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns the gradient of the scalar `f(*args)` for `args[argnums]`.

    With `has_aux`, `f` returns `(value, aux)`, and this returns `(gradient, aux)`.
    """
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f, updated=())
    def gradient(*args: Tree, **options: Tree) -> Tree:
        value, found = both(*args, **options)
        return (found, value[1]) if has_aux else found

    return gradient


def elementwise_grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of the sum of `f`: for an elementwise `f`, its slope at every entry."""
    return grad(lambda *args, **options: np.sum(f(*args, **options)), argnums)


def jvp(f: Function, args: Sequence[Tree], tangents: Sequence[Tree]) -> tuple[Tree, Tree]:
    """`f(*args)`, and its derivative in the direction of `tangents`."""
    if not isinstance(args, tuple | list):
        raise TypeError("jvp takes tuples of arguments and tangents: jvp(f, (x,), (v,))")
    recorded = Recording(lambda args: f(*args), tuple(args))
    if recorded.has_own_ops():
        _require_linear_rules(recorded)
    return recorded.value, recorded.transposed().pull_back(tuple(tangents))


def hvp(f: Function, x: Tree, v: Tree) -> Tree:
    """The Hessian of the scalar `f` at `x`, times `v`, without forming the Hessian."""
    return Recording(grad(f), x).pull_back(v)


def stop_gradient(x: Tree) -> Tree:
    """`x` as a constant. It may be nested, and hold plain arrays."""
    return tree_map(constant_of, x)


def gradients_within_rule(
    f: Function, values: Sequence[Array], argnums: list[int], seeds: Numbered, reaching: Numbered
) -> tuple[Numbered, Numbered]:
    """For the rule of an op, such as `scan`, that holds a function `f` from arrays to a list.

    `seeds` has the gradients of some of its results. Returns the gradients of the arguments at
    `argnums` and, if `reaching` has masks for the seeds (see arrays/nans.py), their masks too.
    """
    of_chosen, chosen = select(f, argnums, tuple(values), {})
    recorded, masks = Recording(of_chosen, chosen), Gradients()
    for number, mask in reaching.items():
        masks[recorded.roots[number]] = masks.get(recorded.roots[number], False) | mask
    found = recorded.gradients([seeds.get(k) for k in range(len(recorded.roots))], masks)
    reached = [
        masks.get(node, np.zeros(form[0], bool))
        for node, form in recorded.inputs.items()
        if reaching
    ]
    return dict(zip(argnums, found, strict=True)), dict(zip(argnums, reached, strict=False))


def select(f: Function, argnums: Argnums, args: tuple, options: Options) -> tuple[Function, Tree]:
    """`f` as a function of the chosen arguments alone, and those arguments."""
    is_single = isinstance(argnums, (int, np.integer))
    numbers: Array = [argnums] if is_single else argnums
    if len({n % len(args) for n in numbers if -len(args) <= n < len(args)}) < len(numbers):
        raise ValueError(f"argnums={argnums} must pick distinct ones of {len(args)} arguments")

    def of_chosen(chosen: Tree) -> Tree:
        full = list(args)
        for k, number in enumerate(numbers):
            full[number] = chosen if is_single else chosen[k]
        result = f(*full, **options)
        if result is None:
            raise TypeError("the function to differentiate returned None")
        return result

    return of_chosen, args[numbers[0]] if is_single else tuple(args[n] for n in numbers)


def _fresh_input(leaf: Array) -> Tensor:
    """A Node of its own for each argument keeps nested calls apart."""
    tensor = identity(leaf) if is_live(leaf) else Tensor(bare(leaf), True)
    if isinstance(leaf, Tensor):
        tensor.name = leaf.name
    if not isinstance(concrete(leaf), np.ndarray) and hasattr(tensor, "_is_array"):
        del tensor._is_array  # a number, for which `x += 1` makes a new one
    return tensor


def _matching(seed: Array, out: Tensor) -> Array:
    seed = seed if is_live(seed) else real_array(bare(seed))
    if seed.shape != out.shape:
        raise ValueError(f"a vector of shape {seed.shape} was given for a value of {out.shape}")
    return seed.astype(out.dtype) if seed.dtype != out.dtype else seed


@no_grad()
def _require_linear_rules(recorded: Recording) -> None:
    """A user's rule may clip or normalise its gradient. Then `transposed` does not apply."""
    ones = list(map(ones_like, recorded.outputs))
    plain = recorded.gradients(ones)
    for factor in (-(2.0**20), 2.0**-20):  # powers of two leave the digits alone
        scaled = recorded.gradients([factor * seed for seed in ones])
        for a, b in zip(plain, scaled, strict=True):
            if a.size and is_violated(abs(b / factor - a) > 1e-4 * np.max(abs(a))):
                raise ValueError(
                    "jvp needs rules that are linear in g, and that of an op of your own is not: "
                    "multiply by the jacobian instead"
                )
