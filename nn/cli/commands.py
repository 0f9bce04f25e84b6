"""What each command does. Results go to stdout; progress and remarks go to stderr."""

import csv
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

import autograd_mini as ag
import nn

from ..network import class_numbers

MOST_PRINTED_ROWS = 20
DEFAULT_HIDDEN = (4, 4)
NETWORK_OPTIONS = ("activation", "loss", "l2", "init")


def demo(options: Namespace) -> int:
    training, held_out = nn.read_iris().split(0.2, seed=0)
    net = nn.mlp([4, 4, 4, 3], l2=0.08, init="normal", seed=0).adapt_to(training)
    print(f"Iris (Anderson; Fisher 1936): {training.X.shape[1]} rows to train on\n{net}\n")
    print(nn.check(net, training.X, training.Y))
    history = nn.fit(net, training.X, training.Y, epochs=10_000)
    print(f"\nTrained for 10,000 epochs on the {history.backend} back end")
    _print_scores(net, history, {"training": training, "held-out": held_out})
    cost = net.cost(training.X, training.Y)
    cost.backward()
    path = Path(options.output or "iris-graph.svg")
    if not options.output and not ag.Diagram.can_render():
        path = path.with_suffix(".dot")
        _remark("For a picture, install Graphviz: `pip install pygraphviz`, or the `dot` program.")
    print(f"Diagram of one backward pass: {ag.draw(cost, title='Iris, after training').save(path)}")
    return 0


def train(options: Namespace) -> int:
    table = _read(options)
    parts = {"training": table}
    if options.holdout:
        parts["training"], parts["held-out"] = table.split(options.holdout, options.seed)
    training = parts["training"]
    net = _new_network(options, training).adapt_to(training)
    if options.save:  # find out now, and not after the training
        _require_writable(options.save, options.file)
    if options.plots:
        nn.plot_cost(nn.History(np.ones(1), ""))
        Path(options.plots).mkdir(parents=True, exist_ok=True)
    print(f"{options.file}: {table.X.shape[1]} rows\nFeatures: {_listed(table.features)}")
    print(f"To predict: {_listed(table.targets)}")
    if table.classes:
        counts = zip(table.classes, table.Y.sum(1).astype(int), strict=True)
        print(f"Classes: {_listed([f'{name} ({count})' for name, count in counts])}")
    print(net, flush=True)
    history = nn.fit(
        net,
        training.X,
        training.Y,
        options.lr,
        options.epochs,
        options.batch_size,
        options.optimizer,
        options.seed,
    )
    if options.save:
        net.save(options.save)
        _remark(f"Saved {options.save}")
    if options.plots:
        _save_plots(Path(options.plots), net, history, training)
    _print_scores(net, history, parts)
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
    _remark(f"Saved {', '.join(f'{title}.png' for title in figures)} in {folder}")


def predict(options: Namespace) -> int:
    net = nn.load(options.model)
    outputs = net.predict(nn.read_features(options.file, net, **_file_options(options)))
    names = net.classes or net.targets or [f"output {k + 1}" for k in range(len(outputs))]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    labels = list(map(_as_text, names))
    writer.writerow(["prediction"] * bool(net.classes) + labels)
    for picked, row in zip(class_numbers(outputs), outputs.T, strict=True):
        writer.writerow(
            [*([labels[picked]] if net.classes else []), *map("{:.9g}".format, row.tolist())]
        )
    return 0


def check(options: Namespace) -> int:
    table = _read(options)
    report = nn.check(_new_network(options, table).adapt_to(table), table.X, table.Y)
    print(report)
    return 0 if report.ok else 1


def draw(options: Namespace) -> int:
    net, cost = _example_pass(options)
    if options.units:
        diagram = nn.draw_network(net)
    else:
        cost.backward()
        diagram = ag.draw(
            cost, direction=options.direction, detail=options.detail, every_op=options.every_op
        )
    if options.output:
        _remark(f"Saved {diagram.save(options.output)}")
    else:
        print(diagram.source, end="")
    return 0


def derive(options: Namespace) -> int:
    derivation = ag.derive(_example_pass(options)[1])
    print(derivation.latex if options.latex else derivation)
    return 0


def sizes_in(text: str) -> list[int] | None:
    parts = text.replace(",", " ").replace("-", " ").split()
    return (
        list(map(int, parts))
        if parts and all(map(str.isdecimal, parts)) and text[0] != "-"
        else None
    )


