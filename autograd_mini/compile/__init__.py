"""`jit`: a traced Program becomes NumPy source, or native loops."""

from .backends import chosen_backend
from .jit import jit

__all__ = ["chosen_backend", "jit"]
