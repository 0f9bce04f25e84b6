"""Puts a verdict, and the fixes that were found, into words and into a picture."""

import re
import textwrap
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ...core.tensor import Tensor
from ...source import Site
from ..report import Report
from .case import Case
from .judging import Verdict
from .locating import early_update
from .mistakes import Change, Fix, Mistake
from .replay import Reading, Replay
from .tape import place
from .truth import Graph

if TYPE_CHECKING:
    from ...show import Diagram

MOST_STEPS_DERIVED, MOST_FORMULAS = 300, 14
Findings = tuple[list[Mistake], list[str]]  # and the notes that describe them


@dataclass(repr=False)
class AuditReport(Report):
    case: Case | None = field(default=None, compare=False)

    def draw(self, **options: object) -> "Diagram":
        """The program's forward pass in its own names, with the wrong gradients marked."""
        from ...show import draw

        if self.case is None:
            raise ValueError(f"there is no graph to draw: {self.title}")
        return draw(_named_cost(self.case), self, **options)  # type: ignore[arg-type]


def without_fault(verdict: Verdict) -> AuditReport:
    """For a pass, or a verdict that is inconclusive."""
    case, count = verdict.case, len(verdict.rows)
    amount = {1: "the", 2: "both"}.get(count, f"all {count}")
    title = f"{amount} {_claim(case, count == 1, False)}"
    if verdict.status != "pass":
        title = f"it is not certain that {title}"
    return AuditReport(title, verdict.rows, verdict.notes, case=case)


def excused(verdict: Verdict, partial: Fix, suspects: list[Site]) -> AuditReport:
    """The updates differ from the gradient, but maybe on purpose."""
    report = without_fault(verdict)
    found = [change.mistake() for change in partial] or _mistakes_at(suspects[:2])
    report.mistakes = [replace(mistake, fix=None) for mistake in found]
    if found:
        report.notes.append("If that is not meant, the likeliest place for a fault is:")
        report.notes += [_described(mistake, label="better") for mistake in found]
    return report


def failed(verdict: Verdict, fixes: list[Fix], partial: Fix, suspects: list[Site]) -> AuditReport:
    case, rows = verdict.case, verdict.rows
    wrong = sum(row.status == "fail" for row in rows)
    amount = f"{wrong} of {len(rows)}" if rows[1:] else "the"
    title = f"{amount} {_claim(case, not rows[1:], True)}"
    if fixes:
        mistakes, notes = _proven(verdict, fixes, suspects)
    elif partial:
        mistakes, notes = _partly_mended(partial, suspects)
    else:
        mistakes = _mistakes_at(suspects[:3])
        notes = [_unmended(case, suspects[0], mistakes[0])] if suspects else []
        if others := " and ".join(mistake.place for mistake in mistakes[1:]):
            notes.append(f"No small edit mends it. See also {others}.")
    if not case.cost.is_reported:
        notes.append("The program computes no cost from these samples, so that one is assumed.")
    return AuditReport(title, rows, [*notes, *verdict.notes], mistakes, case)


def _proven(verdict: Verdict, fixes: list[Fix], suspects: list[Site]) -> Findings:
    count, mistakes, notes = len(verdict.rows), list[Mistake](), list[str]()
    for number, fix in enumerate(fixes):
        found = [change.mistake() for change in fix]
        mistakes += found
        notes.append(_described(found[0], "Or ") if number else _described(found[0], verb="is"))
        notes += [_described(mistake, "And ") for mistake in found[1:]]
        these = "this change" if len(fix) == 1 else f"these {len(fix)} changes"
        outcome = {1: "it is", 2: "both are"}.get(count, f"all {count} are")
        notes.append(f"Run again with {these}, {outcome} right.")
    updating = {update.total.statement for update in verdict.case.round.updates}
    if len(mistakes) == 1 and suspects and suspects[0].statement not in updating:
        for other in _elsewhere(suspects, mistakes):  # the fix may only make up for that line
            mistakes.append(other)
            notes.append(f"If that line is as you mean it, look at {other.place}.")
    return mistakes, notes


def _partly_mended(partial: Fix, suspects: list[Site]) -> Findings:
    found = [change.mistake() for change in partial]
    further = _elsewhere(suspects, found)
    see = "".join(f" See also {mistake.place}." for mistake in further)
    last = f"That makes more of them right, but not all: there is a further fault.{see}"
    notes = [_described(mistake, label="better") for mistake in found]
    return [*(replace(m, fix=None) for m in found), *further], [*notes, last]


def _elsewhere(suspects: list[Site], known: list[Mistake]) -> list[Mistake]:
    """The likeliest suspect, unless its line is named already."""
    places = {mistake.place for mistake in known}
    return [mistake for mistake in _mistakes_at(suspects[:1]) if mistake.place not in places]


def _mistakes_at(sites: list[Site]) -> list[Mistake]:
    return [Change(site, site.statement, "").mistake() for site in sites]


def _claim(case: Case, is_one: bool, is_denied: bool) -> str:
    if case.round.updates:
        verbs = ("does not follow", "do not follow") if is_denied else ("follows", "follow")
        return f"update{'s' * (not is_one)} {verbs[not is_one]} the gradient of {case.cost.title}"
    verb = "gradient is {}that" if is_one else "gradients are {}those"
    return f"{verb.format('not ' * is_denied)} of {case.cost.title}"


def _described(mistake: Mistake, lead: str = "", verb: str = "", label: str = "right") -> str:
    name = re.match(r"([\w.\[\]'\" +-]+?) *[-+*/]?=", mistake.source)
    finding = f": {name[1]} {verb} the first wrong value" if name and verb else ""
    lines = [f"{lead}{mistake.place}{finding}", _code("yours", mistake.source)]
    lines += [_code(label, mistake.fix)] if mistake.fix else []
    return "\n".join([*lines, *filter(None, [mistake.remark])])


def _code(label: str, source: str) -> str:
    return f"{label:>7}:  {textwrap.indent(source, ' ' * 10).lstrip()}"


def _unmended(case: Case, suspect: Site, mistake: Mistake) -> str:
    """The likeliest line, and the true formulas if they are short enough to help."""
    from ...show import derive

    text = _described(mistake, verb="seems to be")
    if update := early_update(case, suspect):
        return (
            f"{text}\nIt reads weights that {place(update)} has updated already. Update them later."
        )
    if len(case.forward) > MOST_STEPS_DERIVED:
        return text
    backward = str(derive(_named_cost(case))).rpartition("\nBackward")[2].splitlines()[1:]
    if len(backward) > MOST_FORMULAS:  # a loop over samples or steps: one turn shows it all
        backward = [*backward[:MOST_FORMULAS], "  …"]
    return "\n".join([text, "The true gradients are:", *backward])


@np.errstate(all="ignore")
def _named_cost(case: Case) -> Tensor:
    replay = Replay(case.round, case.starts[0], replace(Reading(), guards=case.reading.guards))
    graph = Graph(replay, case.cost.outputs, named=True)
    for name, group in case.round.groups.items():
        for parameter in group:
            graph(parameter.old).named(name if len(group) == 1 else parameter.name)
    cost = case.cost.total(graph)
    cost.named(
        cost.name or (case.cost.is_reported and case.cost.outputs[-1].name) or "J"
    ).backward()
    return cost
