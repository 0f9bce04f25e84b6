"""Two numbers that start at zero, and a cost that another function computes now and then."""

points = [(1.0, 2.1), (2.0, 3.9), (3.5, 7.4), (4.0, 8.1)]


def cost(slope, intercept):
    return sum((y - (slope * x + intercept)) ** 2 for x, y in points) / len(points)


def step(slope, intercept, rate):
    d_slope = d_intercept = 0
    n = len(points)
    for x, y in points:
        # backward
        d_slope += -2 / n * x * (y - (slope * x + intercept))
        d_intercept += -2 / n * (y - (slope * x + intercept))
        # end
    return slope - rate * d_slope, intercept - rate * d_intercept


slope, intercept = 0, 0
for turn in range(1, 1001):
    slope, intercept = step(slope, intercept, 0.001)
    if turn % 100 == 0:
        print(cost(slope, intercept))
