"""Decides which cost a program's updates are held against, and what that shows."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ...source import Site
from ..report import Row, status_of
from .assumed import standard_costs
from .case import Case
from .costs import Cost, is_square, reported_costs
from .excuses import Excuse, find_excuse, may_be_gain
from .locating import reads_new_weights
from .overlooked import (
    frozen,
    overwritten,
    skipped_entries,
    stepped_aside,
    unapplied,
    update_site,
    without_rate,
)
from .penalties import mismatched_decay, shrunk_apart
from .readings import best_reading
from .replay import as_floats, verify
from .rounds import Round, code_path, group_name, is_zero
from .tape import (
    MULTIPLYING,
    RATE_WORDS,
    Span,
    Step,
    Unclear,
    ancestors,
    descendants,
    in_order,
    place,
    stripped,
)

ROUNDS = 3  # to judge, besides a later one in which the program computes its cost
OTHER_FAMILY = {"square": "entropy", "log": "mse"}  # in the name of a function


@dataclass
class Verdict:
    case: Case
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    number: int = 0  # of the round, from 0
    rivals: list[Case] = field(default_factory=list)  # other costs that it may be meant for
    culprit: Site | None = None  # if the fault is known to be in one statement
    rate: str = ""  # the name of the learning rate, if that is what the culprit lacks
    two_costs: tuple[Site | None, ...] = ()  # the program's, and the one that its gradients fit
    excuse: Excuse | None = None

    @property
    def status(self) -> str:
        return status_of(self.rows)

    def doubt(self, reason: str) -> "Verdict":
        for row in self.rows:
            row.status = "inconclusive"
        self.notes.insert(0, reason)
        return self


def judge_rounds(rounds: dict[int, Round]) -> Verdict:
    """The first failure in the first few rounds, or else the pass that took least on trust."""
    own = {number: _own_costs(round) for number, round in rounds.items()}
    reported = [cost for costs in own.values() for cost in costs if cost.family != "other"]
    reported = [cost for cost in reported if cost.is_named] or list(filter(_reads_data, reported))
    with_cost = [number for number in rounds if any(cost.is_binding for cost in own[number])]
    verdicts: list[Verdict] = []
    failures: list[Verdict] = []
    problems = []
    for number in dict.fromkeys([*with_cost[:1], *_informative(rounds)]):
        try:
            verdict = judge_round(rounds[number], own[number], reported)
        except Unclear as problem:
            problems.append(problem)
            continue
        verdict.number = number
        if verdict.status == "pass" and verdict.case.cost.is_reported:  # so that is the cost
            for cost in itertools.chain(*own.values()):
                cost.is_binding |= cost.title == verdict.case.cost.title and cost.is_same_pass
        if verdict.status == "inconclusive" and verdict.notes and not (with_cost or failures):
            return verdict  # a doubt with a reason, which a round at zero weights may not raise
        if verdict.status != "fail":
            verdicts.append(verdict)
        elif not verdicts or _counts(verdict.case, verdicts[0].case):
            failures.append(verdict)
            if _nonzero_count(verdict.case) == len(verdict.case.truths):
                break  # else a later round may show more, as when this sample is all zeros
    if failures:
        return max(failures, key=lambda v: (v.case.cost.is_reported, _nonzero_count(v.case)))
    if not verdicts:
        raise problems[0]
    best = min(
        verdicts,
        key=lambda v: (v.status != "pass", not v.case.cost.is_reported, -len(v.case.confirmed)),
    )
    if best.status == "pass":
        best.notes += dict.fromkeys(n for v in verdicts for n in _trusted(v.case, best.case.cost))
    shown = {row.name for row in best.rows}
    others = {row.name: row for v in verdicts for row in v.rows if row.name not in shown}
    best.rows += others.values()
    passed = [verdict.case for verdict in verdicts if verdict.status == "pass"]
    return _across_rounds(best, passed) if passed else best


def _own_costs(round: Round) -> list[Cost]:
    """Not the length of a gradient, which is read after the error has been summed or sent back."""
    costs = reported_costs(round)
    if round.returned_cost or all(cost.is_named for cost in costs):
        return costs
    outputs = {step for cost in standard_costs(round) for step in cost.outputs}
    errors = {user for step in outputs for user in step.users if user.kind == "subtract"}
    backward = descendants(errors & round.needed, round.needed)
    gradients = {step for step in backward if step.kind in ("dot", "mean", "sum", "add")}
    return [c for c in costs if c.is_named or gradients.isdisjoint(round.upstream(c.outputs))]


def _reads_data(cost: Cost) -> bool:
    """Unlike the length of the weights, or their distance from others."""
    round, steps = cost.round, cost.round.upstream(cost.outputs)
    has_samples = round.numbers.issuperset(round.starts) or any(
        step.size > 1 and step not in round.trained for step in round.inputs(steps)
    )
    return has_samples and any(step.kind in MULTIPLYING for step in steps)


def _nonzero_count(case: Case) -> int:
    return sum(truth[0].any() for truth in case.truths.values())


def _informative(rounds: dict[int, Round]) -> Iterator[int]:
    """The first few, and those in which the training does something that they did not."""
    seen: set[object] = set()
    for position, (number, round) in enumerate(rounds.items()):
        steps = round.needed - round.starts
        paths: set[object] = {(code_path(s), round.live.issuperset(s.parents)) for s in steps}
        paths |= {code_path(s) for u in round.updates for s in [u.change, *u.change.parents]}
        if position < ROUNDS or paths - seen:
            yield number
        seen |= paths


def _counts(failed: Case, first: Case) -> bool:
    """Not if it only failed against an assumed cost, in a program whose own is an unusual one."""
    usual = (best_reading(first.round, cost) for cost in standard_costs(first.round))
    return failed.cost.is_reported or failed.is_right or any(case.is_right for case in usual)


def judge_round(round: Round, own: list[Cost], reported: list[Cost]) -> Verdict:
    """`reported` are the costs from all rounds, even those computed on other samples."""
    verify(round, round.needed)
    if not all(np.isfinite(as_floats(p.old.value)).all() for p in round.parameters):
        raise Unclear("The parameters are infinite or NaN before they are updated.")
    if _has_no_rate(round):
        raise Unclear("The learning rate is zero.")  # as at the start of a warm-up
    cases = []
    for cost in own:
        if cost.is_binding or _work(round.upstream(cost.outputs)) < 3 * _work(round.needed):
            cases.append(best_reading(round, cost))
            may_flip = cost.sense > 0 and round.updates and not cases[-1].confirmed
            if may_flip and cases[-1].is_off_by_factors:
                flipped = best_reading(round, replace(cost, sense=-cost.sense))
                if flipped.is_right and may_be_gain(flipped):
                    cases[-1] = flipped
            if cases[-1].is_right and cases[-1].confirmed and not _is_trivial(cases[-1]):
                return _with_penalties(_verdict(cases[-1]), reported)
            if cost.is_binding and (name := shrunk_apart(cases[-1])):
                return _verdict(cases[-1]).doubt(
                    f"All else is right, but {name} is shrunk behind the optimizer, "
                    f"by another amount than the penalty in {cost.title} calls for."
                )
    binding = [case for case in cases if case.cost.is_binding and not _is_saturated(case)]
    standards = standard_costs(round)
    if not binding and (families := {cost.family for cost in reported}):
        standards = [
            c for c in standards if c.family in families or (c.family == "other" and c.is_trusted)
        ] or standards
    guesses = []
    for cost in standards:
        guesses.append(best_reading(round, cost))
        if guesses[-1].is_right and any(truth.any() for truth in guesses[-1].truths.values()):
            return _standard_pass(guesses[-1], binding, cases, reported)
    if not binding and not guesses:  # as for a function that is minimised for its own sake
        binding = [
            case
            for case in cases
            if (case.cost.is_named or case.cost.family != "other") and not _reads_arrays(case)
        ]
    guesses = [case for case in guesses if case.cost.is_trusted]
    if not binding and not guesses:
        raise Unclear(
            f"The program updates {', '.join(round.groups)}, but the audit found no cost, and no "
            "comparison of outputs with targets. Compute the cost in each step, before the update."
        )
    best, *rivals = sorted(binding or guesses, key=lambda case: -len(case.confirmed))
    verdict = _verdict(best)
    rivals = [case for case in rivals if not binding or len(case.confirmed) == len(best.confirmed)]
    verdict.rivals = rivals[:2]
    verdict.excuse = find_excuse(best, cases, bool(reported)) if verdict.status == "fail" else None
    return verdict


def _has_no_rate(round: Round) -> bool:
    """Whether nothing moves, although there are gradients."""
    is_still = all(np.array_equal(p.old.value, p.new.value) for p in round.parameters)
    if not (is_still and round.updates):
        return False
    factors = ancestors([update.change for update in round.updates], Span(first=round.begun))
    constants = {parent for step in factors if step.kind == "multiply" for parent in step.parents}
    return any(
        RATE_WORDS.search(step.name) and not step.shape and is_zero(step)
        for step in constants - round.live
    )


def _is_trivial(case: Case) -> bool:
    """Whether the cost is just some number that is linear in the parameters, and proves nothing."""
    is_linear = all(len(t) > 1 and np.array_equal(t[0], t[1]) for t in case.truths.values())
    return is_linear and not (case.cost.is_named or case.cost.is_binding)


def _work(steps: set[Step]) -> int:
    return sum(step.size + 100 for step in steps)


def _reads_arrays(case: Case) -> bool:
    inputs = case.round.inputs(case.forward)
    return any(step.size > 1 and not case.round.needed.intersection(step.users) for step in inputs)


def _is_saturated(case: Case) -> bool:
    """Whether the cost takes the logarithm of a probability that has been rounded to 0."""
    logs = [step.parents[0] for step in case.forward if step.kind == "log" and step.parents]
    is_finite = all(np.isfinite(truth).all() for truth in case.truths.values())
    # A tiny probability keeps its digits, but 1 − p does not.
    least = {
        step: 1e-300 if stripped(step).kind in ("divide", "softmax", "expit") else 1e-12
        for step in logs
    }
    tiny = any(as_floats(case.replays[0](step)).min() < least[step] for step in logs)
    return not case.round.returned_cost and case.cost.family == "log" and (tiny or not is_finite)


def _standard_pass(
    guess: Case, binding: list[Case], own: list[Case], reported: list[Cost]
) -> Verdict:
    """The updates follow a standard cost, but none that the program computes."""
    for case in binding:
        flipped = best_reading(case.round, replace(case.cost, sense=-case.cost.sense))
        if flipped.is_right and case.round.updates:
            return _verdict(flipped)
    if binding:
        verdict = _verdict(max(binding, key=lambda case: len(case.confirmed)))
        verdict.two_costs = verdict.case.cost.site, guess.cost.site
        verdict.notes.append(
            f"The gradients are those of {guess.cost.title}. If that is the one you mean, "
            f"then {verdict.case.cost.title} is what has to change."
        )
        return verdict
    verdict = _verdict(guess)
    if verdict.status == "fail":
        return verdict
    if not guess.cost.is_trusted:
        return verdict.doubt("All else is right, but only a cost can show whether that slope is.")
    function = getattr(guess.cost.site and guess.cost.site.scope, "name", "")
    if OTHER_FAMILY.get(guess.cost.family, "#") in function.lower():
        return verdict.doubt(f"The updates follow {guess.cost.title}, unlike the name {function}.")
    odd = [case.cost for case in own if case.cost.is_named and case.cost.family == "other"]
    odd = [cost for cost in odd if not _is_only_printed(cost)]
    if odd and (odd[0].is_same_pass or not reported):
        return verdict.doubt(f"The updates follow {guess.cost.title}, but not {odd[0].title}.")
    named = [cost for cost in reported if cost.is_named and _reads_data(cost)]
    if named and guess.cost.family not in {"other", *(cost.family for cost in named)}:
        return verdict.doubt(f"The updates follow {guess.cost.title}, but not {named[0].title}.")
    return _with_penalties(verdict, reported)


def _with_penalties(verdict: Verdict, reported: list[Cost]) -> Verdict:
    """A pass against the data term alone must also suit a penalty that is reported elsewhere."""
    penalised = next((cost for cost in reported if cost.has_penalty), None)
    if verdict.status == "fail" or verdict.case.cost.has_penalty or not penalised:
        return verdict
    name = mismatched_decay(verdict.case, penalised)
    reason = f"The update of {name} does not match the penalty in {penalised.title}."
    return verdict.doubt(reason) if name else verdict


def _is_only_printed(cost: Cost) -> bool:
    """As the mean absolute error often is, for people to read."""
    return cost.site is not None and ast.unparse(cost.site.statement).startswith("print(")


def _verdict(case: Case) -> Verdict:
    verify(case.round, case.forward - case.round.needed)
    case.measure_noise()
    verdict = Verdict(case, case.rows())
    if not any(truth.any() for truth in case.truths.values()):
        raise Unclear(f"The gradient of {case.cost.title} is zero for every parameter.")
    early = reads_new_weights(case) if verdict.status == "pass" else set()
    for row, group in zip(verdict.rows, case.round.groups.values(), strict=True):
        if any(step in early for parameter in group for step in case.gradient_steps(parameter)):
            row.status = "fail"  # however little a small rate lets that show in the numbers
            row.findings = ["its gradient comes through weights that were already updated"]
            case.fit.right.discard(row.name)
        for update in (update for parameter in group for update in parameter.updates):
            if (total := case.intakes[update].never_reset) and row.status == "pass":
                row.status = "fail"
                row.findings = [
                    f"the sum on {place(total)} is never reset, and holds old gradients"
                ]
    return verdict


def _trusted(case: Case, cost: Cost) -> Iterator[str]:
    """What a pass did not check."""
    if not cost.is_reported and case.cost.title == cost.title:
        yield (
            "The program computes no cost from the samples that it trains on, "
            f"so {cost.title} was taken on trust."
        )
    if case.cost is cost and cost.is_reported and abs(case.fit.factor - 1) > 1e-4:
        yield (
            f"All updates are {case.fit.factor:.4g} times rate × gradient, "
            "which only changes the learning rate."
        )
    if case.cost is cost and cost.sense < 0:
        yield f"The updates increase {cost.title}, as for a likelihood."
    squares = filter(is_square, (case.forward - case.round.starts) & case.round.alone.keys())
    slopes = [case.graphs[-1].gradient(square).any() for square in squares]
    if case.cost is cost and slopes and not any(slopes):
        yield "The penalty on the weights is multiplied by 0, so its gradient could not be checked."
    if case.round.left_out:
        yield f"There is no gradient for {', '.join(case.round.left_out)}."
    if not case.reading.clipping:
        yield "The backward pass clips gradients. It was checked without that."
    if not case.reading.targets:
        yield "The target depends on the parameters; holding it fixed was taken as a choice."
    if not case.reading.decay and not cost.has_penalty:
        yield "The updates also shrink the weights. By how much was taken on trust."
    if not all(intake.is_plain for intake in case.intakes.values()):
        yield "Behind the gradients, only the sign of momentum, scaling or clipping was checked."


def _across_rounds(verdict: Verdict, cases: list[Case]) -> Verdict:
    """What one round cannot show: a factor that varies, or a parameter that is overwritten."""
    alike = [case for case in cases if case.cost.title == verdict.case.cost.title]
    for first, later in zip(alike, alike[1:], strict=False):
        rates = [max(case.fit.rates.values()) for case in (first, later)]
        is_same = np.isclose(rates[0], rates[1], 1e-3, 0) or np.isclose(
            first.fit.factor, later.fit.factor, 1e-3, 0
        )
        if not is_same and _work(first.forward) == _work(later.forward):
            return verdict.doubt("The updates have the right direction, but a varying length.")
    moved = [c.round.groups[name] for c in cases for name in c.truths if c.truths[name].any()]
    tested = set(map(update_site, itertools.chain(*moved)))
    for parameter in verdict.case.round.parameters:
        if parameter.updates and update_site(parameter) not in tested:
            return verdict.doubt(
                f"The gradient of {parameter.name} was zero throughout, which shows nothing."
            )
    if entry := next(iter(skipped_entries(cases[0])), None):
        return verdict.doubt(f"{entry} is never updated, unlike the rest of its list.")
    starts = {start for case in cases for start in case.round.starts}
    found = [*map(overwritten, cases[:ROUNDS], cases[1:ROUNDS]), stepped_aside(cases[0], starts)]
    found += [unapplied(cases[0])] if len(cases) == 1 else []
    if verdict.case.round.updates and (step := next(filter(None, found), None)):
        finding = "it changes in training, but not by a step along its gradient"
        verdict.rows.append(Row(step.name or place(step), step.shape, 0, None, "fail", [finding]))
        verdict.culprit = step.site
        verdict.excuse = Excuse(f"The value on {place(step)} is trained in an unknown way.")
        return verdict
    if lacking := without_rate(cases[-1]):
        update, verdict.rate = lacking
        name = cases[-1].round.written[update.new][0].name
        finding = f"its update lacks the learning rate, `{verdict.rate}`"
        for row in (row for row in verdict.rows if row.name in (name, group_name(name))):
            row.status, row.findings = "fail", [finding]
        verdict.culprit = update.total.site
        return verdict
    first = min(cases, key=lambda case: min(start.number for start in case.round.starts))
    unmoved = set.intersection(*map(frozen, cases)) if cases[1:] else set()
    if unmoved := unmoved - ancestors(first.round.starts, Span()):
        names = dict.fromkeys(first.round.names.get(step, step.name) for step in in_order(unmoved))
        verdict.notes.append(f"Never updated: {', '.join(names)}.")
    return verdict
