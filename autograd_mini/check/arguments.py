"""The arguments of a function under test, as named float64 arrays."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays.tree import flatten, leaves_like, unflatten
from ..core.op import no_grad
from ..core.tensor import Tensor
from .verdict import as_float64

NOT_REPEATABLE = "the function gives different results for the same input: fix its random draws"


class Arguments:
    def __init__(self, f: Callable[..., Any], args: Sequence[Any], names: Any = None) -> None:
        if names is not None and len(names) != len(args):
            raise ValueError(f"there are {len(names)} names for {len(args)} arguments")
        self.f = f
        self.leaves, self.structure = flatten(tuple(args))
        self.top_names = list(names or _parameter_names(f, args))
        self.names = [path for path, _ in self.matching(args)]
        self.chosen: list[int] = []
        self.values: list[np.ndarray] = []

    def matching(self, trees: Sequence[Any]) -> list[tuple[str, Any]]:
        """The named leaves of `trees`, one tree for each argument. None stands for a whole one."""
        found = []
        for structure, tree, name in zip(self.structure[2], trees, self.top_names, strict=True):
            blank = unflatten(structure, [None] * len(self.leaves))
            found += leaves_like(structure, blank if tree is None else tree, str(name))
        return found

    def choose(self, numbers: list[int]) -> None:
        """Differentiate for these leaves. The others stay as they are, but in float64."""
        self.chosen, self.values = numbers, [as_float64(self.leaves[k]) for k in numbers]
        self.fixed = [as_float64(leaf) if is_float_array(leaf) else leaf for leaf in self.leaves]

    def call(self, values: Sequence[Any]) -> Any:
        leaves = [leaf.copy() if type(leaf) is np.ndarray else leaf for leaf in self.fixed]
        for number, value in zip(self.chosen, values, strict=True):
            leaves[number] = value
        return self.f(*unflatten(self.structure, leaves))

    def sizes(self) -> list[tuple[int, str]]:
        """The lengths that a wrong factor may come from."""
        shapes = [
            (n, tuple(getattr(leaf, "shape", ())))
            for n, leaf in zip(self.names, self.leaves, strict=True)
        ]
        axes = [
            (size, f"the length of axis {k} of {n}")
            for n, shape in shapes
            for k, size in enumerate(shape)
        ]
        return axes + [(int(np.prod(shape)), f"the size of {name}") for name, shape in shapes]


def is_float_array(leaf: Any) -> bool:
    return "float" in str(getattr(leaf, "dtype", ""))


def varying_one(
    f: Callable[[list[Any]], Any], values: list[np.ndarray], number: int, wrap: Any = np.array
) -> Callable[[np.ndarray], Any]:
    """The scalar `f` as a function of one of its arrays. It may overwrite what it gets."""

    def of_one(x: np.ndarray) -> Any:
        result = as_float64(
            f([wrap(x if k == number else value) for k, value in enumerate(values)])
        )
        if result.size != 1:
            raise ValueError(
                f"a scalar function is needed, but its result has shape {result.shape}"
            )
        return result.item()

    return of_one


@no_grad()
@np.errstate(all="ignore")
def is_repeatable(f: Callable[[list[Any]], Any], values: list[np.ndarray], wrap: Any) -> bool:
    results = [varying_one(f, values, 0, wrap)(values[0]) for _ in range(6)]
    return bool(np.allclose(results, results[0], rtol=1e-12, atol=0, equal_nan=True))


def _parameter_names(f: Any, args: Sequence[Any]) -> list[str]:
    try:
        parameters = inspect.signature(f).parameters.values()
    except (TypeError, ValueError):
        parameters = []  # type: ignore[assignment]
    own = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    own += [f"args[{k}]" for k in range(len(own), len(args))]
    tensor_names = [getattr(arg, "name", None) if isinstance(arg, Tensor) else None for arg in args]
    return [name or default for name, default in zip(tensor_names, own, strict=False)]
