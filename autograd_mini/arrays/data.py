"""`tensor.data`: a view that cannot be written to, because graphs keep their values."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, SupportsIndex

import numpy as np

from ..core.op import Array


def _update(ufunc: np.ufunc) -> Callable[..., Array]:
    def update(self: "Data", other: Array) -> Array:
        owner = self.owner
        if owner is None:
            return ufunc(self, other, out=self)
        if owner.value is not self.shown:
            raise ValueError("this array is an outdated .data of its tensor: read .data again")
        owner._set_value(ufunc(self.shown, other), needs_copy=False)
        return owner.data

    return update


class Data(np.ndarray):
    """Read-only, except that `-=` and its kin give the tensor a new array."""

    __array_priority__ = -1  # beside a plain array, NumPy then skips __array_wrap__
    owner: Array = None  # the Tensor
    shown: Array = None  # its value at the time

    __iadd__, __isub__ = _update(np.add), _update(np.subtract)
    __imul__, __itruediv__, __ipow__ = _update(np.multiply), _update(np.divide), _update(np.power)

    def __setitem__(self, index: Array, value: Array) -> None:
        if not self.flags.writeable:
            raise ValueError(
                "a tensor's .data is read-only, because graphs keep their values. Write "
                "`x[index] = value` inside `with no_grad():`, or `x.data = new`"
            )
        super().__setitem__(index, value)

    # Whatever is computed from `.data` is a plain array.
    def __array_wrap__(
        self, array: np.ndarray, context: object = None, return_scalar: bool = False
    ) -> Array:
        return array[()] if return_scalar else np.asarray(array)

    def __array_function__(
        self, func: Callable, types: Iterable[type], args: Iterable, kwargs: Mapping
    ) -> Array:
        result = super().__array_function__(func, types, args, kwargs)
        return np.asarray(result) if type(result) is Data else result

    def copy(self, order: Literal["K", "A", "C", "F"] | None = "C") -> Array:
        return np.array(self, order=order)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple:
        return self.copy().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))
