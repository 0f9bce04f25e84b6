import shlex
from pathlib import Path

import numpy as np
import pytest

import nn
from nn.cli import main

IRIS = Path(nn.__file__).parent / "data" / "iris.csv"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("flowers.csv", "new-flowers.csv", "digits.csv"):
        Path(name).write_bytes(IRIS.read_bytes())
    rows = np.random.default_rng(0).uniform(1, 9, (60, 2))
    Path("houses.csv").write_text(
        "price,area,age\n" + "".join(f"{9e4 * a - 1e4 * b},{a},{b}\n" for a, b in rows)
    )

    def run(line, status=0):
        try:
            assert main(shlex.split(line)) == status
        except SystemExit as stop:
            assert stop.code == status
        return capsys.readouterr()

    return run


@pytest.fixture
def refusal(run):
    """The one line with which a command fails."""

    def refusal(line, status=1):
        error = run(line, status).err
        assert error.count("\n") == 1
        return error

    return refusal
