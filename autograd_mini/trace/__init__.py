"""From a Python function to a Program: a straight line of NumPy calls on values of known shapes.

tracer, tracing        the array that writes its calls down, and the trace that collects them
program, simplify      what results
purity, watch, reach   all that a user's function can reach must be pure, or be watched for changes
calls, witness, cache  a real call that the trace must agree with, and the Programs that are kept
"""

from .program import Program, Variable
from .tracer import TraceError, Tracer
from .tracing import Trace

__all__ = ["Program", "Trace", "TraceError", "Tracer", "Variable"]
