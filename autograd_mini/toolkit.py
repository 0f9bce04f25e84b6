"""What `nn` needs of the engine beside its public names. These may change between releases."""

from .arrays.dispatch import is_inside_grad, is_live, unwrap
from .arrays.values import is_violated, real_array
from .core.op import Array
from .files import write_atomically

__all__ = [
    "Array", "is_inside_grad", "is_live", "is_violated", "real_array", "unwrap", "write_atomically",
]  # fmt: skip
