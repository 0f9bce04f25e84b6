"""One descent step of a dense network with L2, through each interface."""

import itertools
from typing import NamedTuple

import autograd
import autograd.numpy as anp
import mygrad
import numpy as np
import torch
import torch.nn.functional as functional

import autograd_mini as ag
import nn

from .timing import best_times, configured_jax, race, require_equal

jax = configured_jax()
jnp = jax.numpy
mygrad.turn_memory_guarding_off()

RATE, L2 = 0.01, 0.08
TARGETS = {"small": (2, 3, 5), "medium": (2, 2.3, 2.3), "large": (1.3, 1.1, 1.1)}


class Case(NamedTuple):
    size: str
    layers: tuple
    samples: int
    dtype: str
    steps: int  # of one call of fit or scan
    activation: str = "sigmoid"  # with BCE; or "relu" with softmax and cross-entropy

    def __str__(self):
        kind = ", ReLU and softmax" * (self.activation == "relu")
        return (
            f"{self.size}: {'-'.join(map(str, self.layers))} × {self.samples}, {self.dtype}{kind}"
        )

    def setup(self):
        random, loss = (
            np.random.default_rng(0),
            "bce" if self.activation == "sigmoid" else "cross_entropy",
        )
        net = nn.mlp(self.layers, self.activation, loss=loss, l2=L2, seed=0, dtype=self.dtype)
        X = random.random((self.layers[0], self.samples)).astype(self.dtype)
        Y = np.eye(self.layers[-1], dtype=self.dtype)[
            :, random.integers(self.layers[-1], size=self.samples)
        ]
        return net, [p.data.copy() for p in net.parameters()], X, np.ascontiguousarray(Y)


CASES = [
    Case("small", (2, 4, 4, 3), 20, "float64", 10_000),
    Case("small", (16, 16, 16, 16), 1, "float64", 10_000),
    Case("small", (5, 7, 3), 13, "float32", 10_000, "relu"),
    Case("medium", (64, 64, 32, 10), 32, "float64", 1000),
    Case("medium", (101, 77, 53, 11), 45, "float32", 1000, "relu"),
    Case("large", (784, 256, 128, 10), 128, "float32", 100),
    Case("large", (601, 333, 17), 257, "float64", 30, "relu"),
    Case("large", (1024, 1024, 1024, 1024), 512, "float32", 10),
]


def summed_losses(xp, log_softmax):
    return {
        "sigmoid": lambda z, y: xp.sum(xp.logaddexp(0, z) - z * y),
        "relu": lambda z, y: -xp.sum(y * log_softmax(z)),
    }


# For each library, the hidden activations, and the summed loss that goes with each.
LIBRARIES = {
    "ours": (
        {"sigmoid": ag.sigmoid, "relu": ag.relu},
        {
            "sigmoid": lambda z, y: ag.bce_with_logits(z, y, "sum"),
            "relu": lambda z, y: ag.cross_entropy(z, y, 0, "sum"),
        },
    ),
    "PyTorch": (
        {"sigmoid": torch.sigmoid, "relu": torch.relu},
        {
            "sigmoid": lambda z, y: functional.binary_cross_entropy_with_logits(
                z, y, reduction="sum"
            ),
            "relu": lambda z, y: -(y * torch.log_softmax(z, 0)).sum(),
        },
    ),
    "MyGrad": (
        {"sigmoid": mygrad.nnet.sigmoid, "relu": mygrad.nnet.relu},
        summed_losses(mygrad, lambda z: mygrad.nnet.logsoftmax(z, axis=0)),
    ),
    "HIPS autograd": (
        {"sigmoid": lambda z: 1 / (1 + anp.exp(-z)), "relu": lambda z: anp.maximum(z, 0)},
        summed_losses(anp, lambda z: z - anp.log(anp.sum(anp.exp(z), axis=0))),
    ),
    "JAX": (
        {"sigmoid": jax.nn.sigmoid, "relu": jax.nn.relu},
        summed_losses(jnp, lambda z: jax.nn.log_softmax(z, axis=0)),
    ),
}


def cost_function(library, case, rows=None):
    """The same expression in every library."""
    activate, loss = (table[case.activation] for table in LIBRARIES[library])
    penalty = L2 / (2 * (rows or case.samples))

    def cost(parameters, X, Y):
        z = parameters[0] @ X + parameters[1]
        for k in range(2, len(parameters), 2):
            z = parameters[k] @ activate(z) + parameters[k + 1]
        return loss(z, Y) / X.shape[1] + penalty * sum((W * W).sum() for W in parameters[::2])

    return cost


def functional_step(value_and_grad, cost):
    def step(parameters, X, Y):
        value, gradients = value_and_grad(cost)(parameters, X, Y)
        return [p - RATE * g for p, g in zip(parameters, gradients, strict=True)], value

    return step


def under_no_grad(parameters, no_grad):
    with no_grad():
        for p in parameters:
            p -= RATE * p.grad
            p.grad = None


def through_data(parameters, no_grad):
    for p in parameters:
        p.data -= RATE * p.grad
        p.grad = None


def by_assigning(parameters, no_grad):
    for p in parameters:
        p.data = p.data - RATE * p.grad
        p.grad = None


UPDATES = {"`-=`": under_no_grad, "`.data -=`": through_data, "`.data =`": by_assigning}


