"""Knows which step each of the program's arrays and numbers came from.

The program keeps its real values, which are told apart by identity. Arrays that share memory
have one owner: a write through a view is a write to the owner, and other views are read anew.
"""

import functools
import operator
from dataclasses import dataclass, field

import numpy as np

from ...source import Site
from .tape import Step, Value

LARGE = 1 << 20  # entries. A larger array is copied only when the program is about to change it
NUMBERS = (float, np.floating)
WHOLE_NUMBERS = (int, np.integer, np.bool_)


def is_array(item: object) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind in "fiub"


def holds_arrays(item: object) -> bool:
    """Whether it is an array of objects that serves as a list, such as of each layer's weights."""
    is_list = type(item) is np.ndarray and item.dtype.hasobject and item.ndim == 1 and item.size
    return bool(is_list) and is_array(item[0])  # type: ignore[index]


def is_table(item: object) -> bool:
    """Whether it is a pandas Series or DataFrame."""
    return _family(type(item)) == "table"  # type: ignore[arg-type]


def is_numeric(item: object) -> bool:
    family = _family(type(item))  # type: ignore[arg-type]
    return is_array(item) if family == "array" else family is not None


@functools.lru_cache(maxsize=256)  # it is asked of every value that a program touches
def _family(kind: type) -> str | None:
    if issubclass(kind, np.ndarray):
        return "array"
    return "number" if issubclass(kind, NUMBERS) else "table" if hasattr(kind, "iloc") else None


@dataclass(eq=False)
class Memory:
    owner: np.ndarray
    version: Step  # of the owner
    borrowers: list[Step] = field(default_factory=list)  # their snapshots are no copies


class Tracker:
    def __init__(self) -> None:
        self.tape: list[Step] = []
        self.count = self.bytes = 0
        self.opaque_inputs: list[Step] = []  # of the last call that could not be seen into
        # By id. Each entry holds its object, so that the id is not used again.
        self.known: dict[int, tuple[object, Step, Step | None]] = {}
        self.memories: dict[int, Memory] = {}

    def forget(self) -> None:
        """Start afresh. What exists by now will count as input."""
        self.tape, self.known, self.memories, self.bytes = [], {}, {}, 0

    def note(self, step: Step, value: Value) -> Step:
        """Put `step` on the tape, with the value that it gave."""
        self.count += 1
        shape = getattr(value, "shape", ()) if is_numeric(value) else ()
        step.number, step.shape, step.snapshot = self.count, shape, value
        if shape and not (is_array(value) and step.size > LARGE):
            step.snapshot = value.copy()
        if shape and (step.size <= LARGE or getattr(value, "base", None) is None):
            self.bytes += getattr(value, "nbytes", 8 * step.size) * (1 + (step.size <= LARGE))
        for parent in step.parents:
            parent.users.append(step)
        self.tape.append(step)
        return step

    def add(self, step: Step, item: Value) -> Step:
        return self.bind(item, self.note(step, item))

    def bind(self, item: object, step: Step) -> Step:
        """From now on, `item` is the result of `step`."""
        version = None
        if isinstance(item, np.ndarray):
            memory = self.memories.setdefault(id(_base(item)), Memory(item, step))
            if memory.owner is item:
                memory.version = step
            if step.snapshot is item:
                memory.borrowers.append(step)
            version = memory.version
        self.known[id(item)] = item, step, version
        return step

    def step_of(self, item: Value, site: Site | None = None, verify: bool = True) -> Step:
        """The step that gave `item` its present value; an input if there was none."""
        _, step, version = self.known.get(id(item), (None, None, None))
        if not isinstance(item, np.ndarray):
            if step and is_table(item) and verify and not item.equals(step.snapshot):
                return self._unseen(item, step, site)
            return step or self.add(Step(None, "input"), item)
        memory = self.memories.get(id(base := _base(item)))
        if memory is None and base is not item and _is_dense(base):
            self.step_of(base, site)
            memory = self.memories[id(base)]
        if step is None or memory is None or version is not memory.version:
            index = memory and _index_in(memory.owner, item)
            if not memory or not index:
                return self.add(Step(None, "input"), item)
            read = Step(
                site, "getitem", operator.getitem, (memory.version, index), [memory.version]
            )
            read.name = step.name if step else ""
            return self.add(read, item)
        if item.shape != step.shape and item.size == step.size:  # by `a.resize` or `a.shape = …`
            step = self.add(Step(site, "reshape", np.reshape, (step, item.shape), [step]), item)
        if verify and item.size <= LARGE:
            self.bytes += item.nbytes if step.snapshot is None else 0
            return step if _same(step.value, item) else self._unseen(item, step, site)
        return step

    def is_stale(self, array: Value) -> bool:
        """Whether it is a large view whose owner has changed. To read it anew would be costly."""
        _, step, version = self.known.get(id(array), (None, None, None))
        is_large = step is not None and step.size > 1000 and is_array(array)
        return is_large and version is not self.memories[id(_base(array))].version

    def _unseen(self, item: Value, old: Step, site: Site | None) -> Step:
        return self.add(Step(site, "unseen write", parents=[old, *self.opaque_inputs]), item)

    def refer(self, item: Value, parents: list[Step], site: Site, depth: int = 0) -> Value:
        """`item` with a Step in the place of each value, all of which are added to `parents`."""
        if is_numeric(item) or (id(item) in self.known and type(item) is not int):
            parents.append(self.step_of(item, site))
            return parents[-1]
        if isinstance(item, (list, tuple)) and depth < 5:
            members = [self.refer(member, parents, site, depth + 1) for member in item]
            return members if isinstance(item, list) else tuple(members)
        if type(item) is dict and depth < 2:
            return {key: self.refer(item[key], parents, site, depth + 1) for key in item}
        return item

    def protect(self, array: Value) -> None:
        """Copy the snapshots that a write to `array` would change."""
        if is_array(array) and (memory := self.memories.get(id(_base(array)))):
            while memory.borrowers:
                step = memory.borrowers.pop()
                step.snapshot = step.snapshot.copy()

    def wrote(self, array: Value, step: Step) -> None:
        """`array` was changed in place, and now holds the result of `step`."""
        memory = self.memories.get(id(_base(array))) if is_array(array) else None
        is_alias = id(array) in self.known and self.known[id(array)][1].kind == "copy"
        if memory and is_alias and is_same_view(memory.owner, array):  # see ScopeRecorder.result
            self.bind(memory.owner, step)
            self.bind(array, step)
        elif memory and memory.owner is not array and (index := _index_in(memory.owner, array)):
            whole = self.note_write(step.site, memory.version, index, step, [step])
            self.bind(memory.owner, whole)
            self.known[id(array)] = array, step, None  # out of date, so read through the owner
        else:
            self.bind(array, step)

    def note_write(
        self, site: Site | None, old: Step, index: Value, new: Value, parents: list[Step]
    ) -> Step:
        step = self.note(
            Step(site, "setitem", operator.setitem, (old, index, new), [old, *parents]), None
        )
        step.shape, step.name = old.shape, old.name
        return step


