"""Pairs the gradients that a function returns, or stores, with the inputs that they belong to."""

import contextlib
import itertools
import os
import re
from collections import defaultdict

import numpy as np

from ..precision import cosine
from .assumed import standard_costs
from .case import Case
from .costs import COST_WORDS, reported_costs
from .readings import best_reading
from .replay import Reading, as_floats
from .rounds import Round
from .tape import MULTIPLYING, REARRANGING, Span, Step, Unclear, ancestors, descendants
from .updates import Parameter

AFFIXES = re.compile(r"^(d[LJEC]_?d|nabla_?|grad(ient)?s?_?|delta_?|d_?|g_?)|_?grad(ient)?s?$")
GRADIENT_OF_A_LETTER = re.compile(r"(d|d_|grad_?)[a-zA-Z]\d*")
WEIGHT_OR_BIAS = re.compile(r"[wb]_?[a-z]{0,2}")  # as `W`, `b_h` and `Wxh`


def returned_round(
    inputs: dict[Step, str], outputs: dict[Step, str], stored: dict[Step, str]
) -> Round:
    """The dicts spell the steps: in the arguments, in the result, and in attributes."""
    read = ancestors([*outputs, *stored], Span())
    inputs = {step: name for step, name in inputs.items() if step in read and step.users}
    everything = Round([Parameter(name, s, s, []) for s, name in inputs.items()], Span())
    numbers = [
        s for s in [*outputs, *stored] if s.size == 1 and s in everything.live - everything.starts
    ]
    numbers = [s for s in numbers if not _named_input(s, outputs.get(s, ""), inputs)]
    first, *others = _possible_costs(numbers, outputs, everything) or [[]]
    for cost in [first, *others] if others else ():
        with contextlib.suppress(Unclear):
            round = _paired(inputs, outputs, stored, cost, everything.upstream(cost))
            if any(best_reading(round, each).is_right for each in reported_costs(round)):
                return round
    return _paired(inputs, outputs, stored, first, everything.upstream(first))


def _paired(
    inputs: dict[Step, str],
    outputs: dict[Step, str],
    stored: dict[Step, str],
    cost: list[Step],
    forward: set[Step],
) -> Round:
    pairs: dict[Step, Step] = {}
    rest = []
    for step, path in {**stored, **outputs}.items():
        if step in cost or step in inputs or not step.is_float:
            continue
        owner = None if step in forward else _named_input(step, path, inputs)
        if owner and owner not in pairs:
            pairs[owner] = step
        elif step in outputs:
            rest.append(step)
    if rest:
        free = {step: name for step, name in inputs.items() if step not in pairs and step.is_float}
        pairs |= _by_position({step: outputs[step] for step in rest if step not in forward}, free)
        pairs |= _by_value(rest, free, pairs, cost, outputs)
    if not pairs:
        raise Unclear(
            "The call neither updated a parameter nor returned a gradient. To audit a single "
            "layer, write a function that also computes a cost from its output."
        )
    parameters = [Parameter(inputs[s], s, pairs[s], []) for s in inputs if s in pairs]
    is_whole = outputs.keys() >= set(cost)  # one that is stored may be a part
    return Round(parameters, Span(), cost if is_whole else ())


def _possible_costs(
    numbers: list[Step], outputs: dict[Step, str], round: Round
) -> list[list[Step]]:
    """Each as its terms. Never a part of a total, which would hide a missing gradient."""
    names = {s: f"{s.name} {outputs.get(s, '')}" for s in numbers}
    sums = {s for s in round.live if s.kind == "add" and s.size == 1}
    sums = {s for s in sums if round.live.issuperset(s.parents)}
    for total in sums.intersection(numbers):
        names[total] += "".join(f" {term.name}" for term in total.parents)
    found = [step for step in numbers if COST_WORDS.search(names[step])] or [
        step
        for step in numbers
        if step in outputs
        and _is_smooth(step, round)
        and not GRADIENT_OF_A_LETTER.fullmatch(step.name)
    ]
    found = [step for step in found if step in outputs] or found
    parts = ancestors([p for s in sums & round.upstream(found) for p in s.parents], round.live)
    wholes = [step for step in found if step not in parts]
    penalties = [s for s in wholes if all(p in round.alone for p in round.upstream([s]) if p.shape)]
    if len(wholes) == 2 and len(penalties) == 1 and COST_WORDS.search(names[penalties[0]]):
        return [wholes]
    return [[step] for step in wholes]


