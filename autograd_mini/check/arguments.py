"""A function under test, with its arguments as named float64 arrays."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from ..arrays.operators import Function
from ..arrays.tree import Leaf, Tree, flatten, leaves_like, tree_map, unflatten
from ..core.op import Array, no_grad
from ..core.tensor import Tensor
from .libraries import Library
from .precision import as_float64, dtype_name
from .relations import Lengths

NOT_REPEATABLE = "the function gives different results for the same input: fix its random draws"


class Arguments:
    def __init__(self, f: Function, args: Sequence[Tree], names: Sequence[str] | None) -> None:
        if names is not None and len(names) != len(args):
            raise ValueError(f"there are {len(names)} names for {len(args)} arguments")
        self.f, self.args = f, args
        self.leaves, self.structure = flatten(tuple(args))
        self.top_names = list(names or _parameter_names(f, args))
        self.names = [path for path, _ in self.matching(args)]

    def matching(self, trees: Sequence[Tree]) -> list[tuple[str, Leaf]]:
        """The named leaves of `trees`, one for each argument. None and ... cover whole branches."""
        found = []
        for arg, tree, name in zip(self.args, trees, self.top_names, strict=True):
            found += leaves_like(flatten(arg)[1], _with_skips(arg, tree), str(name))
        return found

    def choose(self, numbers: list[int]) -> None:
        """Differentiate for these leaves. The others stay as they are, but in float64."""
        self.chosen, self.values = numbers, [as_float64(self.leaves[k]) for k in numbers]
        floats = {k for k, leaf in enumerate(self.leaves) if is_float_array(leaf)}
        self.fixed = {k: as_float64(self.leaves[k]) for k in floats - set(numbers)}

    def inputs(self, values: Sequence[np.ndarray], library: Library) -> list[Array]:
        pairs = zip(self.chosen, values, strict=True)
        return [library.variable(value, self.leaves[k]) for k, value in pairs]

    def call(self, inputs: Sequence[Array], library: Library) -> Tree:
        """`f` with these in place of the chosen leaves. It gets copies, which it may overwrite."""
        leaves = dict(zip(self.chosen, inputs, strict=True))
        leaves |= {k: library.constant(value, self.leaves[k]) for k, value in self.fixed.items()}
        args = [leaves[k] if k in leaves else _copy(leaf) for k, leaf in enumerate(self.leaves)]
        return self.f(*unflatten(self.structure, args))

    def first_that_works(self, libraries: Sequence[Library]) -> tuple[Library, Tree]:
        """The first library whose arrays `f` takes, and its result."""
        errors = []
        for library in libraries:
            try:
                with library.in_float64():
                    return library, self.call(self.inputs(self.values, library), library)
            except Exception as error:
                errors.append(error)
        raise errors[0]

    @contextmanager
    def restored(self) -> Iterator[None]:
        """`f` may keep its arguments, as in `self.W = W`. So its last call gets the originals."""
        saved = list(map(_copy, self.leaves))
        arrays = {k: leaf for k, leaf in enumerate(self.leaves) if isinstance(leaf, np.ndarray)}

        def undo_writes() -> None:
            for k, array in arrays.items():
                if array.flags.writeable:
                    array[...] = saved[k]

        try:
            with no_grad(), np.errstate(all="ignore"):
                yield
        finally:
            undo_writes()
            with suppress(Exception), no_grad(), np.errstate(all="ignore"):  # it was judged already
                self.f(*unflatten(self.structure, (dict(enumerate(saved)) | arrays).values()))
            undo_writes()

    def sizes(self) -> Lengths:
        pairs = zip(self.names, self.leaves, strict=True)
        shapes = [(name, tuple(getattr(leaf, "shape", ()))) for name, leaf in pairs]
        axes = [
            (size, f"the length of axis {k} of {name}")
            for name, shape in shapes
            for k, size in enumerate(shape)
        ]
        return axes + [(math.prod(shape), f"the size of {name}") for name, shape in shapes]


def is_float_array(leaf: Leaf) -> bool:
    return dtype_name(leaf).startswith(("float", "bfloat")) or isinstance(leaf, np.floating)


def is_float(leaf: Leaf) -> bool:
    return isinstance(leaf, float) or is_float_array(leaf)


def is_repeatable(f: Callable[[list[np.ndarray]], float], values: list[np.ndarray]) -> bool:
    results = [f(values) for _ in range(6)]
    return bool(np.allclose(results, results[0], rtol=1e-12, atol=0, equal_nan=True))


def _copy(leaf: Leaf) -> Leaf:
    if isinstance(leaf, Tensor):
        return Tensor(leaf.data, leaf.requires_grad, leaf.name)
    if hasattr(leaf, "requires_grad_"):  # PyTorch's
        return leaf.detach().clone().requires_grad_(leaf.requires_grad)
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _with_skips(arg: Tree, tree: Tree) -> Tree:
    """`tree`, with each `...` repeated for all the leaves of `arg` that it stands for."""
    if tree is ...:
        return tree_map(lambda leaf: ..., arg)
    if isinstance(arg, dict) and isinstance(tree, dict):
        return {key: _with_skips(arg.get(key), member) for key, member in tree.items()}
    if isinstance(arg, list | tuple) and isinstance(tree, list | tuple) and len(arg) == len(tree):
        return list(map(_with_skips, arg, tree))
    return tree


def _parameter_names(f: Function, args: Sequence[Tree]) -> list[str]:
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    own = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    own += [f"args[{k}]" for k in range(len(own), len(args))]
    tensor_names = [arg.name if isinstance(arg, Tensor) else None for arg in args]
    return [name or default for name, default in zip(tensor_names, own, strict=False)]
