"""A step without a native form, run by NumPy on the program's own memory."""

import numpy as np

from ...trace import Variable
from ...trace.program import substitute
from .tasks import Call


class NumPyCall:
    def __init__(self, call: Call) -> None:
        self.node = node = call.node
        self.layouts = [
            (
                view.shape,
                view.dtype,
                *view.address(),
                [s * view.dtype.itemsize for s in view.strides],
            )
            for view in (*call.sources, *call.targets)
        ]
        # Most calls take arrays and nothing else, and need no search through their arguments.
        is_array = [isinstance(arg, Variable) and bool(arg.shape) for arg in node.args]
        self.is_plain = all(is_array) and not node.options

    @np.errstate(all="ignore")
    def __call__(self, arrays: list[np.ndarray]) -> bool:
        views = [
            np.ndarray(shape, dtype, arrays[slot], start, strides)
            for shape, dtype, slot, start, strides in self.layouts
        ]
        try:
            return self._call(views[: len(self.node.operands)], views[len(self.node.operands) :])
        except Exception:  # the original function will raise it again, in its own words
            return False

    def _call(self, sources: list[np.ndarray], targets: list[np.ndarray]) -> bool:
        node, remaining = self.node, iter(sources)

        def value_of(item: object) -> object:
            if not isinstance(item, Variable):
                return item
            value = next(remaining)
            return value.item() if item.is_number else value if item.shape else value[()]

        if isinstance(node.function, np.ufunc) and not node.options and targets[0].shape:
            node.function(*(sources if self.is_plain else map(value_of, node.args)), *targets)
            return True
        args, options = (
            (sources, {}) if self.is_plain else substitute((node.args, node.options), value_of)
        )
        results = node.function(*args, **options)
        for target, result in zip(
            targets, results if node.shape is None else [results], strict=True
        ):
            if np.shape(result) != target.shape:
                return False
            np.copyto(target, result, casting="no")
        return True
