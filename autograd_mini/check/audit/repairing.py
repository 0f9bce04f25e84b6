"""Searches for a fix, from the likeliest to the least, for as long as there is time."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ...source import Site
from .mistakes import Fix
from .planning import Candidate, Plan
from .proving import EditedProgram

# The search may take this many times as long as the verdict did, within these bounds in seconds.
# They count this thread's own time, so that a busy machine finds the same fixes.
SEARCH_RATIO, LEAST_SECONDS, MOST_SECONDS = 20, 1.4, 10
MOST_CHANGES = 6  # in one fix
MOST_FIXES = 3
MOST_ATTEMPTS = 3  # to prove a fix at one place
WINDOW = 1.7  # how much dearer an alternative to a fix may be


class Repair:
    def __init__(self, seconds_to_run: float, seconds_to_judge: float) -> None:
        self.seconds_to_run = seconds_to_run
        self.seconds = min(max(LEAST_SECONDS, SEARCH_RATIO * seconds_to_judge), MOST_SECONDS)
        start = time.thread_time() + 2 * seconds_to_run
        self.deadline, self.latest = start + self.seconds, start + MOST_SECONDS
        # Should no fix be found: the likeliest statements, and the first change that helped.
        self.suspects: list[Site] = []
        self.partial: Fix = []

    @property
    def is_out_of_time(self) -> bool:
        return time.thread_time() > self.deadline

    def fixes(self, draft: EditedProgram, changes: int = 1) -> list[Fix]:
        """Proven fixes on different lines, likeliest first. A mere gain is built upon."""
        plan = Plan(draft, self.seconds_to_run)
        self.suspects = self.suspects or plan.likeliest()
        attempts = Counter[object]()
        for found in self._batches(plan):
            found.sort(key=lambda candidate: (candidate.missing, candidate.price))
            complete = [candidate.fix for candidate in found if not candidate.missing]
            proven: list[Fix] = []
            for fix in complete or [found[0].fix]:
                place = _place(fix, plan)
                attempts[place] += 1  # edits that suit one sample by chance come in crowds
                is_new = all(place is not _place(other, plan) for other in proven)
                if is_new and attempts[place] <= MOST_ATTEMPTS:
                    proven += self._completed(draft, fix, MOST_CHANGES if proven else changes)
                enough = 1 if changes > 1 else 2 if self.is_out_of_time else MOST_FIXES
                if len(proven) >= enough or (self.is_out_of_time and not proven):
                    break
            if proven:
                if (first := proven[0][0]).statement in plan.helpers:
                    self.suspects = plan.callers(first.site) + self.suspects
                return proven
        return []

    def _batches(self, plan: Plan) -> Iterator[list[Candidate]]:
        """Each time that something is found: it, and what else turns up soon after."""
        found: list[Candidate] = []
        dearest, soon = math.inf, math.inf
        for price, task in plan.tasks:
            if found and (price > dearest or time.thread_time() > soon):
                yield found
                found, dearest, soon = [], math.inf, math.inf
            if self.is_out_of_time:
                break
            for candidate in task:
                if candidate:
                    found.append(replace(candidate, price=price + candidate.price))
                    window = WINDOW * (2 if candidate.missing else 1)
                    dearest = min(dearest, price + max(0, candidate.price) + window)
                    soon = min(soon, time.thread_time() + self.seconds / 4)
                if time.thread_time() > min(soon, self.deadline):
                    break
        yield from [found] if found else ()

    def _completed(self, draft: EditedProgram, fix: Fix, changes: int) -> list[Fix]:
        """The fix if a run proves it, or with more changes if it only helps. Else nothing."""
        after = draft.changed(fix)
        if after and after.mends(draft):
            return [fix]
        if after and after.verdict.status != "fail" and after.verdict.case.is_right:
            self.partial = self.partial or fix  # right, but for a cost that is in doubt
        if not (after and after.improves(draft)) or changes >= MOST_CHANGES:
            return []
        self.partial = self.partial or fix
        self.deadline = min(self.deadline + self.seconds / 2, self.latest)  # each gain buys time
        return [_merged(fix, rest) for rest in self.fixes(after, changes + 1)]


def _place(fix: Fix, plan: Plan) -> object:
    """Two fixes for one statement, or for one slope function, say the same."""
    return fix[0].site.scope if fix[0].statement in plan.helpers else fix[0].statement


def _merged(first: Fix, later: Fix) -> Fix:
    """Two changes to one statement are one change."""
    merged = list(first)
    for change in later:
        old = change.source
        same = [c for c in merged if (c.statement.lineno, c.new) == (change.statement.lineno, old)]
        merged = [replace(c, new=change.new) if c in same else c for c in merged]
        merged += [] if same else [change]
    return merged
