"""How NumPy and Python see a Tensor: NumPy calls are routed to our ops, and any conversion that
would silently lose a gradient is an error."""

import copy
from typing import ClassVar

import numpy as np

from ..core.graph import Handle, Node, history
from ..core.op import Array, recording, watcher
from .copies import is_sole_owner, own_copy, read_only
from .data import Data
from .operators import CONSTANT, OPS, ArrayLike, Function, Options, call_into, recordable_form
from .tree import Tree, tree_map
from .values import TracerBase, bare, real_array

# The Nodes of the arguments of every `grad`, `vjp` or other transform that is running now.
differentiated: set[Node] = set()


class LostGradient(TypeError):
    """Something would have turned a Tensor into a plain value, and silently cut the graph."""


def is_live(item: object) -> bool:
    """Whether this is a Tensor from which a gradient is being recorded."""
    return isinstance(item, Handle) and item.node.requires_grad and recording.get()


def is_inside_grad(tensor: Handle) -> bool:
    """Whether it is computed from an argument of a `grad`, or other transform, now running."""
    return bool(differentiated and is_live(tensor) and history([tensor.node]) & differentiated)


def reaches_outside(nodes: list[Node], start: int, with_new_leaves: bool = True) -> bool:
    """Whether they depend on a Node that requires a gradient, and is older than `start` or, with
    `with_new_leaves`, is a leaf. Someone outside may then still ask for that gradient."""
    for node in history(nodes, start):  # noqa: SIM110 (a generator would double the time)
        if (node.order < start or (with_new_leaves and not node.op)) and node.requires_grad:
            return True
    return False


def constant_of(leaf: Array) -> Array:
    """The same value, through which no gradient flows."""
    if isinstance(leaf, Handle):
        return leaf.detach()  # type: ignore[attr-defined]
    return leaf.without_gradient() if isinstance(leaf, TracerBase) else leaf


def unwrap(tree: Tree, action: str | None = None) -> Tree:
    """`tree` with each Tensor replaced by its value.

    If an `action` is named, losing a gradient this way is an error that blames that action.
    """
    if action is None:
        return tree_map(bare, tree)
    return tree_map(lambda x: x._release(action) if isinstance(x, ArrayInterface) else x, tree)


def _of_node(field: str) -> property:
    return property(
        lambda self: getattr(self.node, field), lambda self, new: setattr(self.node, field, new)
    )