def is_same_view(a: np.ndarray, b: Value) -> bool:
    return is_array(b) and a.__array_interface__ == b.__array_interface__


def _base(array: np.ndarray) -> np.ndarray:
    base: object = array
    while (base := getattr(base, "base", None)) is not None:  # as_strided puts an object between
        array = base if isinstance(base, np.ndarray) else array
    return array


def _is_dense(array: np.ndarray) -> bool:
    return is_array(array) and (array.flags.c_contiguous or array.flags.f_contiguous)


def _same(snapshot: Value, array: np.ndarray) -> bool:
    if snapshot.shape != array.shape:
        return False
    # Bytes are the quicker for a small array, and they also find NaN equal to NaN.
    is_equal = array.size > 1000 and (snapshot == array).all()
    return is_equal or snapshot.tobytes() == array.tobytes()


def _index_in(owner: np.ndarray, view: np.ndarray) -> tuple[Value, ...] | None:
    """The index for which `owner[index]` has the entries of `view`, if there is one."""
    if view.dtype != owner.dtype or not owner.ndim or min(owner.strides) <= 0 or not view.size:
        return None
    axes = list(zip(owner.strides, owner.shape, strict=True))
    start = view.ctypes.data - owner.ctypes.data
    lengths, block = dict(zip(view.strides, view.shape, strict=True)), []
    for stride, length in axes:
        first = start // stride % length
        block.append(slice(first, first + lengths[stride]) if stride in lengths else first)
    if is_same_view(view, owner[tuple(block)]):
        return tuple(block)
    offsets = np.full(view.shape, start)
    grids: Value = np.indices(view.shape, sparse=True)
    for grid, stride in zip(grids, view.strides, strict=True):
        offsets += grid * stride
    index = tuple(offsets // stride % length for stride, length in axes)
    found = sum(part * stride for part, stride in zip(index, owner.strides, strict=True))
    return index if np.array_equal(found, offsets) else None
