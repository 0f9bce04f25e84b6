"""Cuts the training into rounds. A round is one forward pass, backward pass and update."""

import operator
import re
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import cached_property

import numpy as np

from .tape import ACTIVATING, Span, Step, Value, ancestors, descendants, in_order
from .updates import Chain, Parameter, Update


class Round:
    """`within` are the steps that may belong to it, such as a cost that is printed afterwards.

    `starts` are its parameters, `live` the steps that depend on them, and `needed` those of these
    that the updates use. `trained` depend on the parameters of any round, as momentum does.
    """

    def __init__(
        self,
        parameters: list[Parameter],
        within: Span,
        cost: Sequence[Step] = (),
        trained: Container[Step] = (),
    ) -> None:
        self.within, self.trained = within, trained
        self.names: Mapping[Step, str] = {}  # how the user would spell a value
        self.left_out: list[str] = []  # weights for which a call gives no gradient
        self.parameters, self.returned_cost = parameters, list(cost)  # its terms
        self.starts = {parameter.old for parameter in parameters}
        self.updates = [update for parameter in parameters for update in parameter.updates]
        self.live = descendants(self.starts, within)
        self.needed = self.upstream([parameter.new for parameter in parameters])

    def upstream(self, steps: list[Step]) -> set[Step]:
        """The steps that lie between the parameters and `steps`, both included."""
        inner = ancestors([step for step in steps if step in self._inner], self._inner)
        return inner | {p for step in inner for p in step.parents if p in self.starts}

    @cached_property
    def start_values(self) -> dict[Step, Value]:
        return {start: start.value for start in self.starts}

    @cached_property
    def begun(self) -> int:
        """The number of the first step that reads a parameter."""
        return min((step.number for step in self._inner), default=0)

    @cached_property
    def ended(self) -> int:
        """The number of the last step that writes a parameter."""
        return max(parameter.new.number for parameter in self.parameters)

    def inputs(self, steps: set[Step]) -> set[Step]:
        """What `steps` read that depends on no parameter."""
        return {parent for step in steps - self.starts for parent in step.parents} - self.live

    @cached_property
    def written(self) -> dict[Step, tuple[Parameter, Update]]:
        """The new versions of the parameters, and what made each."""
        return {u.new: (parameter, u) for parameter in self.parameters for u in parameter.updates}

    @cached_property
    def numbers(self) -> set[Step]:
        return {step for step in self.needed if step.size == 1}

    @cached_property
    def _inner(self) -> set[Step]:
        return self.live - self.starts

    @cached_property
    def alone(self) -> dict[Step, Step]:
        """Steps made of one parameter and constant numbers, such as `λ * W`; and that parameter."""
        found = {start: start for start in self.starts}
        for step in in_order(self._inner):
            sources = {found.get(p) for p in step.operands if p in self.live or p.size > 1}
            if len(sources) == 1 and (source := sources.pop()):
                found[step] = source
        return found

    @cached_property
    def groups(self) -> dict[str, list[Parameter]]:
        """The parameters by name. The numbers in a list count as one array."""
        found = defaultdict(list)
        for parameter in self.parameters:
            name = parameter.name if parameter.old.shape else group_name(parameter.name)
            found[name].append(parameter)
        return found

    @cached_property
    def precision(self) -> str:
        kinds = {str(getattr(step.snapshot, "dtype", "")) for step in self.needed}
        return "float32" if kinds & {"float32", "float16"} else "float64"


def group_name(entry: str) -> str:
    return re.sub(r"(\[\d+\]| #\d+)+$", "", entry)


