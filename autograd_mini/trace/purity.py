"""The allow-list: code that is known to be pure, and kinds of object that can be watched."""

import collections
import functools
import operator
import random
import sys
import types
from pathlib import Path

import numpy as np

# fmt: off
PURE_PACKAGES = {
    "numpy", "scipy", "math", "cmath", "operator", "_operator", "functools", "_functools",
    "itertools", "collections", "dataclasses", "typing", "abc", "enum", "numbers", "contextlib",
    "copy", "fractions", "types",
}
PURE_BUILTINS = {
    "abs", "all", "any", "bool", "bytes", "callable", "complex", "dict", "divmod", "enumerate",
    "filter", "float", "format", "frozenset", "getattr", "hasattr", "hash", "int", "isinstance",
    "issubclass", "iter", "len", "list", "map", "max", "min", "next", "object", "pow", "property",
    "range", "repr", "reversed", "round", "set", "setattr", "slice", "sorted", "staticmethod",
    "classmethod", "str", "sum", "super", "tuple", "type", "vars", "zip", "__build_class__",
}
# The parts of those packages, and of ours, that draw random numbers, or read or write the world.
IMPURE_MODULES = (
    "numpy.random", "numpy.ctypeslib", "scipy.io", "scipy.datasets", "scipy.stats.qmc",
)
IMPURE_NAMES = {
    "load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "open_memmap", "load_npz",
    "save", "savez", "savez_compressed", "savetxt", "save_npz", "seterr", "datetime64",
    "read_table", "read_features", "audit",
}
UNCHANGING = (
    int, float, complex, str, bytes, range, type(None), type(...), type(NotImplemented),
    np.number, np.bool_, np.dtype, types.MemberDescriptorType, collections._tuplegetter,  # type: ignore[attr-defined]
)
# Types whose whole state is the objects that they hold. So is that of a class written in Python.
FIXED_HOLDERS = (tuple, frozenset, slice, types.MethodType, types.UnionType, types.GenericAlias)
HOLDERS = (
    *FIXED_HOLDERS, object, list, set, dict, collections.OrderedDict, collections.defaultdict,
    collections.deque, types.CellType, types.SimpleNamespace, types.MappingProxyType,
    functools.partial, property, operator.itemgetter,
)
# fmt: on
IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE, which no class written in Python has
_HOME = Path(__file__).parents[2]


def is_written_in_c(kind: type) -> bool:
    return bool(kind.__flags__ & IMMUTABLE_TYPE)


def is_holder(item: object) -> bool:
    """Whether all its state is the objects that it holds."""
    return all(base in HOLDERS or not is_written_in_c(base) for base in type(item).__mro__)


def is_plain_instance(item: object) -> bool:
    """Whether all its state is in its `__dict__`, and all its code is of the kind that we read."""
    return hasattr(item, "__dict__") and not any(
        is_written_in_c(base) or is_trusted_class(base) or "__slots__" in vars(base)
        for base in type(item).__mro__[:-1]
    )


def is_trusted_class(kind: type) -> bool:
    """A class that a library makes for the user may carry the library's name, but is not in it."""
    home = sys.modules.get(kind.__module__)
    return is_trusted(kind.__module__) and getattr(home, kind.__name__, None) is kind


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


@functools.cache
def is_trusted(module: object) -> bool:
    """Whether its code is taken to be pure, but for the listed parts, without a look at it."""
    if package_of(module) in ("autograd_mini", "nn"):  # unless it is a user's own nn.py
        return (
            Path(getattr(sys.modules.get(package_of(module)), "__file__", "")).parent.parent
            == _HOME
        )
    return package_of(module) in PURE_PACKAGES


def is_pure(item: object, module: str | None = None) -> bool:
    """For a function or a class that we do not look into."""
    if isinstance(item, np.ufunc):
        return not item.__name__.endswith("(vectorized)")  # np.frompyfunc hides its function
    owner = getattr(item, "__objclass__", item)
    module, name = module or getattr(owner, "__module__", ""), getattr(owner, "__name__", "")
    if module == "builtins":
        return name in PURE_BUILTINS or (isinstance(item, type) and issubclass(item, BaseException))
    is_excepted = name in IMPURE_NAMES or str(module).startswith(IMPURE_MODULES)
    return is_trusted(module) and not is_excepted


def is_generator(item: object) -> bool:
    if isinstance(item, random.Random):
        return not isinstance(item, random.SystemRandom)
    return type(item).__module__.startswith("numpy.random") and not callable(item)
