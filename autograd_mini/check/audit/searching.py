"""Tries edits on the tape, which is far quicker than running the program for each."""

import ast
import copy
import inspect
import itertools
import re
from collections.abc import Callable, Iterator

import numpy as np

from ...source import Site, is_users
from .case import Case
from .edits import Vocabulary
from .replay import Replay, plain
from .scopes import Visit, thawed
from .tape import Span, Step, Value, descendants, in_order

SLOPE_WORDS = re.compile(r"prime|deriv|grad|back|slope|diff|^d|_d$|_p$|_der", re.IGNORECASE)


PRIVATE = re.compile(r"(?<!\w)_[^\W_]\w*?(?=__\w)")


class Slot:
    """An expression of the backward pass, at each of its visits in the round."""

    def __init__(self, case: Case, site: Site, visits: list[Visit]) -> None:
        self.case, self.site, self.visits = case, site, visits
        last = max(parameter.new.number for parameter in case.round.parameters)
        self.affected = descendants([visit.result for visit in visits], Span(last=last))
        self.keeps_shape = all(case.given(name, case.replays) is not None for name in case.truths)
        wrong = [name for name in case.round.groups if name not in case.fit.right]
        self.wrong = [n for n in wrong if any(p.new in self.affected for p in case.round.groups[n])]
        self.wrong.sort(
            key=lambda n: len(case.round.upstream([p.new for p in case.round.groups[n]]))
        )
        # What feeds a right update can only be wrong by a factor, and then so are the others.
        right = [p for n in case.witnesses for p in case.round.groups[n]]
        self.is_cleared = (
            not case.is_off_by_factors
            and len(visits) == 1
            and any(step in self.affected for p in right for step in case.gradient_steps(p))
        )
        self.feeds_all = len(self.wrong) == len(wrong)
        self.seen: set[object] = set()
        self.unchanged: dict[tuple[int, int, str], Value] = {}
        self.words = self._vocabulary()

    def score(self, text: str) -> int:
        """How many parameters are right with `text` for the expression; 0 if that is no gain."""
        case = self.case
        try:
            code = compile(self._mangled(text), "<edit>", "eval")
            names = set(re.findall(r"\w+", text))
            # The nudged point comes first, as zero weights make unlike edits look alike.
            last, first = self._replay(code, names, len(case.replays) - 1), self.visits[0].result
            size = np.size(last(first))
            if self.keeps_shape and size not in {step.size for step in (first, *first.users)}:
                return 0
            mark = tuple(_mark(last(visit.result)) for visit in self.visits[:3])
            if mark in self.seen and any(any(part[1:]) for part in mark):
                return 0
            self.seen.add(mark)
            name = self.wrong[0]
            if case.truths[name][-1].any() and not case.own_rate(name, self._given(name, last)):
                return 0
            replays = [*(self._replay(code, names, k) for k in range(len(case.replays) - 1)), last]
            for replay, visit in itertools.product(replays, self.visits):
                replay(visit.result)
            right = case.fitted(replays).right
        except Exception:  # most edits make no sense, and the user's functions may raise anything
            return 0
        is_gain = right > case.fit.right or len(right) == len(case.truths)
        return len(right) if is_gain else 0

    def _mangled(self, text: str) -> str:
        """Inside a class, Python reads `self.__slope` as `self._Network__slope`."""
        attributes = dir(self.visits[0].variables.get("self")) if ".__" in text else []
        for name in filter(PRIVATE.match, attributes):
            text = re.sub(rf"\.{PRIVATE.sub('', name)}\b", f".{name}", text)
        return text

    def _given(self, name: str, replay: Replay) -> np.ndarray | None:
        for visit in self.visits:  # in order, so that a long loop does not recurse
            replay(visit.result)
        return self.case.given(name, [replay])

    def _replay(self, code: Value, names: set[str], point: int) -> Replay:
        def change(number: int, visit: Visit) -> Callable[[Replay], Value]:
            def evaluate(replay: Replay) -> Value:
                space = {
                    name: self._variable((point, number, name), visit.variables[name], replay)
                    for name in names & visit.variables.keys()
                }
                try:
                    value = eval(code, space)
                except ValueError as error:
                    if "read-only" not in str(error):
                        raise
                    value = eval(code, {k: _writable(v) for k, v in space.items()})
                if np.size(value) > 64 * max(visit.result.size, 1000):
                    raise ValueError("an accident of broadcasting")
                return value

            return evaluate

        changes = {visit.result: change(k, visit) for k, visit in enumerate(self.visits)}
        return self.case.replays[point].edited(changes, self.affected)

    def _variable(self, key: tuple[int, int, str], frozen: Value, replay: Replay) -> Value:
        if key in self.unchanged:
            return self.unchanged[key]
        read: list[Step] = []
        value = thawed(frozen, lambda step: read.append(step) or _value(step, replay))  # type: ignore[func-returns-value]
        if self.affected.isdisjoint(read):
            self.unchanged[key] = value
        return value

    def _vocabulary(self) -> Vocabulary:
        case, visit = self.case, self.visits[0]
        round, source = case.round, ast.unparse(self.site.scope)
        inputs = {parent for step in case.forward - round.starts for parent in step.parents}
        begun = min(step.number for step in case.forward - round.starts or round.starts)
        used = set(re.findall(r"\w+", source))
        variables = dict(sorted(visit.variables.items(), key=lambda item: item[0] not in used))
        words = Vocabulary()
        for name, item in _spellings(variables, self.site.scope):
            value = item.value if isinstance(item, Step) and not item.shape else item
            if isinstance(item, Step) and (
                item in round.live or (item.shape and (item in inputs or item.number > begun))
            ):
                words.values.append(name)
                words.weights += [name] * (item in round.starts)
                words.forward += [name] * (item in case.forward and item not in round.starts)
                words.backward += [name] * (item in round.live and item not in case.forward)
                for update in round.updates:
                    if update.new is item and update.change.site and update.total is item:
                        change = ast.unparse(update.change.site.node)
                        words.undoing.append(
                            (name, f"_ {'+' if update.sign < 0 else '-'} ({change})")
                        )
            elif isinstance(value, int | float | np.number) and not isinstance(value, bool):
                words.numbers.append(name)
                words.values += [name] * (item in inputs if isinstance(item, Step) else False)
            elif _takes_one_argument(item) and SLOPE_WORDS.search(name.rpartition(".")[2]):
                words.slopes.append(name + "({0})")
        words.slopes += re.findall(r"[\w.]+\((?=[\w.\[\]-]+, *(?:\w+ ?= ?)?True\))", source)[:1]
        words.slopes = [s + "{0}, True)" if s.endswith("(") else s for s in words.slopes]
        literals = [
            arg for step in in_order(case.forward) for arg in step.args if type(arg) in (int, float)
        ]
        words.constants = [repr(value) for value in dict.fromkeys([*literals, *range(2, 11)])]
        counts: dict[int, str] = {}
        for name in words.values:
            for axis, length in enumerate(np.shape(self._peek(name))):
                counts.setdefault(length, f"{name}.shape[{axis}]")
        words.numbers = words.numbers[:12] + [text for length, text in counts.items() if length > 1]
        return words

    def _peek(self, text: str) -> Value:
        step = eval(self._mangled(text), dict(self.visits[0].variables))
        return np.broadcast_to(0, step.shape)


