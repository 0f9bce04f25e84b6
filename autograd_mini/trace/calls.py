"""A call of a user's function: which arguments are inputs of its Program, and which are fixed."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from ..arrays.nans import careful
from ..arrays.operators import Options
from ..arrays.tree import Structure, flatten
from ..arrays.values import concrete, has_own_arithmetic
from ..core.op import Array, recording
from ..core.tensor import Tensor
from .program import Program
from .tracer import Tracer


class Call:
    """The arguments of one call: the `inputs` of a Program, and a cache `key` for all the rest."""

    def __init__(
        self, args: tuple, options: Options, is_differentiable: bool, varying: int = 0
    ) -> None:
        """Arrays and floats are inputs, and so is anything among the first `varying` leaves.

        The Program of a `scan` or a `vmap` `is_differentiable`: it keeps its ops whole, takes
        Tensors as inputs, and changes none. That of a `jit` takes the Tensors' values and
        gradients, and returns their new ones.
        """
        self.args, self.options, self.is_differentiable = args, options, is_differentiable
        self.leaves, self.structure = flatten((args, options))
        self.positions: list[int] = []  # of the inputs among the leaves
        self.tensors: list[Tensor] = []  # whose values and gradients are further inputs
        self.aliases: tuple[int, ...] = ()  # which of those are one and the same object
        self.objects: list[tuple[str, object]] = []
        kinds: list[object] = []
        for position, leaf in enumerate(self.leaves):
            kind: object = type(leaf)
            if isinstance(leaf, Tensor) and not is_differentiable:
                self.tensors.append(leaf)
            elif is_dynamic(leaf) or position < varying:
                self.positions.append(position)
                value = concrete(leaf)
                kind = (
                    isinstance(leaf, Tensor),
                    type(value),
                    getattr(value, "shape", None),
                    getattr(value, "dtype", None),
                )
            else:
                kind = self._fixed(leaf)
            kinds.append(kind)
        kinds += map(self._fixed, unusual_keys(self.structure))
        self.inputs = [self.leaves[position] for position in self.positions]
        self.key = self.structure, *kinds, recording.get(), careful.get(), *np.geterr().values()
        self.is_new = False  # whether the function's environment had to be scanned again
        self.change: str | None = None  # and if so, what had changed in it

    def _fixed(self, item: object) -> Hashable:
        """The key for something that is built into the Program. It tells 1 from 1.0 and True."""
        if type(item) in (int, bool, str):
            return type(item), item
        if isinstance(item, np.number) or type(item) in (float, bytes):
            return repr(item)
        self.objects.append((f"the {type(item).__name__} argument", item))
        return id(item)  # it cannot be reused, since the Environment keeps the object alive

    def program_inputs(self, traced: "Traced") -> list[Array]:
        held = [(t if self.is_differentiable else t.value, t.node.grad) for t in self.tensors]
        return self.inputs + [x for pair in held for x in pair if x is not None] + traced.captured

    def strides(self) -> list[tuple]:
        return [getattr(concrete(item), "strides", ()) for item in self.inputs + self.tensors]


@dataclass(eq=False)
class Traced:
    """What was learned about one kind of call. Without a program, the function has to run."""

    program: Program | None = None  # it takes `Call.program_inputs`
    results: Structure = None  # of the program's first outputs
    captured: list[Tracer] = field(default_factory=list)  # from the traces around it
    updates: list[tuple[int, str, bool]] = field(default_factory=list)  # see `Witness._trace`
    updates_tensors: bool = False
    strides: list[tuple] | None = None  # of the inputs, if writes to views make them matter
    obstacle: str | None = None  # why there is no program, if the user should know


def unusual_keys(structure: Structure) -> list[object]:
    """The keys of all dicts within it, but for strings. These may be equal and yet differ."""
    _, keys, members = structure
    found = flatten([key for key in keys if type(key) is not str])[0] if keys else []
    for member in filter(None, members):
        found += unusual_keys(member)
    return found


def is_dynamic(leaf: object) -> bool:
    """Whether an argument is an input of the Program, and not a part of the cache key."""
    is_array = isinstance(leaf, np.ndarray) and not has_own_arithmetic(leaf)
    return is_array or isinstance(leaf, float | np.number | np.bool_ | Tracer | Tensor)
