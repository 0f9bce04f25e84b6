import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd_mini as ag


def unrecorded(f):
    return lambda *args: f(*map(np.array, args))


def layer(W, b, X):
    return np.sum(np.tanh(W @ X + b) ** 2) / 20 + 0.05 * np.sum(W**2)


def layer_case(dtype=np.float64):
    random = np.random.default_rng(0)
    W, b, X = (random.normal(size=shape).astype(dtype) for shape in [(4, 4), (4, 1), (4, 20)])
    a = np.tanh(W @ X + b)
    delta = 2 * a * (1 - a**2) / 20
    return (W, b, X), delta @ X.T + 0.1 * W, delta


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_right_gradients_pass(compare, dtype):
    args, dW, delta = layer_case(dtype)
    report = compare(layer, args, [dW, delta.sum(1, keepdims=True), ...])
    assert report
    assert ("float32" in str(report)) == (dtype == np.float32)
    assert "No gradient was given" in str(report)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("spoil", "finding"),
    [
        (lambda dW, W: -dW, "sign is flipped"),
        (lambda dW, W: dW / 2, "too small by a factor of 2"),
        (lambda dW, W: dW * 20, "factor of 20 (a guess: perhaps the length of axis 1"),
        (lambda dW, W: dW * 1.7, "1.7 × true"),
        (lambda dW, W: dW.T, "transpose"),
        (lambda dW, W: dW - 0.1 * W, "true − 0.1 × the argument"),
        (lambda dW, W: dW * [[1], [1], [3], [1]], "only row 2 of 4"),
        (lambda dW, W: dW + np.eye(4)[1] * np.eye(4)[3][:, None], "worst entry [3, 1]"),
        (lambda dW, W: dW.ravel(), "wrong shape"),
        (lambda dW, W: dW * np.nan, "NaN in 16"),
        (lambda dW, W: dW * 0, "all zeros"),
    ],
)
def test_relations_are_named(compare, dtype, spoil, finding):
    args, dW, _ = layer_case(dtype)
    report = compare(layer, args, [spoil(dW, args[0]), ..., ...])
    assert report.status == "fail"
    assert finding in " ".join(report.rows[0].findings)


def test_an_unsummed_bias(compare):
    args, _, delta = layer_case()
    report = compare(layer, args, [..., delta, ...], names=["W", "b", "X"])
    assert (report.status, report.rows[0].name) == ("fail", "b")
    assert "axis 1 was not summed" in str(report)


def chain(*weights):
    a = 0.5
    for w in weights:
        a = ag.sigmoid(w * a)
    return a


def test_small_errors_are_not_approved(compare):
    assert compare(lambda x: 1e-6 * np.sin(x), [1.0], [2e-6 * math.cos(1)]).status == "fail"
    weights = [0.7] * 9
    first, *others = ag.grad(chain, range(9))(*weights)
    assert compare(chain, weights, [first, *others])
    assert compare(chain, weights, [-first, *others]).status == "fail"
    x = np.array([0.3, 1.7])
    assert compare(lambda x: np.sum(np.sin(x) + 0.5e-4 * x**2), [x], [np.cos(x)]).status == "fail"


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (ag.relu, 1e-7, 1),
        (ag.relu, -1e-7, 0),
        (np.log, 1e-7, 1e7),
        (np.sin, 1e6, math.cos(1e6)),
        (lambda x: (x - 1e6) ** 2, 0.3, 2 * (0.3 - 1e6)),
        (lambda x: (x - 1) ** 2 + 5, 1.0, 0),
        (lambda x: x**3, 0.0, 0),
        (lambda x: np.sin(1e4 * x), 0.1, 1e4 * math.cos(1e3)),
    ],
)
def test_hard_points(compare, f, x, slope):
    assert compare(f, [x], [slope])
    assert ag.gradcheck(f, x)
    assert compare(f, [x], [slope * 1.01 + 0.01]).status == "fail"


def test_kinks_are_reported_as_such(compare):
    x = np.array([0.0, 1.0, -2.0])
    for slope in (0, 0.5, 1):
        report = compare(lambda x: ag.relu(x).sum(), [x], [[slope, 1, 0]])
        assert report
        assert "kink" in str(report)
        assert "1 of 3 entries ([0])" in " ".join(report.rows[0].findings)
    assert compare(lambda x: ag.relu(x).sum(), [x], [[0, 1, 1]]).status == "fail"
    assert compare(ag.relu, [0.0], [1.5]).status == "fail"


