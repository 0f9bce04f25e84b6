"""A shift and a scale for each feature, fitted once on the training rows."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from autograd_mini import Tensor

from ..layers import require_one_of

Values = TypeVar("Values", np.ndarray, Tensor)


class Scaling(NamedTuple):
    """Maps `low` to 0 and `low + span` to 1. Both fields are features × 1."""

    low: np.ndarray
    span: np.ndarray

    @classmethod
    def fit(cls, X: ArrayLike, kind: str = "range") -> "Scaling":
        """Scale to the "range" from 0 to 1, or to the "standard" mean 0 and variance 1."""
        require_one_of(("range", "standard"), kind, "the kind of scaling")
        X = np.asarray(X, float)
        if X.ndim != 2 or not X.size or not np.isfinite(X).all():
            raise ValueError(
                f"scaling needs finite values, as features × samples; got shape {X.shape}"
            )
        low, span = X.min(1, keepdims=True), np.ptp(X, 1, keepdims=True)
        if kind == "standard":  # by way of the range, where squares cannot overflow
            unit = (X - low) / np.where(span > 0, span, 1)
            low, span = low + span * unit.mean(1)[:, None], span * unit.std(1)[:, None]
        return cls(low, np.where(span > 0, span, 1))  # a constant feature becomes 0

    def apply(self, X: Values) -> Values:
        return (X - self.low) / self.span

    def undo(self, X: Values) -> Values:
        return X * self.span + self.low
