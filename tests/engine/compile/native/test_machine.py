import gc
import os
import re
import signal
import subprocess
import sys
import textwrap
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest
from natively import assert_native, built
from witness import assert_same

import autograd_mini as ag
from autograd_mini.compile.native import machine, maths, run, threads


def test_equal_loops_are_compiled_once():
    def recurrence(x, W):
        for _ in range(200):
            x = np.tanh(W @ x)
        return x.sum()

    args = np.ones(5), np.eye(5) * 1.1
    program = built(lambda *args: [ag.grad(recurrence, 1)(*args)], *args)
    assert_same(program(args), [ag.grad(recurrence, 1)(*args)])
    assert len(program.code) < 20


def test_new_lengths_reuse_kernels():
    kernels = set()
    for length in range(1000, 1600):
        kernels |= built(lambda x: [(x * x).sum()], np.ones(length)).code.keys()
    assert len(kernels) <= 8


def test_many_lengths_share_their_working_memory_and_free_it():
    def f(x):
        return [np.sum((y := x * 2) / y.sum())]

    x, programs = np.ones(400_000), []
    tracemalloc.start()
    try:
        for length in range(300_000, 400_000, 10_000):
            programs.append(built(f, x[:length]))
            assert programs[-1]([x[:length]]) == [pytest.approx(1)]
        gc.collect()
        assert x.nbytes < tracemalloc.get_traced_memory()[0] < 2 * x.nbytes
        programs.clear()
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < x.nbytes / 4
    finally:
        tracemalloc.stop()


def test_code_is_freed_with_its_function(monkeypatch):
    monkeypatch.setattr(machine, "_kernels", {})
    monkeypatch.setattr(machine, "MOST_KERNELS", 2)
    f, engines = ag.jit(lambda x: x * 3 - 1, "native"), []
    for length in range(2, 9):
        f(np.ones(length))
        engines.append(weakref.ref(list(machine._kernels.values())[-1].engine))
    del f
    gc.collect()
    assert sum(engine() is not None for engine in engines) == 2


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_while_llvmlite_holds_its_lock(monkeypatch):
    monkeypatch.setattr(machine, "_kernels", {})
    pending = [signal.SIGINT]

    def interrupt():
        while pending:
            signal.pthread_kill(threading.main_thread().ident, pending.pop())

    def f(x):
        return [x * 5 + 1]

    assert_native(lambda x: [x + x], np.ones(3))
    llvm.ffi.register_lock_callback(*(callbacks := (interrupt, lambda: None)))
    try:
        with pytest.raises(KeyboardInterrupt):
            built(f, np.ones(3))
        passed = []
        other = threading.Thread(
            target=lambda: passed.append(assert_native(f, np.ones(4))), daemon=True
        )
        other.start()
        other.join(30)
    finally:
        llvm.ffi.unregister_lock_callback(*callbacks)
    assert passed


def test_a_c_library_that_lacks_a_function_leaves_the_work_to_numpy(monkeypatch):
    assert machine.can_call("floor") and not machine.can_call("no_such_function")
    monkeypatch.setattr(machine, "can_call", lambda *names: "floorf" not in names)
    monkeypatch.setattr(machine, "compiled", None)
    compiled = ag.jit(lambda x: np.floor(x), "native")
    assert [compiled(np.float32(2.5)) for _ in range(2)] == [2, 2]


def test_llvm_calls_no_function_that_was_not_looked_up(monkeypatch):
    if not llvm.get_default_triple().startswith("x86_64"):
        pytest.skip("compiles for the plainest x86 processor, which needs the most functions")
    texts, asked, compile_text = [], set(run.ALWAYS_NEEDED), machine.functions_in
    monkeypatch.setattr(machine, "_kernels", {})
    monkeypatch.setattr(machine, "functions_in", lambda *a: texts.append(a[0]) or compile_text(*a))
    ufuncs = [getattr(np, name) for name in maths.ON_NUMBERS | maths.ON_FLOATS]
    x = np.array([0.5])
    with np.errstate(all="ignore"):
        built(lambda *xs: [f(*[x] * f.nin) for f in ufuncs for x in xs], x, np.float32(x))
    generator, called = machine._target_machine(machine.Host("x86-64", "", 128)), set()
    for text in [*texts, threads.SHARING]:
        with machine._context() as context, llvm.parse_assembly(text, context) as module:
            called |= set(re.findall(r"movabsq\s+\$_?([a-z]\w+),", generator.emit_assembly(module)))
    assert {"fma", "rintf", "floor"} <= called and "hypotf" not in called  # Windows lacks that
    assert called - asked <= set(re.findall(r"@(\w+)", threads.SHARING))


def test_an_llvmlite_that_is_too_old_leaves_the_work_to_numpy(monkeypatch):
    monkeypatch.setattr(machine, "IS_RECENT", False)
    monkeypatch.setattr(machine, "compiled", None)
    assert_same(ag.jit(lambda x: x * 2, "native")(np.ones(2)), np.full(2, 2.0))


def large(x, W):
    y = np.tanh(x @ W)
    return [y, y.sum(), y.sum(0)]


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch, random):
    args = [random.normal(size=shape).astype("float32") for shape in ((4000, 90), (90, 70))]
    program, results = built(large, *args), []
    for count in (1, 2, 5):
        monkeypatch.setenv("OMP_NUM_THREADS", str(count))
        threads.team().dismiss()
        with ThreadPoolExecutor(3) as callers:
            results += callers.map(program, [args] * 9)
        assert len(threads.team().helpers) == count - 1
    threads.team().dismiss()
    assert_same(results[0], large(*args), 1e-5)
    assert_same(results, [results[0]] * len(results), 0)


@pytest.mark.parametrize("position", [0, 333_333, -1])
def test_a_failed_check_in_any_part_stops_the_program(position):
    x = np.ones(500_000)
    program = built(lambda x: [np.sin(x)], x)
    x[position] = 1e22
    assert program.is_shared and program([x]) is None


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_and_exit_with_helpers_at_work():
    script = """
        import atexit, os, numpy as np, autograd_mini as ag
        f, x = ag.jit(lambda x: np.exp(x).sum(), "native"), np.zeros(500_000)
        atexit.register(lambda: print(f(x[1:])))
        f(x)
        if not os.fork():
            print(f(x), f(x[2:]), flush=True)
            os._exit(0)
        os.wait()
        print(f(x))
    """
    command = [sys.executable, "-W", "error", "-c", textwrap.dedent(script)]
    environment = os.environ | {"OMP_NUM_THREADS": "3"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.split() == ["500000.0", "499998.0", "500000.0", "499999.0"]
