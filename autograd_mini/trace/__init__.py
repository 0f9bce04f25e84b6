"""A stand-in array that writes down NumPy calls, and the straight-line program that results."""

from .program import Program, Variable
from .tracer import Trace, Tracer

__all__ = ["Variable", "Program", "Tracer", "Trace"]
