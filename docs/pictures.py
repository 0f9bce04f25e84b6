"""Draws every picture in the docs: `make pictures`."""

import sys
from pathlib import Path

import numpy as np

import autograd_mini as ag
import nn


def shared_node():
    x, y = ag.Tensor(2.0, True, "x"), ag.Tensor(-1.5, True, "y")
    h = (x * y).named("h")
    u, v = np.tanh(h + 2).named("u"), (h**2).named("v")
    return (u * v).named("f"), {}


def unnamed():
    x = ag.Tensor([0.5, -1.0, 2.0], requires_grad=True)
    return (np.exp(x) / (1 + x**2)).sum(), {}


def neuron():
    w, b = ag.Tensor([[0.4, -0.6, 0.2]], True, "w"), ag.Tensor([[0.1]], True, "b")
    x, y = ag.Tensor([[1.0], [0.5], [-1.5]], name="x"), ag.Tensor([[1.0]], name="y")
    a = ag.sigmoid((w @ x + b).named("z")).named("a")
    return (-(y * ag.log(a) + (1 - y) * ag.log(1 - a))).sum().named("J"), {}


def two_layers():
    weights = [[[0.5, -0.3], [0.8, 0.2], [-0.4, 0.6]], [[0.7, -0.5, 0.2], [-0.6, 0.9, 0.4]]]
    biases = [[[0.1], [-0.2], [0.0]], [[-0.1], [0.2]]]
    a = ag.Tensor([[1.0], [0.5]], name="x")
    for number, digit, W, b in zip((1, 2), "₁₂", weights, biases, strict=True):
        group = f"Layer {number}"
        W, b = (
            ag.Tensor(W, True).named(f"W{digit}", group),
            ag.Tensor(b, True).named(f"b{digit}", group),
        )
        a = ag.sigmoid((W @ a + b).named(f"z{digit}", group)).named(f"a{digit}", group)
    cost = ag.bce(a, ag.Tensor([[1.0], [0.0]], name="y"), reduction="sum").named("J")
    return cost, {"title": "One forward and one backward pass through a 2-3-2 network"}


def classifier_and_table():
    table = nn.read_table(Path(__file__).parents[1] / "examples" / "data.txt")
    return nn.mlp([2, 4, 4, 3], l2=0.08, init="normal", seed=0).adapt_to(table), table


def classifier():
    net, table = classifier_and_table()
    return net.cost(table.X, table.Y), {"title": "The classifier, with L2, on 20 samples"}


def image_network_and_data():
    x, y = np.random.default_rng(0).random((16, 1)), np.eye(4).reshape(16, 1) * 0.8 + 0.1
    return nn.mlp([16] * 4, output="sigmoid", loss="mse", init="normal", seed=0), x, y


def image_network():
    net, x, y = image_network_and_data()
    return net.cost(x, y), {"title": "The image network"}


def ten_layers():
    _, table = classifier_and_table()
    net = nn.mlp([2, *[6] * 9, 3], seed=0).adapt_to(table)
    return net.cost(table.X, table.Y), {
        "title": "Ten sigmoid layers: the gradient fades",
        "detail": "groups",
    }


def recurrence(W, h, xs):
    for x in xs:
        h = np.tanh(W @ h + x)
    J = np.sum(h**2)
    return J


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def scalar_network(w1, w2, w3, w4, w5, w6, w7, w8, b1, b2, x1, x2):
    z1, z2 = w1 * x1 + w2 * x2 + b1, w3 * x1 + w4 * x2 + b1
    h1, h2 = sigmoid(z1), sigmoid(z2)
    z3, z4 = w5 * h1 + w6 * h2 + b2, w7 * h1 + w8 * h2 + b2
    o1, o2 = sigmoid(z3), sigmoid(z4)
    E = ((o1 - 0.1) ** 2 + (o2 - 0.9) ** 2) / 2
    return E


def of_functions(folder):
    W, xs = np.array([[0.6, -0.4], [0.3, 0.8]]), np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.5]])
    ag.draw(recurrence, W, np.array([0.5, -0.5]), xs, argnums=(0, 1)).save(
        folder / "recurrence.png"
    )
    numbers = 0.2, -0.3, 0.4, 0.1, 0.7, -0.5, 0.3, 0.6, 0.1, 0.2, 1.0, 0.5
    diagram = ag.draw(scalar_network, *numbers, argnums=range(10))
    diagram.save(folder / "scalar-network.png")
    diagram.steps()[16].save(folder / "step.png")
    ag.audit(Path(__file__).parents[1] / "examples/slips/neuron.py").draw().save(
        folder / "audit.png"
    )


def wrong_gradient():
    net = nn.mlp([2, 2, 2], seed=1)
    X, Y = np.array([[1.0], [0.5]]), np.array([[1.0], [0.0]])
    true = nn.closed_form(net, X, Y)
    report = nn.check(net, X, Y, dW=[true.dW[0].T, true.dW[1]], db=true.db)
    return net.cost(X, Y), {"report": report, "detail": "formulas"}


def main(folder):
    folder.mkdir(exist_ok=True)
    for graph in (
        shared_node,
        unnamed,
        neuron,
        two_layers,
        classifier,
        image_network,
        ten_layers,
        wrong_gradient,
    ):
        cost, options = graph()
        cost.backward()
        ag.draw(cost, **options).save(folder / f"{graph.__name__.replace('_', '-')}.png")

    of_functions(folder)
    small = nn.mlp([2, 3, 2], init="normal", seed=0)
    nn.draw_network(small, [1.0, 0.5], [1.0, 0.0]).save(folder / "unit-numbers.png")

    net, table = classifier_and_table()
    nn.plot_cost(nn.fit(net, table.X, table.Y, epochs=10_000)).savefig(folder / "cost.png")
    nn.plot_decisions(net, table.X, table.Y).savefig(folder / "decisions.png")
    nn.draw_network(net).save(folder / "units.png")
    deep = {f: nn.mlp([2, *[16] * 9, 3], f, seed=0).adapt_to(table) for f in ("sigmoid", "relu")}
    nn.plot_gradients(deep, table.X, table.Y).savefig(folder / "gradients.png")
    net, x, y = image_network_and_data()
    nn.fit(net, x, y, lr=1, epochs=300)
    nn.plot_images(net, x, y).savefig(folder / "images.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("pictures"))
