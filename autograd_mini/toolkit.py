"""What `nn` needs of the engine beside its public names. These may change between releases."""

from types import ModuleType

from .arrays.dispatch import is_inside_grad, is_live, unwrap
from .arrays.values import is_violated, real_array
from .check.precision import (
    EPSILONS,
    NOISE_MARGIN,
    UNDERFLOW,
    as_float64,
    largest,
    largest_finite,
    precision_of,
    require_tolerance,
    rounding_floor,
    update_error,
)
from .check.report import Report, Row
from .check.verdict import Truth, judge
from .compile import chosen_backend
from .core.op import Array
from .files import write_atomically

__all__ = [
    "EPSILONS", "NOISE_MARGIN", "UNDERFLOW", "Array", "Report", "Row", "Truth", "as_float64",
    "chosen_backend", "diagram_labels", "is_inside_grad", "is_live", "is_violated", "judge",
    "largest", "largest_finite", "precision_of", "real_array", "require_tolerance",
    "rounding_floor", "unwrap", "update_error", "write_atomically",
]  # fmt: skip


def diagram_labels() -> ModuleType:
    """Fonts, colours and escaping. They load on first use, so that `nn` starts faster."""
    from .show.diagrams import labels

    return labels
