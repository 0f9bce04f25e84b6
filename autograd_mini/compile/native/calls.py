"""A step without a native form, run by NumPy on the program's own memory."""

import numpy as np

from ...arrays.tree import tree_map
from ...trace import Variable
from .tasks import Call


class NumPyCall:
    def __init__(self, call: Call) -> None:
        self.node = call.node
        self.layouts = [
            (v.shape, v.dtype, *v.address(), tuple(s * v.dtype.itemsize for s in v.strides))
            for v in (*call.sources, *call.targets)
        ]

    @np.errstate(all="ignore")
    def __call__(self, arrays: list[np.ndarray]) -> bool:
        views = [
            np.ndarray(shape, dtype, arrays[slot], start, strides)
            for shape, dtype, slot, start, strides in self.layouts
        ]
        node, count, remaining = self.node, len(self.node.operands), iter(views)

        def value_of(item: object) -> object:
            if not isinstance(item, Variable):
                return item
            value = next(remaining)
            return value.item() if item.is_number else value if item.shape else value[()]

        args, options = tree_map(value_of, (node.args, node.options))
        try:
            results = node.function(*args, **options)
            results = results if node.shape is None else [results]
            for target, result in zip(views[count:], map(np.asarray, results), strict=True):
                if (result.shape, result.dtype) != (target.shape, target.dtype):
                    return False
                target[...] = result
        except Exception:  # the original function then runs, and raises its own error
            return False
        return True
