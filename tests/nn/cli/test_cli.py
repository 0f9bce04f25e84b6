import csv
import io
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import autograd_mini as ag
import nn
from nn.cli import EXAMPLES, main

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


def test_the_demo(run):
    out = run("demo").out
    assert "PASS: backward() against the closed form" in out
    assert "native back end" in out
    assert float(re.search(r"held-out rows: ([\d.]+)%", out)[1]) >= 90
    assert "δ₁" in Path("iris-graph.svg").read_text(encoding="utf-8")


def test_the_demo_without_graphviz(run, monkeypatch):
    monkeypatch.setattr(ag.Diagram, "can_render", staticmethod(lambda: False))
    assert "pip install pygraphviz" in run("demo").err
    assert Path("iris-graph.dot").exists()


def test_the_examples_in_the_help_work(run):
    for command, examples in EXAMPLES.items():
        assert examples[0] in run(f"{command} --help").out
        for example in examples:
            assert any(run(example.partition(" >")[0]))


def test_train_then_predict(run):
    assert "20 of 150 rows" in run("train flowers.csv --save net.npz --plots plots").out
    assert {path.stem for path in Path("plots").iterdir()} == {"cost", "gradients", "decisions"}
    lines = IRIS.read_text().splitlines()[1:]
    Path("bare.txt").write_text("\n".join(" ".join(line.split(",")[:4]) for line in lines))
    out = run("predict net.npz flowers.csv").out
    assert out == run("predict net.npz bare.txt").out
    rows = list(csv.DictReader(io.StringIO(out)))
    assert (
        sum(line.endswith(row["prediction"]) for line, row in zip(lines, rows, strict=True)) >= 145
    )


def test_regression_is_in_the_files_own_units(run):
    run("train houses.csv --target 1 --layers 0 --l2 0 --save net.npz")
    Path("new.csv").write_text("age,area\n2,5\n")
    header, value = run("predict net.npz new.csv").out.split()
    assert (header, float(value)) == ("price", pytest.approx(430_000))


def test_class_names_stay_text_in_csv(run):
    Path("odd.csv").write_text('1,=1+1\n2,"a,""b"""\n3,-1x\n')
    run("train odd.csv --epochs 1 --save net.npz")
    header = next(csv.reader(io.StringIO(run("predict net.npz odd.csv").out)))
    assert header == ["prediction", "'-1x", "'=1+1", 'a,"b"']


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "COMMAND"),
        ("train flowers.csv --epochs many", 2, "--epochs"),
        ("train nothing.csv", 1, "nothing.csv: No such file"),
        ("train .", 1, "directory"),
        ("train flowers.csv --layers a,b", 1, "--layers"),
        ("train flowers.csv --holdout 1", 1, "share"),
        ("train flowers.csv --layers 9999999,9999999", 1, "memory"),
        ("train flowers.csv --lr nan", 1, "rate"),
        ("train flowers.csv --target colour", 1, "no column 'colour'"),
        ("train flowers.csv --seed -1", 1, "negative"),
        ("train flowers.csv --save no/net.npz", 1, "folder"),
        ("train flowers.csv --save flowers.csv", 1, "overwrite"),
        ("train flowers.csv --encoding klingon", 1, "klingon"),
        ("train flowers.csv --epochs 99999999999999", 1, "memory"),
        ("train houses.csv --target price --lr 1e9", 1, "diverged"),
        ("train houses.csv --target price --loss bce", 1, "between"),
        ("predict flowers.csv flowers.csv", 1, "not a saved network"),
        ("draw 5", 1, "two or more"),
        ("draw 2-2 -o graph.gif", 1, ".svg"),
        ("derive 2-2 --samples 0", 1, "--samples"),
    ],
)
def test_an_error_is_one_line(run, line, status, message):
    error = run(line, status).err
    assert message in error
    assert error.count("\n") == 1
