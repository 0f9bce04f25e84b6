"""Several arrays as one vector, so that a step or a tie can span them."""

from collections.abc import Sequence

import numpy as np

from ..core.op import Array
from .verdict import Truth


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

    def truths(self, *fields: Array) -> list[Truth]:
        """A Truth for each array, from vectors for its fields."""
        vectors = [np.broadcast_to(field, self.owners.shape) for field in fields]
        return list(map(Truth, *map(self.split, vectors)))
