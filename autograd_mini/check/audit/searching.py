"""Tries edits on the tape, which is far quicker than running the program for each."""

import ast
import copy
import functools
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from types import CodeType

import numpy as np

from ...source import Site
from ..precision import cosine
from .case import Case
from .constants import spelled
from .edits import Family, edits, filled_in, parsed
from .landmarks import Landmarks
from .protection import guarded, unguarded
from .replay import Replay, as_floats
from .scopes import Visit, thawed
from .tape import Span, Step, Value, descendants
from .vocabulary import Vocabulary, vocabulary

COSTLY = 100  # steps. Before so many are replayed, it pays to look at the edited value alone


class EditSite:
    """An expression of the backward pass, at each of its visits in the round."""

    def __init__(self, case: Case, landmarks: Landmarks, site: Site, visits: list[Visit]) -> None:
        self.case, self.landmarks, self.site, self.visits = case, landmarks, site, visits
        groups, last = case.round.groups, case.round.ended
        self.affected = descendants([visit.result for visit in visits], Span(last=last))
        wrong = [name for name in groups if name not in case.fit.right]
        self.wrong = [name for name in wrong if any(p.new in self.affected for p in groups[name])]
        spread = np.linspace(0, len(visits) - 1, 4).astype(int)
        self.samples = list(dict.fromkeys([*range(min(3, len(visits))), *spread]))
        self.seen: dict[object, str] = {}  # the values of the edits so far, and their texts
        self.helpful: set[str] = set()  # their equals are tried too, as they may read better
        self.edit = _Edit("None")

    @cached_property
    def words(self) -> Vocabulary:
        return vocabulary(self.case, self.site, self.visits[0], self.landmarks.true)

    @cached_property
    def probe(self) -> str:
        """The wrong parameter that takes the least work to replay, and so is tried first."""

        def work(name: str) -> tuple[bool, int]:
            steps = self.case.round.upstream([p.new for p in self.case.round.groups[name]])
            is_zero = not self.case.truths[name][-1].any()
            return is_zero, sum(step.size + 1000 for step in steps & self.affected)

        return min(self.wrong, key=work)

    def sifted(self, family: Family, unlikely: list[str]) -> Iterator[str | None]:
        """The edits worth a replay, and None for each other. Some go into `unlikely`, for later."""
        for text in edits(self.site.node, family, self.words):
            try:
                edit = _Edit(text, κ=0.73)
                if not self._is_new(edit):
                    yield None
                elif not self._filters_first or "κ" in text or self._leads_right(edit):
                    yield text
                else:
                    unlikely.append(text)
                    yield None
            except Exception:  # most edits make no sense, and a user's code may raise anything
                yield None

    def tried(self, text: str, may_scale: bool = True) -> tuple[int, str]:
        """How many parameters an edit makes right, or 0 if it is no gain; and its finished text."""
        case = self.case
        try:
            if "κ" in text:
                text = self._solved(text)
            last = self._replay(_Edit(text), -1)
            given, truth = self._given(last), case.truths[self.probe][-1]
            if truth.any() and not case.fitted_rate(self.probe, given):
                return 0, text
            replays = [*(self._replay(self.edit, k) for k in range(len(case.replays) - 1)), last]
            replays = list(map(self._visited, replays))
            right = case.fitted({name: case.given(name, replays) for name in case.truths}).right
        except Exception:
            return 0, text
        if right > case.fit.right or len(right) == len(case.truths):
            self.helpful.add(text)
            return len(right), text
        if may_scale and not case.fitted_rate(self.probe, case.givens[self.probe]):
            # The edit has mended the direction, and now only a factor is off.
            return self.tried(f"κ * ({text})", may_scale=False)
        return 0, text

    def _is_new(self, edit: "_Edit") -> bool:
        """Whether its values have the right sizes, and differ from those of all earlier edits."""
        marks = []
        for number in self.samples:
            value = self._alone(edit, number, -1)
            if np.size(value) not in self._sizes[number]:
                return False
            marks.append(
                (np.shape(value), as_floats(value).ravel()[:: 1 + np.size(value) // 97].tobytes())
            )
        # Where the visits feed one another, the first ones may be all zeros for many edits.
        is_blank = not any(any(mark[1]) for mark in marks)
        earlier = self.seen.setdefault(("κ" in edit.names, *marks), edit.text)
        return is_blank or earlier is edit.text or earlier in self.helpful

    @cached_property
    def _sizes(self) -> dict[int, set[int]]:
        """The sizes that each sampled visit's result may have. Broadcasting allows several."""
        case = self.case
        sizes = {p.old.size for name in self.wrong for p in case.round.groups[name]}
        if any(case.givens[name] is None for name in self.wrong):
            sizes |= {step.size for step in case.forward}
        found = {}
        for number in self.samples:
            step = self.visits[number].result
            siblings = step.users[0].parents if step.users else []
            found[number] = sizes | {s.size for s in (step, *step.parents, *step.users, *siblings)}
        return found

    @cached_property
    def _filters_first(self) -> bool:
        results = (visit.result for visit in self.visits)
        return len(self.affected) > COSTLY and not self.landmarks.carrying.isdisjoint(results)

    def _leads_right(self, edit: "_Edit") -> bool:
        """Whether the first value that the edit changes becomes a multiple of a true gradient."""
        points = range(len(self.case.replays))
        for number in self.samples:
            new = [self._alone(edit, number, point) for point in points]
            old = [replay(self.visits[number].result) for replay in self.case.replays]
            if not np.array_equal(new[-1], old[-1]):
                return self.landmarks.has_direction(new)
        return True

    def _solved(self, text: str) -> str:
        """The edit with the number for κ that makes the probe right. The probe is linear in κ."""
        case = self.case
        at_one, at_two = (self._given(self._replay(_Edit(text, κ), -1)).ravel() for κ in (1.0, 2.0))
        slope, truth = at_two - at_one, case.truths[self.probe][-1]
        is_multiple = not at_one.any() or abs(cosine(at_one, slope)) >= 1 - 1e-12
        if case.confirmed or case.round.returned_cost or is_multiple:
            columns, wanted = [slope], case.fit.rates[self.probe] * truth - at_one
        else:  # nothing is right yet, so the rate is unknown too
            columns, wanted = [slope, -truth], -at_one
        matrix = np.transpose(columns)
        solution = np.linalg.lstsq(np.asarray_chkfinite(matrix), wanted)[0]
        tolerance = max(1e-6, 10 * case.floor)
        numbers = dict(sorted(self.words.numbers.items(), key=lambda item: item[0] in text))
        template = spelled(1 + solution[0], numbers, tolerance)
        if not template:
            raise ValueError("no short expression has that value")
        return _with_constant(text, template)

    def _given(self, replay: Replay) -> Value:
        return self.case.given(self.probe, [self._visited(replay, self._probed)])

    @cached_property
    def _probed(self) -> float:
        return max(p.new.number for p in self.case.round.groups[self.probe])

    def _visited(self, replay: Replay, last: float = np.inf) -> Replay:
        for visit in self.visits:  # in order, so that a long loop does not recurse
            if visit.result.number <= last:
                replay(visit.result)
        return replay

    def _alone(self, edit: "_Edit", number: int, point: int) -> Value:
        """The edit's value at one visit, if nothing before it had changed."""
        return edit.value(self.visits[number], self.case.replays[point])

    def _replay(self, edit: "_Edit", point: int) -> Replay:
        self.edit = edit
        return self.case.replays[point].edited(self._changes, self.affected)

    @cached_property
    def _changes(self) -> dict[Step, Callable[[Replay], Value]]:
        def evaluate(visit: Visit, replay: Replay) -> Value:
            return self.edit.value(visit, replay)

        return {visit.result: functools.partial(evaluate, visit) for visit in self.visits}


class _Edit:
    def __init__(self, text: str, κ: float = 1.0) -> None:
        self.code: CodeType = compile(text, "<edit>", "eval")
        self.text, self.names, self.κ = text, set(re.findall(r"\w+", text)), κ

    def value(self, visit: Visit, replay: Replay) -> Value:
        def evaluated(value_of: Callable[[Step], Value]) -> Value:
            names = self.names & visit.variables.keys()
            space = {name: thawed(visit.variables[name], value_of) for name in names}
            return eval(self.code, space | {"κ": self.κ})

        try:
            value = evaluated(lambda step: guarded(_value(replay, step)))
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            value = evaluated(lambda step: copy.copy(guarded(_value(replay, step))))
        if np.size(value) > 64 * max(visit.result.size, 1000):
            raise ValueError("an accident of broadcasting")
        return unguarded(value)


def _value(replay: Replay, step: Step) -> Value:
    is_unseen = not step.function and step in replay.round.live and step not in replay.starts
    return step.value if is_unseen else replay(step)


def _with_constant(text: str, template: str) -> str:
    """`text` with κ spelled out. The `template` is κ times `_`, as in "lam * _ / m"."""

    class Filler(ast.NodeTransformer):
        def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
            if isinstance(node.op, ast.Mult) and ast.unparse(node.left) == "κ":
                return parsed(filled_in(template, ast.unparse(node.right)))
            return self.generic_visit(node)

        def visit_Name(self, node: ast.Name) -> ast.AST:
            alone = filled_in(template, "1").replace(" * (1)", "")
            return parsed(alone) if node.id == "κ" else node

    return ast.unparse(Filler().visit(parsed(text)))
