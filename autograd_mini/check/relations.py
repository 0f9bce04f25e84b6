"""How a wrong gradient is related to the true one: by a factor, a transpose, a missing sum."""

import itertools
from collections.abc import Sequence

import numpy as np

from .precision import largest

Lengths = Sequence[tuple[int, str]]  # that a wrong factor may come from, each with its description
TRANSPOSED = "given is the transpose of the true gradient"


def listed(mask: np.ndarray) -> str:
    if not mask.ndim:
        return "the one entry"
    first = ", ".join(str(index) for index in np.argwhere(mask)[:3].tolist())
    return f"{mask.sum()} of {mask.size} entries ({first}{', …' if mask.sum() > 3 else ''})"


def relations(
    given: np.ndarray,
    true: np.ndarray,
    allowance: np.ndarray,
    wrong: np.ndarray,
    argument: np.ndarray | None,
    sizes: Lengths,
) -> list[str]:
    if not np.isfinite(given).all():
        return [f"NaN in {listed(np.isnan(given))}"] * bool(np.isnan(given).any())
    if not given.any():
        return ["the given gradient is all zeros"]
    if not true.any():
        return ["the true gradient is all zeros: is it used at all?"]
    seen = np.isfinite(true)
    found, slack = [], largest(allowance[seen])
    c = _multiple(given[seen], true[seen], slack, scales=True)
    if c and (seen.sum() > 1 or _factor(c, sizes)):
        found.append(f"given = {c:.6g} × true: {_factor(c, sizes) or 'a constant factor'}")
    if true.ndim > 1 and true.mT.shape == true.shape and largest((given.mT - true)[seen]) <= slack:
        found.append(TRANSPOSED)
    if found or seen.sum() <= 1:
        return found
    if argument is not None and (c := _multiple((given - true)[seen], argument[seen], slack)):
        return [
            f"given = true {'+' if c > 0 else '−'} {abs(c):.6g} × the argument: "
            "a penalty term (L2) is missing, extra or scaled wrongly"
        ]
    if not seen.all():
        return [f"wrong in at least {listed(wrong)}"]
    for axis, word in enumerate(("row", "column")) if true.ndim == 2 and wrong.sum() > 1 else ():
        lines = np.flatnonzero(wrong.any(1 - axis))
        if len(lines) < true.shape[axis] and wrong.take(lines, axis).mean() > 0.5:
            numbers = ", ".join(map(str, lines[:8])) + ", …" * (len(lines) > 8)
            return [f"only {word}{'s' * (len(lines) > 1)} {numbers} of {true.shape[axis]} wrong"]
    return [] if wrong.all() else [f"wrong in {listed(wrong)}"]


def shape_relations(
    given: np.ndarray, true: np.ndarray, allowance: np.ndarray, sizes: Lengths
) -> list[str]:
    seen, candidates = np.isfinite(true), []
    if not seen.any():
        return []
    if given.ndim > 1 and given.mT.shape == true.shape:
        candidates.append((given.mT, TRANSPOSED))
    if given.size == true.size:
        candidates.append((given.reshape(true.shape), "the values are right, in the wrong shape"))
    for count in range(1, min(given.ndim, 4) + 1) if given.size > true.size else ():
        for axes in itertools.combinations(range(given.ndim), count):
            if (summed := given.sum(axes)).size == true.size:
                named = f"axis {axes[0]} was" if count == 1 else f"axes {axes} were"
                text = f"{named} not summed: given.sum({axes[0] if count == 1 else axes}) is right"
                candidates.append((summed.reshape(true.shape), text))
    sizes = [*sizes, *((size, f"the length of its axis {k}") for k, size in enumerate(given.shape))]
    slack = largest(allowance[seen])
    for values, text in candidates:
        if largest((values - true)[seen]) <= slack:
            return [text]
    for values, text in candidates if true.size > 1 else ():
        if c := _multiple(values[seen], true[seen], slack, scales=True):
            return [f"{text}, but {_factor(c, sizes) or f'for a factor of {c:.6g}'}"]
    if given.size == 1 and abs(given.item() - true.sum()) <= allowance.sum():
        return ["it is the sum of all true entries: summed over too many axes"]
    return []


def _multiple(target: np.ndarray, basis: np.ndarray, slack: float, scales: bool = False) -> float:
    """The number c for which target = c·basis, or 0. `scales` says that the slack is basis's."""
    unit = basis / (largest(basis) or 1)
    c = float(np.vdot(unit, target) / (np.vdot(unit, basis) or 1))
    slack *= 2 * (abs(c) if scales else 1)
    return c if largest(target - c * basis) <= min(slack, 0.1 * largest(target)) else 0.0


def _factor(c: float, sizes: Lengths) -> str:
    """Words for a factor that looks familiar. That a length is its cause is only a guess."""
    if abs(c + 1) < 1e-4:
        return "the sign is flipped"
    for size, text in [(2, ""), *sizes]:
        for word, ratio in (("large", abs(c)), ("small", 1 / abs(c))):
            if size > 1 and abs(ratio - size) < 1e-4 * size:
                guess = f" (a guess: perhaps {text})" if text else ""
                flipped = ", and the sign is flipped" * (c < 0)
                return f"too {word} by a factor of {size}{guess}{flipped}"
    return ""
