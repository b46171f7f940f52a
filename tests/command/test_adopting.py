"""`--baseline`, `--fix` and the pre-commit hook: a project that already has findings."""

import codecs
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.command.programs import CLEAN, FIXED_MODEL, MODEL, SCRIPT, WRONG, notebook

ROOT = Path(__file__).parents[2]
BASELINE = ("--baseline", "ci/known.json")


def test_a_baseline_outlasts_moved_lines_and_hides_no_new_finding(project, typednn, found, monkeypatch):
    folder = project({"a.py": WRONG, "sub/model.py": MODEL})
    assert typednn("check", *BASELINE, "--update-baseline").status == 0
    project({"a.py": "import torch\n\n\n(\n    torch.ones( 2 )\n    + torch.ones(3)\n)\n"})
    assert "No findings in 2 files, beside 2 in the baseline." in typednn("check", *BASELINE).out
    project({"a.py": WRONG + WRONG, "b.py": WRONG})
    assert found(*BASELINE) == ["a.py:4", "b.py:2"]
    monkeypatch.chdir(folder / "sub")
    assert found("--baseline", "../ci/known.json") == []


def test_updating_a_baseline_for_some_files_keeps_the_others(project, typednn):
    folder = project({"a.py": WRONG, "b.py": WRONG, "c.py": WRONG})
    typednn("check", *BASELINE, "--update-baseline")
    project({"a.py": CLEAN})
    (folder / "c.py").unlink()
    typednn("check", "a.py", *BASELINE, "--update-baseline")
    assert [entry["path"] for entry in json.loads((folder / BASELINE[1]).read_text())["findings"]] == ["../b.py"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: f"# coding: latin-1\n{text.replace('offset', 'décalage')}# \f".encode("latin-1"),
        lambda text: json.dumps(json.loads(notebook("%cd é", text)), indent=1, ensure_ascii=False).encode(),
    ],
    ids=["windows", "latin-1", "notebook"],
)
def test_fix_changes_nothing_else(project, typednn, saved, request):
    name = "model.ipynb" if "notebook" in request.node.name else "model.py"
    use = "Net().cuda()(torch.ones(8, 4).cuda())\n"
    file = project({name: saved(MODEL + use)}) / name
    file.chmod(0o751)
    result = typednn("check", "--fix")
    assert result.status == 0 and "fixed: Pass device=x.device" in result.err
    assert file.read_bytes() == saved(FIXED_MODEL + use) and file.stat().st_mode & 0o777 == 0o751


def test_fix_goes_on_to_the_next_finding_and_leaves_what_it_cannot_confirm(project, typednn):
    lines = ["import torch", "x = torch.ones(2).cuda()", "a, b = torch.ones(2), torch.zeros(2)", "x + a", "x + b"]
    lines += ["c = torch.ones(2)", "x + c", "c.numpy()", "x + x[:1].expand(3)"]
    folder = project({"a.py": "\n".join(lines), "model.py": MODEL, "train.py": SCRIPT})
    assert typednn("check", "--fix", "a.py", "train.py").status == 1
    fixed = (folder / "a.py").read_text().splitlines()
    assert fixed[2] == "a, b = torch.ones(2, device=x.device), torch.zeros(2, device=x.device)"
    assert fixed[5] == lines[5] and (folder / "model.py").read_text() == MODEL


def test_staged_judges_the_commit(project, git, found):
    project({"model.py": FIXED_MODEL, "train.py": SCRIPT + "out @ torch.ones(2, 2).cuda()\n", "old.py": WRONG})
    git("add", ".")
    assert found("--staged") == ["old.py:2"]
    git("commit", "-m", "first")
    project({"model.py": FIXED_MODEL.replace("2", "3")})
    git("add", ".")
    project({"model.py": FIXED_MODEL, "scratch.py": WRONG})
    assert found("--staged") == found("--staged", "model.py") == ["train.py:6"]


def test_the_hook_passes_over_what_is_untracked_or_excluded(project, git):
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    hook |= {"language": "system", "entry": f'"{sys.executable}" -m {hook["entry"]}', "exclude": "^legacy/"}
    configuration = json.dumps({"repos": [{"repo": "local", "hooks": [hook]}]})
    folder = project({".pre-commit-config.yaml": configuration, "legacy/a.py": WRONG, "a.py": WRONG})
    git("add", ".")
    project({"scratch.py": WRONG})
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PRE_COMMIT_HOME": str(folder / ".home")}
    done = subprocess.run([sys.executable, "-m", "pre_commit", "run"], env=environment, capture_output=True, text=True)
    errors = [line.partition(":")[0] for line in done.stdout.splitlines() if ": error: " in line]
    assert (done.returncode, errors) == (1, ["a.py"])


@pytest.mark.parametrize(
    ("member", "use", "is_fixed"),
    [
        ("self.held = torch.ones(2)", "self.held", True),
        ("self.held = None\n        self.held = torch.ones(2)", "self.held", False),
        ("self.held = torch.ones(2, requires_grad=True)", "self.held", False),
        ("self.held = [torch.nn.Linear(4, 2)]", "self.held[0](x)", True),
        ("self.held = [torch.nn.Linear(4, 2), torch.relu]", "self.held[0](x)", False),
    ],
)
def test_fix_registers_a_member_only_where_that_is_safe(project, typednn, member, use, is_fixed):
    model = MODEL.replace("= torch.ones(2)", f"= {use}").replace("Linear(4, 2)", f"Linear(4, 2)\n        {member}")
    folder = project({"model.py": model, "train.py": SCRIPT})
    assert typednn("check", "--fix").status == (0 if is_fixed else 1)
    assert ((folder / "model.py").read_text() != model) == is_fixed


@pytest.mark.parametrize(
    ("line", "fixed"),
    [
        ("gpu.numpy()", "gpu.cpu().numpy()"),
        ("net(gpu).detach().numpy()", "net(gpu).detach().cpu().numpy()"),
        ("cpu[ 0:4 ] + gpu", "cpu[ 0:4 ].to(gpu.device) + gpu"),
        ("cpu.add_(gpu)", "cpu.add_(gpu.to(cpu.device))"),
        ("cpu.to(gpu.device)\ngpu + cpu", "cpu = cpu.to(gpu.device)\ngpu + cpu"),
        # These would raise, run the net twice, or write to a copy.
        ("gpu + torch.ones(4, pin_memory=True)", None),
        ("cpu + net(gpu)", None),
        ("cpu[gpu > 0] += 1", None),
    ],
)
def test_a_fix_does_what_the_line_was_meant_to(project, typednn, line, fixed):
    start = "import numpy, torch\nnet, gpu = torch.nn.Linear(4, 4).cuda(), torch.ones(4).cuda()\n"
    start += "cpu = torch.from_numpy(numpy.ones(4))\n"
    file = project({"a.py": start + line}) / "a.py"
    assert typednn("check", "--fix").status == (0 if fixed else 1)
    assert file.read_text().removeprefix(start) == (fixed or line)