@given(st.integers(0, 10**6), st.sampled_from([np.float32, np.float64]), st.booleans())
def test_relu_networks_with_zero_biases_are_never_blamed(seed, dtype, on_at_zero):
    random = np.random.default_rng(seed)
    Ws = [random.normal(size=(2, 2)).astype(dtype) for _ in range(3)]
    bs, X = [np.zeros((2, 1), dtype)] * 3, random.normal(size=(2, 4)).astype(dtype)

    def activations(Ws, bs):
        found = [(None, X)]
        for W, b in zip(Ws, bs, strict=True):
            found.append((z := W @ found[-1][1] + b, ag.relu(z)))
        return found

    def cost(Ws, bs):
        return np.sum((activations(Ws, bs)[-1][1] - 1) ** 2)

    seen, dWs, dbs = activations(Ws, bs), [], []
    error = 2 * (seen[-1][1] - 1)
    for k in (2, 1, 0):
        delta = error * (seen[k + 1][0] >= 0 if on_at_zero else seen[k + 1][0] > 0)
        dWs.insert(0, delta @ seen[k][1].T)
        dbs.insert(0, delta.sum(1, keepdims=True))
        error = Ws[k].T @ delta
    assert ag.compare(cost, [Ws, bs], [dWs, dbs]).status != "fail"
    assert ag.gradcheck(cost, Ws, bs).status != "fail"


def test_cancellation_in_float32_is_allowed_for(random):
    z = random.uniform(10, 14, 5).astype("float32")
    a = 1 / (1 + np.exp(-z))
    assert ag.compare(lambda z: ag.sigmoid(z).sum(), [z], [a * (1 - a)]).status != "fail"


def test_nothing_to_compare_is_no_pass():
    for args, grads in ([], []), ([1.0], [...]), ([np.zeros(0)], [np.zeros(0)]):
        assert ag.compare(np.sum, args, grads).status == "inconclusive"


def test_nested_arguments_and_foreign_arrays():
    class TorchLike:
        dtype = "torch.float32"
        detach = cpu = double = lambda self: self

        def numpy(self):
            return np.float32([0.2, 0.6]).astype(float)

    report = ag.compare(
        lambda p, k: k * np.sum(p["w"][0] ** 2),
        [{"w": [np.array([0.1, 0.3])]}, 1],
        [{"w": [TorchLike()]}, None],
    )
    assert (report.status, report.rows[0].name) == ("pass", "p['w'][0]")
    with pytest.raises(ValueError, match="keys"):
        ag.compare(lambda p: p["w"], [{"w": 1.0}], [{"v": 1.0}])
    with pytest.raises(ValueError, match="scalar"):
        ag.compare(np.sin, [np.ones(2)], [np.ones(2)])


def test_large_unrecorded_arguments_go_by_directions(random):
    x, f = random.normal(size=3000), unrecorded(lambda x: np.sin(x).sum())
    assert ag.compare(f, [x], [np.cos(x)])
    assert ag.compare(f, [x], [np.cos(x) + 0.1 * (np.arange(3000) == 77)]).status == "fail"


def test_names_stay_text_in_html():
    page = ag.compare(np.sin, [1.0], [0.0], names=['<b>"&\\nabla 权重'])._repr_html_()
    assert "&lt;b&gt;&quot;&amp;\\nabla 权重" in page


def test_pytest_shows_the_table(tmp_path):
    test = "import autograd_mini as ag\ndef test(): assert ag.compare(abs, [2.0], [-1.0])"
    (tmp_path / "test_it.py").write_text(test)
    run = subprocess.run(
        [sys.executable, "-m", "pytest", tmp_path],
        capture_output=True,
        encoding="utf-8",
        cwd=tmp_path,
    )
    assert "\n      given = -1 × true: the sign is flipped\n" in run.stdout


def test_a_wrong_recording_is_not_taken_for_the_truth():
    cube, x = ag.primitive(lambda x: x**3, lambda g, out, x: g * 2 * x**2), np.array([1.0, 2.0])
    for f, right, recorded in [
        (lambda x: cube(x).sum(), 3 * x**2, 2 * x**2),
        (lambda x: x.sum() + x[0].item() ** 2, [3.0, 1.0], [1.0, 1.0]),
    ]:
        assert ag.compare(f, [x], [right])
        assert ag.compare(f, [x], [recorded]).status == "fail"


