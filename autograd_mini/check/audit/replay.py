"""Computes a round's steps again on plain arrays: in float64, and for any parameters."""

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..precision import largest_finite
from .rounds import Round
from .tape import ACTIVATING, COMPARING, Step, Unclear, Value, filled, in_order, place, recorded
from .tracking import is_table

GUARD = 1e-4  # a constant up to this size is only there to keep log() and division finite
ROUNDED = {"add", "subtract", "multiply", "divide", *ACTIVATING}
KINKS = {"maximum", "minimum", "abs", "greater", "less", *COMPARING}
NEAR, FAR = (1e-3, 1e-5), (2.0,) * 3  # how far parameters are moved, in units of their mean size
SINGLE = (np.float32, np.float16, np.longdouble)


@dataclass(frozen=True)
class Reading:
    """What a program leaves open. A gradient is right if it is right under any reading."""

    ties: str = "shared"  # who gets the gradient of maximum(x, 0) at 0; or "constant", "variable"
    guards: bool = True  # if not, log(p + 1e-8) means log(p)
    decay: bool = True  # if not, terms that only shrink a parameter are left out
    clipping: bool = True  # if not, gradients on their way back are not clipped
    targets: bool = True  # if not, no gradient flows into a value called "target", as in Q-learning
    rounding: bool = False  # whether to disturb the last bit of each value, to see what that does


class Replay:
    """`replay(step)` is the step's value. `changes` compute some steps in another way."""

    def __init__(
        self,
        round: Round,
        starts: Mapping[Step, Value],
        reading: Reading = Reading(),  # noqa: B008
        changes: Mapping[Step, Callable[["Replay"], Value]] | None = None,
    ) -> None:
        self.round, self.starts, self.reading = round, starts, reading
        self.values, self.changes = dict(starts), changes or {}
        self.unchanged: Replay | None = None
        self.affected = round.live
        self.writable: set[Step] = set()  # written arrays that nobody else holds

    def edited(
        self, changes: Mapping[Step, Callable[["Replay"], Value]], affected: set[Step]
    ) -> "Replay":
        """A replay with more changes, which takes all steps but the `affected` from this one."""
        other = Replay(self.round, self.starts, self.reading, {**self.changes, **changes})
        other.unchanged, other.affected = self, affected
        return other

    def __call__(self, wanted: Step) -> Value:
        values, stack = self.values, [wanted]
        while stack:
            step = stack[-1]
            if step in values:
                pass
            elif self.unchanged and step not in self.affected:
                values[step] = self.unchanged(step)
            elif step in self.changes:
                values[step] = self.changes[step](self)
            elif step not in self.affected:
                values[step] = widened(step.value)
            elif missing := [parent for parent in step.parents if parent not in values]:
                stack += missing
                continue
            else:
                values[step] = self._computed(step)
            stack.pop()
        self.writable.discard(wanted)
        return values[wanted]

    def _computed(self, step: Step) -> Value:
        if step.function is None:
            raise Unclear(
                f"The audit cannot see into `{step.kind}` on {place(step)}, "
                "which takes values that depend on the parameters."
            )
        args, options = self.arguments(step, self.values.__getitem__)
        if step.kind == "setitem":
            return self._written(step, *args)
        value = widened(
            (np.float64 if step.function in SINGLE else step.function)(*args, **options)
        )
        if step.kind == "getitem" and step.args[0] in self.writable:
            return copy.copy(value)
        return self.disturbed(step, value, value)

    def _written(self, step: Step, array: Value, index: Value, new: Value) -> Value:
        if (old := step.args[0]) in self.writable:
            for read in old.users:
                if read is not step and read.number < step.number and read not in self.changes:
                    self(read)
        if old in self.writable:
            del self.values[old]
        else:
            array = array.copy()
        array[index] = new
        if step.is_partial_write:
            self.writable.add(step)
        return array

    def arguments(self, step: Step, value_of: Callable[[Step], Value]) -> tuple[list, dict]:
        args = [filled(arg, value_of) for arg in step.args]
        options = filled(step.options, value_of) if step.options else {}
        if step.kind == "astype" or "dtype" in options or step.kind in ("array", "asarray"):
            args = list(map(_wide_type, args))
            options = {key: _wide_type(option) for key, option in options.items()}
        if not self.reading.guards and step.kind in ("add", "clip", "maximum", "minimum"):
            args = [
                arg
                if isinstance(given, Step) and given in self.round.live
                else _unguarded(arg, step)
                for given, arg in zip(step.args, args, strict=True)
            ]
        return args, options

    def disturbed(self, step: Step, result: Value, value: Value) -> Value:
        """`result` times a factor within rounding of 1: equal for equal values, so ties remain."""
        if not self.reading.rounding or step.kind not in ROUNDED or not step.is_float:
            return result
        error = 4e-16 * np.sin(1e5 * np.frexp(np.nan_to_num(np.asarray(value)))[0])
        for parent in step.parents if step.kind == "add" else ():  # to add a zero is exact
            error = error * (as_floats(self(parent)) != 0)
        return np.multiply(result, 1 + error)