def left_out(round: Round, inputs: dict[Step, str], results: dict[str, Step | None]) -> list[str]:
    """The weights that got no gradient. That is no choice if a place was made for one.

    Such a place holds another result over again, an input or a constant.
    """
    stems = {s: _stem(words[0]) for s, name in inputs.items() if (words := _last_words(name))}
    kinds = {stems[start] for start in round.starts} - {"x"}
    gradients = {parameter.new for parameter in round.parameters}
    read = ancestors(gradients, Span()) - round.starts
    lacking = [
        step
        for step, stem in stems.items()
        if step in read and step.is_float and (WEIGHT_OR_BIAS.fullmatch(stem) or stem in kinds)
    ]
    if not lacking:
        return []
    unseen: set[Step | None] = {*descendants(inputs, Span()) - inputs.keys(), *gradients}
    idle = None
    for path, step in results.items():
        idle = idle if step in unseen else path
        unseen.discard(step)
    stale = {_named_input(step, name, inputs): name for step, name in inputs.items()}
    for weight in lacking:
        if place := stale.get(weight) or idle:
            raise Unclear(_no_gradient(inputs[weight], place))
    return [inputs[step] for step in lacking]


def _no_gradient(weight: str, result: str) -> str:
    return (
        f"No result is the gradient of {weight}. If `{result}` is meant to be, it is wrong. "
        "If not, leave it out."
    )


def _stem(word: str) -> str:
    return _abbreviated(word).rstrip("0123456789_")


def _abbreviated(word: str) -> str:
    return re.sub("^(w)eights?|^(b)ias(?:es)?", r"\1\2", word.lower())


def _is_smooth(step: Step, round: Round) -> bool:
    return bool(ancestors([step], {s for s in round.live if s.is_float}) & round.starts)


def _last_words(path: str) -> list[str]:
    """As ["W1"] for `grads['W1']`, and ["nabla_w", "0"] for `nabla_w[0]`."""
    words = re.findall(r"-?\w+", path)
    last = max((k for k, word in enumerate(words) if not word.lstrip("-").isdigit()), default=0)
    return words[last:]


def _named_input(gradient: Step, path: str, inputs: dict[Step, str]) -> Step | None:
    """The one input that a gradient is named after, as `dW1` or `grads["W1"]` is after `W1`."""
    inputs = {step: name for step, name in inputs.items() if step is not gradient}
    owner, _, last = path.rpartition(".")
    wanted = [f"{owner}.{AFFIXES.sub('', last)}"] if owner and AFFIXES.search(last) else []
    found = [step for step, name in inputs.items() if name in wanted]
    for spelling in (path, gradient.name):
        if not found and (words := _last_words(spelling)) and words[0] != "result":
            is_marked = AFFIXES.search(words[0]) or (spelling is path and path.startswith("result"))
            stems = [[word, *words[1:]] for word in (words[0], AFFIXES.sub("", words[0]))]
            for form in (str.lower, _abbreviated) if is_marked or "grad" in spelling else ():
                found = found or [
                    step
                    for step, name in inputs.items()
                    if [*map(form, _last_words(name))] in [[*map(form, stem)] for stem in stems]
                ]
    # Of several layers' weights, those of the layer that holds the gradient
    shared = [len(os.path.commonprefix([path, inputs[step]])) for step in found]
    return found[shared.index(max(shared))] if found and shared.count(max(shared)) == 1 else None


