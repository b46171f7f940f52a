"""`typednn check` as its user meets it: arguments, statuses, settings, comments and the files that it reads."""

import codecs
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command.programs import CLEAN, FIXED_MODEL, MODEL, SCRIPT, WRONG, notebook
from typednn._check.project.disk import MAX_CODE_BYTES

ROOT = Path(__file__).parents[2]


def python(*arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(("source", "status"), [(CLEAN, 0), (WRONG, 1), ("def f(:\n", 2), ("", 0)])
def test_the_exit_status(project, typednn, source, status):
    project({"a.py": source})
    assert typednn("check").status == status


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["check", "missing.py"], "no such file or folder"),
        (["check", "empty"], "no Python file or notebook"),
        (["check", "a.py", "--epochs", "3"], "a script's own arguments go after --"),
        (["check", "--show", "--format=json"], "cannot be used with --format json"),
        (["check", "--why", "a.py"], "--why takes PATH:LINE"),
        (["check", "--why", "a.py:9"], "which has 2 lines"),
        (["check", "--fail-under", "101"], "from 0 to 100"),
        (["check", "--update-baseline"], "needs --baseline FILE"),
        (["check", "--baseline", "missing.json"], "add --update-baseline"),
        (["check", "--baseline", "a.py", "--update-baseline"], "is not a baseline"),
        (["run"], "run needs a script"),
        ([], "COMMAND"),
    ],
)
def test_a_wrong_command_is_refused(project, typednn, arguments, complaint):
    project({"a.py": CLEAN, "empty/notes.txt": ""})
    result = typednn(*arguments)
    assert result.status == 2 and complaint in result.err and result.out == ""


def test_nothing_of_the_users_is_run_and_neither_torch_nor_mypy_is_imported(project):
    folder = project(
        {"a.py": "import json\n" + WRONG, "json.py": "open('ran', 'w')", "argparse.py": "open('ran', 'w')"}
    )
    result = python("-X", "importtime", "-m", "typednn", "check")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 1 and "typednn._cli" in imported
    assert not imported & {"torch", "mypy", "numpy", "pygls"} and not (folder / "ran").exists()


def test_run_hands_over_every_later_word_and_the_exit_status(project):
    project({"a.py": "import sys, torch\nprint(sys.argv[1:], torch.ones(1).cuda().is_cuda)\nsys.exit(7)"})
    result = python("-m", "typednn", "run", "-m", "a", "--help", "--", "-m")
    assert (result.returncode, result.stdout) == (7, "['--help', '--', '-m'] True\n")


def test_arguments_after_two_dashes_reach_the_script(project, found):
    lines = ["import argparse, torch", "parser = argparse.ArgumentParser()"]
    lines += [
        "parser.add_argument('--show', type=int, default=2)",
        "torch.ones(2) + torch.ones(parser.parse_args().show)",
    ]
    project({"a.py": "\n".join(lines)})
    assert found("a.py") == []
    assert found("a.py", "--", "--show", "3") == ["a.py:4"]


@pytest.mark.parametrize(
    ("comment", "silenced"),
    [
        ("# typednn: ignore[shape-mismatch]", True),
        ("# noqa  # type: ignore[operator, shape-mismatch]", True),
        ("# typednn: ignore", True),
        ("# typednn: ignore[device-mismatch]", False),
        (", '# typednn: ignore'", False),
    ],
)
def test_ignore_comments(project, found, comment, silenced):
    project({"a.py": f"{WRONG.rstrip()}  {comment}\n"})
    assert found() == ([] if silenced else ["a.py:2"])


def test_what_is_silenced_is_counted_and_a_comment_for_another_tool_is_named(project, typednn):
    # Python runs this ending, and the tokenize module refuses it.
    ending = "if x:\n    y = 1\n  \\\n\n"
    project({"a.py": f"{WRONG.rstrip()}  # type: ignore\n{ending}", "b.py": f"{WRONG.rstrip()}  # typednn: ignore\n"})
    note, summary = typednn("check").out.splitlines()
    assert note.startswith("a.py:2:1: note: a shape-mismatch is silenced by a bare")
    assert summary.endswith("Silenced 2 findings.")


