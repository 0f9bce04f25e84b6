"""The kinds of array that a function under test may be written for, and who differentiates it."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..arrays.tree import Leaf
from ..core.op import Array, Op, set_to, watcher
from ..core.tensor import Tensor
from ..transforms.derivatives import vjp

OfArrays = Callable[[list[Array]], list[Array]]
Cotangents = Callable[[list[Array]], list[np.ndarray]]  # from the results, one for each


@dataclass
class Library:
    """NumPy, with Tensors for the arguments that are differentiated, unless `is_plain`."""

    name: ClassVar[str] = "the engine"
    is_plain: bool = False
    keeps_dtype: bool = False  # for a function that refuses float64

    def variable(self, value: np.ndarray, like: Leaf) -> Array:
        return np.array(value) if self.is_plain else Tensor(value)

    def constant(self, value: np.ndarray, like: Leaf) -> Array:
        return np.array(value)

    def pull_back(self, f: OfArrays, inputs: list[Array], cotangents: Cotangents) -> list[Array]:
        results, pull_back = vjp(lambda xs: f([x.copy() for x in xs]), inputs)  # `f` may write
        return pull_back(cotangents(results))[0]

    def in_float64(self) -> AbstractContextManager[object]:
        return nullcontext()


class PyTorch(Library):
    name = "PyTorch"

    def variable(self, value: np.ndarray, like: Leaf) -> Array:
        torch = sys.modules["torch"]
        if not isinstance(like, torch.Tensor):
            return np.array(value)
        dtype = like.dtype if self.keeps_dtype and like.is_floating_point() else torch.float64
        return torch.tensor(value, dtype=dtype, device=like.device)

    constant = variable

    def pull_back(self, f: OfArrays, inputs: list[Array], cotangents: Cotangents) -> list[Array]:
        torch, is_nested = sys.modules["torch"], inputs[0].requires_grad
        inputs = [x if is_nested else x.detach().requires_grad_() for x in inputs]
        with torch.enable_grad():
            results = f([x.clone() for x in inputs])  # clones, since `f` may write to them
            pairs = zip(results, cotangents(results), strict=True)
            terms = [(y * y.new_tensor(g)).sum() for y, g in pairs if torch.is_tensor(y)]
            total = sum(terms, inputs[0].new_zeros((), requires_grad=True))
            found = torch.autograd.grad(
                total, inputs, create_graph=is_nested, materialize_grads=True
            )
        return [g.to_dense() for g in found]


class Jax(Library):
    name = "JAX"

    def variable(self, value: np.ndarray, like: Leaf) -> Array:
        dtype = getattr(like, "dtype", None) if self.keeps_dtype else None
        return sys.modules["jax"].numpy.asarray(value, dtype)

    constant = variable

    def pull_back(self, f: OfArrays, inputs: list[Array], cotangents: Cotangents) -> list[Array]:
        results, pull_back = sys.modules["jax"].vjp(f, inputs)
        pairs = zip(results, cotangents(results), strict=True)
        return pull_back([g.astype(getattr(y, "dtype", float)) for y, g in pairs])[0]

    def in_float64(self) -> AbstractContextManager[object]:
        jax = sys.modules["jax"]
        if self.keeps_dtype:
            return nullcontext()
        return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)


def refuse_custom_backward(call: Callable[[], object]) -> None:
    """A `torch.autograd.Function` lets our Tensors into its forward, and its backward never runs.

    PyTorch turns its own recording off in there, which gives it away.
    """

    torch: Array = sys.modules.get("torch")

    def run(op: Op, values: list[Array]) -> Array:
        if not torch.is_grad_enabled():
            raise TypeError(
                "to check a torch.autograd.Function, pass its arguments as torch tensors"
            )
        return op.forward(*values)

    if torch:
        with torch.enable_grad(), set_to(watcher, run):
            call()


def is_foreign(leaf: Leaf) -> bool:
    return bool(foreign_libraries([leaf]))


def foreign_libraries(leaves: Sequence[Leaf]) -> list[Library]:
    """The ways to call a function on these PyTorch or JAX arrays, best first."""
    for library, module, kind in ((PyTorch, "torch", "Tensor"), (Jax, "jax", "Array")):
        if any(isinstance(leaf, getattr(sys.modules.get(module), kind, ())) for leaf in leaves):
            return [library(), library(keeps_dtype=True)]
    return []
