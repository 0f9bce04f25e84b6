"""A program of tiny arrays as one kernel of single numbers, which then never leave registers."""

import itertools
import math
import operator

import numpy as np

from .loops import REDUCTIONS, work_of
from .schedule import Loop
from .tasks import Map, Product, Sink, Task, View

WORK_PER_KERNEL = 25  # as many instructions take as long as passing values to another kernel
MOST_WORK = 500


def is_worth_unrolling(tasks: list[Task], kernels: int) -> bool:
    work = 0
    for task in tasks:
        if isinstance(task, Product):
            work += 2 * math.prod(task.target.shape) * task.sources[0].shape[-1]
        elif isinstance(task, Map) and not task.table:
            work += math.prod(task.target.shape) * work_of(task.op)
        elif isinstance(task, Sink) and len(task.sources) == 1 and not task.is_guarded:
            work += math.prod(task.target.shape)
        else:
            return False
    return work <= min(WORK_PER_KERNEL * (kernels - 1), MOST_WORK)


def unrolled(tasks: list[Task], outputs: list[View], guards: list[View]) -> Loop:
    loop, values = Loop(()), dict[View, View]()  # for each entry, the number that is now in it

    def entries(view: View) -> list[View]:
        indices = itertools.product(*map(range, view.shape))
        offsets = (view.offset + sum(map(operator.mul, index, view.strides)) for index in indices)
        return [View(view.buffer, (), (), offset) for offset in offsets]

    def read(view: View) -> list[View]:
        return [values.get(entry, entry) for entry in entries(view)]

    def compute(op: str, like: View, *args: View, work: np.dtype | None = None) -> View:
        loop.tasks.append(
            Map(op, View.new((), like.dtype), list(args), like.dtype if work is None else work)
        )
        return loop.tasks[-1].target

    for task in tasks:
        if isinstance(task, Product):
            a, b = task.sources
            for k in range(a.shape[-1]):
                factors = a.sliced(..., k, None), b.sliced(..., k, None, slice(None))
                columns = (read(factor.broadcast(task.target.shape)) for factor in factors)
                for entry, *args in zip(entries(task.target), *columns, strict=True):
                    term = compute("multiply", entry, *args)
                    values[entry] = compute("add", entry, values[entry], term) if k else term
        elif isinstance(task, Map | Sink):
            for entry, *args in zip(entries(task.target), *map(read, task.sources), strict=True):
                if isinstance(task, Map):
                    values[entry] = compute(task.op, entry, *args, work=task.work)
                elif task.op == "store" or entry not in values:
                    values[entry] = compute("copy", entry, *args)
                else:
                    op = REDUCTIONS["sum" if task.op == "increment" else task.op][0]
                    values[entry] = compute(op, entry, values[entry], *args)
    for view in guards:
        for value in read(view):
            compute("copy", value, value).buffer.is_guarded = True
    for view in outputs:
        loop.tasks += [Sink("store", entry, [values[entry]]) for entry in entries(view)]
    return loop
