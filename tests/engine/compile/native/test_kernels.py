import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from natively import as_if_large, assert_native, built, numpy_calls, vectors_of
from witness import assert_same

import autograd_mini as ag


@pytest.mark.parametrize("bits", [128, 256, 512])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_vector_functions_are_as_accurate_as_numpys(dtype, bits, random):
    info = np.finfo(dtype)
    sizes = np.exp(random.uniform(np.log(info.smallest_subnormal), np.log(info.max) - 1, 10_000))
    special = [0, np.inf, np.nan, 1, info.max, np.log(info.max), -np.log(info.tiny) + 5]
    x = np.concatenate([sizes, random.uniform(0, 50, 10_000), np.arange(99) * np.pi / 2, special])
    x = np.concatenate([x, -x]).astype(dtype)
    angles = x[~(abs(x) > 1e5)]

    def f(x, angles):
        others = np.exp, np.log, np.log1p, np.tanh, np.sign, np.sqrt, np.floor, np.rint
        others += (
            np.expm1,
            np.log2,
            np.exp2,
            lambda x: np.hypot(x, x[::-1] / 2),
            lambda x: np.hypot(x, np.roll(x, 1)),
        )
        return [np.sin(angles), np.cos(angles), *(function(x) for function in others)]

    with np.errstate(all="ignore"), vectors_of(bits):
        found = built(f, x, angles)([x, angles])
        expected = [
            y.astype(dtype) for y in f(x.astype(np.longdouble), angles.astype(np.longdouble))
        ]
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=4 * info.eps, atol=info.smallest_subnormal)


@pytest.mark.parametrize("exponent", [3, -2, 1.5, 2.5, -0.5, -1.5, 1.7])
def test_powers_at_every_extreme(exponent):
    x = np.array([-np.inf, -2, -0.0, 0, 1e-100, 0.3, 7, 1e300, np.inf, np.nan])
    with np.errstate(all="ignore"):
        program = built(lambda x: [x**exponent], x)
        np.testing.assert_allclose(program([x])[0], x**exponent, rtol=1e-15)


def test_sine_of_huge_numbers():
    x = np.array([1.0, 1e22])
    assert_same(ag.jit(lambda x: np.sin(x), "native")(x), np.sin(x))


def test_logaddexp_at_every_extreme():
    x = np.array([-np.inf, -1e300, -800, -30, -1e-9, 0, 0.5, 40, 800, np.inf, np.nan])
    with np.errstate(all="ignore"):
        program = built(lambda a, b: [np.logaddexp(a[:, None], b)], x, x)
        np.testing.assert_allclose(program([x, x])[0], np.logaddexp(x[:, None], x), rtol=1e-15)
    assert numpy_calls(program) == []


