"""The sums on a tape that could be updates, `P ± U`, and the chains that they form."""

import ast
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .tape import ADDING, JOINING, REARRANGING, Step, Value

TURNING = {"flatten", "ravel", "reshape", "transpose"}
MAY_JOIN = JOINING | {"append", "c_", "r_", "array", "asarray"}
MOST_HOPS = 12  # between one update of a parameter and the next, not counting writes


@dataclass(eq=False)
class Update:
    total: Step  # P ± U
    change: Step  # U
    sign: int
    path: list[Step]  # P, and then what it was copied, scaled or sliced from
    new: Step  # the whole parameter afterwards: `total`, or the array that it was written into
    is_fed_back: bool = False  # whether U was computed from P
    lags: bool = False  # whether U was computed from the P before that
    previous: "Update | None" = None

    @property
    def is_whole(self) -> bool:
        return self.new is self.total

    @property
    def has_parameter_first(self) -> bool:
        """Whether it reads P + U, and not U + P."""
        return self.total.args.index(self.change) == 1

    @property
    def is_in_place(self) -> bool:
        return self.total.site is not None and isinstance(self.total.site.node, ast.AugAssign)

    @property
    def settled(self) -> Step:
        """`new`, back in the parameter's shape if that was flattened or turned for the update."""
        step = self.new
        is_turned = any(s.kind in TURNING for s in self.path[: self.path.index(self.old)])
        while is_turned and len(step.users) == 1 and step.users[0].kind in TURNING:
            step = step.users[0]
        return step

    @cached_property
    def old(self) -> Step:
        """The version of the parameter that the forward pass read."""
        return next((step for step in reversed(self.path) if len(step.users) > 1), self.path[-1])


@dataclass(eq=False)
class Parameter:
    """One array or number in one round, and what the program made of it."""

    name: str
    old: Step
    new: Step  # its next value, or its gradient if it has no updates
    updates: list[Update]


Chain = list[Update]  # all updates of one parameter, in order


def _source(step: Step) -> Step | None:
    """The value that `step` is a copy, a part or a multiple of."""
    first = step.args[0] if step.args and step.function else None
    if _is_join(step):
        origin = _origin(step)
        return origin if origin is not step and origin.size == step.size else None
    if step.kind in REARRANGING or step.kind in ("setitem", "clip", "round"):
        return first if isinstance(first, Step) else None
    if step.kind == "multiply" and len(step.args) == 2:  # weight decay, as in 0.999 * W
        pairs = [step.args, step.args[::-1]]
        scaled = [a for a, b in pairs if isinstance(a, Step) and _is_decay(b)]
        scaled.sort(key=lambda a: (a.kind == "subtract" and len(a.parents) < 2, len(a.users)))
        return scaled[0] if scaled else None
    return None


def _is_decay(factor: Value) -> bool:
    value = factor.snapshot if isinstance(factor, Step) else factor
    return isinstance(value, float | np.floating) and bool(0.5 <= value <= 1)


def additions(tape: list[Step], ignored: Container[object]) -> list[Update]:
    """Each sum and difference but those at the `ignored` sites, as if it were an update."""
    made: dict[Step, list[Update]] = {}
    for step in tape:
        if step.kind in MAY_JOIN and (parts := _joined_updates(step, made)):
            made[step] = parts
        elif step.kind == "setitem" and isinstance(new := step.args[2], Step):
            new = _reshaped_from(new)
            for update in made.get(new, [])[:]:
                if source := _written_back(step, update):
                    made[new].remove(update)
                    if source is not step.args[0] and step.args[0].kind == "setitem":
                        made.pop(step.args[0], None)  # the last write stands for the whole copy
                    update.new, update.path = step, update.path[update.path.index(source) :]
                    made.setdefault(step, []).append(update)
        elif step.kind in ADDING and len(step.parents) == 2 == len(step.args):
            for side in (0, 1) if step.kind == "add" else (0,):
                path = [step.parents[side]]
                while not made.get(path[-1]) and len(path) < MOST_HOPS:
                    if not (source := _source(path[-1])):
                        break
                    path.append(source)
                sign = 1 if step.kind == "add" else -1
                made.setdefault(step, []).append(
                    Update(step, step.parents[1 - side], sign, path, step)
                )
    updates = sorted((u for found in made.values() for u in found), key=lambda u: u.total.number)
    for update in updates:
        if update.new is update.total:  # a slice that is not written back is a value of its own
            cut = [k for k, s in enumerate(update.path) if s.kind in ("getitem", "setitem")]
            if cut and not made.get(update.path[-1]):
                del update.path[cut[0] + 1 :]
        if not update.previous and (earlier := made.get(update.path[-1])):
            same = [u for u in earlier if u.has_parameter_first == update.has_parameter_first]
            update.previous = (same or earlier)[-1 if _is_join(update.path[-1]) else 0]
    # Weights that are joined into one vector are a single parameter from their first update on.
    updates = [u for u in updates if not (_is_join(u.old) and len(u.old.users) == 1)]
    updates = [update for update in updates if update.total.site not in ignored]
    _mark_feedback(tape, updates)
    return updates


