"""Sums of products. Each is brought into the shape of a matmul."""

import math
from collections import Counter
from collections.abc import Container

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.op import Array
from .basic import matmul
from .declare import DType, implements, operand, refuse
from .shapes import writable_diagonal

Labelled = tuple[Array, list[int]]  # an array, with a label for each axis


def _arranged(x: Array, order: list[int], shape: list[int]) -> Array:
    """Transposed, then reshaped. A step that would change nothing is not recorded."""
    x = x if order == sorted(order) else x.transpose(order)
    return x if x.shape == tuple(shape) else x.reshape(shape)


def _contract(left: Labelled, right: Labelled, keep: Container[int]) -> Labelled:
    """Multiply two arrays, summing over the labels that they share and that are not kept."""
    (a, a_labels), (b, b_labels) = left, right
    sizes = dict(zip(a_labels + b_labels, a.shape + b.shape, strict=True))
    batch = [k for k in a_labels if k in b_labels and k in keep]
    summed = [k for k in a_labels if k in b_labels and k not in keep]
    rows = [k for k in a_labels if k not in b_labels]
    columns = [k for k in b_labels if k not in a_labels]

    def as_matrices(x: Array, labels: list[int], *groups: list[int]) -> Array:
        order = [labels.index(k) for group in (batch, *groups) for k in group]
        shape = [math.prod(sizes[k] for k in group) for group in (batch, *groups)]
        return _arranged(x, order, shape if batch else shape[1:])

    # matmul is slow on a stack of single rows or columns.
    if batch and summed and not (rows or columns) and a.dtype.kind == "f":
        product = (as_matrices(a, a_labels, summed) * as_matrices(b, b_labels, summed)).sum(-1)
    else:
        a, b = as_matrices(a, a_labels, rows, summed), as_matrices(b, b_labels, summed, columns)
        product = matmul(a, b) if summed else a * b
    labels = batch + rows + columns
    return _arranged(product, [], [sizes[k] for k in labels]), labels


def _parse(operands: tuple) -> tuple[list[Labelled], list[Array]]:
    """Einsum's two notations. The axes under an ellipsis get the labels -1, -2, ..."""
    if isinstance(operands[0], str):
        inputs, arrow, output = operands[0].replace(" ", "").replace("...", ".").partition("->")
        terms = [[... if c == "." else ord(c) for c in t] for t in (*inputs.split(","), output)]
        arrays, result = operands[1:], terms.pop() if arrow else terms.pop() or None
    else:
        arrays, terms = operands[:-1:2], [list(term) for term in operands[1::2]]
        result = list(operands[-1]) if len(operands) % 2 else None
    if len(terms) != len(arrays):
        raise ValueError(f"einsum has subscripts for {len(terms)} operands, but got {len(arrays)}")

    def spelled_out(term: list[Array], count: int) -> list[Array]:
        return [k for label in term for k in (range(-count, 0) if label is ... else [label])]

    arrays = tuple(map(operand, arrays))
    labelled = [
        (a, spelled_out(t, a.ndim - len(t) + 1)) for a, t in zip(arrays, terms, strict=True)
    ]
    uses = Counter(k for _, labels in labelled for k in labels)
    if result is None:
        result = [..., *sorted(k for k in uses if k >= 0 and uses[k] == 1)]
    result = spelled_out(result, sum(k < 0 for k in uses))
    fits = all(a.ndim == len(labels) for a, labels in labelled)
    is_whole = {k for k in uses if k < 0} <= set(result) <= set(uses)
    if not fits or not is_whole or len(set(result)) < len(result):
        raise ValueError(f"einsum's subscripts do not fit shapes {[a.shape for a in arrays]}")
    return labelled, result


def _simplified(term: Labelled, sizes: dict[int, int], needed: set[int]) -> Labelled:
    """Take the diagonal of a repeated label, and sum over labels that nothing else uses."""
    a, labels = term
    for label in [k for k, uses in Counter(labels).items() for _ in range(uses - 1)]:
        first, second = [axis for axis, k in enumerate(labels) if k == label][:2]
        a = writable_diagonal(a, 0, first, second)  # as in NumPy, unlike that of np.diagonal
        labels = [k for axis, k in enumerate(labels) if axis not in (first, second)] + [label]
    shape = tuple(sizes[k] for k in labels)
    a = a if a.shape == shape else np.broadcast_to(a, shape)
    unused = tuple(axis for axis, k in enumerate(labels) if k not in needed)
    return a.sum(unused) if unused else a, [k for k in labels if k in needed]


@implements(np.einsum)
def einsum(
    *operands: Array, optimize: object = False, dtype: DType = None, **options: Array
) -> Array:
    refuse("einsum", **options)
    terms, output = _parse(operands)
    sizes: dict[int, int] = {}
    for a, labels in terms:
        for label, size in zip(labels, a.shape, strict=True):
            if sizes.setdefault(label, size) != size:
                (sizes[label],) = np.broadcast_shapes(sizes[label], size)

    def needed(*others: Labelled) -> set[int]:
        return set(output).union(*(labels for _, labels in others))

    terms = [
        _simplified(term, sizes, needed(*terms[:k], *terms[k + 1 :]))
        for k, term in enumerate(terms)
    ]
    product = terms.pop(0)
    while terms:  # the closest operand first, which keeps the partial products small
        shared = [len(set(labels) & set(product[1])) for _, labels in terms]
        closest = terms.pop(shared.index(max(shared)))
        product = _contract(product, closest, needed(*terms))
    result = product[0].transpose([product[1].index(k) for k in output])
    result = result if output else result[()]
    return result if dtype is None else result.astype(dtype)


@implements(np.tensordot)
def tensordot(a: Array, b: Array, axes: Array = 2) -> Array:
    a, b = operand(a), operand(b)
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    if [a.shape[k] for k in of_a] != [b.shape[k] for k in of_b]:
        raise ValueError(f"axes {of_a} of shape {a.shape} do not match {of_b} of {b.shape}")
    b_labels = [of_a[of_b.index(k)] if k in of_b else a.ndim + k for k in range(b.ndim)]
    return _contract((a, list(range(a.ndim))), (b, b_labels), ())[0]


@implements(np.dot)
def dot(a: Array, b: Array, out: None = None) -> Array:
    if out is not None:
        refuse("dot", out=out)
    a, b = operand(a), operand(b)
    if not (a.ndim and b.ndim):
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Array, b: Array) -> Array:
    a, b = operand(a), operand(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.outer)
def outer(a: Array, b: Array, out: None = None) -> Array:
    refuse("outer", out=out)
    return operand(a).reshape(-1, 1) * operand(b).ravel()


implements(np.vdot)(lambda a, b: matmul(operand(a).ravel(), operand(b).ravel()))


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = operand(a), operand(b)
    ndim = max(a.ndim, b.ndim)
    of_a, of_b = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([k for size in of_a for k in (size, 1)])
    b = b.reshape([k for size in of_b for k in (1, size)])
    return (a * b).reshape([m * n for m, n in zip(of_a, of_b, strict=True)])


@implements(np.cross)
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = np.moveaxis(operand(a), axisa, -1), np.moveaxis(operand(b), axisb, -1)
    if (sizes := (a.shape[-1], b.shape[-1])) != (3, 3):
        raise (TypeError if set(sizes) <= {2, 3} else ValueError)(
            f"cross needs vectors of 3 entries, not {sizes}: in a plane, append a zero to each"
        )
    entries = [a[..., k - 2] * b[..., k - 1] - a[..., k - 1] * b[..., k - 2] for k in range(3)]
    return np.stack(entries, axisc)
