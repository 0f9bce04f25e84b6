"""The costs that texts use for one network. They differ by a factor on each of the two terms."""

from typing import NamedTuple

import numpy as np

from autograd_mini import no_grad
from autograd_mini.toolkit import Row, Truth, judge

from ..network import Network

COST_TOLERANCE = 1e-4  # costs often have a small number inside their logarithms


class Convention(NamedTuple):
    data_factor: float  # times the network's own data term
    l2_factor: float
    is_mean: bool  # over samples; only then can δ leave out 1/m
    formula: str


def conventions(net: Network, m: int) -> list[Convention]:
    """The network's own comes first. Of those that give the same numbers, one is kept."""
    n = net.sizes[-1]
    data_terms = {
        "mse": [
            (1, "mean((a−y)²)"),
            (0.5, "½mean((a−y)²)"),
            (n, "Σ(a−y)²/m"),
            (n / 2, "½Σ(a−y)²/m"),
        ],
        "bce": [(1, "ΣBCE/m"), (1 / n, "mean(BCE)")],
        "cross_entropy": [(1, "−Σ y·log(a)/m"), (1 / n, "−mean(y·log(a))")],
    }[net.loss]
    sums = [(m * c, text.removesuffix("/m")) for c, text in data_terms if text.endswith("/m")]
    penalties = [(1, " + (λ/2m)ΣW²"), (2, " + (λ/m)ΣW²"), (m, " + ½λΣW²"), (2 * m, " + λΣW²")]
    found: dict[tuple[float, float], Convention] = {}
    for k, (c, data) in enumerate(data_terms + sums):
        for d, penalty in penalties if net.l2 else [(1, "")]:
            found.setdefault((c, d), Convention(c, d, k < len(data_terms), f"J = {data}{penalty}"))
    return list(found.values())


def settled_by_cost(
    net: Network, X: np.ndarray, Y: np.ndarray, cost: float, floor: float, last_digit: float
) -> tuple[list[Convention], Row]:
    """The conventions that give this cost, and the verdict on it. `floor` is for its rounding."""
    with no_grad():
        data = net.forward_prepared(X, Y, None).cost.item()
    penalty = sum(np.sum(layer.W.data**2) for layer in net.layers) * net.l2 / (2 * X.shape[1])
    costs = {c: c.data_factor * data + c.l2_factor * penalty for c in conventions(net, X.shape[1])}
    own = next(iter(costs))
    size = abs(cost) if np.isfinite(cost) else 0
    for allowance in (floor * size, max(floor, COST_TOLERANCE) * size + 10 * last_digit + floor):
        if fitting := [c for c in costs if abs(costs[c] - cost) <= allowance]:
            break
    if own in fitting:  # an L2 term too small to tell is taken to be the network's own
        fitting = [c for c in fitting if c.l2_factor == 1]
    fitting.sort(key=lambda c: abs(costs[c] - cost))
    best = fitting[0] if fitting else own
    row = judge("J", np.array(cost), Truth(np.array(costs[best]), 0, granted=allowance))
    row.formula = best.formula.removeprefix("J = ")
    if not fitting and any(abs(c.data_factor * data - cost) <= allowance for c in costs):
        row.findings.append("it is the data term alone: the L2 term is missing")
    return fitting, row
