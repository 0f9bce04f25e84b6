"""Recognises the values of a hand-written backward pass that are true gradients of something."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...core.tensor import Tensor
from .case import Case
from .replay import as_floats
from .tape import Step, Value, descendants, in_order
from .truth import Graph

Mark = tuple[object, ...] | None


class Landmarks:
    """The gradient of each forward value, and the part of it that each use sends back.

    A value is given at each of the case's points, so that even a single number has a direction.
    """

    def __init__(self, case: Case) -> None:
        self.case = case

    @cached_property
    def _scales(self) -> dict[Mark, set[float]]:
        """For each direction that a true gradient has, their signed sizes."""
        graphs = [_GraphOfUses(replay, self.case.cost.outputs) for replay in self.case.replays]
        for graph in graphs:
            self.case.differentiate(graph)
        scales = defaultdict(set)
        for tensors in zip(*([*g.tensors.values(), *g.uses] for g in graphs), strict=False):
            if all(tensor.grad is not None for tensor in tensors):
                gradients = [np.asarray(tensor.grad) for tensor in tensors]
                forms, first = [gradients], gradients[0]
                if first.T.shape != first.shape:  # a convention, unless the shape hides it
                    forms.append([gradient.T for gradient in gradients])
                for gradient in map(_joined, forms):
                    scales[_direction(gradient)].add(_scale(gradient))
        return {direction: sizes for direction, sizes in scales.items() if direction}

    @cached_property
    def values(self) -> dict[Step, list[Value]]:
        """Of the backward pass."""
        case = self.case
        steps = in_order(case.round.needed - case.round.starts)
        return {
            s: [replay(s) for replay in case.replays]
            for s in steps
            if s.is_float
            and not s.is_partial_write
            and (s not in case.forward or not case.forward.issuperset(s.users))
        }

    @cached_property
    def true(self) -> set[Step]:
        """The steps that are a multiple of some true gradient."""
        return {step for step, values in self.values.items() if self.has_direction(values)}

    @cached_property
    def carrying(self) -> set[Step]:
        """The steps that are computed from a gradient, unlike a slope or a cached input."""
        return descendants(self.true, self.case.round.needed)

    @cached_property
    def factors(self) -> dict[Step, set[str]]:
        """For each of the true steps, by what factors it differs from true gradients."""
        joined = {step: _joined(self.values[step]) for step in self.true}
        return {
            step: {rounded(_scale(array) / size) for size in self._scales[_direction(array)]}
            for step, array in joined.items()
        }

    @cached_property
    def rescaled(self) -> set[Step]:
        """The true steps whose factor is another than that of the gradients they are made from."""
        inherited, found = dict[Step, set[str]](), set()
        for step in in_order(self.carrying):
            earlier = set().union(*(inherited.get(parent, ()) for parent in step.parents))
            inherited[step] = self.factors.get(step, earlier)
            if earlier and earlier.isdisjoint(inherited[step]):
                found.add(step)
        return found

    def has_direction(self, values: Sequence[Value]) -> bool:
        return _direction(_joined(values)) in self._scales


class _GraphOfUses(Graph):
    """Each use of a value that has several gets a Tensor of its own, and so a gradient."""

    uses: Sequence[Tensor] = ()

    def __call__(self, step: Step) -> Value:
        value = super().__call__(step)
        if isinstance(value, Tensor) and len(step.users) > 1 and step.size < 100_000:
            self.uses = self.uses or []
            self.uses.append(value := value * 1.0)  # type: ignore[attr-defined]
        return value


def _joined(values: Sequence[Value]) -> np.ndarray:
    return np.concatenate([as_floats(value).ravel() for value in values])


def _checksum(array: np.ndarray) -> Mark:
    if not 0 < (size := np.abs(array).sum()) < np.inf:
        return None
    digits = 6 if array.size > 4 else 9  # few entries would often agree by chance
    return array.size, *(
        f"{x:.{digits}g}" for x in (array[::3].sum() / size + 2, size, array[1::2] @ array[1::2])
    )


def _direction(array: np.ndarray) -> Mark:
    """Equal for arrays that are multiples of each other, as any two single numbers are."""
    if np.count_nonzero(array) < 2 or not 0 < abs(scale := _scale(array)) < np.inf:
        return None
    return _checksum(array / scale)


def _scale(array: np.ndarray) -> float:
    return float(np.copysign(np.abs(array).max(initial=0), array.sum()))


def rounded(factor: float) -> str:
    return f"{factor:.5g}"
