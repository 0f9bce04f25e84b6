"""The second walk, for when a gradient came out NaN.

`where(x > 0, sqrt(x), x)` sends a zero into `sqrt` at negative x, and zero times NaN is NaN. So
this walk also tracks which entries reach the result at all; the others contribute nothing. Testing
`g == 0` would not do: in `sqrt(x)**2` at 0 the zero is real, and the slope is not 0.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .values import Array


def _plain(item: Any) -> Any:
    return getattr(item, "_data", item)


def _replaced(item: Any, keep: Callable[[Array], Array], filler: float) -> Any:
    is_float = hasattr(item, "dtype") and item.dtype.kind == "f"
    return np.where(keep(_plain(item)), item, filler) if is_float else item


def _is_regular(value: Array) -> Array:
    return np.isfinite(value) & (value != 0)


class Care:
    """Applies the rules in a walk, drops discarded entries, and notes the first real NaN."""

    def __init__(self, apply_rule: Callable[..., Array], seeds: list[Any]) -> None:
        self.apply_rule = apply_rule
        # By stamp, the entries that reach the result. A seed's constant zeros do not.
        self.live = {
            root._stamp: np.asarray((_plain(seed) != 0) | hasattr(seed, "_data"))
            for root, seed in seeds
        }
        self.fault = "the gradient is NaN: it was passed in, or infinities of both signs were added"
        self.found = False

    def gradient(self, tensor: Any, position: int, g: Array, out: Array, values: list) -> Array:
        step = op, parents, _, seen, _, seen_out = tensor._step
        live = self.live[tensor._stamp]
        part = self.apply_rule(step, position, g, out, values)
        if isinstance(op.equals, np.ufunc) and op.equals.signature is None:
            reached = live
        else:
            # Send NaN down from the live entries, past harmless values, and see where it arrives.
            harmless = [_replaced(v, _is_regular, 2.0**-10) for v in (seen_out, *seen)]
            probe = np.where(live, np.nan, 0).astype(tensor.dtype)
            reached = np.isnan(self.apply_rule(step, position, probe, harmless[0], harmless[1:]))
            reached = reached | (np.nan_to_num(_plain(part)) != 0)
            bad = ~np.isfinite(seen_out)
            if (
                bad.any() and not (bad & live).any()
            ):  # as in `(X @ w)[rows]`, with NaN in other rows
                finite = [_replaced(v, np.isfinite, 0.0) for v in (out, *values)]
                retry = self.apply_rule(step, position, g, finite[0], finite[1:])
                part = np.where(np.isnan(_plain(part)), retry, part)
        part = np.where(reached, part, 0)

        shape = seen[position].shape
        extra = reached.ndim - len(shape)
        stretched = tuple(axis for axis, size in enumerate(shape) if size == 1)
        reached = np.any(np.any(reached, tuple(range(extra))), stretched, keepdims=True)
        stamp = parents[position]._stamp
        self.live[stamp] = self.live.get(stamp, False) | reached

        if not self.found and np.isnan(_plain(part)).any() and not np.isnan(_plain(g)).any():
            self.found, self.fault = True, _explain(tensor, _plain(g))
        return part


def _explain(tensor: Any, g: Array) -> str:
    def first_source(tensor: Any, test: Callable[[Array], Array]) -> str:
        while tensor._step:
            op, parents, _, values, _, _ = tensor._step
            pairs = zip(parents, values, strict=True)
            earlier = [p for p, value in pairs if hasattr(p, "_step") and test(value).any()]
            if not earlier:
                return op.describe(parents, values)
            tensor = earlier[0]
        return f"the input {tensor._describe()}"

    op, parents, _, values, _, out = tensor._step
    if np.isnan(out).any():
        cause = f"the forward pass already had NaN, first in {first_source(tensor, np.isnan)}"
    elif np.isinf(g).any():
        cause = (
            "an infinite gradient met a zero slope. Look for a log, root or division at 0 just "
            "after it; for log(sigmoid(z)), use bce_with_logits"
        )
    else:
        cause = "it has no finite slope at these values"
    return (
        f"the gradient became NaN in {op.describe(parents, values)}: {cause}. "
        "No .grad was changed; under np.errstate(invalid='ignore') the NaN is returned"
    )
