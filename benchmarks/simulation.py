"""A ResNet-18 training step on the simulated GPU, beside the same step on the CPU of a process that simulates none."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import torch
import torch.nn.functional as F

from benchmarks.checkpoints import resident_bytes
from benchmarks.harness import Bench, Row, T, Work, require_same, row, take_turns
from benchmarks.twins import plain_module

_AGAINST = "the CPU"
_HOST = Bench(torch.device("cpu"), quick=False)


def _start(device: str) -> None:
    torch.set_num_threads(1)
    if device == "cuda":
        from typednn.testing import simulate_cuda

        simulate_cuda()


@cache
def _step(device: str, batch: int, side: int) -> Work:
    torch.manual_seed(0)
    model = plain_module("resnet").ResNet18(1000, "cpu").to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    images, labels = torch.randn(batch, 3, side, side), torch.randint(1000, (batch,))

    def step() -> float:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images.to(device)), labels.to(device))
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.item()

    return step


def _losses(device: str, batch: int, side: int) -> list[object]:
    return [_step(device, batch, side)() for _ in range(2)]


def _seconds(device: str, batch: int, side: int) -> float:
    return _HOST.seconds(_step(device, batch, side))


def _resident_bytes(device: str, batch: int, side: int) -> float:
    """Not `ru_maxrss`, which a new process inherits from its parent."""
    return resident_bytes("VmHWM")


def _tensor_bytes(device: str, batch: int, side: int) -> float:
    return _HOST.peak_bytes(_step(device, batch, side))


def resnet_step(bench: Bench) -> Iterator[Row]:
    spawn = multiprocessing.get_context("spawn")
    for batch, side in bench.pick([(16, 224), (32, 32), (2, 112)], [(2, 32)]):
        with (
            ProcessPoolExecutor(1, spawn, _start, ("cuda",)) as gpu,
            ProcessPoolExecutor(1, spawn, _start, ("cpu",)) as cpu,
        ):
            ours, baseline = (partial(_ask, *pair, batch, side) for pair in ((gpu, "cuda"), (cpu, "cpu")))
            require_same([torch.tensor(ours(_losses))], [torch.tensor(baseline(_losses))], tolerance=1e-6)
            title = f"ResNet-18 training step on simulated CUDA, {batch} images of {side}x{side}"
            rounds = take_turns(partial(ours, _seconds), partial(baseline, _seconds), bench.pick(9, 2))
            yield row(title, _AGAINST, "s", rounds, 1.3)
            resident = {"resident": _resident_bytes} if sys.platform == "linux" else {}
            for name, measure in (resident | {"tensor": _tensor_bytes}).items():
                yield row(f"{title}: peak {name} memory", _AGAINST, "B", [(ours(measure), baseline(measure))], 1.2)


def _ask(worker: ProcessPoolExecutor, device: str, batch: int, side: int, measure: Callable[[str, int, int], T]) -> T:
    return worker.submit(measure, device, batch, side).result()
