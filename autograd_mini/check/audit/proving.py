"""Runs the program again, with changes to its source, and judges it as before."""

import math
from collections.abc import Callable

from .assumed import standard_costs
from .case import Case
from .costs import Cost, reported_costs
from .judging import ROUNDS, Verdict, judge_rounds
from .mistakes import Fix, applied
from .programs import Program
from .recording import TapeRecorder
from .running import EarlierRun, Run
from .tape import Unclear


class EditedProgram:
    """The program with some changes, or none, and the verdict that it still fails with."""

    def __init__(self, program: Program, edited: dict[str, str], verdict: Verdict, seconds: float):
        self.program, self.edited, self.verdict = program, edited, verdict
        round = verdict.case.round
        end = round.within.last if round.within.last < math.inf else round.ended
        self.like = EarlierRun(len(round.parameters), int(end), seconds, verdict.number)

    def cases(
        self, fix: Fix, recorder: Callable[..., TapeRecorder] = TapeRecorder
    ) -> tuple[TapeRecorder | None, list[Case]]:
        """Only the round that failed, against the same costs."""
        try:
            run = Run(self.program, applied(fix, self.edited), recorder, self.like)
            round = run.rounds[self.verdict.number]
            costs = [*reported_costs(round), *standard_costs(round)]
            cases = []
            for old in (self.verdict.case, *self.verdict.rivals):
                if not (cost := _same_cost(old.cost, costs)):
                    continue
                cases.append(case := Case(round, cost, old.reading))
                if len(old.fit.right) > len(case.fit.right) or not case.is_far_off():
                    case.measure_noise()
        except (Unclear, KeyError):  # the edited program crashes, or does something else
            return None, []
        return run.recorder, cases

    def missing_with(self, fix: Fix) -> int | None:
        """How many parameters are still wrong in that round, if the fix is a gain."""
        right = self.verdict.case.fit.right
        gains = [case for case in self.cases(fix)[1] if case.is_right or case.fit.right > right]
        return min((len(case.truths) - len(case.fit.right) for case in gains), default=None)

    def changed(self, fix: Fix) -> "EditedProgram | None":
        """After a whole new audit, unless the fix breaks the program or loses a parameter."""
        edited = applied(fix, self.edited)
        like = self.like._replace(round=max(self.verdict.number, 1), first_rounds=ROUNDS)
        try:
            run = Run(self.program, edited, like=like)
            if run.crash and len(run.rounds) < ROUNDS:
                return None
            verdict = judge_rounds(run.rounds)
        except Unclear:
            return None
        is_complete = len(verdict.rows) >= len(self.verdict.rows)
        return EditedProgram(self.program, edited, verdict, like.seconds) if is_complete else None

    def mends(self, earlier: "EditedProgram") -> bool:
        """A doubt that has nothing to do with the fault may remain."""
        now, before = self.verdict, earlier.verdict
        is_right = now.case.is_right and now.case.cost.title == before.case.cost.title
        return now.status == "pass" or (now.status != "fail" and is_right and not before.excuse)

    def improves(self, earlier: "EditedProgram") -> bool:
        now, before = (sum(row.status == "pass" for row in d.verdict.rows) for d in (self, earlier))
        return self.verdict.status == "fail" and now > before


def _same_cost(old: Cost, costs: list[Cost]) -> Cost | None:
    """Among those of another run. A binding one may be found a line further on or back."""
    same = [cost for cost in costs if cost.title == old.title]
    binding = [cost for cost in costs if cost.is_binding and old.is_binding]
    alike = [c for c in binding if (c.family, c.has_penalty) == (old.family, old.has_penalty)]
    return next(iter(same or alike), None)