def test_integer_division_rounds_down_and_leaves_zero_to_numpy():
    a, b = np.arange(-9, 10)[:, None], np.array([-4, -1, 1, 2, 7])

    def f(a, b):
        return [a // b, a % b]

    assert_native(f, a, b)
    assert built(f, a, b)([a, b * 0]) is None
    assert built(f, a, b)([a * 0 + np.iinfo(np.int64).min, b]) is None


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_remainders_and_binary_logarithms_are_exact(dtype, random):
    a = np.concatenate([random.normal(size=500) * 99, np.arange(-99, 99) / 10, [-1e-30, np.nan]])
    b, powers = np.array([0.1, -0.3, 1, 2 * np.pi]), 2.0 ** np.arange(-140, 120)
    args = [x.astype(dtype) for x in (a[:, None], b, powers)]
    assert_native(lambda a, b, powers: [a % b, np.log2(powers)], *args, tolerance=0)


def test_where_mixes_dtypes():
    def f(x, n, mask):
        return [
            np.where(n, x, n),
            np.where(x, mask, 2.5),
            np.where(mask, n, x > 0),
            np.where(mask, 1, x),
        ]

    assert_native(f, np.float32([0, 1.5, -2]), np.int32([3, 0, -1]), np.array([True, False, True]))


def test_any_all_and_diagonals():
    def f(x):
        return [np.any(x), np.any(x > 1, 0), np.all(x, 1, keepdims=True), np.diagonal(x, 1) * 2]

    assert_native(f, np.array([[0, 2, np.nan], [1, -1, 0.5]]))


def test_a_python_integer_counts_natively():
    program = built(lambda n: [n + 1, n % 3 == 1], 7)
    assert numpy_calls(program) == []
    assert_same(program([7]), [np.int64(8), np.True_])


def test_long_float32_sums_keep_their_digits():
    x = np.full(3_000_000, 0.1, "float32")
    assert built(lambda x: [x.sum()], x)([x])[0] == pytest.approx(3e5, rel=1e-6)


def test_deep_float32_products_keep_their_digits():
    x = np.full((2, 700_000), 0.1, "float32")
    assert built(lambda x: [x @ x.T], x)([x])[0] == pytest.approx(np.full((2, 2), 7e3), rel=1e-4)


def test_nan_goes_through_max_and_min():
    x = np.arange(74.0).reshape(2, 37)
    x[0, 11] = np.nan
    assert_native(lambda x: [x.max(1), x.min(0), np.maximum(3, x), np.minimum(x, 3), ag.relu(x)], x)


@pytest.mark.parametrize("integer", [np.int64, np.int32, np.uint8, np.array])
def test_numpy_integers_stand_for_pythons(integer, random):
    zero, one = integer(0), integer(1)

    def f(x):
        return [
            *(x.sum(zero), x.max((zero, one)), x.min(one, keepdims=one), np.mean(x, one)),
            *(np.cumsum(x, one), x.transpose(one, zero), x.reshape(integer(12)), x**one),
            *(x[one], x[one:, :one], x[::one, one], np.concatenate([x, x], one)),
        ]

    assert_native(f, random.normal(size=(3, 4)))


def test_an_axis_that_is_an_argument_is_read_at_each_call():
    x, f = np.arange(9.0).reshape(3, 3), ag.jit(lambda x, start: x[start : start + 1], "native")
    assert_same([f(x, np.int64(0)), f(x, np.int64(2))], [x[:1], x[2:]])


def arrays(random, dtype, *shapes):
    return [random.normal(size=shape).astype(dtype) for shape in shapes]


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


DTYPES = st.sampled_from([np.float32, np.float64])
SCALES = st.sampled_from([contextlib.nullcontext, as_if_large])
WIDTHS = st.sampled_from([128, 256, 512])


@settings(max_examples=15)
@given(st.tuples(*[st.integers(1, 70)] * 3), DTYPES, SCALES, WIDTHS)
def test_products_of_any_size(sizes, dtype, scale, bits):
    a, b = arrays(np.random.default_rng(0), dtype, sizes[:2], sizes[1:])
    with scale(), vectors_of(bits):
        assert_native(products_and_sums, a, b, tolerance=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("bits", [128, 256, 512])
def test_large_products(bits, random):
    a, b = arrays(random, float, (301, 530), (530, 277))
    with vectors_of(bits) as bits:
        program = built(products_and_sums, a, b)
    assert_same(program([a, b]), products_and_sums(a, b))
    assert bool(numpy_calls(program)) == (bits == 128)


@settings(max_examples=15)
@given(st.integers(1, 99), st.tuples(*[st.integers(1, 5)] * 3), DTYPES, SCALES)
def test_batches_of_tiny_products(batch, sizes, dtype, scale):
    def f(a, b):
        return [
            a @ b,
            a[:, :1] @ b[0],
            a[0] @ b[..., :1],
            a[0] @ b,
            b.mT @ a.mT,
            a[..., :1] * b[:, :1],
        ]

    a, b = arrays(np.random.default_rng(0), dtype, (batch, *sizes[:2]), (batch, *sizes[1:]))
    with scale():
        assert_native(f, a, b, tolerance=100 * np.finfo(dtype).eps)


@settings(max_examples=30)
@given(st.data(), st.lists(st.sampled_from([1, 2, 3, 9, 37, 70]), min_size=1, max_size=3), DTYPES)
def test_reductions_and_running_sums_over_any_axes(data, shape, dtype):
    axes = tuple(data.draw(st.sets(st.integers(0, len(shape) - 1))))
    order = data.draw(st.permutations(range(len(shape))))

    def f(x, row):
        y = (x * row).transpose(order)
        return [y.sum(axes), x.max(axes), (x > 0).sum(axes), np.cumsum(y, order[0])]

    x, row = arrays(np.random.default_rng(0), dtype, shape, shape[-1:])
    with data.draw(SCALES)(), vectors_of(data.draw(WIDTHS)):
        assert_native(f, x, row, tolerance=100 * np.finfo(dtype).eps)


def test_unknown_functions_run_between_native_stretches(random):
    def f(x):
        q, r = np.linalg.qr(x * 2)
        return [np.linalg.solve(r, q.T) + 1, np.sort(x, 0)]

    x = random.normal(size=(4, 4))
    assert_same(built(f, x)([x]), f(x))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_numpys_own_loops_give_numpys_results(dtype, random):
    def f(x, y):
        return [np.tan(x), np.log10(abs(x)), np.arctan2(x, y), x // y, np.fmax(x, y[:, :1])]

    for shape in ((1, 1), (3, 70), (2, 40_001)):
        assert_native(f, *arrays(random, dtype, shape, shape), tolerance=0)
    assert_native(lambda n: [np.log10(10.0**n), np.exp2(n)], np.arange(20.0), tolerance=0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("batches", [((), ()), ((3,), ()), ((2, 1), (4,))])
def test_linear_algebra_needs_no_python(dtype, batches, random):
    def f(a, b):
        lower = np.linalg.cholesky(1.0 * a @ a.mT)
        found = [np.linalg.solve(a.mT, b[..., ::-1]), np.linalg.inv(a), np.linalg.det(a), lower]
        return [*found, *np.linalg.slogdet(-a), *np.linalg.eigh(a), np.linalg.eigvalsh(a)]

    a = (3 * random.normal(size=(*batches[0], 5, 5)) + 20 * np.eye(5)).astype(dtype)
    b = (9 * random.normal(size=(*batches[1], 5, 2))).astype(dtype)
    assert_native(f, a, b, tolerance=1e-6 if dtype == np.float32 else 1e-12)


@pytest.mark.parametrize("f", [np.linalg.inv, np.linalg.cholesky, lambda a: np.linalg.solve(a, a)])
def test_a_singular_matrix_is_numpys_error(f):
    compiled = ag.jit(lambda a: f(a)[0, 0, 0], "native")
    assert [compiled(np.stack([np.eye(2)] * 2)) for _ in range(3)] == [1] * 3
    with pytest.raises(np.linalg.LinAlgError):
        compiled(np.stack([np.eye(2), np.ones((2, 2))]))


@settings(max_examples=20)
@given(st.integers(1, 90), st.integers(1, 90), DTYPES, SCALES)
def test_convolutions_and_searches(m, n, dtype, scale):
    def f(a, v):
        ties = np.rint(a[:, None] * v)
        found = [np.convolve(a, v[::-1], mode) for mode in ("full", "valid", "same")]
        return [*found, np.argmax(ties, 0), np.argmin(ties, axis=-1, keepdims=True), a.argmax()]

    a, v = arrays(np.random.default_rng(0), dtype, m, n)
    with scale():
        assert_native(f, a, v, tolerance=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("f", [np.argmax, np.argmin, lambda v: np.convolve(np.ones(5), v)])
def test_searches_and_convolutions_of_what_is_not_finite(f):
    compiled = ag.jit(lambda v: f(v), "native")
    for v in ([1.0, 2, 3], [1.0, 2, 3], [1, np.nan, 3], [np.inf, 1, np.inf], [-np.inf] * 3):
        assert_same(compiled(np.array(v)), f(np.array(v)))


def test_numpys_own_loops_within_reductions(random):
    assert_native(
        lambda x: [np.arctan(x).sum(), np.hypot(x, 2).max(0)], random.normal(size=(3, 70))
    )


def test_tiny_arrays_become_one_kernel(random):
    def f(m, P, x):
        predicted = P @ P.T + np.outer(m, m)
        state = np.stack([m[1], predicted.max(), (m > 0).sum()])
        return [state * x, predicted.sum(0), ag.grad(lambda P: np.sum(P[0] * P[:, 1]))(P), m]

    args = arrays(random, float, 2, (2, 2), ())
    assert_native(f, *args)
    program = built(f, *args)
    assert len(program.steps) == 1
    args[1][0, 0] = np.nan
    assert program(args) is None


@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_a_long_loop_shares_the_code_of_its_functions(dtype, tolerance, random):
    def f(x):
        return [np.sin(np.exp(np.tanh(np.cos(np.log1p(np.exp(x)))))) + np.tanh(x)]

    assert_native(f, random.normal(size=1003).astype(dtype), tolerance=tolerance)
