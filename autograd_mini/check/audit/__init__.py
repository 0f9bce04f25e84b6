"""Audits a program's hand-written backpropagation, as it is.

programs    runs it, rewritten by `autograd_mini.source`, until it has trained for a few rounds
recording   notes each operation on a tape (tape, tracking)
updates     finds the parameters and the rounds (rounds; returned, for returned gradients)
costs       finds what the program is meant to reduce
case        replays a round (replay, truth), and holds each update against the true gradient,
            looking past momentum and the like (optimizers)
judging     chooses among costs (readings, penalties, overlooked), and gives the verdict
repairing   tries edits (edits, searching, scopes) at the suspects (locating), and proves them
reporting   says so (mistakes)
"""

import os
import time
from collections.abc import Callable
from pathlib import Path

from .judging import judge_rounds
from .mistakes import Mistake
from .programs import ROUNDS, Call, Program, Run, Script, unattended
from .repairing import Repair
from .reporting import AuditReport, failed, passed
from .tape import Unclear

__all__ = ["AuditReport", "Mistake", "audit"]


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
    except MemoryError:
        return AuditReport(
            "nothing could be checked",
            [],
            [*notes, "Memory ran out. Try a smaller network or batch."],
        )
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        notes.append(f"A step of the program could not be replayed: {error!r}")
        return AuditReport("nothing could be checked", [], notes)
    if verdict.status != "fail":
        if notes and len(run.rounds) < ROUNDS:
            return passed(verdict.doubt(run.crash))
        verdict.notes += notes  # as when a report at the end fails, long after the training began
        return passed(verdict)
    repair = Repair(subject, run.seconds, time.thread_time() - started)
    fixes = repair.fixes(verdict, {})
    if verdict.excuse and not fixes:
        return passed(verdict.doubt(verdict.excuse))
    verdict.notes += notes
    return failed(verdict, fixes, repair.partial, repair.suspects)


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
