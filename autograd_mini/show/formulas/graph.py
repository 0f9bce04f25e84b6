"""The graph under a Tensor, with the values that its forward pass saw."""

from dataclasses import dataclass, field

import numpy as np

from ...arrays import memory
from ...core.graph import Node, history
from ...core.op import Array
from ...core.tensor import Tensor


@dataclass(eq=False)
class Vertex:
    """A Node with its value. Among its `arguments`, each Tensor is a Vertex too."""

    node: Node
    value: Array
    arguments: list[Array] = field(default_factory=list)

    op = property(lambda self: self.node.op)
    order = property(lambda self: self.node.order)
    grad = property(lambda self: self.node.grad)
    name = property(lambda self: self.node.name)
    group = property(lambda self: self.node.group)
    requires_grad = property(lambda self: self.node.requires_grad)
    shape = property(lambda self: getattr(self.value, "shape", ()))
    size = property(lambda self: int(np.prod(self.shape)))

    def sources(self) -> list["Vertex"]:
        return list(dict.fromkeys(arg for arg in self.arguments if isinstance(arg, Vertex)))


def vertices_under(root: Tensor) -> list[Vertex]:
    """All that `root` was made from, constants too, oldest first."""
    memory.restore([root.node])
    nodes = sorted(history([root.node], with_constants=True), key=lambda node: node.order)
    vertices = {node: Vertex(node, node.out if node.op else root.value) for node in nodes}
    for node, vertex in vertices.items():
        vertex.arguments = list(node.args)
        for position, parent in (*node.parents, *node.constants):
            vertex.arguments[position] = vertices[parent]
            vertices[parent].value = node.args[position]
    return list(vertices.values())
