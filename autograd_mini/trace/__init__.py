"""From a Python function to a Program: a straight line of NumPy calls on values of known shapes.

tracer, tracing    the array that writes its calls down, and the trace that collects them
program, simplify  what results
reach, capture     whether a user's function may be replaced by its Program, and for how long
"""

from .program import Program, Variable
from .tracer import TraceError, Tracer
from .tracing import Trace

__all__ = ["Program", "Trace", "TraceError", "Tracer", "Variable"]
