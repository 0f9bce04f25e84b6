"""`nn.check` against backpropagation programs that were written apart from it.

Set MISTAKES_SCALE=10 for ten times as many cases.
"""

import os
from dataclasses import dataclass, replace
from functools import cache

import handwritten
import numpy as np
import pytest

import nn

SCALE = int(os.environ.get("MISTAKES_SCALE", "1"))
HIDDEN = ["sigmoid", "tanh", "relu", "linear"]
GIVEN = [("dW", "db"), ("dW", "db"), ("dW", "db", "deltas"), ("dW", "db", "deltas")]
GIVEN += [("dW",), ("db",)]
DTYPES = [np.float32, np.float64]


def pick(random, options):
    return options[random.integers(len(options))]


@dataclass
class Case:
    net: nn.Network
    X: np.ndarray
    Y: np.ndarray
    style: str
    habit: int
    given: tuple
    bugs: dict
    on_at_zero: bool = False

    def data(self):
        return (self.X.T, self.Y.T) if self.style == "rows" else (self.X, self.Y)

    def gradients(self, bugs, dtype=None):
        program = handwritten.Program(
            self.net, self.style, bugs, self.habit, dtype, self.on_at_zero
        )
        found = program.run(*self.data())
        return {name: found[name] for name in self.given}

    def check(self):
        found = self.gradients(self.bugs)
        return nn.check(self.net, *self.data(), **found, rows=self.style == "rows")

    def differs(self, bugs, others):
        """Whether dW or db moves by 1% in float64. None if either program breaks down.

        ReLU's slope at zero may be 0 or 1, so the numbers must differ from both.
        """
        return self.differs_from(bugs, others, False) and self.differs_from(bugs, others, True)

    def differs_from(self, bugs, others, on_at_zero):
        try:
            ours = self.gradients(bugs, np.float64)
            theirs = replace(self, on_at_zero=on_at_zero).gradients(others, np.float64)
        except ValueError:  # Shapes that do not fit: the author would have seen this one.
            return None
        names = [name for name in self.given if name != "deltas"]
        pairs = [pair for name in names for pair in zip(ours[name], theirs[name], strict=True)]
        if self.style == "rows":  # There, (out,) and 1 × out are the same bias.
            pairs = [np.atleast_2d(*pair) for pair in pairs]
        if not all(np.isfinite(a).all() and np.isfinite(b).all() for a, b in pairs):
            return None
        return any(
            (a.shape != b.shape and a.size * b.size > 1)
            or np.abs(a - b).max() > max(0.01 * np.abs(b).max(), 1e-5)
            for a, b in pairs
        )

    def __str__(self):
        layers = self.net.layers
        sizes = [len(self.X)] + [layer.W.shape[0] for layer in layers]
        return (
            f"{self.bugs} {self.style} habit={self.habit} given={self.given} {sizes} "
            f"{layers[0].activation}/{layers[-1].activation} {self.net.loss} "
            f"l2={self.net.l2} m={self.X.shape[1]} {self.X.dtype}"
        )


def random_case(random, dtype=None, activation=None, loss=None, output=None, init=None):
    dtype = dtype or pick(random, DTYPES)
    loss = loss or pick(random, ["bce", "cross_entropy", "mse", "mse"])
    if loss == "mse":
        output = output or pick(random, [*HIDDEN, "softmax"])
    sizes = random.integers(1, 7, size=random.integers(2, 6)).tolist()
    if random.random() < 0.35:
        sizes = [int(random.integers(2, 6))] * len(sizes)
    if loss == "cross_entropy" or output == "softmax":
        sizes[-1] = max(sizes[-1], 2)
    net = nn.mlp(
        sizes,
        activation=activation or pick(random, HIDDEN),
        output=output,
        loss=loss,
        l2=pick(random, [0.0, 0.0, 0.08, 0.7]),
        init=init or pick(random, [None, "normal"]),
        seed=int(random.integers(2**31)),
        dtype=dtype,
    )
    m = int(random.integers(1, 21))
    X = random.normal(size=(sizes[0], m))
    if loss == "cross_entropy":
        Y = np.eye(sizes[-1])[:, random.integers(sizes[-1], size=m)]
    elif loss == "bce":
        Y = random.integers(2, size=(sizes[-1], m))
    else:
        Y = random.normal(size=(sizes[-1], m))
    style, habit = pick(random, handwritten.STYLES), int(random.integers(30))
    return Case(net, X.astype(dtype), Y.astype(dtype), style, habit, pick(random, GIVEN), {})


