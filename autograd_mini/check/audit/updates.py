"""Finds the parameters on a tape.

P is a parameter if the program computes `P ± U`, with U computed from P, and goes on to treat the
result as it treated P. Running totals, momentum, residual layers and centred data all look a
little like that, and each is told apart below.
"""

import ast
import itertools
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .tape import JOINING, RATE_WORDS, REARRANGING, Span, Step, Value, ancestors, descendants

TURNING = {"flatten", "ravel", "reshape", "transpose"}
MAY_JOIN = JOINING | {"append", "c_", "r_", "array", "asarray"}
MOST_HOPS = 12  # between one update of a parameter and the next, not counting writes
LEAST_BLIND = 20
MOST_LATE = 100  # arrays to look at for updates that lag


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


def find_chains(tape: list[Step], has_ended: bool, ignored: Container[object] = ()) -> list[Chain]:
    updates = [update for update in _additions(tape) if update.total.site not in ignored]
    _mark_feedback(tape, updates)
    sites = set()
    for update in updates:
        earlier, between = update.previous, [update]
        while earlier and len(between) < 4:
            if earlier.total.site is update.total.site and len(update.old.users) > 1:
                sites |= {step.total.site for step in between}
            between.append(earlier)
            earlier = earlier.previous
    candidates = _chains([update for update in updates if update.total.site in sites])
    chains = _without_impostors(candidates) or _lagging(candidates) or _blind(candidates)
    if has_ended and not chains:
        chains = _only_step(updates)
        found = Counter(update.total.site for chain in chains for update in chain)
        run = Counter(step.site for step in tape if step.kind in ("add", "subtract"))
        if any(run[site] > 2 * count for site, count in found.items()):
            return []  # a loop, in which the parameters should have shown
    return chains


def _lagging(chains: list[Chain]) -> list[Chain]:
    """Parameters that get each gradient one step late."""
    found = []
    for chain in [chain for chain in chains if len(chain) > 3 and chain[0].old.shape][:MOST_LATE]:
        start, late = chain[1].old, chain[2]
        is_blind = late.is_whole and not late.is_fed_back
        if is_blind and start in ancestors([late.change], Span(start.number)):
            found.append(chain)
    velocities = {step for chain in found for update in chain for step in _terms(update.change)}
    for update in itertools.chain(*found):
        update.lags = True
    return [chain for chain in found if chain[0].total not in velocities]


def _blind(chains: list[Chain]) -> list[Chain]:
    """Weights that are stepped at some rate, time and again, by something that ignores them."""

    def is_trained(update: Update) -> bool:
        has_rate = any(RATE_WORDS.search(s.name) for s in (update.change, *update.change.parents))
        return has_rate and update.is_whole and any(u.kind == "dot" for u in update.old.users)

    return [chain for chain in chains if len(chain) > LEAST_BLIND and is_trained(chain[1])]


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


def _additions(tape: list[Step]) -> list[Update]:
    """Each sum and difference, as if it were an update."""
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
        elif step.kind in ("add", "subtract") and len(step.parents) == 2 == len(step.args):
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
            same = [u for u in earlier if u.total.args.index(u.change) == _side(update)]
            update.previous = (same or earlier)[-1 if _is_join(update.path[-1]) else 0]
    # Weights that are joined into one vector are a single parameter from their first update on.
    return [u for u in updates if not (_is_join(u.old) and len(u.old.users) == 1)]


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


def _side(update: Update) -> int:
    return update.total.args.index(update.change)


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


def _chains(updates: list[Update]) -> list[Chain]:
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


