import json
import os
import subprocess
from types import SimpleNamespace

import pytest

from typednn._cli import main


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files, given by name, into an empty project that is the current folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".git").mkdir()

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path

    return write


@pytest.fixture
def git(project, tmp_path, monkeypatch):
    """Makes the project a repository, and runs git there."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)

    def run(*words):
        author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.run(["git", *author, *words], cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    run("init")
    return run


@pytest.fixture
def typednn(capsys):
    """Runs the command in this process."""

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def found(typednn):
    """The file and line of each finding of a check."""

    def run(*arguments):
        result = json.loads(typednn("check", "--format=json", *arguments).out)
        assert [notice for notice in result["unchecked"] if notice["kind"] == "internal-error"] == []
        return [f"{finding['path']}:{finding['line']}" for finding in result["findings"]]

    return run
