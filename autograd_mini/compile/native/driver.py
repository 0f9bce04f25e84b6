"""The native code that calls a program's kernels in turn."""

import ctypes
import functools
from collections.abc import Callable

import numpy as np

from . import machine

Stretch = Callable[[list[np.ndarray]], bool]  # runs some steps; says whether every check passed
METH_O = 8  # in Python's C API: a function of one argument

# `first` points to each kernel's address and its own words, and then 0.
RUN_KERNELS = """
define i8 @kernels(ptr %bases, ptr %first) nounwind {
entry:
  br label %fetch
fetch:
  %at = phi ptr [%first, %entry], [%next, %work]
  %kernel = load ptr, ptr %at
  %ended = icmp eq ptr %kernel, null
  br i1 %ended, label %stop, label %work
work:
  %own = getelementptr i64, ptr %at, i64 1
  %next = call ptr %kernel(ptr %bases, ptr %own)
  %failed = icmp eq ptr %next, null
  br i1 %failed, label %stop, label %fetch
stop:
  %passed = phi i8 [1, %fetch], [0, %work]
  ret i8 %passed
}"""

# A function of Python's C API, which starts ten times faster than a call through ctypes. It is
# bound to a table of words: the number of arrays, and then the kernels. It takes a list of arrays.
# An ndarray's data pointer follows the object header (PyArrayObject in NumPy's C API).
DRIVER = f"""{RUN_KERNELS}
define ptr @run(ptr %table, ptr %arrays) nounwind {{
entry:
  %header = getelementptr i8, ptr %table, i64 {object.__basicsize__}
  %words = load ptr, ptr %header
  %count = load i64, ptr %words
  %first = getelementptr i64, ptr %words, i64 1
  %bases = alloca ptr, i64 %count
  br label %fill
fill:
  %k = phi i64 [0, %entry], [%k1, %fill]
  %array = call ptr {machine.from_python("PyList_GetItem")}(ptr %arrays, i64 %k)
  %field = getelementptr i8, ptr %array, i64 {object.__basicsize__}
  %data = load ptr, ptr %field
  %base = getelementptr ptr, ptr %bases, i64 %k
  store ptr %data, ptr %base
  %k1 = add i64 %k, 1
  %filling = icmp slt i64 %k1, %count
  br i1 %filling, label %fill, label %run
run:
  %thread = call ptr {machine.from_python("PyEval_SaveThread")}()
  %passed = call i8 @kernels(ptr %bases, ptr %first)
  call void {machine.from_python("PyEval_RestoreThread")}(ptr %thread)
  %long = zext i8 %passed to i64
  %result = call ptr {machine.from_python("PyBool_FromLong")}(i64 %long)
  ret ptr %result
}}
@name = constant [4 x i8] c"run\\00"
@method = global {{ptr, ptr, i32, ptr}} {{ptr @name, ptr @run, i32 {METH_O}, ptr null}}"""

_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


@functools.cache
def _method() -> int:
    """The address of the driver's PyMethodDef. It is never freed: functions use it until exit."""
    (method,) = machine.functions_in(DRIVER, ["method"])
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(method.engine))
    return method.address


def driver(words: list[int] | np.ndarray) -> Stretch:
    return _new_function(_method(), np.asarray(words, np.int64), None)