def buggy_case(random, names):
    """A case in which each of the mistakes changes the numbers, or None if none turns up."""
    for _ in range(600):
        case = random_case(random)
        depth = len(case.net.layers)
        for name in names:
            everywhere = name in handwritten.AT_THE_OUTPUT or random.random() < 0.4
            case.bugs[name] = None if everywhere else int(random.integers(1, depth + 1))
        without = [{n: k for n, k in case.bugs.items() if n != name} for name in names]
        alone = [{name: k} for name, k in case.bugs.items()]
        if (
            all(case.differs(bug, {}) for bug in alone)
            and all(case.differs(case.bugs, rest) for rest in without)
            and case.differs(case.bugs, {})
        ):
            return case
    return None


def names_in(report):
    return {mistake.name for mistake in report.mistakes}


def listing(results):
    return "\n".join(
        f"{case} -> {report.status} {[(m.name, m.layer) for m in report.mistakes]}"
        for case, report in results
    )


@cache
def singles(name):
    random = np.random.default_rng(list(name.encode()))
    cases = [buggy_case(random, [name]) for _ in range(12 * SCALE)]
    assert all(cases), f"no network shows {name}"
    return [(case, case.check()) for case in cases]


@cache
def pairs():
    random, cases = np.random.default_rng(2), []
    while len(cases) < 40 * SCALE:
        names = random.choice(handwritten.MISTAKES, size=2, replace=False).tolist()
        if case := buggy_case(random, names):
            cases.append(case)
    return [(case, case.check()) for case in cases]


def ordinary(random, dtype):
    return random_case(random, dtype)


def relu_at_zero(random, dtype):
    """Zero biases, and blank samples or dead layers, put z exactly on the kink."""
    case = random_case(random, dtype, activation="relu", init="he")
    case.X[:, random.random(case.X.shape[1]) < 0.3] = 0
    return replace(case, on_at_zero=random.random() < 0.75)


def saturated(random, dtype):
    case = random_case(random, dtype, pick(random, ["sigmoid", "tanh"]), init="normal")
    factor = pick(random, [3, 10, 30, 100])
    for layer in case.net.layers:
        layer.W.data = layer.W.data * factor
    return case


def huge_targets(random, dtype):
    case = random_case(random, dtype, loss="mse")
    case.Y = pick(random, [case.Y * 1e6, case.Y + 1e6])
    if case.net.layers[-1].activation == "linear" and random.random() < 0.5:
        case.net.layers[-1].b.data = case.Y.mean(axis=1, keepdims=True)
    return case


def trained(random, dtype):
    case = random_case(random, dtype, pick(random, ["sigmoid", "tanh", "relu"]))
    nn.fit(case.net, case.X, case.Y, lr=0.03, epochs=400, optimizer="adam", progress=False)
    return case


def fitted_exactly(random, dtype):
    """The targets are the predictions, so the data term's gradient is all rounding error."""
    case = random_case(random, dtype, loss=pick(random, ["mse", "bce"]))
    return replace(case, Y=case.net.predict(case.X))


CORRECT = {
    ordinary: 100,
    relu_at_zero: 50,
    saturated: 50,
    huge_targets: 40,
    trained: 8,
    fitted_exactly: 20,
}


@cache
def correct(make, dtype):
    random = np.random.default_rng(list(make.__name__.encode()))
    cases = [make(random, dtype) for _ in range(CORRECT[make] * SCALE)]
    for case in cases[::7]:
        case.given = ("deltas",)
    return [(case, case.check()) for case in cases]


