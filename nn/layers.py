"""One dense layer: Z = W A + b, then an activation."""

from collections.abc import Callable, Collection

import numpy as np

import autograd_mini as ag
from autograd_mini import Tensor
from autograd_mini.toolkit import Array

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": ag.sigmoid,
    "relu": ag.relu,
    "tanh": ag.tanh,
    "linear": lambda z: z.copy(),  # a node of its own, so that Z and A keep their names
    "softmax": lambda z: ag.softmax(z, 0),
}
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def numbered(letter: str, number: int) -> str:
    return letter + str(number).translate(_SUBSCRIPTS)


def require_one_of(choices: Collection[str], value: object, what: str) -> None:
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")


class Dense:
    """`W` is outputs × inputs and `b` is outputs × 1. Both become trainable Tensors."""

    def __init__(self, W: Array, b: Array, activation: str = "sigmoid") -> None:
        require_one_of(ACTIVATIONS, activation, "activation")
        self.was_given_flat_b = np.ndim(b) == 1  # nn.check then expects a flat ∂J/∂b
        if self.was_given_flat_b and not _is_trainable(b):
            b = np.reshape(b, (-1, 1))
        self.W, self.b, self.activation = _parameter(W), _parameter(b), activation
        if self.W.ndim != 2 or not self.W.size or self.b.shape != (len(self.W), 1):
            raise ValueError(
                f"W must be outputs × inputs and b outputs × 1, but they have shapes "
                f"{self.W.shape} and {self.b.shape}"
            )

    def __call__(self, a: Array) -> Tensor:
        return self.forward(a)[1]

    def forward(self, a: Array) -> tuple[Tensor, Tensor]:
        """Z and A."""
        z = ag.add_bias(self.W @ a, self.b)
        return z, ACTIVATIONS[self.activation](z)

    def __repr__(self) -> str:
        return f"Dense({self.W.shape[1]} -> {self.W.shape[0]}, {self.activation})"


def _is_trainable(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _parameter(value: Array) -> Tensor:
    return value if _is_trainable(value) else Tensor(value, requires_grad=True)