def _reshaped_from(step: Step) -> Step:
    is_moved = step.kind in REARRANGING and step.kind != "getitem"
    return _reshaped_from(source) if is_moved and (source := _source(step)) else step


def _is_join(step: Step) -> bool:
    if step.kind in ("array", "asarray"):  # of a list, and not of one array
        return bool(step.parents and step.args) and type(step.args[0]) is not Step
    return step.kind in MAY_JOIN and bool(step.parents)


def _joined_updates(join: Step, made: dict[Step, list[Update]]) -> list[Update]:
    """Updates to all parts of one array, if `join` puts them together again."""
    totals = list(map(_reshaped_from, join.parents)) if _is_join(join) else []
    if not totals or not all(map(made.get, totals)):
        return []
    parts = [made[total][0] for total in totals]
    whole = parts[0].path[-1]
    if len(parts) < 2 or whole.size != join.size or any(u.path[-1] is not whole for u in parts):
        return []
    for earlier, update in zip([None, *parts], parts, strict=False):
        made[update.total].remove(update)
        update.new, update.previous = join, earlier
        update.path = [step for step in update.path if step.size == whole.size]
    return parts


def _origin(step: Step, depth: int = 8) -> Step:
    """The array that `step` was cut from, or pieced together from."""
    if depth and (step.kind in REARRANGING or _is_join(step)):
        parts = step.parents if _is_join(step) else step.parents[:1]
        first = _origin(parts[0], depth - 1) if parts else step
        return first if all(_origin(part, depth - 1) is first for part in parts[1:]) else step
    return step


def _written_back(write: Step, update: Update) -> Step | None:
    """The array that P was read from, if `write` puts the result there, or into its like."""
    target = write.args[0]
    for array in (target, target.args[0] if target.kind == "getitem" else None):  # W[i][j] = …
        if array in update.path:
            return array
    reads = [step for step in update.path[:-1] if step.kind == "getitem"]
    same = [s.args[0] for s in reads if _is_same_index(s.args[1], write.args[1])]
    return next((array for array in same if array.shape == target.shape), None)


def _is_same_index(a: Value, b: Value) -> bool:
    if isinstance(a, tuple | list):
        return type(a) is type(b) and len(a) == len(b) and all(map(_is_same_index, a, b))
    return np.array_equal(a, b)


def _mark_feedback(tape: list[Step], updates: list[Update]) -> None:
    """One pass over the tape, in which each step has a bit for each P that it depends on."""
    asked = [u for u in updates if len(u.old.users) > 1 and u.change.number > u.old.number]
    bits = {old: 1 << k for k, old in enumerate(dict.fromkeys(u.old for u in asked))}
    asking = defaultdict(list)
    for update in asked:
        asking[update.change].append(update)
    masks: dict[Step, int] = {}
    for step in tape:
        mask = bits.get(step, 0)
        for parent in step.parents:
            mask |= masks.get(parent, 0)
        for parent in step.parents:
            if parent.users[-1] is step:
                masks.pop(parent, None)
        masks[step] = mask
        for update in asking.get(step, ()):
            update.is_fed_back = bool(mask & bits[update.old])


def as_chains(updates: list[Update]) -> list[Chain]:
    """From each first update, the line that stays at one place, or else the longest."""
    length, best = dict.fromkeys(updates, 1), dict[Update, Update]()
    for update in reversed(updates):
        if (earlier := update.previous) in length:
            rivals = [update, *filter(None, [best.get(earlier)])]
            best[earlier] = max(
                rivals,
                key=lambda u: (u.total.site is earlier.total.site, length[u], u is not update),
            )
            length[earlier] = length[best[earlier]] + 1
    chains = [[update] for update in updates if update.previous not in length]
    for chain in chains:
        while chain[-1] in best:
            chain.append(best[chain[-1]])
    return chains
