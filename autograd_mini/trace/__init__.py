"""A stand-in array that writes down NumPy calls, and the straight-line program that results."""

from .program import Node, Program
from .standin import StandIn, Trace

__all__ = ["Node", "Program", "StandIn", "Trace"]