@pytest.mark.parametrize("has_git", [True, False])
def test_a_folder_skips_environments_and_what_git_ignores(project, found, typednn, request, has_git):
    if has_git:
        request.getfixturevalue("git")
    skipped = ["env/lib/a.py", "conda/a.py", ".hidden/a.py", "runs/a.py", "src/old_a.py", "src/deep/b.py", "mine.py"]
    marks = {"env/pyvenv.cfg": "", "conda/conda-meta/history": "", ".git/info/exclude": "mine.py"}
    ignores = {".gitignore": "\ufeffruns/\r\n!\r\nold_*.py\r\n", "src/.gitignore": "b.py\n!old_kept.py\n"}
    folder = project(dict.fromkeys([*skipped, "b.py", "src/old_kept.py"], WRONG) | marks | ignores)
    (folder / "src/loop").symlink_to(folder)
    assert found() == ["b.py:2", "src/old_kept.py:2"]
    assert found("src") == ["src/old_kept.py:2"]
    assert found("runs", "mine.py") == ["mine.py:2", "runs/a.py:2"]
    named = [line.partition(":")[0] for line in typednn("check").out.splitlines() if line.endswith("[skipped]")]
    assert named == [
        ".hidden",
        "mine.py",
        "runs",
        "src/deep" if has_git else "src/deep/b.py",
        "src/loop",
        "src/old_a.py",
    ]
    for lines in ("*\n!*/\n!b.py\n", "*.py\nsrc/**\n!src/old_kept.py\n!b.py\n"):
        project({".gitignore": lines})
        assert found() == ["b.py:2", "src/old_kept.py:2"]


def test_a_tracked_file_is_checked_though_a_pattern_matches_it(project, git, found):
    project({"models/net.py": WRONG, "models/scratch.py": WRONG, "new/a.py": WRONG, "new/a.log": ""})
    git("add", "models/net.py")
    project({".gitignore": "models/\n*.log\n"})
    assert found() == ["models/net.py:2", "new/a.py:2"]


def test_git_is_kept_from_running_a_program_that_the_repository_names(project, git, found):
    folder = project({"a.py": WRONG})
    git("add", ".")
    git("config", "core.fsmonitor", "touch ran")
    assert found() == ["a.py:2"] and not (folder / "ran").exists()


def test_each_project_of_a_monorepo_has_its_own_settings(project, found):
    own = "[tool.typednn]\nexclude = ['legacy/']\nignore = ['shape-mismatch']\nsearch-path = ['lib']\n"
    project({"a/pyproject.toml": own, "a/legacy/x.py": SCRIPT + "(", "a/wrong.py": WRONG, "b/legacy/x.py": WRONG})
    project({"a/lib/model.py": FIXED_MODEL, "a/train.py": SCRIPT + "out + torch.ones(2)\n"})
    assert found() == ["a/train.py:6", "b/legacy/x.py:2"]
    assert found("a") == ["a/train.py:6"]


def test_a_script_is_checked_for_each_of_its_runs(project, found):
    lines = ["import argparse, torch", "parser = argparse.ArgumentParser()", "parser.add_argument('-n', type=int)"]
    lines += ["n = parser.parse_args().n", "torch.ones(2) + torch.ones(n)", "torch.ones(3) + torch.ones(n)"]
    runs = "".join(f"[[tool.typednn.runs]]\nscript = 'a.py'\nargs = ['-n', '{n}']\n" for n in (2, 3))
    project({"pyproject.toml": runs, "a.py": "\n".join(lines)})
    assert found() == ["a.py:5", "a.py:6"]
    assert found("a.py", "--", "-n", "2") == ["a.py:6"]


