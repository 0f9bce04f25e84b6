"""`check`: the engine's gradients, or someone's hand-derived ones, against the closed form."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autograd_mini import Tensor, enable_grad
from autograd_mini.check import Report
from autograd_mini.check.report import Row
from autograd_mini.check.verdict import (
    EPSILONS, NOISE_MARGIN, Truth, as_float64, judge, largest, precision_of, rounding_floor,
)  # fmt: skip
from autograd_mini.tensor import unwrap

from .closed_form import Layer, backward, forward
from .explain import Evidence, explain
from .network import Network
from .notation import LEFT_SIDES, filled, template

ENGINE_TOLERANCE = 1e-12  # of each gradient's largest entry, in float64
STEPS = {"delta": "z{0}", "dW": "W{0}", "db": "b{0}"}  # and the tensor that each belongs to

Arrays = Sequence[Any] | None


def check(
    net: Network, X: Any, Y: Any, dW: Arrays = None, db: Arrays = None, deltas: Arrays = None,
    *, rows: bool = False,
) -> Report:  # fmt: skip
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
    given = [a if a is None else as_float64(a) for a in arrays]
    if rows and not is_engine:
        given = [
            a if a is None else a[:, None] if k % 3 == 2 and a.ndim == 1 else a.T
            for k, a in enumerate(given)
        ]
    precision = precision_of([] if is_engine else present, [X, *net.parameters()])
    floor = rounding_floor(precision, max(*X.shape, *net.sizes))
    floor = ENGINE_TOLERANCE if is_engine and precision == "float64" else floor

    with np.errstate(all="ignore"):
        layers = forward(net, X, Y)
        tolerances = _tolerances(net, X, Y, layers, EPSILONS[precision], floor)
        plain = Evidence(layers, given, tolerances, [0.0] * len(given))
        if is_engine:
            report = Report("backward() against the closed form", _rows(plain))
        else:
            report = _diagnose(plain)
    if precision != "float64":
        report.notes.append(f"Rounding in {precision} is allowed for.")
    if rows and not is_engine:
        report.notes.append("Shapes and formulas are shown with samples as columns.")
    if report.ok:
        report.notes += _blind_spots(plain)
    return report


def _from_engine(net: Network, X: Any, Y: Any) -> tuple[list[Any], ...]:
    twin = copy.copy(net)
    twin.layers = list(map(copy.copy, net.layers))
    for layer in twin.layers:
        layer.W, layer.b = (Tensor(p.data, requires_grad=True) for p in (layer.W, layer.b))
    with np.errstate(all="ignore"), enable_grad():
        zs, _, cost = twin.forward_prepared(X, Y, net.l2 / (2 * X.shape[1]) or None)
        cost.backward()
    return [z.grad for z in zs], [d.W.grad for d in twin.layers], [d.b.grad for d in twin.layers]


def _in_order(net: Network, **lists: Arrays) -> list[Any]:
    """δ, dW and db of each layer, last layer first."""
    count = len(net.layers)
    for name, arrays in lists.items():
        if arrays is not None and (
            not isinstance(arrays, list | tuple) or len(arrays) not in (0, count)
        ):
            raise ValueError(
                f"{name} must be a list of {count} arrays, first layer first; None skips a layer"
            )
    return [
        arrays[k] if arrays else None for k in reversed(range(count)) for arrays in lists.values()
    ]


def _tolerances(
    net: Network, X: Any, Y: Any, layers: list[Layer], epsilon: float, floor: float
) -> list[float]:
    """How far rounding can move each gradient, found by rounding at random."""
    random = np.random.default_rng(0)

    def rounded(array: np.ndarray) -> np.ndarray:
        return array * (1 + epsilon * random.uniform(-1, 1, array.shape))

    noisy = [backward(forward(net, X, Y, rounded)) for _ in range(3)]
    return [
        floor + NOISE_MARGIN * max(largest(run - true) for run in runs) / (largest(true) or np.inf)
        for true, *runs in zip(backward(layers), *noisy, strict=True)
    ]


def _diagnose(plain: Evidence) -> Report:
    readings = _readings(plain)
    evidence, ties = _best(readings)
    typed = [replace(reading, resolutions=_resolutions(plain.given)) for reading in readings]
    if ties == [] and any(np.any(resolution) for resolution in typed[0].resolutions):
        evidence, ties = found if (found := _best(typed))[1] != [] else (evidence, ties)
    report = Report("your gradients against the closed form", _rows(evidence))
    m, notes = plain.layers[0].m, report.notes

    if report.status == "fail":
        row, k = next(
            (r, k)
            for r, k in zip(report.rows, _given_places(plain), strict=True)
            if r.status == "fail"
        )
        row.findings.insert(0, "← the error starts here")
        notes.append(f"The error starts at {row.name}, in layer {len(plain.layers) - k // 3}.")
        if ties:
            report.mistakes = list(
                {repr(mistake): mistake for tie in ties for mistake in tie}.values()
            )
            for later in report.rows:  # the mistake says it all
                later.findings = later.findings if later is row else []
            notes += [f"{len(ties)} explanations give the same numbers."] if ties[1:] else []
            for number, tie in enumerate(ties):
                described = "\nand ".join(mistake.formulas(plain.layers) for mistake in tie)
                notes.append(f"{'Or' if number else 'Mistake'}: {described}")
        else:
            notes.append("No known mistake fits.")
            given = [
                array
                for start in range(len(plain.given) - 3, -1, -3)
                for array in plain.given[start : start + 3]
            ]
            if plain.layers[1:] and _best(_readings(replace(plain, given=given)))[1] is None:
                notes.append("Your lists run backwards: pass the first layer first.")
    if m > 1 and (report.ok or ties) and any(delta is not None for delta in plain.given[::3]):
        seen = (
            "leaves 1/m out, which is a convention" if evidence.delta_scale > 1 else "includes 1/m"
        )
        notes.append(f"Your δ {seen}.")
    if any(np.any(resolution) for resolution in evidence.resolutions):
        notes.append("Your numbers look rounded, so they were compared to the digits given.")
    return report


def _best(readings: list[Evidence]) -> tuple[Evidence, Any]:
    """A reading under which all is right (with None), or else the explanations."""
    for evidence in readings:
        if evidence.first_difference(evidence.given) is None:
            return evidence, None
    evidence, ties = explain(readings)
    return (
        (evidence, ties)
        if ties
        else (max(readings, key=lambda r: r.first_difference(r.given) or 0), [])
    )


def _readings(plain: Evidence) -> list[Evidence]:
    """The conventions that correct code may follow: 1/m in δ or not, and ReLU's slope at 0."""
    variants = [plain.layers]
    kinks = [_kinks(at, plain.tolerances[0]) for at in plain.layers]
    if any(kink.any() for kink in kinks):
        for slope in (1, 0, 0.5):
            pairs = zip(plain.layers, kinks, strict=True)
            variants.append(
                [replace(at, slope=np.where(kink, slope, at.slope)) for at, kink in pairs]
            )
    has_deltas = any(delta is not None for delta in plain.given[::3])
    scales = sorted({1, plain.layers[0].m if has_deltas else 1})
    return [
        replace(plain, layers=layers, delta_scale=scale) for layers in variants for scale in scales
    ]


