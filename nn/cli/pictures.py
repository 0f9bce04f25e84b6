"""The commands that show a network: `demo`, `draw` and `derive`."""

import os
from argparse import Namespace
from pathlib import Path

import numpy as np

import autograd_mini as ag
import nn

from .shared import AddCommand, add_network_options, new_mlp, print_scores, remark, sizes_in

NETWORK_OPTIONS = ("activation", "loss", "l2", "init")


def add_commands(command: AddCommand) -> None:
    parser = command("demo", "train on Iris, check the deltas and draw the graph", ["demo"])
    parser.set_defaults(run=demo)
    parser.add_argument(
        "-o", "--output", help="the diagram's file (default: iris-graph.svg and iris-steps.html)"
    )

    examples = [
        "draw 2-3-2 -o graph.svg",
        "draw 2-2-1 -o walk.html",
        "draw flowers.npz --units -o units.png",
    ]
    parser = command("draw", "draw one forward and backward pass", examples)
    parser.set_defaults(run=draw)
    add_network_options(parser, from_file=False)
    add = parser.add_argument
    formats = ".svg, .png, .pdf, .dot, or .html to step through the pass"
    add("-o", "--output", help=f"{formats} (default: DOT on stdout)")
    add("--direction", choices=["TB", "LR", "BT", "RL"], help="default: what suits the graph")
    add("--detail", choices=["values", "summary", "formulas", "groups"], default="values")
    add("--every-op", action="store_true", help="fold no steps into the formulas")
    add("--units", action="store_true", help="draw units and weights instead")
    add("--numbers", action="store_true", help="the units, with their weights, activations and δ")

    examples = ["derive 2-4-4-3 --l2 0.08 --samples 20 --latex"]
    parser = command("derive", "print the forward and backward pass as formulas", examples)
    parser.set_defaults(run=derive)
    add_network_options(parser, from_file=False)
    parser.add_argument("--latex", action="store_true", help="LaTeX instead of Unicode")
    parser.add_argument("--numbers", action="store_true", help="put the values into each formula")


def demo(options: Namespace) -> int:
    training, held_out = nn.read_iris().split(0.2, seed=0)
    net = nn.mlp([4, 4, 4, 3], l2=0.08, init="normal", seed=0).adapt_to(training)
    print(f"Iris (Anderson; Fisher 1936): {training.X.shape[1]} rows to train on\n{net}\n")
    print(nn.check(net, training.X, training.Y))
    history = nn.fit(net, training.X, training.Y, epochs=10_000)
    print(f"\nTrained for 10,000 epochs on the {history.backend} back end")
    print_scores(net, history, {"training": training, "held-out": held_out})
    cost = net.cost(training.X, training.Y)
    cost.backward()
    path = Path(options.output or "iris-graph.svg")
    if not options.output and not ag.Diagram.can_render():
        path = path.with_suffix(".dot")
        remark("For a picture, install Graphviz: `pip install pygraphviz`, or the `dot` program.")
    print(f"Diagram of one backward pass: {ag.draw(cost, title='Iris, after training').save(path)}")
    if ag.Diagram.can_render() and not options.output:
        net.l2 = 0.0  # on one sample the penalty would drown the rest
        one = ag.draw(net.cost(training.X[:, :1], training.Y[:, :1]), title="One flower of Iris")
        print(f"One flower's pass, step by step, for a browser: {one.save('iris-steps.html')}")
    return 0


def draw(options: Namespace) -> int:
    net, X, Y = _example(options)
    if options.units or options.numbers:
        diagram = nn.draw_network(net, X, Y) if options.numbers else nn.draw_network(net)
    else:
        cost = net.cost(X, Y)
        cost.backward()
        diagram = ag.draw(
            cost, direction=options.direction, detail=options.detail, every_op=options.every_op
        )
    if options.output:
        remark(f"Saved {diagram.save(options.output)}")
    else:
        print(diagram.source, end="")
    return 0


def derive(options: Namespace) -> int:
    net, X, Y = _example(options)
    derivation = ag.derive(net.cost(X, Y), numbers=options.numbers)
    print(derivation.latex if options.latex else derivation)
    return 0


def _example(options: Namespace) -> tuple[nn.Network, np.ndarray, np.ndarray]:
    """A saved or a new network, and random samples for it."""
    text = " ".join(options.network)
    sizes = None if os.path.exists(text) else sizes_in(text)
    if not sizes and any(getattr(options, name) is not None for name in NETWORK_OPTIONS):
        raise ValueError(f"a saved network has its own {', '.join(NETWORK_OPTIONS)}")
    net = new_mlp(options, sizes, "bce", 0.0) if sizes else nn.load(text)
    if not 0 < options.samples <= 10**6:
        raise ValueError(f"--samples must be from 1 to 1000000, not {options.samples}")
    random = np.random.default_rng(options.seed)
    X = random.random((net.sizes[0], options.samples)).round(2)
    labels = random.integers(net.sizes[-1], size=options.samples)
    Y = 1.0 * (np.arange(net.sizes[-1])[:, None] == labels)
    X, Y = (
        s.undo(array) if s else array for s, array in ((net.scaling, X), (net.target_scaling, Y))
    )
    return net, X, Y
