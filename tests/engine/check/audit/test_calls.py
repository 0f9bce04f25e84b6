"""`audit(f, *args)`: functions that return gradients, and methods that update their object."""

import collections
import copy
import runpy

import numpy as np
import pytest
from mutants import PROGRAMS

import autograd_mini as ag

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(5, 3)), RANDOM.normal(size=(5, 3))


def weights():
    random = np.random.default_rng(1)
    return {
        name: random.normal(size=size) for name, size in [("W", (3, 3)), ("b", 3), ("V", (3, 3))]
    }


def loss_and_grads(p, X, Y, slip=None):
    h = np.tanh(X @ p["W"] + p["b"])
    out = h @ p["V"]
    loss = np.mean((out - Y) ** 2) + 0.1 * np.sum(p["W"] ** 2)
    dout = 2 * (out - Y) / Y.size
    dh = dout @ p["V"].T
    if slip == "transpose":
        dh = dout @ p["V"]
    dz = dh * (1 - h**2)
    grads = {"W": X.T @ dz + 0.2 * p["W"], "b": dz.sum(0), "V": h.T @ dout}
    if slip == "halved":
        grads = {name: g / 2 for name, g in grads.items()}
    if slip == "swapped":
        grads["W"], grads["V"] = grads["V"], grads["W"]
    if slip == "unsummed":
        grads["b"] = dz
    if slip == "zeros":
        grads["b"] = np.zeros(3)
    if slip == "none":
        grads["b"] = None
    return loss, grads


def test_returned_gradients_pass():
    report = ag.audit(loss_and_grads, weights(), X, Y=Y)
    assert report
    assert [row.name for row in report.rows] == ["p['W']", "p['b']", "p['V']"]


@pytest.mark.parametrize(
    "slip, fix",
    [("transpose", "dh = dout @ p['V'].T"), ("unsummed", None),
     ("halved", "grads = {name: g for name, g in grads.items()}"),
     ("swapped", None), ("zeros", None)],
)  # fmt: skip
def test_returned_gradients_fail(slip, fix):
    report = ag.audit(loss_and_grads, weights(), X, Y, slip=slip)
    assert report.status == "fail"
    assert report.mistakes[0].file == __file__
    assert fix is None or report.mistakes[0].fix == fix


def with_bias_result(W, b, X, Y, kind):
    out = X @ W + b
    error = out - Y
    results = [error.sum(0), error.sum(), error, out]
    return np.sum(error**2) / 2, X.T @ error, results[kind]


@pytest.mark.parametrize(
    "kind, samples, status",
    [(0, 5, "pass"), (1, 5, "fail"), (2, 5, "fail"), (2, 1, "pass"), (3, 1, "inconclusive")],
)
def test_a_bias_gradient_is_checked_however_it_was_summed(kind, samples, status):
    p = weights()
    report = ag.audit(with_bias_result, p["W"], p["b"], X[:samples], Y[:samples], kind)
    assert report.status == status
    assert len(report.rows) == (0 if status == "inconclusive" else 2)


def test_a_missing_gradient_is_no_pass():
    assert not ag.audit(loss_and_grads, weights(), X, Y, "none").ok


@pytest.mark.parametrize("key, stand_in", [("V", "dW"), ("V", "V"), ("b", "zero")])
def test_a_gradients_place_that_holds_something_else_is_no_pass(key, stand_in):
    def f(W1, b, W2):
        loss, grads = loss_and_grads({"W": W1, "b": b, "V": W2}, X, Y)
        grads[key] = {"dW": grads["W"], "V": W2, "zero": 0}[stand_in]
        return loss, *grads.values()

    report = ag.audit(f, *weights().values())
    assert report.status == "inconclusive" and "No result is the gradient" in report.notes[0]


def test_a_gradient_that_is_left_out_is_named():
    def f(W, b):
        error = X @ W + b - Y
        return np.sum(error**2) / 2, X.T @ error

    report = ag.audit(f, weights()["W"], weights()["b"])
    assert report and report.notes == ["There is no gradient for b."]


@pytest.mark.parametrize(
    "slip, status", [(None, "pass"), ("mean", "fail"), ("local", "inconclusive")]
)
def test_stored_gradients_whose_names_are_shorter_than_their_parameters(slip, status):
    class Line:
        def __init__(self):
            self.weights, self.bias, self.db = weights()["W"], np.ones(3), np.zeros(3)

        def backward(self):
            error = X @ self.weights + self.bias - Y
            self.dw, db = X.T @ error, error.mean(0) if slip == "mean" else error.sum(0)
            if slip != "local":
                self.db = db
            return np.sum(error**2) / 2

    assert ag.audit(Line().backward).status == status