def _kinks(at: Layer, tolerance: float) -> np.ndarray:
    """The ReLU inputs that are 0, or that rounding could put on either side of it."""
    if at.activation != "relu":
        return np.zeros(at.Z.shape, bool)
    return abs(at.Z) <= min(tolerance, 1e-5) / 30 * (abs(at.W) @ abs(at.A_in) + abs(at.b))


def _resolutions(given: list[Any]) -> list[Any]:
    """Half a unit of the last digit, if all numbers have the same few decimals or digits."""
    numbers = np.concatenate([array.ravel() for array in given if array is not None])

    def units(array: np.ndarray, digits: int, are_significant: bool) -> Any:
        leading = np.floor(np.log10(abs(array) + 1e-300)) + 1 if are_significant else 0
        return 10.0 ** (leading - digits)

    for digits, are_significant in sorted((d, s) for d in range(9) for s in (False, True)):
        counted = numbers[:1000] / units(numbers[:1000], digits, are_significant)
        if (abs(counted - np.rint(counted)) < 1e-6).all():
            if digits >= 2:  # fewer digits are a matter of simple numbers, not of rounding
                return [
                    0.0 if a is None else 0.51 * units(a, digits, are_significant) for a in given
                ]
            break
    return [0.0] * len(given)


def _given_places(evidence: Evidence) -> list[int]:
    return [k for k, array in enumerate(evidence.given) if array is not None]


def _rows(evidence: Evidence) -> list[Row]:
    rows, true = [], list(evidence.replay())
    for k in _given_places(evidence):
        at, step = evidence.layers[-1 - k // 3], list(STEPS)[k % 3]
        allowance = evidence.tolerances[k] * largest(true[k]) + (
            evidence.resolutions[k]
            if np.shape(evidence.resolutions[k]) in ((), true[k].shape)
            else 0
        )
        sizes = [(at.m, "the number of samples"), (len(at.Y), "the number of outputs")]
        name, parameter = filled(LEFT_SIDES[step], at.number), {"dW": at.W, "db": at.b}.get(step)
        row = judge(name, evidence.given[k], Truth(true[k], allowance), parameter, sizes)  # type: ignore[arg-type]
        row.formula, row.tensor = (
            filled(text, at.number) for text in (template(step, at), STEPS[step])
        )
        rows.append(row)
    return rows


def _blind_spots(evidence: Evidence) -> list[str]:
    """What a pass does not prove."""
    layers, spots = evidence.layers, []
    if layers[0].m == 1:
        spots.append("one sample hides mistakes in 1/m and in the sum over samples")
    if not layers[0].l2:
        spots.append("λ = 0 hides mistakes in the L2 term")
    elif all(
        at.l2 / at.m * largest(at.W) < tolerance * largest(dW)
        for at, dW, tolerance in zip(
            layers[::-1], list(evidence.replay())[1::3], evidence.tolerances[1::3], strict=True
        )
    ):
        spots.append("the L2 term is smaller than the rounding")
    kinks = []
    for at in layers:
        if at.activation == "relu" and (dead := int((at.Z <= 0).all(1).sum())):
            spots.append(
                f"{dead} of {len(at.Z)} units of layer {at.number} are dead, and pass no gradient"
            )
        if at.activation == "relu" and (at.Z > 0).all():
            spots.append(f"every unit of layer {at.number} is active, which hides its mask")
        if at.activation == "relu" and (count := int((at.Z == 0).sum())):
            kinks.append(
                f"{count} entries of {filled('z{0}', at.number)} are on ReLU's kink, where 0, ½ and 1 all count as right."
            )
    missing = [
        filled(LEFT_SIDES[step], None).replace("ₗ", "")
        for k, step in enumerate(STEPS)
        if any(a is None for a in evidence.given[k::3])
    ]
    spots += [f"{' and '.join(missing)} not given for every layer"] if missing else []
    return kinks + ([f"Not seen by this check: {'; '.join(spots)}."] if spots else [])
