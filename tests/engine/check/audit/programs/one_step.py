"""One step worked with single numbers, with no loop."""

from math import exp

x, target, rate = 0.8, 0.3, 0.5
w1, w2, b1 = 0.4, -0.7, 0.1
h = 1 / (1 + exp(-(w1 * x + b1)))
out = 1 / (1 + exp(-w2 * h))
loss = (target - out) ** 2 / 2
# backward
delta2 = (out - target) * out * (1 - out)
delta1 = delta2 * w2 * h * (1 - h)
new_w2 = w2 - rate * delta2 * h
new_w1 = w1 - rate * delta1 * x
new_b1 = b1 - rate * delta1
# end
