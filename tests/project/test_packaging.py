import re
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
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=source, check=True)
    return next((source / "dist").glob("*.whl"))


def test_the_wheel_holds_the_whole_package(wheel):
    sources = {path.relative_to(ROOT).as_posix() for path in (ROOT / "typednn").rglob("*.py*")}
    expected = {name for name in sources if "__pycache__" not in name} | {"typednn/py.typed"}
    expected |= {"typednn.pth", "typednn/testing/_startup/typednn.pth"}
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


# The lowest first. A part imports only from its own line and those above it.
LEVELS = (
    "_rules",
    "mypy _check",
    "_devices _dtypes _errors _torch_private _byte_sizes",
    "_running",
    "testing dims",
    "_moves",
    "_types",
    "_module _calls _diagnosis",
    "_layers",
    "split nvflare _weights _summary _checked _build",
    "_api _released_paths __init__ _cli _annotate _pytest_plugin __main__",
)


def test_imports_point_down_and_the_checkers_stand_alone():
    level = {part: number for number, line in enumerate(LEVELS) for part in line.split()}
    alone = {
        "_rules": {"torch", "mypy"},
        "_check": {"torch", "mypy", "typednn.mypy"},
        "mypy": {"torch", "typednn._check"},
    }
    wrong = []
    for path in (ROOT / "typednn").rglob("*.py"):
        part = path.relative_to(ROOT / "typednn").parts[0].removesuffix(".py")
        # The models are read by the interpreter, and never imported.
        lines = (
            [] if "stand_ins" in path.parts else re.findall(r"^(?:from|import) (\w+)\.?(\w*)", path.read_text(), re.M)
        )
        for top, inner in lines:
            points_up = top == "typednn" and inner and level[inner] > level[part]
            if points_up or {top, f"{top}.{inner}"} & alone.get(part, set()):
                wrong.append(f"{path.name} imports {top}.{inner}")
    assert wrong == []
