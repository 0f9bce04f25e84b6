"""`fit`: gradient descent with the engine's gradients, as one compiled loop."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import autograd_mini as ag
from autograd_mini.toolkit import Array, chosen_backend, unwrap

from .layers import Dense, require_one_of
from .limits import require_memory
from .network import Network, Seed
from .optimizers import OPTIMIZERS

if TYPE_CHECKING:
    from tqdm import tqdm

SECONDS_PER_ROUND = 0.2  # how often the compiled loop stops, to check for NaN and show progress
MOST_SHUFFLED_AT_ONCE = 2**18  # row numbers, over the epochs of one round

State = tuple[list[np.ndarray], list[tuple]]  # the weights, and the optimizer's state for each
Step = Callable[[State, Array, "Settings"], tuple[State, np.ndarray]]


@dataclass
class History:
    cost: np.ndarray  # for each epoch, the mean of its batches' costs, weighted by size
    backend: str


class Settings(NamedTuple):
    """All that a step needs. It holds only plain values, so equal ones share compiled code."""

    layers: tuple[tuple[int, int, str], ...]  # the numbers of W and b, and the activation
    trained: tuple[bool, ...]
    loss: str
    penalty: float | None
    optimizer: str
    lr: float
    batch_size: int
    backend: str
    X: np.ndarray  # with mini-batches both hold samples as rows, which are quicker to pick
    Y: np.ndarray


def fit(
    net: Network, X: ArrayLike, Y: ArrayLike, lr: float | None = None, epochs: int = 1000,
    batch_size: int | None = None, optimizer: str = "sgd", seed: Seed = None,
    progress: bool | None = None, *, backend: str | None = None,
) -> History:  # fmt: skip
    """Train `net` in place. `seed` shuffles the mini-batches.

    `optimizer` is "sgd", "momentum" or "adam"; `backend` is "native", "numpy" or "eager".
    If training diverges or is interrupted, `net` keeps the weights of a finished epoch.
    """
    _require_count(epochs, "epochs", least=0)
    settings = _settings(net, X, Y, lr, batch_size, optimizer, backend or chosen_backend())
    require_memory(8 * epochs, f"the history of {epochs} epochs")
    parameters, m = net.parameters(), np.shape(X)[1]
    opt_states = [OPTIMIZERS[optimizer].start(np.asarray(p.data)) for p in parameters]
    random = np.random.default_rng(seed) if settings.batch_size < m else None
    costs, done = np.empty(epochs), 0
    # The seconds for an epoch: at first a guess, from the number of steps and of multiplications.
    overhead = 5e-6 if settings.backend == "native" else 1e-4
    pace = sum(overhead * m / settings.batch_size + 2e-10 * p.size * m for p in parameters)

    def advance(orders: Array, count: int) -> bool:
        nonlocal opt_states, done
        weights = [np.asarray(parameter.data) for parameter in parameters]
        result = _epochs((weights, opt_states), orders, count, settings)
        if result:
            (weights, opt_states), costs[done : done + count] = result
            _assign_all(parameters, weights)
            done += count
        return bool(result)

    with _progress_bar(epochs, progress) as bar:
        while done < epochs:
            count = min(1 + int(SECONDS_PER_ROUND / pace), epochs - done)
            count = min(count, 1 + MOST_SHUFFLED_AT_ONCE // m) if random else count
            started = time.perf_counter()
            orders: Array = random and random.permuted(np.tile(np.arange(m), (count, 1)), axis=1)
            # After a failure, go through the same epochs one by one to find where it was.
            singly = (advance(random and orders[k : k + 1], 1) for k in range(count))
            if not (advance(orders, count) or all(singly)):
                raise FloatingPointError(
                    f"training diverged in epoch {done + 1}: try a learning rate below "
                    f"{settings.lr:g}, and scale the inputs"
                )
            if bar is not None:
                bar.set_postfix_str(f"cost {costs[done - 1]:.4g}", refresh=False)
                bar.update(count)
            pace = (time.perf_counter() - started + 1e-6) / count
    return History(costs, settings.backend)


def _assign_all(parameters: list[ag.Tensor], values: list[np.ndarray]) -> None:
    try:
        for parameter, value in zip(parameters, values, strict=True):
            parameter.data = value
    except KeyboardInterrupt:  # finish first, or the layers would be from different epochs
        _assign_all(parameters, values)
        raise


def _step(state: State, picked: np.ndarray | None, settings: Settings) -> tuple[State, np.ndarray]:
    """One update, on the picked samples or on all."""
    X, Y = (data if picked is None else data[picked].T for data in (settings.X, settings.Y))

    def cost_of(tensors: list[ag.Tensor]) -> ag.Tensor:
        layers = [Dense(tensors[W], tensors[b], f) for W, b, f in settings.layers]
        return Network(layers, settings.loss).forward_prepared(X, Y, settings.penalty).cost

    cost, gradients = ag.value_and_grad(cost_of)(state[0])
    weights, opt_states = [], []
    for old, opt_state, gradient, is_trained in zip(
        *state, gradients, settings.trained, strict=True
    ):
        step, opt_state = OPTIMIZERS[settings.optimizer].step(settings.lr, gradient, *opt_state)
        weights.append(old - step if is_trained else old)
        opt_states.append(opt_state)
    return (weights, opt_states), cost


def _epoch(state: State, order: np.ndarray, settings: Settings) -> tuple[State, np.ndarray]:
    """One pass over the samples in this order. The last batch is smaller."""
    m, size = len(order), settings.batch_size
    whole = m - m % size
    state, costs = _loop(_step, state, order[:whole].reshape(-1, size), None, settings)
    state, last = _step(state, order[whole:], settings)
    return state, (costs.sum() * size + last * (m - whole)) / m


def _epochs(
    state: State, orders: np.ndarray | None, count: int, settings: Settings
) -> tuple[State, np.ndarray] | None:
    """The state after `count` epochs and their costs, or None if anything is no longer finite."""
    with np.errstate(all="ignore"):
        if orders is None:
            state, costs = _loop(_step, state, None, count, settings)
        elif orders.shape[1] % settings.batch_size == 0:
            batches = orders.reshape(-1, settings.batch_size)
            state, costs = _loop(_step, state, batches, None, settings)
            costs = costs.reshape(count, -1).mean(1, float)
        else:
            state, costs = _loop(_epoch, state, orders, count, settings)
    is_finite = all(np.isfinite(array).all() for array in (costs, *state[0]))
    return (state, costs) if is_finite else None


def _loop(
    step: Step, state: State, xs: Array, count: int | None, settings: Settings
) -> tuple[State, np.ndarray]:
    if settings.backend != "eager":
        return ag.scan(step, state, xs, count, args=(settings,), backend=settings.backend)
    costs = []
    for x in [None] * (count or 0) if xs is None else xs:
        state, cost = step(state, x, settings)
        costs.append(cost)
    return state, np.array(costs)


def _settings(
    net: Network,
    X: ArrayLike,
    Y: ArrayLike,
    lr: float | None,
    batch_size: int | None,
    optimizer: str,
    backend: str,
) -> Settings:
    require_one_of(OPTIMIZERS, optimizer, "optimizer")
    require_one_of(("native", "numpy", "eager"), backend, "backend")
    if type(net) is not Network or any(type(layer) is not Dense for layer in net.layers):
        raise TypeError("fit would ignore a subclass's own methods: write its step with ag.jit")
    lr = OPTIMIZERS[optimizer].default_rate if lr is None else float(lr)
    if not 0 <= lr < math.inf:
        raise ValueError(f"the learning rate must be zero or positive, not {lr}")
    X, Y = net.prepared(unwrap(X), unwrap(Y))
    parameters, m = net.parameters(), X.shape[1]
    for name, array in [("X", X), ("Y", Y), *((p.name, p.data) for p in parameters)]:
        if not np.isfinite(array).all():
            row, column = np.argwhere(~np.isfinite(array))[0]
            raise ValueError(f"{name}[{row}, {column}] is {array[row, column]}: it must be finite")
    _require_count(m if batch_size is None else batch_size, "batch_size", least=1)
    size = int(min(batch_size or m, m))
    require_memory(4 * X.itemsize * size * sum(net.sizes), f"a batch of {size} samples")
    numbers = {parameter: k for k, parameter in enumerate(parameters)}
    return Settings(
        tuple((numbers[layer.W], numbers[layer.b], layer.activation) for layer in net.layers),
        tuple(bool(p.requires_grad) for p in parameters),
        net.loss,
        net.penalty(m),
        optimizer, lr, size, backend,
        *(_read_only(array if size == m else array.T) for array in (X, Y)),
    )  # fmt: skip


def _read_only(array: np.ndarray) -> np.ndarray:
    """Tracing need not copy such an array."""
    return np.broadcast_to(np.ascontiguousarray(array), array.shape)


def _require_count(value: object, name: str, least: int) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def _progress_bar(epochs: int, is_wanted: bool | None) -> "AbstractContextManager[tqdm | None]":
    if is_wanted is None:
        is_in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        is_wanted = is_in_notebook or bool(sys.stderr and sys.stderr.isatty())
    if not is_wanted:
        return nullcontext()
    from tqdm import tqdm

    return tqdm(total=epochs, desc="training", unit=" epochs")
