"""The operators and methods of an array, each passed on as the NumPy call that it means."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Method = Callable[..., Any]

UFUNC_METHODS: dict[tuple[Any, str], Method] = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.add, "accumulate"): np.cumsum,
}


def _method(function: Method) -> Method:
    return lambda self, *args, **options: self._call(function, (self, *args), options)


def _operator(function: Method) -> Method:
    return lambda self, other: self._operate(function, (self, other))


def _operators(function: Method) -> tuple[Method, Method, Method]:
    """`x + y`, `y + x` and `x += y`."""
    return (
        _operator(function),
        lambda self, other: self._operate(function, (other, self)),
        lambda self, other: self._update(function, other),
    )


class ArrayLike:
    """A subclass says what a call does (`_call`, `_operate`, `_update`) and has a shape."""

    __slots__ = ()
    shape: Any
    ndim: Any
    _call: Any
    _operate: Any
    _update: Any

    def __array_function__(self, function: Method, types: Any, args: Any, options: Any) -> Any:
        return self._call(function, args, options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if "out" in options or method == "at":
            raise TypeError(
                f"{ufunc.__name__} cannot record a write into a plain array (`array += x`, out=). "
                "Write `array = array + x`, or take plain values with .data or .item()"
            )
        if method == "__call__":
            return self._call(ufunc, args, options)
        if method == "outer":
            left, right = args
            return ufunc(np.reshape(left, np.shape(left) + (1,) * np.ndim(right)), right, **options)
        if (ufunc, method) in UFUNC_METHODS:
            return self._call(UFUNC_METHODS[ufunc, method], args, {"axis": 0, **options})
        return self._call(getattr(ufunc, method), args, options)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lt__, __le__, __eq__ = _operator(np.less), _operator(np.less_equal), _operator(np.equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __ne__ = _operator(np.not_equal)
    __hash__ = object.__hash__

    def __getitem__(self, index: Any) -> Any:
        index = tuple(index) if isinstance(index, tuple) else index  # a named tuple becomes plain
        return self._operate(operator.getitem, (self, index))

    def __neg__(self) -> Any:
        return self._operate(np.negative, (self,))

    __pos__, __abs__, __invert__ = _method(np.positive), _method(np.abs), _method(np.invert)
    sum, mean, prod = _method(np.sum), _method(np.mean), _method(np.prod)
    max, min, var, std = _method(np.max), _method(np.min), _method(np.var), _method(np.std)
    cumsum, trace, dot = _method(np.cumsum), _method(np.trace), _method(np.dot)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    repeat, take, diagonal = _method(np.repeat), _method(np.take), _method(np.diagonal)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    all, any, nonzero = _method(np.all), _method(np.any), _method(np.nonzero)
    clip, round, astype = _method(np.clip), _method(np.round), _method(np.astype)
    conj, copy = _method(np.conjugate), _method(np.copy)
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))

    real = property(_method(np.real))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self._call(np.reshape, (self, shape[0] if len(shape) == 1 else shape), options)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)  # type: ignore

    def __round__(self, digits: int = 0) -> Any:
        return self.round(digits)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a scalar has no len()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __setitem__(self, index: Any, value: Any) -> None:
        raise TypeError(
            "entries cannot be assigned in place: build the new values with np.where, "
            "np.concatenate or np.stack"
        )
