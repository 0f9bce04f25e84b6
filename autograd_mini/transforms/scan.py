"""`scan`: a loop that is traced once, however many steps it has."""

import functools
from collections.abc import Hashable, Sequence

import numpy as np

from ..arrays.copies import copy_if_array
from ..arrays.dispatch import is_live
from ..arrays.nans import careful
from ..arrays.operators import Function
from ..arrays.tree import Tree, flatten, leaves_like, tree_map, unflatten
from ..arrays.values import TracerBase, concrete
from ..compile.backends import chosen_backend
from ..compile.jit import Jit
from ..core.op import Array, set_to
from ..ops.declare import operand
from ..trace import Program, Variable
from ..trace.cache import TraceCache, remember
from ..trace.calls import Call, is_dynamic
from ..trace.program import NUMBERS
from ..trace.tracing import current_trace
from .hoisting import run_hoisted
from .loop import Loop, StepFailed

_recent_steps: dict[object, "_Step"] = {}
_recent_bodies: dict[Hashable, Program] = {}


def scan(
    step: Function,
    state: Tree,
    xs: Tree = None,
    length: int | None = None,
    *,
    args: tuple = (),
    reverse: bool = False,
    backend: str | None = None,
) -> tuple[Tree, Tree]:
    """Run `state, y = step(state, x, *args)` for each `x` along the first axis of `xs`.

    Returns the last state, and the `y`s stacked. Without `xs`, give `length`; `x` is then None.
    With `reverse`, the steps run from the last `x` to the first, and each `y` keeps its place.
    """
    xs = tree_map(operand, xs)
    length = _common_length(flatten(xs)[0], length)
    loop = _Scan(_known_step(step), xs, length, args, reverse, chosen_backend(backend))
    if getattr(current_trace(), "unrolls_loops", False):
        return loop.in_python(loop.step.checked, state)
    try:
        return loop.run(state)
    except StepFailed as failure:
        if not careful.get():  # a NaN in a gradient may be harmless
            with set_to(careful, True):
                return scan(step, state, xs, length, args=args, reverse=reverse, backend=backend)
        starts, structure = flatten(state)
        pairs = zip(starts, failure.state, strict=True)
        failed, number = [x.item() if type(s) is int else x[()] for s, x in pairs], failure.number
    loop.one_step(loop.step.checked, unflatten(structure, failed), number)  # raises its own error
    return loop.in_python(loop.step.checked, state)


class _Step:
    """A user's step, and what has been learned about it."""

    def __init__(self, function: Function) -> None:
        @functools.wraps(function, updated=())
        def checked(state: Tree, x: Tree, *args: Tree) -> tuple[Tree, Tree]:
            # The state is the step's own, to update in place if it likes.
            result = function(tree_map(copy_if_array, state), x, *args)
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError("scan's step must return a pair (state, y); y may be None")
            return _in_the_form_of(state, result[0]), result[1]

        self.function, self.checked = function, checked
        self.cache = TraceCache(checked)
        self.jitted = functools.cache(functools.partial(Jit, checked))


def _known_step(function: Function) -> _Step:
    """The `_Step` of this function. Of closures that share their code, only the newest is kept."""
    code = getattr(function, "__code__", type(function))
    known = _recent_steps.get(code)
    is_known = known and (known.function is function or known.function == function)
    return known if known and is_known else remember(_recent_steps, code, _Step(function))