def eager_steps(case, update=under_no_grad):
    """Each takes one step in place, and returns the parameters."""
    _, start, X, Y = case.setup()

    def in_place(library, wrap, no_grad):
        parameters, cost = [wrap(p.copy(), True) for p in start], cost_function(library, case)
        x, y = wrap(X, False), wrap(Y, False)

        def step():
            cost(parameters, x, y).backward()
            update(parameters, no_grad)
            return parameters

        return step

    in_mygrad, mygrad_cost = [mygrad.tensor(p) for p in start], cost_function("MyGrad", case)
    in_hips, hips = (
        list(start),
        functional_step(autograd.value_and_grad, cost_function("HIPS autograd", case)),
    )

    def mygrad_step():
        mygrad_cost(in_mygrad, X, Y).backward()
        for p in in_mygrad:
            p.data -= RATE * p.grad
        return in_mygrad

    def hips_step():
        in_hips[:] = hips(in_hips, X, Y)[0]
        return in_hips

    return {
        "ours": in_place("ours", ag.Tensor, ag.no_grad),
        "PyTorch": in_place(
            "PyTorch", lambda a, wants: torch.tensor(a, requires_grad=wants), torch.no_grad
        ),
        "MyGrad": mygrad_step,
        "HIPS autograd": hips_step,
    }


def products_alone(weights, X):
    """The BLAS floor: the matrix products of one step, into ready memory."""
    below = [X, *(np.ones((len(W), X.shape[1]), X.dtype) for W in weights)]
    pairs = [(W, below[k]) for k, W in enumerate(weights)]
    pairs += [(below[k + 1], below[k].T) for k in range(len(weights))]
    pairs += [(W.T, below[k + 1]) for k, W in enumerate(weights) if k]
    triples = [(a, b, a @ b) for a, b in pairs]
    return lambda: [np.matmul(*triple) for triple in triples]


def rows_of(case):
    net, start, X, Y = case.setup()
    eager_target, jit_target, loop_target = TARGETS[case.size]

    for way, update in UPDATES.items():
        steps = eager_steps(case, update)
        results = [[p if type(p) is np.ndarray else p.data for p in f()] for f in steps.values()]
        require_equal(*[list(map(np.asarray, result)) for result in results])
        yield race(f"`backward()`, {way}, {case}", steps.pop("ours"), steps, eager_target, rounds=3)

    ours = functional_step(ag.value_and_grad, cost_function("ours", case))
    theirs = functional_step(jax.value_and_grad, cost_function("JAX", case))
    our_jit, their_jit, on_device = ag.jit(ours), jax.jit(theirs), jax.device_put((start, X, Y))
    our_jit(start, X, Y)  # the first call runs uncompiled
    require_equal(our_jit(start, X, Y), their_jit(*on_device))
    peers = {"`jax.jit`": lambda: their_jit(*on_device)[1].block_until_ready()}
    yield race(f"`jit`, {case}", lambda: our_jit(start, X, Y), peers, jit_target)

    def our_step(parameters, _, X, Y):
        return ours(parameters, X, Y)

    def our_scan():
        return ag.scan(our_step, start, length=case.steps, args=(X, Y))

    def fit():
        for parameter, value in zip(net.parameters(), start, strict=True):
            parameter.data = value
        return nn.fit(net, X, Y, RATE, case.steps, progress=False).cost

    their_scan = jax.jit(
        lambda p, X, Y: jax.lax.scan(lambda p, _: theirs(p, X, Y), p, length=case.steps)
    )
    require_equal(fit(), our_scan()[1], their_scan(*on_device)[1])
    peers = {"`jax.lax.scan`": lambda: their_scan(*on_device)[1].block_until_ready()}
    yield race(f"`scan`, {case}", our_scan, peers, loop_target, case.steps)
    yield (fitted := race(f"`fit`, {case}", fit, peers, loop_target, case.steps))
    if case.size == "large":
        floor = best_times({"floor": products_alone(start[::2], X)})["floor"]
        yield fitted._replace(peer="its matmuls alone", theirs=floor, target=1 / 1.1)


def adam_row(case, batch, epochs):
    """Shuffled mini-batches with Adam. JAX is given the shuffled order for free."""
    net, start, X, Y = case.setup()
    cost = cost_function("JAX", case)

    def step(state, picked, X, Y):
        parameters, means, squares, t = state
        value, gradients = jax.value_and_grad(cost)(parameters, X[picked].T, Y[picked].T)
        means = [0.9 * m + 0.1 * g for m, g in zip(means, gradients, strict=True)]
        squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, gradients, strict=True)]
        parameters = [
            p - 1e-4 * m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8)
            for p, m, v in zip(parameters, means, squares, strict=True)
        ]
        return (parameters, means, squares, t + 1), value

    random = np.random.default_rng(0)
    order = np.reshape([random.permutation(case.samples) for _ in range(epochs)], (-1, batch))
    zeros = [np.zeros_like(p) for p in start]
    inputs = jax.device_put(((start, zeros, zeros, np.ones((), case.dtype)), order, X.T, Y.T))
    scan = jax.jit(lambda s, order, X, Y: jax.lax.scan(lambda s, k: step(s, k, X, Y), s, order)[1])

    def fit():
        for parameter, value in zip(net.parameters(), start, strict=True):
            parameter.data = value
        return nn.fit(net, X, Y, 1e-4, epochs, batch, "adam", seed=0, progress=False).cost

    require_equal(fit(), np.reshape(scan(*inputs), (epochs, -1)).mean(1))
    peers = {"`jax.lax.scan`": lambda: scan(*inputs).block_until_ready()}
    return race(
        f"`fit`, Adam, batches of {batch}, {case}", fit, peers, TARGETS[case.size][2], len(order)
    )


def rows():
    yield from itertools.chain(*map(rows_of, CASES))
    yield adam_row(Case("small", (4, 9, 3), 150, "float64", 0, "relu"), 10, 1000)
    yield adam_row(Case("medium", (64, 64, 32, 10), 1600, "float32", 0, "relu"), 32, 30)
    yield adam_row(Case("large", (784, 256, 128, 10), 6400, "float32", 0, "relu"), 128, 3)
