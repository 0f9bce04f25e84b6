"""Ops that work entry by entry."""

import math
import operator

import numpy as np

from ..arrays.dispatch import unwrap
from ..core.op import Array, Rule
from ..core.tensor import Primitive
from .basic import sigmoid
from .declare import implements, op, operand, refuse, ufunc

LOG_2, LOG_10 = math.log(2), math.log(10)
SINC_SLOPE_TERMS = [(-1) ** k * 2 * k / math.factorial(2 * k + 1) for k in range(10, 0, -1)]
SUM: dict[str, Array] = {"is_linear": True, "is_sum": True}


def floating(x: Array) -> Array:
    """An operand, with integers and booleans as float64."""
    x = operand(x)
    return x.astype(float) if x.dtype.kind in "biu" else x


def _nonzero(x: Array) -> Array:
    """x with 1 for 0: a safe divisor where the numerator vanishes too."""
    return x + (x == 0)


def _ratio(a: Array, b: Array) -> Array:
    """a / b with 0 / 0 = 0, the slope that a norm is given at the origin."""
    return a / _nonzero(b)


def _safe_base(x: Array, y: Array) -> Array:
    """x with 1 where x and y are both 0, since the slope of x**0 is 0 there too."""
    return x + ((x == 0) & (y == 0))


def _split_on_ties(g: Array, a: Array, b: Array) -> Array:
    ties = a == b
    return g if type(ties) is np.ndarray and not ties.any() else np.where(ties, g / 2, g)


def _no_slope(g: Array, *others: Array) -> Array:
    return g * 0


def _gap(a: Array, b: Array) -> Array:
    """a - b, but 0 and not NaN for equal infinities, so that logaddexp(-inf, -inf) has a slope."""
    is_equal = a == b
    return np.where(is_equal, 0, a) - np.where(is_equal, 0, b)


def _elementwise(forward: Rule, *rules: Rule) -> Primitive:
    return op(forward, *rules, is_elementwise=True)


nonzero = _elementwise(_nonzero, lambda g, out, x: g)
ratio = _elementwise(_ratio, lambda g, out, a, b: g / b, lambda g, out, a, b: -g * out / b)
safe_base = _elementwise(_safe_base, lambda g, out, x, y: g, _no_slope)
gap = _elementwise(_gap, lambda g, out, a, b: g, lambda g, out, a, b: -g)
split_on_ties: Primitive = _elementwise(
    _split_on_ties, lambda g, out, _, a, b: split_on_ties(g, a, b), _no_slope, _no_slope
)


def _power_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    if isinstance(y, (int, float)):
        lower = x if y == 2 else x ** (y - 1 if y else 0)
        # After a sum, `g` is one number stretched. A trace folds `g * y`, but NumPy is slow at it.
        return g * (y * lower) if type(x) is np.ndarray else g * y * lower
    return g * y * safe_base(x, y) ** (y - 1.0)


def _choice(function: np.ufunc, is_chosen: Rule) -> None:
    """For maximum and its kin: the chosen argument takes the gradient, and a tie shares it."""
    ufunc(
        function,
        lambda g, out, a, b: split_on_ties(g, a, b) * is_chosen(a, b, out),
        lambda g, out, a, b: split_on_ties(g, a, b) * is_chosen(b, a, out),
        is_choice=True,
    )


