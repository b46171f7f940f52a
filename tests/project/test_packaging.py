import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # Built from a copy, since a stale build/ folder in the checkout could hide a missing file.
    source = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "typednn", source / "typednn", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=source, check=True)
    return next((source / "dist").glob("*.whl"))


def test_the_wheel_holds_the_whole_package(wheel):
    sources = {path.relative_to(ROOT).as_posix() for path in (ROOT / "typednn").rglob("*.py*")}
    expected = {name for name in sources if "__pycache__" not in name} | {"typednn/py.typed"}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_plugin_loads_from_the_wheel_without_torch(wheel, tmp_path):
    shutil.unpack_archive(wheel, tmp_path, "zip")
    code = (
        "import sys, typednn.mypy as module\n"
        "print(module.plugin('2.5.0').__name__, 'torch' in sys.modules, module.__file__, sep='\\n')"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    _, imported_torch, location = output.splitlines()
    assert imported_torch == "False"
    assert Path(location).is_relative_to(tmp_path)