def test_a_random_function_is_inconclusive(random):
    def dropout(w):
        return np.sum(w * (random.random(9) > 0.5))

    assert ag.compare(dropout, [np.ones(9)], [np.full(9, 0.1)]).status == "inconclusive"
    assert ag.gradcheck(dropout, np.ones(9)).status == "inconclusive"


def test_float32_inside_the_function(random):
    x, A = np.array([0.1, 0.5, 0.9]), random.normal(size=(5, 3)).astype("float32")

    def rounded(x):
        return float(np.tanh(np.asarray(x, "float32")).sum())

    assert ag.compare(rounded, [x], [1 - np.tanh(x) ** 2])
    assert ag.compare(rounded, [x], [1 - np.tanh(x)]).status == "fail"
    assert ag.gradcheck(lambda x: np.tanh(x.astype("float32")), x)
    assert ag.compare(lambda x: np.sum((A @ x) ** 2), [x], [2 * (A.T @ A) @ x])
    assert ag.gradcheck(np.sin, 1.7e9).status != "fail"


def test_none_is_missing_and_dots_skip(compare):
    x, w = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    report = compare(np.dot, [x, w], [w, None])
    assert report.status == "fail"
    assert "`...`" in str(report)
    assert compare(np.dot, [x, w], [w, ...])
    assert compare(lambda x, w: np.sum(x**2), [x, w], [2 * x, None])
    assert compare(lambda x, picked: x[picked].sum(), [x, np.array([1, 1])], [[0, 2], None])


def test_none_and_dots_cover_whole_branches():
    def f(p, x):
        return p["w"][0] * p["w"][1] + p["b"] * x

    args = [{"w": [2.0, 3.0], "b": 5.0}, 7.0]
    assert ag.compare(f, args, [{"w": ..., "b": 7.0}, 5.0])
    assert ag.compare(f, args, [..., 5.0])
    assert ag.compare(f, args, [{"w": None, "b": 7.0}, 5.0]).status == "fail"
    assert ag.compare(f, args, [None, 5.0]).status == "fail"


@pytest.mark.parametrize(("large", "small"), [(1, 4), (4, 1), (1, 3000), (3000, 1)])
@pytest.mark.parametrize(("scale", "dtype"), [(1e6, "float32"), (1e9, "float32"), (1e13, float)])
def test_a_large_entry_does_not_vouch_for_small_ones(compare, large, small, scale, dtype):
    true, x = np.repeat([scale, 1], [large, small]).astype(dtype), np.ones(large + small, dtype)
    assert compare(lambda x: true @ x, [x], [true]).status != "fail"
    assert not compare(lambda x: true @ x, [x], [np.where(true == 1, 1.9, true)]).ok


def test_a_ratio_near_one_is_no_flipped_sign(compare):
    report = compare(np.tanh, [0.5], [0.7864])
    assert report.status == "fail"
    assert "sign" not in str(report)
    assert "rtol" in str(report)


def test_a_tolerance_of_the_users_own(compare, random):
    assert compare(np.tanh, [0.5], [0.7864], rtol=1e-3)
    assert compare(np.tanh, [0.5], [0.7864], rtol=1e-5).status == "fail"
    assert compare(np.tanh, [0.5], [0.72], rtol=0.1)
    x = random.normal(size=500).astype("float16")
    slope = 1 - np.tanh(x) ** 2
    assert compare(lambda x: np.tanh(x).sum(), [x], [slope], rtol=3e-3)
    slope[7] += 0.02
    assert compare(lambda x: np.tanh(x).sum(), [x], [slope], rtol=3e-3).status == "fail"
    with pytest.raises(ValueError, match="rtol"):
        ag.compare(np.tanh, [0.5], [0.7], rtol=-1)


def test_a_layer_with_its_cotangent(compare, random):
    x, W, dout = (random.normal(size=shape) for shape in [(3, 3), (3, 3), (3, 3)])
    assert compare(np.matmul, [x, W], [dout @ W.T, x.T @ dout], cotangent=dout)
    report = compare(np.matmul, [x, W], [dout @ W, x.T @ dout], cotangent=dout)
    assert [row.status for row in report.rows] == ["fail", "pass"]
    assert compare(lambda x: (2 * x, x.T, x), [x], [2 * dout + W.T], cotangent=(dout, W, None))
    with pytest.raises(ValueError, match=r"cotangent has shape \(3,\)"):
        ag.compare(np.tanh, [x], [x], cotangent=dout[0])


