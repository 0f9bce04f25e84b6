"""Searches for changes to the source, the likeliest first, and proves each by running it."""

import ast
import functools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from ...source import Site
from . import edits
from .case import Case
from .costs import own_costs, standard_costs
from .judging import Verdict, judge_rounds
from .landmarks import Landmarks
from .locating import early_update, find_aliases, find_suspects
from .mistakes import Change, Fix, applied, reassigned, source_of, with_expression
from .programs import ROUNDS, Like, Program, Run
from .recording import TapeRecorder
from .restructuring import reassignments, restructurings, sign_changes
from .scopes import ScopeRecorder
from .searching import Slot
from .style import oddness
from .tape import Span, Unclear, ancestors

# The search may take this many times as long as the verdict did, within these bounds in seconds.
PATIENCE, LEAST_SECONDS, MOST_SECONDS = 15, 1.5, 10
MOST_CHANGES = 6  # in one fix
MOST_FIXES = 3
MOST_STATEMENTS = 30  # suspects whose expressions are edited

# A fix is the less likely, the larger its edit and the further down the list of suspects it is.
# These costs add up, and the search goes from cheap to dear.
FAMILIES = {
    edits.symbols: 0.0,
    edits.names: 0.6,
    edits.factors: 1.2,
    edits.terms: 2.2,
    edits.phrases: 2.4,
}
RESTRUCTURING, UNLIKELY, OTHER_VIEW = 2.3, 2.0, 0.3
WINDOW = 1.7  # how much dearer an alternative to a fix may be


@dataclass
class Candidate:
    cost: float
    fix: Fix
    missing: int  # parameters that are still wrong with it


Task = Iterator[Candidate | None]  # None for each trial that fails, so that time can be checked


