"""What the rules of linalg.py and decompositions.py share. All of it takes stacks of matrices."""

import numpy as np

from ..arrays.operators import Function
from ..core.op import Array, Rule
from ..core.tensor import Primitive
from .declare import op

LARGEST_BLOCK = 64  # of a triangular matrix that is left to LAPACK


def matrix_op(forward: Function, *rules: Rule, equals: Function | None = None) -> Primitive:
    return op(forward, *rules, equals=equals, takes_stacks=True)


def each(scalars: Array) -> Array:
    """Shape one number for each matrix so that it broadcasts against the stack."""
    return scalars[..., None, None] if scalars.ndim else scalars


def eye_like(a: Array) -> Array:
    return np.eye(a.shape[-1], dtype=a.dtype)


def half_triangle(a: Array) -> Array:
    """1 below the diagonal, ½ on it and 0 above."""
    mask = np.tri(a.shape[-1], dtype=a.dtype)
    np.fill_diagonal(mask, 0.5)
    return mask


def onto_triangle(g: Array, triangle: str = "L") -> Array:
    """The gradient of a symmetric matrix, of which NumPy reads only one triangle."""
    return (g + g.mT) * (half_triangle(g) if triangle == "L" else half_triangle(g).T)


def blocks_of(lower: Array) -> tuple[Array, Array, Array]:
    """The three quarters that a lower triangle reaches into."""
    half = lower.shape[-1] // 2
    return lower[..., :half, :half], lower[..., half:, :half], lower[..., half:, half:]


def from_blocks(first: Array, above: Array, below: Array, last: Array) -> Array:
    rows = np.concatenate([first, above], -1), np.concatenate([below, last], -1)
    return np.concatenate(rows, -2)


def _triangular_inverse(lower: Array) -> Array:
    """By halves. NumPy has no triangular solver, and `inv` would do many times the work."""
    if lower.shape[-1] <= LARGEST_BLOCK:
        return np.linalg.inv(lower.mT).mT  # an upper triangle needs no pivoting
    first, corner, last = blocks_of(lower)
    first, last = _triangular_inverse(first), _triangular_inverse(last)
    zeros = np.zeros(corner.mT.shape, corner.dtype)
    return from_blocks(first, zeros, -(last @ (corner @ first)), last)


triangular_inverse = matrix_op(
    _triangular_inverse, lambda g, out, lower: np.tril(-out.mT @ g @ out.mT)
)
