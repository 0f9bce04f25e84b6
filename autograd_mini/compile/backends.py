"""The choice between the two back ends."""

import functools
import importlib.util
import os
from collections.abc import Callable

import numpy as np

from ..arrays.memory import seldom_collecting
from ..core.op import Array
from ..trace import Program
from . import source

# From a program's inputs to its outputs, or to None if the program does not hold for them.
Runner = Callable[[list[Array]], list[np.ndarray] | None]


def chosen_backend(backend: str | None = None) -> str:
    """The caller's choice, or else the environment's, or else "native" if llvmlite is installed."""
    backend = backend or os.environ.get("AUTOGRAD_MINI_BACKEND") or _installed_backend()
    if backend not in ("native", "numpy"):
        raise ValueError(f"backend must be 'native' or 'numpy', not {backend!r}")
    if backend == "native" != _installed_backend():
        raise ImportError("the native back end needs llvmlite: pip install llvmlite")
    return backend


@functools.cache
def _installed_backend() -> str:
    return "native" if importlib.util.find_spec("llvmlite") else "numpy"


def build(program: Program, backend: str) -> Runner:
    if backend == "native":
        from .native import NativeProgram, is_supported

        if is_supported(program):
            with seldom_collecting():
                return NativeProgram(program)
    return source.build(program)
