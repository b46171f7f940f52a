"""Every Python block in the docs is type-checked, and run unless it shows an error."""

import re
import runpy
from functools import cache

import pytest
import torch

import typednn
from tests.plugin.runner import ROOT, findings, run_mypy
from tests.project import api_page, ops_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {
    f"{page.stem.replace('-', '_').lower()}_{number}.py": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S), 1)
}


def shown_errors(code):
    """The `# error:` comments by line. One on a line of its own is about the next line."""
    shown = {}
    for number, line in enumerate(code.splitlines(), 1):
        before, found, message = line.partition("# error: ")
        if found:
            shown[number if before.strip() else number + 1] = ["E: " + message.replace("  [", " [")]
    return shown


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
    assert ops_page.PAGE.read_text() == ops_page.page(), "run: python -m tests.project.ops_page"


def test_the_api_reference_is_current():
    assert api_page.PAGE.read_text() == api_page.page(), "run: python -m tests.project.api_page"


def test_every_public_name_has_a_docstring():
    names = [found for section in api_page.public_names().values() for found in section]
    documented = {api_page.name_of(n): api_page.docstring(n, api_page.top_level(module)) for module, n in names}
    assert set(documented) > set(typednn.__all__)
    assert [name for name, text in documented.items() if not text] == []


def test_the_ported_model_loads_the_old_checkpoint(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, ported, further = (runpy.run_path(str(folder / f"porting_{n}.py"))["Net"] for n in (1, 2, 3))
    old, images = before().eval(), torch.randn(2, 1, 28, 28)
    old.load_state_dict(torch.load("net.pt", weights_only=True))
    for new in (ported(), further(typednn.Cpu())):
        typednn.load(new, "net.pt")
        assert torch.equal(new.eval()(images), old(images))
        new.load_state_dict(old.state_dict())


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


@cache
def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
