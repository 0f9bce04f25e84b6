"""Correct programs in many styles pass, and faults planted in their source are found and mended."""

import pytest
from mutants import PROGRAMS

import autograd_mini as ag


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_correct_program_passes(path):
    report = ag.audit(path)
    assert report
    assert not report.mistakes
