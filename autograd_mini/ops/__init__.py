"""The rules, a file for each family. Importing them teaches Tensors the NumPy functions."""

from . import (  # noqa: F401
    basic,
    constants,
    creation,
    curves,
    decompositions,
    elementwise,
    indexing,
    linalg,
    losses,
    products,
    rearranging,
    reductions,
    shapes,
    special,
    statistics,
    windows,
    writing,
)
