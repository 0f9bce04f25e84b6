"""A graph as formulas and as a diagram."""

from .derivation import Derivation, derive
from .diagram import Diagram
from .drawing import draw

__all__ = ["Derivation", "Diagram", "derive", "draw"]
