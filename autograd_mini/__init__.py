"""A minimal reverse-mode autodiff engine that shows its work and checks yours."""

import importlib
from typing import TYPE_CHECKING, Any

from .ops.elementwise import exp, tanh
from .ops.founding import add_bias, log, matmul, relu, sigmoid
from .ops.losses import bce, bce_with_logits, cross_entropy, log_softmax, logsumexp, mse, softmax
from .primitive import primitive
from .tensor import Tensor, enable_grad, no_grad
from .transforms import elementwise_grad, grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp

if TYPE_CHECKING:
    from .check import Report, compare, gradcheck
    from .compile import jit, scan
    from .show import Derivation, Diagram, derive, draw

__all__ = [
    "Derivation", "Diagram", "Report", "Tensor", "add_bias", "bce", "bce_with_logits", "compare",
    "cross_entropy", "derive", "draw", "elementwise_grad", "enable_grad", "exp", "grad",
    "gradcheck", "hessian", "hvp", "jacobian", "jit", "jvp", "log", "log_softmax", "logsumexp",
    "matmul", "mse", "no_grad", "primitive", "relu", "scan", "sigmoid", "softmax", "tanh",
    "value_and_grad", "vjp",
]  # fmt: skip

_LOADED_ON_USE = {
    "check": ("Report", "compare", "gradcheck"),
    "check.audit": ("audit",),
    "compile": ("jit", "scan"),
    "show": ("Derivation", "Diagram", "derive", "draw"),
}


def __getattr__(name: str) -> Any:
    for package, names in _LOADED_ON_USE.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f".{package}", __name__), name)
            return globals()[name]
    raise AttributeError(f"autograd_mini has no {name!r}; NumPy's own functions work on Tensors")


def __dir__() -> list[str]:
    return __all__