def test_an_imported_file_that_cannot_be_read_is_status_2_unless_it_is_excluded(project, typednn):
    project({"a.py": "from b import f\nf()\n", "b.py": "def f(:\n"})
    assert typednn("check", "a.py").status == 2
    project({"pyproject.toml": "[tool.typednn]\nexclude = ['b.py']\n"})
    assert typednn("check", "a.py").status == 0


def test_fail_under(project, typednn):
    project({"a.py": "import torch, elsewhere\ntorch.ones(2)\ntorch.relu(elsewhere.x)\n", "none.py": "print()\n"})
    assert [typednn("check", "a.py", "--fail-under", least).status for least in ("50", "50.1")] == [0, 2]
    assert typednn("check", "none.py", "--fail-under=1").status == 2


def test_settings(project, found):
    settings = '[tool.typednn]\nexclude = ["legacy/"]\nsearch-path = ["libraries"]\n'
    project({"pyproject.toml": settings, "legacy/a.py": WRONG, "libraries/model.py": MODEL, "train.py": SCRIPT})
    assert found() == found("train.py") == ["libraries/model.py:13"]
    project({"pyproject.toml": settings + 'ignore = ["device-mismatch"]\n'})
    assert found("train.py", "legacy") == ["legacy/a.py:2"]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("exclud = []", "no setting 'exclud'"),
        ("exclude = 'a'", "must be a list of strings"),
        ("ignore = ['shape']", "no code 'shape'"),
        ("search-path = ['nowhere']", "not a folder"),
        ("exclude = [", "pyproject.toml"),
        ("runs = [{script = 'b.py'}]", "b.py, which is not a file"),
        ("runs = [{script = 'a.py', args = '-n 2'}]", "must be a list of strings"),
        ("runs = {script = 'a.py'}", "with double brackets"),
    ],
)
def test_wrong_settings_are_refused(project, typednn, line, complaint):
    project({"pyproject.toml": f"[tool.typednn]\n{line}\n", "a.py": CLEAN})
    result = typednn("check")
    assert result.status == 2 and complaint in result.err


