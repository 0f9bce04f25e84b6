"""Samples in columns, dicts of parameters, cross-entropy with an L2 penalty."""

import numpy as np

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(3, 7)), rng.integers(0, 2, (1, 7))
lam, rate, m = 0.7, 0.3, 7
params = {
    "W1": rng.normal(size=(4, 3)),
    "b1": np.zeros((4, 1)),
    "W2": rng.normal(size=(4, 4)),
    "b2": np.zeros((4, 1)),
    "W3": rng.normal(size=(1, 4)),
    "b3": np.zeros((1, 1)),
}


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def forward(params):
    Z1 = np.dot(params["W1"], X) + params["b1"]
    A1 = np.tanh(Z1)
    Z2 = np.dot(params["W2"], A1) + params["b2"]
    A2 = np.maximum(0, Z2)
    A3 = sigmoid(np.dot(params["W3"], A2) + params["b3"])
    return A1, Z2, A2, A3


def backward(params, A1, Z2, A2, A3):
    # backward
    dZ3 = A3 - Y
    dW3 = np.dot(dZ3, A2.T) / m + lam / m * params["W3"]
    db3 = np.sum(dZ3, axis=1, keepdims=True) / m
    dZ2 = np.dot(params["W3"].T, dZ3) * (Z2 > 0)
    dW2 = np.dot(dZ2, A1.T) / m + lam / m * params["W2"]
    db2 = np.sum(dZ2, axis=1, keepdims=True) / m
    dZ1 = np.dot(params["W2"].T, dZ2) * (1 - A1**2)
    dW1 = np.dot(dZ1, X.T) / m + lam / m * params["W1"]
    db1 = np.sum(dZ1, axis=1, keepdims=True) / m
    # end
    return {"W1": dW1, "b1": db1, "W2": dW2, "b2": db2, "W3": dW3, "b3": db3}


for _step in range(2000):
    *hidden, A3 = forward(params)
    cost = -np.sum(Y * np.log(A3 + 1e-8) + (1 - Y) * np.log(1 - A3 + 1e-8)) / m
    cost += lam / (2 * m) * sum(np.sum(params[k] ** 2) for k in ("W1", "W2", "W3"))
    grads = backward(params, *hidden, A3)
    params = {k: params[k] - rate * grads[k] for k in params}