class Repair:
    def __init__(self, program: Program, seconds_to_run: float, seconds_to_judge: float) -> None:
        self.program, self.rerun_seconds = program, 3 + 5 * seconds_to_run
        self.seconds = min(LEAST_SECONDS + PATIENCE * seconds_to_judge, MOST_SECONDS)
        self.deadline = time.thread_time() + self.seconds + 3 * seconds_to_run
        self.latest = self.deadline - self.seconds + MOST_SECONDS
        self.cost_of_rerun = RESTRUCTURING + min(2.5, 8 * seconds_to_run)
        # Should no fix be found: the likeliest statements, and the change that helped most.
        self.suspects: list[Site] = []
        self.partial: Fix = []

    def fixes(self, verdict: Verdict, edited: dict[str, str], depth: int = 1) -> list[Fix]:
        """Fixes on different lines, likeliest first. A gain that is no fix yet is built upon."""
        for found in self._batches(self._tasks(verdict, edited)):
            found.sort(key=lambda candidate: (candidate.missing, candidate.cost))
            proven: list[Fix] = []
            for candidate in found:
                is_late = time.thread_time() > self.deadline
                if len(proven) >= (1 if depth > 1 else 2 if is_late else MOST_FIXES) or (
                    proven and candidate.missing
                ):
                    break
                if any(candidate.fix[0].statement is fix[0].statement for fix in proven):
                    continue
                proven += self._completed(
                    candidate.fix, verdict, edited, depth if not proven else MOST_CHANGES
                )
                if candidate.missing or (is_late and not proven):
                    break
            if proven:
                return proven
        return []

    def _completed(
        self, fix: Fix, before: Verdict, edited: dict[str, str], depth: int
    ) -> list[Fix]:
        """The fix if a run proves it, or with more changes if it only helps. Else nothing."""
        edited = applied(fix, edited)
        after = self._verdict(before, edited)
        if not after or len(after.rows) < len(before.rows):
            return []
        is_mended = after.case.is_right and after.case.cost.title == before.case.cost.title
        if after.status == "pass" or (
            after.status == "inconclusive" and is_mended and not before.excuse
        ):
            return [fix]
        if after.status != "fail" or len(_passing(after)) <= len(_passing(before)):
            return []
        if depth == 1:
            self.partial = self.partial or fix
        if depth >= MOST_CHANGES:
            return []
        self.deadline = min(self.deadline + self.seconds / 2, self.latest)  # each gain buys time
        return [_merged(fix, rest) for rest in self.fixes(after, edited, depth + 1)]

    def _batches(self, tasks: list[tuple[float, Task]]) -> Iterator[list[Candidate]]:
        """Each time that something is found: it, and what else turns up soon after."""
        found: list[Candidate] = []
        limit, deadline = math.inf, math.inf
        for cost, task in sorted(tasks, key=lambda pair: pair[0]):
            if found and (cost > limit or time.thread_time() > deadline):
                yield found
                found, limit, deadline = [], math.inf, math.inf
            for candidate in task:
                if candidate:
                    found.append(replace(candidate, cost=cost + candidate.cost))
                    limit = min(limit, cost + WINDOW * (2 if candidate.missing else 1))
                    deadline = min(deadline, time.thread_time() + self.seconds / 4)
                if time.thread_time() > min(deadline, self.deadline):
                    break
            if time.thread_time() > self.deadline:
                break
        yield found

    def _tasks(self, verdict: Verdict, edited: dict[str, str]) -> list[tuple[float, Task]]:
        case = verdict.case
        totals = [intake.never_reset for intake in case.intakes.values() if intake.never_reset]
        culprits = [verdict.culprit] if verdict.culprit else [total.site for total in totals]
        tasks: list[tuple[float, Task]] = [
            (0.0, self._rerun(reassignments(site), verdict, edited))
            for site in dict.fromkeys(culprits)
            if site
        ]
        lines: set[tuple[str, int]] = set()
        for view in _views([case]):
            suspects = find_suspects(view, Landmarks(view))[:MOST_STATEMENTS]
            lines |= {(site.file, site.line) for site in [*suspects, *find_aliases(view)]}
            for rank, site in enumerate(suspects[:6] if view is case else ()):
                cost = 0.1 if early_update(case, site) else self.cost_of_rerun
                if case.is_off_by_factors and not all(
                    intake.is_plain for intake in case.intakes.values()
                ):
                    tasks.append(
                        (_rank_cost(case, rank), self._rerun(sign_changes(site), verdict, edited))
                    )
                tasks.append(
                    (
                        cost + _rank_cost(case, rank),
                        self._rerun(restructurings(case, site), verdict, edited),
                    )
                )
        for cost, slot in self._slots(verdict, lines, edited):
            for family, size in FAMILIES.items():
                unlikely: list[str] = []
                if slot.case.is_off_by_factors:
                    size = 0.2 if family is edits.factors else 1.3 * size
                tasks.append(
                    (
                        cost + size,
                        _on_tape(slot, _sifted(slot, family, unlikely), len(case.fit.right)),
                    )
                )
                tasks.append(
                    (cost + size + UNLIKELY, _on_tape(slot, unlikely, len(case.fit.right)))
                )
        return tasks

    def _slots(
        self, verdict: Verdict, lines: Iterable[tuple[str, int]], edited: dict[str, str]
    ) -> Iterator[tuple[float, Slot]]:
        """Run again, this time keeping the variables at each suspect."""
        recorder = functools.partial(ScopeRecorder, statements=set(lines))
        run, cases = self._cases(verdict, edited, recorder)
        if not run:
            return
        round = cases[0].round
        span = Span(round.begun, max(parameter.new.number for parameter in round.parameters))
        used = round.needed | ancestors([p.new for p in round.parameters], span)
        for case in cases:
            case.measure_noise()
        for number, case in enumerate(_views(cases)):
            landmarks = Landmarks(case)
            suspects = find_suspects(case, landmarks)
            self.suspects = self.suspects or suspects
            ranks = {(s.file, s.line): k for k, s in reversed(list(enumerate(suspects)))}
            for site, all_visits in run.recorder.visits.items():  # type: ignore[attr-defined]
                visits = [
                    visit for visit in all_visits if visit.result in span or visit.result in used
                ]
                results = {visit.result for visit in visits}
                if results & used and not results & case.forward:
                    slot = Slot(case, landmarks, site, visits)
                    rank = ranks.get((site.file, site.line), MOST_STATEMENTS)
                    if slot.wrong:
                        yield (
                            _rank_cost(case, rank)
                            + OTHER_VIEW
                            * bool(number)
                            * (1 if case.fit.right or not cases[0].fit.right else 3),
                            slot,
                        )

    def _cases(
        self,
        verdict: Verdict,
        edited: dict[str, str],
        recorder: Callable[..., TapeRecorder] = TapeRecorder,
    ) -> tuple[Run | None, list[Case]]:
        """The round that failed, from a new run, against the same costs."""
        try:
            like = self._like(verdict)
            run = Run(self.program, edited, recorder, like)
            round = run.rounds[verdict.number]
            costs = {c.title: c for c in [*own_costs(round), *standard_costs(round)][::-1]}
            olds = [old for old in (verdict.case, *verdict.rivals) if old.cost.title in costs]
            cases = [Case(round, costs[old.cost.title], old.reading) for old in olds]
            for case, old in zip(cases, olds, strict=True):
                if len(old.fit.right) > len(case.fit.right) or not case.is_far_off():
                    case.measure_noise()
        except (Unclear, KeyError):  # the edited program crashes, or does something else
            return None, []
        return run if cases else None, cases

    def _rerun(self, fixes: Iterable[Fix], before: Verdict, edited: dict[str, str]) -> Task:
        """Tries each by a new run of the round that failed."""
        for fix in fixes:
            _, cases = self._cases(before, applied(fix, edited))
            gains = [c for c in cases if c.is_right or c.fit.right > before.case.fit.right]
            missing = [len(case.truths) - len(case.fit.right) for case in gains]
            yield (
                Candidate(oddness(fix[0]) if len(fix) == 1 else 1.5, fix, min(missing))
                if gains
                else None
            )

    def _like(self, verdict: Verdict) -> Like:
        parameters = verdict.case.round.parameters
        end = max(parameter.new.number for parameter in parameters)
        return Like(len(parameters), end, self.rerun_seconds, verdict.number)

    def _verdict(self, before: Verdict, edited: dict[str, str]) -> Verdict | None:
        try:
            like = self._like(before)._replace(round=max(before.number, 1), first_rounds=ROUNDS)
            run = Run(self.program, edited, like=like)
            return None if run.crash and len(run.rounds) < ROUNDS else judge_rounds(run.rounds)
        except Unclear:
            return None


