import numpy as np
import pytest

from autograd_mini.arrays.copies import snapshot

FORMS = [np.asarray, np.transpose, np.float32, lambda a: a[::2, ::-1], lambda a: a > 0]


@pytest.mark.parametrize("form", FORMS)
def test_a_large_array_is_held_once_until_it_changes(form):
    array = form(np.zeros((100, 100)))
    first = snapshot(array)
    assert np.shares_memory(snapshot(array), first) and not np.shares_memory(first, array)
    array[-1, -1] = 1
    second = snapshot(array)
    assert (first[-1, -1], second[-1, -1]) == (0, 1)


def test_copies_are_compared_by_their_bits():
    array = np.full(1000, np.nan)
    array[0] = 0.0
    first = snapshot(array)
    assert snapshot(array) is first
    array[0] = -0.0
    assert np.signbit(snapshot(array)[0])
