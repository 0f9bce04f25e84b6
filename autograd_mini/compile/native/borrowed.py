"""NumPy's own C loops, called from native code: for `tan` and its like, and for LAPACK."""

import ctypes
import functools
import re
from typing import NamedTuple

import numpy as np

from ...trace import Variable
from .ir import BITS, Code, Integer, Vector
from .launch import Launch, Listed
from .tasks import Call

PREFIX = "np."  # of the op of a Map that borrows a loop
# The ufuncs behind numpy.linalg, by the function and its arguments after the matrices.
# Where the function would raise an error, they give NaN.
LINEAR_ALGEBRA: dict[tuple, str] = {
    (np.linalg.solve,): "solve",
    (np.linalg.inv,): "inv",
    (np.linalg.det,): "det",
    (np.linalg.slogdet,): "slogdet",
    (np.linalg.cholesky,): "cholesky_lo",
    (np.linalg.eigh, "L"): "eigh_lo",
    (np.linalg.eigvalsh, "L"): "eigvalsh_lo",
}


class _UfuncObject(ctypes.Structure):
    """The start of PyUFuncObject, in NumPy's C API."""

    _fields_ = [
        ("header", ctypes.c_byte * object.__basicsize__),
        *[(name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")],
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
        ("ntypes", ctypes.c_int),
    ]


@functools.cache
def inner_loop(ufunc: np.ufunc | None, letter: str) -> tuple[int, int] | None:
    """The address of the loop for arrays of this type, such as "d", and of the data it takes."""
    types = ufunc and f"{letter * ufunc.nin}->{letter * ufunc.nout}"
    if not ufunc or types not in ufunc.types:
        return None
    fields, k = _UfuncObject.from_address(id(ufunc)), ufunc.types.index(types)
    is_as_expected = (fields.nargs, fields.ntypes) == (ufunc.nargs, ufunc.ntypes)
    if not (is_as_expected and fields.functions and fields.functions[k]):
        return None
    return fields.functions[k], fields.data[k] if fields.data else 0


def matrix_ufunc(step: Variable) -> np.ufunc | None:
    """The ufunc that does this step's work on float64 matrices, if it has one."""
    settings = step.args[len(step.operands) :]
    if step.options or any(type(setting) is not str for setting in settings):
        return None
    name = LINEAR_ALGEBRA.get((step.function, *settings), "")
    ufunc = getattr(getattr(np.linalg, "_umath_linalg", None), name, None)
    return ufunc if inner_loop(ufunc, "d") else None


def _call(code: Code, loop: tuple[int, int], pointers: list[str], sizes: str, steps: str) -> None:
    function, data = (f"inttoptr (i64 {address} to ptr)" for address in loop)
    arrays = code.on_stack("ptr", pointers)
    code.lines.append(f"call void {function}(ptr {arrays}, ptr {sizes}, ptr {steps}, ptr {data})")


def elementwise(op: str, *args: Vector) -> Vector:
    x, code = args[0], args[0].code
    loop = inner_loop(getattr(np, op.removeprefix(PREFIX)), x.kind[0])
    assert loop, "the lowering has asked for it"
    pointers = [code.on_stack(x.type, [arg.name]) for arg in args] + [code.allocate(x.type)]
    steps: list[Integer] = [BITS[x.kind] // 8] * len(pointers)
    _call(code, loop, pointers, code.on_stack("i64", [x.lanes]), code.on_stack("i64", steps))
    return code.load(pointers[-1], x.kind, x.lanes)


class MatrixKernel(NamedTuple):
    """Its words are the arrays, and then the sizes and the steps that the loop takes."""

    loop: tuple[int, int]
    arrays: int
    sizes: int
    steps: int

    def write(self, code: Code) -> None:
        pointers = [code.pointer() for _ in range(self.arrays)]
        sizes, steps = (
            code.on_stack("i64", [code.word() for _ in range(count)])
            for count in (self.sizes, self.steps)
        )
        _call(code, self.loop, pointers, sizes, steps)


def launch(call: Call) -> Launch:
    """The call's views hold float64, and have one leading axis over their matrices."""
    ufunc, views = call.node.function, call.sources + call.targets
    lengths = [length for view in views for length in view.shape[1:]]
    by_name = dict(zip(re.findall(r"\w+", ufunc.signature), lengths, strict=True))
    sizes = [views[0].shape[0], *by_name.values()]
    strides = [view.strides[0] for view in views] + [s for view in views for s in view.strides[1:]]
    loop = inner_loop(ufunc, "d")
    assert loop, "the lowering has asked for it"
    kernel = MatrixKernel(loop, len(views), len(sizes), len(strides))
    work = (*views[0].shape, max(lengths))
    return Launch(kernel, Listed(work, views, sizes + [8 * stride for stride in strides]))
