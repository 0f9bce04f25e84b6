"""An array that is filled piece by piece, as by a convolution written with loops."""

import numpy as np

from .tape import Value


class Patchwork:
    """Notes where each entry came from, so that a write or a read costs only its own size.

    The pieces may be Tensors. What is read is then a Tensor too, and sends its gradient to them.
    """

    def __init__(self, array: Value) -> None:
        self.pieces = [np.ravel(array)]
        self.piece = np.zeros(np.shape(array), int)
        self.position = np.arange(np.size(array)).reshape(np.shape(array))

    def __setitem__(self, index: Value, new: Value) -> None:
        self.piece[index] = len(self.pieces)
        self.position[index] = np.arange(np.size(new)).reshape(np.shape(new))
        self.pieces.append(np.ravel(new))

    def __getitem__(self, index: Value) -> Value:
        numbers, which = np.unique(self.piece[index], return_inverse=True)
        pieces = [self.pieces[number] for number in numbers] or self.pieces[:1]
        starts = np.cumsum([0, *map(np.size, pieces)])
        joined = np.concatenate(pieces) if len(pieces) > 1 else pieces[0]
        return joined[starts[which] + self.position[index]]
