"""The native code that calls a program's kernels in turn, once or for each step of a scan."""

import ctypes
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from . import machine
from .ir import Code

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

# `words` has the number of arrays, and then the kernels.
# An ndarray's data pointer follows the object header (PyArrayObject in NumPy's C API).
DRIVER = f"""{RUN_KERNELS}
define i8 @run(ptr %words, ptr %arrays) nounwind {{
entry:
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
  %passed = call i8 @kernels(ptr %bases, ptr %first)
  ret i8 %passed
}}"""


@functools.cache
def driver() -> Callable[[int, list[np.ndarray]], bool]:
    """Takes the address of the words, and the arrays. Says whether every check passed."""
    (function,) = machine.functions_in(DRIVER, ["run"])
    run = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.py_object)(function.address)
    vars(run)["engine"] = function.engine
    return run


class NextStep(NamedTuple):
    """Between the steps of a scan: old and new state trade places, and rows move on.

    Its last words are how many words back the step starts, and how many steps are left.
    """

    swaps: int
    advances: int

    def write(self, code: Code) -> None:
        def base() -> tuple[str, str]:
            place = code.address("%bases", "ptr", code.word())
            return place, code.value(f"load ptr, ptr {place}")

        for _ in range(self.swaps):
            (here, old), (there, new) = base(), base()
            code.lines += [f"store ptr {new}, ptr {here}", f"store ptr {old}, ptr {there}"]
        for _ in range(self.advances):
            place, row = base()
            code.lines.append(f"store ptr {code.address(row, 'i8', code.word())}, ptr {place}")
        start = code.address("%words", "i64", code.word(), -1)
        left = code.value(f"sub i64 {code.word()}, 1")
        code.lines.append(f"store i64 {left}, ptr {code.address('%words', 'i64', code.words - 1)}")
        again = code.value(f"icmp ne i64 {left}, 0")
        code.lines += [
            f"br i1 {again}, label %again, label %end",
            "again:",
            f"ret ptr {start}",
            "end:",
        ]
