"""Plots of a network. They need matplotlib, and each returns its figure."""

import io
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..closed_form import closed_form
from ..network import Network, class_numbers
from ..training import History

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARKERS = "o^sDvP*X"


def _figure(columns: int = 1, size: tuple[float, float] = (6, 4)) -> tuple["Figure", list["Axes"]]:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ImportError("plots need matplotlib: pip install matplotlib") from None

    class Plot(Figure):
        """It shows in a notebook without pyplot, which would keep every figure alive."""

        def _repr_png_(self) -> bytes:
            self.savefig(file := io.BytesIO(), format="png")
            return file.getvalue()

    figure = Plot(size, dpi=120, layout="constrained")
    return figure, list(figure.subplots(1, columns, squeeze=False)[0])


def _escaped(name: str) -> str:
    """matplotlib reads $ as mathematics, and hides a label that starts with _."""
    return " " * name.startswith("_") + name.replace("$", r"\$")


def plot_cost(history: History) -> "Figure":
    """The cost in each epoch of `fit`'s history."""
    figure, (axes,) = _figure()
    is_steep = 0 < 30 * history.cost.min(initial=np.inf) < history.cost.max(initial=0)
    axes.plot(np.arange(1, len(history.cost) + 1), history.cost)
    axes.set(xlabel="epoch", ylabel="cost J", yscale="log" if is_steep else "linear")
    axes.grid(alpha=0.3, which="both")
    return figure


def plot_gradients(net: Network | dict[str, Network], X: ArrayLike, Y: ArrayLike) -> "Figure":
    """The size of ∂J/∂W in each layer, for one network or for several by name."""
    figure, (axes,) = _figure()
    nets = net if isinstance(net, dict) else {"": net}
    for (name, each), marker in zip(nets.items(), itertools.cycle(MARKERS)):
        sizes = [np.sqrt(np.mean(dW**2)) or np.nan for dW in closed_form(each, X, Y).dW]
        axes.plot(range(1, len(sizes) + 1), sizes, marker=marker, label=_escaped(name))
    axes.set(xlabel="layer", ylabel="size of ∂J/∂W (rms)", yscale="log")
    axes.locator_params("x", integer=True)
    axes.grid(alpha=0.3)
    if isinstance(net, dict):
        axes.legend()
    return figure


def plot_decisions(
    net: Network, X: ArrayLike, Y: ArrayLike, features: Sequence[int | str] | None = None
) -> "Figure":
    """The class that `net` picks over two features, with any others held at their means.

    `features` are names or numbers from 0; by default, the two that part the classes best.
    """
    net.prepared(X, Y)
    X, labels = np.asarray(X, float), class_numbers(np.asarray(Y))
    if features is None:
        within = sum(X[:, labels == k].var(1) * np.mean(labels == k) for k in np.unique(labels))
        features = sorted(np.argsort((within + 1e-300) / (X.var(1) + 1e-300))[:2].tolist())
    found = [net.features.index(str(k)) if k in net.features else k for k in features]
    chosen = [int(k) for k in found if k in range(len(X))]
    if len(set(chosen)) != 2 or len(found) != 2:
        raise ValueError(f"decision regions need two of the {len(X)} features, not {features}")
    figure, (axes,) = _figure(size=(6, 4.5))
    from matplotlib import colormaps

    plane = X[chosen]
    margins = 0.1 * np.where(np.ptp(plane, 1), np.ptp(plane, 1), 1)
    across, up = np.meshgrid(*np.linspace(plane.min(1) - margins, plane.max(1) + margins, 400).T)
    picked = []
    for row in np.stack([across, up], 1):
        points = np.repeat(X.mean(1, keepdims=True), row.shape[1], 1)
        points[chosen] = row
        picked.append(net.classify(points))
    palette, ends = colormaps["tab10"], (across.min(), across.max(), up.min(), up.max())
    axes.imshow(
        palette(np.array(picked) % 10), alpha=0.2, extent=ends, origin="lower", aspect="auto"
    )
    for label in np.unique(labels):
        name = net.classes[label] if net.classes else f"class {label + 1}"
        xs, ys = plane[:, labels == label]
        axes.scatter(xs, ys, color=palette(label % 10), edgecolors="white",
                     marker=MARKERS[label % len(MARKERS)], s=50, label=_escaped(name))  # fmt: skip
    names = [_escaped(net.features[k]) if net.features else f"feature {k + 1}" for k in chosen]
    axes.set(xlabel=names[0], ylabel=names[1], title="other features at their means" * (len(X) > 2))
    axes.legend(loc="best")
    return figure


def plot_images(
    net: Network, x: ArrayLike, y: ArrayLike, shape: tuple[int, int] | None = None
) -> "Figure":
    """The output for one column `x` as an image, beside its target `y`. Square by default."""
    net.prepared(x, y)
    images = {"output": net.predict(x)[:, 0], "target": np.asarray(y)[:, 0]}
    shape = shape or (round(net.sizes[-1] ** 0.5),) * 2
    if np.prod(shape) != net.sizes[-1]:
        raise ValueError(f"{net.sizes[-1]} outputs do not fill an image of {shape}: give its shape")
    figure, both = _figure(2, (6, 2.8))
    low, high = np.min(list(images.values())), np.max(list(images.values()))
    for axes, (title, image) in zip(both, images.items(), strict=True):
        drawn = axes.imshow(image.reshape(shape), cmap="gray", vmin=low, vmax=high)
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(drawn, ax=both, shrink=0.85)
    return figure
