"""The plugin leans on mypy's internals in one file, and says so when a mypy does not fit."""

import os
import re
import shutil
import subprocess
import sys

import mypy
import pytest
from mypy.errors import CompileError
from mypy.options import Options

from tests.plugin.runner import CACHE, CONFIG, ROOT, run_mypy
from typednn.mypy import _internals, plugin
from typednn.mypy._dispatcher import TypedNNPlugin
from typednn.mypy._versions import NEWEST_TESTED_MYPY

TESTED = f"{NEWEST_TESTED_MYPY}.0"
COUNT_CALLS = """
import sys
from mypy import build, main, nodes
from mypy.server.subexpr import get_subexpressions
sources, options = main.process_options(sys.argv[1:])
options.per_module_options["compiled"] = {"mypyc": True}  # As mypyc does.
options.preserve_asts = True
files = build.build(sources, options).files
print(*(sum(type(part) is nodes.CallExpr for part in get_subexpressions(files[s.module])) for s in sources))
"""
DOUBLING = """import typednn
def double(n: int) -> int:
    for _ in (1, 2):
        n = n * 2
    return n * 2
"""


def test_the_installed_mypy_fits(capsys):
    assert plugin(TESTED) is TypedNNPlugin
    assert capsys.readouterr().err == ""


def test_a_mypy_that_is_not_compiled_fits(tmp_path):
    without_binaries = shutil.ignore_patterns("*.so", "*.pyd", "typeshed", "__pycache__")
    shutil.copytree(os.path.dirname(mypy.__file__), tmp_path / "mypy", ignore=without_binaries)
    code = "import mypy.build; from typednn.mypy._internals import missing; print(mypy.build.__file__[-3:], missing())"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == ".py []\n", done.stderr


def test_a_mypy_that_lacks_an_internal_is_refused(monkeypatch):
    monkeypatch.setitem(_internals._USED, _internals.Frame, "types renamed")
    with pytest.raises(CompileError, match=r"cannot work with mypy 99\.0, where Frame\.renamed has changed; upgrade"):
        plugin("99.0")(Options()).set_modules({})


def test_a_newer_mypy_that_fits_gets_a_warning(capsys):
    assert plugin("99.0") is TypedNNPlugin
    assert "untested with mypy 99.0" in capsys.readouterr().err


def test_no_other_file_reaches_into_the_checker():
    files = (path for path in (ROOT / "typednn" / "mypy").rglob("*.py") if path.name != "_internals.py")
    reaching = re.compile(r"checker\.(binder|expr_checker|errors|tscope|local_type_map)\b|mypy\.binder")
    assert [path.name for path in files if reaching.search(path.read_text())] == []


def test_nothing_is_inserted_in_what_mypyc_compiles(tmp_path):
    run_mypy("-c", "import typednn")  # With the trees kept, filling the cache would take several times as long.
    paths = [tmp_path / "compiled.py", tmp_path / "checked.py"]
    for path in paths:
        path.write_text(f"{DOUBLING}# {tmp_path}\n")
    command = [sys.executable, "-c", COUNT_CALLS, "--config-file", CONFIG, "--cache-dir", CACHE, *paths]
    compiled, checked = map(int, subprocess.check_output(command, cwd=ROOT, text=True).split())
    assert compiled == 0 < checked


def test_an_installed_typednn_adds_few_modules_to_a_build(tmp_path):
    """mypy reads each of them on every run. Of an installed package it drops the imports inside functions."""
    shutil.copytree(ROOT / "typednn", tmp_path / "site" / "typednn", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-torch.*,numpy.*]\nfollow_imports = skip\n")
    command = [sys.executable, "-m", "mypy", "--verbose", "-c", "import typednn"]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    log = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stderr
    read = set(re.findall(r"Parsing .* \((typednn[\w.]*)\)", log))
    assert "typednn._module" in read
    assert len(read) <= 80, sorted(read)
