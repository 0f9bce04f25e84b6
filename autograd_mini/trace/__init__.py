"""From a Python function to a Program: a straight line of NumPy calls on values of known shapes.

Read the files in this order:

tracer, tracing              the array that records its NumPy calls, and the Trace that lists them
program, simplify            the Program that results, and the rewrites that shorten it
environment, purity, watch   what a function uses besides its arguments; whether that has changed
calls, witness, cache        the cache key; the real call that a trace must agree with; the cache
"""

from .program import Program, Variable
from .tracer import TraceError, Tracer
from .tracing import Trace

__all__ = ["Program", "Trace", "TraceError", "Tracer", "Variable"]