def _by_position(results: dict[Step, str], inputs: dict[Step, str]) -> dict[Step, Step]:
    """Pair a list of results with the list of inputs that has the same shapes."""

    def lists(spelled: dict[Step, str]) -> list[list[Step]]:
        found = defaultdict(list)
        for step, path in spelled.items():
            found[re.sub(r"\[\d+\]$", "[]", path)].append(step)
        return [steps for name, steps in found.items() if len(steps) > 1 and name != "result[]"]

    pairs: dict[Step, Step] = {}
    for gradients, owners in itertools.product(lists(results), lists(inputs)):
        is_free = owners[0] not in pairs and gradients[0] not in pairs.values()
        if is_free and len(owners) == len(gradients) and all(map(_fits, owners, gradients)):
            pairs |= zip(owners, gradients, strict=True)
    return pairs


def _is_target(step: Step) -> bool:
    """Whether it is only compared with something, and never used as weights are."""
    return not any(
        user.kind in ("dot", "add", "multiply", "einsum")
        or (user.kind in REARRANGING and not _is_target(user))
        for user in step.users
    )


def _by_value(
    rest: list[Step],
    free: dict[Step, str],
    known: dict[Step, Step],
    cost: list[Step],
    paths: dict[Step, str],
) -> dict[Step, Step]:
    """Give each result to the input whose true gradient is most like it."""
    pairs = dict(known)
    rest = [step for step in rest if step not in pairs.values()]
    free = {s: name for s, name in free.items() if s not in pairs and (cost or not _is_target(s))}
    free = dict(sorted(free.items(), key=lambda item: item[1].isidentifier()))  # data comes last
    trial = Round([Parameter(f"{k}.", s, s, []) for k, s in enumerate(free)], Span(), cost)
    trial.needed = trial.upstream([*rest, *pairs.values()])
    costs = (reported_costs(trial) or standard_costs(trial)) if free and rest else []
    graph = Case(trial, costs[0], Reading()).graphs[0] if costs else None
    forward = trial.upstream(costs[0].outputs) if costs else set()

    def true_gradient(step: Step) -> np.ndarray:
        return graph.gradient(step).ravel() if graph else np.zeros(step.size)

    def likeness(pair: tuple[Step, Step]) -> float:
        true, given = true_gradient(pair[0]), as_floats(pair[1].value).ravel()
        sizes = abs(np.log((abs(true).sum() or 1) / (abs(given).sum() or 1)))
        return float(abs(cosine(true, given)) > 1 - 1e-6) - 1e-3 * sizes * (true.size == 1)

    fitting = [(s, g) for g in rest if g not in forward for s in free if _fits(s, g)]
    for owner, gradient in sorted(fitting, key=likeness, reverse=True):  # stable: else in order
        if owner not in pairs and gradient not in pairs.values():
            pairs[owner] = gradient

    # What is left may be a bias's gradient that was summed over too few axes, or too many.
    biases = [step for step in free if step not in pairs and step in forward and _is_added(step)]
    rest = [step for step in rest if step not in pairs.values()]
    for result in sorted(rest, key=lambda step: step in forward or step.size == 1):
        is_gradient = result not in forward and result.size > 1
        total = as_floats(result.value).sum()
        owners = [b for b in biases if is_gradient or np.isclose(true_gradient(b).sum(), total)]
        if bias := next((owner for owner in owners if owner not in pairs), None):
            pairs[bias] = result
        elif is_gradient:
            raise Unclear(
                f"`{paths[result]}`, of shape {result.shape}, is no value of the forward "
                "pass, and has the shape of no input, so the audit cannot tell what it is."
            )
    lacking = [bias for bias in biases if bias not in pairs and not _is_factor(bias)]
    spare = [step for step in rest if step not in pairs.values() and _is_smooth(step, trial)]
    if pairs and lacking and spare:
        raise Unclear(_no_gradient(free[lacking[0]], paths[spare[-1]]))
    return pairs


def _fits(owner: Step, gradient: Step) -> bool:
    return [n for n in owner.shape if n > 1] == [n for n in gradient.shape if n > 1]


def _is_added(step: Step) -> bool:
    return any(user.kind == "add" for user in step.users)


def _is_factor(step: Step) -> bool:
    return any(user.kind in MULTIPLYING for user in step.users)
