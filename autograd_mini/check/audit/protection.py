"""Keeps a trial edit from doing harm: from changing an array, or from filling the memory."""

import math

import numpy as np

from .tape import Value

MOST_ENTRIES = 20_000_000


def guarded(value: Value) -> Value:
    """An array as a read-only view, since an edit may call a function that writes to it."""
    if isinstance(value, np.ndarray):
        is_large = type(value) is np.ndarray and value.size**2 > MOST_ENTRIES
        value = value.view(_Large) if is_large else value.view()
        value.flags.writeable = False
    return value


def unguarded(value: Value) -> Value:
    return np.asarray(value) if isinstance(value, _Large) else value


class _Large(np.ndarray):
    """Refuses a huge result, as of a long column minus a long row, before it is computed."""

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: Value, **options: Value
    ) -> Value:
        shapes = list(map(np.shape, args))
        if method == "__call__":
            _allow(_of_product(*shapes) if ufunc is np.matmul else np.broadcast_shapes(*shapes))
        options = {k: tuple(map(unguarded, v)) if k == "out" else v for k, v in options.items()}
        result = getattr(ufunc, method)(*map(unguarded, args), **options)
        return result.view(_Large) if type(result) is np.ndarray else result

    def __array_function__(
        self, function: Value, types: Value, args: Value, options: Value
    ) -> Value:
        if function is np.dot or function is np.outer:
            shapes = list(map(np.shape, args[:2]))
            _allow(_of_product(*shapes) if function is np.dot else shapes[0] + shapes[1])
        return super().__array_function__(function, types, args, options)

    def dot(self, other: Value) -> Value:  # type: ignore[override]
        return np.dot(self, other)


def _of_product(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    return a[:-1] + b[1:][-1:]


def _allow(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MOST_ENTRIES:
        raise ValueError("an accident of broadcasting")
