"""Audits a program's hand-written backpropagation, as it is.

running     runs it (programs, reachable), rewritten by `autograd_mini.source`, for a few rounds
            of training, and again for each further model (later_models)
recording   notes each operation on a tape (tape, tracking, minimizers)
parameters  finds those (updates, impostors; returned, for gradients), and `rounds` the rounds
costs       finds what the program is meant to reduce, and `assumed` what it may be if it has none
case        replays a round (replay, truth, patchwork), and holds each update against the true
            gradient, looking past momentum and the like (optimizers)
judging     chooses among costs (readings, penalties, overlooked, excuses), and gives the verdict
locating    ranks the suspects, by which values are true gradients (landmarks)
planning    lists what to try. Edits to an expression (edits, vocabulary, constants) are tried on
            the tape (searching, scopes, protection), and others by a new run (restructuring)
repairing   goes through that list, picks the likeliest that works (style), and proves it (proving)
reporting   says so (mistakes), and what was not reached (coverage)
"""

import os
import time
from collections.abc import Callable
from pathlib import Path

from .coverage import unreached
from .judging import ROUNDS, Verdict, judge_rounds
from .later_models import SECONDS, LaterModel, has_further_updates
from .mistakes import Mistake
from .programs import Call, Program, Script
from .proving import EditedProgram
from .repairing import Repair
from .reporting import AuditReport, excused, failed, without_fault
from .running import Run, unattended
from .tape import Unclear

__all__ = ["AuditReport", "Mistake", "audit"]

# The user's code may do anything, and so may its steps when they are done again with other values.
REPLAY_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    RecursionError,
    TypeError,
    ValueError,
)


def audit(
    program: str | os.PathLike[str] | Callable[..., object], /, *args: object, **options: object
) -> AuditReport:
    """Check the gradients that a program works out by hand. **This runs the program.**

    `audit("train.py", "--epochs", "5")` runs a script or a notebook with those arguments, until it
    has updated its parameters a few times. `audit(f, *args, **options)` calls a function or method
    that updates parameters, or returns gradients, and then puts its arguments back as they were.

    `report.mistakes` has the likeliest lines first, each with `.file`, `.line` and `.fix`.
    To prove a fix, the program is run again with it. No file is edited.
    """
    subject = _program(program, args, options)
    restore = subject.checkpoint()
    try:
        with unattended():
            return _audited(subject)
    finally:
        restore()


def _audited(subject: Program) -> AuditReport:
    notes = []
    try:
        run = Run(subject)
        notes, started = [run.crash] * bool(run.crash), time.thread_time()
        verdict = judge_rounds(run.rounds)
    except Unclear as problem:
        return AuditReport("nothing could be checked", [], [*notes, str(problem)])
    except REPLAY_ERRORS as error:
        notes.append(f"A step of the program could not be replayed: {error!r}")
        return AuditReport("nothing could be checked", [], notes)
    if verdict.status != "fail":
        if notes and len(run.rounds) < ROUNDS:
            return without_fault(verdict.doubt(run.crash))
        verdict.notes += notes  # as when a report at the end fails, long after the training began
        return _with_later_models(verdict, subject, run)
    repair = Repair(run.seconds, time.thread_time() - started)
    try:
        fixes = repair.fixes(EditedProgram(subject, {}, verdict, 3 + 5 * run.seconds))
    except REPLAY_ERRORS:  # the verdict stands without them
        fixes = []
    if verdict.excuse and not fixes:
        return excused(verdict.doubt(verdict.excuse.reason), repair.partial, repair.suspects)
    verdict.notes += notes
    return failed(verdict, fixes, repair.partial, repair.suspects)


def _with_later_models(verdict: Verdict, subject: Program, run: Run) -> AuditReport:
    report, later_model = without_fault(verdict), _later_model(subject, run)
    later = _audited(later_model) if later_model else None
    if later is None or not later.rows:
        report.notes += unreached(verdict.case, run.reached)
    elif later.status == "fail":
        later.notes.append(f"The script trains another model before that: {report.title}.")
        return later
    else:
        report.rows += later.rows
        report.notes += [f"The script then trains another model: {later.title}.", *later.notes]
    return report


def _later_model(subject: Program, run: Run) -> Script | None:
    if not (isinstance(subject, Script) and run.recorder.is_stopped and run.chains):
        return None
    if not has_further_updates(run.texts, run.reached):
        return None
    sites = {update.total.site for chain in run.chains for update in chain}
    audited = {(site.file, site.line) for site in sites if site}
    audited |= subject.later_model.audited if subject.later_model else set()
    return Script(subject.path, subject.argv, LaterModel(audited, SECONDS + 2 * run.seconds))


def _program(program: object, args: tuple[object, ...], options: dict[str, object]) -> Program:
    if callable(program):
        return Call(program, args, options)
    if not isinstance(program, str | os.PathLike):
        raise TypeError(f"audit takes a path or a function, not a {type(program).__name__}")
    if options:
        raise TypeError(f"a script takes its arguments in order, not by name: {', '.join(options)}")
    path = Path(program).absolute()
    with path.open("rb"):  # so that a missing file is an error, and not a verdict
        return Script(path, list(map(str, args)))
