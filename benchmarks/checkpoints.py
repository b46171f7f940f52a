"""The time and peak extra memory of loading and saving a checkpoint, always on the CPU. Memory is for Linux only."""

import mmap
import multiprocessing
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

import typednn as tn
from benchmarks.harness import Bench, Row, row


def stack(layers: int, width: int, device: str = "cpu", dtype: torch.dtype = torch.float32) -> torch.nn.Module:
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width, False, "meta", dtype) for _ in range(layers)))
    if device != "meta":
        for layer in model:
            layer.weight = torch.nn.Parameter(torch.ones(width, width, dtype=dtype))  # Makes its pages resident.
    return model


def _load_and_convert(model: torch.nn.Module, path: Path) -> None:
    model.load_state_dict({name: tensor.T for name, tensor in load_file(path).items()})


def _assign_and_read(model: torch.nn.Module, path: Path) -> None:
    model.load_state_dict(load_file(path), assign=True)
    _read_all(model)


def _again(path: Path) -> Path:
    return path.with_name("again.safetensors")


Step = Callable[[torch.nn.Module, Path], object]
_LOAD: tuple[str, Step] = "load_state_dict(load_file(path))", lambda model, path: model.load_state_dict(load_file(path))
# Each case has typednn's call, and the name and call of what a user would write without it.
CASES: dict[str, tuple[Step, str, Step]] = {
    "load": (tn.load, *_LOAD),
    "load into float16": (tn.load, *_LOAD),
    "load with a transposing convert": (
        lambda model, path: tn.load(model, path, convert=lambda _, tensor: tensor.T),
        "load_state_dict of transposed views",
        _load_and_convert,
    ),
    "load_copy from meta, the new weights included": (
        lambda model, path: _read_all(tn.load_copy(model, path, tn.Cpu())),
        "load_state_dict(load_file(path), assign=True)",
        _assign_and_read,
    ),
    "save": (
        lambda model, path: tn.save(model, _again(path)),
        "save_file(model.state_dict(), path)",
        lambda model, path: save_file(model.state_dict(), _again(path)),
    ),
}


def _read_all(model: torch.nn.Module) -> None:
    """Mapped weights take no memory until they are used."""
    for weight in model.parameters():
        weight.detach().sum()


def resident_bytes(field: str) -> int:
    """Counts the resident pages of mapped files too."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def extra_bytes(case: str, is_ours: bool, path: Path, layers: int, width: int) -> int:
    torch.set_num_threads(1)
    step = CASES[case][0] if is_ours else CASES[case][2]
    device, dtype = "meta" if "meta" in case else "cpu", torch.float16 if "float16" in case else torch.float32
    # A small run first, so that the code it pages in is not counted.
    tn.save(stack(1, 8), small := path.with_name("small.safetensors"))
    step(stack(1, 8, device, dtype), small)
    model = stack(layers, width, device, dtype)
    before = resident_bytes("VmRSS")
    step(model, path)
    # A page at least, so that there is a ratio.
    return max(resident_bytes("VmHWM") - before, mmap.PAGESIZE)


def memory(bench: Bench) -> Iterator[Row]:
    if sys.platform != "linux":
        print("checkpoint memory is measured only on Linux", file=sys.stderr)
        return
    layers, width = bench.pick((32, 2048), (4, 1024))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        tn.save(stack(layers, width), path)
        # A process has one high-water mark, so each case gets a new one.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        with context.Pool(1, maxtasksperchild=1) as pool:
            for case, (_, baseline, _) in CASES.items():
                ours, theirs = (pool.apply(extra_bytes, (case, side, path, layers, width)) for side in (True, False))
                yield row(f"Extra memory of {case}", baseline, "B", [(ours, theirs)])


def times(bench: Bench) -> Iterator[Row]:
    """The file is in the page cache, where the checksum's share of the time is largest."""
    model = stack(*bench.pick((16, 2048), (2, 256)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        tn.save(model, path)
        for case in ("load", "save"):
            ours, baseline, theirs = CASES[case]
            measured = bench.time_in_turn(partial(ours, model, path), partial(theirs, model, path))
            yield row(f"Time of {case}", baseline, "s", measured)
