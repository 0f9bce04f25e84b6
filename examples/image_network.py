"""Three 16×16 layers learn to turn one 4×4 image into another. ReLU everywhere cannot."""

import numpy as np

import nn

image, target = np.random.default_rng(0).random((2, 16, 1))

SETUPS = {
    "sigmoid": (1.0, dict(activation="sigmoid", output="sigmoid", init="normal")),
    "ReLU in all layers": (0.001, dict(activation="relu", output="relu", init="normal")),
    "ReLU, linear output, He weights": (0.1, dict(activation="relu", output="linear", init="he")),
}

for name, (learning_rate, options) in SETUPS.items():
    net = nn.mlp([16, 16, 16, 16], loss="mse", seed=0, **options)
    assert nn.check(net, image, target)
    cost = nn.fit(net, image, target, lr=learning_rate, epochs=5000).cost
    if cost[-1] < 1e-3:
        print(f"{name}: MSE below 0.001 after {np.argmax(cost < 1e-3)} epochs")
    else:
        dead = int((net.predict(image) == 0).sum())
        print(f"{name}: MSE stays at {cost[-1]:.3f}, since {dead} of the 16 outputs are dead")
