"""The few kinds of work that a program is lowered to, and the memory that they work on."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from ...trace import Variable

Shape = tuple[int, ...]
BasicPart = int | slice | EllipsisType | None


@dataclass(eq=False, slots=True)
class Buffer:
    size: int
    dtype: np.dtype
    is_guarded: bool = False  # a NaN in it stops the program
    slot: int = -1  # which of the arrays handed to the native code holds it, once that is settled
    start: int = 0  # where in that array, in bytes


class View(NamedTuple):
    """Entries of a buffer. The offset and the strides count entries."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def new(cls, shape: Shape, dtype: np.dtype) -> View:
        return cls(Buffer(math.prod(shape), dtype), shape, dense_strides(shape))

    @property
    def dtype(self) -> np.dtype:
        return self.buffer.dtype

    def is_whole(self) -> bool:
        """Whether this is all of the buffer, in the buffer's own order."""
        return math.prod(self.shape) == self.buffer.size and self.is_dense()

    def is_dense(self) -> bool:
        return self.long_strides() == dense_strides(squeezed(self.shape))

    def long_strides(self) -> Shape:
        """The strides of the axes whose length is not 1."""
        return tuple([s for s, size in zip(self.strides, self.shape, strict=True) if size != 1])

    def broadcast(self, shape: Shape) -> View:
        if shape == self.shape:
            return self
        own = [0 if size == 1 else s for s, size in zip(self.strides, self.shape, strict=True)]
        strides = ([0] * len(shape) + own)[len(own) :]
        return View(self.buffer, shape, tuple(strides), self.offset)

    def permuted(self, axes: Sequence[int]) -> View:
        shape, strides = (tuple(item[k] for k in axes) for item in (self.shape, self.strides))
        return View(self.buffer, shape, strides, self.offset)

    def like(self, function: Callable[[np.ndarray], np.ndarray]) -> View | None:
        """Let NumPy work out the strides, on memory that is never touched. None if it copies."""
        memory = np.empty(self.buffer.size, np.uint8)
        result = function(np.ndarray(self.shape, np.uint8, memory, self.offset, self.strides))
        if result.base is not memory:
            return None
        offset = result.ctypes.data - memory.ctypes.data
        return View(self.buffer, result.shape, result.strides, offset)

    def through(self, function: Callable[[np.ndarray], np.ndarray]) -> View:
        """`like`, for a function that always gives a view."""
        view = self.like(function)
        assert view, "the function must never copy"
        return view

    def sliced(self, *index: BasicPart) -> View:
        return self.through(lambda array: array[index if ... in index else (*index, ...)])

    def address(self, shift: int = 0) -> tuple[int, int]:
        """The slot of the array that holds the first entry, and its offset in bytes."""
        return self.buffer.slot, self.buffer.start + (self.offset + shift) * self.dtype.itemsize


def squeezed(shape: Shape) -> Shape:
    return tuple([size for size in shape if size != 1])


def dense_strides(shape: Shape) -> Shape:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


@dataclass(eq=False, slots=True)
class Map:
    """target = op(*sources), entry by entry, computed in the dtype `work`."""

    op: str
    target: View
    sources: list[View]
    work: np.dtype
    table: View | None = None  # for "take", whose one source holds offsets from these entries


@dataclass(eq=False, slots=True)
class Sink:
    """Puts sources[0] into a part of a buffer.

    "store" and "increment" do so at the offsets in sources[1], if it is there. "sum", "max" and
    "min" reduce along strides of 0. "running_sum" gets each stage of summing into sources[1].
    """

    op: str
    target: View
    sources: list[View]
    is_guarded: bool = False  # a NaN in what it writes stops the program
    is_copy: bool = False  # the first write of an update, which gives it all of another buffer


@dataclass(eq=False, slots=True)
class Product:
    """target = sources[0] @ sources[1]."""

    target: View
    sources: list[View]


@dataclass(eq=False, slots=True)
class Call:
    """A step left to NumPy. `sources` follow the node's operands."""

    node: Variable
    targets: list[View]  # several, if it returns a tuple
    sources: list[View]
    is_borrowed: bool = False  # then native code calls the ufunc's loop, without Python


Task = Map | Sink | Product | Call


def reads(task: Task) -> list[View]:
    return [*task.sources, task.table] if isinstance(task, Map) and task.table else task.sources


def writes(task: Task) -> list[View]:
    return task.targets if isinstance(task, Call) else [task.target]
