"""`check`: the engine's gradients, or someone's hand-derived ones, against the closed form."""

import copy
from collections.abc import Sequence
from types import EllipsisType

import numpy as np
from numpy.typing import ArrayLike

from autograd_mini import Tensor, enable_grad
from autograd_mini.toolkit import (
    Report,
    as_float64,
    precision_of,
    require_tolerance,
    rounding_floor,
)

from ..closed_form import closed_form
from ..network import Network
from .conventions import conventions, settled_by_cost
from .diagnosis import blind_spots, diagnose, judged
from .evidence import Evidence, last_digit, typed_digits
from .notation import for_layer

ENGINE_TOLERANCE = 1e-12  # of each gradient's largest entry, in float64

Gradient = ArrayLike | Tensor | EllipsisType | None
PerLayer = Sequence[Gradient] | EllipsisType | None
LEFT_OUT: PerLayer = [...]  # known by its identity


@np.errstate(all="ignore")
def check(
    net: Network,
    X: ArrayLike,
    Y: ArrayLike,
    dW: PerLayer = LEFT_OUT,
    db: PerLayer = LEFT_OUT,
    deltas: PerLayer = LEFT_OUT,
    *,
    rows: bool = False,
    cost: float | None = None,
    rtol: float | None = None,
) -> Report:
    """Check δ, ∂J/∂W and ∂J/∂b of every layer: those given (first layer first), or `backward()`'s.

    `...` skips a gradient, and None is one that is missing. `cost` is the number that your forward
    pass gave, and tells which cost you use. `rtol` allows that share of an array's largest entry.
    `rows=True` is for code that keeps samples as rows and computes `X @ W + b`: then `X`, `Y` and
    the given arrays are all in that layout. The network is left as it is.
    """
    require_tolerance(rtol)
    data = _as_columns(net, as_float64(X), as_float64(Y), rows)
    if dW is db is deltas is LEFT_OUT and cost is None:
        return _check_engine(net, *data, rows, rtol)
    arrays = _in_order(net, deltas=deltas, dW=dW, db=db)
    present = [array for array in arrays if array is not None and array is not ...]
    precision = precision_of(present, [X, *net.parameters()])
    given = [None if a is None or a is ... else as_float64(a) for a in arrays]
    evidence = Evidence.gather(net, *data, _in_our_layout(net, given, rows), precision, rtol)

    own, *other_costs = conventions(net, data[0].shape[1])
    costs, cost_rows = [own], []
    if cost is not None:
        J = as_float64(cost).reshape(())
        digits = typed_digits([J, *[array for array in given if array is not None]])
        unit = float(last_digit(J, digits)) if digits else 0.0
        floor = max(
            evidence.floor, rounding_floor(precision_of([cost], []), data[1].size), rtol or 0
        )
        fitting, row = settled_by_cost(net, *net.prepared(*data), float(J), floor, unit)
        costs, other_costs, cost_rows = fitting or costs, other_costs * (not fitting), [row]
    missing = {k for k, array in enumerate(arrays) if array is None}
    if not (present or missing or cost_rows):
        return Report("there is nothing to compare", [])
    report = diagnose(net, evidence, costs, other_costs, missing, rows)
    report.rows[:0] = cost_rows
    if not (present or missing):
        report.title = "your cost alone, as no gradient was given"
    if cost_rows and cost_rows[0].status == "fail":
        report.notes.insert(0, "No usual convention gives your cost: the forward pass is at fault.")
    elif cost_rows:
        report.notes.insert(0, f"Your cost follows the convention {costs[0].formula}.")
    return _with_notes(report, evidence, precision, rows)


