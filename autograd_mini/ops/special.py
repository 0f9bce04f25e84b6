"""SciPy's ufuncs. They are known by name: whoever calls one has imported SciPy already."""

import importlib
import math

import numpy as np

from ..arrays.operators import OPS, Function
from ..core.op import Array, Rule
from ..core.tensor import Primitive
from .basic import sigmoid
from .declare import op
from .elementwise import safe_base

ERF_SLOPE, NORMAL_PEAK = 2 / math.sqrt(math.pi), 1 / math.sqrt(2 * math.pi)


def _scipy(name: str) -> Function:
    def call(*args: Array) -> Array:
        return getattr(importlib.import_module("scipy.special"), name)(*args)

    call.__name__ = name
    return call


def _special(name: str, *rules: Rule) -> Primitive:
    OPS[name] = declared = op(_scipy(name), *rules, is_elementwise=True)
    return declared


def _inverse_mills_ratio(x: Array) -> Array:
    """The normal density over its integral, also far out, where both are 0."""
    return 2 * NORMAL_PEAK / _scipy("erfcx")(x * -math.sqrt(0.5))


# Hurwitz's zeta function gives all derivatives of digamma, which SciPy's ufunc calls psi.
zeta: Primitive = op(
    _scipy("zeta"), None, lambda g, out, n, x: -g * n * zeta(n + 1, x), is_elementwise=True
)
digamma = _special("psi", lambda g, out, x: g * zeta(2.0, x))
inverse_mills_ratio = op(
    _inverse_mills_ratio, lambda g, out, x: -g * out * (x + out), is_elementwise=True
)

OPS["expit"] = sigmoid
_special("logit", lambda g, out, x: g / (x * (1 - x)))
_special("gammaln", lambda g, out, x: g * digamma(x))
_special("erf", lambda g, out, x: g * ERF_SLOPE * np.exp(-(x**2)))
_special("erfc", lambda g, out, x: -g * ERF_SLOPE * np.exp(-(x**2)))
_special("ndtr", lambda g, out, x: g * NORMAL_PEAK * np.exp(-(x**2) / 2))
_special("log_ndtr", lambda g, out, x: g * inverse_mills_ratio(x))
_special("xlogy", lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * x / safe_base(y, x))
