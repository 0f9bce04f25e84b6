"""Kernels become machine code here, once each, and a small driver calls them in turn."""

import ctypes
import functools
import threading
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from .ir import Code

MOST_KERNELS = 2048  # in the cache; a program keeps its own alive

# run(words, arrays): `words` has the number of arrays and of repeats, then each kernel's address
# and its own words, then 0. Returns the number of repeats that passed their checks. An ndarray's
# data pointer follows the object header (PyArrayObject in NumPy's C API).
DRIVER = f"""
declare ptr @PyList_GetItem(ptr, i64)
define i64 @run(ptr %words, ptr %arrays) nounwind {{
entry:
  %count = load i64, ptr %words
  %second = getelementptr i64, ptr %words, i64 1
  %repeats = load i64, ptr %second
  %first = getelementptr i64, ptr %words, i64 2
  %bases = alloca ptr, i64 %count
  br label %fill
fill:
  %k = phi i64 [0, %entry], [%k1, %fill]
  %array = call ptr @PyList_GetItem(ptr %arrays, i64 %k)
  %field = getelementptr i8, ptr %array, i64 {object.__basicsize__}
  %data = load ptr, ptr %field
  %base = getelementptr ptr, ptr %bases, i64 %k
  store ptr %data, ptr %base
  %k1 = add i64 %k, 1
  %filling = icmp slt i64 %k1, %count
  br i1 %filling, label %fill, label %repeat
repeat:
  %done = phi i64 [0, %fill], [%done1, %finished]
  br label %fetch
fetch:
  %at = phi ptr [%first, %repeat], [%next, %work]
  %kernel = load ptr, ptr %at
  %ended = icmp eq ptr %kernel, null
  br i1 %ended, label %finished, label %work
work:
  %own = getelementptr i64, ptr %at, i64 1
  %next = call ptr %kernel(ptr %bases, ptr %own)
  %failed = icmp eq ptr %next, null
  br i1 %failed, label %stop, label %fetch
finished:
  %done1 = add i64 %done, 1
  %again = icmp slt i64 %done1, %repeats
  br i1 %again, label %repeat, label %stop
stop:
  %result = phi i64 [%done, %work], [%done1, %finished]
  ret i64 %result
}}"""


class NextStep(NamedTuple):
    """Between the steps of a scan: old and new state trade places, and rows move on."""

    swaps: int
    advances: int

    def write(self, code: Code, vector_bits: int) -> None:
        def base() -> tuple[str, str]:
            place = code.address("%bases", "ptr", code.word())
            return place, code.value(f"load ptr, ptr {place}")

        for _ in range(self.swaps):
            (here, old), (there, new) = base(), base()
            code.lines += [f"store ptr {new}, ptr {here}", f"store ptr {old}, ptr {there}"]
        for _ in range(self.advances):
            place, row = base()
            code.lines.append(f"store ptr {code.address(row, 'i8', code.word())}, ptr {place}")


_lock = threading.Lock()
_kernels: dict[Any, tuple[int, Any]] = {}


def compiled(kernels: list[Any]) -> dict[Any, tuple[int, Any]]:
    """For each kernel its address, and the object that keeps its code in memory."""
    with _lock:
        missing = [kernel for kernel in dict.fromkeys(kernels) if kernel not in _kernels]
        if missing:
            texts, declarations = [], dict[str, str]()
            for number, kernel in enumerate(missing):
                code = Code(declarations)
                kernel.write(code, _host()[2])
                texts.append(code.text(f"kernel{number}"))
            engine = _engine("\n".join([*declarations.values(), *texts]))
            for number, kernel in enumerate(missing):
                _kernels[kernel] = engine.get_function_address(f"kernel{number}"), engine
        found = {kernel: _kernels[kernel] for kernel in kernels}
        for oldest in list(_kernels)[:-MOST_KERNELS]:
            del _kernels[oldest]
        return found


@functools.cache
def driver() -> Any:
    llvm.add_symbol(
        "PyList_GetItem", ctypes.cast(ctypes.pythonapi.PyList_GetItem, ctypes.c_void_p).value
    )
    with _lock:
        engine = _engine(DRIVER)
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object)
    function: Any = signature(engine.get_function_address("run"))
    function.engine = engine
    return function


@functools.cache
def _host() -> tuple[str, str, int]:
    """This processor's name, its features, and the width of its vectors in bits."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    bits = 512 if features.get("avx512f") else 256 if features.get("avx") else 128
    return llvm.get_host_cpu_name(), features.flatten(), bits


def _engine(text: str) -> Any:
    """The text is already in vectors, so the one pass needed puts its variables in registers."""
    name, features, _ = _host()
    machine = llvm.Target.from_default_triple().create_target_machine(
        name, features, opt=2, jit=True
    )
    module = llvm.parse_assembly(text, llvm.create_context())
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine
