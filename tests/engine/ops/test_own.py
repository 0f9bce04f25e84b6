"""Ops of the user's own."""

from dataclasses import dataclass

import numpy as np
import pytest
from witness import assert_same, leaf

import autograd_mini as ag

CLIPPED = ag.primitive(lambda x: x, lambda g, out, x: np.clip(g, -1, 1))


def test_a_rule_need_not_be_linear():
    weights = np.linspace(0.1, 0.9, 9)
    assert_same(ag.jacobian(lambda t: CLIPPED(t) * weights)(1.0), weights)
    with pytest.raises(ValueError, match="linear"):
        ag.jvp(lambda t: CLIPPED(t / 2) * 3, (1.0,), (1.0,))
    double = ag.primitive(lambda x: 2 * x, lambda g, out, x: 2 * g)
    assert ag.jvp(double, (1.0,), (3.0,))[1] == 6


def test_a_rule_runs_for_each_call_and_each_example():
    def f(r, w):
        return 3 * CLIPPED(r) + 4 * CLIPPED(r) + r * CLIPPED(w)

    x = np.array([1.0, 2.0, 3.0])
    expected = ag.grad(lambda x, w: sum(f(r, w) for r in x), (0, 1))(x, 1.0)
    for total in (
        lambda x, w: ag.vmap(f, (0, None))(x, w).sum(),
        lambda x, w: ag.scan(lambda s, r: (s + f(r, w), None), 0.0, x)[0],
    ):
        assert_same(ag.grad(total, (0, 1))(x, 1.0), expected)


def test_a_rule_gets_an_object_as_forward_saw_it():
    @dataclass
    class Settings:
        factor: np.ndarray
        shift: float

    scale = ag.primitive(
        lambda x, s: x * (s.factor + s.shift), lambda g, out, x, s: g * (s.factor + s.shift)
    )
    x, settings = leaf([1.0, 1.0]), Settings(np.array([2.0, 3.0]), 1)
    cost = scale(x, s=settings).sum() + scale(x, settings).sum()
    settings.factor[:], settings.shift = 0, 0
    cost.backward()
    assert x.grad.tolist() == [6, 8]


def implicit_layer(calls):
    """x with A x = b, and its norm."""

    def forward(system, scale=1.0):
        x = np.linalg.solve(system["A"], system["b"] * scale)
        return x, np.sqrt(x @ x)

    def rule(g, out, system, scale=1.0):
        calls.append(1)
        x, size = out
        adjoint = np.linalg.solve(system["A"].T, g[0] + g[1] * x / size)
        return ({"A": -np.outer(adjoint, x), "b": adjoint * scale},)

    return ag.primitive(forward, vjp=rule, name="solved")


def test_a_joint_rule_runs_once(random):
    calls, system = [], {"A": random.normal(size=(3, 3)) + 3 * np.eye(3), "b": np.ones(3)}
    layer = implicit_layer(calls)
    found = ag.grad(lambda s: sum(map(np.sum, layer(s, scale=2.0))))(system)
    x = ag.grad(lambda s: (x := np.linalg.solve(s["A"], 2 * s["b"])).sum() + np.linalg.norm(x))
    assert_same(found, x(system))
    assert len(calls) == 1
    assert ag.gradcheck(layer, system, order=2)


@pytest.mark.parametrize("is_opaque", [False, True])
def test_a_joint_op_under_every_transform(is_opaque, backend, random):
    def forward(a, b):
        a = np.asarray(a) if is_opaque else a
        return a * b, np.sin(a), np.argmax(a)

    op = ag.primitive(forward, vjp=lambda g, out, a, b: (g[0] * b + g[1] * np.cos(a), g[0] * a))

    def cost(op, a, b):
        product, sine, top = op(a, b)
        return (product * sine).sum() + sine[top]

    def of_batch(op, A, b):
        return ag.vmap(lambda a: cost(op, a, b))(A).sum()

    A, b = random.normal(size=(4, 3)), random.normal(size=3)
    expected = ag.grad(of_batch, (1, 2))(lambda a, b: (a * b, np.sin(a), np.argmax(a)), A, b)
    compiled = ag.jit(ag.grad(lambda A, b: of_batch(op, A, b), (0, 1)), backend)
    for found in (ag.grad(of_batch, (1, 2))(op, A, b), compiled(A, b), compiled(A, b)):
        assert_same(found, expected)


def test_a_forward_function_is_called_anew(backend):
    random = np.random.default_rng(0)
    noisy = ag.primitive(lambda x: x + np.random.default_rng(random).normal(), lambda g, out, x: g)
    compiled = ag.jit(lambda x: noisy(x), backend)
    with pytest.warns(ag.UncompiledWarning):
        assert len({float(compiled(0.0)) for _ in range(5)}) == 5


def test_faulty_joint_rules_are_named():
    for rule, message in (
        (lambda g, out, a, b: g, "tuple of 2"),
        (lambda g, out, a, b: (g, None), "NoneType"),
    ):
        with pytest.raises(TypeError, match=message):
            ag.primitive(np.add, vjp=rule)(leaf(1.0), leaf(2.0)).backward()
