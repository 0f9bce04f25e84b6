"""Searches for changes to the source, and proves each by running the changed program."""

import ast
import functools
import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ...source import Site
from .case import Case
from .costs import own_costs, standard_costs
from .edits import Vocabulary, edits, tidy
from .judging import Verdict, judge_rounds
from .locating import find_suspects
from .mistakes import Change, applied, source_of, with_expression
from .programs import ROUNDS, Like, Program, Run
from .recording import TapeRecorder
from .scopes import ScopeRecorder
from .searching import Slot
from .tape import Span, Unclear, ancestors

# The search may take this many times as long as the verdict did, within these bounds in seconds.
PATIENCE, LEAST_SECONDS, MOST_SECONDS = 15, 3, 10
MOST_CHANGES = 6  # in one fix
MOST_FIXES = 3
MOST_STATEMENTS = 30  # suspects whose expressions are edited
MOST_RERUNS = 24  # for changes that the tape cannot try

# The size of the edits, or None for changes to whole statements; and whether to try them at the
# less likely suspects (True), at the likeliest (False) or at all (None).
SEARCH = [(0, None), (1, None), (2, False), (None, None), (3, False), (2, True), (3, True)]

Fix = list[Change]  # changes that together make the program right


class Repair:
    def __init__(self, program: Program, seconds_to_run: float, seconds_to_judge: float) -> None:
        self.rerun_seconds = 3 + 5 * seconds_to_run
        seconds = min(LEAST_SECONDS + PATIENCE * seconds_to_judge, MOST_SECONDS)
        self.program, self.deadline = program, time.monotonic() + seconds + 3 * seconds_to_run

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self.deadline

    def fixes(self, verdict: Verdict, edited: dict[str, str], depth: int = 1) -> list[Fix]:
        """Fixes on different lines, likeliest first. A gain that is no fix yet is built upon."""
        suspects = (
            [verdict.culprit] if verdict.culprit else find_suspects(verdict.case)[:MOST_STATEMENTS]
        )
        slots = self._slots(verdict, suspects, edited)
        gains: list[tuple[int, Fix]] = []
        proven: list[Fix] = []
        likely = {(s.file, s.line) for s in suspects[:3]}
        for size, is_wide in SEARCH:
            if proven and (size is None or (size == 1 and verdict.case.is_off_by_factors)):
                continue
            if size is None:
                tried = itertools.islice(_restructurings(verdict.case, suspects), MOST_RERUNS)
                found = self._proven(
                    self._helpful(tried, verdict, edited), verdict, edited, gains, most=1
                )
            else:
                some = [
                    s for s in slots if is_wide in (None, (s.site.file, s.site.line) not in likely)
                ]
                found = self._proven(self._promising(some, size, gains), verdict, edited, gains)
            proven += [
                f for f in found if all(f[0].statement is not p[0].statement for p in proven)
            ]
            # If a factor is off, or the cost is assumed, another line may do as well.
            if proven and (
                len(proven) > 1
                or size == 2
                or not (verdict.rivals or verdict.case.is_off_by_factors)
            ):
                return proven[:MOST_FIXES]
            if proven:
                gains.clear()
            if gains:  # only an expression that feeds every wrong update can do better
                slots = [slot for slot in slots if slot.feeds_all]
                if not slots:
                    break
        if proven:
            return proven
        for _, start in (
            sorted(gains, key=lambda gain: -gain[0])[:2] if depth < MOST_CHANGES else ()
        ):
            after = self._verdict(verdict, applied(start, edited)) if self.has_time else None
            if after and after.status == "fail" and self.has_time:
                for rest in self.fixes(after, applied(start, edited), depth + 1)[:1]:
                    return [_merged(start, rest)]
        return []

    def _slots(self, verdict: Verdict, suspects: list[Site], edited: dict[str, str]) -> list[Slot]:
        """Run again, this time keeping the variables at each suspect."""
        lines = [(suspect.file, suspect.line) for suspect in suspects]
        recorder = functools.partial(ScopeRecorder, statements=set(lines))
        run, cases = self._cases(verdict, edited, recorder)
        for case in cases:
            case.measure_noise()
        if not run:
            return []
        round = cases[0].round
        begun = min(user.number for start in round.starts for user in start.users)
        used = round.needed | ancestors([p.new for p in round.parameters], Span(first=begun))
        slots = []
        for case in cases:
            for site, all_visits in run.recorder.visits.items():  # type: ignore[attr-defined]
                visits = [visit for visit in all_visits if visit.result in used]
                if visits and case.forward.isdisjoint(visit.result for visit in visits):
                    slots.append(Slot(case, site, visits))
        slots.sort(key=lambda slot: lines.index((slot.site.file, slot.site.line)))
        return [slot for slot in slots if slot.wrong]

    def _cases(
        self, verdict: Verdict, edited: dict[str, str], recorder: Any = TapeRecorder
    ) -> tuple[Run | None, list[Case]]:
        """The round that failed, from a new run, against the same costs."""
        try:
            run = Run(
                self.program,
                edited,
                recorder,
                Like(len(verdict.case.round.parameters), self.rerun_seconds, verdict.number),
            )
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

    def _promising(self, slots: list[Slot], size: int, gains: list[tuple[int, Fix]]) -> list[Fix]:
        """Edits that make everything right on the tape. Those that only help go into `gains`."""
        found: list[tuple[int, Fix]] = []
        for slot in slots:
            if size and slot.is_cleared:
                continue
            texts, enough = edits(slot.site.node, slot.words, size), len(found) + (1 if size else 3)
            length = _length(ast.unparse(slot.site.node))
            for text in (
                texts if size else sorted(texts, key=lambda t: _change(_length(t) - length))
            ):
                if not self.has_time:
                    break
                if score := slot.score(text):
                    change = _natural(slot, tidy(text))
                    if score < len(slot.case.truths):
                        gains.append((score, [change]))
                        continue
                    found.append((_change(_length(text) - length) if not size else 0, [change]))
                    if len(found) >= enough:
                        break
            if len(found) >= (MOST_FIXES if size else 12):
                break
        return [fix for _, fix in sorted(found, key=lambda pair: pair[0])]

    def _helpful(
        self, candidates: Iterable[Fix], before: Verdict, edited: dict[str, str]
    ) -> Iterator[Fix]:
        """Those that make a parameter right in the round that failed."""
        for fix in itertools.takewhile(lambda _: self.has_time, candidates):
            _, cases = self._cases(before, applied(fix, edited))
            if any(case.is_right or case.fit.right > before.case.fit.right for case in cases):
                yield fix

    def _proven(
        self,
        candidates: Iterable[Fix],
        before: Verdict,
        edited: dict[str, str],
        gains: list[tuple[int, Fix]],
        most: int = MOST_FIXES,
    ) -> list[Fix]:
        proven: list[Fix] = []
        for number, fix in enumerate(candidates):
            if number and not self.has_time:
                break
            if any(fix[0].statement is other[0].statement for other in proven):
                continue
            after = self._verdict(before, applied(fix, edited))
            if after and len(after.rows) >= len(before.rows):
                if after.status == "pass":
                    proven.append(fix)
                elif after.status == "fail" and _passing(after) > _passing(before):
                    gains.append((len(_passing(after)), fix))
            if len(proven) >= most:
                break
        return proven

    def _verdict(self, before: Verdict, edited: dict[str, str]) -> Verdict | None:
        try:
            like = Like(
                len(before.case.round.parameters), self.rerun_seconds, max(before.number, 1), ROUNDS
            )
            run = Run(self.program, edited, like=like)
            return None if run.crash and len(run.rounds) < ROUNDS else judge_rounds(run.rounds)
        except Unclear:
            return None


