"""All weights in one vector, a column of ones for the bias, and np.matrix."""

import numpy as np

rng = np.random.default_rng(7)
X, Y, m, lam = np.asmatrix(rng.normal(size=(5, 2))), np.eye(3)[[0, 1, 2, 1, 0]], 5, 0.4


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def cost_and_gradient(theta):
    T1, T2 = np.asmatrix(theta[:12].reshape(4, 3)), np.asmatrix(theta[12:].reshape(3, 5))
    a1 = np.hstack([np.ones((m, 1)), X])
    z2 = a1 * T1.T
    a2 = np.insert(sigmoid(z2), 0, 1, axis=1)
    h = sigmoid(a2 * T2.T)
    J = -np.sum(np.multiply(Y, np.log(h)) + np.multiply(1 - Y, np.log(1 - h))) / m
    J += lam / (2 * m) * (np.sum(np.power(T1[:, 1:], 2)) + np.sum(np.power(T2[:, 1:], 2)))
    # backward
    d3 = h - Y
    d2 = np.multiply((d3 * T2)[:, 1:], np.multiply(sigmoid(z2), 1 - sigmoid(z2)))
    G1 = d2.T * a1 / m
    G2 = d3.T * a2 / m
    G1[:, 1:] += lam / m * T1[:, 1:]
    G2[:, 1:] += lam / m * T2[:, 1:]
    # end
    return J, np.concatenate([np.ravel(G1), np.ravel(G2)])


theta = rng.normal(size=27)
if __name__ == "__main__":
    for _step in range(500):
        J, gradient = cost_and_gradient(theta)
        theta = theta - 0.5 * gradient
