"""Looks behind an update for the gradient: past the rate, momentum, Adam, clipping and decay."""

from dataclasses import dataclass, field

import numpy as np

from .replay import GUARD, Replay, as_floats
from .rounds import Round, is_zero
from .tape import (
    ADDING,
    COMPARING,
    RATE_WORDS,
    REARRANGING,
    Step,
    Value,
    ancestors,
    filled,
    in_order,
    recorded,
)
from .updates import Update

LINEAR = {"add", "subtract", "multiply", "divide", "negative", *REARRANGING} - {"getitem"}
BENDING = {
    "abs", "clip", "maximum", "minimum", "max", "min", "power", "setitem", "sign", "sqrt", "square",
    "where", *COMPARING,
}  # fmt: skip
CARRYING_A_FACTOR = {
    "multiply",
    "divide",
    "negative",
    "dot",
    "outer",
    "sum",
    "scatter",
    *REARRANGING,
}
SCALING = {"multiply", "divide", "negative", "sign", *REARRANGING}


@dataclass
class Intake:
    """Where an update takes in the gradient. Only the direction is checked from there on."""

    step: Step  # the update's whole change, under plain descent
    is_plain: bool = True
    sign: int = 1  # of the change, for a positive gradient; 0 if it takes in none
    never_reset: Step | None = None  # a sum that still holds the gradients of earlier rounds
    # Terms such as `λ * W` that join behind it, and how much of the gradient each counts for
    decays: dict[Step, float] = field(default_factory=dict)


def find_intake(round: Round, forward: set[Step], update: Update) -> Intake:
    """Walk up from the change for as long as the steps treat each entry alone, and use no data."""
    if update.lags and update.change not in round.live:
        return Intake(update.change, is_plain=False, sign=0)  # the gradient of the round before
    intake, frontier, is_bent = Intake(update.change), {update.change}, False
    while frontier:
        step = max(frontier, key=lambda s: s.number)
        if len(frontier) == 1 and is_bent:  # everything below flows through this step
            intake.step, is_bent = step, False
        frontier.remove(step)
        inputs, bends = _inputs(round, forward, step)
        if step.size != update.change.size or inputs is None:
            break
        if step.kind in ADDING and any(_is_earlier_total(step, p, round) for p in step.parents):
            intake.never_reset = step
        is_bent |= bends
        frontier |= inputs
    if intake.never_reset and intake.step not in intake.never_reset.parents:
        intake.never_reset = None  # a sum of squares, as in Adagrad
    if intake.step is not update.change:
        sign = _sign(round, intake.step, update.change)
        if not sign or _inflates(round, intake.step, update):
            return Intake(update.change)  # no optimizer would do that
        intake.is_plain, intake.sign = False, sign
        intake.decays = _decays(round, forward, intake.step, update)
    elif is_bent and not frontier and update.change not in round.live:
        intake.is_plain, intake.sign = False, 0  # a dead unit that only coasts on its momentum
    return intake


def _inputs(round: Round, forward: set[Step], step: Step) -> tuple[set[Step] | None, bool]:
    """The gradients that a step takes (None unless an optimizer's), and whether it bends them."""
    is_view = step.kind == "getitem" and step.size == step.parents[0].size > 1
    if step in forward or not (is_view or step.kind in LINEAR | BENDING):
        return None, False
    inputs, bends = set(), step.kind in BENDING
    for parent in step.operands:
        # Python makes one object of equal literals, such as the 1e-7 of a loss and that of Adam.
        is_literal = (
            parent.kind == "input"
            and not parent.shape
            and (step.size > 1 or 0 < abs(parent.value) <= GUARD)
        )
        if parent in round.alone and parent.size == step.size > 1 and step.kind != "multiply":
            continue  # a penalty or decay
        if (
            parent in forward
            or (_is_data(parent, forward) and not is_literal)
            or (step.kind == "multiply" and _is_fresh(round, parent))
        ):
            return None, False
        if parent not in round.live:  # a constant, or what the optimizer remembers
            if _starts_a_sum(parent, step):
                continue
            is_term = step.kind in ADDING
            bends |= _may_be_memory(round, parent) if is_term else parent.size > 1
            bends |= parent in round.trained and step not in round.live
        elif _is_decayed_memory(round, parent) or (
            parent.size < step.size and _is_norm(round, forward, parent)
        ):
            bends = True
        else:
            inputs.add(parent)
    return inputs, bends or (len(inputs) > 1 and step.kind in ("multiply", "divide"))


