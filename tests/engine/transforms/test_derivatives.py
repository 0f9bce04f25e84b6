import subprocess
import sys
from collections import namedtuple
from functools import partial

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from witness import along, assert_same, compiled_result, leaf

import autograd_mini as ag


def test_results_mirror_the_arguments():
    def f(p, scale, unused):
        return scale * (p["W"] @ p["pair"][0] + p["pair"][1]).sum()

    p = {"W": np.eye(2), "pair": (np.ones(2, "float32"), 1)}
    value, found = ag.value_and_grad(f, (0, 2))(p, 3, [5.0])
    expected = {"W": np.full((2, 2), 3.0), "pair": (np.full(2, 3, "float32"), 6.0)}, [0.0]
    assert_same(found, expected)
    assert type(value) is type(found[1][0]) is np.ndarray


def test_further_results_come_along():
    def f(x):
        return x @ x, {"double": 2 * x, "note": "text"}

    x = np.array([1.0, 2.0])
    (value, aux), gradient = ag.value_and_grad(f, has_aux=True)(x)
    assert_same((value, aux["double"], gradient), (5.0, 2 * x, 2 * x))
    assert (type(aux["double"]), ag.grad(f, has_aux=True)(x)[1]["note"]) == (np.ndarray, "text")
    assert_same(ag.grad(lambda x: ag.grad(f, has_aux=True)(x)[1]["double"].sum())(x), 0 * x + 2)
    with pytest.raises(TypeError, match="pair"):
        ag.grad(np.sum, has_aux=True)(x)


def test_nested_calls_are_kept_apart():
    assert ag.grad(lambda x: x * ag.grad(lambda y: x + y)(x))(1.0) == 1
    assert ag.grad(ag.grad(lambda x: 3 * x))(1.0) == 0
    fourth = ag.grad(ag.grad(ag.grad(ag.grad(lambda x: np.exp(-(x**2))))))(0.0)
    assert (type(fourth), fourth) == (np.ndarray, 12)


def test_a_gradient_penalty_reaches_captured_tensors():
    W = leaf(3.0)
    slope = ag.grad(lambda x: W * x**2)(2.0)
    assert W.grad is None
    (slope**2).backward()
    assert W.grad == 2 * 12 * 4
    assert type(ag.grad(lambda x: x**2 + W)(2.0)) is np.ndarray
    with ag.no_grad():
        assert_same(ag.grad(lambda x: W * x**2)(2.0), 12.0)


def test_a_pull_back_uses_the_values_of_its_forward_pass():
    W = leaf(3.0)
    _, pull_back = ag.vjp(lambda x: W * W * x, 1.0)
    W.data = 100.0
    (slope,) = pull_back(1.0)
    slope.backward()
    assert (slope.item(), W.grad) == (9, 6)


def test_jacobians_and_their_products(random):
    A, x, u, v = (random.normal(size=shape) for shape in [(2, 3), 3, 2, 3])

    def f(x):
        return np.sin(A @ x)

    J = np.cos(A @ x)[:, None] * A
    assert_same(ag.jacobian(f)(x), J)
    assert_same(ag.vjp(f, x)[1](u), (u @ J,))
    assert_same(ag.jvp(f, (x,), (v,)), (f(x), J @ v))
    assert_same(ag.elementwise_grad(np.tanh)(x), 1 / np.cosh(x) ** 2)
    H = A.T @ (-f(x)[:, None] * A)
    assert_same(ag.hessian(lambda x: f(x).sum())(x), H)
    assert_same(ag.grad(lambda x: ag.jvp(f, (x,), (v,))[1].sum())(x), H @ v)
    assert_same(ag.jvp(ag.grad(lambda x: f(x).sum()), (x,), (v,))[1], H @ v)


def test_the_hessian_of_several_arguments():
    found = ag.hessian(lambda x, y: x**2 * y, (0, 1))(3.0, 5.0)
    assert_same(found, ((10.0, 6.0), (6.0, 0.0)))


