"""Backpropagation by hand, in plain NumPy: the independent witness. It uses no op of the engine."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .network import Network


def sigmoid(Z: np.ndarray) -> np.ndarray:
    small = np.exp(-abs(Z))
    return np.where(Z >= 0, 1, small) / (1 + small)


def _softmax(Z: np.ndarray) -> np.ndarray:
    powers = np.exp(Z - Z.max(0))
    return powers / powers.sum(0)


ACTIVATE: dict[str, Any] = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "relu": lambda Z: np.maximum(Z, 0),
    "linear": lambda Z: Z,
    "softmax": _softmax,
}
SLOPE: dict[str, Any] = {  # of the activation A
    "sigmoid": lambda A: A * (1 - A),
    "tanh": lambda A: 1 - A**2,
    "relu": lambda A: (A > 0) * 1.0,
    "linear": np.ones_like,
    "softmax": lambda A: A * (1 - A),  # only the diagonal of its Jacobian
}


@dataclass
class Layer:
    """What the backward pass knows at one layer. It fills in the last fields as it goes."""

    number: int
    is_last: bool
    activation: str
    loss: str
    l2: float
    m: int
    W: np.ndarray
    b: np.ndarray
    A_in: np.ndarray
    Z_in: np.ndarray | None
    Z: np.ndarray
    A: np.ndarray
    Y: np.ndarray
    slope: np.ndarray  # σ'(Z)
    error: Any = None  # ∂J/∂A
    delta: Any = None  # ∂J/∂Z
    used_delta: Any = None  # δ as it enters ∂J/∂W and ∂J/∂b
    data_term: Any = None
    penalty: Any = None
    dW: Any = None


def forward(
    net: Network, X: Any, Y: Any, rounded: Callable[[Any], Any] = lambda x: x
) -> list[Layer]:
    """In float64, on prepared data. `rounded` can simulate a coarser precision."""
    A, Y = (np.array(array, float) for array in (X, Y))
    layers: list[Layer] = []
    for number, dense in enumerate(net.layers, 1):
        W, b = (rounded(np.array(p.data, float)) for p in (dense.W, dense.b))
        A_in, Z_in, kind = rounded(A), layers[-1].Z if layers else None, dense.activation
        Z = rounded(W @ A_in + b)
        A = rounded(ACTIVATE[kind](Z))
        facts = number, number == len(net.layers), kind, net.loss, net.l2, Y.shape[1]
        layers.append(Layer(*facts, W, b, A_in, Z_in, Z, A, Y, SLOPE[kind](A)))
    return layers


def backward(
    layers: list[Layer], step: Callable[[str, Layer, Any], Any] = lambda name, at, value: value
) -> Iterator[np.ndarray]:
    """Yield δ, ∂J/∂W and ∂J/∂b of each layer, last layer first.

    Every formula passes through `step`, which may put a mistake in its place.
    """
    error = None
    for at in map(replace, reversed(layers)):
        at.slope = step("slope", at, at.slope)
        at.error = _output_error(at) if at.is_last else error
        if at.is_last and at.loss != "mse":
            delta = (at.A - at.Y) / at.m
        elif at.activation == "softmax":
            delta = at.A * (at.error - (at.error * at.A).sum(0))
        else:
            delta = at.error * at.slope
        at.delta = step("delta", at, delta)
        yield at.delta
        at.used_delta = step("used_delta", at, at.delta)
        at.data_term = step("data_term", at, at.used_delta @ at.A_in.T)
        at.penalty = step("penalty", at, at.l2 / at.m * at.W)
        at.dW = step("dW", at, at.data_term + at.penalty)
        yield at.dW
        yield step("db", at, at.used_delta.sum(1, keepdims=True))
        if at.number > 1:
            error = step("passed_down", at, at.W.T @ at.delta)


@np.errstate(all="ignore")  # at a saturated output this is infinite, and δ does without it
def _output_error(at: Layer) -> np.ndarray:
    if at.loss == "mse":
        return 2 * (at.A - at.Y) / at.Y.size
    return ((at.A - at.Y) / (at.A * (1 - at.A)) if at.loss == "bce" else -at.Y / at.A) / at.m


class Gradients(NamedTuple):
    """A list of arrays each, first layer first."""

    deltas: list[np.ndarray]
    dW: list[np.ndarray]
    db: list[np.ndarray]


def closed_form(net: Network, X: Any, Y: Any) -> Gradients:
    """δ, ∂J/∂W and ∂J/∂b of every layer, from the hand-derived formulas, in float64."""
    found = list(backward(forward(net, *net.prepared(X, Y))))
    return Gradients(*(found[kind::3][::-1] for kind in range(3)))
