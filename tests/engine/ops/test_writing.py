"""Views and writes mean what they do in NumPy. RANDOM_GRAPHS=5000 runs more random programs."""

import os
import re

import numpy as np
import pytest
from op_table import CASES
from witness import along, assert_same, compiled_result, leaf

import autograd_mini as ag
from autograd_mini.arrays import memory
from autograd_mini.arrays.tree import flatten

STATEMENTS = """
    c = a + b; c = a * t; c = np.tanh(a); c = a; c = a.copy(); c = a.T; c = a[k]; c = a[1:]
    c = a[..., ::-1]; c = a[k, ...]; c = a[[0, -1]]; c = a.reshape(-1); c = a.ravel(); c = a.sum()
    c = a.reshape(a.shape[::-1]); c = a.flatten(); c = np.diagonal(a); c = a.T.copy(); c = a @ b
    c = np.broadcast_to(a, (2, *a.shape)); c = a.astype(float, copy=False); c = np.zeros_like(a)
    c = np.flip(a); c = np.split(a, [1])[1]; c = a[None]; c = np.atleast_2d(a); c = a.mean(0)
    c = a * ((t > 0) + (t > 1)); c = a * (a > 0); c = np.where(a > b, a, t); c = a.prod()
    a += b; a -= t; a *= b; a /= 2 + b * b; a += a; a[k] = b; a[k] += b; a[1:] = a[:-1]
    a[1:] *= b; a[a > 0] = t; a[[0, 0]] = b; a[[0, 0]] += 1; a[...] = b; a[k][0] = t; a.T[0] -= b
    a[k] = True; a[:, k] = b; a[::2] = 0; t += 0.25; t = t > 0; t = -t; np.sin(b, out=a)
    c = np.einsum('ii->i', a); np.einsum('ii->i', a)[:] = b
""".replace("\n", ";").split(";")[1:-1]


def random_program(seed):
    """The source of `f(x, y, t)`. A statement that NumPy refuses is left out."""
    random = np.random.default_rng(seed)
    args = [random.normal(size=random.choice([2, 3], random.integers(1, 3))) for _ in "xy"]
    lines, names = ["v0, v1 = x * 1, y * 1"], ["v0", "v1"]

    def function(lines, names):
        total = " + ".join(f"np.sum(np.sin({name} + {k}))" for k, name in enumerate(names))
        space = {"np": np}
        exec("\n    ".join(["def f(x, y, t):", *lines, f"return {total}"]), space)
        return space["f"]

    for _ in range(random.integers(5, 25)):
        a, b = random.choice(names, 2)
        statement = str(random.choice([s.strip() for s in STATEMENTS if s.strip()]))
        words = {"a": a, "b": b, "c": f"v{len(names)}", "k": str(random.integers(2))}
        line = re.sub(r"\b[abck]\b", lambda match, words=words: words[match[0]], statement)
        more = names + [words["c"]] * statement.startswith("c =")
        try:
            with np.errstate(all="raise"):
                function([*lines, line], more)(*args, 0.7)
        except (ValueError, IndexError, TypeError, FloatingPointError):
            continue
        lines, names = [*lines, line], more
    return function(lines, names), args, "\n".join(lines)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_GRAPHS", 60))))
def test_random_programs_agree_with_numpy(seed, monkeypatch):
    if seed % 4 > 1:  # treat the arrays as large ones, whose memory is let go of or reused
        monkeypatch.setattr(memory, "LARGEST_KEPT", 0)
        monkeypatch.setattr(memory, "LARGEST_KEPT_VERSION", 0)
    f, args, source = random_program(seed)
    print(source)
    try:
        assert_one_meaning(f, args, seed)
    except TypeError as error:  # `zeros_like` of a constant is plain, and takes no gradient
        if "like=x" not in str(error) or "zeros_like" not in source:
            raise


def assert_one_meaning(f, args, seed):
    both = ag.value_and_grad(f, (0, 1))
    value, gradients = both(*args, 0.7)
    assert_same(value, f(*args, 0.7), 1e-10)

    directions = [np.random.default_rng(seed).normal(size=arg.shape) for arg in args]
    slope = sum(np.sum(g * d) for g, d in zip(gradients, directions, strict=True))
    differences = [along(lambda x, y: f(x, y, 0.7), args, directions, h) for h in (1e-5, 1e-7)]
    assert any(slope == pytest.approx(found, rel=1e-6, abs=1e-6) for found in differences)

    leaves = list(map(leaf, args))
    f(*leaves, 0.7).backward()
    assert_same(tuple(0 * x.data if x.grad is None else x.grad for x in leaves), gradients)

    backend = ("numpy", "native")[seed % 2]
    assert_same(compiled_result(f, *args, 0.7, backend=backend), [value], 1e-10)
    assert_same(compiled_result(both, *args, 0.7, backend=backend), [value, *gradients], 1e-10)
    batch = [np.stack([arg, arg * 1.5]) for arg in args]
    assert_same(ag.vmap(f, (0, 0, None))(*batch, 0.7)[1], f(*[x[1] for x in batch], 0.7), 1e-10)