def test_which_returned_number_is_the_cost():
    def only_gradients(theta, bias):
        error = X @ theta + bias - Y[:, 0]
        dw, db = X.T @ error, error.sum()
        return dw, db

    def parts_first(w):
        error = X @ w - Y[:, 0]
        data_loss = error @ error
        loss = data_loss + w @ w
        return data_loss, loss, 2 * X.T @ error + 2 * w

    def score_first(w):
        error = X @ w - Y[:, 0]
        return np.abs(error).sum(), np.sum(error**2), 2 * X.T @ error

    w = weights()["b"]
    assert len(ag.audit(only_gradients, w, 0.5).rows) == 2 and ag.audit(only_gradients, w, 0.5)
    assert ag.audit(parts_first, w) and ag.audit(score_first, w)


@pytest.mark.parametrize("result", ["total", "parts", "mean too", "scaled total"])
@pytest.mark.parametrize("factor, status", [(2, "pass"), (0, "fail")])
def test_a_returned_part_of_the_cost_hides_no_missing_term(result, factor, status):
    def f(w):
        error = X @ w - Y[:, 0]
        data_loss, reg_loss, dw = error @ error, w @ w, 2 * X.T @ error + factor * w
        if result == "parts":
            return data_loss, reg_loss, dw
        if result == "total":
            return data_loss + reg_loss, dw, data_loss
        if result == "scaled total":
            loss = (2 * data_loss + 2 * reg_loss) / 2
            return loss, data_loss, dw
        loss = data_loss + reg_loss
        mean_loss = loss / 5
        return mean_loss, loss, dw

    assert ag.audit(f, weights()["b"]).status == status


@pytest.mark.parametrize("sign, status", [(1, "pass"), (-1, "fail")])
def test_a_returned_gradient_has_the_sign_of_its_likelihood(sign, status):
    def f(w):
        p = 1 / (1 + np.exp(-X @ w))
        return np.log(p).sum(), sign * X.T @ (1 - p)

    assert ag.audit(f, weights()["b"]).status == status


def test_unnamed_results_are_paired_by_value_and_other_results_are_left_out():
    def f(X, Y, a, c):
        h = np.maximum(X @ a, 0)
        out = h @ c
        hits = np.mean(out.argmax(1) == Y.argmax(1))
        return (
            out,
            hits,
            np.sum((out - Y) ** 2) / 2,
            h.T @ (out - Y),
            X.T @ ((out - Y) @ c.T * (h > 0)),
        )

    report = ag.audit(f, X, Y, weights()["W"], weights()["V"])
    assert report
    assert [row.name for row in report.rows] == ["a", "c"]


def test_zero_weights_hide_nothing():
    def ridge(w, b, factor):
        r = X @ w + b - Y[:, 0]
        return r @ r + 0.5 * w @ w, 2 * X.T @ r + factor * w, 2 * r.sum()

    assert ag.audit(ridge, np.zeros(3), 0.0, 1)
    assert ag.audit(ridge, np.zeros(3), 0, 1)
    assert ag.audit(ridge, np.zeros(3), 0.0, 2).status == "fail"


def test_a_function_of_single_numbers():
    def valley(x, y, sign):
        value = (1 - x) ** 2 + 100 * (y - x**2) ** 2
        return value, -2 * (1 - x) - 400 * x * (y - x**2), sign * 200 * (y - x**2)

    assert ag.audit(valley, 0.3, 0.7, 1)
    assert ag.audit(valley, 0.3, 0.7, -1).status == "fail"


class Model:
    def __init__(self):
        self.W, self.b, self.V = weights().values()
        self.history, self.random = [], np.random.default_rng(0)

    def step(self, X, Y, rate=0.1, early=False):
        h = np.tanh(X @ self.W + self.b)
        error = h @ self.V - Y + 0 * self.random.random()
        self.history.append(np.sum(error**2) / 2)
        self.dV = h.T @ error
        if early:
            self.V -= rate * self.dV
        dz = error @ self.V.T * (1 - h**2)
        if not early:
            self.V -= rate * self.dV
        self.W = self.W - rate * X.T @ dz
        self.b -= rate * dz.sum(0)

    def fit(self):
        while True:
            self.step(X, Y)

    def backward(self, X, Y):
        out = X @ self.W + self.b
        self.dW, self.db = X.T @ (out - Y), (out - Y).mean(0)
        return np.sum((out - Y) ** 2) / 2


