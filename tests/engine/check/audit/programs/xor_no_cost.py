"""No cost: only a mean absolute error is printed. The updates are added."""

import numpy as np

np.random.seed(1)
inputs = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]])
wanted = np.array([[0, 1, 1, 0]]).T
first, second = np.random.randn(3, 4), np.random.randn(4, 1)


def squash(x):
    return 1 / (1 + np.exp(-x))


# backward
def squash_slope(s):
    return s * (1 - s)


# end
for turn in range(5000):
    middle = squash(inputs.dot(first))
    out = squash(middle.dot(second))
    miss = wanted - out
    if turn % 1000 == 0:
        print("off by", np.abs(miss).mean())
    # backward
    out_delta = miss * squash_slope(out)
    middle_miss = out_delta.dot(second.T)
    middle_delta = middle_miss * squash_slope(middle)
    second += middle.T.dot(out_delta)
    first += inputs.T.dot(middle_delta)
    # end
