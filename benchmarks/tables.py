"""`autograd-mini train FILE` against scikit-learn's networks, both with their defaults.

Each side reads the same file, standardises it and trains. Times include compiling, but not imports.
"""

import contextlib
import gc
import io
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nn
from nn.cli import main

from .timing import Row

SEEDS, HELD_OUT, POINTS_ALLOWED = 3, 0.3, 3


def bundled(load):
    return lambda random_state: load(return_X_y=True)


CLASSES = {
    "Iris": bundled(datasets.load_iris),
    "Wine": bundled(datasets.load_wine),
    "Breast cancer": bundled(datasets.load_breast_cancer),
    "Digits": bundled(datasets.load_digits),
    "A noisy ring": partial(datasets.make_circles, 1000, noise=0.2, factor=0.6),
    "Moons": partial(datasets.make_moons, 300, noise=0.25),
    "12 blobs": partial(datasets.make_blobs, 1500, 3, centers=12, cluster_std=2),
    "Nested shells": partial(datasets.make_gaussian_quantiles, n_samples=2000, n_features=4),
    "Hastie's 10.2": partial(datasets.make_hastie_10_2, 4000),
    "300 features, 5 of use": partial(datasets.make_classification, 800, 300, n_informative=5),
    "One class in 20": partial(datasets.make_classification, 3000, weights=[0.95], n_informative=6),
    "26 classes": partial(datasets.make_classification, 10_000, 16, n_informative=12, n_classes=26),
}
QUANTITIES = {
    "Diabetes": bundled(datasets.load_diabetes),
    "Friedman 1": partial(datasets.make_friedman1, 1000, noise=1),
    "Friedman 3": partial(datasets.make_friedman3, 500, noise=0.1),
}


def ours(path, seed, has_classes):
    options = ["--target=-1", "--no-regression" if has_classes else "--regression"]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert main(["train", path, *options, f"--seed={seed}", f"--save={path}.npz"]) == 0
    net = nn.load(f"{path}.npz")
    if has_classes:
        return lambda X: np.array(net.classes, float)[net.classify(X.T)]
    return lambda X: net.predict(X.T)[0]


def scikit_learn(path, seed, has_classes):
    model = MLPClassifier(random_state=seed)
    if not has_classes:
        model = MLPRegressor(random_state=seed)
        model = TransformedTargetRegressor(model, transformer=StandardScaler())
    table = np.loadtxt(path, delimiter=",")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it has not converged
        return make_pipeline(StandardScaler(), model).fit(table[:, :-1], table[:, -1]).predict


def measure(make, has_classes, path):
    """Each side's mean held-out score in percent, and its time for the first seed."""
    scores, times = np.zeros((2, 2, SEEDS))
    for seed in range(SEEDS):
        X, X_test, y, y_test = train_test_split(
            *make(random_state=seed), test_size=HELD_OUT, random_state=seed
        )
        np.savetxt(path, np.column_stack([X, y]), "%.7g", ",")
        for side, train in enumerate((ours, scikit_learn)):
            gc.collect()  # or either side may pay for a sweep of all that is imported
            started = time.perf_counter()
            predict = train(path, seed, has_classes)
            times[side, seed] = time.perf_counter() - started
            score = accuracy_score if has_classes else r2_score
            scores[side, seed] = 100 * score(y_test, predict(X_test))
    return scores.mean(1).tolist(), times[:, 0].tolist()  # later seeds reuse our compiled code


def rows():
    close = 0
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "table.csv"))
        measure(partial(datasets.make_blobs, 50), True, path)  # imports what is loaded on use
        for name, make in (CLASSES | QUANTITIES).items():
            (own, theirs), times = measure(make, name in CLASSES, path)
            close += name in CLASSES and own >= theirs - POINTS_ALLOWED
            score, peer = ("accuracy", "Classifier") if name in CLASSES else ("R²", "Regressor")
            job = f"`train`: {name}; {score} {own:.1f}% against {theirs:.1f}%"
            yield Row(job, times[0], f"`MLP{peer}`", times[1], 1)
    job = f"Tables where `train` is at most {POINTS_ALLOWED} points behind"
    share = close / len(CLASSES)
    target = "0.9" + " **missed**" * (share < 0.9)
    yield f"| {job} | {close} | `MLPClassifier` | {len(CLASSES)} | {share:.2f} | {target} |"