def _passing(verdict: Verdict) -> set[str]:
    return {row.name for row in verdict.rows if row.status == "pass"}


def _length(text: str) -> int:
    return sum(map(bool, (isinstance(n, ast.expr) for n in ast.walk(ast.parse(text)))))


def _change(growth: int) -> int:
    """To swap or drop one symbol is the least; to drop a whole term may only suit this data."""
    return 0 if growth in (0, -1) else 1 if growth in (1, -2) else 2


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
    """`x += -(y)` reads better as `x -= y`."""
    site, statement = slot.site, slot.site.statement
    negated = ast.unparse(ast.UnaryOp(ast.USub(), site.node))
    if isinstance(statement, ast.AugAssign) and statement.value is site.node and text == negated:
        for change in _other_assignments(site):
            return change
    change = with_expression(site, site.node, text)
    for name, old in slot.words.undoing:
        if ast.unparse(ast.parse(old.replace("_", name, 1))) in text:
            remark = f"{name} has been updated by then. Updating it after this line does as well."
            return replace(change, remark=remark)
    return change


def _other_assignments(site: Site) -> Iterator[Change]:
    statement = site.statement
    if isinstance(statement, ast.AugAssign):
        old = {ast.Add: "+=", ast.Sub: "-=", ast.Mult: "*="}.get(type(statement.op), "/=")
        others = {"+=": ["-=", "="], "-=": ["+="], "*=": ["="]}.get(old, [])
    elif isinstance(statement, ast.Assign) and not isinstance(statement.targets[0], ast.Tuple):
        old, others = "=", ["+=", "-="]
    else:
        return
    source = source_of(site.text, statement)
    for new in others:
        yield Change(site, statement, source.replace(old, new, 1))


