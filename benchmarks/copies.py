"""`to_device` beside the ways to copy a model in plain torch."""

import copy
import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import nn

import typednn as tn
from benchmarks.harness import Bench, Row, require_same, row


def _linears(count: int, width: int) -> tuple[Any, nn.Module]:
    ours = tn.Sequential(*(tn.Linear(width, width) for _ in range(count)))
    twin = nn.Sequential(*(nn.Linear(width, width) for _ in range(count)))
    twin.load_state_dict(ours.state_dict())
    return ours, twin


def _deepcopy_to(model: nn.Module, device: torch.device) -> nn.Module:
    return copy.deepcopy(model).to(device)


def to_device(bench: Bench) -> Iterator[Row]:
    small, twin = _linears(200, 8)
    move, deepcopy = partial(small.to_device, bench.device), partial(_deepcopy_to, twin, bench.device)
    require_same(move().parameters(), deepcopy().parameters(), tolerance=0)
    yield row("to_device, 200 small layers", "deepcopy(m).to(d)", "s", bench.time_in_turn(move, deepcopy, 2), 0.30)

    large, twin = _linears(16, bench.pick(2048, 64))
    tensors = list(twin.state_dict().values())

    def clone() -> list[torch.Tensor]:
        return [tensor.to(bench.device, copy=True) for tensor in tensors]

    move = partial(large.to_device, bench.device)
    require_same(move().parameters(), clone(), tolerance=0)
    yield row("to_device, large model", "cloning its tensors", "s", bench.time_in_turn(move, clone, 3), 1.25)
    peaks = [(bench.peak_bytes(move), bench.peak_bytes(clone))]
    yield row("to_device, large model: peak memory", "cloning its tensors", "B", peaks)

    move, deepcopy = partial(large.to_device, tn.Meta()), partial(_deepcopy_to, twin, torch.device("meta"))
    layouts = [[(p.device, p.dtype, p.shape) for p in side().parameters()] for side in (move, deepcopy)]
    if layouts[0] != layouts[1]:
        raise AssertionError("the two copies on meta differ")
    yield row("to_device(Meta()), large model", 'deepcopy(m).to("meta")', "s", bench.time_in_turn(move, deepcopy), 0.10)


def optimizer_steps(bench: Bench) -> Iterator[Row]:
    """The smallest step there is, since the checks for a stale optimizer add a fixed time."""
    tables = vars(importlib.import_module("torch.optim.optimizer"))
    model, other = _linears(1, 8)
    copies = [model.to_device(tn.Cpu()) for _ in range(2)]

    def steps(trained: nn.Module, optimizer: torch.optim.Optimizer, checked: bool) -> None:
        hooks = {name: tables[name] for name in ("_global_optimizer_pre_hooks", "_global_optimizer_post_hooks")}
        if not checked:
            tables.update({name: {} for name in hooks})
        for _ in range(100):
            optimizer.zero_grad()
            for weight in trained.parameters():
                weight.grad = torch.ones_like(weight)
            optimizer.step()
        tables.update(hooks)

    for name, trained in (("a model that was never copied", other), (f"a model with {len(copies)} snapshots", model)):
        run = partial(steps, trained, torch.optim.SGD(trained.parameters()))
        times = bench.time_in_turn(partial(run, True), partial(run, False))
        yield row(f"100 SGD steps of one small layer, {name}", "without the checks", "s", times)
