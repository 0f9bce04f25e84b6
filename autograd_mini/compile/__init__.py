"""`jit` and `scan`: a traced program becomes NumPy source, or native loops."""

from .jit import jit
from .scan import scan

__all__ = ["jit", "scan"]
