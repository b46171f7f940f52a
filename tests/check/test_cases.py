"""Each case gets what its comments state, from the check and from running it."""

import pytest

from tests.check.judging import faults_of_the_check, faults_of_the_run
from tests.check.markdown import OPENING, Program, all_programs
from tests.check.running import Runner

PROGRAMS = {program.name: program for program in all_programs()}


@pytest.fixture(scope="module")
def runner():
    with Runner() as running:
        yield running


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_check(name, tmp_path):
    if not PROGRAMS[name].can_be_checked:
        pytest.skip(f"needs {PROGRAMS[name].needs}")
    assert faults_of_the_check(PROGRAMS[name], tmp_path) == []


@pytest.mark.parametrize("name", [name for name, program in PROGRAMS.items() if program.is_run])
def test_the_run(name, runner):
    outcome = runner.run(PROGRAMS[name])
    if outcome["missing"]:
        pytest.skip(f"needs {outcome['missing']}")
    assert faults_of_the_run(PROGRAMS[name], outcome) == []


@pytest.mark.parametrize(
    "text",
    [
        "torch.ones(2)  # tensor: cuda float32 (2,)",
        "torch.ones(2)  # tensor: cpu float32 (2, ?)",
        "torch.ones(2)  # error: shape-mismatch",
        "torch.ones(2) + torch.ones(3)",
        "if False:\n    torch.ones(2)  # tensor: cpu float32 (2,)",
    ],
)
def test_an_untrue_case_fails_both_ways(text, runner, tmp_path):
    program = Program("untrue", {"main.py": OPENING + text}, [], True)
    assert faults_of_the_check(program, tmp_path)
    assert faults_of_the_run(program, runner.run(program))


def test_a_quiet_case_fails_if_its_end_is_not_reached(tmp_path):
    assert faults_of_the_check(
        Program("lost", {"main.py": OPENING + "if False:\n    torch.ones(2)"}, [], True), tmp_path
    )
