"""Each file in `cases` pins every error (message and code) and revealed type that mypy gives for it."""

import pytest

from tests.plugin.runner import ROOT, expectations, findings, run_mypy

CASES = sorted((ROOT / "tests" / "plugin" / "cases").glob("*.py"))


@pytest.fixture(scope="module")
def found():
    return findings(run_mypy(*CASES))


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_case(case, found):
    assert dict(found[case.name]) == dict(expectations(case))
