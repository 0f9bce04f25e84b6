"""Holds one round's updates against the true gradient of one cost."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ...core.tensor import Tensor
from ..precision import EPSILONS, NOISE_MARGIN, largest, rounding_floor
from ..report import Row
from ..verdict import Truth, judge
from .costs import Cost
from .optimizers import clippings, decay_terms, find_intake, stated_rate
from .replay import Reading, Replay, nudged_starts, plain
from .rounds import Round, fingerprint, is_zero
from .tape import Step, Value, stripped
from .truth import Graph
from .updates import Parameter

_nudged: WeakKeyDictionary[Round, dict[Step, Value] | None] = WeakKeyDictionary()


@dataclass
class Fit:
    """Which parameters are right, if all share the factor between update and rate × gradient."""

    right: set[str]
    rates: dict[str, float]
    factor: float


class Case:
    """The round is replayed at its own parameters and at a point nearby, and both must agree."""

    def __init__(self, round: Round, cost: Cost, reading: Reading) -> None:
        self.round, self.cost, self.reading = round, cost, reading
        self.forward = round.upstream(cost.outputs)
        # Parts of the forward pass may be computed twice. To read a parameter is not yet one.
        marks = {
            fingerprint(s)
            for s in self.forward
            if stripped(s) not in round.starts and s.kind != "copy" and not is_zero(s)
        }
        self.forward |= {s for s in round.needed - self.forward if fingerprint(s) in marks}
        self.intakes = {u: find_intake(round, self.forward, u) for u in round.updates}
        stated = {name: self._stated(group[0]) for name, group in round.groups.items()}
        usual = next(filter(None, stated.values()), 1.0)  # to leave the rate out is no choice
        self.stated = {name: rate or usual for name, rate in stated.items()}
        self.starts = [{start: _start_value(start) for start in round.starts}]
        if round not in _nudged:
            _nudged[round] = nudged_starts(round)
        self.starts += filter(None, [_nudged[round]])
        self.replays = self._replays(reading)
        self.graphs = [self._differentiated(replay) for replay in self.replays]
        self.truths = {name: self._truth(name, self.graphs) for name in round.groups}
        floor = rounding_floor(
            round.precision, max(step.size for step in self.forward or round.starts)
        )
        self.floor = max(floor, 1e-9 if self.graphs[0].is_exact else 1e-6)
        self.noise: dict[str, tuple[float, float]] = dict.fromkeys(round.groups, (0.0, 0.0))
        self.fit, self.has_noise = self.fitted(self.replays), False

    def _stated(self, parameter: Parameter) -> float | None:
        if not parameter.updates:
            return None
        update = parameter.updates[-1 if parameter.updates[0].is_late else 0]
        intake, outer = self.intakes[update], stated_rate(self.round, self.forward, update.change)
        if intake.is_plain:
            return outer
        if outer and intake.step.name:  # with a rate behind it, a factor in `dW = …` is no rate
            return 1.0
        return stated_rate(self.round, self.forward, intake.step) or 1.0

    def _replays(self, reading: Reading) -> list[Replay]:
        """Replays in which each optimizer is swapped for plain descent."""
        changes = {
            update.change: _multiple(intake.sign, intake.step)
            if intake.sign
            else _zero(update.change)
            for update, intake in self.intakes.items()
            if not intake.is_plain
        }
        if not reading.clipping:
            changes |= {s: _multiple(1, s.args[0]) for s in clippings(self.round, self.forward)}
        if not reading.decay:
            for step, (factor, version) in decay_terms(self.round, self.forward).items():
                changes[step] = _multiple(factor, version, step.shape)
        return [Replay(self.round, starts, reading, changes) for starts in self.starts]

    def _differentiated(self, replay: Replay) -> Graph:
        return self.differentiate(Graph(replay, self.cost.outputs))

    def differentiate(self, graph: Graph) -> Graph:
        total = self.cost.total(graph)
        if isinstance(total, Tensor) and total.requires_grad:
            (total * self.cost.sense).backward()
        return graph

    def _truth(self, name: str, graphs: list[Graph]) -> np.ndarray:
        group = self.round.groups[name]
        return np.array(
            [np.concatenate([g.gradient(p.old).ravel() for p in group]) for g in graphs]
        )

    @property
    def witnesses(self) -> set[str]:
        """The right parameters whose gradient is more than rounding, and so shows something."""
        least = 1e-10 * max(map(largest, self.truths.values()))
        return {name for name in self.fit.right if largest(self.truths[name]) > least}

    def gradient_steps(self, parameter: Parameter) -> list[Step]:
        """Where the program has worked out the gradient, and no optimizer has mixed it up yet."""
        return [self.intakes[update].step for update in parameter.updates] or [parameter.new]

    def given(self, name: str, replays: list[Replay]) -> np.ndarray | None:
        """For each point, the step against the gradient, or the returned gradient; flat."""
        rows = []
        for replay in replays:
            parts = []
            for parameter in self.round.groups[name]:
                old, new = plain(replay(parameter.old)), plain(replay(parameter.new))
                if np.squeeze(new).shape != np.squeeze(old).shape or old.size != parameter.old.size:
                    return None
                parts.append(old.ravel() - new.ravel() if parameter.updates else new.ravel())
            rows.append(np.concatenate(parts))
        return np.array(rows)

    def allowance(self, name: str, rate: float) -> float:
        """How far rounding may have moved the entries of `given / rate`."""
        of_given, of_truth = self.noise[name]
        return (
            self.floor * largest(self.truths[name])
            + of_truth
            + (of_given + self._lost[name]) / abs(rate)
        )

    @cached_property
    def _lost(self) -> dict[str, float]:
        """A step is found as old − new, which loses its last digits."""
        return {
            name: max(
                8 * EPSILONS["float64"] * largest(plain(p.old.value)) * len(p.updates) ** 0.5
                for p in group
            )
            for name, group in self.round.groups.items()
        }

    def own_rate(self, name: str, given: np.ndarray | None) -> float | None:
        """The number r for which given = r × truth, if there is one."""
        if given is None or not (size := largest(truth := self.truths[name][-len(given) :])):
            return None
        rate = float(np.vdot(truth / size, given) / np.vdot(truth / size, truth))
        return rate if rate and self._agrees(name, given, rate) else None

    def _agrees(self, name: str, given: np.ndarray | None, rate: float) -> bool:
        if given is None:
            return False
        return largest(given / rate - self.truths[name][-len(given) :]) <= self.allowance(
            name, rate
        )

    def fitted(self, replays: list[Replay]) -> Fit:
        """One factor for all parameters, on top of one rate or of the rates that they state."""
        given = {name: self.given(name, replays) for name in self.truths}
        options = [(1.0, self.stated)]
        if self.round.updates or not self.cost.is_own:  # beside its cost, a gradient is exact
            for name in sorted(given, key=lambda name: -self.truths[name].size):
                rate = self.own_rate(name, given[name])
                if (
                    rate
                    and rate > 0
                    and self.allowance(name, rate) < 0.05 * largest(self.truths[name])
                ):
                    factor = rate / self.stated[name]
                    if not any(abs(factor / known - 1) < 1e-12 for known, _ in options[1:]):
                        options += [
                            (factor, self.stated),
                            (factor, dict.fromkeys(given, self.stated[name])),
                        ]
        fits = []
        for factor, stated in options:
            rates = {name: factor * stated[name] for name in given}
            right = {name for name in given if self._agrees(name, given[name], rates[name])}
            fits.append(Fit(right, rates, factor))
            if len(right) == len(given):
                return fits[-1]
        if self.cost.is_own and any(self.truths[name].any() for name in fits[0].right):
            return fits[0]
        return max(fits, key=lambda fit: len(fit.right))

    def refitted(self) -> "Case | None":
        """If only factors differ, it is open which gradients are the wrong ones: the other view."""
        if self.round.returned_cost or not self.is_off_by_factors:
            return None
        rates = {name: self.own_rate(name, self.given(name, self.replays)) for name in self.truths}
        factors = [
            rate / self.stated[n] for n, rate in rates.items() if rate and n not in self.fit.right
        ]
        if max(factors, default=0) <= 0:
            return None
        other, factor = copy.copy(self), next(factor for factor in factors if factor > 0)
        wanted = {name: factor * self.stated[name] for name in rates}
        right = {n for n in rates if self._agrees(n, self.given(n, self.replays), wanted[n])}
        other.fit = Fit(right, wanted, factor)
        return other

    @cached_property
    def is_off_by_factors(self) -> bool:
        """Whether each wrong gradient is at least a multiple of the true one."""
        wrong = self.truths.keys() - self.fit.right
        return all(self.own_rate(name, self.given(name, self.replays)) for name in wrong)

    def is_far_off(self) -> bool:
        """Whether a sizeable gradient points the wrong way, which rounding cannot explain."""
        sizes = {name: largest(truth) for name, truth in self.truths.items()}
        for name in sizes.keys() - self.fit.right:
            given, truth = self.given(name, self.replays), self.truths[name]
            if given is None or not 1e-6 * max(1e-2, *sizes.values()) < sizes[name] < np.inf:
                continue
            if np.vdot(given, truth) < 0.999 * np.linalg.norm(given) * np.linalg.norm(truth):
                return True
        return False

    def measure_noise(self) -> None:
        """Allow for what rounding does here, as where a sigmoid saturates or a sum cancels."""
        if self.is_right or self.has_noise:
            return
        self.has_noise = True
        replays = self._replays(replace(self.reading, rounding=True))
        graphs = [self._differentiated(replay) for replay in replays]
        for name, truth in self.truths.items():
            given, again = self.given(name, self.replays), self.given(name, replays)
            is_usable = given is not None and again is not None and np.isfinite(given).all()
            moved = largest(given - again) if is_usable else 0.0  # type: ignore[operator]
            changes = np.nan_to_num([moved, largest(truth - self._truth(name, graphs))], nan=np.inf)
            self.noise[name] = NOISE_MARGIN * changes[0], NOISE_MARGIN * changes[1]
        self.fit = self.fitted(self.replays)
        vars(self).pop("is_off_by_factors", None)

    @property
    def is_right(self) -> bool:
        return len(self.fit.right) == len(self.truths)

    def rows(self) -> list[Row]:
        return [self._row(name, group) for name, group in self.round.groups.items()]

    def _row(self, name: str, group: list[Parameter]) -> Row:
        first, rate = group[0], self.fit.rates[name]
        shape = first.old.shape if len(group) == 1 else (sum(p.old.size for p in group),)
        given, truths = self.given(name, self.replays), self.truths[name]
        if given is None:
            old, new = first.old.shape, first.new.shape
            problem = f"its update changes its shape from {old} to {new}"
            finding = problem if first.updates else f"its gradient has the shape {new}, not {old}"
            return Row(name, shape, largest(truths[0]), None, "fail", [finding], tensor=name)
        rows = [
            judge(
                name,
                (mine / rate).reshape(shape),
                Truth(true.reshape(shape), self.allowance(name, rate)),
            )
            for mine, true in zip(given, truths, strict=True)
        ]
        row = next((row for row in rows if row.status != "pass"), rows[0])
        row.findings = row.findings[-1:] if row.status != "pass" else []
        return row


def _start_value(start: Step) -> Value:
    value = start.value
    return value.astype(float) if hasattr(value, "astype") else np.float64(value)


def _zero(step: Step) -> Callable[[Replay], Value]:
    return lambda replay: np.zeros(step.shape)


def _multiple(factor: float, step: Step, shape: tuple[int, ...] = ()) -> Callable[[Replay], Value]:
    return lambda replay: factor * (np.reshape(replay(step), shape) if shape else replay(step))
