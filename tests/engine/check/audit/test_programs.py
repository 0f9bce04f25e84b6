"""Correct programs in many styles pass, and faults planted in their source are found and mended."""

import random

import pytest
from mutants import PROGRAMS, mutants, outcome, with_fixes

import autograd_mini as ag


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_correct_program_passes(path):
    report = ag.audit(path)
    assert report
    assert not report.mistakes


# Here no mutant is the same program at another learning rate, so each must be caught.
@pytest.mark.parametrize(
    "name", ["columns_l2", "layers_adam", "recurrent_adagrad", "per_sample_lists", "attention"]
)
def test_planted_faults_never_pass_and_fixes_work(name, tmp_path):
    path = next(path for path in PROGRAMS if path.stem == name)
    planted = list(mutants(path))
    random.Random(0).shuffle(planted)
    running = (mutant for mutant in planted if outcome(mutant.text) is not None)
    found = 0
    for mutant, _ in zip(running, range(2), strict=False):
        (tmp_path / "mutant.py").write_text(mutant.text)
        report = ag.audit(tmp_path / "mutant.py")
        assert not report.ok, mutant.statement
        for mistake in report.mistakes[:2]:
            if mistake.line == mutant.line and mistake.fix:
                (tmp_path / "mended.py").write_text(with_fixes(mutant.text, [mistake]))
                assert ag.audit(tmp_path / "mended.py")
                found += 1
    assert found


@pytest.mark.parametrize(
    "name, right, wrong",
    [
        ("one_step", "w1 - rate * delta1 * x", "rate * delta1 * x"),
        ("one_step", "b1 - rate * delta1", "rate * delta1 - b1"),
        ("lists_of_floats", "rate * deltas[j] * x[i]", "rate * x[i]"),
        ("likelihood", "rate * surprise.sum()", "rate"),
        ("recurrent_adagrad", "h[t]) * dh", "h[t]) * dc"),
        ("line_fit", "x * (y -", "x * (d_intercept -"),
        ("line_fit", "x * (y - (slope * x + intercept", "x * (y - (slope * x + d_slope"),
        ("one_step", "w1 - rate * delta1 * x", "w1 - rate * x"),
    ],
)
def test_a_fault_that_hides_a_parameter_is_no_pass(name, right, wrong, tmp_path):
    text = next(path for path in PROGRAMS if path.stem == name).read_text()
    assert right in text
    (tmp_path / "mutant.py").write_text(text.replace(right, wrong))
    assert not ag.audit(tmp_path / "mutant.py")


def test_a_flipped_sign_is_blamed_on_the_line_that_has_it(tmp_path):
    text = next(path for path in PROGRAMS if path.stem == "xor_no_cost").read_text()
    (tmp_path / "mutant.py").write_text(text.replace("first += ", "first -= "))
    assert ag.audit(tmp_path / "mutant.py").mistakes[0].fix.startswith("first += ")


@pytest.mark.parametrize("shown", ["(target - again) ** 2 / 2", "target - again"])
@pytest.mark.parametrize("slope, status", [("(1 - h)", "pass"), ("(1 + h)", "fail")])
def test_one_step_and_then_a_second_forward_pass(shown, slope, status, tmp_path):
    text = next(path for path in PROGRAMS if path.stem == "one_step").read_text()
    text += "again = 1 / (1 + exp(-new_w2 / (1 + exp(-(new_w1 * x + new_b1)))))\n"
    (tmp_path / "twice.py").write_text(f"{text.replace('(1 - h)', slope)}print({shown})\n")
    report = ag.audit(tmp_path / "twice.py")
    assert report.status == status
    assert {row.name for row in report.rows} == {"new_w1", "new_w2", "new_b1"}
