"""One run of a kernel. Addresses and large sizes are its arguments, so that kernels are shared."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from .ir import Code, Integer
from .tasks import Shape, View

LARGEST_BUILT_IN = 64  # larger sizes and strides are read at run time
LEAST_SHARED_WORK = 80_000  # vector instructions; less does not repay waking another thread
MOST_PARTS = 64


class Kernel(Protocol):
    """Equal kernels write equal code."""

    def __hash__(self) -> int: ...
    def write(self, code: Code) -> None: ...


class Grid(NamedTuple):
    """What a kernel's code knows of its loops. A string stands for a number read at run time."""

    sizes: tuple[Integer, ...]
    strides: tuple[tuple[Integer, ...], ...]  # for each address, along each axis

    def read(self, code: Code) -> tuple[list[str], list[Integer], list[list[Integer]]]:
        """Load the arguments. Returns the addresses, the sizes and the strides."""
        pointers = [code.pointer() for _ in self.strides]
        numbers = dict.fromkeys(itertools.chain(self.sizes, *self.strides))
        values = {n: code.word() if isinstance(n, str) else n for n in numbers}
        sizes, *strides = ([values[n] for n in row] for row in (self.sizes, *self.strides))
        return pointers, sizes, strides


class Space(NamedTuple):
    """Nested loops, and how they are cut into parts that threads can run side by side.

    The cuts depend on the work alone, so results do not depend on the number of threads.
    """

    sizes: Shape
    places: list[View]  # where each address starts
    strides: Sequence[Shape]
    cuts: dict[int, int]  # for each axis that is cut, the length of a part
    spacing: int = 0  # if not 0, each part has a result of its own, this far after the one before

    def grid(self) -> Grid:
        names = {stride: f"stride{k}" for k, stride in enumerate(self._large_strides())}
        return Grid(
            tuple([f"size{k}" if self._varies(k) else n for k, n in enumerate(self.sizes)]),
            tuple([tuple([names.get(stride, stride) for stride in row]) for row in self.strides]),
        )

    def arguments(self) -> list[list[int]]:
        """For each part, the words that `Grid.read` expects."""
        parts: list[list[int]] = []
        large_strides = self._large_strides()
        for starts in itertools.product(
            *(range(0, self.sizes[k], n) for k, n in self.cuts.items())
        ):
            sizes, shifts = list(self.sizes), [0] * len(self.places)
            shifts[-1] = len(parts) * self.spacing
            for (axis, cut), start in zip(self.cuts.items(), starts, strict=True):
                sizes[axis] = min(cut, sizes[axis] - start)
                shifts = [
                    s + start * row[axis] for s, row in zip(shifts, self.strides, strict=True)
                ]
            addresses = itertools.chain(*map(View.address, self.places, shifts))
            sizes = [size for axis, size in enumerate(sizes) if self._varies(axis)]
            parts.append([*addresses, *sizes, *large_strides])
        return parts

    def _varies(self, axis: int) -> bool:
        return self.sizes[axis] > LARGEST_BUILT_IN or axis in self.cuts

    def _large_strides(self) -> list[int]:
        strides = dict.fromkeys(itertools.chain(*self.strides))
        return [stride for stride in strides if abs(stride) > LARGEST_BUILT_IN]


class Listed(NamedTuple):
    """The arguments of a kernel that has no Grid: its addresses, and then other words."""

    sizes: Shape  # their product measures the work
    places: list[View]
    words: list[int]
    owner: object = None  # of the memory that the words point to

    def arguments(self) -> list[list[int]]:
        return [[*itertools.chain(*map(View.address, self.places)), *self.words]]


class Launch(NamedTuple):
    kernel: Kernel
    space: Space | Listed


def parts_for(work: float) -> int:
    """How many parts to aim at: a power of two, to share out evenly."""
    if work < LEAST_SHARED_WORK:
        return 1
    return min(2 ** int(work / LEAST_SHARED_WORK).bit_length() * 2, MOST_PARTS)


def cut(size: int, parts: int, unit: int) -> int:
    """The multiple of `unit` that cuts `size` into at most `parts` parts."""
    return -(-size // (parts * unit)) * unit
