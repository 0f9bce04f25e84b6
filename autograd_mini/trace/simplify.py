"""Rewrites that leave every result the same, applied as each call is written down."""

import operator

import numpy as np

from ..core.op import Array
from .program import Variable

RIGHT_NEUTRAL = {np.multiply: 1, np.divide: 1, np.power: 1, np.subtract: 0}


def number_in(operand: object) -> Array:
    """The value of a literal or of a constant scalar, else None."""
    if isinstance(operand, Variable):
        return operand.constant if operand.shape == () else None
    return operand if isinstance(operand, int | float) else None


def simplified(node: Variable) -> Variable:
    """An earlier node that equals this one, or else this one, perhaps in a cheaper form."""
    if isinstance(node.function, np.ufunc) and not node.function.signature and not node.options:
        _drop_needless_broadcasts(node)
    same = _passed_through(node)
    if not isinstance(same, Variable) or same.is_number or node.is_number:
        return node
    return same if (same.shape, same.dtype) == (node.shape, node.dtype) else node


def _drop_needless_broadcasts(node: Variable) -> None:
    if not any(operand.function is np.broadcast_to for operand in node.operands):
        return
    args = [a.args[0] if getattr(a, "function", None) is np.broadcast_to else a for a in node.args]
    operands = [arg for arg in args if isinstance(arg, Variable)]
    keeps_dtype = not any(operand.is_number for operand in operands)
    if keeps_dtype and np.broadcast_shapes(*(o.shape for o in operands)) == node.shape:
        node.args, node.operands = tuple(args), operands


def _passed_through(node: Variable) -> object:
    """The operand that the call returns unchanged, provided that shape and dtype agree."""
    function, args = node.function, node.args
    if node.options:
        return None
    if function in (np.reshape, np.broadcast_to, np.asarray, np.positive):
        return args[0]
    if function is np.transpose and args[1:] == (tuple(range(len(node.shape))),):
        return args[0]
    if function is operator.getitem and type(args[1]) is tuple and not args[1]:
        return args[0]
    if function in RIGHT_NEUTRAL and number_in(args[1]) == RIGHT_NEUTRAL[function]:
        return args[0]
    if function is np.multiply and number_in(args[0]) == 1:
        return args[1]
    return None
