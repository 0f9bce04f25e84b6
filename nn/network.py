"""A stack of layers with its cost: J = data term + λ/(2m) Σ ‖W‖²."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import autograd_mini as ag
from autograd_mini import Tensor
from autograd_mini.toolkit import Array, is_inside_grad, is_live, is_violated, real_array

from . import storage
from .data.scaling import Scaling
from .layers import ACTIVATIONS, Dense, numbered, require_one_of
from .limits import require_memory

if TYPE_CHECKING:
    from .data.table import Table

LAST_ACTIVATION = {"bce": "sigmoid", "cross_entropy": "softmax", "mse": "linear"}
WEIGHT_VARIANCE = {
    "normal": lambda inputs, outputs: 1,
    "xavier": lambda inputs, outputs: 2 / (inputs + outputs),
    "he": lambda inputs, outputs: 2 / inputs,
}
NAMES = ("columns", "features", "targets", "classes")
SCALINGS = ("scaling", "target_scaling")


Seed: TypeAlias = "int | np.random.Generator | None"  # quoted, so that numpy.random is not loaded


class Pass(NamedTuple):
    """The tensors of one forward pass. After `cost.backward()`, `zs[l].grad` is δ."""

    zs: list[Tensor]
    activations: list[Tensor]
    cost: Tensor


class Network:
    """Dense layers, a loss ("bce", "cross_entropy" or "mse") and the L2 strength λ."""

    def __init__(self, layers: Sequence[Dense], loss: str = "bce", l2: float = 0.0) -> None:
        self.layers, self.loss, self.l2 = list(layers), loss, l2
        self.scaling: Scaling | None = None
        self.target_scaling: Scaling | None = None
        # The names from the table that it was trained on, so that new rows can be matched up.
        self.columns: list[str] = []
        self.features: list[str] = []
        self.targets: list[str] = []
        self.classes: list[str] = []
        self.validate()
        for number, layer in enumerate(self.layers, 1):
            for letter, tensor in (("W", layer.W), ("b", layer.b)):
                if tensor.name is None or (tensor.group or "").startswith("Layer "):
                    tensor.named(numbered(letter, number), f"Layer {number}")

    def validate(self) -> None:
        """Refuse what would make the closed form false."""
        require_one_of(LAST_ACTIVATION, self.loss, "loss")
        if not self.layers:
            raise ValueError("a network needs at least one layer")
        if not 0 <= self.l2 < math.inf:
            raise ValueError(f"l2 must be zero or positive, not {self.l2}")
        for number, (lower, upper) in enumerate(itertools.pairwise(self.layers), 1):
            if lower.activation == "softmax":
                raise ValueError(f"softmax belongs on the last layer, not on layer {number}")
            if upper.W.shape[1] != len(lower.W):
                raise ValueError(
                    f"layer {number} has {len(lower.W)} outputs, but W of layer {number + 1} has "
                    f"shape {upper.W.shape}; W is outputs × inputs"
                )
        last, needed = self.layers[-1], LAST_ACTIVATION[self.loss]
        if self.loss != "mse" and last.activation != needed:
            raise ValueError(f"{self.loss} needs {needed} on the last layer, not {last.activation}")
        if last.activation == "softmax" and len(last.W) == 1:
            raise ValueError("softmax over one unit is always 1: use sigmoid with bce")

    @property
    def sizes(self) -> list[int]:
        return [self.layers[0].W.shape[1], *(len(layer.W) for layer in self.layers)]

    def parameters(self) -> list[Tensor]:
        """W₁, b₁, W₂, b₂, …, each once."""
        return list(dict.fromkeys(p for layer in self.layers for p in (layer.W, layer.b)))

    def __repr__(self) -> str:
        activations = ", ".join(layer.activation for layer in self.layers)
        sizes = "-".join(map(str, self.sizes))
        return f"Network({sizes}; {activations}; {self.loss}; l2={self.l2:g})"

    def __call__(self, X: ArrayLike) -> Tensor:
        output = self._layers_on(self.inputs(X))[1][-1]
        return self.target_scaling.undo(output) if self.target_scaling else output

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The last layer's output, outputs × m, as a plain array."""
        if is_live(X):
            raise TypeError(
                "predict would lose the gradient of X: use net(X) to keep it, or pass X.data"
            )
        if any(map(is_inside_grad, self.parameters())):
            raise TypeError("predict would lose the weights' gradient: use net(X)")
        with ag.no_grad():
            return self(X).data.copy()

    def classify(self, X: ArrayLike) -> np.ndarray:
        """The number of the most likely class of each sample."""
        with ag.no_grad():
            outputs = self.predict(X)
        if is_violated(np.isnan(outputs)):
            sample = np.isnan(outputs).any(0).argmax()
            raise ValueError(f"sample {sample} has no class: it, or a weight, is NaN or infinite")
        return class_numbers(outputs)

    def cost(self, X: ArrayLike, Y: ArrayLike) -> Tensor:
        return self.forward(X, Y).cost

    def forward(self, X: ArrayLike, Y: ArrayLike) -> Pass:
        X, Y = self.prepared(X, Y)
        return self.forward_prepared(X, Y, self.penalty(X.shape[1]))

    def penalty(self, m: int) -> float | None:
        """λ/(2m), or None without L2."""
        return float(self.l2) / (2 * m) or None

    def forward_prepared(self, X: Array, Y: Array, penalty: float | None) -> Pass:
        """`forward` on what `prepared` gave. Mini-batches keep the whole set's `penalty`."""
        zs, activations = self._layers_on(X)
        y, m = _named(Y, "y"), X.shape[1]
        if self.loss == "mse":
            cost = ag.mse(activations[-1], y)
        elif self.loss == "bce":  # from the logits, which is exact however saturated the output
            cost = ag.bce_with_logits(zs[-1], y, "sum") / m
        else:
            cost = ag.cross_entropy(zs[-1], y, 0)
        if penalty is not None:
            first, *others = [(layer.W**2).sum() for layer in self.layers]
            cost = cost + penalty * sum(others, first)
        return Pass(zs, activations, cost.named("J"))

    def _layers_on(self, X: Array) -> tuple[list[Tensor], list[Tensor]]:
        zs, activations = [], [_named(X, "x")]
        for number, layer in enumerate(self.layers, 1):
            z, a = layer.forward(activations[-1])
            group = f"Layer {number}"
            zs.append(z.named(numbered("z", number), group))
            activations.append(a.named(numbered("a", number), group))
        return zs, activations[1:]

    def inputs(self, X: ArrayLike) -> Array:
        """Raw `X` as the first layer takes it: checked, scaled, and in the weights' precision."""
        return self._columns(X, "X", self.sizes[0], "inputs", self.scaling)

    def prepared(self, X: ArrayLike, Y: ArrayLike) -> tuple[Array, Array]:
        self.validate()
        X, Y = self.inputs(X), self._columns(Y, "Y", self.sizes[-1], "outputs", self.target_scaling)
        if X.shape[1] != Y.shape[1] or not X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} samples (columns) and Y has {Y.shape[1]}")
        if self.loss != "mse" and is_violated((Y < 0) | (Y > 1)):
            raise ValueError(f"{self.loss} needs targets between 0 and 1; use one-hot rows, or mse")
        if self.loss == "cross_entropy":
            totals = Y.sum(0)
            if is_violated(abs(totals - 1) > 1e-5):
                raise ValueError(
                    "cross_entropy needs each column of Y to sum to 1, as one-hot does"
                )
            Y = Y / totals  # shares such as 1/3, rounded to float32, are a little off
        return X, Y

    def _columns(
        self, array: Array, name: str, rows: int, role: str, scaling: Scaling | None
    ) -> Array:
        array = array if isinstance(array, Tensor) else real_array(array)
        if array.ndim != 2 or array.shape[0] != rows:
            advice = (
                f"use {name}.reshape({rows}, -1)" if array.ndim < 2 else "check the layer sizes"
            )
            if array.ndim == 2 and array.shape[1] == rows:
                advice = f"these samples seem to be rows, so pass {name}.T"
            elif name == "Y" and rows > 1 and array.ndim == 1 and len(array) != rows:
                advice = f"class numbers must be one-hot, as in np.eye({rows})[:, Y]"
            raise ValueError(
                f"{name} has shape {array.shape}, but the network has {rows} {role} and takes "
                f"samples as columns: {advice}"
            )
        array, dtype = scaling.apply(array) if scaling else array, self.layers[0].W.dtype
        return array if array.dtype == dtype else array.astype(dtype)

    def adapt_to(self, table: "Table", scaling: str = "range") -> "Network":
        """Fit the scaling to a table's rows, and keep its names. Returns the network."""
        self.scaling = self.target_scaling = None
        self.prepared(table.X, table.Y)
        self.scaling = Scaling.fit(table.X, scaling)
        if not table.classes and self.loss == "mse":
            self.target_scaling = Scaling.fit(table.Y, scaling)
        for field in NAMES:
            setattr(self, field, list(getattr(table, field)))
        return self

    def save(self, path: str | Path) -> None:
        """Write one `.npz` file. An existing file is replaced only by a complete one."""
        self.validate()
        for part in (self, *self.layers):
            if type(part) not in (Network, Dense):
                raise TypeError(
                    f"a saved network cannot hold the code of {type(part).__name__}, and would "
                    "load as another network: save the weights with np.savez"
                )
        parameters = self.parameters()
        arrays = {f"parameter{k}": p.data for k, p in enumerate(parameters)}
        arrays |= {name: np.array(getattr(self, name)) for name in SCALINGS if getattr(self, name)}
        numbers = {parameter: k for k, parameter in enumerate(parameters)}
        layers = [[numbers[layer.W], numbers[layer.b], layer.activation] for layer in self.layers]
        names = {field: list(map(str, getattr(self, field))) for field in NAMES}
        storage.write(
            path, {"layers": layers, "loss": self.loss, "l2": float(self.l2), **names}, arrays
        )


