"""The commands that read a table: `train`, `predict` and `check`."""

import csv
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

import nn

from ..data.layout import is_number
from ..network import class_numbers
from . import defaults
from .shared import AddCommand, add_network_options, print_scores, remark

MOST_PRINTED_ROWS = 20
FILE_OPTIONS = ("ignore", "skip_incomplete", "header", "decimal", "encoding")
LABEL_OPTIONS = ("target", "regression", "keep", "keep_case")


def add_commands(command: AddCommand) -> None:
    examples = [
        "train flowers.csv --holdout 0.2 --save flowers.npz",
        "train digits.csv --layers 128 --activation tanh --epochs 100",
        "train houses.csv --target price --regression",
    ]
    parser = command("train", "train a network on a table", examples)
    parser.set_defaults(run=train)
    _add_file_options(parser)
    add_network_options(parser, from_file=True)
    add = parser.add_argument_group("training").add_argument
    add("--optimizer", choices=list(defaults.RATES), default="adam", help="default: adam")
    rates = ", ".join(f"{rate} for {name}" for name, rate in defaults.RATES.items())
    add("--lr", type=float, help=f"learning rate (default: {rates}; a tenth of it at the end)")
    add("--epochs", type=int, help=f"default: {defaults.EPOCHS}, or more for a small table")
    sizes = f"0 for all rows (default: up to {defaults.BATCH_SIZE})"
    add("--batch-size", type=int, metavar="N", help=sizes)
    add("--holdout", type=float, metavar="SHARE", help="of the rows to test on, such as 0.2")
    add("--save", metavar="FILE", help="write the network, as .npz")
    add("--plots", metavar="FOLDER", help="write plots of the cost, gradients and decision regions")

    examples = ["predict flowers.npz new-flowers.csv > predictions.csv"]
    parser = command("predict", "write a saved network's predictions for a table, as CSV", examples)
    parser.set_defaults(run=predict)
    parser.add_argument("model", help="a saved network")
    _add_file_options(parser, has_labels=False)

    examples = ["check flowers.csv --layers 8,8 --activation tanh"]
    parser = command("check", "compare backward() with the closed form, on a table", examples)
    parser.set_defaults(run=check)
    _add_file_options(parser)
    add_network_options(parser, from_file=True)


def _add_file_options(parser: ArgumentParser, has_labels: bool = True) -> None:
    parser.add_argument("file", help="a text table with one sample in each row")
    add = parser.add_argument_group("reading the file").add_argument
    column = partial(add, action="append", type=_column, metavar="COLUMN")
    if has_labels:
        column("--target", help="a label column, by name or number from 1; repeat for more")
        add("--regression", action=BooleanOptionalAction, help="whether the labels are quantities")
        add("--keep-case", action="store_true", help="count Co and CO as two classes")
        column("--keep", help="a feature that looks like row numbers")
    column("--ignore", help="a column to leave out; repeat for more")
    skipping = "skip rows with gaps" if has_labels else "predict nothing for rows with gaps"
    add("--skip-incomplete", action="store_true", help=skipping)
    add("--header", action=BooleanOptionalAction, help="whether the first row holds names")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',' (default: detected)")
    add("--encoding", help="such as cp1252 or utf-16 (default: UTF-8)")


def _column(text: str) -> int | str:
    if text == "0":
        raise ArgumentTypeError("columns are counted from 1")
    return int(text) - (text[0] != "-") if text.removeprefix("-").isdecimal() else text


def train(options: Namespace) -> int:
    table = _read(options)
    parts = {"training": table}
    if options.holdout:
        parts["training"], parts["held-out"] = table.split(options.holdout, options.seed)
    training = parts["training"]
    net = defaults.new_network(options, training)
    if options.save:  # find out now, and not after the training
        _require_writable(options.save, options.file)
    if options.plots:
        nn.plot_cost(nn.History(np.ones(1), ""))  # fails now if matplotlib is missing
        Path(options.plots).mkdir(parents=True, exist_ok=True)
    print(f"{options.file}: {table.X.shape[1]} rows\nFeatures: {_listed(table.features)}")
    print(f"To predict: {_listed(table.targets)}")
    if table.classes:
        counts = zip(table.classes, table.Y.sum(1).astype(int), strict=True)
        print(f"Classes: {_listed([f'{name} ({count})' for name, count in counts])}")
    print(net, flush=True)
    history = defaults.fit(options, net, training)
    if options.save:
        net.save(options.save)
        remark(f"Saved {options.save}")
    if options.plots:
        _save_plots(Path(options.plots), net, history, training)
    print_scores(net, history, parts)
    name, shown = list(parts.items())[-1]
    print(f"\nPredictions for the {name} rows:")
    _print_predictions(net, shown)
    return 0


