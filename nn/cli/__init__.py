"""The `autograd-mini` command: its options, and errors as single lines."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from ..layers import ACTIVATIONS
from ..network import LAST_ACTIVATION, WEIGHT_VARIANCE
from ..optimizers import OPTIMIZERS
from . import commands

USER_ERRORS = (
    ValueError,
    OSError,
    ArithmeticError,
    ImportError,
    LookupError,
    MemoryError,
    RuntimeError,
)
EXAMPLES = {
    "demo": ["demo"],
    "train": [
        "train flowers.csv --holdout 0.2 --save flowers.npz",
        "train digits.csv --layers 64 --activation relu --optimizer adam --epochs 300",
        "train houses.csv --target price --regression",
    ],
    "predict": ["predict flowers.npz new-flowers.csv > predictions.csv"],
    "check": ["check flowers.csv --layers 8,8 --activation tanh"],
    "draw": ["draw 2-3-2 -o graph.svg", "draw flowers.npz --units -o units.png"],
    "derive": ["derive 2-4-4-3 --l2 0.08 --samples 20 --latex"],
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _help_with(examples: list[str]) -> dict[str, Any]:
    epilog = "examples:" + "".join(f"\n  autograd-mini {example}" for example in examples)
    return {"epilog": epilog, "formatter_class": argparse.RawDescriptionHelpFormatter}


def _file_options(parser: Any, has_labels: bool = True) -> None:
    parser.add_argument("file", help="a text table with one sample in each row")
    add = parser.add_argument_group("reading the file").add_argument
    yes_or_no = argparse.BooleanOptionalAction
    if has_labels:
        add(
            "--target",
            action="append",
            metavar="COLUMN",
            help="a label column, by name or number from 1; repeat for more",
        )
        add("--ignore", action="append", metavar="COLUMN", help="a column to leave out")
        add("--regression", action=yes_or_no, help="whether the labels are quantities")
    add("--header", action=yes_or_no, help="whether the first row holds names (default: detected)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',' (default: detected)")
    add("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16 (default: UTF-8)")


def _network_options(parser: Any, from_file: bool) -> None:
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


def _parser() -> argparse.ArgumentParser:
    about = "Train, check, draw and derive small neural networks."
    parser = _Parser(
        "autograd-mini", description=about, **_help_with([e[0] for e in EXAMPLES.values()])
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> Any:
        return subparsers.add_parser(
            name, help=text, description=text, **_help_with(EXAMPLES[name])
        )

    demo = command("demo", "train on Iris, check the deltas and draw the graph")
    demo.add_argument("-o", "--output", help="the diagram's file (default: iris-graph.svg)")

    train = command("train", "train a network on a table")
    _file_options(train)
    _network_options(train, from_file=True)
    add = train.add_argument_group("training").add_argument
    add("--lr", type=float, help="learning rate (default: 0.3 for sgd, 0.03 momentum, 0.01 adam)")
    add("--epochs", type=int, default=10_000, help="default: 10000")
    add("--batch-size", type=int, metavar="N", help="default: all rows")
    add("--optimizer", choices=list(OPTIMIZERS), default="sgd", help="default: sgd")
    add(
        "--holdout",
        type=float,
        default=0,
        metavar="SHARE",
        help="of the rows to test on, such as 0.2",
    )
    add("--save", metavar="FILE", help="write the network, as .npz")
    add("--plots", metavar="FOLDER", help="write plots of the cost, gradients and decision regions")

    predict = command("predict", "write a saved network's predictions for a table, as CSV")
    predict.add_argument("model", help="a saved network")
    _file_options(predict, has_labels=False)

    check = command("check", "compare backward() with the closed form, on a table")
    _file_options(check)
    _network_options(check, from_file=True)

    draw = command("draw", "draw one forward and backward pass")
    _network_options(draw, from_file=False)
    draw.add_argument("-o", "--output", help=".svg, .png, .pdf or .dot (default: DOT on stdout)")
    draw.add_argument("--direction", choices=["TB", "LR", "BT", "RL"], default="TB")
    draw.add_argument(
        "--detail", choices=["values", "summary", "formulas", "groups"], default="values"
    )
    draw.add_argument("--every-op", action="store_true", help="fold no steps into the formulas")
    draw.add_argument("--units", action="store_true", help="draw units and weights instead")

    derive = command("derive", "print the forward and backward pass as formulas")
    _network_options(derive, from_file=False)
    derive.add_argument("--latex", action="store_true", help="LaTeX instead of Unicode")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # δ and ∂ are in no legacy code page
    options = _parser().parse_args(arguments)
    try:
        status = getattr(commands, options.command)(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as under `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("autograd-mini: interrupted", file=sys.stderr)
        return 130
    except USER_ERRORS as error:
        message = str(error) or type(error).__name__
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        print(f"autograd-mini: {' '.join(message.split())}", file=sys.stderr)
        return 1
