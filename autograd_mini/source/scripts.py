"""Runs a script or a notebook inside this process, much as `python` or Jupyter would."""

import json
import os
import re
import sys
import tokenize
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from .session import Session

CELL = re.compile(r"(.*\.ipynb), cell (\d+)")
TRANSPARENT_MAGIC = re.compile(r"^%%(time|capture)\b.*|(?<![^\n])([ \t]*)%time +")
MAGIC = re.compile(r"^([ \t]*)(%[a-zA-Z]\w+( .*)?|![^=].*|\?[\w.]+|[\w.]+\?+)$", re.MULTILINE)


def run_file(session: Session, path: Path, argv: Sequence[str], main: ModuleType) -> None:
    """Run the file's code in the namespace of `main`, which stands in for `__main__`."""
    main.__file__ = str(path)
    is_notebook = path.suffix == ".ipynb"
    if is_notebook:
        vars(main)["display"] = print
        parts = list(_cells(path))
    else:
        with tokenize.open(path) as file:
            parts = [(file.read(), str(path))]
    with _as_main(path, argv, main):
        if is_notebook:
            os.chdir(path.parent)
        for text, name in parts:
            exec(session.compile(text, name), vars(main))


def split_cell(file: str) -> tuple[str, int | None]:
    """The path in a Site's `file`, and the number of the cell (from 1) if it is a notebook's."""
    found = CELL.fullmatch(file)
    return (found[1], int(found[2])) if found else (file, None)


def _cells(path: Path) -> Iterator[tuple[str, str]]:
    for number, cell in enumerate(json.loads(path.read_bytes())["cells"], 1):
        text = TRANSPARENT_MAGIC.sub(r"\2", "".join(cell["source"]))
        if cell["cell_type"] == "code" and not text.startswith("%%"):
            yield MAGIC.sub(r"\1pass", text), f"{path}, cell {number}"


@contextmanager
def _as_main(path: Path, argv: Sequence[str], main: ModuleType) -> Iterator[None]:
    folder = str(path.resolve().parent)
    # A neighbour such as nn.py or utils.py must win over a module that this process has loaded.
    neighbours = {entry.stem for entry in Path(folder).iterdir()} & set(sys.modules)
    shadowed = {
        name
        for name in neighbours - sys.stdlib_module_names - {"numpy", "autograd_mini"}
        if getattr(PathFinder.find_spec(name, [folder]), "origin", None)
    }
    hidden = [name for name in sys.modules if name.partition(".")[0] in {"__main__", *shadowed}]
    modules = {name: sys.modules.pop(name) for name in hidden}
    before = sys.argv, sys.path[:], os.getcwd()
    sys.modules["__main__"], sys.argv = main, [str(path), *argv]
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.argv, sys.path[:] = before[:2]
        os.chdir(before[2])
        for name in [name for name in sys.modules if name.partition(".")[0] in shadowed]:
            del sys.modules[name]
        sys.modules.update(modules)
