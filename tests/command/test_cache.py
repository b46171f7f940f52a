"""The cache spares work, and never changes a report."""

import json
import random
from pathlib import Path

import pytest

from tests.command.programs import CLEAN, FIXED_MODEL, MODEL, SCRIPT, WRONG
from typednn._check.project import cache
from typednn._cli.tasks import Performer


@pytest.fixture
def worked_on(typednn, monkeypatch):
    """The names of the files for which a check did a task."""
    names, perform = set(), Performer.__call__
    monkeypatch.setattr(Performer, "__call__", lambda self, task: names.add(task.path.name) or perform(self, task))

    def run(*arguments):
        names.clear()
        typednn("check", *arguments)
        return set(names)

    return run


def test_only_what_depends_on_an_edit_is_checked_again(project, worked_on):
    project({"model.py": MODEL, "train.py": SCRIPT, "other.py": WRONG})
    assert worked_on() == {"model.py", "train.py", "other.py"}
    assert worked_on() == worked_on("--format=sarif") == set()
    project({"model.py": FIXED_MODEL})
    assert worked_on() == {"model.py", "train.py"}
    project({"new.py": CLEAN})
    assert worked_on() == {"new.py"}
    assert len(worked_on("--no-cache")) == 4


def test_the_report_is_that_of_a_check_without_the_cache_through_any_changes(project, typednn):
    widths = [None, "WIDTH = 4\n", "WIDTH = 5\n"]
    choices = {
        "train.py": [SCRIPT.replace("8, 4", "8, WIDTH").replace("net =", "from sizes import WIDTH\nnet ="), SCRIPT],
        "model.py": [None, MODEL, FIXED_MODEL, "def f(:", MODEL.replace("y + offset", "y + offset  # typednn: ignore")],
        "src/model.py": [None, MODEL],
        "sizes.py": widths,
        "sizes/__init__.py": widths,
        "__init__.py": [None, ""],
        "pyproject.toml": [None, "[tool.typednn]\nignore = ['shape-mismatch']\n"],
    }
    folder, generator, reports = project({"train.py": choices["train.py"][0]}), random.Random(0), set()
    for _ in range(40):
        name = generator.choice(list(choices))
        if (text := generator.choice(choices[name])) is None:
            (folder / name).unlink(missing_ok=True)
        else:
            project({name: text})
        words = ["check", "--format=json", generator.choice([".", "train.py"])]
        reports.add(report := typednn(*words).out)
        assert report == typednn(*words, "--no-cache").out
    assert len(reports) > 10


def test_a_damaged_cache_or_another_version_is_only_a_miss(project, found, worked_on, monkeypatch):
    folder = project({"a.py": WRONG})
    found()
    for damage in (lambda text: text[:-9], lambda text: text.replace('"Finding"', '"Notice"'), lambda text: "[]"):
        for file in (folder / ".typednn_cache").glob("*.json"):
            assert json.loads(file.read_text())
            file.write_text(damage(file.read_text()))
        assert found() == ["a.py:2"]
    monkeypatch.setattr(cache, "_fingerprint", lambda: "another")
    assert worked_on() == {"a.py"}


def test_the_cache_hides_from_git_and_is_not_written_unasked_or_through_a_link(project, git, found, tmp_path_factory):
    folder = project({"a.py": WRONG})
    assert found("--no-cache") and not (folder / ".typednn_cache").exists()
    assert found() and git("status", "--porcelain") == "?? a.py\n"
    (folder / ".typednn_cache").rename(folder / ".old")
    (folder / ".typednn_cache").symlink_to(elsewhere := tmp_path_factory.mktemp("elsewhere"))
    assert found() and not any(Path(elsewhere).iterdir())