class ArrayInterface(Handle, ArrayLike):
    # _own_grad: the array that `.grad` last gave out. _is_array: made by Tensor(...), and so it
    # can be updated in place even if 0-d. Both are unset on the results of ops.
    __slots__ = ("_own_grad", "_is_array", "__weakref__")

    _class: ClassVar[Function]  # Tensor, the subclass; importing it here would be circular

    shape = property(lambda self: self.value.shape)
    ndim = property(lambda self: self.value.ndim)
    size = property(lambda self: self.value.size)
    dtype = property(lambda self: self.value.dtype)
    name, group = _of_node("name"), _of_node("group")

    def _store_copy(self, data: Array, as_float: bool) -> None:
        value = real_array(data._release("Tensor()") if isinstance(data, ArrayInterface) else data)
        value = value.astype(float if as_float and value.dtype.kind != "f" else value.dtype)
        self.value = value if value.ndim else value[()]  # NumPy's scalars are the faster 0-d form
        self._own_grad, self._is_array = None, True

    @property
    def requires_grad(self) -> bool:
        return self.node.requires_grad

    @requires_grad.setter
    def requires_grad(self, is_required: bool) -> None:
        if is_required and self.dtype.kind != "f":
            raise TypeError("integers cannot require a gradient: make them with Tensor(data, True)")
        if not is_required:
            self._refuse_inside_grad("requires_grad = False")
        self.node.requires_grad = bool(is_required)

    @property
    def data(self) -> np.ndarray:
        """The value. Assigning to it leaves the old value with the graphs that used it."""
        value = self.value
        if isinstance(value, TracerBase):
            return value.as_data_of(self)
        view: Array = np.asarray(value).view(Data)
        view.setflags(False)
        view.owner, view.shown = self, value
        return view

    @data.setter
    def data(self, new: Array) -> None:
        if not (type(new) is Data and new.shown is self.value):  # as after `x.data -= step`
            self._set_value(new)

    @property
    def grad(self) -> Array:
        """The sum of the gradients that reached this tensor; None before the first."""
        node = self.node
        if node.grad is not getattr(self, "_own_grad", None) and node.grad is not None:
            if not is_sole_owner(node, "grad"):  # the walk may give several Nodes one array
                node.grad = own_copy(bare(node.grad))
            self._own_grad = node.grad
        return node.grad

    @grad.setter
    def grad(self, new: Array) -> None:
        self.node.grad = None if new is None else self._like_own_value(new, "gradient")
        self._own_grad = None

    def _set_value(self, new: Array, needs_copy: bool = True) -> None:
        """A new value for the same Node, as when a weight is trained."""
        old = self.value
        if (
            type(new) is np.ndarray is type(old)
            and new.dtype is old.dtype
            and new.shape == old.shape
        ):
            self.value = new.copy("K") if needs_copy else new
        else:
            self.value = self._like_own_value(new, "value")

    def _like_own_value(self, new: Array, role: str) -> Array:
        """A copy of `new` in this tensor's dtype. It must have this tensor's shape."""
        if isinstance(new, ArrayInterface):
            new._refuse_inside_grad(f"using it as another tensor's {role}")
        old, value = self.value, real_array(bare(new))
        if isinstance(old, TracerBase) and not watcher.get():
            raise RuntimeError(
                f"{self._describe()} cannot be updated while another thread traces it"
            )
        if value.shape != old.shape:
            raise ValueError(f"{self._describe()} cannot take a {role} of shape {value.shape}")
        value = value.astype(old.dtype if old.dtype.kind == "f" else value.dtype)
        return value if value.ndim else value[()]

    def _call(self, function: Function, args: tuple, options: Options) -> Array:
        """Run a NumPy function by its op. One without an op may take only constant Tensors."""
        op = OPS.get(function) or recordable_form(function)
        if op and not options:
            return op(*args)
        if options and isinstance(options.get("out"), ArrayLike):
            return call_into(options["out"], function, args, options)
        if options and options.get("out") is not None:
            action = "a write into a plain array (`array += x`, out=)"
            return function(*unwrap(args, action), **unwrap(options, action))
        if op is None and function in CONSTANT:
            return function(*unwrap(args), **unwrap(options))
        if op is None:
            bare_call = unwrap((args, options), f"{function.__name__}, which has no rule,")
            args, options = tree_map(read_only, bare_call)
            return function(*args, **options)
        if options and isinstance(function, np.ufunc):
            if set(options) != {"dtype"}:
                raise TypeError(f"of a ufunc's keywords only dtype= is recorded: {list(options)}")
            cast = options["dtype"]
            return op(*[a.astype(cast) if cast and hasattr(a, "astype") else a for a in args])
        return op(*args, **options)

    def _to_fill(self, array: np.ndarray) -> Array:
        if is_live(self) and array.dtype.kind == "f":
            return self._class(array)
        return self.value._to_fill(array) if isinstance(self.value, ArrayLike) else array

    def _release(self, action: str) -> Array:
        """The bare value, unless that would silently cut the graph."""
        if is_live(self):
            raise LostGradient(
                f"{action} would lose the gradient of {self._describe()}. Use np.* functions, "
                "`A @ x` for A.dot(x), np.stack to join tensors, np.zeros(shape, like=x) for an "
                "array to fill, plain arrays for pandas' or masked ones (.to_numpy(), .filled()), "
                "or ag.primitive to give a function a rule. .data and .detach() give the value"
            )
        return self.value

    def _refuse_inside_grad(self, action: str) -> None:
        if differentiated and is_inside_grad(self):
            raise LostGradient(
                f"inside grad and its kin, {action} would lose the gradient of {self._describe()}. "
                "Keep it a tensor; or if a constant is meant, take .data or .detach() first"
            )

    def _describe(self) -> str:
        return f"{self.name or 'a tensor'} of shape {self.shape}"

    def item(self) -> float:
        self._refuse_inside_grad(".item()")
        return self.value.item()

    def tolist(self) -> Array:
        self._refuse_inside_grad(".tolist()")
        return self.value.tolist()

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._release("conversion to a plain array"), dtype)

    def __float__(self) -> float:
        return float(self._release("conversion to a float"))

    def __int__(self) -> int:
        return int(self.value)

    def __index__(self) -> int:
        return self._release("conversion to an index").__index__()

    def __bool__(self) -> bool:
        return bool(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        value = self.value
        if not isinstance(value, TracerBase):
            value = np.array2string(np.asarray(value), separator=", ", prefix="Tensor(")
        details = ", dtype=float32" if self.dtype == np.float32 else ""
        details += ", requires_grad=True" if self.requires_grad else ""
        return f"Tensor({value}{details}{f', name={self.name!r}' if self.name else ''})"

    def __copy__(self) -> Array:
        """Inside `grad`, a copy is a step like any other. Elsewhere it is an independent leaf."""
        if is_inside_grad(self):
            return self.copy("K")
        make, args, (_, state) = self.__reduce__()
        duplicate = make(*args)
        duplicate.grad, duplicate.group = state["grad"], state["group"]
        return duplicate

    def __deepcopy__(self, memo: dict) -> Array:
        return copy.copy(self)

    def __reduce__(self) -> tuple:
        self._refuse_inside_grad("pickling")
        if self.node.op:
            raise TypeError(f"{self._describe()} is inside a graph: copy or pickle its .detach()")
        state = {"grad": self.grad, "group": self.group}
        return self._class, (self.value, self.requires_grad, self.name), (None, state)
