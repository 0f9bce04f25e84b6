import numpy as np
import pytest

import autograd_mini as ag


def mostly_zeros(random, size, zeros):
    return random.permutation(np.append(np.zeros(zeros), random.normal(size=size - zeros)))


@pytest.mark.parametrize(
    ("slope", "status"),
    [
        (lambda x: x > 0, "pass"),
        (lambda x: x >= 0, "pass"),
        (lambda x: 1, "fail"),
        (lambda x: 0, "fail"),
        (lambda x: x < 0, "fail"),
        (lambda x: (x > 0) + 2 * (x == 0), "fail"),
    ],
)
def test_kinks_excuse_only_the_entries_on_them(slope, status, random):
    relu = ag.primitive(lambda x: np.maximum(x, 0), lambda g, out, x: g * slope(x))
    assert ag.gradcheck(relu, mostly_zeros(random, 200, 150)).status == status


def test_many_separate_kinks(compare, random):
    x, weights = mostly_zeros(random, 400, 300), random.normal(size=400)

    def f(x):
        return weights @ abs(x)

    between = np.where(x == 0, random.uniform(-1, 1, 400), np.sign(x))
    assert compare(f, [x], [weights * between])
    assert compare(f, [x], [-weights * np.sign(x)]).status == "fail"
    between[np.flatnonzero(x == 0)[7]] = 1.5
    assert compare(f, [x], [weights * between]).status == "fail"


def test_thousands_of_kinks_without_a_recording(random):
    x = mostly_zeros(random, 2000, 1500)
    assert ag.compare(lambda x: float(abs(x).sum()), [x], [np.sign(x)])
    assert ag.compare(lambda x: float(abs(x).sum()), [x], [-np.sign(x)]).status == "fail"


@pytest.mark.parametrize("size", [3, 100])
def test_tied_maxima_share_one_gradient(compare, size):
    statuses = [compare(np.max, [np.ones(size)], [g]).status for g in np.tri(4, size, -1)]
    assert statuses == ["fail", "pass", "fail", "fail"]
    assert compare(np.max, [np.ones(size)], [np.full(size, 1 / size)])


def test_ties_between_arguments(compare):
    a, b = np.array([1.0, 2.0, 5.0]), np.array([1.0, 2.0, 4.0])

    def f(a, b):
        return np.maximum(a, b).sum()

    assert compare(f, [a, b], [1.0 * (a >= b), 1.0 * (b > a)])
    assert compare(f, [a, b], [[0.3, 1, 1], [0.7, 0, 0]])
    assert compare(f, [a, b], [1.0 * (a >= b), 1.0 * (b >= a)]).status == "fail"
    assert compare(f, [a, b], [[1, 0, 1], [1, 0, 0]]).status == "fail"  # the errors cancel
    assert not compare(lambda a, b: np.maximum(a, 2 * b), [2.0, 1.0], [1.0, 2.0]).ok


def test_max_pooling(compare, random):
    x, dout = random.integers(3, size=(60, 4)).astype(float), random.normal(size=60)
    first, every = np.eye(4)[x.argmax(1)], x == x.max(1, keepdims=True)
    for shares, status in ((first, "pass"), (every, "fail")):
        report = compare(lambda x: x.max(1), [x], [shares * dout[:, None]], cotangent=dout)
        assert report.status == status


def test_gradcheck_sees_a_rule_that_gives_each_tie_all():
    largest = ag.primitive(np.max, lambda g, out, x: g * (x == out), name="largest")
    assert "rule of largest is wrong" in str(ag.gradcheck(largest, np.array([2.0, 2.0, 1.0])))
    assert ag.gradcheck(np.max, np.array([2.0, 2.0, 1.0]))


@pytest.mark.parametrize("cut", [lambda x: x.item(), ag.stop_gradient])
def test_a_kink_does_not_hide_a_cut_graph(cut):
    def f(x):
        return np.sum(abs(x)) + x[1] * cut(x[1])

    assert ag.compare(f, [np.array([0.0, 2.0])], [[0, 5]])
    assert ag.compare(f, [np.array([0.0, 2.0])], [[0, 3]]).status == "fail"


def test_kinks_that_cancel_are_none(compare):
    def softplus(z):
        return ag.relu(z) + np.log1p(np.exp(-abs(z)))

    assert compare(softplus, [0.0], [0.5])
    assert compare(softplus, [0.0], [0.0]).status == "fail"


def test_the_slopes_of_a_norm_at_zero_fill_a_ball():
    assert ag.compare(np.linalg.norm, [np.zeros(2)], [[0.6, 0.6]])
    assert not ag.compare(np.linalg.norm, [np.zeros(2)], [[0.9, 0.9]]).ok


def test_float32_may_round_to_the_other_side_of_a_kink():
    x, b = np.float32([0.1, 0.5, 0.9]), np.float32([-0.3, 1, -4])
    assert 3 * x[0] + b[0] == 0 != 3 * float(x[0]) + float(b[0])
    assert ag.compare(lambda x: ag.relu(3 * x + b).sum(), [x], [np.float32(3) * (3 * x + b >= 0)])


def test_a_kink_that_no_single_entry_shows(compare):
    """The median of three equal numbers stays where it is, whichever one of them moves."""
    assert compare(np.median, [np.ones(3)], [[0, 1, 0]]).status != "fail"
    assert compare(np.median, [np.ones(3)], [[1, 1, 1]]).status != "pass"


def test_an_infinite_slope_is_not_blamed():
    assert ag.gradcheck(np.cbrt, 0.0).status == "inconclusive"