@pytest.mark.parametrize("name", CASES)
def test_each_op_shares_memory_and_gives_scalars_where_numpy_does(name, random):
    f, shapes = CASES[name]

    def results_after_writes(x, *others):
        results = flatten(f(x, *others))[0]
        for array in (x, *others):
            array *= 0.5
        aliases = [result for result in results if not np.ndim(result)]
        for alias in aliases:
            alias += 1
        return results

    args = [random.uniform(0.2, 0.8, shape) for shape in shapes]
    if all(shapes) and "ag." not in name:
        found = results_after_writes(*[leaf(arg) * 1 for arg in args])
        assert_same(found, results_after_writes(*args), 1e-11)


def test_every_name_sees_a_write_and_old_graphs_do_not():
    x = leaf([1.0, 2.0, 3.0])
    h = k = 2 * x
    square = h * h
    h += 1
    assert k.sum().item() == 15
    (square + k).sum().backward()
    assert (x.grad.tolist(), h.grad.tolist()) == ([10, 18, 26], [1, 1, 1])


def test_einsums_diagonal_can_be_written_to():
    def f(x):
        y = x * 1
        np.einsum("iji->ji", y)[1] *= x[0, 0]
        return np.sin(y).sum()

    x = np.linspace(0, 1, 12).reshape(2, 3, 2)
    assert ag.value_and_grad(f)(x)[0] == f(x)
    assert ag.gradcheck(f, x)


def test_a_view_that_is_written_into_its_large_source_follows_it():
    def f(x):
        y = x * 1
        view = y[::-1]
        y[0] = x[1] ** 2
        y[:] = view
        return np.sum(view * np.arange(300))

    assert ag.gradcheck(f, np.linspace(1, 2, 300))


def test_a_refused_write_to_a_large_tensor_changes_nothing():
    weight = leaf(np.ones(1000))
    h = weight * 1
    h[0] = 2
    with pytest.raises(RuntimeError, match="no_grad"):
        weight[1] = 5
    with ag.no_grad(), pytest.raises(RuntimeError, match="inside a graph"):
        h[1] = 5
    assert (weight.data.sum(), h.data.sum()) == (1000, 1001)


def test_a_long_chain_of_views():
    def f(x):
        view = base = x * 1
        for _ in range(3000):
            view = view[:]
        base += x
        view *= x
        return base.sum()

    assert ag.grad(f)(np.array([1.0, 2.0])).tolist() == [4, 8]


def test_leaves_are_written_only_under_no_grad():
    W, s = leaf([[1.0, 2.0]]), leaf(1.0)
    row, same = W[0], s
    for write in (lambda: W.__setitem__(0, 1), lambda: row.__iadd__(1)):
        with pytest.raises(RuntimeError, match="no_grad"):
            write()
    with ag.no_grad():
        W[0, 1] = 5
        W[0] -= 1
        s -= 0.5
    assert (row.tolist(), same.item(), W.node.op) == ([0, 4], 0.5, None)


def test_a_write_that_a_graph_would_miss_is_refused():
    h = leaf([1.0, 2.0]) * 2
    with ag.no_grad():
        view = h[:1]
        with pytest.raises(RuntimeError, match="inside a graph"):
            h += 1
    with pytest.raises(RuntimeError, match="taken under no_grad"):
        view += 1
    with pytest.raises(ValueError, match="read-only"):
        np.broadcast_to(h, (2, 2))[0] = 1
    with pytest.raises(ValueError, match="does not fit"):
        h += np.ones((2, 2))
    with pytest.raises(TypeError, match="integers"):
        ag.Tensor([1, 2])[0] = h[0]


def test_arrays_to_fill_are_tensors_only_while_a_gradient_is_recorded():
    x = leaf([1.0, 2.0])
    makers = [
        np.zeros_like,
        np.empty_like,
        lambda x: np.ones(3, like=x),
        lambda x: np.eye(2, like=x),
    ]
    assert {type(make(x)) for make in makers} == {ag.Tensor}
    assert {type(make(x.detach())) for make in makers} == {np.ndarray}
    with ag.no_grad():
        assert {type(make(x)) for make in makers} == {np.ndarray}


def test_a_number_given_to_grad_is_rebound():
    def f(t):
        old = t
        t += 1
        return t * old

    assert ag.grad(f)(2.0) == 5


def test_setting_the_data_of_a_view_changes_its_source():
    A = ag.Tensor(np.arange(6.0).reshape(2, 3), requires_grad=True)
    column = A.T[1]
    column.data = np.array([9.0, 7.0])
    column.data -= 1
    assert A.data.tolist() == [[0, 8, 2], [3, 6, 5]]


@pytest.mark.parametrize("holder", ["nobody", "a graph", ".data", "a view"])
def test_updating_a_large_weight_leaves_those_who_hold_its_old_value_alone(holder):
    weight = ag.Tensor(np.ones(5000), True)
    holders = {"a graph": np.square, ".data": lambda w: w.data, "a view": lambda w: w[1:].data}
    held = holders[holder](weight) if holder in holders else None
    with ag.no_grad():
        weight -= np.full(5000, 0.25)
    assert (weight.data == 0.75).all()
    if holder == "a graph":
        held.sum().backward()
        assert (weight.grad == 2).all()
    elif holder != "nobody":
        assert (held == 1).all()
