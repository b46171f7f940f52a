import json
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
