"""Holds one round's updates against the true gradient of one cost."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ...core.tensor import Tensor
from ..precision import EPSILONS, NOISE_MARGIN, cosine, largest, rounding_floor
from ..report import Row
from ..verdict import Truth, judge
from .costs import Cost, sum_of
from .optimizers import Intake, clippings, decay_terms, find_intake, stated_rate
from .replay import Reading, Replay, as_floats, nudged_starts
from .rounds import Round, fingerprint, is_zero
from .tape import Step, Value, stripped
from .truth import Graph
from .updates import Parameter

Given = np.ndarray | None  # see `Case.given`; None if it has the wrong shape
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
        # Parts of the forward pass may be computed twice. Indexing a parameter does not count.
        marks = {
            fingerprint(s)
            for s in self.forward
            if stripped(s) not in round.starts and s.kind != "copy" and not is_zero(s)
        }
        self.forward |= {s for s in round.needed - self.forward if fingerprint(s) in marks}
        self.intakes = {u: find_intake(round, self.forward, u) for u in round.updates}
        stated = {name: self._stated(group[0]) for name, group in round.groups.items()}
        usual = next(filter(None, stated.values()), 1.0)  # for an update that names no rate
        self.stated = {name: rate or usual for name, rate in stated.items()}
        self.starts = [{start: _start_value(start) for start in round.starts}]
        if round not in _nudged:
            _nudged[round] = nudged_starts(round)
        self.starts += filter(None, [_nudged[round]])
        self.replays = self._replays(reading)
        self.graphs = [self.differentiate(Graph(r, cost.outputs)) for r in self.replays]
        self.truths = {name: self._truth(name, self.graphs) for name in round.groups}
        self.givens = {name: self.given(name, self.replays) for name in round.groups}
        floor = rounding_floor(
            round.precision, max(step.size for step in self.forward or round.starts)
        )
        self.floor = max(floor, 1e-9 if self.graphs[0].is_exact else 1e-6)
        self.noise: dict[str, tuple[float, float]] = dict.fromkeys(round.groups, (0.0, 0.0))
        self.fit, self.has_noise = self.fitted(self.givens), False

    def _stated(self, parameter: Parameter) -> float | None:
        if not parameter.updates:
            return None
        update = parameter.updates[-1 if parameter.updates[0].lags else 0]
        intake, outer = self.intakes[update], stated_rate(self.round, self.forward, update.change)
        if intake.is_plain:
            return outer
        if outer and intake.step.name:  # with a rate behind it, a factor in `dW = …` is no rate
            return 1.0
        return stated_rate(self.round, self.forward, intake.step) or 1.0

    def _replays(self, reading: Reading) -> list[Replay]:
        """Replays in which each optimizer is swapped for plain descent."""
        changes = {
            update.change: _descent(intake, self.cost.has_penalty)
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
    def confirmed(self) -> set[str]:
        """The right parameters whose gradient is more than rounding, and so shows something."""
        least = 1e-10 * max(map(largest, self.truths.values()))
        return {name for name in self.fit.right if largest(self.truths[name]) > least}

    def gradient_steps(self, parameter: Parameter) -> list[Step]:
        """Where the program has worked out the gradient, and no optimizer has mixed it up yet."""
        return [self.intakes[update].step for update in parameter.updates] or [parameter.new]

    def given(self, name: str, replays: list[Replay]) -> Given:
        """For each point, the step against the gradient, or the returned gradient; flat."""
        rows = []
        for replay in replays:
            parts = []
            for parameter in self.round.groups[name]:
                old, new = as_floats(replay(parameter.old)), as_floats(replay(parameter.new))
                if np.squeeze(new).shape != np.squeeze(old).shape or old.size != parameter.old.size:
                    return None
                parts.append(old.ravel() - new.ravel() if parameter.updates else new.ravel())
            rows.append(np.concatenate(parts))
        return np.array(rows)

    def allowance(self, name: str, rate: float) -> float:
        """How far rounding may have moved the entries of `given / rate`."""
        of_given, of_truth = self.noise[name]
        of_given += self._cancellation[name]
        return self.floor * largest(self.truths[name]) + of_truth + of_given / abs(rate)

    @cached_property
    def _cancellation(self) -> dict[str, float]:
        """A step is found as old − new, which loses its last digits."""
        return {
            name: max(
                8 * EPSILONS["float64"] * largest(as_floats(p.old.value)) * len(p.updates) ** 0.5
                for p in group
            )
            for name, group in self.round.groups.items()
        }

    def fitted_rate(self, name: str, given: Given) -> float | None:
        """The number r for which given = r × truth, if there is one."""
        if given is None or not (size := largest(truth := self.truths[name][-len(given) :])):
            return None
        rate = float(np.vdot(truth / size, given) / np.vdot(truth / size, truth))
        return rate if rate and self._agrees(name, given, rate) else None

    def _agrees(self, name: str, given: Given, rate: float) -> bool:
        if given is None:
            return False
        error = largest(given / rate - self.truths[name][-len(given) :])
        return error <= self.allowance(name, rate)

    def _fit(self, givens: dict[str, Given], factor: float, stated: dict[str, float]) -> Fit:
        rates = {name: factor * stated[name] for name in givens}
        return Fit({n for n in givens if self._agrees(n, givens[n], rates[n])}, rates, factor)

    def fitted(self, givens: dict[str, Given]) -> Fit:
        """One factor for all parameters, on top of one rate or of the rates that they state."""
        options = [(1.0, self.stated)]
        if self.round.updates or not self.cost.is_reported:  # beside its cost, a gradient is exact
            for name in sorted(givens, key=lambda name: -self.truths[name].size):
                rate = self.fitted_rate(name, givens[name]) or 0
                factor, size = rate / self.stated[name], largest(self.truths[name])
                is_new = not any(abs(factor / known - 1) < 1e-12 for known, _ in options[1:])
                if rate > 0 and is_new and self.allowance(name, rate) < 0.05 * size:
                    one_rate = dict.fromkeys(givens, self.stated[name])
                    options += [(factor, self.stated), (factor, one_rate)]
        fits = []
        for option in options:
            fits.append(self._fit(givens, *option))
            if len(fits[-1].right) == len(givens):
                return fits[-1]
        if self.cost.is_reported and any(self.truths[name].any() for name in fits[0].right):
            return fits[0]
        return max(fits, key=lambda fit: len(fit.right))

    def refitted(self) -> "Case | None":
        """The same case, with the factor of a failing parameter taken as the right one."""
        if self.round.returned_cost or not self.is_off_by_factors:
            return None
        factors = [rate / self.stated[name] for name, rate in self.wrong_rates.items() if rate > 0]
        if not factors:
            return None
        other = copy.copy(self)
        other.fit = self._fit(self.givens, factors[0], self.stated)
        return other

    @cached_property
    def wrong_rates(self) -> dict[str, float]:
        """For each wrong gradient, what multiple of the true one it is; or 0 if it is none."""
        wrong = [name for name in self.givens if name not in self.fit.right]
        return {name: self.fitted_rate(name, self.givens[name]) or 0 for name in wrong}

    @property
    def is_off_by_factors(self) -> bool:
        return all(self.wrong_rates.values())

    def is_far_off(self) -> bool:
        """Whether a sizeable gradient points the wrong way, which rounding cannot explain."""
        sizes = {name: largest(truth) for name, truth in self.truths.items()}
        for name in sizes.keys() - self.fit.right:
            given = self.givens[name]
            if given is None or not 1e-6 * max(1e-2, *sizes.values()) < sizes[name] < np.inf:
                continue
            if given.any() and cosine(given, self.truths[name]) < 0.999:
                return True
        return False

    def measure_noise(self) -> None:
        """Allow for what rounding does here, as where a sigmoid saturates or a sum cancels."""
        if self.is_right or self.has_noise:
            return
        self.has_noise = True
        replays = self._replays(replace(self.reading, rounding=True))
        graphs = [self.differentiate(Graph(replay, self.cost.outputs)) for replay in replays]
        for name, truth in self.truths.items():
            given, again = self.givens[name], self.given(name, replays)
            is_usable = given is not None and again is not None and np.isfinite(given).all()
            moved = largest(given - again) if is_usable else 0.0  # type: ignore[operator]
            changes = np.nan_to_num([moved, largest(truth - self._truth(name, graphs))], nan=np.inf)
            self.noise[name] = NOISE_MARGIN * changes[0], NOISE_MARGIN * changes[1]
        self.fit = self.fitted(self.givens)
        vars(self).pop("wrong_rates", None)

    @property
    def is_right(self) -> bool:
        return len(self.fit.right) == len(self.truths)

    def rows(self) -> list[Row]:
        return [self._row(name, group) for name, group in self.round.groups.items()]

    def _row(self, name: str, group: list[Parameter]) -> Row:
        first, rate = group[0], self.fit.rates[name]
        shape = first.old.shape if len(group) == 1 else (sum(p.old.size for p in group),)
        given, truths = self.givens[name], self.truths[name]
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


def _descent(intake: Intake, has_penalty: bool) -> Callable[[Replay], Value]:
    terms = {intake.step: 1.0, **(intake.decays if has_penalty else {})}
    return lambda replay: intake.sign * sum_of([k * replay(step) for step, k in terms.items()])


def _multiple(factor: float, step: Step, shape: tuple[int, ...] = ()) -> Callable[[Replay], Value]:
    return lambda replay: factor * (np.reshape(replay(step), shape) if shape else replay(step))
