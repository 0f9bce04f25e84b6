"""Finds the parameters on a tape.

P is a parameter if the program computes `P ± U`, with U computed from P, and goes on to treat the
result as it treated P. Running totals, momentum, residual layers and centred data all look a
little like that, and each is told apart below.
"""

import itertools
from collections import Counter
from collections.abc import Container, Iterable

import numpy as np

from .tape import ADDING, RATE_WORDS, Span, Step, ancestors, descendants
from .updates import Chain, Update, additions, as_chains

LEAST_BLIND = 20
MOST_LATE = 100  # arrays to look at for updates that lag


def find_chains(tape: list[Step], has_ended: bool, ignored: Container[object] = ()) -> list[Chain]:
    updates = additions(tape, ignored)
    sites = set()
    for update in updates:
        earlier, between = update.previous, [update]
        while earlier and len(between) < 4:
            if earlier.total.site is update.total.site and len(update.old.users) > 1:
                sites |= {step.total.site for step in between}
            between.append(earlier)
            earlier = earlier.previous
    candidates = as_chains([update for update in updates if update.total.site in sites])
    chains = _trained(candidates) or _lagging(candidates) or _blind(candidates)
    if has_ended and not chains:
        chains = _only_step(updates)
        found = Counter(update.total.site for chain in chains for update in chain)
        run = Counter(step.site for step in tape if step.kind in ADDING)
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


def _trained(chains: list[Chain]) -> list[Chain]:
    """The chains whose values go into the next round's updates, as parameters do."""
    # Arithmetic on whole numbers leaves no steps, so the first update may show no feedback.
    chains = _started_once([c[1:] if _starts_unseen(c) else c for c in chains])
    # A line that reads P + U is not taken as U + P too.
    sites = {c[0].total.site for c in chains if _is_fed_back(c) and c[0].has_parameter_first}
    chains = [c for c in chains if c[0].has_parameter_first or c[0].total.site not in sites]
    sure = _surely_trained(chains)
    early = ancestors([chain[0].change for chain in sure], Span())  # the first backward pass
    # After `w, b = [0, 0], 0`, the list is first seen in round two. Then b must start there too.
    chains = [c[1:] if c[2:] and _starts_as_int(c) and c[0].total in early else c for c in chains]
    chains = _read_again(chains, sure, early)
    # A residual stream starts from the parameters, or moves twice before their first update.
    derived = _computed_from(chain[0] for chain in chains)
    velocities = {step for chain in chains for step in _terms(chain[0].change)}
    return [
        chain
        for chain in chains
        if chain[0].old not in derived
        and chain[0].total not in velocities
        and not (chain[0].is_whole and chain[-1].total in early)
        and (chain[0].old.size > 1 or any(update.change in derived for update in chain))
    ]


def _started_once(chains: list[Chain]) -> list[Chain]:
    """A chain that starts again from the same array is `x = x + f(x)` in a forward pass."""
    seconds: dict[object, int] = {}
    for chain in [chain for chain in chains if len(chain) > 1 and chain[0].is_whole][::-1]:
        seconds[chain[0].old, chain[0].total.site] = chain[1].total.number
    firsts = [((c[0].old, c[0].total.site), c[0].total.number) for c in chains if c[0].old.shape]
    restarted = {start for start, number in firsts if number > seconds.get(start, np.inf)}
    return [c for c in chains if (c[0].old, c[0].total.site) not in restarted]


def _is_fed_back(chain: Chain) -> bool:
    """Momentum also feeds back on itself, through the weights, but not in its first update."""
    return chain[0].is_fed_back and (len(chain) > 1 or not chain[0].is_whole)


def _surely_trained(chains: list[Chain]) -> list[Chain]:
    """Python shares small ints, so a chain that starts at one may belong to any variable."""
    sure = list(filter(_is_fed_back, chains))
    sure = [chain for chain in sure if not _starts_as_int(chain)] or sure
    derived = _computed_from(chain[0] for chain in sure)
    return [chain for chain in sure if chain[0].old not in derived]


def _read_again(chains: list[Chain], sure: list[Chain], early: set[Step]) -> list[Chain]:
    """Those that later updates use, even if a fault keeps one out of its own update."""
    later = ancestors([update.change for chain in sure for update in chain], Span()) - early
    ends = [c[1].total.number for c in sure if c[0].is_whole and c[1].total not in early]
    latest = max((chain[0].total.number for chain in sure), default=0)  # as when a layer thaws
    certain = {chain[0] for chain in sure}

    def is_used(chain: Chain) -> bool:
        first, last = chain[0].total.number, chain[-1].total.number
        is_ongoing = len(chain) > 3 and first < latest < last
        if chain[0] in certain and (is_ongoing or not chain[0].is_whole):
            return True
        if _starts_as_int(chain):
            lasts = any(first < u.total.number < last for c in sure for u in c[:3])  # unlike a sum
            is_input = first < min(ends, default=np.inf) and (lasts or chain[0] in certain)
        else:
            is_input = _is_read(chain[0], early)
        if chain[0].is_whole:  # of `W + step + momentum`, only one sum follows a forward pass
            chain = [update for update in chain[1:4] if len(update.old.users) > 1][:1]
        return is_input and any(_is_read(update, later) for update in chain)

    return list(filter(is_used, chains))


def _computed_from(updates: Iterable[Update]) -> set[Step]:
    return descendants([user for update in updates for user in update.old.users], Span())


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
    derived = _computed_from(sure)
    sure = [update for update in sure if update.old not in derived]
    sites, used = {u.total.site for u in sure}, ancestors([u.change for u in sure], Span())
    last = [
        u
        for u in last
        if u.total.site in sites
        or (u.change in derived and u.change.kind == "multiply" and _is_read(u, used))
    ]
    return [c for c in as_chains(last) if c[0].old not in derived and _is_read(c[0], used)]


def _is_stepped(update: Update) -> bool:
    """Whether it reads as `P ± rate * something`, and not as a gradient plus `λ * P`."""
    is_scaled = update.change.kind in ("multiply", "divide", "dot")
    is_step = is_scaled and (update.is_fed_back or not _is_squared(update))
    return update.has_parameter_first and (update.is_in_place or is_step)


def _is_squared(update: Update) -> bool:
    return any(user.kind in ("power", "square") for user in update.total.users)


def _is_error(update: Update) -> bool:
    """Whether it reads as `target - output`: it is squared, or P is never used in another way."""
    return _is_squared(update) or all(user.kind == "subtract" for user in update.old.users)


def _is_deliberate(update: Update) -> bool:
    """Whether it is `P -= rate * something`, even though later gradients use its result."""
    return update.is_in_place and update.change.kind in ("multiply", "dot") and update.is_fed_back
