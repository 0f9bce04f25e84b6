"""Spells a number that an edit needs, such as 0.004, in the user's names, such as `lam / m`."""

import itertools
import math
from collections.abc import Iterator


def spelled(number: float, names: dict[str, float], tolerance: float) -> str | None:
    """A text for `number * _`, the simplest first. A literal must be short, or it is a mere fit."""
    sign, size = "-" if number < 0 else "", abs(number)
    for over, under, value in _fractions({k: v for k, v in names.items() if v > 0 and v != 1}):
        if math.isclose(size, value, rel_tol=tolerance):
            return sign + " * ".join([*over, "_"]) + "".join(f" / {name}" for name in under)
    for name, value in names.items():  # as the scale of attention is
        if value > 0 and math.isclose(size, value**-0.5, rel_tol=tolerance):
            return f"{sign}_ / {name} ** 0.5"
    if math.isclose(size, short := float(f"{size:.2g}"), rel_tol=tolerance):
        return f"{sign}{short:g} * _"
    if size and math.isclose(1 / size, whole := round(1 / size), rel_tol=tolerance) and whole < 1e4:
        return f"{sign}_ / {whole}"
    return None


def _fractions(names: dict[str, float]) -> Iterator[tuple[list[str], list[str], float]]:
    """Products of up to two names and a 2, each above or below the line."""
    for count, has_two in itertools.product(range(3), (False, True)):
        for chosen in itertools.combinations(names.items(), count):
            parts = [("2", 2.0)] * has_two + list(chosen)
            for powers in itertools.product((1, -1), repeat=len(parts)):
                pairs = list(zip(parts, powers, strict=True))
                over, under = ([name for (name, _), k in pairs if k == side] for side in (1, -1))
                yield over, under, math.prod(value**k for (_, value), k in pairs)
