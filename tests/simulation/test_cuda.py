"""The simulated CUDA device lasts for a process, so each of these tests starts one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "typednn._pytest_plugin")


def python(*arguments, cwd=ROOT, **variables):
    variables = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OMP_NUM_THREADS": "1"} | variables
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)


def test_the_tests_that_need_a_gpu_pass_on_the_simulated_one():
    files = sorted((Path(__file__).parent / "on_cuda").glob("[a-z]*.py"))
    done = python(*PYTEST, "--sim-cuda", *files, CUDA_VISIBLE_DEVICES="0,1", TYPEDNN_TEST_CUDA="")
    assert done.returncode == 0, done.stdout + done.stderr


def test_without_its_flag_the_plugin_imports_no_torch(tmp_path):
    (tmp_path / "test_it.py").write_text("import sys\ndef test_it(): assert 'torch' not in sys.modules")
    done = python(*PYTEST, cwd=tmp_path)
    assert done.returncode == 0, done.stdout


def test_importing_the_module_simulates_nothing_and_a_real_gpu_is_hidden_aloud():
    done = python(
        "-c",
        "import torch; before = torch.cuda.is_available, torch.cuda.Stream\n"
        "from typednn.testing import simulate_cuda\n"
        "assert before == (torch.cuda.is_available, torch.cuda.Stream)\n"
        "assert not torch.overrides.has_torch_function((torch.ones(1),))\n"
        "torch.cuda.is_available = lambda: True\n"
        "simulate_cuda(); simulate_cuda()\n"
        "print(torch.cuda.device_count(), torch.ones(1).cuda())",
        CUDA_VISIBLE_DEVICES="",
    )
    assert done.stdout == "1 tensor([1.], device='cuda:0')\n", done.stderr
    assert done.stderr.count("<string>:6: UserWarning: the simulated CUDA device is hiding") == 1


PROGRAM = """\
import atexit, pickle, sys, torch, neighbour
class Saved: pass
atexit.register(lambda: print(len(pickle.dumps(Saved())) > 0))
print(__name__, sys.argv[1:], torch.ones(1).cuda().device)
if sys.argv[1:]:
    sys.exit(7)
torch.ones(2).cuda() + torch.ones(2)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "train.py").write_text(PROGRAM, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "src" / "neighbour.py").touch()
    return tmp_path


def test_a_script_runs_as_under_python_and_its_error_is_its_own(project):
    done = python("-m", "typednn", "run", "src/train.py", cwd=project)
    assert (done.returncode, done.stdout) == (1, "__main__ [] cuda:0\nTrue\n"), done.stderr
    files = [line for line in done.stderr.splitlines() if line.startswith("  File")]
    assert files == [f'  File "{project / "src" / "train.py"}", line 7, in <module>']


def test_a_module_gets_its_arguments_and_gives_its_status(project):
    done = python("-m", "typednn", "run", "-m", "train", "--help", cwd=project / "src")
    assert (done.returncode, done.stdout) == (7, "__main__ ['--help'] cuda:0\nTrue\n"), done.stderr


def test_a_missing_script(tmp_path, capsys):
    from typednn._cli import main

    with pytest.raises(SystemExit, match="2"):
        main(["run", str(tmp_path / "absent.py")])
    assert "can't open file" in capsys.readouterr().err