def _restructurings(case: Case, sites: list[Site]) -> Iterator[Fix]:
    """Changes to what is assigned, to the order of statements, and to loops."""
    totals = [intake.never_reset for intake in case.intakes.values()]
    for site in dict.fromkeys(total.site for total in totals if total and total.site):
        yield from ([change] for change in _other_assignments(site) if "-=" not in change.new)
    for site in sites[:10]:
        changes = list(_other_assignments(site))
        target = getattr(site.statement, "targets", [None])[0]
        if isinstance(site.statement, ast.AugAssign):
            yield from (
                [change]
                for change in changes[:1]
                if not case.round.needed.isdisjoint(case.round.live)
            )
        elif target and _loops(site) and _is_overwritten(site, target):
            yield changes[:1]
    for site in sites[:3]:
        for loop in _loops(site)[-2:]:
            texts = [
                *edits(loop.iter, Vocabulary(), 0, "index"),
                f"reversed({ast.unparse(loop.iter)})",
            ]
            if "range(" in texts[-1] and not any(
                u.total.site and u.total.site.statement in loop.body for u in case.round.updates
            ):
                yield from (
                    [with_expression(site, loop.iter, tidy(text), loop)] for text in texts[:8]
                )
    for site in sites[:5]:
        yield from _reorderings(site)
    for site in sites[:5]:
        value = getattr(site.statement, "value", None)
        if isinstance(site.statement, ast.AugAssign):
            yield from ([change] for change in list(_other_assignments(site))[1:])
            whole = ast.BinOp(site.statement.target, site.statement.op, site.statement.value)
            text = f"{ast.unparse(site.statement.target)} = {ast.unparse(whole)}"
            yield [
                Change(
                    site,
                    site.statement,
                    text,
                    "The array is changed in place, but is needed later.",
                )
            ]
        elif value:
            yield from ([change] for change in _other_assignments(site))


def _is_overwritten(site: Site, target: ast.expr) -> bool:
    """Whether the target is given a value elsewhere too, as a sum is set to zero first."""
    name = next(n.id for n in ast.walk(target) if isinstance(n, ast.Name))
    targets = [t for n in ast.walk(site.scope) if isinstance(n, ast.Assign) for t in n.targets]
    others = [t for t in targets if t is not target]
    return name == "self" or any(getattr(n, "id", "") == name for t in others for n in ast.walk(t))


def _loops(site: Site) -> list[ast.For]:
    loops = [node for node in ast.walk(site.scope) if isinstance(node, ast.For)]
    return [loop for loop in loops if site.statement in ast.walk(loop)]


def _reorderings(site: Site) -> Iterator[Fix]:
    """The statement swapped with a neighbour that shares a variable with it."""
    blocks = [
        getattr(node, field, None) for node in ast.walk(site.scope) for field in ("body", "orelse")
    ]
    body = next((b for b in blocks if isinstance(b, list) and site.statement in b), [])
    for first, second in itertools.pairwise(body):
        pair = first, second
        if site.statement in pair and all(isinstance(s, ast.Assign | ast.AugAssign) for s in pair):
            texts = [source_of(site.text, statement) for statement in pair]
            if _target(first) in texts[1] or _target(second) in texts[0]:
                remark = "These two statements are in the wrong order."
                yield [Change(site, first, texts[1]), Change(site, second, texts[0], remark)]


def _target(statement: ast.Assign | ast.AugAssign) -> str:
    return ast.unparse(
        statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
    )
