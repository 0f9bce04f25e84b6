"""scikit-learn's digits: the time that a 64-64-10 network takes to reach 97% on held-out rows."""

import statistics
import warnings

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import nn

from .timing import Row, seconds

RATE, BATCH, GOAL = 0.003, 32, 0.97
IMAGES, LABELS = load_digits(return_X_y=True)
X, X_TEST, Y, Y_TEST = train_test_split(
    (IMAGES / 16).astype("float32"), LABELS, test_size=0.2, random_state=0, stratify=LABELS
)


def ours(epochs, seed):
    net = nn.mlp([64, 64, 10], "relu", loss="cross_entropy", seed=seed, dtype=np.float32)
    nn.fit(net, X.T, np.eye(10)[:, Y], RATE, epochs, BATCH, "adam", seed, progress=False)
    return net.classify(X_TEST.T)


def scikit_learn(epochs, seed):
    model = MLPClassifier(
        (64,),
        alpha=0,
        batch_size=BATCH,
        learning_rate_init=RATE,
        max_iter=epochs,
        random_state=seed,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it has not converged
        return model.fit(X, Y).predict(X_TEST)


def pytorch(epochs, seed):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    optimizer, x, y = torch.optim.Adam(model.parameters(), RATE), torch.tensor(X), torch.tensor(Y)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
    return model(torch.tensor(X_TEST)).argmax(1).numpy()


def time_to_goal(train, seed):
    """The time of the shortest run, in steps of 4 epochs, that reaches the goal."""
    epochs = next(n for n in range(4, 200, 4) if np.mean(train(n, seed) == Y_TEST) >= GOAL)
    return min(seconds(lambda: train(epochs, seed)) for _ in range(2))


def rows():
    own, *others = (
        statistics.median(time_to_goal(f, s) for s in range(3))
        for f in (ours, scikit_learn, pytorch)
    )
    for peer, theirs in zip(("`MLPClassifier`", "PyTorch"), others, strict=True):
        yield Row("Digits to 97% held-out accuracy (median of 3 seeds, warm)", own, peer, theirs)