def _example_pass(options: Namespace) -> tuple[nn.Network, ag.Tensor]:
    """A saved or a new network, and its cost on random samples."""
    text = " ".join(options.network)
    sizes = None if os.path.exists(text) else sizes_in(text)
    if not sizes and any(getattr(options, name) is not None for name in NETWORK_OPTIONS):
        raise ValueError(f"a saved network has its own {', '.join(NETWORK_OPTIONS)}")
    net = _mlp(options, sizes, "bce", 0.0) if sizes else nn.load(text)
    if not 0 < options.samples <= 10**6:
        raise ValueError(f"--samples must be from 1 to 1000000, not {options.samples}")
    random = np.random.default_rng(options.seed)
    X = random.random((net.sizes[0], options.samples)).round(2)
    Y = 1.0 * (
        np.arange(net.sizes[-1])[:, None] == random.integers(net.sizes[-1], size=options.samples)
    )
    X, Y = (
        s.undo(array) if s else array for s, array in ((net.scaling, X), (net.target_scaling, Y))
    )
    return net, net.cost(X, Y)


def _file_options(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("header", "decimal", "encoding")}


def _read(options: Namespace) -> nn.Table:
    def column(text: str) -> int | str:
        if text == "0":
            raise ValueError("columns are counted from 1")
        return int(text) - (text[0] != "-") if text.removeprefix("-").isdecimal() else text

    target, ignore = (list(map(column, texts or ())) for texts in (options.target, options.ignore))
    settings = {"regression": options.regression, "ignore": ignore, **_file_options(options)}
    table = nn.read_table(options.file, target or None, **settings)
    for note in table.notes:
        _remark(note)
    return table


def _new_network(options: Namespace, table: nn.Table) -> nn.Network:
    hidden = DEFAULT_HIDDEN if options.layers is None else sizes_in(options.layers)
    if hidden is None:
        raise ValueError(
            f"--layers takes the hidden sizes, as in 16,8 (or 0 for none), not {options.layers!r}"
        )
    if len(table.classes) == 1:
        raise ValueError(
            f"{options.file} has only one class, {table.classes[0]!r}: nothing to learn"
        )
    sizes = [len(table.X), *([] if hidden == [0] else hidden), len(table.Y)]
    return _mlp(options, sizes, *(("bce", 0.08) if table.classes else ("mse", 0.0)))


def _mlp(options: Namespace, sizes: list[int], loss: str, l2: float) -> nn.Network:
    """`loss` and `l2` are the defaults."""
    activation, loss = options.activation or "sigmoid", options.loss or loss
    init = options.init or ("normal" if activation == "sigmoid" and loss != "mse" else None)
    l2 = l2 if options.l2 is None else options.l2
    return nn.mlp(sizes, activation, loss=loss, l2=l2, init=init, seed=options.seed)


def _require_writable(path: str, data_path: str) -> None:
    if not Path(path).resolve().parent.is_dir() or os.path.isdir(path):
        raise ValueError(f"cannot save to {path}: give a file in a folder that exists")
    if os.path.exists(path) and os.path.samefile(path, data_path):
        raise ValueError(f"saving to {path} would overwrite the data")


def _print_scores(net: nn.Network, history: nn.History, parts: dict[str, nn.Table]) -> None:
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
            _remark("That is no better than guessing: try --l2 0, --optimizer adam or more units.")


def _print_predictions(net: nn.Network, table: nn.Table) -> None:
    m = table.X.shape[1]
    rows = np.unique(np.linspace(0, m - 1, MOST_PRINTED_ROWS).round().astype(int))
    outputs, labels = net.predict(table.X[:, rows]), table.Y[:, rows]
    lines = [["label", "predicted", "outputs" * bool(table.classes)]]
    for label, output in zip(labels.T, outputs.T, strict=True):
        if table.classes:
            names = [table.classes[column.argmax()] for column in (label, output)]
            lines.append(
                [
                    *names,
                    _listed([f"{p:.3f}" for p in output], " ") + "  ✗" * (names[0] != names[1]),
                ]
            )
        else:
            lines.append(
                [*(_listed([f"{v:.5g}" for v in column], " ") for column in (label, output)), ""]
            )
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
    is_number = name.removeprefix("-").replace(".", "", 1).isdecimal()
    return (
        f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) and not is_number else name
    )


def _remark(text: str) -> None:
    print(text, file=sys.stderr)
