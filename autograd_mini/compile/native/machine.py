"""Kernels become machine code here, once each."""

import concurrent.futures
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import llvmlite.binding as llvm

from .ir import Code
from .launch import Kernel

OLDEST_LLVM = 15  # that of llvmlite 0.44
IS_RECENT = llvm.llvm_version_info[0] >= OLDEST_LLVM
MOST_KERNELS = 512  # in the cache; a program keeps its own alive

Result = TypeVar("Result")


class Host(NamedTuple):
    name: str  # of the processor
    features: str
    bits: int  # in a vector


class Function(NamedTuple):
    address: int
    engine: llvm.ExecutionEngine  # keeps the code in memory


_lock = threading.Lock()
_kernels: dict[Kernel, Function] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def _uninterrupted(work: Callable[[], Result]) -> Result:
    """Ctrl-C inside llvmlite can leave its lock held. Only the main thread gets signals."""
    future: concurrent.futures.Future[Result] = concurrent.futures.Future()

    def run() -> None:
        with _lock:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    thread = threading.Thread(target=run, name="autograd_mini compiler")
    try:
        thread.start()
    except RuntimeError:  # Python is shutting down
        run()
    else:
        thread.join()
    return future.result()


def compiled(kernels: Iterable[Kernel]) -> dict[Kernel, Function]:
    known = {kernel: _kernels.get(kernel) for kernel in kernels}
    found = {kernel: function for kernel, function in known.items() if function}
    missing = [kernel for kernel in known if kernel not in found]
    if missing:
        texts, declarations = {}, dict[str, str]()
        for number, kernel in enumerate(missing):
            kernel.write(code := Code(declarations))
            texts[f"kernel{number}"] = code.text(f"kernel{number}")
        text = "\n".join([*declarations.values(), *texts.values()])
        found |= zip(missing, functions_in(text, list(texts)), strict=True)
        _uninterrupted(lambda: _remember(found))  # letting go of code calls llvmlite too
    return found


def _remember(functions: dict[Kernel, Function]) -> None:
    _kernels.update(functions)
    for oldest in list(_kernels)[:-MOST_KERNELS]:
        del _kernels[oldest]


def functions_in(text: str, names: list[str]) -> list[Function]:
    """Compile LLVM text. It is already in vectors, and so needs no optimising."""
    target = host()

    def work() -> list[Function]:
        with _context() as context, llvm.parse_assembly(text, context) as module:
            code = _code_generator(target).emit_object(module)
        # An engine that compiled for itself would keep 0.8 MB of tables as long as its code.
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(target))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return [Function(engine.get_global_value_address(name), engine) for name in names]

    return _uninterrupted(work)


def from_python(name: str) -> str:
    """A function of Python's C API, as LLVM text."""
    address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
    return f"inttoptr (i64 {address} to ptr)"


def _context() -> llvm.ContextRef:
    if llvm.llvm_version_info[0] == OLDEST_LLVM:  # there the type `ptr` must be asked for
        return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
    return llvm.create_context()


def _target_machine(target: Host) -> llvm.TargetMachine:
    triple = llvm.Target.from_default_triple()
    return triple.create_target_machine(target.name, target.features, opt=2, jit=True)


_code_generator = functools.cache(_target_machine)


@functools.cache
def host() -> Host:
    def work() -> Host:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features()
        bits = 512 if features.get("avx512f") else 256 if features.get("avx") else 128
        return Host(llvm.get_host_cpu_name(), features.flatten(), bits)

    return _uninterrupted(work)


@functools.cache
def can_call(*names: str) -> bool:
    """Whether the process has these C functions. LLVM ends the process if it misses one."""
    target = host()

    def work() -> bool:
        with llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(target)):
            return all(map(llvm.address_of_symbol, names))  # an engine loads the process's symbols

    return _uninterrupted(work)
