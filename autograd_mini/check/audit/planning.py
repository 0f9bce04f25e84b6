"""Lists the ways in which a fix can be looked for, each with a price: the likelier, the cheaper."""

import ast
import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...source import Site
from . import edits
from .case import Case
from .landmarks import Landmarks
from .locating import early_update, find_aliases, find_suspects, is_argument, slope_helpers
from .mistakes import Change, Fix, reassigned, with_expression
from .proving import EditedProgram
from .restructuring import reassignments, restructurings, sign_changes, with_rate
from .scopes import ScopeRecorder
from .searching import EditSite
from .style import is_sensible, oddness
from .tape import Span, ancestors

# The price of an edit's size adds to that of its statement's rank among the suspects.
FAMILIES = {
    edits.symbols: 0.0,
    edits.names: 0.6,
    edits.factors: 1.2,
    edits.terms: 2.2,
    edits.phrases: 2.4,
    edits.formulas: 3.2,
}
RERUN = 2.3  # for a change that the tape cannot try; more if the program is slow to start
UNLIKELY = 2.0  # for an edit whose own value is no true gradient
OTHER_VIEW = 0.3  # for another cost, or for the other gradients being the wrong ones
MOST_STATEMENTS, MOST_RESTRUCTURED, MOST_REWRITTEN = 30, 6, 2
MOST_EQUALS = 6  # fixes from one family at one place


@dataclass
class Candidate:
    price: float
    fix: Fix
    missing: int  # parameters that are still wrong with it


Task = Iterator[Candidate | None]  # None for each trial that fails, so that time can be checked


class Plan:
    def __init__(self, draft: EditedProgram, seconds_to_run: float) -> None:
        self.draft, self.case = draft, draft.verdict.case
        self.landmarks = Landmarks(self.case)
        self.tried: set[object] = set()
        self.suspects = find_suspects(self.case, self.landmarks)
        tasks = [*self._edits(), *self._reruns(RERUN + min(2.5, 8 * seconds_to_run))]
        self.tasks = sorted(tasks, key=lambda pair: pair[0])

    @functools.cached_property
    def helpers(self) -> set[ast.stmt]:
        return slope_helpers(self.landmarks.case, self.landmarks)

    def likeliest(self) -> list[Site]:
        """The suspects if no edit fits. An edit would have mended a slope function."""
        known = self.draft.verdict
        ranked = sorted(self.suspects, key=lambda site: site.statement in self.helpers)
        sites = [*filter(None, [known.culprit, *known.two_costs]), *ranked]
        return list({site.statement: site for site in sites}.values())

    def callers(self, helper: Site) -> list[Site]:
        """The suspects that use a result of the function in which `helper` is."""
        sites = {step: step.site for step in self.landmarks.case.round.needed if step.site}
        inside = {step for step, site in sites.items() if site.scope is helper.scope}
        users = {sites[s].statement for s in sites.keys() - inside if inside & set(s.parents)}
        return [site for site in self.suspects if site.statement in users]

    def _reruns(self, price: float) -> Iterator[tuple[float, Task]]:
        case, intakes = self.case, self.case.intakes.values()
        totals = [intake.never_reset.site for intake in intakes if intake.never_reset]
        known = self.draft.verdict
        for site in dict.fromkeys(filter(None, [known.culprit, *totals])):
            fixes = with_rate(site, known.rate) if known.rate else reassignments(site)
            yield 0, self._by_running(fixes)
        if case.is_right:  # the fault is in no gradient
            return
        has_optimizer = not all(intake.is_plain for intake in intakes)
        for rank, site in enumerate(self.suspects[:MOST_RESTRUCTURED]):
            if has_optimizer and case.is_off_by_factors:
                yield _rank_price(case, rank), self._by_running(sign_changes(site))
            is_known = site.statement in [other.statement for other in known.two_costs if other]
            size = 0.1 if is_known or early_update(case, site) else price
            yield size + _rank_price(case, rank), self._by_running(restructurings(case, site))

    def _edits(self) -> Iterator[tuple[float, Task]]:
        excuse = self.draft.verdict.excuse
        for price, rank, slot in self._slots():
            for family, size in FAMILIES.items():
                # A new line could make up for an earlier one, or replace what was meant.
                if family is edits.formulas and (rank >= MOST_REWRITTEN or excuse):
                    continue
                if slot.case.is_off_by_factors:
                    size = 0.2 if family is edits.factors else 1.3 * size
                unlikely: list[str] = []  # the first task fills it for the second
                yield price + size, self._on_tape(slot, slot.sifted(family, unlikely))
                yield price + size + UNLIKELY, self._on_tape(slot, unlikely)

    def _slots(self) -> Iterator[tuple[float, int, EditSite]]:
        """Run again, this time keeping the variables at each suspect."""
        other = self.case.refitted()
        aliases = find_aliases(self.case)
        sites = [*self.suspects[:MOST_STATEMENTS], *(a for a in aliases if not is_argument(a))]
        sites += find_suspects(other, Landmarks(other))[:MOST_STATEMENTS] if other else []
        lines = {(site.file, site.line) for site in sites}

        @functools.cache
        def is_wanted(site: Site) -> bool:
            is_named = isinstance(site.node, ast.Name | ast.Attribute | ast.Subscript)
            if is_named and is_argument(site):
                return site in aliases  # and so no parameter, which must stay the object that it is
            return (site.file, site.line) in lines

        recorder, cases = self.draft.cases(
            [], functools.partial(ScopeRecorder, is_wanted=is_wanted)
        )
        if not cases or cases[0].is_right or not isinstance(recorder, ScopeRecorder):
            return
        round = cases[0].round
        span = Span(round.begun, round.ended)
        used = round.needed | ancestors([parameter.new for parameter in round.parameters], span)
        for case in cases:
            case.measure_noise()
        for case in [*cases, *filter(None, [cases[0].refitted()])]:
            landmarks = Landmarks(case)
            suspects = find_suspects(case, landmarks)
            if case is cases[0]:
                self.suspects, self.landmarks = suspects, landmarks  # now with `db = delta` too
                extra = 0.0
            else:
                extra = OTHER_VIEW * (3 if cases[0].fit.right and not case.fit.right else 1)
            ranks = {site.statement: rank for rank, site in enumerate(suspects)}
            slopes = slope_helpers(case, landmarks) if case.is_off_by_factors else set()
            for site, all_visits in recorder.visits.items():
                visits = [v for v in all_visits if v.result in span or v.result in used]
                visits = [visit for visit in visits if visit.result not in round.starts]
                results = {visit.result for visit in visits}
                if results & used and not results & case.forward:
                    slot = EditSite(case, landmarks, site, visits)
                    rank = ranks.get(site.statement, MOST_STATEMENTS)
                    is_usual = site.statement in slopes and np.max(visits[0].result.value) > 0
                    price = _rank_price(case, rank) + extra + 0.6 * is_usual
                    yield from [(price, rank, slot)] if slot.wrong else ()

    def _is_sensible(self, fix: Fix) -> bool:
        excuse = self.draft.verdict.excuse
        return is_sensible(fix, may_remove=not (excuse and excuse.is_deliberate))

    def _by_running(self, fixes: Iterable[Fix]) -> Task:
        for fix in filter(self._is_sensible, fixes):
            if (key := tuple((change.statement, change.new) for change in fix)) in self.tried:
                continue  # suspects in one loop share the changes to its header
            self.tried.add(key)
            missing, price = self.draft.missing_with(fix), 1.5 if fix[1:] else oddness(fix[0])
            yield None if missing is None else Candidate(price, fix, missing)

    def _on_tape(self, slot: EditSite, texts: Iterable[str | None]) -> Task:
        fixes, best = 0, len(self.case.fit.right)
        for text in texts:
            score, finished = slot.tried(text) if text else (0, "")
            missing = len(slot.case.truths) - score
            if not score or (missing and score <= best):
                yield None
                continue
            change = _natural(slot, edits.tidy(finished))
            if not self._is_sensible([change]):
                continue
            best = score
            yield Candidate(oddness(change), [change], missing)
            if (fixes := fixes + (not missing)) == MOST_EQUALS:
                return


def _rank_price(case: Case, rank: int) -> float:
    """A wrong factor leaves few traces of where it came in, so then the rank says less."""
    return (0.35 if case.is_off_by_factors else 0.7) * math.log2(1 + rank)


def _natural(slot: EditSite, text: str) -> Change:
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
