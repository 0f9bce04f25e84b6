"""`draw`: the graph of a tensor, with its values, gradients and formulas."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ...core.op import Array
from ...core.tensor import Tensor
from ..formulas.graph import Vertex
from ..formulas.names import Argnums, Function, result_and_names
from ..formulas.printing import Printer, shortened
from ..formulas.rules import Formulas
from ..formulas.worked import as_text, worked
from .boxes import Boxes, Timeline
from .diagram import Diagram, Steps
from .dot import Picture
from .faults import Faults
from .layout import Layout
from .page import page

if TYPE_CHECKING:
    from ...check.report import Report

DETAILS = ("values", "summary", "formulas", "groups")
DIRECTIONS = (None, "TB", "LR", "BT", "RL")
MOST_CAPTION_ROWS = 12


def draw(
    tensor: Tensor | Function,
    *args: object,
    report: "Report | None" = None,
    names: Mapping[str, object] | None = None,
    argnums: Argnums = None,
    title: str | None = None,
    direction: str | None = None,
    detail: str = "values",
    every_op: bool = False,
    max_nodes: int = 50,
) -> Diagram:
    """A diagram of the graph that made `tensor`, or of a NumPy function: `draw(f, *args)`.

    `names` and `argnums` are those of `derive`. `draw(cost, report)` marks the wrong gradients.
    `direction` is "TB" (top to bottom), "LR", "BT" or "RL"; by default it suits the graph. `detail`
    is "values" (in full when small), "summary" (their range), "formulas" (no values) or "groups"
    (one box for each group). Unnamed steps fold into the formulas, unless `every_op` is set.
    """
    for name, value, choices in (("direction", direction, DIRECTIONS), ("detail", detail, DETAILS)):
        if value not in choices:
            raise ValueError(f"{name} must be one of {choices}, not {value!r}")
    if max_nodes < 2:
        raise ValueError(f"max_nodes must be at least 2, not {max_nodes}")
    is_tensor = isinstance(tensor, Tensor)
    given: Array = args[0] if is_tensor and args else report
    if (given is not None and not hasattr(given, "rows")) or (is_tensor and args[1:]):
        raise TypeError("draw's second argument is a Report; to write a file, use .save(path)")
    formulas = Formulas(*result_and_names(tensor, args, argnums, names), every_op)
    new_layout = functools.partial(Layout, formulas, max_nodes, detail == "groups")
    layout, faults = new_layout(), Faults(given, formulas.shown)
    for vertex in layout.kept:  # so that c₁, c₂, … are numbered as in `derive`
        if vertex.op:
            formulas.formula(vertex)
    gradients, accumulated = _gradients_to_show(formulas, layout.kept, are_own=not is_tensor)
    boxes = Boxes(formulas, gradients, detail, faults.marks, accumulated)
    if direction in (None, "TB", "BT"):
        layout.place_leaves_beside()
    picture = Picture(layout, boxes, faults, direction or "TB")
    if picture.is_crowded():
        boxes.is_narrow = boxes.holds_formulas = True
        picture = Picture(new_layout(), boxes, faults, direction)
    return _PassDiagram(picture, new_layout(), title and shortened(title, 120), direction)


class _PassDiagram(Diagram):
    """Its steps have a layout of their own, which leaves room for a formula beneath."""

    def __init__(
        self, picture: Picture, layout: Layout, title: str | None, direction: str | None
    ) -> None:
        super().__init__(picture.source(title))
        self._picture, self._layout = picture, layout
        self._title, self._direction = title, direction

    @functools.cached_property
    def _walk(self) -> tuple[Picture, list[list[str]]]:
        """The picture that all steps share, and the caption of each."""
        formulas, layout, timeline = self._picture.formulas, self._layout, Timeline()
        text = Printer(formulas.names.values())
        text.most_terms = 8

        def caption(heading: str, vertex: Vertex, is_backward: bool) -> list[str]:
            rows = as_text(worked(formulas, vertex, is_backward, text))
            return [heading, *rows[:MOST_CAPTION_ROWS], *["…"] * bool(rows[MOST_CAPTION_ROWS:])]

        captions = [["The inputs", "Next, the values are computed, from the inputs to the result."]]
        for vertex in (vertex for vertex in layout.kept if vertex.op):
            timeline.values[vertex] = len(captions)
            captions.append(caption("Forward", vertex, False))
        if differentiated := [vertex for vertex in formulas.differentiated if vertex in layout.ids]:
            captions.append(["Your turn", "Work out each gradient, from the result to the inputs."])
        for vertex in differentiated:  # one that the softmax shortcut skips appears with the next
            timeline.gradients[vertex] = len(captions)
            if number := formulas.backward.get(vertex):
                captions.append(caption(f"Backward, step {number}", vertex, True))
        gradients = {vertex: formulas.gradients.get(vertex, 0.0) for vertex in differentiated}
        boxes = Boxes(formulas, gradients, self._picture.boxes.detail, self._picture.faults.marks)
        boxes.is_narrow, boxes.timeline = True, timeline
        return Picture(layout, boxes, self._picture.faults, self._direction), captions

    def steps(self) -> Steps:
        return Steps((_Frame(self, step) for step in range(len(self._walk[1]))), self)

    def _source_at(self, step: int) -> str:
        picture, captions = self._walk
        return picture.at_step(step).source(self._title, captions)

    def _page(self) -> str:
        picture, captions = self._walk
        return page(Diagram(picture.source()).render().decode(), self._title, captions)


class _Frame(Diagram):
    """One step. Its DOT is written on first use, since writing all would take quadratic time."""

    def __init__(self, whole: _PassDiagram, step: int) -> None:
        self._whole, self._step = whole, step

    @functools.cached_property
    def source(self) -> str:  # type: ignore[override]
        return self._whole._source_at(self._step)


@np.errstate(all="ignore")
def _gradients_to_show(
    formulas: Formulas, kept: list[Vertex], are_own: bool
) -> tuple[dict[Vertex, Array], set[Vertex]]:
    """Each `.grad`, and those among them that other passes have added to."""
    root = formulas.root
    held = {v: v.node.grad for v in kept if v.node.grad is not None and v is not root}
    if not are_own and root.node.grad is None:
        return held, set(held)
    own = {vertex: formulas.gradients[vertex] for vertex in kept if vertex in formulas.gradients}
    if are_own:
        return own, set()
    accumulated = {v for v, g in held.items() if not np.allclose(g, own.get(v, 0), 1e-4, 0, True)}
    return {v: g for v, g in own.items() if not v.node.keeps_grad} | held, accumulated
