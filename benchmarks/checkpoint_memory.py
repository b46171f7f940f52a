"""Peak extra memory while a checkpoint is loaded or saved: `python benchmarks/checkpoint_memory.py`. Linux only."""

import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file

import typednn as tn

MIB = 2**20


class Figure(NamedTuple):
    extra_mib: float
    seconds: float


def stack(layers: int, width: int, device: str = "cpu", dtype: torch.dtype = torch.float32) -> torch.nn.Module:
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width, False, "meta", dtype) for _ in range(layers)))
    if device != "meta":
        for layer in model:
            layer.weight = torch.nn.Parameter(torch.ones(width, width, dtype=dtype))  # Makes its pages resident.
    return model


CASES: dict[str, Callable[[torch.nn.Module, Path], object]] = {
    "load": tn.load,
    "load into float16": tn.load,
    "load with a transposing convert": lambda model, path: tn.load(model, path, convert=lambda _, tensor: tensor.T),
    "load_copy from meta, beyond the copy": lambda model, path: tn.load_copy(model, path, tn.Cpu()),
    "save": lambda model, path: tn.save(model, path.with_name("again.safetensors")),
    "load_state_dict(load_file(path))": lambda model, path: model.load_state_dict(load_file(path)),
}


def resident_mib(field: str) -> float:
    """Counts the resident pages of mapped files too."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure_case(case: str, path: Path, layers: int, width: int) -> Figure:
    torch.set_num_threads(1)
    device, dtype = "meta" if "meta" in case else "cpu", torch.float16 if "float16" in case else torch.float32
    # A small run first, so that the code it pages in is not counted.
    tn.save(stack(1, 8), small := path.with_name("small.safetensors"))
    CASES[case](stack(1, 8, device, dtype), small)
    model = stack(layers, width, device, dtype)
    before, start = resident_mib("VmRSS"), time.perf_counter()
    CASES[case](model, path)
    seconds = time.perf_counter() - start
    copy_mib = layers * width * width * 4 / MIB if device == "meta" else 0
    return Figure(resident_mib("VmHWM") - before - copy_mib, seconds)


def measure(layers: int = 32, width: int = 2048) -> dict[str, Figure]:
    """Each case's figures for `layers` float32 matrices of `width` by `width`, measured in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        tn.save(stack(layers, width), path)
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            return {case: pool.apply(measure_case, (case, path, layers, width)) for case in CASES}


def main() -> None:
    layers, width = 32, 2048
    largest = width * width * 4 / MIB
    print(f"model {layers * largest:.0f} MiB, largest tensor {largest:.0f} MiB")
    for case, figure in measure(layers, width).items():
        print(f"{case:40}{figure.extra_mib:7.0f} MiB extra{figure.seconds:7.2f} s")


if __name__ == "__main__":
    main()
