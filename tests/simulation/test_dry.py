"""`typednn run` with its options. Starting torch is slow, so each run carries many checks."""

import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
import safetensors.torch
import torch

from tests.simulation.test_cuda import PYTEST, python
from tests.simulation.test_overlay import state
from typednn._cli import main
from typednn._running import page, summary

OFFLINE = {"HF_HUB_OFFLINE": "1", "USE_HUB_KERNELS": "0"}
RUN = ("-m", "typednn", "run")
MIB = 1 << 20
NAMES = "model.pt model.safetensors model.pkl features.npy log.txt best.ckpt runs/checkpoint-1/a"


def test_the_tests_inside_a_dry_run_pass_and_no_real_file_changes(tmp_path):
    weights = {"weight": torch.full((1024, 1024), 5.0), "bias": torch.full((1024,), 5.0)}
    torch.save(weights, tmp_path / "kept.pt")
    safetensors.torch.save_file(weights, tmp_path / "kept.safetensors")
    (tmp_path / "runs" / "checkpoint-1").mkdir(parents=True)
    for name in NAMES.split():
        (tmp_path / name).write_text("weeks of training")
    before = state(tmp_path)
    files = sorted((Path(__file__).parent / "in_dry_run").glob("[a-z]*.py"))
    done = python(*RUN, "--dry", "--steps", "99", *PYTEST, *files, REAL=str(tmp_path), **OFFLINE)
    assert done.returncode == 0, done.stdout + done.stderr
    assert state(tmp_path) == before


TRAIN = """\
import torch
model = torch.nn.Sequential(torch.nn.Linear(4096, 4096, bias=False), torch.nn.Tanh()).cuda()
optimizer = torch.optim.Adam(model.parameters(), fused=True)


for step in range(1000):
    loss = model(torch.randn(16384, 4096, device="cuda")).sum()
    loss.backward()
    optimizer.step()
    print(step, loss.item())  # </code><script>alert(1)</script> \x1b[2J
    torch.save(model.state_dict(), "last.pt")
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dry")
    (folder / "train.py").write_text(TRAIN)
    (folder / "last.pt").write_text("real")
    done = python(*RUN, "--dry", "--steps", "3", "--gpu-memory", "2GiB", "--report", "out.json", "train.py", cwd=folder)
    return folder, done, json.loads((folder / "out.json").read_text())


def test_a_dry_run_ends_after_its_steps_and_reports(trained):
    folder, done, report = trained
    assert (done.returncode, done.stdout) == (0, "0 1.0\n1 1.0\n2 1.0\n"), done.stderr
    (gpu,) = report["gpus"]
    kinds = {kind: size // MIB for kind, size in gpu["at_peak"].items()}
    # The input and tanh's result are kept, and the temporaries are the product's gradient and cuBLAS's workspaces.
    assert kinds == {"weights": 64, "gradients": 64, "optimizer_state": 128, "activations": 512, "temporaries": 272}
    assert sum(gpu["at_peak"].values()) == gpu["peak_allocated"] <= gpu["peak_reserved"]
    assert max(map(sum, zip(*gpu["timeline"]["kinds"].values(), strict=True))) == gpu["peak_allocated"]
    assert [row["module"] for row in gpu["modules"]] == ["Sequential.0", "Sequential.1"]
    assert gpu["lines"][0]["line"] == 7
    assert [(row["line"], row["count"]) for row in report["stand_ins"]] == [(10, 3)]
    assert {row["line"] for row in report["waits"]} == {2, 10}
    assert report["files"]["spared"] == [str(folder.resolve() / "last.pt")]
    assert "1.02 GiB allocated" in done.stderr and "not of a physical GPU" in done.stderr


def test_users_text_stays_text(trained):
    tags, texts = [], []

    class Reader(HTMLParser):
        handle_starttag, handle_data = staticmethod(lambda tag, _: tags.append(tag)), staticmethod(texts.append)

    Reader().feed(page.page(trained[2]))
    assert "script" not in tags and tags.count("polygon") == 5
    assert any("</code><script>alert(1)</script>" in text for text in texts)
    assert "\x1b" not in summary.summary(trained[2])


SMALL = """\
import torch, warnings
x = torch.ones(4, device="cuda")
torch.cuda.set_sync_debug_mode("warn")
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    x.sum().item()
    x[x > 0]
    torch.ones(4).to("cuda", non_blocking=True)
    x.masked_fill(x > 0, 1)
print([warning.lineno for warning in caught], torch.cuda.get_device_properties(1).total_memory >> 20)
torch.cuda.set_sync_debug_mode(0)
torch.empty(30 << 20, dtype=torch.uint8, device="cuda")
held = torch.empty(50 << 20, dtype=torch.uint8, device="cuda")
held.clone()
"""


def test_without_dry_there_are_waits_and_a_limit_too(tmp_path):
    (tmp_path / "small.py").write_text(SMALL)
    done = python(*RUN, "--gpus=2", "--gpu-memory=64MiB", "--report=out.json", "small.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "[6, 7] 64\n"), done.stderr
    assert "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 50.00 MiB" in done.stderr
    report = json.loads((tmp_path / "out.json").read_text())
    assert [row["line"] for row in report["waits"]] == [6, 7]
    assert report["gpus"][0]["out_of_memory"]["line"] == 14


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--steps 3", "needs --dry"),
        ("--dry --steps 0", "1 or more"),
        ("--gpus 0", "from 1 to 16"),
        ("--gpu-memory 24", "with its unit"),
        ("--report out.txt", ".json or .html"),
        ("--report absent/out.json", "a folder that exists"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_runs(options, words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", *options.split(), __file__])
    assert words in capsys.readouterr().err


RANKS = """\
import torch, torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())
for wrap in fully_shard, FullyShardedDataParallel, torch.nn.parallel.DistributedDataParallel:
    before = torch.cuda.memory_allocated()
    model = wrap(torch.nn.Linear(32768, 32768, bias=False).cuda())
    loss = model(torch.randn(8, 32768, device="cuda")).mean()
    loss.backward()
    torch.optim.SGD(model.parameters()).step()
    totals = [loss.detach(), torch.ones(1, device="cuda")]
    for total in totals:
        dist.all_reduce(total)
    if dist.get_rank():
        print((torch.cuda.memory_allocated() - before) >> 30, *map(float, totals))
    globals()[wrap.__name__ + "_model"] = model
extra = torch.empty(dist.get_rank() << 35, dtype=torch.uint8, device="cuda")
dist.destroy_process_group()
"""


def test_each_rank_has_its_own_memory(tmp_path):
    (tmp_path / "ranks.py").write_text(RANKS)
    torchrun = "-m torch.distributed.run --nproc-per-node=2 --standalone --local-addr=127.0.0.1 ranks.py"
    done = python(*RUN, "--dry", "--gpus=2", "--report=out.json", *torchrun.split(), cwd=tmp_path)
    # 4 GiB of weights. FSDP keeps half of them and of their gradients, and DDP all, and a bucket.
    assert done.stdout.splitlines() == ["4 2.0 2.0", "4 2.0 2.0", "12 2.0 2.0"], done.stderr
    first, second = json.loads((tmp_path / "out.json").read_text())["gpus"]
    assert [(gpu["rank"], gpu["index"]) for gpu in (first, second)] == [(0, 0), (1, 1)]
    assert first["peak_allocated"] >> 30 < 32 and second["peak_allocated"] >> 30 == 52
    assert (second["at_peak"]["weights"] >> 30, second["at_peak"]["gradients"] >> 30) == (8, 12)
