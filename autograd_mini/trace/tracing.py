"""A Trace collects the calls made on its tracers, and turns them into a Program."""

import functools
import operator
from collections.abc import Hashable, Sequence

import numpy as np

from ..arrays.copies import read_only, snapshot
from ..arrays.dispatch import constant_of
from ..arrays.operators import Function, Options, recordable_form
from ..arrays.tree import Tree, all_leaves, flatten, tree_map
from ..arrays.values import FLOATS, bare, concrete
from ..core.op import Array, Op, recording, set_to, watcher
from ..ops.joint import JointStep, Results
from ..ops.own import ObjectArgument
from ..ops.shapes import SMALL, identity
from .program import NUMBERS, GuardFailed, Program, Variable, as_key
from .simplify import simplified
from .tracer import Tracer, read_only_view, tracer_for

DESCRIBING = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}


class Trace:
    """Within `with Trace() as trace:`, NumPy calls on tracers are written down.

    An op such as `sigmoid` is opened up into NumPy calls, for the compiler. With `keeps_ops_whole`
    it stays one step, so that the Program can still be differentiated by that op's own rules.
    """

    def __init__(
        self,
        keeps_ops_whole: bool = False,
        unrolls_loops: bool = False,
        checks_errstate: bool = False,
    ) -> None:
        self.keeps_ops_whole, self.unrolls_loops = keeps_ops_whole, unrolls_loops
        self.checks_errstate = checks_errstate  # compiled code raises no floating-point errors
        self.inputs: list[Variable] = []
        self.guards: list[Variable] = []
        self.steps: dict[Hashable, Variable] = {}
        self.constants: dict[Hashable, Variable] = {}
        self.captured: dict[Variable, tuple[Variable, Tracer]] = {}  # from the traces around it
        self.expanding: set[Function] = set()
        self.is_open = self.has_writes = self.has_unknown_views = False
        self.obstacle: str | None = None  # why the Program will not do all that the function does

    def __enter__(self) -> "Trace":
        self.token, self.is_open = watcher.set(self), True
        return self

    def __exit__(self, *error: object) -> None:
        watcher.reset(self.token)
        self.is_open = False

    def give_up(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    def input(self, value: Array) -> Tracer:
        self.inputs.append(Variable.like(value := concrete(value)))
        return tracer_for(self, self.inputs[-1], value)

    def constant(self, array: np.ndarray) -> Tracer:
        """A tracer for an array in the function's environment. It may not be written to."""
        tracer = tracer_for(self, self.variable_of(array), array)
        tracer.is_argument = True
        return tracer

    def program(self, results: Sequence[Array]) -> tuple[Program, list[Tracer]]:
        """The Program, and the tracers of outer traces that it takes as its last inputs."""
        outputs = [
            Variable.like(r, constant=np.asarray(r)) if type(r) in NUMBERS else self.variable_of(r)
            for r in map(bare, results)
        ]
        inputs = self.inputs + [variable for variable, _ in self.captured.values()]
        guards, steps = list(dict.fromkeys(self.guards)), list(self.steps.values())
        captured = [tracer for _, tracer in self.captured.values()]
        return Program.needed_for(inputs, steps, outputs, guards), captured

    def __call__(self, op: Op, values: list[Array]) -> Array:
        """Run one of our ops."""
        whole = op.joint if isinstance(op, JointStep) else op
        is_opaque = getattr(whole, "is_opaque", False)
        if not (is_opaque or tracers_in(values)):
            return op.forward(*values)
        if op is identity:
            return values[0].as_array().copy(*values[1:] or "K")
        if op.equals:
            count = len(values) - len(op.keywords)
            options = dict(zip(op.keywords, values[count:], strict=True))
            return self.record(op.equals, tuple(values[:count]), options, op)
        if not (self.keeps_ops_whole or is_opaque):
            obstacle = self.obstacle
            try:
                return op.forward(*values)
            except Exception:  # it needs real arrays; any other error is raised again below
                self.obstacle = obstacle
        if any(type(leaf) is ObjectArgument for leaf in flatten(values)[0]):
            self.give_up(f"{op.name} is given an object, in which it might leave values")
        if whole is op:
            return self.record(op if self.keeps_ops_whole else op.forward, tuple(values), {}, op)
        return Results(self.record(whole, tuple(values)))

    def call(self, function: Function, args: tuple, options: Options) -> Array:
        """Run one NumPy function, in terms of the engine's few basic ops if it can be."""
        if function in DESCRIBING:
            return function(*tree_map(concrete, args), **options)
        form = recordable_form(function)
        if isinstance(function, np.ufunc):
            return self.record(function, args, options)
        if form and function not in self.expanding:
            self.expanding.add(function)
            obstacle = self.obstacle
            try:
                return self._composed(form, function, args, options)
            except TypeError:  # such as a keyword that has no rule, and needs none here
                self.obstacle = obstacle
            finally:
                self.expanding.remove(function)
        result = self.record(function, args, options)
        for source in tracers_in((args, options)):
            if any(np.may_share_memory(r.value, source.value) for r in tracers_in(result)):
                if source is not args[0] or not isinstance(result, Tracer):
                    self.has_unknown_views = True
                    return result
                return read_only_view(
                    result, source, functools.partial(function, **options), args[1:]
                )
        return result

    def _composed(self, form: Function, function: Function, args: tuple, options: Options) -> Array:
        first = [arg.as_array() if isinstance(arg, Tracer) else arg for arg in args[:1]]
        result = form(*first, *args[1:], **options)
        dtypes = [tracer.variable.dtype for tracer in tracers_in((args, options))]
        if any(dtype.kind in "fc" and dtype not in FLOATS for dtype in dtypes):
            raise TypeError("the composed forms are written for real float32 and float64")
        if result is not None and any(dtype not in FLOATS for dtype in dtypes):
            own = function(*tree_map(concrete, args), **tree_map(concrete, options))
            if tree_map(_form_of, own) != tree_map(_form_of, result):
                raise TypeError("NumPy has a dtype of its own for these integers")
        return result

    def record(
        self, function: Array, args: tuple, options: Options | None = None, op: Op | None = None
    ) -> Array:
        """Write down one call, and give tracers for its results."""
        if self.checks_errstate and not {"ignore", "warn"}.issuperset(np.geterr().values()):
            self.give_up("np.errstate asks for floating-point errors, and compiled code has none")
        value = self._evaluate(function, args, options or {}, op)
        step = Variable.like(value, function=function, op=op)

        def as_operand(item: Array) -> Array:
            item = self.variable_of(item)
            if type(item) is Variable:
                step.operands.append(item)
            return item

        step.args = tree_map(as_operand, args)
        step.options = tree_map(as_operand, options) if options else {}
        is_known = step.shape == () and all(o.constant is not None for o in step.operands)
        if getattr(op or function, "is_own", False):  # never merged: its rule may not be linear
            self.steps[step] = step
        elif is_known and not step.is_number:
            step = self.variable_of(np.asarray(value))
        elif (simpler := simplified(step)) is step:  # an equal call is made only once
            step = self.steps.setdefault(
                (function, as_key(step.args), as_key(step.options) if options else None), step
            )
        else:
            step = simpler
        result = tracer_for(self, step, value)
        if step.shape is None:
            members = [self.record(operator.getitem, (result, k)) for k in range(len(value))]
            return value._make(members) if hasattr(value, "_make") else type(value)(members)
        is_unrecorded = self.keeps_ops_whole and not recording.get() and function is not constant_of
        return result.without_gradient() if is_unrecorded else result

    @np.errstate(all="ignore")  # the witness has given the warnings
    def _evaluate(self, function: Function, args: tuple, options: Options, op: Op | None) -> Array:
        args, options = tree_map(concrete, args), options and tree_map(concrete, options)
        try:
            if op and not op.is_own:
                return op.forward(*args, *options.values())
            if isinstance(function, np.ufunc) or function in (operator.getitem, constant_of):
                return function(*args, **options)
            with set_to(watcher, None):
                return function(*tree_map(read_only, args), **options)
        except GuardFailed:
            raise
        except Exception as error:  # if the function goes on after it, that is a branch
            self.give_up(f"it catches an error ({error})")
            raise

    def variable_of(self, item: Array) -> Array:
        """The Variable for a tracer or an array. Anything else, such as an axis, stays as it is."""
        if isinstance(item, Tracer) and item.made_in is self:
            return item.variable
        if isinstance(item, Tracer) and item.made_in.is_open:
            if item.variable not in self.captured:
                self.captured[item.variable] = Variable.like(item.value), item.snapshot()
            return self.captured[item.variable][0]
        item = concrete(item)
        if not isinstance(item, np.ndarray | np.generic):
            return item
        if item.size > 1 and (compact := _without_repeats(np.asarray(item))).size < item.size:
            return self.record(np.broadcast_to, (compact.copy(), item.shape)).variable
        value = snapshot(np.asarray(item))
        key = (value.dtype, value.shape, value.tobytes()) if value.size <= 64 else id(value)
        return self.constants.setdefault(key, Variable.like(value, constant=value))


def current_trace() -> Trace | None:
    trace = watcher.get()
    return trace if isinstance(trace, Trace) else None


def trace_pure(
    function: Function, examples: Sequence[Array], keeps_ops_whole: bool
) -> tuple[Program, list[Tracer]]:
    """Trace one of our own functions, from arrays to a list of arrays. See `Trace.program`."""
    with Trace(keeps_ops_whole) as trace, set_to(recording, True):
        found = trace.program(function(*map(trace.input, examples)))
    if trace.obstacle:
        raise TypeError(trace.obstacle)
    return found


def tracers_in(tree: Tree) -> list[Tracer]:
    return [leaf for leaf in all_leaves(tree) if isinstance(leaf, Tracer)]


def _form_of(value: Array) -> str:
    array = np.asarray(concrete(value))
    return f"{array.dtype} {array.shape}"


def _without_repeats(array: np.ndarray) -> np.ndarray:
    """The smallest array that broadcasts to this one, as far as is quick to tell."""
    first = array.flat[:1]
    is_small = array.size <= SMALL
    if (array.tobytes() == first.tobytes() * array.size) if is_small else _is_all_zero(array):
        return first.reshape(())
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def _is_all_zero(array: np.ndarray) -> bool:
    is_plain = array.dtype in FLOATS and all(array.strides) and not array.flat[0]
    return is_plain and not array.view(f"u{array.itemsize}").any()
