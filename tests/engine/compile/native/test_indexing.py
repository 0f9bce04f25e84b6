import contextlib
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from natively import as_if_large, assert_native, built
from witness import assert_same

import autograd_mini as ag
from autograd_mini.compile.native import NativeScan, indexing
from autograd_mini.ops.indexing import add_into_zeros

SHAPE = 5, 19, 4
PARTS = [0, -1, slice(None), slice(1, None, 2), slice(None, None, -1), None, ..., [2, 0, 2]]
POSITIONS = {"i": np.array(-2), "row": np.array([1, 1, -4]), "column": np.int32([[3], [0], [3]])}


@settings(max_examples=50)
@given(
    st.lists(st.sampled_from([*PARTS, *POSITIONS, *POSITIONS]), min_size=1, max_size=4),
    st.sampled_from([contextlib.nullcontext, as_if_large]),
)
def test_any_index_and_its_gradient(parts, scale):
    assume(parts.count(...) <= 1 and sum(p is not None and p is not ... for p in parts) <= 3)

    def f(x, *positions):
        named = dict(zip(POSITIONS, positions, strict=True))
        index = tuple(named[part] if isinstance(part, str) else part for part in parts)
        return [x[index], ag.grad(lambda x: np.sum(x[index] ** 3))(x)]

    with scale():
        assert_native(f, np.random.default_rng(0).normal(size=SHAPE), *POSITIONS.values())


def test_threads_never_add_to_the_same_row(random):
    def f(table, rows):
        return [ag.grad(lambda table: np.sum(table[rows] ** 2))(table)]

    args = np.ones((3, 32)), random.integers(3, size=20_000)
    assert_native(f, *args)
    assert not built(f, *args).steps[-1].space.cuts


@pytest.mark.parametrize("position", [5, -6, 2**62])
def test_a_position_out_of_range_fails(position):
    x, labels = np.ones((20, 5)), np.zeros(20, int)
    program = built(lambda x, labels: [x[np.arange(20), labels]], x, labels)
    labels[13] = position
    assert program([x, labels]) is None


def counting_step(total, row, piece):
    grown = total + ag.grad(lambda table: np.sum(table[row] * piece))(total)
    return [grown, total[row].sum()]


def test_a_scan_adds_to_its_table_in_place_and_survives_a_failing_step(random):
    total, rows, pieces = np.ones((50, 3)), random.integers(50, size=9), random.normal(size=(9, 3))
    program = built(counting_step, total, rows[0], pieces[0])
    assert list(program.carried) == [0]
    pieces[6, 1], expected, seen = np.nan, total, []
    for row, piece in zip(rows[:6], pieces, strict=False):
        seen.append(expected[row].sum())
        expected = expected + add_into_zeros(total.shape, float, [row], piece)
    ys = np.zeros(9)
    (found,), done = NativeScan(program, 1, 2)([total.copy()], [rows, pieces], [], [ys], 9)
    assert done == 6
    assert_same([found, ys[:6]], [expected, np.array(seen)])


@settings(max_examples=30)
@given(st.lists(st.sampled_from([*PARTS, *POSITIONS, *POSITIONS]), min_size=1, max_size=3))
def test_assignment_at_any_index(parts):
    assume(parts.count(...) <= 1)

    def f(x, *positions):
        named = dict(zip(POSITIONS, positions, strict=True))
        index = tuple(named[part] if isinstance(part, str) else part for part in parts)
        first, second = x * 2, x * 3
        before = first + 1
        first[index] = second[::-1][index]
        second[index] = 0.5
        first[index] += np.arange(np.size(x[index])).reshape(np.shape(x[index]))
        return [first * before, second]

    assert_native(f, np.random.default_rng(0).normal(size=SHAPE), *POSITIONS.values())


def test_filling_entries_and_its_gradient_take_linear_work(random):
    def filled(x):
        y = np.zeros_like(x)
        for k in range(1, len(x)):
            y[k] = np.sin(y[k - 1] + x[k])
        return np.sum(y**2)

    x = random.normal(size=100)
    program = built(lambda x: list(ag.value_and_grad(filled)(x)), x)
    assert_same(program([x]), list(ag.value_and_grad(filled)(x)))
    assert sum(math.prod(step.space.sizes) for step in program.steps) < 20 * len(x)


def test_a_table_that_is_read_later_keeps_its_entries(random):
    def f(x, row):
        table = x * 2
        before, doubled = table[:, ::-1], table * 2
        after = table + ag.grad(lambda t: np.sum(t[row] ** 2))(x)
        return [after * before, after + doubled, table]

    assert_native(f, random.normal(size=(9, 3)), np.array(4))


SLICES = st.builds(slice, st.sampled_from([None, 1, 2, -4]), st.sampled_from([None, -1, 3, 9]))
BOXES = st.lists(SLICES, min_size=1, max_size=2).map(tuple)


@settings(max_examples=25)
@given(st.lists(BOXES, min_size=1, max_size=3))
def test_overlapping_slices_are_summed_tile_by_tile(boxes):
    x = np.random.default_rng(0).normal(size=(5, 6))

    def f(x):
        return [ag.grad(lambda x: sum(np.sum((2 * x[box] - 1) ** 2) for box in boxes))(x)]

    with mock.patch.multiple(indexing, LEAST_TILED=1, MOST_TILES=100):
        assert_native(f, x)
