"""A call of a user's function: which arguments are inputs of its Program, and which are fixed."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays.nans import careful
from ..arrays.operators import Options
from ..arrays.tree import Structure, flatten
from ..arrays.values import concrete, has_own_arithmetic
from ..core.op import Array, recording
from ..core.tensor import Tensor
from .tracer import Tracer


class Call:
    """The arguments of one call: the `inputs` of a Program, and a cache `key` for all the rest."""

    def __init__(self, args: tuple, options: Options, is_whole: bool, varying: int = 0) -> None:
        """Arrays and floats are inputs, and so is anything among the first `varying` leaves.

        A whole Program (for `scan` and `vmap`) keeps its ops whole, takes Tensors as inputs, and
        changes none. The others (for `jit`) take the Tensors' values, and give their new ones.
        """
        self.args, self.options, self.is_whole = args, options, is_whole
        self.leaves, self.structure = flatten((args, options))
        self.positions: list[int] = []  # of the inputs among the leaves
        self.tensors: list[Tensor] = []  # whose values and gradients are further inputs
        self.twins: tuple[int, ...] = ()  # which of those were given more than once
        self.objects: list[tuple[str, object]] = []
        kinds: list[object] = []
        for position, leaf in enumerate(self.leaves):
            kind: object = type(leaf)
            if isinstance(leaf, Tensor) and not is_whole:
                self.tensors.append(leaf)
            elif varies(leaf) or position < varying:
                self.positions.append(position)
                value = concrete(leaf)
                kind = (
                    isinstance(leaf, Tensor),
                    type(value),
                    getattr(value, "shape", None),
                    getattr(value, "dtype", None),
                )
            elif kind in (int, bool, str):
                kind = kind, leaf
            else:
                self.objects.append((f"the {type(leaf).__name__} argument", leaf))
                kind = id(leaf)  # stays this object's, because the Reach holds on to it
            kinds.append(kind)
        self.inputs = [self.leaves[position] for position in self.positions]
        self.key = self.structure, *kinds, recording.get(), careful.get(), *np.geterr().values()
        self.is_new = False  # whether the function's reach had to be looked at anew
        self.change: str | None = None  # and if so, what had changed in it

    def program_inputs(self, traced: "Traced") -> list[Array]:
        held = [(t if self.is_whole else t.value, t.node.grad) for t in self.tensors]
        return self.inputs + [x for pair in held for x in pair if x is not None] + traced.captured

    def strides(self) -> list[tuple]:
        return [getattr(concrete(item), "strides", ()) for item in self.inputs + self.tensors]


@dataclass(eq=False)
class Traced:
    """What was learned about one kind of call. Without a program, the function has to run."""

    program: Array = None  # it takes `Call.program_inputs`
    results: Structure = None  # of the program's first outputs
    captured: list[Tracer] = field(default_factory=list)  # from the traces around it
    updates: list[tuple[int, str, bool]] = field(default_factory=list)  # tensor, field, not None
    updates_tensors: bool = False
    strides: list[tuple] | None = None  # of the inputs, if writes to views make them matter
    obstacle: str | None = None  # why there is no program, if the user should know
    compiled: Array = None  # for the caller's own use


def varies(leaf: object) -> bool:
    is_array = isinstance(leaf, np.ndarray) and not has_own_arithmetic(leaf)
    return is_array or isinstance(leaf, float | np.number | np.bool_ | Tracer | Tensor)
