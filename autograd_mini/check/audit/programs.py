"""What can be audited: a script, or a call."""

import inspect
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...source import Session, run_file
from .judging import ROUNDS
from .later_models import LaterModel
from .parameters import find_chains
from .reachable import checkpoint, reachable
from .returned import left_out, returned_round
from .tape import JOINING, REARRANGING, Step, Unclear, stripped

if TYPE_CHECKING:
    from .running import Run


class Script:
    def __init__(
        self, path: Path, argv: Sequence[str], later_model: LaterModel | None = None
    ) -> None:
        self.path, self.argv, self.later_model = path, argv, later_model
        self.roots: dict[str, object] = {}

    def run(self, session: Session, run: "Run") -> None:
        main = ModuleType("__main__")
        self.roots = vars(main)
        run_file(session, self.path, self.argv, main)

    def checkpoint(self) -> Callable[[], None]:
        return checkpoint({})


class Call:
    later_model = None

    def __init__(self, function: Callable[..., Any], args: tuple, options: dict[str, Any]) -> None:
        self.function = function
        self.bound = inspect.signature(function).bind(*args, **options)
        self.roots = {**self.bound.arguments, getattr(function, "__name__", "self"): function}

    def run(self, session: Session, run: "Run") -> None:
        tracker = run.recorder.tracker
        for _, item in reachable(self.roots, 1000):
            session.follow(item) if inspect.isfunction(item) else None
        for name, value in self.bound.arguments.items():
            if type(value) is float:  # `f(0.0, 0.0)` passes one object for two variables
                self.bound.arguments[name] = self.roots[name] = value * 1.0
        inputs = run.spellings(self.roots, add=True)
        result = session.follow(self.function)(*self.bound.args, **self.bound.kwargs)
        if not any(step.function for step in tracker.tape):
            raise Unclear(
                "The call did no arithmetic that the audit could see. It needs a function whose "
                "source Python can find: in a file or a notebook, and not in an installed package."
            )
        run.names |= inputs
        now, outputs = run.spellings(self.roots), run.spellings({"result": result}, add=True)
        # `dx += …` or `data - out` may look like an update, but of no input, or is not kept.
        chains = find_chains(tracker.tape, has_ended=True)
        chains = [
            c for c in chains if stripped(c[0].old) in inputs or not c[0].old.parents or len(c) > 2
        ]
        if any(_is_kept(chain[-1].new, now) for chain in chains):
            for _ in range(ROUNDS - 1):
                self.function(*self.bound.args, **self.bound.kwargs)
            return
        if any(len(chain) > 2 or _is_kept(chain[-1].new, outputs) for chain in chains):
            return
        results: dict[str, Step | None] = {**run.steps_under({"result": result}, add=True)}
        for name, item in reachable({"result": result}, 1000):
            if item is None and name != "result" and "." not in name:
                raise Unclear(f"`{name}` is None. If it is meant as a gradient, it is missing.")
            if type(item) is int and item == 0:  # an int has no step
                results[name] = None
        stored = {step: name for step, name in now.items() if step not in inputs}
        round = returned_round(inputs, outputs, stored)
        round.left_out = left_out(round, inputs, results)
        run.rounds, run.chains = {0: round}, []

    def checkpoint(self) -> Callable[[], None]:
        return checkpoint(self.roots)


def _is_kept(new: Step, kept: Container[Step]) -> bool:
    """Whether it is among them, be it reshaped or as a part of one."""
    moves = [user for user in new.users if user.kind in REARRANGING | JOINING]
    return new in kept or any(_is_kept(user, kept) for user in moves)


Program = Script | Call
