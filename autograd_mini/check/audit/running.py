"""Runs a program under the recorder, and stops it once it has trained for a few rounds."""

import contextlib
import io
import itertools
import os
import re
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import numpy as np

from ...arrays.memory import seldom_collecting
from ...source import Session, Site, is_users
from .costs import reported_costs
from .impostors import untrained
from .judging import ROUNDS
from .parameters import find_chains
from .programs import Program
from .reachable import reachable
from .recording import Stop, TapeRecorder
from .rounds import Round, code_path, split_rounds
from .tape import MULTIPLYING, Span, Step, Unclear, Value, descendants
from .tracking import is_numeric
from .updates import Chain, Parameter, Update

SECONDS_TO_TRAIN = 60  # until the program has made its first updates
LOOP_SECONDS = 10  # for a loop that is too long to record, to end
IDLE = 10_000  # so many steps in a row without a product are no training
MOST = 400_000, 4 << 30  # steps and bytes on the tape at once, and so in two rounds
# The least to record, so that a loop over layers is not taken for training; and how long to go
# on for a cost that is computed only now and then. Each is in steps and in bytes.
LEAST, WAIT_FOR_COST = (1500, 60 << 20), (40_000, 400 << 20)


COST_SIGNS = re.compile(r"^[^#]*(log\d*\(|\*\* ?2|square\(|pow\w*\(|norm\(|(loss|cost|mse)\w*\()")


class EarlierRun(NamedTuple):
    """What an earlier run has shown, so that this one need not go on as long."""

    parameters: int
    steps: int  # the tape's length at the end of the round after the one that failed
    seconds: float  # after which to give up
    round: int  # the one that failed
    first_rounds: int = 0  # how many to record besides