def split_rounds(tape: list[Step], chains: list[Chain]) -> list[dict[int, list[Update]]]:
    """For each round of training, the updates that it made to each chain (by position).

    A round may update a parameter piece by piece. The next begins when an update is repeated
    with something that was computed from the new values.
    """
    if chains[0][0].lags:  # a round then takes two updates, of which the second is its own
        starts = range(0, min(map(len, chains)) - 1, 2)
        return [{k: chain[n : n + 2] for k, chain in enumerate(chains)} for n in starts]
    at = {update.total: (k, update) for k, chain in enumerate(chains) for update in chain}
    rounds: list[dict[int, list[Update]]] = [{}]
    changed: dict[Step, Value] = {}  # a new version, or a row of it -> what it was at first
    forward: set[object] = set()  # the places at which the parameters are first read
    renewed: set[Step] = set()
    reactivated: set[Step] = set()  # by a whole new forward pass, as when two networks take turns
    compared: set[object] = set()  # the subtractions before the first update, as `out - target`
    for step in tape:
        if step.kind == "subtract" and step not in at and rounds == [{}] and len(step.parents) == 2:
            compared.add(step.site)
        if step in at:
            k, update = at[step]
            earlier = rounds[-1].get(k, [])
            is_repeated = any(u.total.site is step.site for u in earlier[:3])
            was_used = step.size == 1 or not renewed.isdisjoint(update.old.users)
            is_next = is_repeated and (update.change in renewed or (update.is_whole and was_used))
            if is_next or update.change in reactivated:
                rounds.append({})
                changed, renewed, reactivated = {}, set(), set()
            rounds[-1].setdefault(k, []).append(update)
            start = rounds[-1][k][0].old
            changed[update.new] = start.value
            forward.add(start.users[0].site)
        elif (
            step in changed
            or renewed.isdisjoint(step.parents)
            and changed.keys().isdisjoint(step.parents)
        ):
            continue
        elif (before := _as_before(step, changed)) is not None and step.site not in forward:
            if all(user.kind in ("getitem", "setitem") for user in step.users):
                changed[step] = before
        else:
            renewed.add(step)
            is_error = step.kind == "subtract" and step.site in compared
            is_forward = is_error or step.kind in ACTIVATING or step.is_margin_test
            if is_forward or not reactivated.isdisjoint(step.parents):
                reactivated.add(step)
    return rounds


def _as_before(step: Step, changed: dict[Step, Value]) -> Value:
    """For a step that picks entries which no update has touched yet, or a row to pick from."""
    whole = changed.get(step.parents[0], 0.0)
    if (
        step.function is not operator.getitem
        or len(step.parents) > 1
        or not np.ndim(whole)
        or np.shape(whole) != step.parents[0].shape
    ):
        return None
    before = np.asarray(whole)[step.args[1]]
    is_row = bool(step.shape) and all(user.kind in ("getitem", "setitem") for user in step.users)
    return before if is_row or np.array_equal(before, step.value) else None


def code_path(step: Step) -> tuple[object, ...]:
    """New for a step that does something new: in another branch, or on a smaller last batch."""
    if step.is_margin_test and not step.shape:  # each outcome, for each label
        return step.site, step.value, *(np.sign(p.value).sum() for p in step.args[0].parents)
    indices = [
        p.value for p in step.parents[1:] if step.kind == "getitem" and p.shape and not p.is_float
    ]
    is_lookup = len(indices) == 1 and indices[0].dtype != bool
    has_repeats = is_lookup and len(np.unique(indices[0])) < indices[0].size
    shape = step.shape if step.kind == "dot" else ()
    return step.site, shape, has_repeats, *(parent.site for parent in step.parents[:2])


def fingerprint(step: Step) -> tuple[object, ...]:
    """Equal for two steps that did the same to the same values, as in a repeated forward pass."""
    for each in (step, *step.parents):
        each.summary = each.summary or _summary(each)
    return step.kind, step.summary, *(parent.summary for parent in step.parents)


def is_zero(step: Step) -> bool:
    """Such a value has the fingerprint of many others."""
    return step.kind != "setitem" and not np.any(step.value)


def _summary(step: Step) -> object:
    if not step.shape:
        return f"{step.snapshot:.9g}" if isinstance(step.snapshot, float | np.number) else None
    if step.kind == "setitem":
        return step.shape
    sample = np.ravel(np.asarray(step.value))[:: 1 + step.size // 1000]
    return step.size, f"{np.abs(sample.astype(float)).sum():.9g}"