# The operators are many times quicker than the ufuncs on NumPy's scalars.
ufunc(np.add, lambda g, out, a, b: g, lambda g, out, a, b: g, forward=operator.add, **SUM)
ufunc(np.subtract, lambda g, out, a, b: g, lambda g, out, a, b: -g, forward=operator.sub, **SUM)
ufunc(
    np.multiply,
    lambda g, out, a, b: g * b,
    lambda g, out, a, b: g * a,
    forward=operator.mul,
    is_product=True,
)
ufunc(
    np.divide,
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: -g * out / b,
    forward=operator.truediv,
)
ufunc(np.negative, lambda g, out, x: -g, forward=operator.neg, is_linear=True)
ufunc(np.positive, lambda g, out, x: g, is_linear=True)
ufunc(np.conjugate, lambda g, out, x: g)
ufunc(np.reciprocal, lambda g, out, x: -g * out**2)
ufunc(np.remainder, lambda g, out, a, b: g, lambda g, out, a, b: -g * (a // b))
ufunc(np.fmod, lambda g, out, a, b: g, lambda g, out, a, b: -g * np.rint((a - out) / b))

for _power, _forward in ((np.power, operator.pow), (np.float_power, None)):
    ufunc(_power, _power_base, lambda g, out, x, y: g * out * np.log(nonzero(x)), forward=_forward)
ufunc(np.square, lambda g, out, x: g * (x + x), forward=lambda x: x * x)
ufunc(np.sqrt, lambda g, out, x: g / (2 * out))
ufunc(np.cbrt, lambda g, out, x: g / (3 * out**2))
ufunc(np.hypot, lambda g, out, a, b: g * ratio(a, out), lambda g, out, a, b: g * ratio(b, out))

exp = ufunc(np.exp, lambda g, out, x: g * out)
ufunc(np.exp2, lambda g, out, x: g * out * LOG_2)
ufunc(np.expm1, lambda g, out, x: g * np.exp(x))
ufunc(np.log2, lambda g, out, x: g / (x * LOG_2))
ufunc(np.log10, lambda g, out, x: g / (x * LOG_10))
ufunc(np.log1p, lambda g, out, x: g / (1 + x))

ufunc(np.sin, lambda g, out, x: g * np.cos(x))
ufunc(np.cos, lambda g, out, x: -g * np.sin(x))
ufunc(np.tan, lambda g, out, x: g * (1 + out**2))
ufunc(np.arcsin, lambda g, out, x: g / np.sqrt((1 - x) * (1 + x)))
ufunc(np.arccos, lambda g, out, x: -g / np.sqrt((1 - x) * (1 + x)))
ufunc(np.arctan, lambda g, out, x: g / (1 + x**2))
ufunc(
    np.arctan2,
    lambda g, out, y, x: g * (x / (r := np.hypot(x, y))) / r,
    lambda g, out, y, x: -g * (y / (r := np.hypot(x, y))) / r,
)
ufunc(np.sinh, lambda g, out, x: g * np.cosh(x))
ufunc(np.cosh, lambda g, out, x: g * np.sinh(x))
tanh = ufunc(np.tanh, lambda g, out, x: g * (1.0 - out**2))
ufunc(np.arcsinh, lambda g, out, x: g / np.hypot(x, 1))
ufunc(np.arccosh, lambda g, out, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
ufunc(np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)))
for _to_radians, _to_degrees in ((np.deg2rad, np.rad2deg), (np.radians, np.degrees)):
    ufunc(_to_radians, lambda g, out, x: g * (math.pi / 180))
    ufunc(_to_degrees, lambda g, out, x: g * (180 / math.pi))

ufunc(np.absolute, lambda g, out, x: g * np.sign(x))
ufunc(np.fabs, lambda g, out, x: g * np.sign(x))
ufunc(np.copysign, lambda g, out, a, b: g * np.sign(a) * np.sign(out), _no_slope)
_choice(np.maximum, lambda x, other, out: x >= other)
_choice(np.minimum, lambda x, other, out: x <= other)
_choice(np.fmax, lambda x, other, out: x == out)
_choice(np.fmin, lambda x, other, out: x == out)

_where = op(
    np.where,
    None,
    lambda g, out, condition, a, b: np.where(condition, g, 0),
    lambda g, out, condition, a, b: np.where(condition, 0, g),
    equals=np.where,
    is_elementwise=True,
    is_linear=True,
    is_choice=True,
)


@implements(np.where)
def where(condition: Array, *branches: Array) -> Array:
    return _where(unwrap(condition), *branches) if branches else np.nonzero(condition)


@implements(np.clip)
def clip(
    a: Array, a_min: Array = None, a_max: Array = None, out: None = None, **bounds: Array
) -> Array:
    low, high = bounds.pop("min", a_min), bounds.pop("max", a_max)
    refuse("clip", out=out, **bounds)
    a = operand(a) if low is None else np.maximum(a, low)
    return a.copy("K") if high is None else np.minimum(a, high)


for _log_add_exp, _scale in ((np.logaddexp, 1.0), (np.logaddexp2, LOG_2)):
    ufunc(
        _log_add_exp,
        lambda g, out, a, b, scale=_scale: g * sigmoid(gap(a, b) * scale),
        lambda g, out, a, b, scale=_scale: g * sigmoid(gap(b, a) * scale),
    )


def _sinc(x: Array) -> Array:
    angle = math.pi * np.where(x == 0, 1e-20, x)
    return np.sin(angle) / angle


def _sinc_rule(g: Array, out: Array, x: Array) -> Array:
    """Near 0 the two terms of the slope cancel, so its Taylor series takes over."""
    is_near = abs(x) < 0.25
    angle, far = math.pi * np.where(is_near, x, 0), np.where(is_near, 1, x)
    series = math.pi * angle * np.polyval(np.array(SINC_SLOPE_TERMS, x.dtype), angle**2)
    return g * np.where(is_near, series, (np.cos(math.pi * far) - out) / far)


sinc = _elementwise(_sinc, _sinc_rule)
implements(np.sinc)(lambda x: sinc(x))
implements(np.real_if_close)(lambda a, tol=100: a)


@implements(np.nan_to_num)
def nan_to_num(
    x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Array:
    if x.dtype.kind != "f":
        return x.copy()[()] if copy else x
    largest, result = np.finfo(x.dtype).max, x
    for is_replaced, filler in (
        (np.isnan(x), nan),
        (x == np.inf, largest if posinf is None else posinf),
        (x == -np.inf, -largest if neginf is None else neginf),
    ):
        result = np.where(is_replaced, operand(filler).astype(x.dtype), result)
    if copy or not x.ndim:
        return result[()]
    x[...] = result
    return x
