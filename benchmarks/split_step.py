"""A split training step beside a hand-written gloo loop, and memory over many steps: `python -m benchmarks.split_step`.

Both use the model of `examples/split_mnist.py`, two processes on loopback and one thread each.
"""

import multiprocessing
import os
import socket
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch._C._distributed_c10d import TCPStore

from typednn import Linear, LogSoftmax, ReLU, Sequential
from typednn.split import LAYERS, Data, Owner, Peer, connect

LOOPBACK = "127.0.0.1"
BATCH = 64
STEPS_A_ROUND = 50
RATE = 0.01


@dataclass(frozen=True)
class Figures:
    split_ms: float
    by_hand_ms: float
    # The quartiles of the rounds' ratios.
    ratios: list[float]
    # Resident MiB after the timed rounds, and again after the further steps.
    trainer_mib: tuple[float, float]
    owner_mib: tuple[float, float]


def digits() -> tuple[torch.Tensor, torch.Tensor]:
    rows, generator = BATCH * STEPS_A_ROUND, torch.Generator().manual_seed(0)
    return torch.rand(rows, 784, generator=generator), torch.randint(10, (rows,), generator=generator)


def gloo_group(store: TCPStore, rank: int) -> Any:
    gloo: Any = dist.ProcessGroupGloo
    options = gloo._Options()
    # gloo's thread spins for a lock that a sender holds. This policy keeps it from taking the sender's core.
    with ThreadPoolExecutor(
        1, initializer=os.sched_setscheduler, initargs=(0, os.SCHED_BATCH, os.sched_param(0))
    ) as thread:
        options._devices = [thread.submit(gloo.create_device, hostname=LOOPBACK).result()]
    return gloo(store, rank, 2, options)


def split_owner(pipe: Connection) -> None:
    torch.set_num_threads(1)
    owner = Owner(LAYERS, {"train": Data(*digits(), share_labels=True)}, trust_peer=True)
    pipe.send(owner.listen(LOOPBACK))
    owner.serve()


def owner_by_hand(port: int, rounds: int) -> None:
    torch.set_num_threads(1)
    group = gloo_group(TCPStore(LOOPBACK, port), 1)
    images, labels = digits()
    front = nn.Sequential(nn.Linear(784, 128), nn.ReLU())
    optimizer = torch.optim.SGD(front.parameters(), lr=RATE)
    gradient = torch.empty(BATCH, 128)
    for _ in range(rounds):
        group.recv([torch.empty(1)], 0, 0).wait()
        for rows in torch.split(torch.randperm(len(labels)), BATCH):
            optimizer.zero_grad()
            activation = front(images.index_select(0, rows))
            group.send([activation.detach()], 0, 0).wait()
            group.send([labels.index_select(0, rows)], 0, 0).wait()
            group.recv([gradient], 0, 0).wait()
            activation.backward(gradient)
            optimizer.step()
        group.send([torch.empty(1)], 0, 0).wait()


def round_by_hand(group: Any) -> Callable[[], None]:
    back = nn.Sequential(nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10), nn.LogSoftmax(dim=1))
    optimizer = torch.optim.SGD(back.parameters(), lr=RATE)

    def run() -> None:
        group.send([torch.empty(1)], 1, 0).wait()
        for _ in range(STEPS_A_ROUND):
            optimizer.zero_grad()
            activation, labels = torch.empty(BATCH, 128), torch.empty(BATCH, dtype=torch.int64)
            group.recv([activation], 1, 0).wait()
            group.recv([labels], 1, 0).wait()
            F.nll_loss(back(activation.requires_grad_()), labels).backward()
            group.send([activation.grad], 1, 0).wait()
            optimizer.step()
        group.recv([torch.empty(1)], 1, 0).wait()

    return run


def split_rounds(peer: Peer) -> tuple[Callable[[], None], Callable[[], None]]:
    """A round of training, and one of evaluation in which every other result is dropped with its graph."""
    front = peer.send(Sequential(Linear(784, 128), ReLU()))
    back = Sequential(Linear(128, 64), ReLU(), Linear(64, 10), LogSoftmax(dim=1))
    remote, local = front.optimizer(torch.optim.SGD, lr=RATE), torch.optim.SGD(back.parameters(), lr=RATE)
    data = peer.data("train")

    def train() -> None:
        for x, y in data.batches(BATCH, shuffle=True):
            remote.zero_grad()
            local.zero_grad()
            F.nll_loss(back(front(x)), y.fetch()).backward()
            remote.step()
            local.step()
        front.train()  # waits for the owner to finish, as the loop by hand does

    def evaluate() -> None:
        for step, (x, _) in enumerate(data.batches(BATCH)):
            with torch.set_grad_enabled(step % 2 == 0):
                back(front(x))

    return train, evaluate


def milliseconds_a_step(run: Callable[[], None]) -> float:
    started = time.perf_counter()
    run()
    return (time.perf_counter() - started) / STEPS_A_ROUND * 1e3


def resident_mib(pid: int | None) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure(rounds: int = 40, memory_steps: int = 10_000) -> Figures:
    """Times `rounds` rounds of each loop in turn, then trains and evaluates `memory_steps` more steps. Linux only."""
    torch.set_num_threads(1)
    context = multiprocessing.get_context("spawn")
    listener = socket.create_server((LOOPBACK, 0))
    port = listener.getsockname()[1]
    store = TCPStore(LOOPBACK, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
    ours, theirs = context.Pipe()
    owner = context.Process(target=split_owner, args=(theirs,), daemon=True)
    other = context.Process(target=owner_by_hand, args=(port, rounds + 1), daemon=True)
    owner.start()
    other.start()
    theirs.close()
    with connect(LOOPBACK, ours.recv()) as peer:
        by_hand = round_by_hand(gloo_group(store, 0))
        train, evaluate = split_rounds(peer)
        # Taking turns gives both the same share of any other load. The first round warms up.
        times = [(milliseconds_a_step(train), milliseconds_a_step(by_hand)) for _ in range(rounds + 1)][1:]
        evaluate()
        before = resident_mib(os.getpid()), resident_mib(owner.pid)
        for _ in range(memory_steps // STEPS_A_ROUND):
            train()
            evaluate()
        after = resident_mib(os.getpid()), resident_mib(owner.pid)
    owner.join()
    other.join()
    split_ms, by_hand_ms = (statistics.median(side) for side in zip(*times, strict=True))
    ratios = statistics.quantiles((a / b for a, b in times), n=4)
    return Figures(split_ms, by_hand_ms, ratios, (before[0], after[0]), (before[1], after[1]))


def main() -> None:
    figures = measure()
    low, middle, high = figures.ratios
    print(f"a step: typednn.split {figures.split_ms:.3f} ms, by hand {figures.by_hand_ms:.3f} ms")
    print(f"ratio: {middle:.2f} (quartiles {low:.2f} to {high:.2f})")
    for name, (before, after) in (("trainer", figures.trainer_mib), ("owner", figures.owner_mib)):
        print(f"{name}: {before:.1f} MiB, and {after:.1f} MiB after 10,000 more steps of training and of evaluation")


if __name__ == "__main__":
    main()
