"""A check in several processes: the same report, and a clean end."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command.programs import MODEL, SCRIPT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the test's changes reach the workers by fork")

ROOT = Path(__file__).parents[2]
COMMAND = """
import os, signal, sys, time
from typednn._cli import main, tasks
signal.signal(signal.SIGINT, signal.default_int_handler)
os.sched_getaffinity = lambda pid: range({processors})
if {hangs}:
    tasks.Performer.__call__ = lambda self, task: (os.write(1, b"%d\\n" % os.getpid()), time.sleep(600))
sys.exit(main(["check", "--no-cache"]))
"""


@pytest.fixture
def start(project):
    project({"model.py": MODEL} | {f"train{n}.py": SCRIPT.replace("8, 4", f"8, {n}") for n in range(1, 13)})

    def run(processors, hangs=False, stderr=subprocess.PIPE):
        return subprocess.Popen(
            [sys.executable, "-c", COMMAND.format(processors=processors, hangs=hangs)],
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            start_new_session=True,
        )

    return run


def test_the_report_does_not_depend_on_the_number_of_processes(start):
    alone, shared = start(1).communicate(), start(2).communicate()
    assert alone == shared and "2 findings in 13 files" in alone[0] and alone[1] == ""


@pytest.mark.parametrize(
    ("ending", "status", "complaint"),
    [
        (lambda parent, worker: os.killpg(parent, signal.SIGINT), 130, ""),
        (lambda parent, worker: os.kill(parent, signal.SIGTERM), -signal.SIGTERM, ""),
        (lambda parent, worker: os.kill(worker, signal.SIGKILL), 2, "was killed by signal 9"),
    ],
    ids=["Ctrl-C", "SIGTERM", "a dead worker"],
)
def test_no_worker_outlives_the_command(start, ending, status, complaint):
    process = start(2, hangs=True)
    workers = [int(process.stdout.readline()) for _ in range(2)]
    ending(process.pid, workers[0])
    # The pipes close only when the last process that holds them has ended.
    _, err = process.communicate(timeout=60)
    assert process.returncode == status and complaint in err and bool(err) == bool(complaint)


def test_a_terminal_is_shown_progress(start):
    ours, theirs = os.openpty()
    start(1, stderr=theirs).communicate()
    shown = os.read(ours, 10_000).decode()
    os.close(ours), os.close(theirs)
    assert "Following scripts: 3 of 13 files" in shown and "\n" not in shown


def test_workers_that_start_afresh_run_no_module_of_the_project(project, start):
    folder = project({"selectors.py": "open('ran', 'w')\n"})
    # A second thread rules out fork, as macOS and Windows do.
    thread = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"
    (folder / ".bin").mkdir()
    script = folder / ".bin/command.py"
    script.write_text(f"if __name__ == '__main__':\n    exec({thread + COMMAND.format(processors=2, hangs=False)!r})\n")
    done = subprocess.run([sys.executable, script], env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True)
    assert b"2 findings in 14 files" in done.stdout and not (folder / "ran").exists()