@pytest.mark.parametrize("style", handwritten.STYLES)
def test_the_programs_match_finite_differences_and_keep_their_dtype(style, random):
    for _ in range(10):
        case = random_case(random, np.float64, init="normal")
        case = replace(case, style=style, given=("dW", "db", "deltas"))
        found = case.gradients({})
        for layer, dW, db in zip(case.net.layers, found["dW"], found["db"], strict=True):
            for tensor, gradient in (layer.W, dW), (layer.b, db):
                step, costs = 1e-6 * random.normal(size=tensor.shape), []
                for move in 1, -2:
                    tensor.data = tensor.data + move * step
                    costs.append(case.net.cost(case.X, case.Y).item())
                tensor.data = tensor.data + step
                gradient = (gradient.T if style == "rows" else gradient).reshape(step.shape)
                expected = pytest.approx((costs[0] - costs[1]) / 2, rel=1e-4, abs=1e-12)
                assert np.sum(gradient * step) == expected
        single = case.gradients({}, np.float32)
        assert all(a.dtype == np.float32 for arrays in single.values() for a in arrays)


@pytest.mark.parametrize("name", handwritten.MISTAKES)
def test_every_buggy_program_fails(name):
    missed = [(case, report) for case, report in singles(name) if report.status != "fail"]
    assert not missed, listing(missed)


@pytest.mark.parametrize("name", handwritten.MISTAKES)
def test_no_mistake_goes_mostly_unnamed(name):
    missed = [(case, report) for case, report in singles(name) if name not in names_in(report)]
    assert len(missed) < len(singles(name)) / 2, listing(missed)


def test_at_least_95_percent_are_named():
    results = [result for name in handwritten.MISTAKES for result in singles(name)]
    missed = [(case, report) for case, report in results if set(case.bugs) - names_in(report)]
    assert len(missed) <= 0.05 * len(results), listing(missed)


def layer_is_right(case, report, name):
    """A reported layer is right if the mistake, put there, gives the program's numbers."""
    layers = {mistake.layer for mistake in report.mistakes if mistake.name == name}
    if any(case.differs(case.bugs, {name: k}) is False for k in layers):
        return True
    # A mistake made everywhere may also be listed layer by layer.
    affected = {k for k in range(1, len(case.net.layers) + 1) if case.differs({name: k}, {})}
    return case.bugs[name] is None and len(layers) > 1 and layers == affected


@pytest.mark.parametrize("name", handwritten.MISTAKES)
def test_the_layer_is_right(name):
    named = [(case, report) for case, report in singles(name) if name in names_in(report)]
    wrong = [(case, report) for case, report in named if not layer_is_right(case, report, name)]
    assert not wrong, listing(wrong)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("make", CORRECT)
def test_no_correct_program_is_blamed(make, dtype):
    blamed = [(c, r) for c, r in correct(make, dtype) if r.status == "fail" or r.mistakes]
    assert not blamed, listing(blamed)


@pytest.mark.parametrize("z", [-80, -90, -100, -105, -120])
def test_a_sigmoid_that_underflows_in_float32_is_not_blamed(z):
    one = np.ones((1, 1), np.float32)
    net = nn.Network([nn.Dense(z * one, 0 * one, "sigmoid"), nn.Dense(one, 0 * one, "sigmoid")])
    report = Case(net, one, one, "mean_in_delta", 0, ("dW", "db"), {}).check()
    assert report.status != "fail" and not report.mistakes, str(report)


def test_ordinary_correct_programs_pass_in_float64():
    doubted = [(case, report) for case, report in correct(ordinary, np.float64) if not report.ok]
    assert not doubted, listing(doubted)


def test_two_mistakes_at_once_fail():
    missed = [(case, report) for case, report in pairs() if report.status != "fail"]
    assert not missed, listing(missed)


def test_two_mistakes_at_once_are_mostly_both_named():
    missed = [(case, report) for case, report in pairs() if set(case.bugs) - names_in(report)]
    assert len(missed) <= 0.25 * len(pairs()), listing(missed)


@pytest.mark.parametrize("name", handwritten.INVENTED)
def test_an_unknown_mistake_fails_and_is_given_no_name(name):
    """Unless a known one, put into the same program, happens to give the same numbers."""
    wrong = [
        (case, report)
        for case, report in singles(name)
        if report.status != "fail"
        or any(case.differs(case.bugs, {m.name: m.layer}) is not False for m in report.mistakes)
    ]
    assert not wrong, listing(wrong)
