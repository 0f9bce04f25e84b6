import copy
import math
import pickle
import threading
import tracemalloc
from collections import namedtuple

import numpy as np
import pytest
from witness import assert_same, leaf

import autograd_mini as ag


@pytest.mark.parametrize(
    ("data", "requires_grad", "dtype"),
    [
        ([1, 2], True, "float64"),
        ([1, 2], False, "int64"),
        ([True], False, "bool"),
        (np.ones(2, "float32"), True, "float32"),
        (np.ones(2, "float16"), True, "float64"),
    ],
)
def test_dtypes(data, requires_grad, dtype):
    assert ag.Tensor(data, requires_grad).dtype == dtype


@pytest.mark.parametrize(
    "make", [lambda: ag.Tensor([1j]), lambda: leaf(1.0) * 1j, lambda: ag.Tensor("a")]
)
def test_only_real_numbers(make):
    with pytest.raises(TypeError, match="real"):
        make()


def test_integers_never_get_a_truncated_gradient():
    x = ag.Tensor([1, 2])
    with pytest.raises(TypeError, match="integers"):
        x.requires_grad = True


def test_float32_stays_float32():
    x = leaf(np.array([1, 2, 2], "float32"))
    y = (x * 2.5 + 1).mean() + x.max() ** 2 / 3 + ag.mse(x, [1, 0, 1])
    y.backward()
    assert y.dtype == x.grad.dtype == np.float32


def test_sources_may_be_overwritten_before_backward():
    source, operand, index, mask = (
        np.array([1.0, 2]),
        np.array([3.0, 4]),
        [1, 1],
        np.array([True, False]),
    )
    x = leaf(source)
    y = (x * x * operand)[index].sum() + np.where(mask, x, 0).sum()
    source[:], operand[:], index[0], mask[:] = 0, 0, 0, False
    y.backward()
    assert x.grad.tolist() == [1, 32]


def assign(W, step):
    W.data = W.data - step


def subtract_from_data(W, step):
    W.data -= step


def subtract_from_alias(W, step):
    data = W.data
    data -= step / 2
    data -= step / 2


@ag.no_grad()
def subtract_from_tensor(W, step):
    W -= step


@pytest.mark.parametrize(
    "update", [assign, subtract_from_data, subtract_from_alias, subtract_from_tensor]
)
def test_an_update_leaves_old_graphs_their_values(update):
    W = leaf(np.array([3, 4], "float32"))
    y = (W * W).sum()
    update(W, np.ones(2))
    y.backward()
    assert W.grad.tolist() == [6, 8]
    assert W.data.tolist() == [2, 3]
    assert W.dtype == np.float32


def test_data_is_read_only_and_gives_plain_arrays():
    x = leaf([1.0, 2.0])
    with pytest.raises(ValueError, match="x.data = new"):
        x.data[0] = 9
    with pytest.raises(ValueError, match="read-only"):
        x.data[:1] -= 1
    for result in (x.data * 2, x.data.copy(), np.dot(x.data, np.eye(2)), np.zeros_like(x.data)):
        assert type(result) is np.ndarray
        result[0] = 5
    assert x.data.tolist() == [1, 2]


def test_an_outdated_alias_cannot_undo_an_update():
    x = leaf([1.0])
    old = x.data
    x.data = [5.0]
    with pytest.raises(ValueError, match="outdated"):
        old -= 1


def test_an_update_cannot_change_the_shape():
    b = leaf(np.zeros((4, 1)), "b")
    with pytest.raises(ValueError, match=r"b of shape \(4, 1\).*\(4, 20\)"):
        b.data -= np.ones((4, 20))


def test_in_place_on_an_inner_node_makes_a_new_one():
    x = leaf(3.0)
    h = x * 2
    square = h * h
    h += x
    (square + h).backward()
    assert x.grad == 8 * 3 + 3


def test_in_place_on_a_leaf_names_no_grad():
    W = leaf(1.0)
    with pytest.raises(RuntimeError, match="no_grad"):
        W -= 1


def test_a_large_operand_is_held_once():
    big, x = np.ones((1000, 1000)), leaf(np.ones(1000))
    tracemalloc.start()
    total = sum((big @ x + big.T @ x).sum() for _ in range(50))
    held = tracemalloc.get_traced_memory()[0]
    wrapped = ag.Tensor(big)
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    total = total + sum((wrapped @ x).sum() for _ in range(5))
    grown = tracemalloc.get_traced_memory()[1] - before
    tracemalloc.stop()
    assert held < 1.5 * big.nbytes
    assert grown < 0.1 * big.nbytes
    big[0, 0] = 2  # and a change is seen
    (total + (big @ x).sum()).backward()
    assert x.grad[:2].tolist() == [106_001, 106_000]


def add_to_array(x):
    array = np.zeros(1)
    array += x


@pytest.mark.parametrize(
    "lose",
    [
        math.exp,
        float,
        np.asarray,
        add_to_array,
        np.i0,
        lambda x: np.array([x, x]),
        lambda x: ag.Tensor([x, 3 * x]),
        ag.Tensor,
        lambda x: np.exp(x, out=np.zeros(())),
        lambda x: x * [x, x],
        lambda x: np.sum(x, out=np.zeros(())),
    ],
)
def test_losing_the_graph_is_an_error_with_a_way_out(lose):
    with pytest.raises(TypeError, match=r"\.item\(\)|\.data"):
        lose(leaf(1.0))


def test_plain_values_are_there_when_nothing_is_lost():
    x = leaf(1.23456)
    assert f"{x:.3f}" == "1.235"
    assert float(x.detach()) == x.item()
    assert np.unique(ag.Tensor([3.0, 2.0])).tolist() == [2, 3]
    assert type(ag.sigmoid(np.zeros(2))) is np.ndarray
    assert (leaf([1.0, 2.0]) > 1).tolist() == [False, True]


def test_no_grad_is_local_to_its_thread():
    seen = []
    with ag.no_grad():
        thread = threading.Thread(target=lambda: seen.append((leaf(1.0) * 2).requires_grad))
        thread.start()
        thread.join()
        seen.append((leaf(1.0) * 2).requires_grad)
    assert seen == [True, False]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(clone):
    x = leaf([1.0, 2.0], "x")
    y = clone(x)
    (x * 2 + y * 3).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist(), y.name) == ([2, 2], [3, 3], "x")
    assert clone(x).grad.tolist() == [2, 2]


def test_arrays_in_a_named_tuple_are_copied_into_the_graph():
    Settings = namedtuple("Settings", "factor")
    scale = ag.primitive(lambda x, s: x * s.factor, lambda g, out, x, s: g * s.factor)
    x, factor = leaf([1.0, 1.0]), np.array([2.0, 3.0])
    cost = scale(x, Settings(factor)).sum()
    factor[:] = 0
    cost.backward()
    assert_same(x.grad, np.array([2.0, 3.0]))
