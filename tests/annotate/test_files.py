"""Files and settings keep all that `annotate` does not mean to change."""

import subprocess

import pytest

from typednn._annotate.mypy_settings import MypySettings
from typednn._annotate.verifying import Verifier
from typednn._cli import main

BEFORE = """\
# Größe
import torch  # stays


class Net(torch.nn.Module):  # so does this
\tdef forward(  self,
\t\tx,  # and this
\t):
\t\treturn x  *  2

Net()(torch.ones(3))"""
AFTER = (
    BEFORE.replace("stays\n", "stays\nfrom typednn import Float, Module\nfrom typednn.dims import B, D\n")
    .replace("(torch.nn.Module)", "(Module[D])")
    .replace("x,  #", "x: Float[D, B],  #")
    .replace("\t):", "\t) -> Float[D, B]:")
)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(Verifier, "errors", lambda *_, **__: set())
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "--quiet"], check=True)
    return tmp_path


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    ],
    ids=["plain", "windows", "latin-1"],
)
def test_only_annotations_change_and_the_diff_applies(project, capsysbinary, saved):
    (file := project / "net.py").write_bytes(saved(BEFORE))
    assert main(["annotate"]) == 0
    assert file.read_bytes() == saved(BEFORE) and not (project / "mypy.ini").exists()
    subprocess.run(["git", "-c", "core.autocrlf=false", "apply"], input=capsysbinary.readouterr().out, check=True)
    assert file.read_bytes() == saved(AFTER) and "typednn.mypy" in (project / "mypy.ini").read_text()
    assert main(["annotate"]) == 0
    assert capsysbinary.readouterr().out == b""


def test_a_file_that_cannot_be_read_changes_nothing(project, capsys):
    (project / "net.py").write_text(BEFORE)
    (project / "broken.py").write_text("def (")
    with pytest.raises(SystemExit, match="2"):
        main(["annotate", "--write"])
    assert "broken.py" in capsys.readouterr().err and (project / "net.py").read_text() == BEFORE


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("pyproject.toml", "[project]\r\n", '[project]\r\n\r\n[tool.mypy]\r\nplugins = ["typednn.mypy"]\r\n'),
        ("pyproject.toml", '[tool.mypy]\nplugins = ["mine"]  # ours\n', '["mine", "typednn.mypy"]  # ours\n'),
        ("setup.cfg", "[flake8]\n[mypy]\n# why\nstrict = True\n", "[mypy]\nplugins = typednn.mypy\n"),
        ("mypy.ini", "[mypy]\nplugins =\n  mine\nallow_redefinition = False\n", "plugins = typednn.mypy,\n  mine\n"),
    ],
)
def test_the_plugin_joins_the_settings_that_there_are(tmp_path, name, before, after):
    (tmp_path / name).write_bytes(before.encode())
    settings = MypySettings(tmp_path)
    assert settings.path.name == name and after in settings.with_plugin().decode()
    assert settings.with_plugin().count(b"allow_redefinition") == 1
    assert "mine" not in settings.for_verifying()
    settings.path.write_bytes(settings.with_plugin())
    assert MypySettings(tmp_path).with_plugin() == settings.with_plugin()
