"""Views, such as `A[0]` and `A.T`, which in NumPy share their memory with `A`.

Here no memory is ever written to. A view remembers how it was taken, and is taken again if its
source has a new value by then. writing.py handles the other direction.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays.dispatch import unwrap
from ..arrays.operators import Function
from ..arrays.values import TracerBase, concrete
from ..core.graph import Node
from ..core.op import Array, Rule, recording, set_to
from ..core.tensor import Primitive, Tensor, apply, wrap


@dataclass(eq=False, repr=False)
class ViewOp(Primitive):
    """An op whose result can share memory with its first argument."""

    # (source, new value of the view, *settings) -> new value of the source. None if read-only.
    write_back: Function | None = None

    def __call__(self, x: Array, *settings: Array) -> Array:
        result = apply(self, (x, *settings))
        if type(result) is Tensor and isinstance(x, Tensor):
            new, old = result.value, x.value
            if isinstance(old, TracerBase):
                new, old = concrete(new), old.value
            return TensorView(result, x, self, settings) if shares_memory(new, old) else result
        is_traced = isinstance(result, TracerBase) and isinstance(x, TracerBase)
        if is_traced and shares_memory(result.value, x.value):
            return result.as_view(x, self, settings)
        return result


def view_op(
    equals: Function, forward: Function, rule: Rule, write_back: Function | None = None
) -> ViewOp:
    return ViewOp(equals.__name__, forward, [rule], equals, is_linear=True, write_back=write_back)


def shares_memory(result: Array, source: Array) -> bool:
    """NumPy makes the owner of the memory the `base` of all views, however they were taken."""
    if type(result) is not np.ndarray or type(source) is not np.ndarray:
        return False
    base = result.base
    return result is source or (base is not None and (base is source or base is source.base))


class View:
    """A mixin for a Tensor or a tracer that is `op(source, *settings)`, and follows its source."""

    __slots__ = ()
    _current: Array  # the view as it was last taken
    _seen: Array  # and the value that the root had then
    _root: Array  # the Tensor or tracer at the start of the chain of views
    SLOTS = ("_current", "_source", "_op", "_settings", "_root", "_seen", "_is_recorded")

    def __init__(self: Array, current: Array, source: Array, op: ViewOp, settings: tuple) -> None:
        self._current, self._source, self._op, self._settings = current, source, op, settings
        self._root = source._root if isinstance(source, View) else source
        self._seen, self._is_recorded = self._root.value, recording.get()

    def _fresh(self: Array) -> Array:
        """The plain Tensor or tracer that holds this view's present value."""
        if self._seen is self._root.value:
            return self._current
        chain, view = [], self
        while isinstance(view, View) and view._seen is not self._root.value:  # type: ignore
            chain.append(view)
            view = view._source  # type: ignore[attr-defined]
        for view in reversed(chain):
            with set_to(recording, view._is_recorded):
                new = apply(view._op, (view._source, *unwrap(view._settings)))
            if isinstance(new, Tensor):
                new.named(view._current.name, view._current.group)
            view._current, view._seen = new, self._root.value
        return self._current


class TensorView(View, Tensor):
    __slots__ = View.SLOTS

    @property
    def value(self) -> Array:  # type: ignore[override]
        return (self._current if self._seen is self._root.value else self._fresh()).value

    @property
    def node(self) -> Node:  # type: ignore[override]
        return (self._current if self._seen is self._root.value else self._fresh()).node

    def _let_go(self) -> None:
        """Hold no part of the source's array until the next use, which takes the view again."""
        self._seen, self._current = None, wrap(None, self._current.node)

    def _set_value(self, new: Array, needs_copy: bool = True) -> None:
        """`view.data = new` changes the source's value, and leaves its Node."""
        view: Array = self
        new = self._like_own_value(new, "value")
        while isinstance(view, View):
            new = written_back(view, view._source.value, new)  # type: ignore[attr-defined]
            view = view._source  # type: ignore[attr-defined]
        view._set_value(new)


def written_back(view: Array, source: Array, new: Array) -> Array:
    """What `source` becomes when its view is given the value `new`."""
    if view._op.write_back is None:
        raise ValueError(f"the result of {view._op.name} is read-only: write to its .copy()")
    return view._op.write_back(source, new, *view._settings)
