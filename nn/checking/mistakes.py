"""Mistakes in hand-written backprop. Each replaces one step of the closed form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..closed_form import ACTIVATE
from .notation import LEFT_SIDES, for_layer, template
from .replay import SLOPE, Layer

Where = Callable[[Layer], bool]


class Slip(NamedTuple):
    name: str
    step: str
    wrong: Callable[..., np.ndarray]  # from the layer and the step's right value to the wrong one
    formula: str  # a template, in which {right} stands for the right formula
    where: Where = lambda layer: True
    remark: str = ""
    needs_rate: bool = False  # `wrong` also takes a learning rate, which has to be fitted


@dataclass(frozen=True)
class Mistake:
    """A slip in one layer (counted from 1), or in all that it can occur in (`layer` is None)."""

    slip: Slip
    layer: int | None
    rate: float = 1.0

    @property
    def name(self) -> str:
        return self.slip.name

    def __repr__(self) -> str:
        return f"{self.name} in {f'layer {self.layer}' if self.layer else 'all layers'}"

    def rank(self) -> int:
        return SLIPS.index(self.slip)

    def is_in(self, layer: Layer) -> bool:
        return self.layer in (None, layer.number) and self.slip.where(layer)

    def formulas(self, layers: list[Layer]) -> str:
        slip, layer = self.slip, next(layer for layer in layers if self.is_in(layer))
        left, right = LEFT_SIDES[slip.step], template(slip.step, layer)
        wrong = slip.formula.replace("{right}", right)
        remark = f"η ≈ {self.rate:.3g}" if slip.needs_rate else slip.remark
        lines = f"\n  yours: {left} = {wrong}\n  right: {left} = {right}"
        return f"{self!r}{f' ({remark})' if remark else ''}{for_layer(lines, self.layer)}"


def _hidden(*activations: str) -> Where:
    return lambda layer: not layer.is_last and layer.activation in activations


def _sloped(*activations: str) -> Where:
    return lambda layer: (
        layer.activation in activations and (not layer.is_last or layer.loss == "mse")
    )


def _output(*losses: str) -> Where:
    return lambda layer: layer.is_last and (not losses or layer.loss in losses)


def _is_not_first(layer: Layer) -> bool:
    return layer.number > 1


def _square(layer: Layer) -> bool:
    return layer.W.shape[0] == layer.W.shape[1]


def _slope_at(activation: str, value: np.ndarray) -> np.ndarray:
    return SLOPE[activation](ACTIVATE[activation](value))


def _bias_slip(name: str, axis: int | None, shape: int | tuple[int, ...], formula: str) -> Slip:
    return Slip(name, "db", lambda layer, _: layer.used_delta.sum(axis).reshape(shape), formula)


def _last_only(delta: np.ndarray) -> np.ndarray:
    return delta * (np.arange(delta.shape[1]) == delta.shape[1] - 1)


_NOT_SIGMOID = _sloped("tanh", "relu", "linear")
_IN_A_LOOP = "= for += in a loop over samples"

# Two slips in one step are applied in this order, so those that rebuild a value come first.
# fmt: off
SLIPS = [
    # The activation's slope
    Slip("missing_slope", "slope", lambda layer, _: np.ones(()), "1", _hidden("sigmoid", "tanh",
         "relu")),
    Slip("activation_twice", "slope", lambda layer, _: _slope_at(layer.activation, layer.A),
         "σ′(a{0})", _sloped("sigmoid", "tanh")),
    Slip("slope_formula_on_z", "slope", lambda layer, _: layer.Z * (1 - layer.Z),
         "z{0}(1−z{0})", _sloped("sigmoid")),
    Slip("slope_formula_on_z", "slope", lambda layer, _: 1 - layer.Z**2,
         "1−z{0}²", _sloped("tanh")),
    Slip("slope_is_activation", "slope", lambda layer, _: layer.A,
         "a{0}", _sloped("sigmoid", "tanh", "relu")),
    Slip("wrong_activation_slope", "slope", lambda layer, _: SLOPE["sigmoid"](layer.A),
         "a{0}(1−a{0})", _NOT_SIGMOID),
    Slip("wrong_activation_slope", "slope", lambda layer, _: _slope_at("sigmoid", layer.Z),
         "sigmoid′(z{0})", _NOT_SIGMOID),
    Slip("wrong_activation_slope", "slope", lambda layer, _: SLOPE["tanh"](layer.A),
         "1−a{0}²", _sloped("sigmoid")),
    Slip("wrong_activation_slope", "slope", lambda layer, _: _slope_at("tanh", layer.Z),
         "tanh′(z{0})", _sloped("sigmoid")),
    Slip("relu_mask_always_true", "slope", lambda layer, _: np.ones(()),
         "[a{0} ≥ 0]", _sloped("relu")),
    Slip("relu_mask_on_gradient", "delta", lambda layer, _: np.maximum(layer.error, 0),
         "∂J/∂a{0} ⊙ [∂J/∂a{0} > 0]", _sloped("relu")),
    Slip("slope_sign", "slope", lambda layer, right: -right, "a{0}(a{0}−1)", _sloped("sigmoid")),
    Slip("slope_sign", "slope", lambda layer, right: -right, "a{0}²−1", _sloped("tanh")),

    # The chain rule
    Slip("missing_output_slope", "delta", lambda layer, _: layer.error, "∂J/∂a{0}", _output()),
    Slip("softmax_diagonal", "delta", lambda layer, _: layer.error * layer.slope,
         "∂J/∂a{0} ⊙ a{0}(1−a{0})", lambda layer: layer.activation == "softmax"),
    Slip("extra_output_slope", "delta", lambda layer, right: right * layer.slope,
         "{right} ⊙ a{0}(1−a{0})", _output("bce", "cross_entropy")),
    Slip("slope_sign", "delta", lambda layer, right: -right,
         "∂J/∂a{0} ⊙ a{0}(a{0}−1)", _output("bce")),
    Slip("error_passed_down", "passed_down", lambda layer, _: layer.W.T @ layer.error,
         "W{0}ᵀ ∂J/∂a{0}", _is_not_first),
    Slip("error_passed_down", "passed_down", lambda layer, _: layer.W.T @ layer.error,
         "W{0}ᵀ ∂J/∂a{0}", lambda layer: _is_not_first(layer) and not layer.is_last),

    # Operands
    Slip("missing_transpose", "passed_down", lambda layer, _: layer.W @ layer.delta,
         "W{0}δ{0}", lambda layer: _is_not_first(layer) and _square(layer)),
    Slip("gradient_for_weights", "passed_down", lambda layer, _: layer.dW.T @ layer.delta,
         "(∂J/∂W{0})ᵀδ{0}", _is_not_first),
    Slip("gradient_for_weights", "passed_down", lambda layer, _: layer.data_term.T @ layer.delta,
         "(δ{0}{below}ᵀ)ᵀδ{0}", _is_not_first),
    Slip("weights_updated_early", "passed_down",
         lambda layer, right, rate: right - rate * layer.dW.T @ layer.delta,
         "(W{0} − η ∂J/∂W{0})ᵀδ{0}", _is_not_first, needs_rate=True),
    Slip("weight_gradient_uses_z", "data_term", lambda layer, _: layer.used_delta @ layer.Z_in.T,
         "δ{0}z{1}ᵀ", _is_not_first),
    Slip("last_sample_only", "used_delta", lambda layer, right: _last_only(right),
         "δ{0} of the last sample", remark=_IN_A_LOOP),
    Slip("last_sample_only",
         "data_term", lambda layer, _: _last_only(layer.used_delta) @ layer.A_in.T,
         "δ{0}{below}ᵀ of the last sample", remark=_IN_A_LOOP),
    Slip("last_sample_only", "db", lambda layer, _: layer.used_delta[:, -1:],
         "δ{0} of the last sample", remark=_IN_A_LOOP),
    Slip("weight_gradient_transposed", "data_term", lambda layer, right: right.T,
         "{below}δ{0}ᵀ", _square),
    Slip("weight_gradient_transposed", "dW", lambda layer, right: right.T, "({right})ᵀ"),

    # The bias
    Slip("bias_not_summed", "db", lambda layer, _: layer.used_delta,
         "δ{0}", remark="the update then gives every sample a bias of its own"),
    *[_bias_slip("bias_wrong_axis", 0, shape, "Σ δ{0} over units")
      for shape in (-1, (1, -1), (-1, 1))],
    *[_bias_slip("bias_summed_over_all", None, shape, "Σ δ{0} over samples and units")
      for shape in ((), 1, (1, 1))],
    Slip("bias_summed_over_all", "db", lambda layer, right: np.full_like(layer.b, right.sum()),
         "Σ δ{0} over samples and units"),
    Slip("l2_on_bias", "db", lambda layer, right: right + layer.l2 / layer.m * layer.b,
         "{right} + (λ/m)b{0}"),
    Slip("bias_mean_twice", "db", lambda layer, right: right / layer.m, "({right})/m"),
    Slip("bias_missing_batch_mean", "db", lambda layer, right: right * layer.m, "m {right}"),
    Slip("bias_flat", "db", lambda layer, right: right.ravel(),
         "{right}, without keepdims", remark="shape (out,) broadcasts wrongly in the update"),

    # L2
    Slip("l2_missing", "penalty", lambda layer, right: 0 * right, "0"),
    Slip("l2_doubled", "penalty", lambda layer, right: 2 * right, "(2λ/m)W{0}"),
    Slip("l2_sign", "penalty", lambda layer, right: -right, "−(λ/m)W{0}"),
    Slip("l2_missing_batch_mean", "penalty", lambda layer, right: layer.m * right, "λW{0}"),

    # Constant factors
    Slip("missing_batch_mean", "used_delta", lambda layer, right: right * layer.m,
         "m δ{0}", remark="right for a cost that sums over samples"),
    Slip("missing_batch_mean", "data_term", lambda layer, right: right * layer.m, "m {right}"),
    Slip("repeated_batch_mean", "passed_down", lambda layer, right: right / layer.m,
         "{right}/m", _is_not_first),
    Slip("repeated_batch_mean", "used_delta", lambda layer, right: right / layer.m, "δ{0}/m"),
    Slip("repeated_batch_mean", "data_term", lambda layer, right: right / layer.m, "{right}/m"),
    Slip("mse_missing_two", "delta", lambda layer, right: right / 2,
         "½ · {right}", _output("mse"), "right for a cost of ½·MSE"),
    Slip("mse_missing_output_mean", "delta", lambda layer, right: right * len(layer.Y),
         "n · {right}", _output("mse"), "n is the number of outputs"),
    Slip("error_sign", "delta", lambda layer, right: -right,
         "−{right}", _output(), "y − a for a − y; right if the update adds the gradient"),
]
# fmt: on
