"""The code in the manual and the examples runs, and prints what the manual shows."""

import re
import runpy
import shlex
from pathlib import Path

import nbclient
import nbformat
import pytest

import autograd_mini as ag
import nn
from autograd_mini.arrays.operators import OPS
from nn.checking.mistakes import SLIPS
from nn.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"```python\n(.*?)```\n(?:```text\n(.*?)```)?", re.DOTALL)


def text_of(path):
    return (ROOT / path).read_text(encoding="utf-8")


def without_rounding(text):
    return re.sub(r"(\d\.\de-1[3-9]|0) +(?=pass)", "", text).split()


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, capsys):
    text, space = text_of(page), {}
    for code, shown in BLOCK.findall(text):
        exec(code, space)
        assert without_rounding(capsys.readouterr().out) == without_rounding(shown)
    Path("flowers.csv").write_bytes((ROOT / "nn" / "data" / "iris.csv").read_bytes())
    for line in re.findall(r"^autograd-mini ([^>\n]*)", text, re.MULTILINE):
        assert main(shlex.split(line)) == 0
    for link in re.findall(r'(?:\]\(|src=")([\w./-]+)', text):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("page", ["README.md", "docs/checking.md"])
def test_commands_print_what_is_shown(page, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    command, *shown = re.search(r"```console\n(.*?)\n```", text_of(page), re.DOTALL)[1].split("\n")
    main(shlex.split(command)[2:])
    printed = list(map(without_rounding, capsys.readouterr().out.splitlines()))
    assert [x for x in shown if without_rounding(x) not in [*printed, ["…"]]] == []


def test_the_manual_lists_every_name():
    words = set(re.findall(r"\w+", text_of("docs/reference.md")))
    functions = {getattr(function, "__name__", function) for function in OPS}
    functions -= {"getitem", "setitem", "iadd"}  # the operators
    assert {*ag.__all__, *nn.__all__, *functions} - words == set()
    assert {slip.name for slip in SLIPS} <= set(re.findall(r"\w+", text_of("docs/comparing.md")))


def test_one_command_draws_every_picture(tmp_path):
    runpy.run_path(ROOT / "docs" / "pictures.py")["main"](tmp_path)
    assert {p.name for p in tmp_path.iterdir()} == {p.name for p in ROOT.glob("docs/pictures/*")}


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(example, capsys):
    runpy.run_path(example)  # each asserts its own result
    assert capsys.readouterr().out


def test_the_notebook_shows_everything_inline():
    notebook = nbformat.read(ROOT / "examples" / "lesson.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=120).execute()
    results = [
        out.data for cell in notebook.cells for out in cell.get("outputs", []) if "data" in out
    ]
    kinds = {kind for data in results for kind in data}
    assert {"image/svg+xml", "text/latex", "text/html", "image/png"} <= kinds
    pages = [data.get("text/html", "") for data in results]
    assert any(page.startswith("<iframe") and "Your turn" in page for page in pages)
    assert "dZ1 is the first wrong value" in pages[-2]
    assert "first wrong value, line 10" in results[-1]["image/svg+xml"].replace("&#160;", " ")
