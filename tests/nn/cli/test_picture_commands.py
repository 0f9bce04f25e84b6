import re
from pathlib import Path

import pytest

import autograd_mini as ag


def test_the_demo(run):
    out = run("demo").out
    assert "PASS: backward() against the closed form" in out
    assert "native back end" in out
    assert float(re.search(r"held-out rows: ([\d.]+)%", out)[1]) >= 90
    assert "δ₁" in Path("iris-graph.svg").read_text(encoding="utf-8")
    assert "Your turn" in Path("iris-steps.html").read_text(encoding="utf-8")


def test_steps_and_numbers(run):
    run("draw 2-2-1 -o walk.html")
    assert "Your turn" in Path("walk.html").read_text(encoding="utf-8")
    assert "δ = " in run("draw 2-2-1 --units --numbers").out
    assert "⎡" in run("derive 2-2-1 --numbers").out


def test_the_demo_without_graphviz(run, monkeypatch):
    monkeypatch.setattr(ag.Diagram, "can_render", staticmethod(lambda: False))
    assert "pip install pygraphviz" in run("demo").err
    assert Path("iris-graph.dot").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("draw 5", "two or more"),
        ("draw 2-2 -o graph.gif", ".svg"),
        ("derive 2-2 --samples 0", "--samples"),
    ],
)
def test_an_error_is_one_line(refusal, line, message):
    assert message in refusal(line)