def test_scipy_minimize_takes_them_as_they_are():
    def f(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    result = scipy.optimize.minimize(
        ag.value_and_grad(f), np.zeros(4), jac=True, hessp=partial(ag.hvp, f), method="trust-krylov"
    )
    np.testing.assert_allclose(result.x, 1, atol=1e-4)


def test_an_opaque_op_to_second_order_and_compiled(backend):
    cdf = ag.primitive(
        scipy.stats.norm.cdf, lambda g, out, x: g * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
    )
    curvature = ag.jit(lambda x: (cdf(x), ag.grad(ag.grad(cdf))(x)), backend)
    for x in (0.5, 1.5):
        assert_same(curvature(x), (scipy.stats.norm.cdf(x), -x * scipy.stats.norm.pdf(x)))


def test_faulty_ops_are_named():
    with pytest.raises(TypeError, match="power2 has no rule for argument 2"):
        ag.primitive(np.power, lambda g, out, x, y: g, name="power2")(leaf(1.0), leaf(2.0))
    with pytest.raises(ValueError, match=r"rule of twice gave shape \(\)"):
        ag.primitive(lambda x: 2 * x, lambda g, out, x: g.sum(), name="twice")(
            leaf([1.0, 2.0])
        ).sum().backward()
    bessel = ag.primitive(scipy.special.i0, lambda g, out, x: g * scipy.special.i1(x))
    with pytest.raises(TypeError, match="i1, which has no rule"):
        ag.grad(ag.grad(bessel))(2.0)


def test_an_op_may_reuse_its_buffer():
    buffer = np.empty(1)
    exp = ag.primitive(lambda x: np.exp(x, out=buffer), lambda g, out, x: g * out)
    assert_same(
        ag.grad(lambda x: (exp(x) + exp(2 * x)).sum())(np.ones(1)), np.array([np.e + 2 * np.e**2])
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.grad(np.sin)(np.ones(2)), "scalar result"),
        (lambda: ag.grad(np.sin, 1)(1.0), "argnums"),
        (lambda: ag.jvp(np.sin, (np.ones(2),), (np.ones(3),)), r"\(3,\)"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_importing_loads_nothing_optional():
    code = "import autograd_mini, sys; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "autograd_mini.core.tensor" in loaded
    assert not loaded & {
        "llvmlite",
        "graphviz",
        "tqdm",
        "scipy",
        "matplotlib",
        "autograd_mini.trace",
    }


@pytest.mark.parametrize("f", [np.exp, np.sqrt, lambda x: x[0] * x])
def test_jvp_of_plain_arrays_is_plain(f):
    assert type(ag.jvp(f, (np.ones(2),), (np.ones(2),))[1]) is np.ndarray


@pytest.mark.parametrize("count", [3, 40, 900])
def test_wide_and_tall_jacobians_agree_with_the_formula(count):
    t = np.linspace(0, 1, count)
    found = ag.jacobian(lambda p, k: (p[0] * np.exp(p[1] * t), k * t), (0, 1))(
        np.array([2.0, 1.0]), 1.0
    )
    by_p = np.stack([np.exp(t), 2 * t * np.exp(t)], 1)
    assert_same(found, ((by_p, 0 * t), (0 * by_p, t)))


def test_a_jacobian_with_an_infinite_slope():
    assert ag.jacobian(np.sqrt)(np.array([0.0, 4.0])).tolist() == [[np.inf, 0], [0, 0.25]]


def test_the_same_tensor_as_several_outputs():
    assert ag.vjp(lambda x: (y := 2 * x, y, y * 3), 1.0)[1]((1.0, 10.0, 100.0)) == (622,)


def test_an_op_that_writes_in_place_spoils_nothing():
    def forward(x):
        x[x < 0] = 0
        return x

    def rule(g, out, x):
        g[x < 0] = 0
        return g

    x = leaf([-1.0, 1.0])
    ((ag.primitive(forward, rule)(x) + x) * [2, 3]).sum().backward()
    assert (x.data.tolist(), x.grad.tolist()) == ([-1, 1], [2, 6])


def normalised_in_a_loop(x):
    parts = [x * 1, x * 2]
    for part in parts:
        part /= part.sum()
    return (parts[0] * parts[1]).sum()


def through_a_view(x):
    y = x * 2
    view = y[:1]
    view *= 0
    return y.sum()


def through_an_earlier_view(x):
    y = x * 2
    view = y[:1]
    y += 1
    return view.sum()


def through_a_view_of_the_argument(x):
    view = x[:1]
    view *= 0
    return x.sum()


@pytest.mark.parametrize("f", [normalised_in_a_loop, through_a_view, through_an_earlier_view])
def test_an_update_in_place_means_what_it_does_in_numpy(f, backend):
    x = np.array([0.5, 2.0])
    expected = f(x), np.array([along(f, [x], [unit]) for unit in np.eye(2)])
    assert_same(ag.value_and_grad(f)(x), expected, 1e-9)
    assert_same(tuple(compiled_result(ag.value_and_grad(f), x, backend=backend)), expected, 1e-9)


def test_a_write_to_the_argument_is_refused():
    with pytest.raises(TypeError, match="x = x.copy"):
        ag.grad(through_a_view_of_the_argument)(np.ones(2))


def test_updates_in_place_under_one_name_to_second_order(backend):
    def f(x):
        h = np.exp(x)
        square = h * h
        h += square[::-1]
        picked = h[[1, 0]]
        picked *= x
        return (picked + h).sum()

    x = np.array([0.3, -0.2])
    assert ag.gradcheck(f, x, order=2)
    assert_same(ag.jit(ag.value_and_grad(f), backend)(x), (f(x), ag.grad(f)(x)))


def test_a_named_tuple_indexes_like_a_plain_one():
    Place = namedtuple("Place", "row column")
    x, expected = np.ones((3, 3)), np.zeros((4, 3, 3))
    expected[:, 0, 1] = 1
    assert_same(ag.jacobian(lambda x: x[Place(0, 1)] * np.ones(4))(x), expected)

    w, rows = leaf(x), np.array([0, 0])
    cost = w[Place(rows, 1)].sum()
    rows[:] = 2
    cost.backward()
    assert_same(w.grad, 2 * expected[0])
