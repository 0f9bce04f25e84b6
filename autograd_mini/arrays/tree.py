"""Lists, tuples and dicts of values, taken apart and put together again."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

Leaf = Any  # an array, a number, or anything else that is no container
Tree = Any  # a leaf, None, or a list, tuple or dict of trees
Structure = Any  # None for a leaf, else (type, keys or None, the members' structures)


def flatten(tree: Tree) -> tuple[list[Leaf], Structure]:
    leaves: list[Leaf] = []
    return leaves, _take_apart(tree, leaves)


def _take_apart(tree: Tree, leaves: list[Leaf]) -> Structure:
    kind, keys = type(tree), None
    if kind is dict or kind is OrderedDict:
        keys, tree = tuple(tree), tree.values()
    elif tree is None:
        tree = ()
    elif not (
        kind is list or kind is tuple or (isinstance(tree, tuple) and hasattr(kind, "_fields"))
    ):
        leaves.append(tree)
        return None
    return kind, keys, tuple([_take_apart(member, leaves) for member in tree])


def unflatten(structure: Structure, leaves: Iterable[Leaf]) -> Tree:
    return _put_together(structure, iter(leaves))


def _put_together(structure: Structure, leaves: Iterator[Leaf]) -> Tree:
    if structure is None:
        return next(leaves)
    kind, keys, inner = structure
    if any(inner):
        members = [next(leaves) if s is None else _put_together(s, leaves) for s in inner]
    else:
        members = [*islice(leaves, len(inner))]
    if keys is not None:
        return kind(zip(keys, members, strict=True))
    return kind(members) if kind is list or kind is tuple else kind(*members)


def tree_map(function: Callable[[Leaf], Leaf], tree: Tree) -> Tree:
    """`tree` with `function` applied to each leaf. That includes the ends of a slice."""
    kind = type(tree)
    if kind is tuple or kind is list:
        return kind([tree_map(function, member) for member in tree])
    if kind is slice:
        return slice(*[tree_map(function, end) for end in (tree.start, tree.stop, tree.step)])
    if kind is dict or kind is OrderedDict:
        return kind({key: tree_map(function, member) for key, member in tree.items()})
    if isinstance(tree, tuple) and hasattr(kind, "_fields"):
        return kind(*tree_map(function, tuple(tree)))
    return None if tree is None else function(tree)


def all_leaves(tree: Tree) -> list[Leaf]:
    """The leaves that `tree_map` visits. Unlike `flatten`, that looks into slices."""
    leaves: list[Leaf] = []
    tree_map(leaves.append, tree)
    return leaves


def leaves_like(structure: Structure, tree: Tree, path: str) -> list[tuple[str, Leaf]]:
    """The members of `tree` at the leaves of `structure`, each with its path, as in `x[0]['W']`."""
    if structure is None:
        return [(path, tree)]
    _, keys, inner = structure
    if not inner:
        return []
    if tree is None:  # it stands for each of its members
        tree = dict.fromkeys(keys) if keys is not None else [None] * len(inner)
    if keys is not None and not (isinstance(tree, dict) and set(tree) == set(keys)):
        raise ValueError(f"{path} must be a dict with the keys {list(keys)}")
    if keys is None and (not hasattr(tree, "__len__") or len(tree) != len(inner)):
        raise ValueError(f"{path} must be a list or tuple of length {len(inner)}")
    members = zip(keys or range(len(inner)), inner, strict=True)
    return [leaf for key, s in members for leaf in leaves_like(s, tree[key], f"{path}[{key!r}]")]
