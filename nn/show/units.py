"""The classic picture of a network: units as circles, and weights as lines."""

import itertools
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

import autograd_mini as ag
from autograd_mini.toolkit import diagram_labels

from ..closed_form import closed_form
from ..layers import numbered
from ..network import Network

if TYPE_CHECKING:
    from graphviz import Graph

MOST_UNITS = 8  # drawn in one layer
MOST_UNITS_WITH_NUMBERS = 4
POSITIVE, NEGATIVE = "#2166ac", "#d6604d"
WORDS = dict(shape="plain", style="", fixedsize="false", width="0")
INPUT, HIDDEN, OUTPUT = "#e8eaed", "#d6e6f7", "#dff0d8"


def draw_network(
    net: Network, x: ArrayLike | None = None, y: ArrayLike | None = None
) -> "ag.Diagram":
    """A line's width shows the weight's size, and a dashed line a negative weight.

    Given one sample `x` and its target `y`, it shows the weights, biases, activations and δ.
    """
    if x is not None or y is not None:
        return _with_numbers(net, x, y)
    import graphviz

    labels = diagram_labels()
    graph, font = graphviz.Graph(), dict(fontname=labels.FONT, fontsize="12")
    graph.attr(rankdir="LR", splines="line", ranksep="1.1", nodesep="0.22", pad="0.2", **font)
    graph.attr("node", shape="circle", style="filled", width="0.5", fixedsize="true", **font)
    shown = [_draw_units(graph, net, k) for k in range(len(net.sizes))]

    for k, names in ((0, net.features), (len(net.layers), net.classes or net.targets)):
        for unit in shown[k] if len(names) == net.sizes[k] else ():
            graph.node(f"name{k}_{unit}", f"< {labels.escape(names[unit])} >", **WORDS)
            ends = [f"name{k}_{unit}", f"u{k}_{unit}"][:: -1 if k else 1]
            graph.edge(*ends, style="dotted", weight="100", color="#999999")

    weights = [np.nan_to_num(layer.W.data) for layer in net.layers]
    strongest = max(np.abs(W).max() for W in weights) or 1
    for k, W in enumerate(weights):
        for source, target in itertools.product(shown[k], shown[k + 1]):
            colour, style = (POSITIVE, "solid") if W[target, source] >= 0 else (NEGATIVE, "dashed")
            width = f"{0.3 + 4 * abs(W[target, source]) / strongest:.2f}"
            ends = [f"u{k}_{source}", f"u{k + 1}_{target}"]
            graph.edge(*ends, penwidth=width, color=colour, style=style)
    graph.attr(
        label=f'< <BR/><FONT COLOR="{POSITIVE}">solid: positive</FONT>, <FONT COLOR="{NEGATIVE}">'
        f"dashed: negative</FONT>; the widest weight is {strongest:.3g}>"
    )
    return ag.Diagram(graph.source)


def _draw_units(graph: "Graph", net: Network, k: int) -> list[int]:
    """One column, under its title. Returns the numbers of the units that are shown."""
    size, is_output = net.sizes[k], k == len(net.layers)
    units = list(range(size if size <= MOST_UNITS else MOST_UNITS - 1))
    column = [f"title{k}", *(f"u{k}_{unit}" for unit in units)]
    graph.node(column[0], f"layer {k}\\n{net.layers[k - 1].activation}" if k else "inputs", **WORDS)
    letter, colour = ("ŷ", OUTPUT) if is_output else ("", HIDDEN) if k else ("x", INPUT)
    for unit in units:
        graph.node(f"u{k}_{unit}", letter and numbered(letter, unit + 1), fillcolor=colour)
    if size > len(units):
        column.append(f"more{k}")
        graph.node(f"more{k}", f"… {size - len(units)} more", **WORDS)
    graph.body.append(f"\t{{rank=same; {' -- '.join(column)} [style=invis]}}\n")
    return units


def _with_numbers(net: Network, x: ArrayLike | None, y: ArrayLike | None) -> "ag.Diagram":
    """Every part has a fixed place, so that each weight can sit on its line."""
    import graphviz

    labels = diagram_labels()
    font, short = labels.font, labels.short
    if x is None or y is None or np.size(x) != net.sizes[0]:
        raise ValueError(f"numbers need one sample x of {net.sizes[0]} features, and its target y")
    if max(net.sizes) > MOST_UNITS_WITH_NUMBERS:
        raise ValueError(
            f"numbers fit on at most {MOST_UNITS_WITH_NUMBERS} units in a layer, not "
            f"{max(net.sizes)}: ag.draw(net.cost(x, y)) shows them as matrices"
        )
    x, y = np.reshape(x, (-1, 1)), np.reshape(y, (-1, 1))
    run, deltas = net.forward(x, y), closed_form(net, x, y).deltas
    inputs, targets = net.prepared(x, y)
    activations = [inputs, *(a.data for a in run.activations)]
    graph, last = graphviz.Graph(), len(net.layers)
    graph.attr(layout="neato", outputorder="edgesfirst", pad="0.25", fontname=labels.FONT)
    graph.attr(
        "node", shape="circle", style="filled", width="1.25", fixedsize="true", fontname=labels.FONT
    )

    def place(k: int, unit: int) -> np.ndarray:
        return np.array([5.4 * k, 1.6 * ((net.sizes[k] - 1) / 2 - unit)])

    def put(name: str, at: np.ndarray, markup: str, **style: str) -> None:
        graph.node(name, f"<{markup}>", pos=f"{at[0]:.2f},{at[1]:.2f}!", **style)

    for k, size in enumerate(net.sizes):
        title = f"layer {k}: {net.layers[k - 1].activation}" if k else "inputs"
        put(f"title{k}", np.array([5.4 * k, 0.8 * max(net.sizes) + 0.1]), title, **WORDS)
        names = net.features if k == 0 else net.classes or net.targets if k == last else []
        for unit in range(size):
            a = f"{'a' if k else 'x'} = {short(activations[k][unit, 0], 3)}"
            lines = [f"<B>{font(a, 12)}</B>"]
            if k:
                b, z = (short(v.data[unit, 0], 3) for v in (net.layers[k - 1].b, run.zs[k - 1]))
                delta = font(f"δ = {short(deltas[k - 1][unit, 0], 3)}", 12, labels.BACKWARD)
                lines = [font(f"b = {b}", 11), font(f"z = {z}", 11), *lines, delta]
            colour = OUTPUT if k == last else HIDDEN if k else INPUT
            put(f"u{k}_{unit}", place(k, unit), "<BR/>".join(lines), fillcolor=colour)
            notes = [labels.escape(names[unit])] if len(names) == size else []
            notes += [f"y = {short(targets[unit, 0], 3)}"] if k == last else []
            if notes:
                beside = place(k, unit) + [1.35 if k else -1.35, 0]
                put(f"name{k}_{unit}", beside, font("<BR/>".join(notes), 12), **WORDS)

    for k, layer in enumerate(net.layers):
        for (target, source), weight in np.ndenumerate(layer.W.data):
            colour = POSITIVE if weight >= 0 else NEGATIVE
            graph.edge(f"u{k}_{source}", f"u{k + 1}_{target}", color=colour)
            at = 0.2 * place(k, source) + 0.8 * place(k + 1, target)  # past the last crossing
            style = WORDS | dict(style="filled", fillcolor="white")
            put(f"w{k}_{target}_{source}", at, font(short(weight, 3), 12, colour), **style)
    graph.attr(
        label=f"\\nJ = {short(run.cost.item())}, and δ = ∂J/∂z. The weights stand on the lines."
    )
    return ag.Diagram(graph.source)
