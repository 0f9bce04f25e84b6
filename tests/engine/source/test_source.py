"""Rewritten code reports what it does, and behaves as the original."""

import json
import sys
from types import ModuleType

import numpy as np
import pytest

from autograd_mini.source import Recorder, Session, run_file

AWKWARD = """
import dataclasses, enum
import numpy as np
log = []
def noted(x):
    log.append(x)
    return x
class Base:
    def size(self): return 2
@dataclasses.dataclass
class Child(Base):
    count: int = 1
    T = 3
    def size(self):
        self.__hidden = super().size()
        self.__hidden **= 3
        return self.__hidden + self.T
class Colour(enum.Enum):
    RED = 1
a = np.arange(6.0)
noted([a])[noted(0)][noted(1):4] += noted(2)
first, *rest = b = [k * 2 for k in range(4) if 0 < k < 3]
match -1:
    case -1 | 1 + 2j: matched = f"{first + 1:>{first}}"
def steps():
    got = yield 1
    yield got
table = {**{"a": 1}, "b": -first}
table["a"] = table["c"] = (lambda x, y=1 + 1: x @ x * y)(a)
outcome = repr((log, Child().size(), Child(), list(Colour), a, rest, b, matched, [*steps()], table))
"""


class Names(Recorder):
    def __init__(self):
        self.seen = []

    def assigned(self, site, name, value):
        self.seen.append(name)


def run(path, recorder=None, argv=(), edited=None):
    main = ModuleType("__main__")
    with Session(recorder or Recorder(), edited) as session:
        run_file(session, path, argv, main)
    return main


def test_awkward_python_behaves_as_before(tmp_path):
    (tmp_path / "awkward.py").write_text(AWKWARD)
    plain = {"__name__": "__main__"}
    exec(AWKWARD, plain)
    assert run(tmp_path / "awkward.py").outcome == plain["outcome"]


def helper(x):
    doubled = 2 * x
    return doubled


def test_a_function_and_its_helpers_report_and_are_put_back():
    scale = 3

    def f(x):
        y, z = helper(x), scale
        y += z
        return y

    names, code = Names(), helper.__code__
    with Session(names) as session:
        assert session.follow(f)(np.ones(2)).tolist() == [5, 5]
    assert names.seen == ["doubled", "y", "z", "y"]
    assert helper.__code__ is code


def test_a_neighbour_wins_over_a_loaded_module_and_can_be_edited(tmp_path):
    import nn

    (tmp_path / "nn.py").write_text("size = 1")
    (tmp_path / "main.py").write_text("import nn, sys\nfound = nn.size, sys.argv[1:]")
    names = Names()
    assert run(tmp_path / "main.py", names, ["-v"]).found == (1, ["-v"])
    assert names.seen == ["size", "found"]
    edited = {str(tmp_path.resolve() / "nn.py"): "size = 2"}
    assert run(tmp_path / "main.py", edited=edited).found == (2, [])
    assert sys.modules["nn"] is nn
    assert {path.name for path in tmp_path.iterdir()} == {"nn.py", "main.py"}


@pytest.mark.parametrize("magic", ["%matplotlib inline\n", "%%time\n", "!ls\n", "%time "])
def test_a_notebook_runs_without_its_magics(tmp_path, magic):
    cells = [("markdown", "# Title"), ("code", "%%bash\nls -l"), ("code", magic + "x = 7 % 4")]
    notebook = {"cells": [{"cell_type": kind, "source": [text]} for kind, text in cells]}
    (tmp_path / "n.ipynb").write_text(json.dumps(notebook))
    assert run(tmp_path / "n.ipynb").x == 3