def load(path: str | Path) -> Network:
    """The network that `net.save(path)` wrote."""
    header, arrays = storage.read(path)
    try:
        tensors = {k: Tensor(v, requires_grad=True) for k, v in arrays.items() if k not in SCALINGS}
        layers = [
            Dense(tensors[f"parameter{W}"], tensors[f"parameter{b}"], f)
            for W, b, f in header["layers"]
        ]
        net = Network(layers, header["loss"], header["l2"])
        for name, size in zip(SCALINGS, (net.sizes[0], net.sizes[-1]), strict=True):
            setattr(
                net, name, Scaling(*arrays[name].reshape(2, size, 1)) if name in arrays else None
            )
        for field in NAMES:
            setattr(net, field, list(map(str, header[field])))
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is a damaged network file: {error!r}") from None
    return net


def mlp(
    sizes: Sequence[int], activation: str = "sigmoid", output: str | None = None, loss: str = "bce",
    l2: float = 0.0, init: str | None = None, seed: Seed = None, dtype: DTypeLike = np.float64,
) -> Network:  # fmt: skip
    """A network with random weights. `sizes` runs from the inputs to the outputs."""
    init = init or ("he" if activation == "relu" else "xavier")
    require_one_of(ACTIVATIONS, activation, "activation")
    require_one_of(WEIGHT_VARIANCE, init, "init")
    require_one_of(LAST_ACTIVATION, loss, "loss")
    require_one_of(("float32", "float64"), np.dtype(dtype).name, "dtype")
    if len(sizes) < 2 or not all(isinstance(n, int | np.integer) and n > 0 for n in sizes):
        raise ValueError(f"sizes must be two or more positive whole numbers, not {list(sizes)}")
    shapes = list(itertools.pairwise(map(int, sizes)))
    count = sum((inputs + 1) * outputs for inputs, outputs in shapes)
    # The weights, their gradients, and their next values.
    require_memory(
        min(count, 10**99) * 3 * np.dtype(dtype).itemsize, f"layers of sizes {list(sizes)}"
    )
    random, layers = np.random.default_rng(seed), []
    for number, (inputs, outputs) in enumerate(shapes, 1):
        W = random.normal(0, WEIGHT_VARIANCE[init](inputs, outputs) ** 0.5, (outputs, inputs))
        b = random.normal(size=(outputs, 1)) if init == "normal" else np.zeros((outputs, 1))
        kind = activation if number < len(shapes) else output or LAST_ACTIVATION[loss]
        layers.append(Dense(W.astype(dtype, copy=False), b.astype(dtype), kind))
    return Network(layers, loss, l2)


def class_numbers(outputs: np.ndarray) -> np.ndarray:
    return outputs.argmax(0) if len(outputs) > 1 else (outputs[0] > 0.5).astype(int)


def accuracy(net: Network, X: ArrayLike, Y: ArrayLike) -> float:
    """The share of samples whose most likely class is the one marked in `Y`."""
    with ag.no_grad():
        targets = net.prepared(X, Y)[1]
    if is_violated(np.isnan(targets)):
        raise ValueError("Y holds NaN, which marks no class")
    return float(np.mean(net.classify(X) == class_numbers(np.asarray(Y))))


def _named(array: Array, name: str) -> Tensor:
    return array if isinstance(array, Tensor) else Tensor(array, name=name)