def widened(value: Value) -> Value:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.type in SINGLE:
        return value.astype(float)
    return np.float64(value) if type(value) is float else value  # which cannot raise on overflow


def _wide_type(item: Value) -> Value:
    is_type = isinstance(item, str | type | np.dtype)
    return float if is_type and item in (*SINGLE, "float32", "float16", "f", "f4") else item


def _unguarded(constant: Value, step: Step) -> Value:
    if not isinstance(constant, int | float):
        return constant
    if abs(constant) <= GUARD:
        return 0.0
    if step.kind != "add" and abs(constant) >= 30:  # keeps exp() from overflowing
        return constant * np.inf
    return 1.0 if step.kind != "add" and 1 - GUARD <= constant < 1 else constant


def verify(round: Round, steps: set[Step]) -> None:
    """Make sure that the steps, done again, give what the program got."""
    versions: dict[Step, Value] = {}  # of arrays that are being filled

    def value_of(step: Step) -> Value:
        return step.value if versions.get(step) is None else versions[step]

    for step in in_order(steps - round.starts):
        if step.is_partial_write:
            old, (index, new) = step.args[0], filled(step.args[1:], value_of)
            versions[step] = versions.pop(old) if old in versions else old.value.copy()
            versions[step][index] = new
        elif step.function and step.shape and step.kind != "setitem":
            again = step.function(*filled(step.args, value_of), **filled(step.options, value_of))
            got = np.asarray(step.value, float)
            if np.shape(again) == got.shape and np.asarray(again == got).all():
                continue
            slack = 1e-4 * largest_finite(got) + 1e-7
            if np.shape(again) != got.shape or not np.allclose(again, got, 0, slack, True):
                raise Unclear(
                    f"The step on {place(step)} gives another result when it is repeated: "
                    "it is random, or its arrays were changed where the audit cannot see."
                )


def nudged_starts(round: Round) -> dict[Step, Value] | None:
    """Parameters near the program's, at which each `if` on the way goes as it did.

    Zero weights can hide a fault, and so can a wrong factor that is common to one sample's
    gradients. Neither survives a second point. Positive weights hide the other side of a ReLU,
    so if there is a point further off that shows it, that one is taken.
    """
    last = round.ended
    decisions = [s for s in round.live if not s.shape and not s.is_float and s.number < last]
    one_sided = [steps for steps in _kink_inputs(round) if not _has_both_signs(steps, recorded)]
    for seed, distance in enumerate([*(FAR if one_sided else ()), *NEAR]):
        random, starts = np.random.default_rng(seed), {}
        for start in in_order(round.starts):
            value = widened(start.value)
            scale = np.abs(np.asarray(value)).mean() or 1
            starts[start] = value + distance * scale * random.standard_normal(start.shape or None)
        replay = Replay(round, starts)
        try:
            if any(step.function and replay(step) != step.value for step in decisions):
                continue
            results = [as_floats(replay(parameter.new)) for parameter in round.parameters]
            is_finite = all(np.isfinite(result).all() for result in results)
            shows_more = is_finite and any(_has_both_signs(steps, replay) for steps in one_sided)
            if distance in NEAR or shows_more:
                return starts
        except (ValueError, IndexError, Unclear):  # a mask that picks another number of entries
            pass
    return None


def _kink_inputs(round: Round) -> list[list[Step]]:
    """For each place with a kink, such as `maximum(z, 0)` or `z > 0`, the values that met it."""
    found: dict[object, list[Step]] = defaultdict(list)
    for step in round.needed:
        if step.kind in KINKS:
            found[step.site] += [parent for parent in step.parents if parent in round.live][:1]
    return [steps for steps in found.values() if steps]


def _has_both_signs(steps: list[Step], value_of: Callable[[Step], Value]) -> bool:
    values = np.concatenate([as_floats(value_of(step)).ravel() for step in steps])
    return bool((values < 0).any() and (values > 0).any())


def as_floats(value: Value) -> np.ndarray:
    return np.asarray(value.to_numpy() if is_table(value) else value, float)
