import io

import numpy as np
import pytest

import nn

IRIS = nn.read_iris()


def test_units_and_weights():
    net = nn.mlp([4, 20, 3], seed=0).adapt_to(IRIS)
    net.classes = ["<a>", "b", "c"]
    diagram = nn.draw_network(net)
    assert diagram.source.count("penwidth") == 4 * 7 + 7 * 3
    assert all(
        text in diagram.render().decode() for text in ("13 more", "&lt;a&gt;", "sepal_length")
    )


def test_plots_show_the_networks_numbers():
    net = nn.mlp([4, 4, 3], seed=0).adapt_to(IRIS)
    history = nn.fit(net, IRIS.X, IRIS.Y, epochs=50)
    assert nn.plot_cost(history).axes[0].lines[0].get_ydata().tolist() == history.cost.tolist()
    sizes = [np.sqrt(np.mean(dW**2)) for dW in nn.closed_form(net, IRIS.X, IRIS.Y).dW]
    assert list(nn.plot_gradients(net, IRIS.X, IRIS.Y).axes[0].lines[0].get_ydata()) == sizes
    net.classes = ["$\\bad{$", "_b", "c"]
    figure = nn.plot_decisions(net, IRIS.X, IRIS.Y, (2, 3))
    figure.savefig(io.BytesIO())
    assert len(figure.axes[0].get_legend().texts) == 3


def test_images():
    net, x = nn.mlp([4, 4], seed=0), np.ones((4, 1))
    shown = nn.plot_images(net, x, x).axes[0].images[0].get_array()
    assert shown.tolist() == net.predict(x).reshape(2, 2).tolist()
    with pytest.raises(ValueError, match="shape"):
        nn.plot_images(net, x, x, (3, 2))


def test_numbers_on_the_units():
    net = nn.Network([nn.Dense([[0.5, -1.5]], [0.25], "sigmoid")])
    picture = nn.draw_network(net, [2.0, 1.0], [1.0]).render().decode()
    a = 1 / (1 + np.exp(0.25))
    for text in ("x = 2", ">−1.5<", "b = 0.25", "z = −0.25", f"a = {a:.3f}", f"δ = −{1 - a:.3f}"):
        assert text in picture
    with pytest.raises(ValueError, match="one sample"):
        nn.draw_network(net, np.ones((2, 3)), np.ones((1, 3)))
    with pytest.raises(ValueError, match="at most 4 units"):
        nn.draw_network(nn.mlp([2, 9, 1]), [2.0, 1.0], [1.0])
