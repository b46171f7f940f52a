"""Every Python block in the docs is type-checked, and run unless it shows an error."""

import re
import runpy

import ops_page
import pytest
from mypy_runner import ROOT, findings, run_mypy

BLOCKS = {
    f"{page.stem.replace('-', '_').lower()}_{number}.py": code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S), 1)
}


def shown_errors(code):
    lines = enumerate(code.splitlines(), 1)
    return {n: ["E: " + m[1].replace("  [", " [")] for n, line in lines if (m := re.search(r"# error: (.*)", line))}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    for name, code in BLOCKS.items():
        (folder / name).write_text(code)
    return folder


@pytest.fixture(scope="module")
def found(folder):
    return findings(run_mypy(*(folder / name for name in BLOCKS)))


@pytest.mark.parametrize("name", BLOCKS)
def test_mypy_says_what_the_block_shows(name, found):
    assert not re.search(r"\bcast\(|type: ignore", BLOCKS[name])
    assert dict(found[name]) == shown_errors(BLOCKS[name])


@pytest.mark.parametrize("name", [name for name, code in BLOCKS.items() if not shown_errors(code)])
def test_the_block_runs(name, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(folder / name), run_name="__main__")


def test_the_table_of_ops_is_current():
    assert ops_page.PAGE.read_text() == ops_page.page(), "run: python tests/ops_page.py"
