"""The rows and notes of a report on a network's gradients."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from autograd_mini.toolkit import Report, Row, Truth, judge, largest

from ..network import Network
from .conventions import Convention
from .evidence import Evidence
from .explain import explain
from .notation import LEFT_SIDES, for_layer, template

STEPS = {"delta": "z{0}", "dW": "W{0}", "db": "b{0}"}  # and the tensor that each belongs to


def diagnose(
    net: Network,
    unrounded: Evidence,
    costs: Sequence[Convention],
    other_costs: Sequence[Convention],
    missing: set[int],
    as_rows: bool,
) -> Report:
    """Gradients for one of `costs` are right. One of `other_costs` may explain wrong ones."""
    unrounded = replace(unrounded, convention=costs[0])
    evidence, ties = explain(unrounded.readings(costs), unrounded.readings(other_costs))
    if not ties and (typed := unrounded.as_rounded_by_hand(net)):
        found = explain(typed.readings(costs), typed.readings(other_costs))
        evidence, ties = found if found[1] else (evidence, ties)
    is_other = evidence.convention not in costs
    shown = replace(evidence, convention=costs[0]) if is_other else evidence
    rows = judged(shown, shown.replay(), as_rows, missing)
    report = Report("your gradients against the closed form", list(rows.values()))
    notes = report.notes

    if wrong := [k for k, row in rows.items() if row.status == "fail" and k not in missing]:
        report.mistakes = list({repr(m): m for tie in ties for m in tie}.values())
        for place in wrong[1:] if ties else ():  # the mistake explains them
            rows[place].findings.clear()
        if not is_other:
            first, number = rows[wrong[0]], len(unrounded.layers) - wrong[0] // 3
            first.findings.insert(0, "↑ the error starts here")
            notes.append(f"The error starts at {first.name}, in layer {number}.")
        if ties[1:]:
            notes.append(f"{len(ties)} explanations give the same numbers.")
        for number, tie in enumerate(filter(None, ties)):
            described = "\nand ".join(mistake.formulas(unrounded.layers) for mistake in tie)
            notes.append(f"{'Or' if number else 'Mistake'}: {described}")
        if other := evidence if is_other else _right_one(evidence.readings(other_costs)):
            notes.append(
                f"{'But for that, these' if is_other and ties[0] else 'These'} are the gradients "
                f"of another cost, {other.convention.formula}. That is a convention: if your "
                "forward pass has it too, pass the number that it gave as cost=."
            )
        if not ties:
            notes.append("No known mistake fits.")
            by_layer = [unrounded.given[k : k + 3] for k in range(0, len(unrounded.given), 3)]
            turned = replace(
                unrounded, given=[array for three in by_layer[::-1] for array in three]
            )
            if _right_one(turned.readings(costs)):
                notes.append("Your lists run backwards: pass the first layer first.")
    has_deltas = any(delta is not None for delta in unrounded.given[::3])
    if ties and has_deltas and unrounded.layers[0].m > 1 and evidence.convention.is_mean:
        is_in = evidence.delta_scale == 1
        notes.append(
            f"Your δ {'includes 1/m' if is_in else 'leaves out 1/m, which is a convention'}."
        )
    if evidence.digits:
        notes.append("Your numbers look rounded, so they were compared to the digits given.")
    if report.ok:
        notes += blind_spots(evidence)
    return report


def _right_one(readings: list[Evidence]) -> Evidence | None:
    return next((r for r in readings if r.first_difference(r.given) == len(r.given)), None)


def judged(
    evidence: Evidence, truths: Iterable[np.ndarray], as_rows: bool, missing: set[int]
) -> dict[int, Row]:
    """A Row for the place of each array that was given, or should have been."""
    rows, turned = {}, np.transpose if as_rows else np.asarray
    for k, (given, true) in enumerate(zip(evidence.given, truths, strict=True)):
        if given is None and k not in missing:
            continue
        layer, step = evidence.layers[-1 - k // 3], list(STEPS)[k % 3]
        truth = Truth(*map(turned, vars(evidence.truth(k, true)).values()))
        parameter = None if step == "delta" else turned(layer.W if step == "dW" else layer.b)
        sizes = [(layer.m, "the number of samples"), (len(layer.Y), "the number of outputs")]
        name = for_layer(LEFT_SIDES[step], layer.number)
        rows[k] = judge(name, None if given is None else turned(given), truth, parameter, sizes)
        rows[k].formula = for_layer(template(step, layer), layer.number)
        rows[k].tensor = for_layer(STEPS[step], layer.number)
    return rows


def blind_spots(evidence: Evidence) -> list[str]:
    """What a pass does not prove."""
    layers, spots = evidence.layers, []
    if layers[0].m == 1:
        spots.append("one sample hides mistakes in 1/m and in the sum over samples")
    penalties = [layer.l2 / layer.m * layer.W for layer in reversed(layers)]
    if not layers[0].l2:
        spots.append("λ = 0 hides mistakes in the L2 term")
    elif all(largest(p) < _allowed(evidence.truth(3 * k + 1, p)) for k, p in enumerate(penalties)):
        spots.append("the L2 term is smaller than the rounding")
    for layer in (layer for layer in layers if layer.activation == "relu"):
        if dead := int((layer.Z <= 0).all(1).sum()):
            spots.append(f"{dead} of {len(layer.Z)} units of layer {layer.number} are dead")
        if (layer.Z > 0).all():
            spots.append(f"every unit of layer {layer.number} is active, which hides its mask")
    for k, name in enumerate(("δ", "∂J/∂W", "∂J/∂b")):
        if count := sum(array is None for array in evidence.given[k::3]):
            spots.append(f"{name} was not given" + " for every layer" * (count < len(layers)))
    return [f"Not seen by this check: {'; '.join(spots)}."] if spots else []


def _allowed(truth: Truth) -> float:
    return largest(truth.allowance + truth.granted)