def _is_decayed_memory(round: Round, step: Step) -> bool:
    """As the first two terms are in `0.9 * v - λ * W - gradient`."""
    others = [parent for parent in step.operands if parent not in round.alone]
    is_sum = step.kind in ADDING and len(others) == 1
    return is_sum and others[0] not in round.live and others[0] in round.trained


def _may_be_memory(round: Round, term: Step) -> bool:
    """An optimizer remembers earlier gradients. Only its first state can be anything else."""
    is_first = not any(parameter.updates[0].previous for parameter in round.parameters)
    return term in round.trained or is_zero(term) or (is_first and bool(term.shape))


def _starts_a_sum(term: Step, total: Step) -> bool:
    """As the zeros do in `dW += …`. Those of a momentum are first multiplied by its decay."""
    return total.kind in ADDING and term.kind != "multiply" and is_zero(term)


def _is_data(step: Step, forward: set[Step]) -> bool:
    while step.kind in REARRANGING and step.parents and not forward.intersection(step.users):
        step = step.parents[0]
    return type(step.snapshot) is not int and not forward.isdisjoint(step.users[-200:])


def _is_fresh(round: Round, array: Step) -> bool:
    """Whether it was just made, from something other than gradients, as `np.array(sample)` is."""
    if (
        array.size == 1
        or array in round.live
        or array in round.trained
        or array.number < round.begun
    ):
        return False
    values = np.unique(as_floats(array.value))
    return len(values) > 1 or values[0] in (0, 1, -1)  # else an optimizer's first state


def _is_norm(round: Round, forward: set[Step], number: Step) -> bool:
    """Whether it is the length of some gradients, and not a single output's gradient."""
    steps = ancestors([number], round.numbers)
    reads_forward = any(not forward.isdisjoint(step.parents) for step in steps)
    return not reads_forward and any(step.kind in ("sqrt", "norm", "power") for step in steps)


def _is_earlier_total(step: Step, parent: Step, round: Round) -> bool:
    if parent in round.live:
        return False
    total: Value = parent
    while isinstance(total, Step) and total.site is not step.site:
        total = _kept_in(round, total)
    return isinstance(total, Step) and total.kind == step.kind


def _kept_in(round: Round, step: Step) -> Value:
    """The sum that a step hands on, be it clipped or added to. A momentum would let it fade."""
    if step.kind == "setitem":
        return step.args[2]
    if not step.parents:
        return None
    first, *others = step.parents
    fades = step.kind == "subtract" and any(first in other.parents for other in others)
    is_clipped = step.kind in SCALING and any(p in round.trained and not p.shape for p in others)
    is_whole = step.kind in {"clip", *ADDING, *REARRANGING} and not fades
    return first if is_whole or is_clipped else None


def _decays(round: Round, forward: set[Step], intake: Step, update: Update) -> dict[Step, float]:
    behind = round.upstream([update.change]) - round.upstream([intake]) - forward
    sums = [s for s in behind if s.kind in ADDING and s not in round.alone]
    terms = {p for step in sums for p in step.parents if round.alone.get(p) is update.old}
    terms = {term for term in terms - round.starts if term.shape == intake.shape}
    if not terms:
        return {}
    fixed = {step: step.value for step in (*round.starts, *round.numbers)}
    fixed |= {step: step.value * 0.0 for step in (intake, *terms)}
    still = as_floats(Replay(round, fixed)(update.change))

    def slope(step: Step) -> float:
        pushed = Replay(round, {**fixed, step: fixed[step] + 1e-4})
        return float(np.mean(as_floats(pushed(update.change)) - still))

    of_intake = slope(intake) or np.inf
    return {term: slope(term) / of_intake for term in in_order(terms)}