def _check_engine(
    net: Network, X: np.ndarray, Y: np.ndarray, as_rows: bool, rtol: float | None
) -> Report:
    twin = copy.copy(net)
    twin.layers = list(map(copy.copy, net.layers))
    for layer in twin.layers:
        layer.W, layer.b = (Tensor(p.data, requires_grad=True) for p in (layer.W, layer.b))
    with enable_grad():
        zs, _, cost = twin.forward(X, Y)
        cost.backward()
    tensors = [(z, layer.W, layer.b) for z, layer in zip(zs, twin.layers, strict=True)]
    given = [as_float64(tensor.grad) for three in tensors[::-1] for tensor in three]
    truths = [a for three in [*zip(*closed_form(net, X, Y), strict=True)][::-1] for a in three]

    precision = precision_of([], net.parameters())
    evidence = Evidence.gather(net, X, Y, list(given), precision, rtol)
    if precision == "float64":
        evidence.floor = min(evidence.floor, ENGINE_TOLERANCE)
    rows = judged(evidence, truths, as_rows, set())
    report = Report("backward() against the closed form", list(rows.values()))
    report.notes += blind_spots(evidence) * report.ok
    return _with_notes(report, evidence, precision, as_rows)


def _as_columns(
    net: Network, X: np.ndarray, Y: np.ndarray, are_rows: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The data with samples as columns, and with class numbers as one-hot ones."""
    inputs, outputs = net.sizes[0], net.sizes[-1]
    if are_rows and X.shape[1:] != (inputs,):
        raise ValueError(f"with rows=True, X must be samples × {inputs} inputs, not {X.shape}")
    X, Y = (X.T, Y.T) if are_rows else (X, Y)
    if X.ndim == 2 and Y.shape in (X.shape[1:], (1, X.shape[1])):
        if outputs == 1:
            return X, Y.reshape(1, -1)
        if not np.isin(Y, range(outputs)).all():
            raise ValueError(f"Y has one number a sample, so each must be from 0 to {outputs - 1}")
        return X, np.eye(outputs)[:, Y.ravel().astype(int)]
    if are_rows and Y.shape != (outputs, X.shape[1]):
        raise ValueError(f"with rows=True, Y must be {X.shape[1]} × {outputs}, not {Y.T.shape}")
    return X, Y


def _in_order(net: Network, **lists: PerLayer) -> list[Gradient]:
    """δ, dW and db of each layer, last layer first."""
    count, columns = len(net.layers), list[Sequence[Gradient]]()
    for name, arrays in lists.items():
        if arrays is None or arrays is ... or arrays is LEFT_OUT:
            arrays = [None if arrays is None else ...] * count
        if not (isinstance(arrays, list | tuple) and len(arrays) in (0, count)):
            raise ValueError(
                f"{name} must be a list of {count} arrays, first layer first; ... skips a layer"
            )
        columns.append(arrays or [None] * count)
    return [arrays[k] for k in reversed(range(count)) for arrays in columns]


def _in_our_layout(
    net: Network, given: list[np.ndarray | None], are_rows: bool
) -> list[np.ndarray | None]:
    """A flat ∂J/∂b is right beside a flat b, as code that works in rows usually has."""

    def turned(k: int, array: np.ndarray) -> np.ndarray:
        may_be_flat = are_rows or net.layers[-1 - k // 3].was_given_flat_b
        if k % 3 == 2 and array.ndim == 1 and may_be_flat:
            return array[:, None]
        return array.T if are_rows else array

    return [None if array is None else turned(k, array) for k, array in enumerate(given)]


def _with_notes(report: Report, evidence: Evidence, precision: str, as_rows: bool) -> Report:
    for layer in evidence.layers:
        if layer.activation == "relu" and (count := int((layer.Z == 0).sum())):
            report.notes.append(
                f"{count} entries of {for_layer('z{0}', layer.number)} are on ReLU's kink, "
                "where slopes of 0, ½ and 1 all count as right."
            )
    if precision != "float64":
        report.notes.append(f"Rounding in {precision} is allowed for.")
    if as_rows:
        report.notes.append("The formulas are written for samples as columns.")
    return report
