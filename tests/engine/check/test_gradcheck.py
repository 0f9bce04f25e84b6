import numpy as np
import pytest
from op_table import CASES
from witness import leaf

import autograd_mini as ag


@pytest.mark.parametrize("name", list(CASES)[::5])
def test_built_in_ops_pass(name, random):
    f, shapes = CASES[name]
    report = ag.gradcheck(f, *(random.uniform(0.2, 0.8, shape) for shape in shapes))
    assert report.ok or "nothing" in report.title, report


@pytest.mark.parametrize("size", [(), 5, (40, 50)])
@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: g * 2 * x**2,
        lambda g, out, x: 3 * x**2,
        lambda g, out, x: g * 3.0003 * x**2,
        lambda g, out, x: g * np.nan,
    ],
)
def test_a_wrong_rule_is_named(rule, size, random):
    cube = ag.primitive(lambda x: x**3, rule, name="cube")
    report = ag.gradcheck(
        lambda x: np.sin(cube(np.tanh(x))).sum(), random.normal(size=size).astype("float32")
    )
    assert report.status == "fail"
    assert [note.partition(" is wrong")[0] for note in report.notes] == ["The rule of cube"]


def test_the_wrong_argument_and_shape_are_named():
    times = ag.primitive(
        np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: g * b, name="times"
    )
    assert "times for argument 2 is wrong" in str(ag.gradcheck(times, 2.0, leaf(3.0)))
    total = ag.primitive(np.sum, lambda g, out, x: g, name="total")
    assert "rule of total gave shape ()" in str(ag.gradcheck(total, np.ones(3)))


def test_second_order():
    cube = ag.primitive(
        lambda x: x**3,
        lambda g, out, x: g * 3 * x * ag.Tensor(ag.stop_gradient(x)).data,
        name="cube",
    )
    assert ag.gradcheck(cube, np.array([1.0, 2.0]))
    assert "rule of cube cannot be differentiated" in str(
        ag.gradcheck(cube, np.array([1.0, 2.0]), order=2)
    )
    assert ag.gradcheck(lambda x, y: (np.tanh(x @ y), y), np.eye(2), np.ones(2), order=2)


def test_a_cut_graph_is_told_from_a_wrong_rule():
    assert "not recorded" in str(ag.gradcheck(lambda x: x * x.item(), 2.0))


def test_integers_beside_floats_are_left_alone():
    report = ag.gradcheck(lambda x, picked, k: x[picked] ** k, np.arange(3.0), np.array([2, 1]), 3)
    assert (report.status, [row.name for row in report.rows]) == ("pass", ["x"])
    assert ag.gradcheck(np.sin, 3)


def test_a_wrong_joint_rule_is_named(random):
    def both(factor):
        def rule(g, out, a, b):
            return g[0] * b + g[1], factor * g[0] * a + g[1]

        return ag.primitive(lambda a, b: (a * b, a + b), vjp=rule, name="both")

    a, b = random.normal(size=(2, 3))
    assert ag.gradcheck(both(1), a, b, order=2)
    report = ag.gradcheck(lambda a, b: np.sin(both(2)(a, b)[0]), a, b)
    assert [note.partition(":")[0] for note in report.notes] == [
        "The rule of both for argument 2 is wrong"
    ]


def test_a_wrong_rule_inside_scan_or_vmap_is_named(random):
    xs = random.normal(size=(5, 2))
    for factor, status in ((3, "pass"), (2, "fail")):
        cube = ag.primitive(lambda x: x**3, lambda g, out, x, c=factor: g * c * x**2, name="cube")

        def loop(xs, cube=cube):
            return ag.scan(lambda h, x: (np.tanh(h + cube(x)), h), np.zeros(2), xs)

        for f in (loop, ag.vmap(cube)):
            report = ag.gradcheck(f, xs)
            assert (report.status, "cube" in str(report)) == (status, status == "fail")


@pytest.mark.parametrize("spoil", [abs, np.flip, lambda g: np.clip(g, -1, 1), np.ones_like])
def test_a_rule_that_mistreats_g(spoil):
    double = ag.primitive(lambda x: 2 * x, lambda g, out, x: 2 * spoil(g))
    assert ag.gradcheck(double, np.ones(9)).status == "fail"


@pytest.mark.parametrize("wrong", [(), (17,), range(40)])
def test_many_arrays_take_few_calls(wrong, random):
    calls, broken = [], ag.primitive(lambda x: x, lambda g, out, x: 1.01 * g)

    def f(arrays):
        calls.append(1)
        terms = [np.sin(broken(x) if k in wrong else x) * 0.8**k for k, x in enumerate(arrays)]
        return np.sum(terms[0] + sum(terms[1:]))

    report = ag.gradcheck(f, list(random.normal(size=(40, 4))))
    statuses = [row.status for row in report.rows]
    if len(wrong) < 2:
        assert statuses == ["fail" if k in wrong else "pass" for k in range(40)]
    else:
        assert set(statuses) == {"fail", "inconclusive"}
    assert len(calls) < (800 if wrong else 150)


def test_the_function_may_write_to_its_argument():
    def double(x):
        x *= 2
        return x

    assert ag.gradcheck(double, np.ones(3), order=2)


def test_no_result_is_left_out_silently():
    with pytest.raises(TypeError, match="complex"):
        ag.gradcheck(lambda x: (x, np.fft.fft(x.data)), np.ones(4))
