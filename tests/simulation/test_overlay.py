"""The guard on real files lasts for a process, so each test starts one. None of them imports torch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from typednn._running import barrier
from typednn._running.overlay import Overlay

ROOT = Path(__file__).parents[2]
GUARD = "import sys; from typednn._running import barrier, guard\n{}\nguard.put_up(sys.argv[1])\n"

# Prints all that the program can see, after each of many random changes.
CHANGES = """
import os, random, shutil, tarfile
from pathlib import Path

def write(path, mode):
    with open(path, mode) as file:
        file.write(b"+" + path.encode())

def seen():
    for folder, folders, files in os.walk("."):
        for path in (Path(folder, name) for name in folders + files):
            yield str(path), path.is_symlink() and os.readlink(path), path.is_file() and path.read_bytes()

def pack(a, b):
    with tarfile.open(a, "w") as file:
        pass

OPS = [
    *(lambda a, b, mode=mode: write(a, mode) for mode in ("wb", "ab", "r+b", "xb")),
    os.rename, os.replace, shutil.move, shutil.copy2, shutil.copytree, pack,
    lambda a, b: os.symlink(os.path.basename(b), a),
    lambda a, b: os.remove(a), lambda a, b: os.rmdir(a), lambda a, b: shutil.rmtree(a), lambda a, b: os.makedirs(a),
    lambda a, b: os.truncate(a, 2), lambda a, b: Path(a).touch(), lambda a, b: os.chmod(a, 0o700),
]
for seed in range(40):
    os.chdir(str(seed))
    chance = random.Random(seed)
    for _ in range(25):
        op = chance.randrange(len(OPS))
        a, b = ("/".join(chance.choices("abcd", k=chance.choice((1, 1, 2)))) for _ in "ab")
        try:
            if not (OPS[op] in (shutil.copytree, shutil.move) and os.path.realpath(b).startswith(os.path.realpath(a))):
                OPS[op](a, b)
            outcome = "done"
        except OSError:
            outcome = "refused"
        print(seed, op, a, b, outcome, sorted(seen()))
    os.chdir("..")
"""


def plant(folder):
    (folder / "a" / "c").mkdir(parents=True)
    for name in ("a/a", "a/c/b", "b"):
        (folder / name).write_text(f"real {name}")
    (folder / "c").symlink_to("a")
    return folder


def state(folder):
    paths = [Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files]
    return {
        path: (path.lstat().st_mode, path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths
    }


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch" / "tmp").mkdir(parents=True)
    return tmp_path.resolve() / "scratch"


def python(code, folder, scratch=None, before=""):
    start = GUARD.format(before) if scratch else ""
    variables = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", start + code, str(scratch)]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_program_sees_what_it_would_have_and_nothing_real_changes(tmp_path, scratch):
    for side in ("plain", "guarded"):
        for seed in range(40):
            plant(tmp_path / side / str(seed))
    before = state(tmp_path / "guarded")
    # Without the barrier, which would hide a write that the overlay let through.
    unbarred = "barrier.restrict_process_tree = barrier.audit_python = lambda writable: None"
    guarded = python(CHANGES, tmp_path / "guarded", scratch, unbarred)
    assert state(tmp_path / "guarded") == before
    for ours, real in zip(guarded, python(CHANGES, tmp_path / "plain"), strict=True):
        assert ours == real
    assert sum(" done " in line for line in guarded) > 300


def test_no_link_or_temporary_file_leads_a_write_to_a_real_one(tmp_path, scratch):
    real = plant(tmp_path.resolve() / "real")
    before = state(real)
    code = """
import os, tempfile
for link in os.link, os.symlink, os.rename:
    for name in link.__name__, os.path.join(tempfile.mkdtemp(), "x"):
        link(os.path.abspath("a/a" if "/" in name else "b"), name)
        with open(name, "a") as file:
            file.write("!")
with tempfile.NamedTemporaryFile("w", delete=False) as file:
    file.write("new")
os.replace(file.name, "c/c/b")
os.makedirs("out/run")
os.chdir("out/run")
print(os.getcwd(), open("../../a/c/b").read(), open("../../rename").read())
"""
    assert python(code, real, scratch) == [f"{real}/out/run new real b!!"]
    assert state(real) == before
    written, spared = Overlay(str(scratch)).changes()
    assert written == [f"{real}/{name}" for name in ("a/c/b", "link", "rename", "symlink")]
    assert spared == [f"{real}/{name}" for name in ("a/a", "a/c/b", "b")]


@pytest.mark.parametrize("before", ["", "barrier.has_kernel_support = lambda: False"], ids=["here", "without Landlock"])
def test_a_write_that_misses_the_overlay_is_refused_and_commands_are_left_out(tmp_path, scratch, before):
    real = plant(tmp_path / "real")
    expected = state(real)
    code = """
import io, os, posix, subprocess
for miss in lambda: io.FileIO("b", "w"), lambda: posix.unlink("b"), lambda: posix.rename("b", "z"):
    try:
        miss()
    except PermissionError:
        print("refused")
os.system("mkdir -p out/logs")
open("out/logs/log", "w").close()
print(os.system("ls a | xargs -n1 rm -rf"), subprocess.run(["mv", "b", "z"]).returncode)
print(subprocess.check_output(["cat", "b"], text=True))
"""
    assert python(code, real, scratch, before) == ["refused"] * 3 + ["0 0", "real b"]
    assert state(real) == expected


@pytest.mark.skipif(not barrier.has_kernel_support(), reason="needs Landlock")
def test_the_kernel_refuses_other_programs_too(tmp_path, scratch):
    real = plant(tmp_path / "real")
    expected = state(real)
    assert python("import os; print(os.system('echo lost > b') != 0)", real, scratch) == ["True"]
    assert state(real) == expected


DOWNLOAD = """
import http.server, os, threading, huggingface_hub

class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        for header in ("ETag", "e"), ("X-Repo-Commit", "c" * 40), ("Content-Length", "2"):
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"{}")

server = http.server.HTTPServer(("127.0.0.1", 0), Hub)
threading.Thread(target=server.serve_forever, daemon=True).start()
path = huggingface_hub.hf_hub_download("a/b", "config.json", endpoint=f"http://127.0.0.1:{server.server_port}")
with open(path, "w") as file:
    file.write("overwritten")
print(path)
"""


def test_a_download_is_kept_and_is_then_a_real_file_like_any_other(tmp_path, scratch, monkeypatch):
    pytest.importorskip("huggingface_hub")
    (tmp_path / "hub").mkdir()
    variables = {"HF_HUB_CACHE": tmp_path / "hub", "HF_HUB_OFFLINE": 0, "HF_HUB_DISABLE_TELEMETRY": 1, "no_proxy": "*"}
    for name, value in (variables | {"HF_HOME": tmp_path / "home", "HF_ENDPOINT": "http://127.0.0.1:9"}).items():
        monkeypatch.setenv(name, str(value))
    (path,) = python(DOWNLOAD, tmp_path, scratch)
    assert Path(path).read_text() == "{}"
