"""The few kinds of work that a program is lowered to, and the memory that they work on."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...ops.indexing import parts_of
from ...trace import Variable


@dataclass(eq=False, slots=True)
class Buffer:
    size: int
    dtype: np.dtype
    is_guarded: bool = False  # a NaN in it stops the program
    slot: int | None = None  # which of the arrays handed to the native code holds it
    start: int = 0  # where in that array, in bytes


class View(NamedTuple):
    """Entries of a buffer. The offset and the strides count entries."""

    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def new(cls, shape: tuple[int, ...], dtype: Any) -> "View":
        return cls(Buffer(math.prod(shape), np.dtype(dtype)), shape, dense_strides(shape))

    def is_whole(self) -> bool:
        """Whether this is all of the buffer, in the buffer's own order."""
        shape, strides = squeezed(self.shape), self.long_strides()
        return math.prod(shape) == self.buffer.size and strides == dense_strides(shape)

    def long_strides(self) -> tuple[int, ...]:
        return tuple([s for s, size in zip(self.strides, self.shape, strict=True) if size != 1])

    def broadcast(self, shape: tuple[int, ...]) -> "View":
        if shape == self.shape:
            return self
        own = [0 if size == 1 else s for s, size in zip(self.strides, self.shape, strict=True)]
        strides = ([0] * len(shape) + own)[len(own) :]
        return View(self.buffer, shape, tuple(strides), self.offset)

    def permuted(self, axes: Any) -> "View":
        shape, strides = (tuple(item[k] for k in axes) for item in (self.shape, self.strides))
        return View(self.buffer, shape, strides, self.offset)

    def like(self, function: Any) -> Any:
        """Let NumPy work out the strides, on memory that is never touched. None if it copies."""
        memory = np.empty(self.buffer.size, np.uint8)
        result = function(np.ndarray(self.shape, np.uint8, memory, self.offset, self.strides))
        offset = result.ctypes.data - memory.ctypes.data
        return (
            View(self.buffer, result.shape, result.strides, offset)
            if result.base is memory
            else None
        )

    def sliced(self, index: Any) -> "View":
        index = parts_of(index)
        return self.like(lambda array: array[index if ... in index else (*index, ...)])

    def place(self) -> tuple[Any, int]:
        """The slot of the array that holds the first entry, and its offset in bytes."""
        return self.buffer.slot, self.buffer.start + self.offset * self.buffer.dtype.itemsize


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([size for size in shape if size != 1])


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


@dataclass(eq=False, slots=True)
class Map:
    """target = op(*sources), entry by entry, computed in the dtype `work`."""

    op: str
    target: View
    sources: list[View]
    work: np.dtype
    lookup: Any = None  # for "take": a View, and the length and stride of the indexed axis


@dataclass(eq=False, slots=True)
class Sink:
    """Writes sources[0] to a part of a buffer ("set", "add", "add_at"), or reduces it there."""

    op: str
    target: View
    sources: list[View]
    lookup: Any = None  # for "add_at": the length and stride of the axis that sources[1] indexes


@dataclass(eq=False, slots=True)
class Product:
    """target = sources[0] @ sources[1], whose rows are contiguous."""

    target: View
    sources: list[View]


@dataclass(eq=False, slots=True)
class Call:
    """A step left to NumPy. `sources` follow the node's operands."""

    node: Variable
    targets: list[View]  # several, if it returns a tuple
    sources: list[View]


Task = Map | Sink | Product | Call


def reads(task: Task) -> list[View]:
    return [*task.sources, task.lookup[0]] if type(task) is Map and task.lookup else task.sources


def writes(task: Task) -> list[View]:
    return task.targets if isinstance(task, Call) else [task.target]
