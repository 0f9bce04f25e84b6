"""An Op is a function together with its derivative. Multiplication is

    Op("multiply", lambda a, b: a * b, [lambda g, out, a, b: g * b, lambda g, out, a, b: g * a])

There is one rule for each argument. With J the final result, a rule is given `g`, which is ∂J/∂out,
and returns ∂J/∂argument: that is one link of the chain rule. The rules themselves are in ops/.
"""

from collections.abc import Callable, Sequence
from contextlib import ContextDecorator
from contextvars import ContextVar, Token
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Array = Any  # a NumPy array or scalar, or something that NumPy's functions accept in its place
Rule = Callable[..., Array]
T = TypeVar("T")


@dataclass(eq=False, repr=False)
class Op:
    name: str
    forward: Callable[..., Array]
    rules: Sequence[Rule | None]  # None for an argument without a gradient, such as an axis

    # Facts about the op, for the tools around the core. Backpropagation needs none of them.
    equals: Callable[..., Array] | None = None  # the NumPy function that does the same
    keywords: tuple[str, ...] = ()  # the names under which that takes the last arguments
    is_elementwise: bool = False
    takes_stacks: bool = False  # of matrices, along its leading axes
    is_linear: bool = False  # in all its arguments together, as `a + b` and `reshape` are
    is_product: bool = False  # linear in each argument on its own, as `a * b` is
    is_sum: bool = False  # it adds terms up, so they can cancel
    is_choice: bool = False  # it passes some entries on and drops the others, as `maximum` does
    is_own: bool = False  # it runs a user's code, of which nothing is known

    def __repr__(self) -> str:
        return f"<op {self.name}>"


# Whether ops are being recorded in the graph.
recording = ContextVar("recording", default=True)
is_recording = recording.get

# Usually None. To see every op, the tracer of `jit` puts a function here that runs them for it.
watcher: ContextVar[Callable[[Op, list[Array]], Array] | None] = ContextVar("watcher", default=None)
current_watcher = watcher.get


class set_to(ContextDecorator, Generic[T]):
    """Gives one of these settings a value, within a `with` block or a decorated function."""

    def __init__(self, setting: ContextVar[T], value: T) -> None:
        self.setting, self.value = setting, value
        self.tokens: list[Token[T]] = []

    def __enter__(self) -> None:
        self.tokens.append(self.setting.set(self.value))

    def __exit__(self, *error: object) -> None:
        self.setting.reset(self.tokens.pop())

    def _recreate_cm(self) -> "set_to[T]":  # each call of a decorated function gets its own
        return set_to(self.setting, self.value)


def no_grad() -> set_to[bool]:
    """Within `with no_grad():`, nothing is recorded."""
    return set_to(recording, False)


def enable_grad() -> set_to[bool]:
    """Within `with enable_grad():`, ops are recorded, even inside `no_grad`."""
    return set_to(recording, True)
