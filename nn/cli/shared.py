"""What several commands use: the options of a new network, scores and remarks."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence

import numpy as np

import nn

from ..layers import ACTIVATIONS
from ..network import LAST_ACTIVATION, WEIGHT_VARIANCE

# Takes a command's name, help text and examples, and returns its parser.
AddCommand = Callable[[str, str, Sequence[str]], ArgumentParser]


def add_network_options(parser: ArgumentParser, from_file: bool) -> None:
    add = parser.add_argument_group("a new network").add_argument
    if from_file:
        add(
            "--layers", metavar="SIZES", default="64,64", help="hidden sizes, or 0 (default: 64,64)"
        )
        scaling = "to mean 0 and variance 1 (the default), or to the range from 0 to 1"
        add("--scaling", choices=["standard", "range"], default="standard", help=scaling)
        parser.set_defaults(activation="relu", init="xavier")
        activation, init = "relu", "xavier"
        loss, l2 = "cross_entropy, or mse", "by the size of the table"
    else:
        parser.add_argument(
            "network", nargs="+", help="layer sizes such as 2-3-2, or a saved network"
        )
        parser.add_argument("--samples", type=int, default=1, help="of random data (default: 1)")
        activation, loss, l2, init = "sigmoid", "bce", "0", "normal for a sigmoid classifier"
    hidden = [name for name in ACTIVATIONS if name != "softmax"]
    add("--activation", choices=hidden, help=f"of the hidden layers (default: {activation})")
    add("--loss", choices=list(LAST_ACTIVATION), help=f"default: {loss}")
    add("--l2", type=float, metavar="λ", help=f"default: {l2}")
    add("--init", choices=list(WEIGHT_VARIANCE), help=f"default: {init}")
    add("--seed", type=int, default=0, help="default: 0")


def sizes_in(text: str) -> list[int] | None:
    parts = text.replace(",", " ").replace("-", " ").split()
    are_sizes = parts and all(map(str.isdecimal, parts)) and text[0] != "-"
    return list(map(int, parts)) if are_sizes else None


def new_mlp(options: Namespace, sizes: list[int], loss: str, l2: float) -> nn.Network:
    """`loss` and `l2` are the defaults."""
    activation, loss = options.activation or "sigmoid", options.loss or loss
    init = options.init or ("normal" if activation == "sigmoid" and loss != "mse" else None)
    l2 = l2 if options.l2 is None else options.l2
    return nn.mlp(sizes, activation, loss=loss, l2=l2, init=init, seed=options.seed)


def print_scores(net: nn.Network, history: nn.History, parts: dict[str, nn.Table]) -> None:
    if len(history.cost):
        print(f"Cost: {history.cost[0]:.4g} → {history.cost[-1]:.4g}")
    error_ratios = [_print_score(net, name, table) for name, table in parts.items()]
    if len(history.cost) and history.cost[-1] > history.cost[0]:
        remark("The cost has risen. Try a smaller --lr.")
    elif error_ratios[0] > 0.5:
        remark(
            "Even on the training rows, over half the errors of guessing remain. Unless the data "
            f"are that noisy, try --l2 {net.l2 / 10:g} --epochs {10 * max(len(history.cost), 10)}, "
            "more units in --layers, or another --lr."
        )
    elif error_ratios[-1] > error_ratios[0] + 0.3:
        remark(
            f"The held-out rows do much worse. Try --l2 {max(3 * net.l2, 1):g}, fewer units in "
            "--layers, or more rows."
        )


def _print_score(net: nn.Network, name: str, table: nn.Table) -> float:
    """Returns the network's error divided by that of the best constant guess."""
    if table.classes:
        share, m = nn.accuracy(net, table.X, table.Y), table.X.shape[1]
        print(f"Accuracy on {name} rows: {share:.1%} ({round(share * m)} of {m})")
        error, guessing = 1 - share, 1 - table.Y.mean(1).max()
    else:
        error, guessing = np.mean((net.predict(table.X) - table.Y) ** 2), table.Y.var(1).mean()
        print(
            f"RMS error on {name} rows: {error**0.5:.4g} (guessing the mean: {guessing**0.5:.4g})"
        )
    return error / guessing if guessing else 0.0


def remark(text: str) -> None:
    print(text, file=sys.stderr)
