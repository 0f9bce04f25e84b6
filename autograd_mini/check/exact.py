"""The engine's gradient as a reference, and how far the user's rounding could move it."""

import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from ..arrays.nans import checked_backprop
from ..core.backprop import ApplyRule, apply_rule
from ..core.graph import Node
from ..core.op import Array, Op, enable_grad, set_to, watcher
from ..core.tensor import Tensor
from .kinks import Kinks
from .layout import Layout
from .precision import EPSILONS, NOISE_MARGIN, UNDERFLOW, dtype_name, rounding_floor
from .relations import Lengths
from .verdict import Truth

Watcher = Callable[[Op, list[Array]], Array]


class Exact:
    """The gradient of the scalar `f` at `values`, for someone who computes in `precision`."""

    def __init__(
        self, f: Callable[[list[Tensor]], Array], values: list[np.ndarray], precision: str
    ) -> None:
        self.f, self.layout, self.precision = f, Layout(values), precision
        self.x, self.random = self.layout.join(values), np.random.default_rng(0)
        self.shapes: dict[tuple[int, ...], None] = {}
        with set_to(watcher, self._survey):
            self.leaves, self.root = self._record(self.x)
        self.kinks = Kinks(self.gradient, self.x, self.layout)
        self.sides = () if self.kinks.cancel else (1, -1)
        for side in self.sides:
            self.kinks.add(self.kinks.jump_to(self.gradient(self.x, _off_zero(side, 0))))

    def _record(self, x: np.ndarray) -> tuple[list[Node], Node]:
        with enable_grad():
            leaves = [Tensor(value, requires_grad=True) for value in self.layout.split(x)]
            result = self.f([leaf.copy() for leaf in leaves])  # it may write to the copies
        if not (isinstance(result, Tensor) and result.requires_grad):
            raise TypeError("its result does not come from Tensor operations")
        return [leaf.node for leaf in leaves], result.node

    def gradient(
        self, x: np.ndarray, run: Watcher | None = None, rule: ApplyRule = apply_rule
    ) -> np.ndarray:
        try:
            with set_to(watcher, run):
                leaves, root = self._record(x)
            found = checked_backprop({root: np.float64(1)}, rule, leaves[0].order, set(leaves))
            return self.layout.join([found.get(leaf) for leaf in leaves])
        except (ValueError, ArithmeticError):  # a change took the function out of its domain
            return np.full(len(x), np.nan)

    def _survey(self, op: Op, values: list[Array]) -> Array:
        self.shapes |= {value.shape: None for value in values if isinstance(value, np.ndarray)}
        if self.precision == "float64" and "float32" in map(dtype_name, values):
            self.precision = "float32"
        return op.forward(*values)

    def sizes(self) -> Lengths:
        lengths = [(n, "the length of an axis in the function") for s in self.shapes for n in s]
        sizes = [(math.prod(s), "the size of an array in the function") for s in self.shapes]
        return lengths + sizes

    def _noise(self, precision: str) -> np.ndarray:
        """What it does to the gradient if each op makes an error as large as its rounding."""

        def rounded(value: Array) -> Array:  # towards 0, so that a probability never passes 1
            if isinstance(value, tuple):
                return type(value)(map(rounded, value))
            if not (isinstance(value, np.ndarray | np.floating) and value.dtype.kind == "f"):
                return value
            return value * (1 - 2 * EPSILONS[precision] * self.random.uniform(0.25, 1, value.shape))

        def run(op: Op, values: list[Array]) -> Array:
            out = op.forward(*values)
            only_moves_entries = op.is_choice or (op.is_linear and not op.is_sum)
            # Nothing is known of an op of the user's: it may well give whole numbers.
            return out if only_moves_entries or op.is_own else rounded(out)

        def rule(node: Node, position: int, g: Array) -> Array:
            return rounded(apply_rule(node, position, g))

        with warnings.catch_warnings():  # a `scan` may notice these errors, and run uncompiled
            warnings.simplefilter("ignore")
            runs = np.array([self.gradient(rounded(self.x), run, rule) for _ in range(3)])
        noise = np.fmax.reduce(np.minimum(abs(runs - self.kinks.at_x), abs(runs - self.kinks.true)))
        is_jump = self.kinks.width > 1e-12  # which is no rounding error
        return np.where(is_jump, 0, np.nan_to_num(noise, posinf=0))

    def truths(
        self, gradients: Sequence[np.ndarray | None], rtol: float | None, update_error: float
    ) -> list[Truth]:
        given, layout, kinks = self.layout.join(gradients), self.layout, self.kinks
        precision = self.precision if rtol is None else "float64"
        floor = rounding_floor(precision, max((n for s in self.shapes for n in s), default=1))
        floor = floor if rtol is None else min(floor, rtol)
        noise = self._noise(precision)
        own_rounding = NOISE_MARGIN * noise + UNDERFLOW[precision] + update_error * abs(self.x)
        # An entry's own few samples may all be lucky, so the typical noise counts for each too.
        means = np.array([part.sum() / max(part.size, 1) for part in layout.split(noise)])
        typical = np.minimum(layout.largest(noise), 8 * means[layout.owners])
        sizes = layout.largest(abs(kinks.true) + np.maximum(kinks.high, -kinks.low))
        allowance = own_rounding + NOISE_MARGIN * typical + floor * sizes
        granted = (rtol or 0) * sizes

        true = kinks.nearest(given, allowance + granted)
        if self.precision != "float64" and not (abs(given - true) <= allowance + granted).all():
            for side in self.sides:  # rounding may have put a sum on the other side of a kink
                other = self.gradient(self.x, _off_zero(side, 4 * EPSILONS["float32"]))
                true = other if (abs(given - other) <= allowance + granted).all() else true
        own_rounding += floor * sizes * (kinks.width > 0)
        return layout.truths(Truth(true, allowance, own_rounding, granted, kinks.width), precision)


def _off_zero(side: int, reach: float) -> Watcher:
    """Puts each sum that is 0 on one side of it, as `z >= 0` does where we have `z > 0`."""

    def run(op: Op, values: list[Array]) -> Array:
        out = op.forward(*values)
        if not (op.is_sum and out.dtype == np.float64 and out.size):
            return out
        is_zero = abs(out) <= 1e-100 + (reach and reach * np.median(abs(out)))
        return np.where(is_zero, side * 1e-150, out)[()]

    return run