class _Scan:
    def __init__(
        self, step: _Step, xs: Tree, length: int, args: tuple, is_reversed: bool, backend: str
    ) -> None:
        self.step, self.xs, self.length, self.args = step, xs, length, args
        self.is_reversed, self.backend = is_reversed, backend
        self.numbers = range(length)[:: -1 if is_reversed else 1]

    def row(self, number: int) -> Tree:
        return tree_map(
            lambda x: x[number] if self.length else np.zeros(x.shape[1:], x.dtype)[()], self.xs
        )

    def run(self, state: Tree) -> tuple[Tree, Tree]:
        cache, columns = self.step.cache, flatten(self.xs)[0]
        carried, structure = flatten(state)
        for leaf in carried:
            if not (is_dynamic(leaf) or isinstance(leaf, int)):
                raise TypeError(
                    f"scan's state holds a {type(leaf).__name__}: it takes arrays and numbers, "
                    "in lists, dicts, tuples and named tuples"
                )
        x = self.row(self.length - 1 if self.is_reversed else 0)
        varying = len(carried) + len(columns)
        while True:
            call = Call((state, x, *self.args), {}, True, varying)
            first, traced = cache.find_or_learn(call)
            if (program := traced.program) is None:
                step = self.step.jitted(self.backend) if traced.updates_tensors else None
                return self.in_python(step or self.step.checked, state, first)
            inputs, outputs = program.inputs, program.outputs
            promoted = list(map(_promoted, carried, inputs, outputs))
            if all(new is old for new, old in zip(promoted, carried, strict=True)):
                break
            carried, state = promoted, unflatten(structure, promoted)
        if any(a.dtype != b.dtype for a, b, _ in zip(inputs, outputs, carried, strict=False)):
            return self.in_python(self.step.checked, state, first)  # the step narrows a dtype

        del first  # it is as large as the state
        body, used, constants = program.derived("shared", lambda: _shared_body(program, varying))
        given = call.program_inputs(traced)
        loop = Loop(body, len(carried), len(columns), self.length, self.is_reversed, self.backend)
        args = [*carried, *columns, *[given[k] for k in used], *constants]
        may_get_gradients = getattr(current_trace(), "keeps_ops_whole", False)
        results = (
            run_hoisted(loop, args) if may_get_gradients or any(map(is_live, args)) else loop(*args)
        )
        return unflatten(traced.results, map(_as_result, results))

    def one_step(self, step: Function, state: Tree, number: int) -> tuple[Tree, Tree]:
        try:
            return step(state, self.row(number), *self.args)
        except FloatingPointError as error:
            raise FloatingPointError(f"in step {number} of scan, {error}") from None

    def in_python(self, step: Function, state: Tree, first: Tree = None) -> tuple[Tree, Tree]:
        """The plain loop. `first` is the first step's result, if that has been made already."""
        rows, structure = [], flatten(None)[1]
        for number in self.numbers:
            (state, y), first = first or self.one_step(step, state, number), None
            leaves, structure = flatten(tree_map(copy_if_array, y))
            rows.append(leaves)
        if not self.length:  # one step shows the shapes of the ys
            y = (first or step(state, self.row(0), *self.args))[1]
            return state, tree_map(lambda leaf: operand(leaf)[None][:0], y)
        rows = rows[::-1] if self.is_reversed else rows
        return state, unflatten(structure, map(np.stack, zip(*rows, strict=True)))


def _shared_body(program: Program, varying: int) -> tuple[Program, list[int], list[Array]]:
    """The Program with only the fixed inputs that it uses, and with its arrays as inputs too.

    A step written as a fresh closure then has the same body as last time, compiled already.
    """
    used = set(program.used())
    kept = [k for k, variable in enumerate(program.inputs) if k >= varying and variable in used]
    arrays = [variable for variable in program.constants() if variable.shape]
    constants = [variable.constant for variable in arrays]
    for variable in arrays:
        variable.constant = None
    inputs = program.inputs[:varying] + [program.inputs[k] for k in kept] + arrays
    body = Program(inputs, program.steps, program.outputs, program.guards)
    if not body.has_own_ops():  # a user's rule could read anything
        key = body.fingerprint()
        body = remember(_recent_bodies, key, _recent_bodies.get(key, body))
    return body, kept, constants


def _promoted(leaf: Array, old: Variable, new: Variable) -> Array:
    """The start, as the kind of number that the step makes of it: a sum may start at 0."""
    dtype = np.result_type(concrete(leaf), new.dtype.type().item() if new.is_number else new.dtype)
    if old.is_number and new.is_number:
        kind = type(dtype.type().item())
        is_traced = isinstance(leaf, TracerBase)
        return leaf if dtype == old.dtype else leaf.as_number(kind) if is_traced else kind(leaf)
    if dtype == old.dtype and not old.is_number:
        return leaf
    return dtype.type(leaf) if type(leaf) in NUMBERS else operand(leaf).astype(dtype)


def _in_the_form_of(old: Tree, new: Tree) -> Tree:
    leaves, structure = flatten(old)
    members = leaves_like(structure, new, "state")
    if len(flatten(new)[0]) != len(leaves):
        raise ValueError(
            "scan's step changes what its state holds, as from None to an array: start from zeros"
        )
    for before, (path, after) in zip(leaves, members, strict=True):
        if np.shape(before) != np.shape(after):
            raise ValueError(
                f"scan's step turns {path} from shape {np.shape(before)} to {np.shape(after)}"
            )
    return unflatten(structure, [after for _, after in members])


def _as_result(value: Array) -> Array:
    return np.asarray(value) if isinstance(value, np.generic) else value


def _common_length(columns: Sequence[Array], length: int | None) -> int:
    if any(not column.ndim for column in columns):
        raise ValueError("scan's xs holds a scalar: pass arrays, with the steps on the first axis")
    lengths = {len(column) for column in columns} | ({length} if length is not None else set())
    if len(lengths) != 1 or min(lengths) < 0:
        raise ValueError(
            f"scan needs one number of steps, from xs or length, not {sorted(lengths)}"
        )
    return lengths.pop()
