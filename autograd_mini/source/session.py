"""Puts rewritten code in the place of the user's functions and modules, and takes it out again."""

import builtins
import functools
import gc
import linecache
import sys
import sysconfig
import threading
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from .rewrite import Recorder, rewritten

LIBRARIES = [Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1]]
_one_at_a_time = threading.RLock()


@functools.cache
def is_users(file: str) -> bool:
    """Whether code from this file is the user's own, and not Python's or an installed library's."""
    if file.startswith("<"):
        return file.startswith(("<ipython", "<python-input", "<doctest"))
    path = Path(file).resolve()
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not installed and not any(path.is_relative_to(folder) for folder in LIBRARIES)


class Session:
    """While it is open, the code that it follows, and modules newly imported, report to `recorder`.

    `edited` maps a file's name to a text that is run in its place. No file is ever written.
    """

    def __init__(self, recorder: Recorder, edited: Mapping[str, str] | None = None) -> None:
        self.recorder, self.edited = recorder, edited or {}
        self.texts: set[str] = set()  # of all files that were rewritten
        self._files: set[str] = set()
        self._swapped: dict[FunctionType, CodeType] = {}
        self._imported: dict[str, ModuleSpec] = {}

    def __enter__(self) -> "Session":
        _one_at_a_time.acquire()
        self._outer = vars(builtins)["__recorder__"]
        vars(builtins)["__recorder__"] = _Following(self)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)  # type: ignore[arg-type]
        return self

    def __exit__(self, *error: object) -> None:
        sys.meta_path.remove(self)  # type: ignore[arg-type]
        vars(builtins)["__recorder__"] = self._outer
        for function, code in self._swapped.items():
            function.__code__ = code
        for name, spec in self._imported.items():
            if getattr(sys.modules.get(name), "__spec__", None) is spec:
                del sys.modules[name]
        _one_at_a_time.release()

    def compile(self, text: str, file: str) -> CodeType:
        self._files.add(file)
        self.texts.add(text := self.edited.get(file, text))
        return rewritten(text, file)

    def follow(self, function: Any) -> Any:
        """Rewrite all functions from the file, or notebook cell, that defines this callable."""
        inner = getattr(function, "__func__", function)
        if type(inner) is FunctionType:
            file = inner.__code__.co_filename
            if file not in self._files:
                self._swap_functions(file)
        elif callable(function):
            method = function.__init__ if isinstance(function, type) else type(function).__call__  # type: ignore[misc]
            if type(method) is FunctionType:
                self.follow(method)
        return function

    def _swap_functions(self, file: str) -> None:
        self._files.add(file)
        linecache.checkcache(file)
        if not is_users(file) or not (text := "".join(linecache.getlines(file))):
            return
        try:
            codes = list(_codes(self.compile(text, file)))
        except SyntaxError:  # a cell that only IPython can read
            return
        for function in gc.get_objects():
            if type(function) is FunctionType and function.__code__.co_filename == file:
                old = function.__code__
                twins = [new for new in codes if _identity(new) == _identity(old)]
                if len(twins) == 1:
                    self._swapped[function], function.__code__ = old, twins[0]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Python calls this for each new import."""
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and isinstance(spec.loader, SourceFileLoader) and is_users(spec.loader.path)):
            return None
        loader = spec.loader
        loader.get_code = lambda name: self.compile(loader.get_source(name) or "", loader.path)  # type: ignore
        self._imported[name] = spec
        return spec


class _Following:
    """The session's recorder, but each function that gets called is followed first."""

    def __init__(self, session: Session) -> None:
        self.session = session
        for hook in vars(Recorder).keys() - {"callee"}:
            if not hook.startswith("_"):
                setattr(self, hook, getattr(session.recorder, hook))

    def callee(self, site: Any, function: Any) -> Any:
        return self.session.recorder.callee(site, self.session.follow(function))


def followed(function: Any) -> Any:
    """`function`, made to report to the open Session. For a call that no rewritten code makes."""
    return vars(builtins)["__recorder__"].session.follow(function)


def _codes(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes(constant)


def _identity(code: CodeType) -> tuple[object, ...]:
    arguments = code.co_varnames[: code.co_argcount]
    return code.co_name, code.co_firstlineno, arguments, code.co_freevars
