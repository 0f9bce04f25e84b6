"""The one notion of "equal": a given gradient against the true one, entry by entry."""

from dataclasses import dataclass

import numpy as np

from ..core.op import Array
from .precision import largest, largest_finite
from .relations import Lengths, listed, relations, shape_relations
from .report import Row

BLIND_FROM = 0.05  # an allowance beyond this share of the gradient proves nothing,
NEGLIGIBLE = 1e-10  # unless both are zero to all intents


@dataclass
class Truth:
    """Beside `value`, each field is one number, or one for each entry."""

    value: np.ndarray  # NaN where it is unknown; on a kink, the right slope nearest the given one
    allowance: Array  # how far rounding may have moved an entry, going by the whole array
    own_rounding: Array = np.inf  # and going by that entry alone
    granted: Array = 0.0  # what the user allows on top, with `rtol` or by typing few digits
    kinks: Array = 0.0  # the distance between the lowest and the highest right slope


@np.errstate(all="ignore")
def judge(
    name: str, given: np.ndarray | None, truth: Truth, argument: Array = None, sizes: Lengths = ()
) -> Row:
    """A gradient that is None counts as zeros. `sizes` are the lengths to recognise in a factor."""
    true, size = truth.value, largest_finite(truth.value)
    if given is None:
        row = judge(name, np.zeros(true.shape), truth)
        row.findings = ["it is None, so it is missing; to skip one on purpose, pass `...`"]
        row.findings *= row.status != "pass"
        return row
    row = Row(name, true.shape, size, None, "fail", tensor=name)
    allowance = np.broadcast_to(truth.allowance + truth.granted, true.shape)
    if given.shape != true.shape:
        row.findings = [f"its shape is {given.shape}, but must be {true.shape}"]
        row.findings += shape_relations(given, true, allowance, sizes)
        return row

    distance = np.where(given == true, 0, abs(given - true))
    known = ~np.isnan(true) & (allowance < np.inf)
    row.error = float(distance[known].max(initial=0) / (size or 1))
    wrong = known & ~(distance <= allowance)
    # A large entry widens the allowance, and must not thereby vouch for the small ones.
    different = distance > np.maximum(BLIND_FROM * abs(true), NEGLIGIBLE + truth.granted)
    if np.any(truth.kinks):
        row.findings.append(
            "on a kink, where any slope between the two sides is right, and ties share one "
            f"gradient: {listed(truth.kinks > 0)}"
        )
    if wrong.any():
        worst = np.unravel_index(
            np.argmax(np.where(wrong, np.nan_to_num(distance, nan=np.inf), -1)), true.shape
        )
        where = f"worst entry {list(map(int, worst))}: " if true.ndim else ""
        digits = int(np.clip(2 - np.log10(row.error), 6, 15)) if row.error > 0 else 6
        row.findings.append(
            f"{where}given {given[worst]:.{digits}g}, true {true[worst]:.{digits}g}"
        )
        row.findings += relations(given, true, allowance, wrong, argument, sizes)
        return row

    row.status = "inconclusive"
    if not known.all():
        row.findings.append(f"the true slope is not defined, or was not found: {listed(~known)}")
    elif largest(truth.allowance) > max(BLIND_FROM * max(size, largest(truth.kinks)), NEGLIGIBLE):
        row.findings.append("at this precision, rounding is as large as the gradient")
    elif (hidden := different & (distance > truth.own_rounding + truth.granted)).any():
        row.findings.append(f"different, but too small beside the rest to judge: {listed(hidden)}")
    else:
        row.status = "pass"
    return row
