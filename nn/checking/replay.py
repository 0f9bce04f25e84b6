"""The closed form again, cut into named steps, so that a mistake can take the place of any one."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from .. import closed_form
from ..network import Network

SLOPE = closed_form.SLOPE | {"softmax": closed_form.SLOPE["sigmoid"]}  # its Jacobian's diagonal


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
    Z_in: np.ndarray
    Z: np.ndarray
    A: np.ndarray
    Y: np.ndarray
    slope: np.ndarray  # σ'(Z)
    error: np.ndarray = field(init=False)  # ∂J/∂A
    delta: np.ndarray = field(init=False)  # ∂J/∂Z
    used_delta: np.ndarray = field(init=False)  # δ as it enters ∂J/∂W and ∂J/∂b
    data_term: np.ndarray = field(init=False)
    dW: np.ndarray = field(init=False)


Rounding = Callable[[np.ndarray], np.ndarray]
Step = Callable[[str, Layer, np.ndarray], np.ndarray]  # from a step's name and value to a new value


def forward(net: Network, X: np.ndarray, Y: np.ndarray, rounded: Rounding) -> list[Layer]:
    """In float64, on prepared data. `rounded` can simulate a coarser precision."""
    Z, A, Y = (np.array(array, float) for array in (X, X, Y))
    layers = []
    for number, dense in enumerate(net.layers, 1):
        W, b = (np.array(p.data, float) for p in (dense.W, dense.b))
        A_in, Z_in, kind = rounded(A) if number == 1 else A, Z, dense.activation
        Z = rounded(rounded(W) @ A_in + rounded(b))
        A = rounded(closed_form.ACTIVATE[kind](Z))
        facts = number, number == len(net.layers), kind, net.loss, net.l2, Y.shape[1]
        layers.append(Layer(*facts, W, b, A_in, Z_in, Z, A, Y, SLOPE[kind](A)))
    return layers


def backward(
    layers: list[Layer], step: Step, data_factor: float = 1, l2_factor: float = 1
) -> Iterator[np.ndarray]:
    """Yield δ, ∂J/∂W and ∂J/∂b of each layer, last layer first. The factors are a Convention's."""
    error = data_factor * _output_error(layers[-1])
    for layer in map(copy, reversed(layers)):
        layer.l2 *= l2_factor
        layer.slope, layer.error = step("slope", layer, layer.slope), error
        if layer.is_last and (layer.loss != "mse" or layer.activation == "softmax"):
            delta = closed_form.output_delta(layer.loss, layer.activation, layer.A, layer.Y)
            layer.delta = step("delta", layer, data_factor * delta)
        else:
            layer.delta = step("delta", layer, error * layer.slope)
        yield layer.delta
        layer.used_delta = step("used_delta", layer, layer.delta)
        layer.data_term = step("data_term", layer, layer.used_delta @ layer.A_in.T)
        penalty = step("penalty", layer, layer.l2 / layer.m * layer.W)
        layer.dW = step("dW", layer, layer.data_term + penalty)
        yield layer.dW
        yield step("db", layer, layer.used_delta.sum(1, keepdims=True))
        if layer.number > 1:
            error = step("passed_down", layer, layer.W.T @ layer.delta)


def _output_error(layer: Layer) -> np.ndarray:
    """∂J/∂A. At a saturated output it is infinite, and δ does without it."""
    A, Y = layer.A, layer.Y
    if layer.loss == "mse":
        return 2 * (A - Y) / Y.size
    return ((A - Y) / (A * (1 - A)) if layer.loss == "bce" else -Y / A) / layer.m
