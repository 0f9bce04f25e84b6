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
            "--layers",
            metavar="SIZES",
            help="hidden sizes, such as 16,8, or 0 for none (default: 4,4)",
        )
    else:
        parser.add_argument(
            "network", nargs="+", help="layer sizes such as 2-3-2, or a saved network"
        )
        parser.add_argument("--samples", type=int, default=1, help="of random data (default: 1)")
    hidden = [name for name in ACTIVATIONS if name != "softmax"]
    add("--activation", choices=hidden, help="of the hidden layers (default: sigmoid)")
    add("--loss", choices=list(LAST_ACTIVATION), help="default: bce, or mse for quantities")
    l2 = "0.08, or 0 for quantities" if from_file else "0"
    add("--l2", type=float, metavar="λ", help=f"default: {l2}")
    add("--init", choices=list(WEIGHT_VARIANCE), help="default: normal for a sigmoid classifier")
    add("--seed", type=int, default=0, help="default: 0")


def sizes_in(text: str) -> list[int] | None:
    parts = text.replace(",", " ").replace("-", " ").split()
    return (
        list(map(int, parts))
        if parts and all(map(str.isdecimal, parts)) and text[0] != "-"
        else None
    )


def new_mlp(options: Namespace, sizes: list[int], loss: str, l2: float) -> nn.Network:
    """`loss` and `l2` are the defaults."""
    activation, loss = options.activation or "sigmoid", options.loss or loss
    init = options.init or ("normal" if activation == "sigmoid" and loss != "mse" else None)
    l2 = l2 if options.l2 is None else options.l2
    return nn.mlp(sizes, activation, loss=loss, l2=l2, init=init, seed=options.seed)


def print_scores(net: nn.Network, history: nn.History, parts: dict[str, nn.Table]) -> None:
    if len(history.cost):
        print(f"Cost: {history.cost[0]:.4g} → {history.cost[-1]:.4g}")
    for name, table in parts.items():
        m = table.X.shape[1]
        if table.classes:
            share = nn.accuracy(net, table.X, table.Y)
            print(f"Accuracy on {name} rows: {share:.1%} ({round(share * m)} of {m})")
            has_learned = share > table.Y.mean(1).max()
        else:
            error = np.sqrt(np.mean((net.predict(table.X) - table.Y) ** 2))
            spread = np.sqrt(table.Y.var(1).mean())
            print(f"RMS error on {name} rows: {error:.4g} (guessing the mean: {spread:.4g})")
            has_learned = error < 0.95 * spread
        if name == "training" and not has_learned:
            remark("That is no better than guessing: try --l2 0, --optimizer adam or more units.")


def remark(text: str) -> None:
    print(text, file=sys.stderr)
