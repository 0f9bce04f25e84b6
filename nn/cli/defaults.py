"""How `train` builds and trains a network, wherever the options leave it open."""

import itertools
import math
from argparse import Namespace

import numpy as np

import nn

from ..optimizers import OPTIMIZERS
from .shared import new_mlp, sizes_in

BATCH_SIZE, EPOCHS = 200, 30
RATES = {name: rule.default_rate for name, rule in OPTIMIZERS.items()} | {"adam": 0.02}
MOST_L2 = {"cross_entropy": 3, "mse": 10}
# Small tables get more epochs, and the more so on a small network, whose steps are cheap.
STEPS_TIMES_WEIGHTS, FEWEST_STEPS, MOST_EXTRA_STEPS = 500_000, 100, 10_000
STEPS_TO_REPAY_COMPILING = 1000


def new_network(options: Namespace, table: nn.Table) -> nn.Network:
    hidden = sizes_in(options.layers)
    if hidden is None:
        raise ValueError(
            f"--layers takes the hidden sizes, as in 16,8 (or 0 for none), not {options.layers!r}"
        )
    if len(table.classes) == 1:
        raise ValueError(
            f"{options.file} has only one class, {table.classes[0]!r}: nothing to learn"
        )
    sizes = [len(table.X), *([] if hidden == [0] else hidden), len(table.Y)]
    loss = "cross_entropy" if table.classes else "mse"
    # With few inputs, weights or rows, the full λ would push all weights to nearly zero.
    l2 = min(MOST_L2[loss], sizes[0], _weights(sizes) / 400, 0.03 * table.X.shape[1])
    net = new_mlp(options, sizes, loss, float(f"{l2:.1g}"))
    return net.adapt_to(table, options.scaling)


def fit(options: Namespace, net: nn.Network, table: nn.Table) -> nn.History:
    m = table.X.shape[1]
    size = options.batch_size
    if size is None:  # batches of nearly equal size
        size = math.ceil(m / math.ceil(m / BATCH_SIZE))
    size = size or m
    batches = math.ceil(m / max(size, 1))
    epochs = options.epochs
    if epochs is None:
        steps = np.clip(STEPS_TIMES_WEIGHTS / _weights(net.sizes), FEWEST_STEPS, MOST_EXTRA_STEPS)
        epochs = max(EPOCHS, round(steps / batches))
    stages = [(options.lr, epochs)]
    if options.lr is None:  # a slow finish settles the noise of the batches
        rate = RATES[options.optimizer]
        stages = [(rate, epochs - epochs // 5), (rate / 10, epochs // 5)]
    backend = "numpy" if epochs * batches < STEPS_TO_REPAY_COMPILING else None
    histories = [
        nn.fit(
            net, table.X, table.Y, lr, count, size, options.optimizer, options.seed, backend=backend
        )
        for lr, count in stages
    ]
    return nn.History(np.concatenate([h.cost for h in histories]), histories[0].backend)


def _weights(sizes: list[int]) -> int:
    return sum(inputs * outputs for inputs, outputs in itertools.pairwise(sizes))
