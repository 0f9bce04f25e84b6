"""The graph under a Tensor, with the values that its forward pass saw."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...arrays import memory
from ...arrays.nans import checked_backprop
from ...core.graph import Node, history
from ...core.op import Array, Op, enable_grad
from ...core.tensor import Tensor, apply
from ...ops.joint import pick
from .names import Names


@dataclass(eq=False)
class Vertex:
    """A Node with its value. Among its `arguments`, each Tensor or named array is a Vertex too."""

    node: Node
    value: Array
    name: str | None
    arguments: list[Array] = field(default_factory=list)
    order: int = 0  # its place in the graph, oldest first

    group = property(lambda self: self.node.group)
    requires_grad = property(lambda self: self.node.requires_grad)
    shape = property(lambda self: np.shape(self.value))
    size = property(lambda self: math.prod(self.shape))

    @property
    def call(self) -> Node:
        """Each result of an op such as `scan` is shown as made from that op's own arguments."""
        return self.node.parents[0][1] if self.node.op is pick else self.node

    @property
    def op(self) -> Op | None:
        return self.call.op

    def sources(self) -> list["Vertex"]:
        return list(dict.fromkeys(arg for arg in self.arguments if isinstance(arg, Vertex)))


def vertices_under(root: Tensor, names: Names) -> list[Vertex]:
    """All that `root` was made from, constants too, oldest first."""
    memory.restore([root.node])
    vertices: dict[object, Vertex] = {}
    for node in sorted(history([root.node], with_constants=True), key=lambda node: node.order):
        if isinstance(node.out, tuple):
            continue
        vertex = Vertex(node, node.out if node.op else root.value, names.of_node(node))
        call = vertex.call
        vertex.arguments = list(call.args)
        for position, parent in (*call.parents, *call.constants):
            vertex.arguments[position] = vertices[parent]
            vertices[parent].value = call.args[position]
        for position, arg in enumerate(vertex.arguments):
            if (name := names.of_array(arg, node.order)) and arg.dtype.kind == "f":
                key = name, arg.shape, hash(arg.tobytes())
                vertex.arguments[position] = vertices.setdefault(key, Vertex(Node(), arg, name))
        vertices[node] = vertex
    for order, vertex in enumerate(vertices.values()):
        vertex.order = order
    return list(vertices.values())


@enable_grad()
def replay(steps: Iterable[Vertex], inputs: Mapping[Vertex, Array]) -> dict[Vertex, Array]:
    """Run the steps again, with `inputs` in the place of some of their arguments."""
    made = dict(inputs)
    for step in steps:
        seen = zip(step.arguments, step.call.args, strict=True)
        args = [made.get(arg, value) if isinstance(arg, Vertex) else value for arg, value in seen]
        made[step] = apply(step.op, tuple(args))  # type: ignore[arg-type]
        if step.call is not step.node:
            made[step] = pick(made[step], step.node.args[1])
    return made


def seed_of(root: Vertex) -> Array:
    """The gradient that flows in: ones, or what was passed to `backward`."""
    is_given = root.size != 1 and root.node.grad is not None
    return root.node.grad if is_given else np.ones_like(root.value)


@np.errstate(all="ignore")  # a NaN is no error here: a picture is the way to see where it starts
def gradients_of(root: Vertex, vertices: list[Vertex]) -> dict[Vertex, Array]:
    """Those of one backward pass. No `.grad` changes."""
    found = checked_backprop({root.node: seed_of(root)}, targets={v.node for v in vertices})
    return {vertex: found[vertex.node] for vertex in vertices if vertex.node in found}
