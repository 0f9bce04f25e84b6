"""Computes the forward pass again on Tensors, for the engine to differentiate."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from ...core.tensor import Tensor
from ...ops.basic import sigmoid
from ...ops.losses import log_softmax, logsumexp, softmax
from ...ops.own import primitive
from ..precision import largest_finite
from .patchwork import Patchwork
from .recording import Method
from .replay import Replay, as_floats
from .rounds import Round
from .tape import JOINING, Step, Unclear, Value, filled, in_order, place, stripped

MOST_DIFFERENCES = 20_000  # entries of an argument to a function that the engine has no rule for
OPERATORS = {operator.add, operator.sub, operator.mul, operator.truediv, operator.neg}
UNCHANGED = {
    "array", "asarray", "asanyarray", "ascontiguousarray", "asmatrix", "matrix", "copy", "float",
    "float32", "float64", "item", "tolist", "nan_to_num", "values", "to_numpy", "A", "A1", "astype",
}  # fmt: skip
FROM_SCIPY = {"softmax": softmax, "log_softmax": log_softmax, "logsumexp": logsumexp}


class Graph:
    """`graph(step)` is the step as a Tensor, or its plain value if no gradient flows through it."""

    def __init__(self, replay: Replay, outputs: list[Step], named: bool = False) -> None:
        self.replay, self.is_exact = replay, True
        self.tensors: dict[Step, Tensor] = {}
        self.patchworks: dict[Step, Patchwork] = {}
        steps, starts = replay.round.upstream(outputs), replay.round.starts
        data = _data(steps - starts, replay.round.live) if named else set()
        ends = set(outputs)
        for step in in_order(steps | starts | data):
            if step in starts or (step in data and step.name):
                tensor = Tensor(as_floats(replay(step)), requires_grad=step in starts)
            elif (
                not replay.reading.targets
                and is_target(replay.round, step)
                or not (step.is_float and any(map(self._has_gradient, step.parents)))
            ):
                continue
            elif step.kind == "setitem":
                tensor = self._write(step, is_whole=step in ends or not step.is_partial_write)
            elif step.kind == "getitem" and step.args[0] in self.patchworks:
                part = self.patchworks[step.args[0]][filled(step.args[1], replay)]
                tensor = part.reshape(step.shape)  # np.matrix keeps two axes
            else:
                tensor = self._tensor(step)
            if isinstance(tensor, Tensor):
                is_new = named and step.name and not tensor.name
                self.tensors[step] = tensor.named(step.name) if is_new else tensor

    def __call__(self, step: Step) -> Value:
        if step in self.tensors:
            return self.tensors[step]
        value = self.replay(step)
        return np.asarray(value) if step.shape else value

    def gradient(self, step: Step) -> np.ndarray:
        found = self.tensors[step].grad if step in self.tensors else None
        return np.zeros(step.shape) if found is None else np.asarray(found)

    def _has_gradient(self, step: Step) -> bool:
        return step in self.tensors or step in self.patchworks

    def _write(self, step: Step, is_whole: bool) -> Value:
        old, index, new = step.args
        patchwork = self.patchworks.pop(old, None) or Patchwork(self(old))
        patchwork[filled(index, self.replay)] = _stacked(filled(new, self))
        if step.is_partial_write:
            self.patchworks[step] = patchwork
        return patchwork[...] if is_whole else None

    def _tensor(self, step: Step) -> Value:
        expected = self.replay(step)
        if exponent := _exponent_of_sigmoid(step):  # as one step it cannot overflow, and reads well
            is_negated = exponent.kind == "negative"
            result = sigmoid(self(exponent.parents[0]) if is_negated else -self(exponent))
        elif step.function in OPERATORS and isinstance(expected, float):
            result = step.function(*self.replay.arguments(step, self)[0])
        else:
            try:
                result = self.apply(step, self)
                if isinstance(result, Tensor) and not isinstance(expected, list | tuple):
                    result = _like(result, expected)
            except (TypeError, ValueError, AttributeError, IndexError, NotImplementedError):
                result = self._by_selection(step)
                result = self._by_differences(step) if result is None else result
        if isinstance(result, Tensor):
            return self.replay.disturbed(step, result, expected)
        return _stacked(result)

    def apply(self, step: Step, value_of: Callable[[Step], Value]) -> Value:
        """What the step's function means for Tensors."""
        args, options = self.replay.arguments(step, value_of)
        kind, function, ties = step.kind, step.function, self.replay.reading.ties
        assert function is not None
        if function is max or function is min:  # Python's own take the first of a tie
            members = args if len(args) > 1 else args[0]
            if len(args) != 2 or ties == "shared":
                return function(members, key=lambda x: x.data if isinstance(x, Tensor) else x)
            kind += "imum"
        if kind not in JOINING:
            args = list(map(_stacked, args))
        if kind in UNCHANGED or (kind == "clip" and np.array_equal(args[1:], [-np.inf, np.inf])):
            return args[0]
        if kind in ("maximum", "minimum") and ties != "shared":
            return _chosen(kind, ties, *args)
        if kind == "clip" and ties != "shared" and len(args) == 3:
            bounds = [
                b for b in zip(("maximum", "minimum"), args[1:], strict=True) if b[1] is not None
            ]
            return reduce(lambda x, bound: _chosen(bound[0], ties, x, bound[1]), bounds, args[0])
        if kind in FROM_SCIPY:
            return FROM_SCIPY[kind](args[0], args[1] if args[1:] else options.get("axis"))
        if isinstance(function, np.vectorize):
            function = function.pyfunc  # which may well take whole arrays
        if function is sum:
            return np.sum(args[0], axis=0) + sum(args[1:])
        if function is operator.mul and _is_matrix_product(step):
            return args[0] @ args[1]
        if isinstance(function, Method) and not isinstance(args[0], Tensor):
            args[0] = Tensor(args[0])
        if getattr(function, "__module__", "") in ("math", "statistics"):
            function = getattr(np, kind)
        return function(*args, **options)

    def _by_selection(self, step: Step) -> Tensor | None:
        """A function that only moves entries about, as `np.c_` does, shows how on their numbers."""
        inputs = [parent for parent in dict.fromkeys(step.parents) if parent.is_float]
        known, count = {parent: self.replay(parent) for parent in step.parents}, 1
        for parent in inputs:
            known[parent] = (
                np.arange(count, count + parent.size, dtype=float).reshape(parent.shape) + 0.25
            )
            count += parent.size
        try:
            numbers = as_floats(Replay(self.replay.round, known)(step))
            expected = as_floats(self.replay(step))
        except (TypeError, ValueError, AttributeError, IndexError):
            return None
        is_moved = (numbers % 1 == 0.25) & (numbers > 1) & (numbers < count)
        entries = np.concatenate([[0.0], *(np.ravel(self(p)) for p in inputs)])
        if numbers.shape != expected.shape or not is_moved.any():
            return None
        result: Value = np.where(
            is_moved, entries[np.where(is_moved, numbers, 0).astype(int)], numbers
        )
        return result if np.allclose(result.data, expected, 1e-9, 0, True) else None

    def _by_differences(self, step: Step) -> Tensor:
        """A function with no rule gets central differences, for this one step."""
        inputs = [parent for parent in dict.fromkeys(step.parents) if parent in self.tensors]
        is_entrywise = isinstance(step.function, np.ufunc | np.vectorize)
        if not is_entrywise and sum(parent.size for parent in inputs) > MOST_DIFFERENCES:
            raise Unclear(f"The engine has no rule for `{step.kind}` on {place(step)}.")
        self.is_exact = False

        def slope(parent: Step, direction: Value) -> np.ndarray:
            scale = np.abs(as_floats(self.replay(parent))).max() or 1
            h = scale * (2e-6 if self.replay.reading.rounding else 1e-6)
            ends = [
                Replay(self.replay.round, {**known, parent: known[parent] + side * direction})(step)
                for side in (h, -h)
            ]
            return (as_floats(ends[0]) - as_floats(ends[1])) / (2 * h)

        def rule(parent: Step) -> Callable[..., np.ndarray]:
            def gradient(g: np.ndarray, *_: Value) -> np.ndarray:
                if is_entrywise and parent.shape == step.shape:
                    return g * slope(parent, 1.0)
                units = (
                    np.eye(1, parent.size, k).reshape(parent.shape) for k in range(parent.size)
                )
                return np.reshape([np.vdot(g, slope(parent, unit)) for unit in units], parent.shape)

            return gradient

        known = {parent: self.replay(parent) for parent in step.parents}
        op = primitive(lambda *_: as_floats(self.replay(step)), *map(rule, inputs), name=step.kind)
        return op(*map(self, inputs))