def _save_plots(folder: Path, net: nn.Network, history: nn.History, table: nn.Table) -> None:
    figures = {"cost": nn.plot_cost(history), "gradients": nn.plot_gradients(net, table.X, table.Y)}
    if table.classes and len(table.X) > 1:
        figures["decisions"] = nn.plot_decisions(net, table.X, table.Y)
    for title, figure in figures.items():
        figure.savefig(folder / f"{title}.png")
    remark(f"Saved {', '.join(f'{title}.png' for title in figures)} in {folder}")


def predict(options: Namespace) -> int:
    net = nn.load(options.model)
    X = nn.read_features(options.file, net, **_given(options, FILE_OPTIONS))
    is_complete = ~np.isnan(X).any(0)
    outputs = net.predict(X[:, is_complete])
    names = net.classes or net.targets or [f"output {k + 1}" for k in range(len(outputs))]
    labels = list(map(_as_text, names))
    header = ["prediction"] * bool(net.classes) + labels
    rows = (
        ([labels[picked]] if net.classes else []) + [f"{value:.9g}" for value in output.tolist()]
        for picked, output in zip(class_numbers(outputs), outputs.T, strict=True)
    )
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(next(rows) if has_row else [""] * len(header) for has_row in is_complete)
    return 0


def check(options: Namespace) -> int:
    table = _read(options)
    report = nn.check(defaults.new_network(options, table), table.X, table.Y)
    print(report)
    return 0 if report.ok else 1


def _given(options: Namespace, names: Sequence[str]) -> dict:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _read(options: Namespace) -> nn.Table:
    table = nn.read_table(options.file, **_given(options, FILE_OPTIONS + LABEL_OPTIONS))
    for note in table.notes:
        remark(note)
    return table


def _require_writable(path: str, data_path: str) -> None:
    if not Path(path).resolve().parent.is_dir() or os.path.isdir(path):
        raise ValueError(f"cannot save to {path}: give a file in a folder that exists")
    if os.path.exists(path) and os.path.samefile(path, data_path):
        raise ValueError(f"saving to {path} would overwrite the data")


def _print_predictions(net: nn.Network, table: nn.Table) -> None:
    m = table.X.shape[1]
    rows = np.unique(np.linspace(0, m - 1, MOST_PRINTED_ROWS).round().astype(int))
    outputs, labels = net.predict(table.X[:, rows]), table.Y[:, rows]
    lines = [["label", "predicted", "outputs" * bool(table.classes)]]
    for label, output in zip(labels.T, outputs.T, strict=True):
        if table.classes:
            names = [table.classes[column.argmax()] for column in (label, output)]
            shares = _listed([f"{p:.3f}" for p in output], " ")
            lines.append([*names, shares + "  ✗" * (names[0] != names[1])])
        else:
            values = [_listed([f"{v:.5g}" for v in column], " ") for column in (label, output)]
            lines.append([*values, ""])
    widths = [max(len(line[k]) for line in lines) for k in (0, 1)]
    for label, predicted, rest in lines:
        print(f"  {label:{widths[0]}}  {predicted:{widths[1]}}  {rest}".rstrip())
    if len(rows) < m:
        print(f"  ({len(rows)} of {m} rows, evenly spaced)")


def _listed(names: list[str], separator: str = ", ") -> str:
    return separator.join(
        names if len(names) <= 10 else [*names[:8], "…", f"({len(names)} in all)"]
    )


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = name.startswith(("=", "+", "-", "@", "\t", "\r")) and not is_number(name)
    return f"'{name}" if is_formula else name
