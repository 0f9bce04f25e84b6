"""Every op against NumPy for values, and against finite differences to second order."""

import numpy as np
import pytest
from op_table import CASES
from witness import along, assert_same, compiled_result, leaf

import autograd_mini as ag
from autograd_mini.arrays import dispatch, operators
from autograd_mini.arrays.operators import OPS
from autograd_mini.arrays.tree import flatten

TOLERANCES = {np.float64: 1e-11, np.float32: 2e-4}


def arguments(shapes, dtype=np.float64, seed=0):
    """Evenly spread and all different, so that no kink is within reach of a finite difference."""
    sizes = [int(np.prod(shape)) for shape in shapes]
    values = np.random.default_rng(seed).permutation(np.linspace(0.2113, 0.7937, sum(sizes)))
    parts = np.split(values.astype(dtype), np.cumsum(sizes)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def scalar(f):
    return lambda *args: sum(np.sum(np.sin(out + 0.3)) for out in flatten(f(*args))[0])


def gradient(f, count):
    return ag.grad(scalar(f), tuple(range(count)))


@pytest.mark.parametrize("name", CASES)
def test_values_and_two_derivatives(name):
    f, shapes = CASES[name]
    args, directions = arguments(shapes), arguments(shapes, seed=1)
    first = gradient(f, len(args))

    def slope(*args):
        return sum(np.sum(g * d) for g, d in zip(first(*args), directions, strict=True))

    others = arguments(shapes, seed=2)
    step = 1e-6 if "deg" in name else 1e-4
    second = ag.grad(slope, tuple(range(len(args))))(*args)
    assert slope(*args) == pytest.approx(
        along(scalar(f), args, directions, step), rel=1e-7, abs=1e-8
    )
    curvature = sum(np.sum(h * d) for h, d in zip(second, others, strict=True))
    assert curvature == pytest.approx(along(slope, args, others, step), rel=1e-6, abs=1e-7)

    for dtype, tolerance in TOLERANCES.items():
        cast = [arg.astype(dtype) for arg in args]
        assert_same(flatten(f(*map(leaf, cast)))[0], flatten(f(*cast))[0], tolerance)
        assert_same(first(*cast), tuple(g.astype(dtype) for g in first(*args)), tolerance)


@pytest.mark.parametrize("batch", range(12))
def test_compiled(batch, backend):
    """Each back end sees every case; the dtypes take turns, to keep compiling quick."""
    cases = [CASES[name] for name in list(CASES)[batch::12]]
    dtype = list(TOLERANCES)[(batch + (backend == "native")) % 2]

    def everything(all_args):
        pairs = zip(cases, all_args, strict=True)
        return [(f(*args), gradient(f, len(args))(*args)) for (f, _), args in pairs]

    all_args = [arguments(shapes, dtype) for _, shapes in cases]
    found = compiled_result(everything, all_args, backend=backend)
    assert_same(found, flatten(everything(all_args))[0], TOLERANCES[dtype])


def test_the_table_covers_every_op(monkeypatch):
    called = set()

    class Noting(dict):
        def __getitem__(self, function):
            called.add(function)
            return OPS[function]

        def get(self, function):
            return self[function] if function in OPS else None

    for module in (dispatch, operators):
        monkeypatch.setattr(module, "OPS", Noting())
    for f, shapes in CASES.values():
        f(*map(leaf, arguments(shapes)))
    assert set(OPS) - called == set()
    own = {name: getattr(getattr(ag, name), "forward", getattr(ag, name)) for name in ag.__all__}
    ops = [name for name, f in own.items() if ".ops." in getattr(f, "__module__", "")]
    assert "sigmoid" in ops
    ops.remove("primitive")
    assert [name for name in ops if not any(f"ag.{name}(" in case for case in CASES)] == []


@pytest.mark.parametrize("name", CASES)
def test_a_batch_of_rows_is_the_rows_one_by_one(name):
    f, shapes = CASES[name]
    x, *others = arguments(shapes)

    def flat(x):
        return np.concatenate([np.ravel(out) for out in flatten(f(x, *others))[0]])

    value, pull_back = ag.vjp(flat, x)
    rows = [pull_back(unit)[0] for unit in np.eye(value.size)]
    assert_same(ag.jacobian(flat)(x), np.reshape(rows, value.shape + x.shape))
