"""Random graphs: eager, both back ends, the printed formulas and finite differences all agree.

RANDOM_GRAPHS=5000 runs more of them.
"""

import os

import numpy as np
import pytest
from witness import along, assert_same, compiled_result, leaf

import autograd_mini as ag

STEPS = [
    lambda a, b, k: a + b,
    lambda a, b, k: a - b,
    lambda a, b, k: a * b,
    lambda a, b, k: a * a,
    lambda a, b, k: a / (1.5 + b**2),
    lambda a, b, k: np.tanh(a),
    lambda a, b, k: np.sin(a) * 2,
    lambda a, b, k: ag.sigmoid(a),
    lambda a, b, k: np.log1p(a * a),
    lambda a, b, k: np.exp(-(a**2)),
    lambda a, b, k: np.logaddexp(a, b),
    lambda a, b, k: np.sqrt(a**2 + 1),
    lambda a, b, k: 1 - a,
    lambda a, b, k: np.arctan(a),
    lambda a, b, k: a @ b,
    lambda a, b, k: a @ b.mT,
    lambda a, b, k: a.T,
    lambda a, b, k: a.mean(k % a.ndim),
    lambda a, b, k: a.sum(k % a.ndim, keepdims=True) / 3,
    lambda a, b, k: a.mean(),
    lambda a, b, k: a.var(k % a.ndim),
    lambda a, b, k: a.ravel(),
    lambda a, b, k: a.reshape(a.shape[::-1]),
    lambda a, b, k: a[..., None],
    lambda a, b, k: a[k % len(a)],
    lambda a, b, k: a[..., ::-1],
    lambda a, b, k: a[::2],
    lambda a, b, k: a[1:] - a[:-1],
    lambda a, b, k: a[..., [0, -1, 0]],
    lambda a, b, k: np.concatenate([a, b], k % a.ndim),
    lambda a, b, k: np.stack([a, a * b], -1),
    lambda a, b, k: np.roll(a, k, -1),
    lambda a, b, k: np.pad(a, 1),
    lambda a, b, k: ag.softmax(a, k % a.ndim),
    lambda a, b, k: ag.logsumexp(a, k % a.ndim),
    lambda a, b, k: np.broadcast_to(a, (2, *a.shape)),
    lambda a, b, k: a.cumsum(k % a.ndim) / 4,
    lambda a, b, k: np.where(np.arange(a.shape[-1]) % 2 == 0, a, b),
    lambda a, b, k: np.tril(a),
    lambda a, b, k: ag.relu(a) ** 3,
    lambda a, b, k: np.tanh(a).prod(-1),
    lambda a, b, k: ag.mse(a, b),
    lambda a, b, k: a.max(k % a.ndim),
    lambda a, b, k: np.outer(a, b),
    lambda a, b, k: np.maximum(a, b + 0.37),
]


def random_graph(seed):
    """A scalar function and its arguments. A step whose shapes do not fit is left out."""
    random = np.random.default_rng(seed)
    lengths = random.choice([1, 2, 3, 5, 8, 9, 17, 35], 3)
    args = [random.normal(size=random.choice(lengths, random.integers(4))) for _ in range(3)]
    values, plan = list(args), []
    for _ in range(random.integers(5, 40)):
        step, k = STEPS[random.integers(len(STEPS))], int(random.integers(6))
        i, j = len(values) - 1 - random.integers(min(4, len(values))), random.integers(len(values))
        try:
            value = step(values[i], values[j], k) if values[i].size * values[j].size < 1e7 else None
        except (ValueError, IndexError, TypeError, AttributeError, ZeroDivisionError):
            continue
        if value is not None and 0 < value.size < 5000 and value.ndim < 6 and abs(value).max() < 30:
            values.append(value)
            plan.append((step, i, j, k))

    def f(*args):
        values = list(args)
        for step, i, j, k in plan:
            values.append(step(values[i], values[j], k))
        return sum(np.sin(value).mean() for value in values[::-3])

    return f, args


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_GRAPHS", 60))))
def test_all_witnesses_agree(seed):
    f, args = random_graph(seed)
    both = ag.value_and_grad(f, (0, 1, 2))
    value, gradients = both(*args)
    assert_same(value, f(*args))

    directions = [np.random.default_rng(seed).normal(size=arg.shape) for arg in args]
    slope = sum(np.sum(g * d) for g, d in zip(gradients, directions, strict=True))
    # A kink of `max` may lie within reach of the longer step.
    assert any(
        slope == pytest.approx(along(f, args, directions, h), rel=1e-6, abs=1e-6)
        for h in (1e-5, 1e-7)
    )

    cast = [
        arg.astype(np.float32 if (seed >> k) % 4 == 0 else np.float64) for k, arg in enumerate(args)
    ]
    tolerance = 1e-10 if all(arg.dtype == np.float64 for arg in cast) else 1e-3
    value, expected = both(*cast)
    for backend in ("numpy", "native"):
        assert_same(compiled_result(both, *cast, backend=backend), [value, *expected], tolerance)

    leaves = [leaf(arg, name) for arg, name in zip(args, "xyz", strict=True)]
    derivation = ag.derive(f(*leaves), every_op=seed % 3 == 0)
    assert str(derivation).startswith(("Forward", "Given")) and derivation.latex
    evaluated = derivation.evaluate()
    assert_same(tuple(evaluated.get(x, np.zeros(x.shape)) for x in leaves), gradients, 1e-9)