def is_target(round: Round, step: Step) -> bool:
    """Whether it is named so, and is neither a layer's input nor an embedding, as in word2vec."""
    if "target" not in step.name.lower().partition("[")[0]:
        return False
    is_input = any(user.kind == "dot" for user in step.users)
    # The true class's score is picked from scores that the cost also uses as a whole.
    beside = step.parents[0].users if step.kind == "getitem" else ()
    is_score = any(user.kind in ("exp", "logsumexp", "subtract") for user in beside)
    return not (is_input or is_score or stripped(step) in round.starts)


def _data(steps: set[Step], live: set[Step]) -> set[Step]:
    """The arrays that `steps` read, back to those that have a name, so that `1 - Y` shows."""
    found = {p for step in steps for p in step.parents if p not in live and p.shape}
    for _ in range(3):
        found |= {p for s in found if not s.name and s.function for p in s.parents if p.shape}
    return {
        step for step in found if step.is_float or not any(u.kind == "getitem" for u in step.users)
    }


def _exponent_of_sigmoid(step: Step) -> Step | None:
    """The u of `1 / (1 + exp(u))`."""
    for kind in ("divide", "add"):
        is_one = [arg for arg in step.args if type(arg) in (int, float) and arg == 1]
        if step.kind != kind or not is_one or (kind == "divide" and step.args[0] != 1):
            return None
        step = step.parents[0]
    return step.args[0] if step.kind == "exp" and isinstance(step.args[0], Step) else None


