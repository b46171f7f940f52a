"""Peak extra memory while a checkpoint is loaded or saved. Linux only, and always on the CPU."""

import multiprocessing
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file

import typednn as tn
from benchmarks.harness import Bench, Row, row


def stack(layers: int, width: int, device: str = "cpu", dtype: torch.dtype = torch.float32) -> torch.nn.Module:
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width, False, "meta", dtype) for _ in range(layers)))
    if device != "meta":
        for layer in model:
            layer.weight = torch.nn.Parameter(torch.ones(width, width, dtype=dtype))  # Makes its pages resident.
    return model


BASELINE = "load_state_dict(load_file(path))"
CASES: dict[str, Callable[[torch.nn.Module, Path], object]] = {
    "load": tn.load,
    "load into float16": tn.load,
    "load with a transposing convert": lambda model, path: tn.load(model, path, convert=lambda _, tensor: tensor.T),
    "load_copy from meta, beyond the copy": lambda model, path: tn.load_copy(model, path, tn.Cpu()),
    "save": lambda model, path: tn.save(model, path.with_name("again.safetensors")),
    BASELINE: lambda model, path: model.load_state_dict(load_file(path)),
}


def resident_bytes(field: str) -> int:
    """Counts the resident pages of mapped files too."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def extra_bytes(case: str, path: Path, layers: int, width: int) -> int:
    torch.set_num_threads(1)
    device, dtype = "meta" if "meta" in case else "cpu", torch.float16 if "float16" in case else torch.float32
    # A small run first, so that the code it pages in is not counted.
    tn.save(stack(1, 8), small := path.with_name("small.safetensors"))
    CASES[case](stack(1, 8, device, dtype), small)
    model = stack(layers, width, device, dtype)
    before = resident_bytes("VmRSS")
    CASES[case](model, path)
    copy = layers * width * width * 4 if device == "meta" else 0
    return resident_bytes("VmHWM") - before - copy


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
            extra = {case: pool.apply(extra_bytes, (case, path, layers, width)) for case in CASES}
    baseline = extra.pop(BASELINE)
    for case, figure in extra.items():
        yield row(f"Extra memory of {case}", BASELINE, "B", [(figure, baseline)])
