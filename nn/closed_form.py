"""Backpropagation by hand, as a textbook prints it. It uses no op of the engine, and so checks it.

Zₗ = Wₗ Aₗ₋₁ + bₗ                    Aₗ = σ(Zₗ), with A₀ = X
δₗ = Wₗ₊₁ᵀ δₗ₊₁ ⊙ σ′(Zₗ)             δₗ is ∂J/∂Zₗ, so it includes the cost's 1/m
∂J/∂Wₗ = δₗ Aₗ₋₁ᵀ + (λ/m) Wₗ         ∂J/∂bₗ = δₗ summed over the m samples, which are columns
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .network import Network


def sigmoid(Z: np.ndarray) -> np.ndarray:
    small = np.exp(-abs(Z))  # 1 / (1 + exp(−Z)) would overflow
    return np.where(Z >= 0, 1, small) / (1 + small)


def softmax(Z: np.ndarray) -> np.ndarray:
    powers = np.exp(Z - Z.max(0))
    return powers / powers.sum(0)


ACTIVATE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "relu": lambda Z: np.maximum(Z, 0),
    "linear": lambda Z: Z,
    "softmax": softmax,
}
SLOPE: dict[str, Callable[[np.ndarray], np.ndarray]] = {  # σ′(Z), in terms of A = σ(Z)
    "sigmoid": lambda A: A * (1 - A),
    "tanh": lambda A: 1 - A**2,
    "relu": lambda A: (A > 0) * 1.0,
    "linear": np.ones_like,
}


class Gradients(NamedTuple):
    """A list of arrays each, first layer first."""

    deltas: list[np.ndarray]
    dW: list[np.ndarray]
    db: list[np.ndarray]


def closed_form(net: Network, X: ArrayLike, Y: ArrayLike) -> Gradients:
    """δ, ∂J/∂W and ∂J/∂b of every layer, from the hand-derived formulas, in float64."""
    X, Y = (np.array(array, float) for array in net.prepared(X, Y))
    layers = range(1, len(net.layers) + 1)
    W = {k: np.array(net.layers[k - 1].W.data, float) for k in layers}
    b = {k: np.array(net.layers[k - 1].b.data, float) for k in layers}
    activation = {k: net.layers[k - 1].activation for k in layers}
    L, m = layers[-1], X.shape[1]

    A = {0: X}
    for k in layers:
        A[k] = ACTIVATE[activation[k]](W[k] @ A[k - 1] + b[k])

    delta = {L: output_delta(net.loss, activation[L], A[L], Y)}
    for k in reversed(layers[:-1]):
        delta[k] = W[k + 1].T @ delta[k + 1] * SLOPE[activation[k]](A[k])

    dW = [delta[k] @ A[k - 1].T + net.l2 / m * W[k] for k in layers]
    db = [delta[k].sum(1, keepdims=True) for k in layers]
    return Gradients([delta[k] for k in layers], dW, db)


def output_delta(loss: str, activation: str, A: np.ndarray, Y: np.ndarray) -> np.ndarray:
    if loss != "mse":  # the slope of sigmoid or softmax cancels against that of the logarithm
        return (A - Y) / Y.shape[1]
    error = 2 * (A - Y) / Y.size
    if activation == "softmax":  # each of its outputs depends on all its inputs
        return A * (error - (error * A).sum(0))
    return error * SLOPE[activation](A)