def _views(cases: list[Case]) -> list[Case]:
    return [*cases, *filter(None, [cases[0].refitted()])]


def _rank_cost(case: Case, rank: int) -> float:
    """A wrong factor leaves few traces of where it came in, so then the rank says less."""
    return (0.35 if case.is_off_by_factors else 0.7) * math.log2(1 + rank)


def _sifted(slot: Slot, family: edits.Family, unlikely: list[str]) -> Iterator[str | None]:
    yield from slot.sifted(edits.edits(slot.site.node, family, slot.words), unlikely)


def _on_tape(slot: Slot, texts: Iterable[str | None], best: int) -> Task:
    """`best` is the number of right parameters that an edit has to beat."""
    fixes = 0
    for text in texts:
        score, finished = slot.tried(text) if text else (0, "")
        missing = len(slot.case.truths) - score
        if not score or (missing and score <= best):
            yield None
            continue
        change, best = _natural(slot, edits.tidy(finished)), score
        yield Candidate(oddness(change), [change], missing)
        if (fixes := fixes + (not missing)) == 2 * MOST_FIXES:
            return


def _passing(verdict: Verdict) -> set[str]:
    return {row.name for row in verdict.rows if row.status == "pass"}


def _merged(first: Fix, later: Fix) -> Fix:
    """Two changes to one statement are one change."""
    merged = list(first)
    for change in later:
        old = source_of(change.site.text, change.statement)
        same = [c for c in merged if (c.statement.lineno, c.new) == (change.statement.lineno, old)]
        merged = [replace(c, new=change.new) if c in same else c for c in merged]
        merged += [] if same else [change]
    return merged


def _natural(slot: Slot, text: str) -> Change:
    """`x += -(y)` reads better as `x -= y`, and `x = x + y` as `x += y`."""
    site, statement = slot.site, slot.site.statement
    old, operators = ast.unparse(site.node), {}
    if isinstance(statement, ast.AugAssign) and statement.value is site.node:
        flipped = {ast.Add: "-=", ast.Sub: "+="}.get(type(statement.op))
        operators = {"-_": flipped, **dict.fromkeys(slot.words.reassigning, "=")}
    elif slot.words.reassigning:
        operators = dict(zip(slot.words.reassigning, ("+=", "-="), strict=True))
    for template, operator in operators.items():
        if operator and text == edits.tidy(edits.filled_in(template, old)):
            return reassigned(site, operator)
    change = with_expression(site, site.node, text)
    for name, before in slot.words.undoing:
        if edits.tidy(edits.filled_in(before, name)) in text:
            remark = f"{name} has been updated by then. Updating it after this line does as well."
            return replace(change, remark=remark)
    return change