def test_a_method_is_checked_and_its_object_left_as_it_was():
    model = Model()
    before, V, code = copy.deepcopy(model), model.V, Model.step.__code__
    assert ag.audit(model.step, X, Y)
    assert ag.audit(model.fit)
    report = ag.audit(model.step, X, Y, early=True)
    assert [row.status for row in report.rows] == ["fail", "fail", "pass"]
    assert report.mistakes[0].fix == "dz = error @ (self.V + rate * self.dV).T * (1 - h ** 2)"
    assert "updated by then" in repr(report)
    assert model.V is V and vars(model).keys() == vars(before).keys() and not model.history
    assert all(np.array_equal(vars(model)[k], vars(before)[k]) for k in "WbV")
    assert model.random.random() == before.random.random() and Model.step.__code__ is code


def test_gradients_that_are_stored_in_attributes():
    report = ag.audit(Model().backward, X, Y)
    assert [row.status for row in report.rows] == ["pass", "fail"]
    assert ".sum(0)" in report.mistakes[0].fix


class Layer:
    def __init__(self, W):
        self.params, self.grads = {"W": W}, {}


def test_each_layer_stores_a_gradient_under_the_same_name():
    def run(first, second, turn):
        h = np.tanh(X @ first.params["W"])
        error = h @ second.params["W"] - Y
        second.grads["W"] = h.T @ error
        first.grads["W"] = X.T @ (error @ turn(second.params["W"]) * (1 - h**2))
        return np.sum(error**2) / 2

    layers = Layer(weights()["W"]), Layer(weights()["V"])
    assert ag.audit(run, *layers, np.transpose)
    assert [row.status for row in ag.audit(run, *layers, np.copy).rows] == ["fail", "pass"]


def test_an_autoencoders_error_is_no_update_of_its_data():
    def f(W, data):
        out = 1 / (1 + np.exp(-data @ W))
        return np.sum((out - data) ** 2) / 2, -data.T @ ((data - out) * out * (1 - out))

    report = ag.audit(f, weights()["W"], X)
    assert report and [row.name for row in report.rows] == ["W"]


Pair = collections.namedtuple("Pair", "W V")


def test_new_weights_of_unequal_shapes_in_a_named_tuple():
    def step(p):
        h = np.tanh(X @ p.W)
        error = h @ p.V - Y[:, :1]
        gradients = Pair(X.T @ (error @ p.V.T * (1 - h**2)), h.T @ error)
        return Pair(*(w - 0.1 * g for w, g in zip(p, gradients, strict=True))), np.sum(error**2)

    assert ag.audit(step, Pair(weights()["W"], weights()["V"][:, :1].copy()))


shared = np.ones((3, 3))


def test_globals_are_put_back_and_new_weights_may_be_returned():
    def in_place():
        global shared
        shared = shared - 0.01 * X.T @ (X @ shared - Y)

    def functional(W, sign):
        return W - sign * 0.01 * X.T @ (X @ W - Y)

    before = shared
    assert ag.audit(in_place)
    assert shared is before
    assert ag.audit(functional, shared, 1)
    assert ag.audit(functional, shared, -1).status == "fail"


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_functions_of_the_sample_programs():
    paths = {path.stem: path for path in PROGRAMS}
    unrolled = runpy.run_path(str(paths["unrolled_vector"]))
    assert ag.audit(unrolled["cost_and_gradient"], unrolled["theta"])
    lists = runpy.run_path(str(paths["per_sample_lists"]))
    report = ag.audit(lists["net"].gradients, *lists["data"][0])
    assert report and len(report.rows) == 6
    assert ag.audit(lists["net"].learn, lists["data"][:3], 3.0)


def test_a_function_without_source_or_gradients_is_inconclusive():
    assert "source" in repr(ag.audit(eval("lambda w: (w @ w, 2 * w)"), np.ones(3)))
    assert "nor returned a gradient" in repr(ag.audit(lambda w: w @ w, np.ones(3)))
    with pytest.raises(TypeError, match="path or a function"):
        ag.audit(3)
