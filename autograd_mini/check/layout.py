"""Several arrays as one vector, so that a step or a tie can span them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .precision import EPSILONS, NOISE_MARGIN, largest_finite
from .verdict import NEGLIGIBLE, Truth


class Layout:
    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.shapes, sizes = [array.shape for array in arrays], [array.size for array in arrays]
        self.slices = [slice(end - n, end) for n, end in zip(sizes, np.cumsum(sizes), strict=True)]
        self.owners = np.repeat(np.arange(len(arrays)), sizes)  # for each entry, its array

    def join(self, arrays: Sequence[np.ndarray | None]) -> np.ndarray:
        """None counts as zeros, and an array of the wrong shape as NaN."""
        vector = np.zeros(len(self.owners))
        for part, array in zip(self.split(vector), arrays, strict=True):
            if array is not None:
                part[...] = array if np.shape(array) == part.shape else np.nan
        return vector

    def split(self, vector: np.ndarray) -> list[np.ndarray]:
        return [vector[s].reshape(shape) for s, shape in zip(self.slices, self.shapes, strict=True)]

    def largest(self, vector: np.ndarray) -> np.ndarray:
        """For each entry, the largest finite one of its array."""
        sizes = np.where(np.isfinite(vector), abs(vector), 0)
        return np.array([sizes[s].max(initial=0) for s in self.slices])[self.owners]

    def truths(self, whole: Truth, precision: str) -> list[Truth]:
        """A Truth for each array, from one for the vector.

        A gradient may be zero as its terms cancel, as for a bias before batch norm. Its rounding is
        then measured against the other gradients.
        """
        overall = largest_finite(whole.value)
        is_zero = self.largest(whole.value) <= np.minimum(NEGLIGIBLE, self.largest(whole.allowance))
        is_zero &= self.largest(whole.allowance) <= 1e-3 * overall
        cancelled = is_zero * (whole.allowance + NOISE_MARGIN * EPSILONS[precision] * overall)
        whole = replace(
            whole, allowance=whole.allowance * ~is_zero, granted=whole.granted + cancelled
        )
        return list(map(Truth, *map(self.split, vars(whole).values())))
