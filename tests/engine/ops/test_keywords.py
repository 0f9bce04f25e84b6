"""The composed functions give what NumPy gives, for awkward values and every keyword."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view
from op_table import codes
from witness import assert_same, compiled_result, leaf

import autograd_mini as ag
from autograd_mini.arrays.tree import flatten

SPACE = {"np": np, "windows": sliding_window_view, "nan": np.nan, "inf": np.inf}
AGREEING = codes("""
    np.cumprod(x, 1, 'f4'); np.cumprod(x[0, 0]); np.cumprod(x[:0], 0); np.multiply.accumulate(x)
    np.nansum(x + [0, nan, 0, 0], 0, keepdims=True, initial=2); np.nansum(x, where=x > 3)
    np.nanmean(x + [0, nan, 0, 0], 1, None, None, True); np.nanmean(x, where=x > 3); np.nansum(x)
    np.average(x, (1, 0), x.T + 1, True, keepdims=True); np.average(x, 0, [1, 2, 3], True)
    np.average(np.arange(4), weights=x[0]); np.average(x, returned=True); np.ptp(x, (0, 1), None, 1)
    np.median(x + [0, nan, 0, 0], 0); np.median(x[None], (2, 0), keepdims=True); np.median(x[0, 0])
    np.median(x, keepdims=True); np.median(a=x, axis=-1); np.partition(x, -1)
    np.partition(np.sin(x.ravel() * np.arange(99)[:, None]), 500, None)
    np.bincount([True, False, True], x[:, 0]); np.bincount(np.argsort(x[0]), x[1], minlength=9)
    np.convolve(x[0, 0], x[1]); np.convolve([1, 2], x[0], 'valid'); np.convolve(x[0], [inf, 1])
    np.correlate(x[:, 0], x[0], 'same'); np.correlate(x[0, :2], x[:, 0], 'same')
    np.correlate(x[0], x[1], 'same'); np.correlate(x[0, :2], x[0], 'full'); np.convolve(x[0], x[1])
    windows(x, (2, 2), (1, 1)); windows(x[0], 4); windows(x, 0, 0); np.cross(x, x[::-1], axis=0)
    np.cross([1, 2, 3], x.T); np.polyval([1, 2], x)
    np.polyval(x[0], 2); np.polyval(x, x[0]); np.polyval(np.poly1d([1, 2]), x); np.polyval([], x)
    np.interp(x, [3], [4], 1, 2); np.interp([nan, inf, -inf, 0, 1, 2, 3], [0, 1, 1, 3], x[0])
    np.interp(x, [1, 5, 5], [1, 2, 3]); np.interp(x, [1, 3, 5, 9], [-inf, 2, 3, nan])
    np.interp(x, [9, 1, 4], x[:, 0], period=-7); np.interp(2, [1, 5, 6], x[:, 0])
    np.trapezoid(x, dx=2, axis=0); np.trapezoid([1, 2, 3, 4], x); np.trapezoid(x[:1], axis=0)
    np.trapezoid(x[0], x[1]); np.gradient(x, 2, axis=1); np.gradient(x, [1, 2, 4], axis=0)
    np.gradient(x, 0.5, edge_order=2); np.gradient(x[0] + [0, nan, 0, 0]); np.gradient(x[:2])
    np.linspace(0, x[0, 0], 1, retstep=True); np.linspace(x, 1, 0); np.linspace(x, 20, 4, dtype=int)
    np.linspace([0, 1], x[0, 0], 3, axis=1); np.linspace(x[0, 0], 0.3, 7, False, True)
    np.sinc(x - 3); np.sinc(x[0, 0]); np.nan_to_num(x[0, 0]); np.angle(-x[0] + 3, deg=True)
    np.nan_to_num(x + [inf, -inf, nan, 0]); np.nan_to_num(x * inf, posinf=2); np.real_if_close(x)
    np.linalg.svd(x[:0]); np.linalg.qr(x[:0]); np.linalg.eigh(x[:0, :0]); np.linalg.pinv(x[:0])
    np.linalg.pinv(x, rtol=0.5); np.linalg.eigvalsh(x[:, :3], 'u'); np.linalg.qr(x.T, 'complete')
""")
REFUSED = codes("""
    np.median(x, out=np.zeros(())); np.partition(x, 1, order='a'); windows(x, 1, 0, writeable=True)
    np.cross(x[:, :2], x[:, 2:]); np.linalg.svd(x[:, :3], hermitian=True); np.linalg.qr(x, 'raw')
    np.linalg.pinv(x, [0.1]); np.polyval(x[0], np.poly1d([1, 2])); np.convolve(x[0], x[1], 'f')
    np.interp(x, [0, 1], [1j, 2]); np.linspace(x, 1j); np.average(x, weights=x[0])
