"""No way out of a Tensor cuts the graph in silence."""

import copy
import pickle

import numpy as np
import pytest
import scipy.special
from witness import assert_same, leaf

import autograd_mini as ag

X = np.array([1.0, 2.0, 3.0])


def through_data(x):
    W = ag.Tensor(np.zeros(3))
    W.data = x
    return (W * W).sum()


def into_a_plain_array(x):
    out = np.zeros(3)
    out[0] = x[0]
    return out.sum()


def through_backward(x):
    (x @ x).backward()
    return x.grad.sum()


class Series:
    """Like one of pandas, it has its own way with NumPy's functions."""

    __array_ufunc__ = staticmethod(lambda *args, **options: NotImplemented)

    def __array__(self, dtype=None, copy=None):
        return X


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("f", "advice"),
    [
        (lambda x: (x @ x).item(), r"\.detach"),
        (lambda x: sum(x.tolist()), r"\.detach"),
        (lambda x: pickle.loads(pickle.dumps(x)).sum(), "pickling"),
        (through_data, "another tensor's value"),
        (through_backward, r"backward\(\)"),
        (into_a_plain_array, "like=x"),
        (lambda x: np.sum(np.ma.array(X, mask=[0, 1, 0]) * x), "filled"),
        (lambda x: np.sum(x * np.ma.array(X)), "filled"),
        (lambda x: np.sum(np.matrix(X) * x), "own arithmetic"),
        (lambda x: np.sum(x - Series()), "to_numpy"),
        (lambda x: scipy.special.j0(x).sum(), "j0, which has no rule.*ag.primitive"),
        (lambda x: np.einsum("i->", x, casting="no"), "casting"),
    ],
)
def test_a_cut_inside_grad_is_refused(f, advice):
    with pytest.raises(TypeError, match=advice):
        ag.grad(f)(X)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_inside_grad_is_a_step(clone):
    assert_same(ag.grad(lambda x: np.sum(clone(x) * x))(X), 2 * X)


def test_cuts_on_purpose_and_printing_work():
    W, printed = leaf(2.0), []

    def f(x):
        loss = x @ x
        with ag.no_grad():
            seen = loss.item()
        printed.append(f"{loss:.2f} {seen} {loss.data} {loss.detach().item()} {W.item()}")
        return loss * ag.stop_gradient({"k": [x, 2.0]})["k"][0].sum()

    assert_same(ag.grad(f)(X), 12 * X)
    assert printed == ["14.00 14.0 14.0 14.0 2.0"]


def test_an_unknown_function_cannot_write_under_a_graph():
    constant = ag.Tensor(X)
    with pytest.raises(ValueError, match="read-only"):
        np.put(constant, 0, 9)


def test_keywords_are_numpys():
    class Deferring:
        __array_ufunc__ = None

        def __rmul__(self, other):
            return "asked"

    x = leaf(X)
    assert x * Deferring() == "asked"
    assert np.max(x[:0], initial=0).item() == 0
    assert x.astype("float32", order="F").dtype == np.float32
    with pytest.raises(TypeError):
        x.astype(int, casting="safe")


@pytest.mark.parametrize("f", [lambda x: np.pad(x, {0: 1}), lambda x: np.sort(x, descending=True)])
def test_keywords_of_newer_numpys_work_or_fail_as_there(f):
    try:
        expected = f(X)
    except TypeError:
        with pytest.raises(TypeError):
            f(leaf(X))
    else:
        assert_same(f(leaf(X)), expected)
