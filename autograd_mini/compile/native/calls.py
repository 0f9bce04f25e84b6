"""A step without a native form, run by NumPy on the program's own memory."""

import numpy as np

from ...arrays.tree import tree_map
from ...trace import Variable
from .tasks import Call


class NumPyCall:
    def __init__(self, call: Call) -> None:
        self.node = node = call.node
        self.layouts = [
            (v.shape, v.dtype, *v.address(), tuple(s * v.dtype.itemsize for s in v.strides))
            for v in (*call.sources, *call.targets)
        ]
        # Most calls take arrays and nothing else, and need no search through their arguments.
        self.is_plain = not node.options and all(type(a) is Variable and a.shape for a in node.args)
        self.writes_target = type(node.function) is np.ufunc and not node.options and node.shape

    @np.errstate(all="ignore")
    def __call__(self, arrays: list[np.ndarray]) -> bool:
        views = [
            np.ndarray(shape, dtype, arrays[slot], start, strides)
            for shape, dtype, slot, start, strides in self.layouts
        ]
        node, count = self.node, len(self.node.operands)
        args, options = (views[:count], {}) if self.is_plain else self._arguments(views)
        try:
            if self.writes_target:
                node.function(*args, out=views[count])
                return True
            results = node.function(*args, **options)
            results = results if node.shape is None else [results]
            for target, result in zip(views[count:], map(np.asarray, results), strict=True):
                if (result.shape, result.dtype) != (target.shape, target.dtype):
                    return False
                target[...] = result
        except Exception:  # the original function then runs, and raises its own error
            return False
        return True

    def _arguments(self, views: list[np.ndarray]) -> tuple[tuple[object, ...], dict[str, object]]:
        remaining = iter(views)

        def value_of(item: object) -> object:
            if not isinstance(item, Variable):
                return item
            value = next(remaining)
            return value.item() if item.is_number else value if item.shape else value[()]

        return tree_map(value_of, (self.node.args, self.node.options))
