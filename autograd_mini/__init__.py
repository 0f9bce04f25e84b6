"""A minimal reverse-mode autodiff engine that shows its work and checks yours."""

import importlib
from typing import TYPE_CHECKING

from .core.op import enable_grad, no_grad
from .core.tensor import Tensor
from .ops.basic import add_bias, log, matmul, relu, sigmoid
from .ops.elementwise import exp, tanh
from .ops.losses import bce, bce_with_logits, cross_entropy, log_softmax, logsumexp, mse, softmax
from .ops.own import primitive
from .transforms.derivatives import (
    elementwise_grad,
    grad,
    hvp,
    jvp,
    stop_gradient,
    value_and_grad,
    vjp,
)

if TYPE_CHECKING:
    from .check import Report, compare, gradcheck
    from .check.audit import audit
    from .compile import jit
    from .show import Derivation, Diagram, derive, draw
    from .trace.cache import UncompiledWarning
    from .transforms.jacobian import hessian, jacobian
    from .transforms.scan import scan
    from .transforms.vmap import vmap

__all__ = [
    "Derivation", "Diagram", "Report", "Tensor", "UncompiledWarning", "add_bias", "audit", "bce",
    "bce_with_logits", "compare", "cross_entropy", "derive", "draw", "elementwise_grad",
    "enable_grad", "exp", "grad", "gradcheck", "hessian", "hvp", "jacobian", "jit", "jvp", "log",
    "log_softmax", "logsumexp", "matmul", "mse", "no_grad", "primitive", "relu", "scan", "sigmoid",
    "softmax", "stop_gradient", "tanh", "value_and_grad", "vjp", "vmap",
]  # fmt: skip

_LOADED_ON_USE = {
    "check": ("Report", "compare", "gradcheck"),
    "check.audit": ("audit",),
    "compile": ("jit",),
    "trace.cache": ("UncompiledWarning",),
    "transforms.jacobian": ("hessian", "jacobian"),
    "transforms.scan": ("scan",),
    "transforms.vmap": ("vmap",),
    "show": ("Derivation", "Diagram", "derive", "draw"),
}


def __getattr__(name: str) -> object:
    for package, names in _LOADED_ON_USE.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f".{package}", __name__), name)
            return globals()[name]
    raise AttributeError(f"autograd_mini has no {name!r}; NumPy's own functions work on Tensors")


def __dir__() -> list[str]:
    return __all__
