"""Min-max scaling, fitted once on the training rows."""

from typing import Any, NamedTuple

import numpy as np


class Scaling(NamedTuple):
    """Maps each feature's training range to [0, 1]. Both fields are features × 1."""

    low: np.ndarray
    span: np.ndarray

    @classmethod
    def fit(cls, X: Any) -> "Scaling":
        X = np.asarray(X, float)
        if X.ndim != 2 or not X.size or not np.isfinite(X).all():
            raise ValueError(
                f"scaling needs finite values, as features × samples; got shape {X.shape}"
            )
        low, span = X.min(1, keepdims=True), np.ptp(X, 1, keepdims=True)
        return cls(low, np.where(span > 0, span, 1))  # a constant feature becomes 0

    def apply(self, X: Any) -> Any:
        return (X - self.low) / self.span

    def undo(self, X: Any) -> Any:
        return X * self.span + self.low
