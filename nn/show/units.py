"""The classic picture of a network: units as circles, and weights as lines."""

import itertools
from typing import Any

import numpy as np

import autograd_mini as ag

from ..layers import numbered
from ..network import Network

MOST_UNITS = 8  # drawn in one layer
POSITIVE, NEGATIVE = "#2166ac", "#d6604d"
WORDS = dict(shape="plain", style="", fixedsize="false", width="0")


def draw_network(net: Network) -> "ag.Diagram":
    """A line's width shows the weight's size, and a dashed line a negative weight."""
    import graphviz

    from autograd_mini.show.diagrams.diagram import FONT, escape

    graph, font = graphviz.Graph(), dict(fontname=FONT, fontsize="12")
    graph.attr(rankdir="LR", splines="line", ranksep="1.1", nodesep="0.22", pad="0.2", **font)
    graph.attr("node", shape="circle", style="filled", width="0.5", fixedsize="true", **font)
    shown = [_draw_units(graph, net, k) for k in range(len(net.sizes))]

    for k, names in ((0, net.features), (len(net.layers), net.classes or net.targets)):
        for unit in shown[k] if len(names) == net.sizes[k] else ():
            graph.node(f"name{k}_{unit}", f"< {escape(names[unit])} >", **WORDS)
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


def _draw_units(graph: Any, net: Network, k: int) -> list[int]:
    """One column, under its title. Returns the numbers of the units that are shown."""
    size, is_output = net.sizes[k], k == len(net.layers)
    units = list(range(size if size <= MOST_UNITS else MOST_UNITS - 1))
    column = [f"title{k}", *(f"u{k}_{unit}" for unit in units)]
    graph.node(column[0], f"layer {k}\\n{net.layers[k - 1].activation}" if k else "inputs", **WORDS)
    letter, colour = ("ŷ", "#dff0d8") if is_output else ("", "#d6e6f7") if k else ("x", "#e8eaed")
    for unit in units:
        graph.node(f"u{k}_{unit}", letter and numbered(letter, unit + 1), fillcolor=colour)
    if size > len(units):
        column.append(f"more{k}")
        graph.node(f"more{k}", f"… {size - len(units)} more", **WORDS)
    graph.body.append(f"\t{{rank=same; {' -- '.join(column)} [style=invis]}}\n")
    return units