def _sign(round: Round, intake: Step, change: Step) -> int:
    """The way that the change goes for a gradient too large for any momentum to outweigh."""
    starts, signs = round.start_values, set()
    size = 1e6 * (1 + np.abs(as_floats(intake.value)).max())
    norms = {s: s.value for s in round.needed if s.size == 1 < change.size}
    for push in (size, -size):
        pushed = Replay(round, {**starts, **norms, intake: intake.value * 0.0 + push})(change)
        signs |= set(np.unique(np.sign(as_floats(pushed) * push)))
    return int(signs.pop()) if signs in ({1}, {-1}) else 0


def _inflates(round: Round, intake: Step, update: Update) -> bool:
    """Whether larger weights are pushed up more, as by a decay with the wrong sign."""
    if update.old.shape != update.change.shape or not update.old.shape:
        return False
    fixed = {step: step.value for step in (*round.starts, *round.numbers, intake)}
    smaller, larger = (
        as_floats(Replay(round, {**fixed, update.old: update.old.value + shift})(update.change))
        for shift in (-1e3, 1e3)
    )
    return bool((update.sign * (larger - smaller) > 0).all())


def stated_rate(round: Round, forward: set[Step], step: Step) -> float | None:
    """The learning rate that an update names, if any. A division by a count is no part of it."""
    for _ in range(4):  # statements, as in `step = rate * dW; W -= step`
        earlier: list[Step] = []
        rate = _rate_in(step, round, forward, earlier)
        if rate != 1 or not earlier:
            return rate if rate != 1 else None
        step = max(earlier, key=lambda s: s.number)
    return None


def _rate_in(factor: Value, round: Round, forward: set[Step], earlier: list[Step]) -> float:
    """Of a product within one statement. Its factors from other statements go into `earlier`."""
    if not isinstance(factor, Step):
        return abs(factor) if isinstance(factor, float) and factor % 1 else 1.0
    is_number = not factor.shape and factor not in round.live
    if factor in forward or (factor not in round.live and _is_data(factor, forward)):
        return 1.0
    if is_number and (RATE_WORDS.search(factor.name) or factor.kind not in CARRYING_A_FACTOR):
        value = abs(float(factor.value))
        return value if value % 1 or (value and RATE_WORDS.search(factor.name)) else 1.0
    rate = 1.0
    for k, arg in enumerate(factor.args if factor.kind in CARRYING_A_FACTOR else ()):
        is_array = isinstance(arg, Step) and (arg.shape or arg in round.live)
        if is_array and arg.statement is not factor.statement:
            earlier += [arg] * (arg in round.live and arg not in forward)
        elif is_array or factor.kind in ("multiply", "divide", "negative"):
            power = -1 if k and factor.kind == "divide" else 1
            rate *= _rate_in(arg, round, forward, earlier) ** power
    return rate


def clippings(round: Round, forward: set[Step]) -> list[Step]:
    """The steps of the backward pass that hold a value between -c and c, and do change it."""
    clips = [step for step in round.needed - forward if step.kind == "clip" and len(step.args) == 3]
    clips = [s for s in clips if np.array_equal(*(np.abs(filled(a, recorded)) for a in s.args[1:]))]
    return [step for step in clips if not np.array_equal(step.value, step.args[0].value)]


def decay_terms(round: Round, forward: set[Step]) -> dict[Step, tuple[float, Step]]:
    """Multiples of a parameter that go into its own update, and the multiple that undoes each.

    To leave the decay out, `λ * W` becomes 0 * W, and the c * W in `c * W - step` becomes 1 * W.
    """
    found = {}
    for parameter in round.parameters:
        own = round.upstream([parameter.new]) if parameter.old.shape else round.needed
        kept = {update.path[0] for update in parameter.updates}
        for version in {parameter.old, *(update.new for update in parameter.updates)}:
            near = [version]
            for step in near:
                users = [user for user in step.users if user in own and user not in forward]
                near += [user for user in users if _only_scales(round, user, step)]
                is_term = any(u.kind in ADDING and u in own for u in step.users)
                if is_term and step is not version and step.kind in ("multiply", "divide"):
                    found[step] = float(step in kept), next(p for p in step.parents if p in near)
    return found


def _only_scales(round: Round, step: Step, value: Step) -> bool:
    others = [parent for parent in step.operands if parent is not value]
    return step.kind in SCALING and all(p.size == 1 and p not in round.live for p in others)
