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


@pytest.fixture(params=["exact", "finite differences"])
def compare(request):
    def run(f, args, grads, **options):
        report = ag.compare(
            f if request.param == "exact" else unrecorded(f), args, grads, **options
        )
        assert request.param in report.title
        return report

    return run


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
    report = compare(layer, args, [dW, delta.sum(1, keepdims=True), None])
    assert report
    assert ("float32" in str(report)) == (dtype == np.float32)
    assert "No gradient was given" in str(report)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("spoil", "finding"),
    [
        (lambda dW, W: -dW, "sign is flipped"),
        (lambda dW, W: dW / 2, "too small by a factor of 2"),
        (lambda dW, W: dW * 20, "factor of 20, the length of axis 1"),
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
    report = compare(layer, args, [spoil(dW, args[0]), None, None])
    assert report.status == "fail"
    assert finding in " ".join(report.rows[0].findings)


def test_an_unsummed_bias(compare):
    args, _, delta = layer_case()
    report = compare(layer, args, [None, delta, None], names=["W", "b", "X"])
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


def test_tied_maxima_share_one_gradient():
    statuses = [ag.compare(np.max, [np.ones(3)], [g]).status for g in np.tri(4, 3, -1)]
    assert statuses == ["fail", "pass", "fail", "fail"]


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
    for args, grads in ([], []), ([1.0], [None]), ([np.zeros(0)], [np.zeros(0)]):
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