def _value(step: Step, replay: Replay) -> Value:
    return replay(step) if step.function or not step.parents else step.value


def _writable(value: Value) -> Value:
    return value if inspect.ismodule(value) else copy.deepcopy(value)


def _mark(value: Value) -> tuple[object, ...]:
    sample = plain(value).ravel()[:: 1 + np.size(value) // 50]
    return np.shape(value), *sample.tolist()


def _spellings(variables: dict[str, Value], scope: ast.AST) -> Iterator[tuple[str, Value]]:
    """Variables, attributes and named items; and items of lists, by the indices in use nearby."""
    subscripts = [node for node in ast.walk(scope) if isinstance(node, ast.Subscript)]
    indices = dict.fromkeys(ast.unparse(node.slice) for node in subscripts)
    texts = dict.fromkeys(ast.unparse(node) for node in subscripts)
    for name, item in variables.items():
        texts[name] = None
        members = [(name, item)]
        if (
            hasattr(item, "__dict__")
            and not inspect.ismodule(item)
            and not inspect.isroutine(item)
            and not isinstance(item, Step | type)
        ):
            members = [
                (f"{name}.{key}", getattr(item, key, None))
                for key in dir(item)
                if key[:2] != "__" and not isinstance(getattr(type(item), key, None), property)
            ]
        for path, member in members:
            texts[path] = None
            if isinstance(member, dict | list | tuple) and len(member) < 30:
                keys = (
                    [repr(k) for k in member if isinstance(k, str)]
                    if isinstance(member, dict)
                    else []
                )
                texts |= dict.fromkeys(f"{path}[{index}]" for index in [*indices, *keys])
    for text in texts:
        try:
            yield PRIVATE.sub("", text), eval(text, dict(variables))
        except Exception:  # an index that does not suit this list
            continue


def _takes_one_argument(item: Value) -> bool:
    code = getattr(item, "__code__", None)
    if code is None or not is_users(code.co_filename):
        return False
    return code.co_argcount - inspect.ismethod(item) - len(item.__defaults__ or ()) == 1