class Run:
    """One run of a program, with the `edited` texts in the place of its files."""

    def __init__(
        self,
        program: Program,
        edited: Mapping[str, str] | None = None,
        recorder: Callable[[Callable[[], None]], TapeRecorder] = TapeRecorder,
        like: EarlierRun | None = None,
    ) -> None:
        self.program, self.recorder, self.like = program, recorder(self._watch), like
        self.recorder.later_model = later = program.later_model and replace(program.later_model)
        self.most_seconds = like.seconds if like else later.seconds if later else SECONDS_TO_TRAIN
        self.rounds: dict[int, Round] = {}
        self.names: dict[Step, str] = {}
        self.chains: list[Chain] = []
        self.ignored: set[Site | None] = set()  # lines that look like updates, but train nothing
        self.reached: set[Site] = set()
        self.crash = ""
        self.overflows, self.skip_until = 0, 0.0
        self.next_look, self.started = (100, 8 << 20) if like else LEAST, time.monotonic()
        self.problem = (
            "The program ended without updating a parameter in the form `W -= rate * dW`."
        )
        restore = program.checkpoint()
        try:
            with Session(self.recorder, edited) as session:
                self.texts = session.texts
                program.run(session, self)
        except (Stop, SystemExit, Exception) as error:
            if isinstance(error, Unclear):
                raise
            self._finish(error)
        else:
            self._finish(None)
        finally:
            restore()
        self.reached |= self.recorder.visited
        self.seconds = time.monotonic() - self.started

    def _watch(self) -> None:
        """Look at the tape whenever it has doubled, and stop when there is enough."""
        tracker = self.recorder.tracker
        if self.recorder.is_stopped:
            raise Stop
        if self.recorder.minimized:
            start, cost, gradient = self.recorder.minimized
            self.rounds = {0: Round([Parameter("x0", start, gradient, [])], Span(), [cost])}
            self._stop()
        size = len(tracker.tape), tracker.bytes
        now = time.monotonic()
        if self.recorder.skipped and now > self.skip_until:
            self._refuse_repetition()
        is_out_of_time = now > self.started + self.most_seconds
        if not (is_out_of_time or _beyond(size, self.next_look)) or self.recorder.paused:
            return
        self.next_look = (
            min(2 * size[0] + 100, MOST[0]),
            min(size[1] * 9 // 8 + (16 << 20) + 10_000 * size[0], MOST[1]),  # a look takes time
        )
        try:
            self._find_rounds(sys._getframe())
        except Unclear as problem:  # which the program itself must not catch
            self.problem, self.rounds = str(problem), {}
            self._stop()
        if self.like and not self.rounds and tracker.count > 4 * self.like.steps + 8 * LEAST[0]:
            self._stop()  # a change has done away with the training
        if self.rounds and (is_out_of_time or _beyond(size, MOST) or self._has_enough(size)):
            self._stop()
        if is_out_of_time:
            self.problem = f"The program made no update in {SECONDS_TO_TRAIN} seconds."
            self._stop()
        recent = tracker.tape[size[0] // 2 :]
        is_idle = len(recent) > IDLE and not any(step.kind in MULTIPLYING for step in recent)
        if _beyond(size, MOST) or (is_idle and not self.chains):
            self.overflows += _beyond(size, MOST)
            self._skip_loop()
        self.reached |= self.recorder.visited
        self.recorder.visited = set()

    def _skip_loop(self) -> None:
        """It may only prepare or score its data. So start afresh, once it gets to another line."""
        if self.overflows > 1:
            self._refuse_repetition()
        self.recorder.tracker.forget()
        self.recorder.paused, self.recorder.skipped = True, self.recorder.visited
        self.next_look = LEAST
        self.skip_until = time.monotonic() + LOOP_SECONDS

    def _refuse_repetition(self) -> None:
        self.problem = (
            f"The program repeats the same lines for over {MOST[0]:,} steps or "
            f"{MOST[1] >> 30} GB without an update, as in `W -= rate * dW`. "
            "If it does train, try fewer samples or a smaller network."
        )
        self._stop()

    def _has_enough(self, size: tuple[int, int]) -> bool:
        if self.like:
            round = self.rounds.get(self.like.round)
            if not round or len(self.rounds) < self.like.first_rounds:
                return bool(round) and _beyond(size, (WAIT_FOR_COST[0], MOST[1] // 4))
            is_overdue = self.recorder.tracker.count > self.like.steps + LEAST[0]
            return is_overdue or len(round.parameters) >= self.like.parameters
        if len(self.rounds) < ROUNDS:  # large rounds: make do with fewer
            return len(self.rounds) > 1 and _beyond(size, (WAIT_FOR_COST[0], MOST[1] // 4))
        if _beyond(size, WAIT_FOR_COST):
            return True
        steps, memory = WAIT_FOR_COST
        self.next_look = min(5 * size[0], steps), min(3 * size[1] + LEAST[1], memory)
        has_cost = any(map(_has_cost, self.rounds.values()))
        return has_cost or not _may_come(self.recorder.tracker.tape)

    def _stop(self) -> None:
        self.recorder.is_stopped = True
        raise Stop

    def _finish(self, error: BaseException | None) -> None:
        if not self.recorder.is_stopped and not (self.rounds and not self.chains):
            has_crashed = isinstance(error, Exception) or getattr(error, "code", None)
            self._find_rounds(None)
            if has_crashed and error:
                self.problem = self.crash = _crash_message(error)
        if not self.rounds:
            raise Unclear(self.problem)

    def _find_rounds(self, frame: FrameType | None) -> None:
        """`frame` is None once the program has ended."""
        self.chains = find_chains(self.recorder.tracker.tape, not frame, self.ignored)
        self._name_chains(frame)
        self.rounds = self._rounds(is_complete=not frame)
        others = [p for round in self.rounds.values() for p in untrained(round)]
        if others:
            self.ignored |= {update.total.site for p in others for update in p.updates}
            self._find_rounds(frame)

    def _rounds(self, is_complete: bool) -> dict[int, Round]:
        """The first few rounds, and later ones in which the program does something new."""
        if not self.chains:
            return {}
        tape = self.recorder.tracker.tape
        found = split_rounds(tape, self.chains)
        ends = [max(updates[-1].new.number for updates in round.values()) for round in found]
        # Numbers such as `w = b = 0` cannot be told apart until their first update.
        starts = Counter(chain[0].old for chain in self.chains)
        are_starts_shared = any(n > 1 or type(start.value) is int for start, n in starts.items())
        is_reshaped = any(c[0].old.size != c[0].new.size for c in self.chains)
        skips_first = self.skip_until or (are_starts_shared and not is_reshaped)
        first = 1 if skips_first and len(found) > 1 else 0
        wanted = [*range(first, first + ROUNDS), *_novel_rounds(tape, ends)]
        if self.like:
            wanted = [*wanted[: self.like.first_rounds], self.like.round]
        rounds, names = {}, self._chain_names()
        trained = descendants([chain[0].old for chain in self.chains], Span())
        for k in (k for k in wanted if k < len(found) - (not is_complete)):
            parameters = [
                Parameter(names[chain], updates[0].old, updates[-1].settled, updates)
                for chain, updates in sorted(found[k].items())
            ]
            parameters.sort(key=lambda p: min(user.number for user in p.old.users))
            rounds[k] = Round(parameters, _span_of(k, found, ends), trained=trained)
            rounds[k].names = self.names
        return rounds

    def spellings(self, roots: Mapping[str, object], add: bool = False) -> dict[Step, str]:
        """How the user would spell each recorded value under `roots`."""
        found = dict[Step, str]()
        for name, step in self.steps_under(roots, add).items():
            found.setdefault(step, name)
        return found

    def steps_under(self, roots: Mapping[str, object], add: bool) -> dict[str, Step]:
        tracker = self.recorder.tracker
        return {
            name: tracker.step_of(item, verify=False)
            for name, item in reachable(roots, 1000)
            if is_numeric(item) and (add or id(item) in tracker.known) and "__" not in name[:2]
        }

    def _name_chains(self, frame: FrameType | None) -> None:
        spaces = []
        while frame and frame.f_code is not Run.__init__.__code__:
            spaces += [dict(frame.f_locals)] if is_users(frame.f_code.co_filename) else []
            frame = frame.f_back
        for space in [self.program.roots, *reversed(spaces)] if self.chains else ():
            self.names = self.spellings(space) | self.names

    def _chain_names(self) -> list[str]:
        sites = [chain[0].total.site for chain in self.chains]
        totals, counters = Counter(sites), {site: itertools.count(1) for site in sites}
        numbers = [next(counters[site]) * (totals[site] > 1) for site in sites]
        return list(map(self._name, self.chains, numbers))

    def _name(self, chain: Chain, number: int) -> str:
        """`number` tells apart the parameters of one line that have no spelling of their own."""
        versions: list[Value] = [step for u in chain for step in (*u.path, u.new)]
        for step in reversed(versions):
            if step in self.names:
                return self.names[step]
        name = next((step.name for step in reversed(versions) if step.name), "parameter")
        return f"{name} #{number}" if number else name


def _beyond(size: tuple[int, int], limit: tuple[int, int]) -> bool:
    return size[0] >= limit[0] or size[1] >= limit[1]


def _novel_rounds(tape: list[Step], ends: list[int]) -> list[int]:
    """Later rounds that do something new; and those before a new scalar, which may be a cost."""
    first_seen = {code_path(step): step for step in reversed(tape)}.values()
    novel = [(int(np.searchsorted(ends, step.number)), step) for step in first_seen]
    with_costs = sorted({k for n, s in novel for k in (n - 1, n) if k > ROUNDS and s.size == 1})
    return sorted({*with_costs[:4], *sorted({n for n, _ in novel if n >= ROUNDS})[:4]})


def _span_of(k: int, rounds: list[dict[int, list[Update]]], ends: list[int]) -> Span:
    """The steps that may belong to round k."""
    earlier = {update.total for updates in rounds[k - 1].values() for update in updates if k}
    has_rested = k > 1 and any(
        _has_rested(updates[0], ends[k - 2 : k], chain in [*rounds, {}][k + 1])
        for chain, updates in rounds[k].items()
    )
    last = ends[k + 1] if k + 1 < len(ends) else np.inf
    return Span(ends[k - 1] if has_rested else -np.inf, last, earlier)


def _has_rested(update: Update, previous_round: list[int], goes_on: bool) -> bool:
    """Whether its parameter skipped a round because it was frozen, not to add up gradients."""
    first, last = previous_round
    if update.old.number > first:
        return False
    sites = {step.site for step in update.change.parents if step.parents}
    between = descendants([update.old], Span(last=last))
    return goes_on or not any(step.site in sites and step.number > first for step in between)


def _has_cost(round: Round) -> bool:
    return any(cost.family != "other" or cost.is_named for cost in reported_costs(round))


def _may_come(tape: list[Step]) -> bool:
    """Whether a line that has not run yet looks as if it might work out a cost."""
    sites = {step.site for step in tape} - {None}
    run = {(site.text, site.node.lineno) for site in sites if site}
    return any(
        COST_SIGNS.search(line) and (text, number) not in run
        for text in {text for text, _ in run}
        for number, line in enumerate(text.split("\n"), 1)
    )


def _crash_message(error: BaseException) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
    where = f" on line {frames[-1].lineno} of {Path(frames[-1].filename).name}" if frames else ""
    return f"The program stopped{where} with {type(error).__name__}: {error}"


@contextlib.contextmanager
def unattended() -> Iterator[None]:
    """No output, no windows and no waiting for input."""
    stdin, backend = sys.stdin, os.environ.get("MPLBACKEND")
    sys.stdin, os.environ["MPLBACKEND"] = io.StringIO(), "agg"
    try:
        with (
            open(os.devnull, "w", encoding="utf-8") as nowhere,
            contextlib.redirect_stdout(nowhere),
            contextlib.redirect_stderr(nowhere),
            warnings.catch_warnings(),
            np.errstate(all="ignore"),
            seldom_collecting(),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        sys.stdin = stdin
        os.environ.pop("MPLBACKEND")
        os.environ.update({"MPLBACKEND": backend} if backend else {})
