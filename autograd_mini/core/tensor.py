"""The Tensor: an array that records a Node for each op that it goes through.

`a * b` and `np.multiply(a, b)` both end in `apply(multiply, (a, b))`, at the foot of this file.

The base class is a `Handle` with all that makes a Tensor feel like an array: that routing, `.data`
for `value` and `.grad` for `node.grad`. Nothing from arrays/ has any calculus in it; each call of
it here is a check or a copy, and can be skipped on a first reading.
"""

from __future__ import annotations

from ..arrays import copies, memory
from ..arrays.dispatch import ArrayInterface
from ..arrays.nans import checked_backprop
from ..arrays.values import IMMUTABLE, describe_call, ones_like
from .graph import Node
from .op import Array, Op, current_watcher, is_recording


class Tensor(ArrayInterface):
    """A copy of `data` that remembers how it is used, if it requires a gradient."""

    __slots__ = ()

    def __init__(self, data: Array, requires_grad: bool = False, name: str | None = None) -> None:
        self._store_copy(data, as_float=requires_grad)
        self.node = Node(bool(requires_grad))
        self.node.name = name

    def backward(self, grad: Array = None) -> None:
        """Add the gradient of this tensor to `.grad` of every tensor that it was made from."""
        if not self.node.requires_grad:
            raise RuntimeError(
                f"backward() on {self._describe()}, which records nothing: it was made under "
                "no_grad, or from no tensor with requires_grad=True"
            )
        if grad is None and self.value.size != 1:
            raise ValueError(
                f"backward() needs a scalar, not {self._describe()}: call .sum() first, "
                "or pass the gradient that flows in, as in backward(grad)"
            )
        self._refuse_inside_grad("backward()")
        seed = ones_like(self.value) if grad is None else self._like_own_value(grad, "gradient")
        # This runs `backprop`, and raises an error rather than give a gradient that is NaN.
        for node, g in checked_backprop({self.node: seed}).items():
            node.grad = g if node.grad is None else node.grad + g

    def named(self, name: str, group: str | None = None) -> Tensor:
        """Set the name, and the group (such as a layer) that the tensor belongs to."""
        self.node.name, self.node.group = name, group or self.node.group
        return self

    def detach(self) -> Tensor:
        """The same value, as a constant."""
        return Tensor(self.data, name=self.name)


_allocate = object.__new__


def wrap(value: Array, node: Node) -> Tensor:
    """A Tensor for a value that is already ours, and so needs no copy."""
    tensor = _allocate(Tensor)
    tensor.value, tensor.node = value, node
    return tensor


def apply(op: Op, args: tuple[Array, ...]) -> Array:
    """Compute `op` of the arguments' values. If any needs a gradient, record the step."""
    values: list[Array] = []
    parents: list[tuple[int, Node]] = []
    constants: tuple[tuple[int, Node], ...] = ()
    has_plain_data, memory_flags = False, 0
    for arg in args:
        if isinstance(arg, Tensor):
            node = arg.node
            if node.requires_grad and is_recording():
                parents.append((len(values), node))
                memory_flags |= node.memory_flags
            else:
                constants += ((len(values), node),)
            arg = arg.value
        elif type(arg) not in IMMUTABLE:
            has_plain_data = True
        values.append(arg)
    if has_plain_data:  # the caller could change it before the backward pass reads it
        copies.secure_plain_data(op, args, values, will_be_kept=bool(parents))

    run = current_watcher()
    try:
        out = run(op, values) if run else op.forward(*values)
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        raise ValueError(f"{describe_call(op, values, [*parents, *constants])}: {error}") from None

    if not (parents or constants):
        return out
    result = _allocate(Tensor)
    result.value = out
    result.node = Node(True, op, values, out, parents, constants) if parents else Node()
    if memory_flags:
        memory.keep_only_what_is_read(result.node, memory_flags)
    return result


Tensor._apply, Tensor._class = staticmethod(apply), Tensor  # for the base class to call


class Primitive(Op):
    """An Op that is called like a function: `sigmoid(z)`. Plain arrays give a plain array."""

    def __call__(self, *args: Array) -> Array:
        return apply(self, args)


def record_rule(node: Node, position: int, g: Array) -> Array:
    """`apply_rule` on Tensors. A `grad` of `grad` walks with this, to record the gradient."""
    args = list(node.args)
    for k, parent in node.parents:
        args[k] = wrap(args[k], parent)
    return node.op.rules[position](g, wrap(node.out, node), *args)  # type: ignore[misc]
