"""Update rules. Each takes a gradient and its own state, and gives a step and the new state."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MOMENTUM = 0.9
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


class Optimizer(NamedTuple):
    default_rate: float
    start: Callable[[np.ndarray], tuple]
    step: Callable[..., tuple[np.ndarray, tuple]]


def _momentum(lr: float, g: np.ndarray, velocity: np.ndarray) -> tuple[np.ndarray, tuple]:
    velocity = MOMENTUM * velocity + g
    return lr * velocity, (velocity,)


def _adam(
    lr: float,
    g: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    bias_1: np.ndarray,
    bias_2: np.ndarray,
) -> tuple[np.ndarray, tuple]:
    """The bias corrections, 1 − βᵗ, are running averages of 1: that stays accurate in float32."""
    mean, bias_1 = BETA_1 * mean + (1 - BETA_1) * g, BETA_1 * bias_1 + (1 - BETA_1)
    square, bias_2 = BETA_2 * square + (1 - BETA_2) * g * g, BETA_2 * bias_2 + (1 - BETA_2)
    step = lr / bias_1 * mean / (np.sqrt(square * (1 / bias_2)) + EPSILON)
    return step, (mean, square, bias_1, bias_2)


OPTIMIZERS = {
    "sgd": Optimizer(0.3, lambda p: (), lambda lr, g: (lr * g, ())),
    "momentum": Optimizer(0.03, lambda p: (np.zeros_like(p),), _momentum),
    "adam": Optimizer(
        0.01, lambda p: (*np.zeros((2, *p.shape), p.dtype), *np.zeros(2, p.dtype)), _adam
    ),
}
