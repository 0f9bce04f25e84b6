"""Witnesses that share nothing with the engine."""

import warnings

import numpy as np

import autograd_mini as ag
from autograd_mini.arrays.tree import flatten
from autograd_mini.compile.backends import build
from autograd_mini.trace.cache import TraceCache
from autograd_mini.trace.calls import Call


def leaf(value, name=None):
    return ag.Tensor(value, requires_grad=True, name=name)


def along(f, args, directions, step=1e-4):
    """The slope of `f` in one direction, by a five-point difference."""

    def at(distance):
        return f(*[arg + distance * step * d for arg, d in zip(args, directions, strict=True)])

    return (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * step)


def assert_same(found, expected, tolerance=1e-12):
    """Equal structure, shapes and dtypes; values equal relative to the largest entry or to 1."""
    (found, structure), (expected, expected_structure) = flatten(found), flatten(expected)
    assert structure == expected_structure
    for a, b in zip(found, expected, strict=True):
        a, b = (np.asarray(x.data if isinstance(x, ag.Tensor) else x) for x in (a, b))
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        scale = np.abs(b[np.isfinite(b)] * 1.0).max(initial=1)
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale)


def compiled_result(f, *args, backend):
    """The compiled program's own result: unlike a call, it cannot fall back on `f`."""
    cache, call = TraceCache(f), Call(args, {}, is_differentiable=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ag.UncompiledWarning)
        traced = cache.find_or_learn(call)[1]
    run = build(traced.program, backend)
    assert (type(run).__name__ == "NativeProgram") == (backend == "native")
    outputs = run(call.program_inputs(traced))
    assert outputs is not None
    return outputs
