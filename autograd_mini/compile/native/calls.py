"""A step without a native form, run by NumPy on the program's own memory."""

from typing import Any

import numpy as np

from ...trace import Variable
from ...trace.program import substitute
from .tasks import Call, View


class NumPyCall:
    def __init__(self, call: Call) -> None:
        self.node, self.count = call.node, len(call.sources)
        self.layouts = [_layout(view) for view in (*call.sources, *call.targets)]
        is_ufunc = isinstance(self.node.function, np.ufunc)  # which can write its result in place
        arrays_only = all(type(arg) is Variable and arg.shape for arg in self.node.args)
        self.is_simple = is_ufunc and arrays_only and not self.node.options

    @np.errstate(all="ignore")
    def __call__(self, arrays: list[np.ndarray]) -> bool:
        views = [
            np.ndarray(s, dtype, arrays[slot], *place) for s, dtype, slot, place in self.layouts
        ]
        try:
            if self.is_simple:
                self.node.function(*views)
                return True
            return self._call(views[: self.count], views[self.count :])
        except Exception:  # the original function will raise it again, in its own words
            return False

    def _call(self, sources: list[np.ndarray], targets: list[np.ndarray]) -> bool:
        node, remaining = self.node, iter(sources)

        def value_of(item: Any) -> Any:
            if type(item) is not Variable:
                return item
            value = next(remaining)
            return value.item() if item.is_number else value if item.shape else value[()]

        args, options = substitute((node.args, node.options), value_of)
        results = node.function(*args, **options)
        for target, result in zip(
            targets, results if node.shape is None else [results], strict=True
        ):
            if np.shape(result) != target.shape:
                return False
            np.copyto(target, result, casting="no")
        return True


def _layout(view: View) -> tuple:
    (slot, start), dtype = view.place(), view.buffer.dtype
    return view.shape, dtype, slot, (start, [stride * dtype.itemsize for stride in view.strides])
