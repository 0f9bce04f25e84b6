"""A graph as formulas and as a diagram."""

from .diagrams.diagram import Diagram
from .diagrams.drawing import draw
from .formulas.derivation import Derivation, derive

__all__ = ["Derivation", "Diagram", "derive", "draw"]
