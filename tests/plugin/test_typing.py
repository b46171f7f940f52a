"""Each file in `cases` pins every error (message and code) and revealed type that mypy gives for it."""

import re

import pytest

from tests.plugin.runner import ROOT, expectations, findings, run_mypy

CASES = sorted((ROOT / "tests" / "plugin" / "cases").glob("*.py"))


@pytest.fixture(scope="module")
def output():
    return run_mypy(*CASES)


@pytest.fixture(scope="module")
def found(output):
    return findings(output)


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_case(case, found):
    assert dict(found[case.name]) == dict(expectations(case))


def test_revealed_types_have_public_names(output):
    # Where the value is used further, it must keep its real type.
    revealed = [line for line in output.splitlines() if "Revealed type" in line and "stock.py" not in line]
    assert any('"typednn.Tensor[typednn.Cpu, ' in line for line in revealed)
    assert [line for line in revealed if re.search(r"typednn[\w.]*\._", line)] == []


def test_showing_what_is_unchecked_changes_no_other_verdict(tmp_path):
    for case in CASES:
        (tmp_path / case.name).write_text(f'{case.read_text()}# mypy: enable-error-code="unchecked-tensor"\n')
    found = findings(run_mypy(*tmp_path.glob("*.py")))
    for case in CASES:
        others = {line: [m for m in said if "[unchecked-tensor]" not in m] for line, said in found[case.name].items()}
        assert {line: said for line, said in others.items() if said} == dict(expectations(case)), case.name