def _like(tensor: Tensor, expected: Value) -> Tensor:
    """The tensor in the program's shape (np.matrix keeps two axes), if it has the same values."""
    wanted = as_floats(expected)
    if tensor.shape != wanted.shape:
        tensor = tensor.reshape(wanted.shape)
    if not np.array_equal(tensor.data, wanted):
        slack = 1e-9 * largest_finite(wanted) + 1e-12
        if not np.allclose(tensor.data, wanted, 0, slack, True):
            raise ValueError("this function means something else for Tensors")
    return tensor


def _stacked(item: Value) -> Value:
    """Lists that hold Tensors as one Tensor; parts of unequal shape stay in their list."""
    if not isinstance(item, list | tuple):
        return item
    members = list(map(_stacked, item))
    has_tensor = any(isinstance(member, Tensor) for member in members)
    return np.stack(members) if has_tensor and len(set(map(np.shape, members))) == 1 else item


def _chosen(kind: str, ties: str, a: Value, b: Value) -> Value:
    variable, other = (a, b) if isinstance(a, Tensor) else (b, a)
    wins = variable > other if kind == "maximum" else variable < other
    return np.where(wins | (variable == other) if ties == "variable" else wins, variable, other)


def _is_matrix_product(step: Step) -> bool:
    values = filled(step.args, lambda parent: parent.snapshot)
    return any(isinstance(v, np.matrix) for v in values) and all(np.ndim(v) for v in values)
