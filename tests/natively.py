"""Runs functions through the native back end alone, with no way back to NumPy."""

import contextlib
from unittest import mock

from witness import assert_same

from autograd_mini.compile.native import NativeProgram, launch, machine
from autograd_mini.compile.native.tasks import Call
from autograd_mini.trace import Trace


def built(f, *args):
    """`f` returns a list of arrays."""
    with Trace() as trace:
        return NativeProgram(trace.program(f(*map(trace.input, args)))[0])


def numpy_calls(program):
    return [step.node.function for step in program.steps if isinstance(step, Call)]


def assert_native(f, *args, tolerance=1e-12):
    """`f` needs no NumPy call, leaves its arguments alone, and gives NumPy's results."""
    program, copies = built(f, *args), [arg.copy() for arg in args]
    assert numpy_calls(program) == []
    assert_same(program(copies), f(*args), tolerance)
    assert_same(copies, list(args), 0)


@contextlib.contextmanager
def as_if_large():
    """Small arrays get bounds at run time, and are shared among threads."""
    with mock.patch.multiple(launch, LARGEST_BUILT_IN=4, LEAST_SHARED_WORK=50):
        yield


OLDER_X86 = {128: machine.Host("x86-64", "", 128), 256: machine.Host("haswell", "", 256)}


@contextlib.contextmanager
def vectors_of(bits):
    """Compile for a processor with narrower vectors, if this one has wider ones."""
    host = machine.host()
    host = OLDER_X86[bits] if bits < host.bits else host
    with mock.patch.multiple(machine, host=lambda: host, _kernels={}):
        yield host.bits