""")
MISTAKEN = codes("""
    np.average(x, 0, [1, -1, 0]); np.average(x, 0, x[0]); np.convolve(x, x); np.cross(x, x)
    np.convolve(x[0], []); windows(x, 2); windows(x, 5, 0); np.interp(x, [0, 1], x[0])
    np.gradient(x[:1]); np.gradient(x, [1, 2], axis=0); np.gradient(x, edge_order=3)
    np.linspace(x, 1, -1); np.partition(x, 4); np.bincount([0, -1, 1], x[:, 0]); np.median(x, 2)
    np.linalg.eigh(x); np.linalg.svd(x[0]); np.linalg.qr(x[0]); np.linalg.lstsq(x, x[0])
    np.linalg.eigh(x[:, :3], 'X'); np.linalg.pinv(x, 0.1, rtol=0.1); np.trapezoid(x, axis=2)
""")
X = np.array([[3, 1, 4, 11], [5, 9, 2, 6], [5, 3, 8, 7]])


def function_of(code):
    return eval(f"lambda x: {code}", SPACE)


@pytest.mark.parametrize("code", AGREEING)
@np.errstate(all="ignore")
def test_same_as_numpy(code):
    f = function_of(code)
    for x, tolerance in [(X.astype("f8"), 1e-12), (X.astype("f4"), 1e-5)]:
        assert_same(f(leaf(x)), f(x), tolerance)
    for x in (X * 1.0, X.astype("u1")):
        assert_same(compiled_result(f, x, backend="numpy"), flatten(f(x))[0], 1e-12)


@pytest.mark.parametrize("code", REFUSED)
def test_what_has_no_rule_is_refused(code):
    with pytest.raises(TypeError):
        function_of(code)(leaf(X))


@pytest.mark.parametrize("code", MISTAKEN)
def test_mistakes_raise_as_in_numpy(code):
    with pytest.raises((ValueError, ZeroDivisionError, IndexError)) as expected:
        function_of(code)(X * 1.0)
    with pytest.raises((expected.type, np.exceptions.AxisError)):
        function_of(code)(leaf(X))


def test_cumprod_with_zeros():
    def multiplied_out(x):
        return np.stack([np.prod(x[: k + 1]) for k in range(len(x))])

    for x in ([2.0, 0, 3, 0, 5], [0.0, 2, 3], [4.0]):
        x = np.array(x)
        assert_same(ag.hessian(np.cumprod)(x), ag.hessian(multiplied_out)(x))
        assert_same(ag.jacobian(np.cumprod)(x), ag.jacobian(multiplied_out)(x))


def test_derivatives_of_sinc_at_and_near_zero():
    nodes, weights = np.polynomial.legendre.leggauss(30)  # sinc(x) is the mean of cos(π x t)
    x, f = np.array([0, 1e-9, 1e-3, 0.2499, 0.25, -1.7]), np.sinc
    for order in range(1, 5):
        f, angles = ag.elementwise_grad(f), np.pi * (x[:, None] * nodes + order / 2)
        assert_same(f(x), np.cos(angles) @ (weights * (np.pi * nodes) ** order) / 2, 1e-11)


def test_special_functions_at_their_edges():
    slopes = ag.elementwise_grad(scipy.special.log_ndtr)(np.array([-1e9, 50]))
    assert slopes == pytest.approx([1e9, 0], rel=1e-12)
    assert ag.grad(lambda y: scipy.special.xlogy(0, y))(0.0) == 0
    third = ag.grad(ag.grad(ag.grad(scipy.special.gammaln)))
    for x in (-2.5, 0.01, 7.0):
        assert third(x) == pytest.approx(scipy.special.polygamma(2, x), rel=1e-12)


def test_scipy_is_not_imported():
    program = "import sys, autograd_mini; assert 'scipy' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_interp_has_a_whole_slope_at_its_knots():
    slopes = ag.elementwise_grad(np.interp)(np.array([-1.0, 0, 1, 2, 3]), [0, 1, 2], [0, 3, 4])
    assert slopes.tolist() == [0, 3, 1, 1, 0]


def test_windows_are_read_only_and_nan_to_num_can_write():
    x = leaf([1.0, np.nan, 3.0]) * 1
    view = sliding_window_view(x, 2)
    with pytest.raises(ValueError, match="read-only"):
        view[0][0] = 1
    assert np.nan_to_num(x, copy=False) is x
    assert view.tolist() == [[1, 0], [0, 3]]


def test_bincount_of_traced_positions():
    counts = ag.grad(lambda weights, x: np.bincount(x, weights) @ [1.0, 2, 3])
    found = compiled_result(counts, np.ones(3), np.array([2, 0, 2]), backend="numpy")
    assert found[0].tolist() == [3, 1, 3]


def test_partition_follows_each_of_two_tied_entries(random):
    """Where breaking the tie either way moves no other entry, the slope is certain."""
    checked = 0
    for _ in range(100):
        x = random.normal(size=20)
        x[3] = x[11]
        nudge = np.eye(20)[3] * 1e-6
        up, down = (
            np.partition(x + step, [9, 15]) - np.partition(x, [9, 15]) for step in (nudge, -nudge)
        )
        if np.allclose(up, -down, rtol=0, atol=1e-12):
            checked += 1
            slopes = ag.jvp(lambda x: np.partition(x, [9, 15]), (x,), (nudge,))[1]
            np.testing.assert_allclose(slopes, up, rtol=0, atol=1e-12)
    assert checked