def _without_impostors(chains: list[Chain]) -> list[Chain]:
    # Arithmetic on whole numbers leaves no steps, so the first update may show no feedback.
    chains = [c[1:] if _starts_unseen(c) else c for c in chains]
    # A chain that starts again from the same array is `x = x + f(x)` in a forward pass.
    seconds: dict[object, int] = {}
    for chain in [chain for chain in chains if len(chain) > 1 and chain[0].is_whole][::-1]:
        seconds[chain[0].old, chain[0].total.site] = chain[1].total.number
    keys = [(chain[0].old, chain[0].total.site) for chain in chains]
    restarted = {
        key
        for key, c in zip(keys, chains, strict=True)
        if c[0].total.number > seconds.get(key, np.inf) and key[0].shape
    }
    chains = [chain for key, chain in zip(keys, chains, strict=True) if key not in restarted]
    # Momentum also feeds back on itself, through the weights, but not in its first update.
    sure = [c for c in chains if c[0].is_fed_back and (len(c) > 1 or not c[0].is_whole)]
    if any(_side(chain[0]) == 1 for chain in sure):  # at a line that reads P + U, drop U + P
        other = {c[0].total.site for c in sure if _side(c[0]) == 1}
        chains = [c for c in chains if _side(c[0]) == 1 or c[0].total.site not in other]
        sure = [c for c in sure if _side(c[0]) == 1 or c[0].total.site not in other]
    sure = [
        chain for chain in sure if not _starts_as_int(chain)
    ] or sure  # Python shares small ints
    derived = descendants([user for chain in sure for user in chain[0].old.users], Span())
    sure = [chain for chain in sure if chain[0].old not in derived]
    early = ancestors([chain[0].change for chain in sure], Span())
    # After `w, b = [0, 0], 0`, the list is first seen in round two. Then b must start there too.
    chains = [c[1:] if c[2:] and _starts_as_int(c) and c[0].total in early else c for c in chains]
    later = ancestors([update.change for chain in sure for update in chain], Span()) - early
    ends = [c[1].total.number for c in sure if c[0].is_whole and c[1].total not in early]

    latest = max((chain[0].total.number for chain in sure), default=0)  # as when a layer thaws
    certain = {chain[0] for chain in sure}

    def is_used(chain: Chain) -> bool:
        """Its new value goes into later updates, even if a fault keeps it out of its own."""
        is_ongoing = len(chain) > 3 and chain[0].total.number < latest < chain[-1].total.number
        if chain[0] in certain and (is_ongoing or not chain[0].is_whole):
            return True
        if _starts_as_int(chain):
            first, last = chain[0].total.number, chain[-1].total.number
            lasts = any(first < u.total.number < last for c in sure for u in c[:3])  # unlike a sum
            is_input = first < min(ends, default=np.inf) and (lasts or chain[0] in certain)
        else:
            is_input = _is_read(chain[0], early)
        # `W + step + momentum` is two updates, of which only the first follows a forward pass.
        second = [update for update in chain[1:4] if len(update.old.users) > 1][:1]
        return is_input and any(
            _is_read(u, later) for u in (second if chain[0].is_whole else chain)
        )

    chains = list(filter(is_used, chains))
    # A residual stream starts from the parameters, or moves twice before their first update.
    derived = descendants([user for chain in chains for user in chain[0].old.users], Span())
    velocities = {step for chain in chains for step in _terms(chain[0].change)}
    return [
        chain
        for chain in chains
        if chain[0].old not in derived
        and chain[0].total not in velocities
        and not (chain[0].is_whole and chain[-1].total in early)
        and (chain[0].old.size > 1 or any(update.change in derived for update in chain))
    ]


def _starts_as_int(chain: Chain) -> bool:
    return type(chain[0].old.snapshot) is int


def _starts_unseen(chain: Chain) -> bool:
    fed_back = [update.is_fed_back for update in chain[:2]]
    return _starts_as_int(chain) and fed_back == [False, True] and not chain[1].old.shape


def _is_read(update: Update, steps: set[Step]) -> bool:
    """Whether P goes into one of `steps` by another way than this update."""
    own = {update.total, update.new, *update.path}
    ways = [user for user in update.old.users if user not in own and user in steps]
    return any(update.total not in way.users or way.kind != "getitem" for way in ways)


def _terms(change: Step, depth: int = 3) -> list[Step]:
    """What a change is a weighted sum of."""
    arrays = [parent for parent in change.parents if parent.size == change.size]
    if change.kind == "multiply":
        arrays = [p for p in arrays if p.parents]
    is_linear = change.kind in ("add", "subtract", "negative", "multiply")
    if not depth or not is_linear or (change.kind == "multiply" and len(arrays) > 1):
        return [change]
    return [change, *(term for parent in arrays for term in _terms(parent, depth - 1))]


def _only_step(updates: list[Update]) -> list[Chain]:
    """The updates of a program that ends after one step."""
    steps = [update for update in updates if _is_stepped(update)]
    # A second forward pass shows the step's effect. Its `target - output` is no further update.
    after = descendants([user for u in steps if u.is_fed_back for user in u.total.users], Span())
    steps = [u for u in steps if not (u.change in after and _is_error(u))]
    used = ancestors([update.change for update in steps if update.is_fed_back], Span())
    last = [u for u in steps if u.total not in used or _is_deliberate(u) or u.new is not u.total]
    sure = [update for update in last if update.is_fed_back]
    derived = descendants([user for u in sure for user in u.old.users], Span())
    sure = [update for update in sure if update.old not in derived]
    sites, used = {u.total.site for u in sure}, ancestors([u.change for u in sure], Span())
    last = [
        u
        for u in last
        if u.total.site in sites
        or (u.change in derived and u.change.kind == "multiply" and _is_read(u, used))
    ]
    return [c for c in _chains(last) if c[0].old not in derived and _is_read(c[0], used)]


def _is_stepped(update: Update) -> bool:
    """Whether it reads as `P ± rate * something`, and not as a gradient plus `λ * P`."""
    is_scaled = update.change.kind in ("multiply", "divide", "dot")
    return _side(update) == 1 and (
        update.is_in_place or (is_scaled and (update.is_fed_back or not _is_squared(update)))
    )


def _is_squared(update: Update) -> bool:
    return any(user.kind in ("power", "square") for user in update.total.users)


def _is_error(update: Update) -> bool:
    """Whether it reads as `target - output`: it is squared, or P is never used in another way."""
    return _is_squared(update) or all(user.kind == "subtract" for user in update.old.users)


def _is_deliberate(update: Update) -> bool:
    """Whether it is `P -= rate * something`, even though later gradients use its result."""
    return update.is_in_place and update.change.kind in ("multiply", "dot") and update.is_fed_back