@pytest.mark.parametrize(
    ("model", "script", "statement", "others"),
    [
        ("src/pack/model.py", "scripts/train.py", "from pack.model import Net", ["src/pack/__init__.py"]),
        ("pack/model.py", "pack/tools/train.py", "from ..model import Net", ["pack/__init__.py"]),
        ("work/nets/model.py", "work/train.py", "from nets.model import Net", []),
        ("pack/model.py", "pack/train.py", "from model import Net", ["pack/__init__.py"]),
    ],
)
def test_imports_are_followed_in_each_layout(project, found, model, script, statement, others):
    project({model: MODEL, script: SCRIPT.replace("from model import Net", statement)} | dict.fromkeys(others, ""))
    assert found(script) == [f"{model}:13"]


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + f"#\n{WRONG}".encode(),
        f"#\n{WRONG}".replace("\n", "\r\n").encode(),
        f"#\n{WRONG}".replace("\n", "\r").encode(),
        f"# coding: latin-1\n{WRONG}# é".encode("latin-1"),
        f"# \f \u2028\n{WRONG}".encode(),
    ],
)
def test_source_is_decoded_as_python_decodes_it(project, found, content):
    project({"a.py": content})
    assert found() == ["a.py:3"]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("bad.py", "x = 1\ndef f(:\n", "bad.py:2:1: error: syntax error"),
        ("bad.py", b"x = 1\ny = 2\nz = '\xff'", "can't decode"),
        ("bad.py", b"# coding: nonsense", "unknown encoding"),
        ("bad.py", b"\0", "null bytes"),
        ("bad.py", "#" * (MAX_CODE_BYTES + 1), "larger than the limit of 2 MB"),
        ("bad.py", "x = " + "-" * 100_000 + "1", "nested too deeply"),
        ("bad.ipynb", "[1]", "not a Jupyter notebook"),
        ("bad.ipynb", notebook("x = 1", "x = (1"), "(cell 3, line 1)"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_is_named_and_the_rest_is_checked(project, typednn, name, content, reason):
    project({name: content, "good.py": WRONG})
    result = typednn("check")
    assert reason in result.out and "good.py:2:1: error" in result.out and "Could not read 1 file." in result.out
    assert typednn("check", name).status == 2


def test_modules_that_import_everything_from_each_other(project, found):
    files = {f"m{i}.py": "".join(f"from m{j} import *\n" for j in range(14) if j != i) for i in range(14)}
    files["m0.py"] += "import torch\nWIDTH = 3\n"
    project({**files, "a.py": "from m1 import *\nprint(NOWHERE)\ntorch.ones(2) + torch.ones(WIDTH)\n"})
    assert found("a.py") == ["a.py:3"]


def test_a_module_beside_the_script_hides_a_standard_one_unless_torch_has_imported_that(project, found):
    project({"statistics.py": "pi = 3\n", "math.py": "def floor(x): return 3\n"})
    project({"a.py": "import torch, statistics\ntorch.ones(2) + torch.ones(statistics.pi)\n"})
    project({"b.py": "import torch, math\ntorch.ones(2) + torch.ones(math.floor(2.5))\n"})
    assert found() == ["a.py:2"]


def test_a_namespace_package_in_two_folders(project, found):
    settings = "[tool.typednn]\nsearch-path = ['a', 'b']\n"
    project({"pyproject.toml": settings, "a/ns/x.py": "", "b/ns/model.py": MODEL})
    project({"train.py": SCRIPT.replace("from model", "from ns.model")})
    assert found("train.py") == ["b/ns/model.py:13"]


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python reads the file")
def test_newer_syntax_is_named_as_the_likely_cause(project, typednn):
    project({"a.py": "def first[T](items: list[T]) -> T: ...\n"})
    assert "needs a newer Python than 3.11" in typednn("check").out


def test_show_prints_each_tensor_beside_its_line(project, typednn):
    project({"model.py": FIXED_MODEL, "train.py": SCRIPT + "picked = out[out > 0]\n"})
    result = typednn("check", "--show", "train.py")
    assert "out = net(torch.randn(8, 4).cuda())  # out: cuda float32 (8, 2)\n" in result.out
    assert "# picked: cuda float32 (?,)\n" in result.out and result.status == 0


def test_the_summary_says_how_much_was_checked(project, typednn):
    project({"a.py": "print(1)\n", "b.py": CLEAN})
    assert (
        typednn("check", "a.py").out
        == "No findings in 1 file. No tensor operation was found, so nothing was checked.\n"
    )
    checked = "Checked devices for 3 of 3 tensor operations, element types for 3 and shapes for 3."
    assert typednn("check").out == f"No findings in 2 files. {checked}\n"


def test_why_names_each_cause_at_the_operand_that_first_shows_it(project, typednn):
    script = "import elsewhere\n" + SCRIPT.replace("torch.randn(8, 4)", "torch.tensor(elsewhere.read())")
    project({"model.py": FIXED_MODEL, "train.py": script + "def never(x):\n    return x + 1\n"})
    title, operand, cause, *_ = typednn("check", "--why", "model.py:12").out.partition("\n\n")[2].splitlines()
    assert (title, operand) == ("model.py:12: y = self.fc(x)", "  x: cuda ? ?")
    assert cause.startswith("    train.py:6:") and "elsewhere.read" in cause
    assert "no path reached it" in typednn("check", "--why", "train.py:8").out


def test_a_script_that_is_cut_short_does_not_pass(project, typednn):
    project({"a.py": "def count(n):\n    return n and sum([count(n - 1), count(n - 1), count(n - 1), 1])\ncount(11)\n"})
    done = typednn("check")
    assert done.status == 2 and "is not checked to its end" in done.out
