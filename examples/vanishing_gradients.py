"""How the gradient fades with depth under sigmoid, and not under ReLU. Needs matplotlib."""

import nn

iris = nn.read_iris()
nets = {
    name: nn.mlp([4, *[32] * 11, 3], name, seed=0).adapt_to(iris) for name in ("sigmoid", "relu")
}

for name, net in nets.items():
    net.cost(iris.X, iris.Y).backward()
    first, last = (abs(net.layers[k].W.grad).mean() for k in (0, -1))
    print(f"{name}: the first layer's gradient is {first / last:.1e} times the last one's")
    assert (first / last < 1e-4) == (name == "sigmoid")

nn.plot_gradients(nets, iris.X, iris.Y).savefig("vanishing-gradients.png")
print("Saved vanishing-gradients.png")
