"""`autograd-mini audit`."""

from pathlib import Path

from nn.cli import main

SLIP = Path(__file__).parents[3] / "examples" / "slips" / "image_network.py"


def test_a_fault_is_printed_and_drawn(tmp_path, capsys):
    assert main(["audit", str(SLIP), "-o", str(tmp_path / "graph.dot")]) == 1
    assert "right:  error = weights[k].T @ delta" in capsys.readouterr().out
    assert "weights" in (tmp_path / "graph.dot").read_text(encoding="utf-8")


def test_a_pass_has_status_0_and_the_script_gets_its_arguments(tmp_path, capsys):
    text = SLIP.read_text(encoding="utf-8").replace("weights[k] @", "weights[k].T @")
    check = "import sys\nassert sys.argv[1:] == ['--fast', '-o', 'x']\n"
    (tmp_path / "right.py").write_text(check + text, encoding="utf-8")
    assert main(["audit", str(tmp_path / "right.py"), "--fast", "--", "-o", "x"]) == 0
    assert main(["audit", str(tmp_path / "right.py")]) == 1
    assert "line 2 of right.py with AssertionError" in capsys.readouterr().out


def test_a_missing_file(capsys):
    assert main(["audit", "missing.py"]) == 1
    assert "missing.py: No such file" in capsys.readouterr().err
