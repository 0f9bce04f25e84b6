"""NumPy's ufuncs on vectors. The C library has exp, log and sin only one number at a time."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from .ir import Vector

LOG_2 = Fraction("0.6931471805599453094172321214581765680755001343602552541206800094933936")
HALF_PI = Fraction("1.5707963267948966192313216916397514420985846996875529104874722961539082")
FLOAT_TYPES: dict[str, type[np.floating]] = {"double": np.float64, "float": np.float32}
INTEGER_KINDS = {"double": "i64", "float": "i32"}


def _by_precision(x: Vector, for_double: int, for_float: int) -> int:
    return for_double if x.kind == "double" else for_float


def _polynomial(x: Vector, coefficients: list[float]) -> Vector:
    """Estrin's scheme, whose chain of dependent steps is shorter than Horner's."""
    terms = [x.like(c) for c in coefficients]
    while len(terms) > 1:
        pairs = [terms[k : k + 2] for k in range(0, len(terms), 2)]
        terms = [p[1].intrinsic("fmuladd", x, p[0]) if p[1:] else p[0] for p in pairs]
        x = x * x
    return terms[0]


def _economized(series: list[float], count: int, reach: float) -> list[float]:
    """`count` coefficients that do nearly as well as the whole series, from -reach to reach.

    Chebyshev's polynomials are tiny there, so a multiple of one can cancel the highest term.
    """
    series, shrinking = list(series), -(reach**2) / 4
    for n in range(len(series) - 1, count - 1, -1):
        for k in range(1, n // 2 + 1):
            series[n - 2 * k] -= series[n] * n / (n - k) * math.comb(n - k, k) * shrinking**k
    return series[:count]


def _in_squares(square: Vector, series: list[float], count: int, reach: float) -> Vector:
    """A series in r², economized to `count` terms."""
    in_r = [c for coefficient in series for c in (coefficient, 0)]
    return _polynomial(square, _economized(in_r, 2 * count, reach)[::2])


def _reduced(x: Vector, period: Fraction, parts: int) -> tuple[Vector, Vector]:
    """The integer n and the small r in x = n·period + r."""
    magic = x.like(1.5 * 2.0 ** np.finfo(FLOAT_TYPES[x.kind]).nmant)  # adding it rounds to integers
    shifted = x.intrinsic("fmuladd", float(1 / period), magic)
    rounded = shifted - magic
    for _ in range(parts):  # the period has more digits than one float holds
        part = float(FLOAT_TYPES[x.kind](period))
        x, period = rounded.intrinsic("fma", -part, x), period - Fraction(part)
    return _bits(shifted) - _bits(magic), x


def _bits(x: Vector) -> Vector:
    return x.converted("bitcast", INTEGER_KINDS[x.kind])


def _two_to(n: Vector, kind: str) -> Vector:
    info = np.finfo(FLOAT_TYPES[kind])
    return ((n + (info.maxexp - 1)) << info.nmant).converted("bitcast", kind)


def _clamped(x: Vector, limit: float) -> Vector:
    """A NaN fails both comparisons, and so passes through."""
    x = (x < -limit).select(-limit, x)
    return (x > limit).select(limit, x)


def _small_expm1(r: Vector) -> Vector:
    series = _economized(
        [1 / math.factorial(k) for k in range(2, 18)], _by_precision(r, 10, 5), 0.35
    )
    return (r * r).intrinsic("fmuladd", _polynomial(r, series), r)


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """n and p in exp(x) = 2ⁿ(1 + p)."""
    n, r = _reduced(x, LOG_2, 2)
    return n, _small_expm1(r)


def _scaled(n: Vector, p: Vector) -> Vector:
    """2ⁿ(1 + p). Two factors reach overflow and the subnormal numbers correctly."""
    half = _two_to(n >> 1, p.kind)
    return p.intrinsic("fmuladd", half, half) * _two_to(n - (n >> 1), p.kind)


def exp(x: Vector) -> Vector:
    return _scaled(*_exp_parts(_clamped(x, _by_precision(x, 750, 105))))


def exp2(x: Vector) -> Vector:
    n, r = _reduced(_clamped(x, _by_precision(x, 1080, 152)), Fraction(1), 1)
    return _scaled(n, _small_expm1(r * float(LOG_2)))


def expm1(x: Vector) -> Vector:
    n, p = _exp_parts(_clamped(x, _by_precision(x, 750, 105)))
    low, high = _two_to(n >> 1, x.kind), _two_to(n - (n >> 1), x.kind)
    return (x.intrinsic("fabs") < 30).select(
        p.intrinsic("fmuladd", low * high, low * high - 1), (p + 1) * low * high - 1
    )


def tanh(x: Vector) -> Vector:
    size = x.intrinsic("fabs")
    n, p = _exp_parts((size > 22).select(22, size) * 2)
    scale = _two_to(n, x.kind)
    exp_minus_1 = p.intrinsic("fmuladd", scale, scale - 1)
    return (exp_minus_1 / (exp_minus_1 + 2)).intrinsic("copysign", x)


def log(x: Vector) -> Vector:
    info = np.finfo(FLOAT_TYPES[x.kind])
    is_subnormal = x < float(info.tiny)
    bits = _bits(is_subnormal.select(x * 2.0**60, x))
    n = (bits - _bits(x.like(math.sqrt(0.5)))) >> info.nmant
    f = (bits - (n << info.nmant)).converted("bitcast", x.kind) - 1  # x = 2ⁿ(1 + f), f near 0
    n = is_subnormal.select(n - 60, n).cast("i32").cast(x.kind)
    s = f / (f + 2)  # log(1 + f) = 2·artanh(s), and 2s = f - s·f
    series = _in_squares(s * s, [2 / k for k in range(3, 31, 2)], _by_precision(x, 7, 3), 0.172)
    result = n.intrinsic("fmuladd", float(LOG_2), f - s * (f - s * s * series))
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log1p(x: Vector) -> Vector:
    u = x + 1
    lost = ((u > 0) & (u < math.inf)).select((x - (u - 1)) / u, 0)  # in rounding 1 + x
    return log(u) + lost


def _sine(x: Vector, quarter_turns: int) -> Vector:
    n, r = _reduced(x, HALF_PI, 3)
    n, square = n + quarter_turns, r * r
    terms = [(-1) ** (k // 2) / math.factorial(k) for k in range(24)]
    odd = _in_squares(square, terms[3::2], _by_precision(x, 6, 3), 0.79)
    even = _in_squares(square, terms[2::2], _by_precision(x, 7, 4), 0.79)
    sine, cosine = (r * square).intrinsic("fmuladd", odd, r), square.intrinsic("fmuladd", even, 1)
    result = (n & 1).equals(0).select(sine, cosine)
    return (n & 2).equals(0).select(result, -result)


def sin(x: Vector) -> Vector:
    return _sine(x, 0)


def cos(x: Vector) -> Vector:
    return _sine(x, 1)


def _long_form(function: Callable[[Vector], Vector]) -> Callable[[Vector], Vector]:
    def form(x: Vector) -> Vector:
        if function in (sin, cos):  # only NumPy reduces huge angles exactly
            x.code.fail_if(x.intrinsic("fabs") > _by_precision(x, 10**12, 10**5))
        return x.code.shared(function, x) if x.code.is_long else function(x)

    return form


def logaddexp(a: Vector, b: Vector) -> Vector:
    gap = a.equals(b).select(0, (a - b).intrinsic("fabs"))  # also where both are infinite
    return (a > b).select(a, b) + LONG_FORMS["log1p"](LONG_FORMS["exp"](-gap))


def hypot(a: Vector, b: Vector) -> Vector:
    a, b = a.intrinsic("fabs"), b.intrinsic("fabs")
    size, far = a + b, 2.0 ** _by_precision(a, 500, 50)
    step = 2.0 ** _by_precision(a, 600, 90)  # scaling by it keeps the squares within range
    scale = (size > far).select(1 / step, (size < 1 / far).select(step, a.like(1)))
    result = ((a * scale) * (a * scale) + (b * scale) * (b * scale)).intrinsic("sqrt") / scale
    return (a.equals(math.inf) | b.equals(math.inf)).select(math.inf, result)


def floor_divide(a: Vector, b: Vector) -> Vector:
    is_special = b.equals(0) | (b.equals(-1) & a.equals(-a) & a.differs(0))  # NumPy warns of these
    a.code.fail_if(is_special)
    quotient = a / is_special.select(1, b)
    return ((quotient * b).differs(a) & ((a ^ b) < 0)).select(quotient - 1, quotient)


def offset(position: Vector, length: Vector, stride: Vector) -> Vector:
    """Where an index leads along one axis. One out of range fails the run, and leads to entry 0."""
    position = (position < 0).select(position + length, position)
    is_outside = (position < 0) | (position >= length)
    position.code.fail_if(is_outside)
    return is_outside.select(0, position * stride)


LONG_FORMS = {f.__name__: _long_form(f) for f in (exp, exp2, expm1, tanh, log, log1p, sin, cos)}
ROUNDING = ("floor", "ceil", "trunc", "rint")  # calls of the C library on the oldest processors
ON_ANYTHING: dict[str, Callable[..., Vector]] = {
    "copy": lambda x: x,
    "where": Vector.select,
    "equal": Vector.equals,
    "not_equal": Vector.differs,
    "logical_and": lambda a, b: a.cast("i1") & b.cast("i1"),
    "logical_or": lambda a, b: a.cast("i1") | b.cast("i1"),
    "logical_not": lambda x: x.equals(0),
}
ON_BITS: dict[str, Callable[..., Vector]] = {
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
    "invert": lambda x: x ^ -1,
}  # fmt: skip
ON_NUMBERS: dict[str, Callable[..., Vector]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "less": operator.lt, "less_equal": operator.le,
    "greater": operator.gt, "greater_equal": operator.ge,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "maximum": lambda a, b: a.differs(a).select(a, (a > b).select(a, b)),
    "minimum": lambda a, b: a.differs(a).select(a, (a < b).select(a, b)),
    "sign": lambda x: (x > 0).select(1, (x < 0).select(-1, x + 0)),
}  # fmt: skip
ON_FLOATS: dict[str, Callable[..., Vector]] = {
    "divide": operator.truediv,
    "reciprocal": lambda x: 1 / x,
    "absolute": lambda x: x.intrinsic("fabs"),
    "copysign": lambda x, sign: x.intrinsic("copysign", sign),
    **{name: operator.methodcaller("intrinsic", name) for name in ("sqrt", *ROUNDING)},
    "isnan": lambda x: x.differs(x),
    "isfinite": lambda x: x.intrinsic("fabs") < math.inf,
    "logaddexp": logaddexp,
    "hypot": hypot,
    **LONG_FORMS,
}  # fmt: skip
ON_INTEGERS: dict[str, Callable[..., Vector]] = {
    "floor_divide": floor_divide,
    "remainder": lambda a, b: a - floor_divide(a, b) * b,
    "offset": offset,
}
FORMS = ON_ANYTHING | ON_BITS | ON_NUMBERS | ON_FLOATS | ON_INTEGERS
BY_KIND = {"f": ON_NUMBERS | ON_FLOATS, "i": ON_NUMBERS | ON_BITS | ON_INTEGERS, "b": ON_BITS}


def has_form(name: str, dtype: np.dtype) -> bool:
    return name in ON_ANYTHING or name in BY_KIND[dtype.kind]
