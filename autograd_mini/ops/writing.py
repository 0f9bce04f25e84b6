"""`x[i] = y` and `x += y`. Each computes a new array, and points the handle `x` at it.

The old array's memory is reused only if no graph, view or other name holds it.
"""

import operator

import numpy as np

from ..arrays import memory
from ..arrays.copies import is_sole_owner
from ..arrays.dispatch import differentiated, is_live, unwrap
from ..arrays.operators import ArrayLike
from ..arrays.tree import tree_map
from ..arrays.values import bare, concrete
from ..core.op import Array, is_recording, recording, watcher
from ..core.tensor import Tensor
from .declare import implements, operand
from .indexing import Slices, assign, getitem
from .views import TensorView, View, written_back

IN_PLACE_FROM = 4096  # entries; below that, a new array costs less than the test for its owners


@implements(operator.setitem)
def set_entries(target: Array, index: Array, new: Array) -> None:
    if _is_scalar(target):
        raise TypeError("a scalar has no entries to assign to")
    if isinstance(new, View) and new._source is target and new._settings[0] is index:  # type: ignore
        return  # the last step of `x[1:] += y`, when the write has gone through the view already
    new = new if type(new) in (int, float, bool) else _storable(operand(new), target)
    index = unwrap(index)
    if _may_overwrite(target, new):
        _point_at(target, assign(target, index, new, in_place=True))
    else:
        _store(target, assign(target, index, new))


def _may_overwrite(target: Array, new: Array) -> bool:
    """Whether the write is allowed, and no graph will need the array's old value."""
    if type(target) is not Tensor or watcher.get() or target.node in differentiated:
        return False
    is_new_live = is_live(new)  # a view is taken again here, and so counts among the owners
    if target.node.op:  # the new Node is lean, and can compute the old value again
        is_spare = is_live(target) and target.size > memory.LARGEST_KEPT_VERSION
    else:
        is_spare = not (is_live(target) or is_new_live)
    return is_spare and is_sole_owner(target, "value")


@implements(operator.iadd)
def update(target: Array, ufunc: np.ufunc | None, other: Array) -> Array:
    """`target += other` and its kin. Without a ufunc, `other` is the new value."""
    if type(other) is np.ndarray and type(target) is Tensor and not is_recording():  # noqa: SIM102
        if ufunc and _update_weight(target, ufunc, other):
            return target
    result = ufunc(target, other) if ufunc else operand(other)
    if ufunc and _is_scalar(target):
        return result
    if result.shape != target.shape:
        raise ValueError(
            f"a result of shape {result.shape} does not fit in place of {target.shape}: "
            "write `x = x + y` if it is meant to grow"
        )
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"a {result.dtype} result does not fit in place of {target.dtype} numbers")
    return _store(target, _storable(result, target))


def _update_weight(weight: Tensor, ufunc: np.ufunc, step: np.ndarray) -> bool:
    """The fast path for `weight -= step` under no_grad. Returns False if it does not apply."""
    if weight.node.op or type(weight.value) is not np.ndarray or weight.node in differentiated:
        return False
    if step.size >= IN_PLACE_FROM and not watcher.get() and is_sole_owner(weight, "value"):
        ufunc(weight.value, step, weight.value)
        return True
    old = weight.value
    new = ufunc(old, step)
    if new.dtype is old.dtype and new.strides == old.strides and new.size == old.size:
        weight.value = new
        return True
    return False


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, target: Array, index: Array, other: Array = None) -> None:
    _require_handle(target, f"{ufunc.__name__}.at")
    if ufunc not in (np.add, np.subtract):
        raise TypeError(f"of the .at methods only add and subtract are recorded, not {ufunc}")
    index = unwrap(index)
    values = np.broadcast_to(operand(other), concrete(target)[tree_map(concrete, index)].shape)
    update(target, ufunc, Slices(values, index, target).total())


