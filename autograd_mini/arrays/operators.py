"""The operators and methods of an array, each passed on as the NumPy call that it means."""

import operator
from collections.abc import Callable, Iterator

import numpy as np

from ..core.op import Array
from .tree import tree_map
from .values import concrete

Function = Callable[..., Array]
Options = dict[str, Array]

# The `ops` package fills these. OPS maps a NumPy function, or the name of one of SciPy's, to the
# form that can be recorded. CONSTANT has the functions whose slope is zero, such as `floor`.
OPS: dict[object, Array] = {}
CONSTANT: set[Function] = set()

UFUNC_METHODS: dict[tuple[np.ufunc, str], Function] = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
}

# These make a new array, whatever the values of their arguments. Most reach us through `like=`.
CONSTRUCTORS = {
    np.zeros, np.ones, np.empty, np.eye, np.identity, np.tri,
    np.zeros_like, np.ones_like, np.empty_like,
}  # fmt: skip


def recordable_form(function: Function) -> Function | None:
    """Our version of a NumPy function, if any. SciPy's ufuncs are looked up by name."""
    return OPS.get(function) or (OPS.get(function.__name__) if type(function) is np.ufunc else None)


def _method(function: Function) -> Function:
    return lambda self, *args, **options: self._call(function, (self, *args), options)


def _operator(ufunc: np.ufunc) -> Function:
    def forwards(self: "ArrayLike", other: Array) -> Array:
        if getattr(other, "__array_ufunc__", True) is None:  # it asks to do the operation itself
            return NotImplemented
        if other is self and ufunc is np.multiply and other.dtype.kind == "f":
            return self._apply(OPS[np.square], (self,))  # `x * x` then has one rule to run, not two
        op = OPS.get(ufunc)
        return self._apply(op, (self, other)) if op else self._call(ufunc, (self, other), {})

    return forwards


def _operators(ufunc: np.ufunc) -> tuple[Function, Function, Function]:
    """`x + y`, `y + x` and `x += y`."""

    def reflected(self: "ArrayLike", other: Array) -> Array:
        op = OPS.get(ufunc)
        return self._apply(op, (other, self)) if op else self._call(ufunc, (other, self), {})

    return _operator(ufunc), reflected, lambda self, other: OPS[operator.iadd](self, ufunc, other)


class ArrayLike:
    """The base of Tensors and tracers. A subclass has a shape, and the three methods below."""

    __slots__ = ()
    __array_priority__ = __pandas_priority__ = 10_000  # in `other * self`, we are asked first
    shape: tuple[int, ...]
    ndim: int
    dtype: np.dtype
    _apply: Function  # (op, args): run one of our ops
    _call: Function  # (function, args, options): run any NumPy function
    _to_fill: Function  # (array): a new plain array, wrapped so that writes to it are recorded

    def __array_function__(
        self, function: Function, types: object, args: tuple, options: Options
    ) -> Array:
        if function in CONSTRUCTORS:
            args, options = tree_map(concrete, (args, options))
            return self._to_fill(function(*args, **options))
        if function in (np.array, np.asarray, np.full, np.arange):  # with `like=`
            made = self._call(function, args, options)
            return self._to_fill(made) if type(made) is np.ndarray else made
        return self._call(function, args, options)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: Array, **options: Array
    ) -> Array:
        if not options and method == "__call__" and ufunc in OPS:
            return self._apply(OPS[ufunc], args)
        if "out" in options and len(options["out"]) == 1:
            (options["out"],) = options["out"]
        if method == "__call__":
            return self._call(ufunc, args, options)
        if method == "outer":
            left, right = args
            return ufunc(np.reshape(left, np.shape(left) + (1,) * np.ndim(right)), right, **options)
        if (ufunc, method) in UFUNC_METHODS:
            return self._call(UFUNC_METHODS[ufunc, method], args, {"axis": 0, **options})
        if method == "at":
            return OPS[np.ufunc.at](ufunc, *args)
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

    def __getitem__(self, index: Array) -> Array:
        index = tuple(index) if isinstance(index, tuple) else index  # a named tuple becomes plain
        return OPS[operator.getitem](self, index)

    def __setitem__(self, index: Array, new: Array) -> None:
        OPS[operator.setitem](self, tuple(index) if isinstance(index, tuple) else index, new)

    def __neg__(self) -> Array:
        return self._apply(OPS[np.negative], (self,))

    __pos__, __abs__, __invert__ = _method(np.positive), _method(np.abs), _method(np.invert)
    sum, mean, prod = _method(np.sum), _method(np.mean), _method(np.prod)
    max, min, var, std = _method(np.max), _method(np.min), _method(np.var), _method(np.std)
    cumsum, cumprod = _method(np.cumsum), _method(np.cumprod)
    trace, dot = _method(np.trace), _method(np.dot)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    repeat, take, diagonal = _method(np.repeat), _method(np.take), _method(np.diagonal)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    all, any, nonzero = _method(np.all), _method(np.any), _method(np.nonzero)
    clip, round = _method(np.clip), _method(np.round)
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))
    real, imag = property(_method(np.real)), property(_method(np.imag))

    def conj(self) -> Array:
        return self._call(np.conjugate, (self,), {}) if self.dtype.kind == "c" else self

    def astype(self, *args: Array, **options: Array) -> Array:
        return OPS[np.astype](self, *args, **options)

    def copy(self, order: str = "C") -> Array:
        return self._call(np.copy, (self, order), {})

    def reshape(self, *shape: Array, **options: Array) -> Array:
        return self._call(np.reshape, (self, shape[0] if len(shape) == 1 else shape), options)

    def transpose(self, *axes: Array) -> Array:
        return self._call(np.transpose, (self, axes[0] if len(axes) == 1 else axes or None), {})

    def flatten(self, order: str = "C") -> Array:
        return self.ravel(order).copy()

    def fill(self, value: Array) -> None:
        self[...] = value

    def sort(self, *args: Array, **options: Array) -> None:
        self[...] = self._call(np.sort, (self, *args), options)

    def __round__(self, digits: int = 0) -> Array:
        return self.round(digits)

    def __divmod__(self, other: Array) -> tuple[Array, Array]:
        return self // other, self % other

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a scalar has no len()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Array) -> bool:
        return bool((self == value).any())


def call_into(out: Array, function: Function, args: tuple, options: Options) -> Array:
    """`function(..., out=out)`, for a Tensor or a tracer as `out`."""
    result = function(*args, **{key: value for key, value in options.items() if key != "out"})
    if "where" in options and isinstance(function, np.ufunc):
        raise TypeError("where= cannot be recorded along with out=: use np.where")
    result = np.broadcast_to(result, out.shape) if isinstance(function, np.ufunc) else result
    return OPS[operator.iadd](out, None, result.copy())
