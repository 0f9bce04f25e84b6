"""The closed form's formulas as text. In a template, {0} is this layer and {1} the one below."""

from ..layers import numbered
from .replay import Layer

SLOPES = {
    "sigmoid": "a{0}(1−a{0})",
    "tanh": "(1−a{0}²)",
    "relu": "[z{0} > 0]",
    "linear": "1",
    "softmax": "a{0}(1−a{0})",
}


def template(step: str, layer: Layer) -> str:
    """The right-hand side of one step of the backward pass. {2} is the layer above."""
    if step == "delta" and layer.is_last and layer.loss != "mse":
        return "(a{0} − y)/m"
    if step == "delta":
        error = "2(a{0} − y)/(nm)" if layer.is_last else "W{2}ᵀδ{2}"
        if layer.activation == "softmax":
            return "softmax′(z{0})ᵀ " + error
        return error if layer.activation == "linear" else f"{error} ⊙ {SLOPES[layer.activation]}"
    return {
        "slope": SLOPES[layer.activation],
        "used_delta": "δ{0}",
        "data_term": "δ{0}{below}ᵀ",
        "penalty": "(λ/m)W{0}",
        "dW": "δ{0}{below}ᵀ" + " + (λ/m)W{0}" * (layer.l2 > 0),
        "db": "Σ δ{0} over samples",
        "passed_down": "W{0}ᵀδ{0}",
    }[step]


LEFT_SIDES = {
    "slope": "σ′(z{0})",
    "delta": "δ{0}",
    "used_delta": "δ{0} in ∂J/∂W{0} and ∂J/∂b{0}",
    "data_term": "the data term of ∂J/∂W{0}",
    "penalty": "the L2 term of ∂J/∂W{0}",
    "dW": "∂J/∂W{0}",
    "db": "∂J/∂b{0}",
    "passed_down": "∂J/∂a{1}",
}


def for_layer(text: str, number: int | None) -> str:
    """A template for one layer, or for any layer l."""
    if number is None:
        return text.format("ₗ", "ₗ₋₁", "ₗ₊₁", below="aₗ₋₁")
    own, lower, upper = (numbered("", number + shift) for shift in (0, -1, 1))
    return text.format(own, lower, upper, below=f"a{lower}" if number > 1 else "x")
