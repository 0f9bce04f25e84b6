import numpy as np
import pytest
from witness import assert_same, leaf

import autograd_mini as ag

LABELS = np.array([0, 2, 1, 1])
Y = np.eye(3)[LABELS]


def by_hand(z):
    e = np.exp(z - z.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def gradient_line(cost_of, random, normalise=by_hand):
    def f(z):
        p = normalise(z)
        return cost_of(p)

    z = leaf(random.normal(size=(4, 3)))
    derivation = ag.derive(f, z)
    assert_same(derivation.evaluate()[z], ag.grad(f)(z.data), 1e-12)
    return str(derivation).partition("Backward\n")[2].strip()


@pytest.mark.parametrize("normalise", [by_hand, lambda z: ag.softmax(z, 1)])
@pytest.mark.parametrize(
    ("cost_of", "formula"),
    [
        (lambda p: -np.sum(Y * np.log(p)) / 4, "(p − Y)/4"),
        (lambda p: -np.log((p * Y).sum(1)).sum(), "p − Y"),
        (lambda p: -np.log(p[np.arange(4), LABELS]).mean(), "(p − onehot(LABELS))/4"),
    ],
)
def test_each_spelling_gives_p_minus_y(normalise, cost_of, formula, random):
    assert gradient_line(cost_of, random, normalise) == f"∂J/∂z = {formula}"


@pytest.mark.parametrize(
    "cost_of",
    [
        lambda p: -np.sum(Y * np.log(p + 1e-6)),
        lambda p: -np.sum(Y * np.log(p) * np.array([1.0, 2, 1])),
        lambda p: np.sum((p - Y) ** 2),
        lambda p: np.sum(Y * np.log(p)) ** 2,
    ],
)
def test_other_costs_keep_their_chain(cost_of, random):
    assert gradient_line(cost_of, random).startswith("∂J/∂p")


def test_a_bias_of_zeros_is_not_dropped(random):
    def f(scores, bias):
        return ag.cross_entropy(scores + bias, Y, 1)

    text = str(ag.derive(f, random.normal(size=(4, 3)), np.zeros(3)))
    assert "∂J/∂scores = (softmax(scores + biasᵀ, axis=1) − Y)/4" in text


def test_each_round_of_a_loop_has_its_own_shortcut(random):
    def f(first, second):
        loss = 0
        for z, label in ((first, 0), (second, 2)):
            p = np.exp(z) / np.sum(np.exp(z))
            loss += -np.log(p[label])
        return loss

    text = str(ag.derive(f, *random.normal(size=(2, 3))))
    assert text.endswith("  ∂loss/∂second = p⁽²⁾ − c₁\n  ∂loss/∂first = p⁽¹⁾ − y")
    assert "c₁ = the targets" in text and "place" not in text
