"""`jit`: a traced Program becomes NumPy source, or native loops."""

from .jit import jit

__all__ = ["jit"]