@implements(np.copyto)
def copyto(dst: Array, src: Array, casting: str = "same_kind", where: Array = True) -> None:
    _require_handle(dst, "copyto")
    if not np.can_cast(
        np.result_type(dst.dtype, concrete(operand(src))),
        dst.dtype,
        "unsafe" if casting == "unsafe" else "same_kind",
    ):
        raise TypeError(f"copyto cannot put such numbers into {dst.dtype} by the rule {casting!r}")
    dst[...] = src if where is True else np.where(where, src, dst)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: Array) -> None:
    count = min(a.shape)
    a[(np.arange(count),) * a.ndim] = np.resize(operand(val), count)


def _require_handle(target: Array, function: str) -> None:
    if not isinstance(target, ArrayLike):
        raise TypeError(
            f"{function} cannot record a write into a plain array: make it with "
            "np.zeros(shape, like=x), or take plain values with .data"
        )


def _is_scalar(target: Array) -> bool:
    """As NumPy's scalars, the 0-d result of an op is never changed: `s += 1` makes a new one."""
    return type(concrete(target)) is not np.ndarray and not hasattr(target, "_is_array")


def _storable(new: Array, target: Array) -> Array:
    if not isinstance(target, Tensor):
        return unwrap(new, "a write into a plain array")
    return new if target.dtype.kind == "f" else unwrap(new, "a write into an array of integers")


def _store(target: Array, new: Array) -> Array:
    """Make `new` the value of `target`, and so change whatever `target` is a view of."""
    root = target
    while isinstance(root, View):
        view: Array = root
        if is_live(view._root) and not view._is_recorded:
            raise RuntimeError("this view was taken under no_grad: take it again to write to it")
        new, root = _in_place_of(view, new), view._source
        if type(view) is TensorView and view._op is getitem and type(root) is Tensor:
            view._let_go()
            set_entries(root, unwrap(view._settings[0]), new)
            return target
        new = written_back(view, root, new)
    if new.dtype != root.dtype or _strides(new) != _strides(root):
        new = assign(root, ..., new)  # the order in memory decides what `reshape` shares
    if isinstance(root, Tensor):
        _point_at(root, new)
    else:
        root._rebind(new)
    return target


def _in_place_of(view: Array, new: Array) -> Array:
    for passing in (view, new):  # a gradient kept for each of many writes would fill the memory
        if is_live(passing):
            passing.node.keeps_grad = False
    return new if new.dtype == view.dtype else new.astype(view.dtype)


def _strides(array: Array) -> list[int]:
    value = concrete(array)
    return [stride for stride, size in zip(value.strides, value.shape, strict=True) if size > 1]


def _point_at(tensor: Tensor, new: Array) -> None:
    old = tensor.node
    if old in differentiated:
        raise TypeError(
            f"inside grad and its kin, a write to the argument ({tensor._describe()}) could not "
            "reach the caller's array: start with `x = x.copy()`, or write `x = x + y`"
        )
    if old.requires_grad and not old.op and recording.get():
        raise RuntimeError(
            f"{tensor._describe()} requires a gradient, so write `x = x - step` to record the "
            "step, or train it inside `with no_grad():`"
        )
    if old.requires_grad and old.op and not recording.get():
        raise RuntimeError(
            f"{tensor._describe()} is inside a graph, which would miss a write under no_grad: "
            "write to its .detach(), or outside no_grad"
        )
    if not is_live(new) and not old.op:
        tensor._set_value(bare(new), needs_copy=False)
        return
    new = new if isinstance(new, Tensor) else Tensor(new)
    old.keeps_grad, old.grad = False, None
    tensor.value, tensor.node = new.value, new.node
    tensor.node.keeps_grad = True
    if tensor.node.op and not tensor.node.memory_flags & memory.AFTER_A_WRITE:
        memory.keep_only_what_is_read(tensor.node, tensor.node.memory_flags | memory.AFTER_A_WRITE)
