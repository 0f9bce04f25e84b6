import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from witness import assert_same, compiled_result

import autograd_mini as ag
from autograd_mini.compile.native import machine


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ["exp", "log", "log1p", "tanh", "sin", "cos", "sign", "sqrt"])
def test_vector_functions_are_as_accurate_as_numpys(name, dtype, random):
    info, function = np.finfo(dtype), getattr(np, name)
    sizes = np.exp(random.uniform(np.log(info.smallest_subnormal), np.log(info.max) - 1, 20_000))
    special = [0, np.inf, np.nan, 1, info.max, np.log(info.max), -np.log(info.tiny) + 5]
    x = np.concatenate([sizes, random.uniform(0, 50, 20_000), np.arange(99) * np.pi / 2, special])
    x = np.concatenate([x, -x]).astype(dtype)
    x = x[~(abs(x) > 1e5)] if name in ("sin", "cos") else x
    with np.errstate(all="ignore"):
        (found,) = compiled_result(lambda x: function(x), x, backend="native")
        expected = function(x.astype(np.longdouble)).astype(dtype)
    np.testing.assert_allclose(found, expected, rtol=4 * info.eps, atol=info.smallest_subnormal)


def test_sine_of_huge_numbers():
    x = np.array([1.0, 1e22])
    assert_same(ag.jit(lambda x: np.sin(x), "native")(x), np.sin(x))


def test_long_float32_sums_keep_their_digits():
    x = np.full(3_000_000, 0.1, "float32")
    assert compiled_result(lambda x: x.sum(), x, backend="native")[0] == pytest.approx(
        3e5, rel=1e-6
    )


def test_nan_goes_through_max_and_min():
    x = np.arange(74.0).reshape(2, 37)
    x[0, 11] = np.nan

    def f(x):
        return [x.max(1), x.min(0), np.maximum(3, x), np.minimum(x, 3), ag.relu(x)]

    assert_same(compiled_result(f, x, backend="native"), f(x))


def products_and_sums(a, b):
    product = a @ b
    return [
        product,
        b.T @ a.T,
        product @ b.T,
        product.sum(0),
        product.max(1),
        product[::-1, ::2] * 2,
    ]


@settings(max_examples=25)
@given(st.tuples(*[st.integers(1, 70)] * 3), st.sampled_from([np.float32, np.float64]))
def test_products_of_any_size(sizes, dtype):
    random = np.random.default_rng(0)
    a, b = (random.normal(size=shape).astype(dtype) for shape in (sizes[:2], sizes[1:]))
    found = compiled_result(products_and_sums, a, b, backend="native")
    assert_same(found, products_and_sums(a, b), 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("bits", [128, 256])
def test_narrower_processors(bits, monkeypatch, random):
    name, features, _ = machine._host()
    monkeypatch.setattr(machine, "_host", lambda: (name, features, bits))
    monkeypatch.setattr(machine, "_kernels", {})
    a, b = random.normal(size=(13, 9)), random.normal(size=(9, 43))
    assert_same(compiled_result(products_and_sums, a, b, backend="native"), products_and_sums(a, b))


def test_large_products_go_to_numpy_between_native_stretches(random):
    a, b = random.normal(size=(300, 200)), random.normal(size=(200, 310))
    assert_same(compiled_result(products_and_sums, a, b, backend="native"), products_and_sums(a, b))


def test_equal_loops_are_compiled_once(monkeypatch):
    monkeypatch.setattr(machine, "_kernels", {})

    def recurrence(x, W):
        for _ in range(200):
            x = np.tanh(W @ x)
        return x.sum()

    args = np.ones(5), np.eye(5) * 1.1
    assert_same(
        compiled_result(ag.grad(recurrence, 1), *args, backend="native"),
        [ag.grad(recurrence, 1)(*args)],
    )
    assert len(machine._kernels) < 20
