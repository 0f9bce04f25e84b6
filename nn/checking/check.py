"""`check`: the engine's gradients, or someone's hand-derived ones, against the closed form."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autograd_mini import Tensor, enable_grad
from autograd_mini.arrays.dispatch import unwrap
from autograd_mini.check.report import Report, Row
from autograd_mini.check.verdict import (
    Truth,
    as_float64,
    judge,
    largest,
    precision_of,
    rounding_floor,
)

from ..network import Network
from .evidence import Evidence
from .explain import explain
from .notation import LEFT_SIDES, filled, template

ENGINE_TOLERANCE = 1e-12  # of each gradient's largest entry, in float64
STEPS = {"delta": "z{0}", "dW": "W{0}", "db": "b{0}"}  # and the tensor that each belongs to

Arrays = Sequence[Any] | None


@np.errstate(all="ignore")
def check(
    net: Network,
    X: Any,
    Y: Any,
    dW: Arrays = None,
    db: Arrays = None,
    deltas: Arrays = None,
    *,
    rows: bool = False,
) -> Report:
    """Check δ, ∂J/∂W and ∂J/∂b of every layer: those given (first layer first), or `backward()`'s.

    `rows=True` is for code that keeps samples as rows and computes `X @ W + b`: then `X`, `Y` and
    the given arrays are all in that layout. The network is left as it is.
    """
    X, Y = net.prepared(*(np.transpose(unwrap(a)) if rows else unwrap(a) for a in (X, Y)))
    is_engine = dW is None and db is None and deltas is None
    if is_engine:
        deltas, dW, db = _from_engine(net, X, Y)
    arrays = _in_order(net, deltas=deltas, dW=dW, db=db)
    present = [array for array in arrays if array is not None]
    if not present:
        return Report("there is nothing to compare", [])
    given = [None if array is None else as_float64(array) for array in arrays]
    if rows and not is_engine:
        given = [None if a is None else _as_columns(a, k % 3 == 2) for k, a in enumerate(given)]
    precision = precision_of([] if is_engine else present, [X, *net.parameters()])
    floor = rounding_floor(precision, max(*X.shape, *net.sizes))
    floor = ENGINE_TOLERANCE if is_engine and precision == "float64" else floor

    evidence = Evidence.gather(net, X, Y, given, precision, floor)
    if is_engine:
        report = Report("backward() against the closed form", list(_rows(evidence, rows).values()))
    else:
        report = _diagnose(evidence, rows)
    for at in evidence.layers:
        if at.activation == "relu" and (count := int((at.Z == 0).sum())):
            report.notes.append(
                f"{count} entries of {filled('z{0}', at.number)} are on ReLU's kink, "
                "where slopes of 0, ½ and 1 all count as right."
            )
    if precision != "float64":
        report.notes.append(f"Rounding in {precision} is allowed for.")
    if rows:
        report.notes.append("The formulas are written for samples as columns.")
    if report.ok and (spots := _blind_spots(evidence)):
        report.notes.append(f"Not seen by this check: {'; '.join(spots)}.")
    return report


def _from_engine(net: Network, X: Any, Y: Any) -> tuple[list[Any], ...]:
    twin = copy.copy(net)
    twin.layers = list(map(copy.copy, net.layers))
    for layer in twin.layers:
        layer.W, layer.b = (Tensor(p.data, requires_grad=True) for p in (layer.W, layer.b))
    with enable_grad():
        zs, _, cost = twin.forward_prepared(X, Y, net.penalty(X.shape[1]))
        cost.backward()
    return [z.grad for z in zs], [d.W.grad for d in twin.layers], [d.b.grad for d in twin.layers]


def _in_order(net: Network, **lists: Arrays) -> list[Any]:
    """δ, dW and db of each layer, last layer first."""
    count = len(net.layers)
    for name, arrays in lists.items():
        is_list = isinstance(arrays, list | tuple) and len(arrays) in (0, count)
        if arrays is not None and not is_list:
            raise ValueError(
                f"{name} must be a list of {count} arrays, first layer first; None skips a layer"
            )
    return [a[k] if a else None for k in reversed(range(count)) for a in lists.values()]


def _as_columns(array: np.ndarray, is_bias: bool) -> np.ndarray:
    return array[:, None] if is_bias and array.ndim == 1 else array.T


def _diagnose(plain: Evidence, as_rows: bool) -> Report:
    evidence, ties = explain(plain.readings())
    if not ties and (typed := plain.as_typed()):
        evidence, ties = found if (found := explain(typed.readings()))[1] else (evidence, ties)
    rows = _rows(evidence, as_rows)
    report = Report("your gradients against the closed form", list(rows.values()))
    notes = report.notes

    if wrong := [place for place, row in rows.items() if row.status == "fail"]:
        first = rows[wrong[0]]
        first.findings.insert(0, "↑ the error starts here")
        notes.append(
            f"The error starts at {first.name}, in layer {len(plain.layers) - wrong[0] // 3}."
        )
        report.mistakes = list({repr(m): m for tie in ties for m in tie}.values())
        for place in wrong[1:] if ties else ():  # the mistake explains them
            rows[place].findings.clear()
        if ties[1:]:
            notes.append(f"{len(ties)} explanations give the same numbers.")
        for number, tie in enumerate(ties):
            described = "\nand ".join(mistake.formulas(plain.layers) for mistake in tie)
            notes.append(f"{'Or' if number else 'Mistake'}: {described}")
        if not ties:
            notes.append("No known mistake fits.")
            by_layer = [plain.given[k : k + 3] for k in range(0, len(plain.given), 3)]
            turned = replace(plain, given=[array for three in by_layer[::-1] for array in three])
            if any(r.first_difference(r.given) is None for r in turned.readings()):
                notes.append("Your lists run backwards: pass the first layer first.")
    if ties and plain.layers[0].m > 1 and any(delta is not None for delta in plain.given[::3]):
        seen = (
            "includes 1/m" if evidence.delta_scale == 1 else "leaves out 1/m, which is a convention"
        )
        notes.append(f"Your δ {seen}.")
    if evidence.digits:
        notes.append("Your numbers look rounded, so they were compared to the digits given.")
    return report


def _rows(evidence: Evidence, as_rows: bool) -> dict[int, Row]:
    rows = {}
    for k, (given, true) in enumerate(zip(evidence.given, evidence.replay(), strict=True)):
        if given is None:
            continue
        at, step = evidence.layers[-1 - k // 3], list(STEPS)[k % 3]
        arrays: list[Any] = [
            given,
            true,
            evidence.allowance(k, true),
            {"dW": at.W, "db": at.b}.get(step),
        ]
        given, true, allowance, parameter = [a.T if as_rows and np.ndim(a) else a for a in arrays]
        sizes = [(at.m, "the number of samples"), (len(at.Y), "the number of outputs")]
        name = filled(LEFT_SIDES[step], at.number)
        row = rows[k] = judge(name, given, Truth(true, allowance), parameter, sizes)
        row.formula, row.tensor = (
            filled(template(step, at), at.number),
            filled(STEPS[step], at.number),
        )
    return rows


def _blind_spots(evidence: Evidence) -> list[str]:
    """What a pass does not prove."""
    layers, spots = evidence.layers, []
    if layers[0].m == 1:
        spots.append("one sample hides mistakes in 1/m and in the sum over samples")
    penalties = [at.l2 / at.m * at.W for at in reversed(layers)]
    if not layers[0].l2:
        spots.append("λ = 0 hides mistakes in the L2 term")
    elif all(
        largest(p) < largest(evidence.allowance(3 * k + 1, p)) for k, p in enumerate(penalties)
    ):
        spots.append("the L2 term is smaller than the rounding")
    for at in (at for at in layers if at.activation == "relu"):
        if dead := int((at.Z <= 0).all(1).sum()):
            spots.append(f"{dead} of {len(at.Z)} units of layer {at.number} are dead")
        if (at.Z > 0).all():
            spots.append(f"every unit of layer {at.number} is active, which hides its mask")
    for k, name in enumerate(("δ", "∂J/∂W", "∂J/∂b")):
        if count := sum(array is None for array in evidence.given[k::3]):
            spots.append(f"{name} was not given" + " for every layer" * (count < len(layers)))
    return spots