@pytest.mark.parametrize("rate", [0.5, 0.03, 1e-3])
def test_gradients_recovered_from_a_float32_update(compare, rate):
    args, dW, _ = layer_case(np.float32)

    def recovered(gradient):
        return (args[0] - (args[0] - rate * gradient)) / rate

    assert compare(layer, args, [recovered(dW), ..., ...])
    assert compare(layer, args, [recovered(dW - 0.01 * args[0]), ..., ...]).status == "fail"


@pytest.mark.parametrize("check", [lambda f, W: ag.compare(f, [W], [2 * W]), ag.gradcheck])
@pytest.mark.parametrize("in_place", [False, True])
def test_the_last_call_has_the_original_values(check, in_place):
    original = np.array([1.0, 2.0], "float32")
    model = {"W": original}

    def f(W):
        if in_place:
            original[:] = np.array(ag.stop_gradient(W))
        else:
            model["W"] = W
        return np.sum(W**2)

    assert check(f, original)
    assert model["W"] is original
    assert original.tolist() == [1, 2]


def test_a_straight_through_rule_counts():
    rounded, x = ag.primitive(np.round, lambda g, out, x: g), np.array([0.2, 1.5, 2.7])
    cube = ag.primitive(lambda x: x**3, lambda g, out, x: g * 2 * x**2, name="cube")

    def f(x):
        return np.sum(rounded(x) ** 2 + np.sin(x))

    x_off_the_step = x + 0.1
    report = ag.compare(f, [x_off_the_step], [ag.grad(f)(x_off_the_step)])
    assert report
    assert "declared rule counts" in str(report)
    assert ag.compare(f, [x], [ag.grad(f)(x)])
    assert ag.compare(f, [x], [np.cos(x)]).status == "fail"
    for spoiled in (lambda x: f(cube(x)), lambda x: f(x) + x[0] * x.data[0]):
        assert not ag.compare(spoiled, [x], [ag.grad(spoiled)(x)]).ok


def test_a_function_for_tensors_alone_is_still_verified():
    def f(x):
        return (x.named("x") * x.detach()).sum()

    assert ag.compare(f, [np.ones(2)], [np.full(2, 2.0)])
    assert ag.compare(f, [np.ones(2)], [np.ones(2)]).status == "fail"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ops_with_several_results(dtype, random):
    both = ag.primitive(
        lambda x: (x * x, np.sin(x)), vjp=lambda g, out, x: 2 * x * g[0] + g[1] * np.cos(x)
    )
    x = random.normal(size=6).astype(dtype)

    def f(x):
        return ag.scan(lambda total, row: (total + row, None), 0.0, sum(both(x)))[0]

    assert "exact" in (report := ag.compare(f, [x], [2 * x + np.cos(x)])).title
    assert report
    assert ag.compare(f, [x], [2 * x]).status == "fail"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_bias_before_batch_norm_has_no_gradient(compare, dtype, random):
    x, b, dout = (random.normal(size=shape).astype(dtype) for shape in [(30, 4), 4, (30, 4)])

    def normalised(x, b):
        return (x + b - (x + b).mean(0)) / (x + b).std(0)

    h = normalised(x, b)
    dx = (dout - dout.mean(0) - h * (dout * h).mean(0)) / x.std(0)
    assert compare(normalised, [x, b], [dx, dx.sum(0)], cotangent=dout)
    assert compare(normalised, [x, b], [dx, dout.sum(0)], cotangent=dout).status == "fail"


def test_a_float32_gradient_at_the_minimum_is_not_blamed(compare, random):
    X, w = (random.normal(size=shape).astype("float32") for shape in [(20, 4), 4])
    y = X @ w
    assert (
        compare(lambda w: np.sum((X @ w - y) ** 2), [w], [2 * X.T @ (X @ w - y)]).status != "fail"
    )


def test_an_op_that_is_declared_anew_in_each_call():
    def f(x):
        return ag.primitive(lambda x: np.round(x), lambda g, out, x: g)(x).sum()

    assert ag.compare(f, [np.array([0.2, 1.7])], [np.ones(2)])


def test_a_function_that_is_nan_has_no_gradient():
    assert ag.compare(np.log, [-2.0], [-0.5]).status == "inconclusive"
