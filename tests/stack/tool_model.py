"""The model that torch's tools are tried on, and what one process of a distributed run does with it."""

import copy
import sys
import warnings
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from typednn import (
    GELU,
    AddInto,
    BatchNorm2D,
    Conv2D,
    Cpu,
    Flatten,
    GeneralizedResidual,
    Linear,
    MaxPool2D,
    Module,
    ReLU,
    Repeated,
    Residual,
    Sequential,
    SplitInto,
    TransformerEncoderBlock,
    TypedNNError,
    summary,
    to_device,
)


class Net(Module):
    def __init__(self, device=None):
        super().__init__(device)
        self.stem = Sequential(Conv2D(3, 8, 3, padding=1, device=device), BatchNorm2D(8, device=device), ReLU())
        self.tower = Sequential(
            Repeated(lambda: Residual((Conv2D(8, 8, 1, device=device), GELU())), 2),
            GeneralizedResidual(Conv2D(8, 8, 2, stride=2, device=device), MaxPool2D(2)),
            Flatten(2),
        )
        self.block = TransformerEncoderBlock(8, 2, 16, dropout=0.0, device=device)
        self.head = Sequential(
            SplitInto(Linear(8, 4, device=device), torch.nn.Tanh()),
            AddInto(Linear(4, 5, device=device), torch.nn.Linear(8, 5, device=device)),
        )

    def forward(self, x):
        tokens = self.tower(self.stem(x)).transpose(1, 2)
        tokens = tokens + torch.arange(8, device=self.device) / 8
        return self.head(self.block(tokens, is_causal=True).mean(1))


def make_model():
    torch.manual_seed(0)
    return Net(Cpu())


def make_batch(size=4):
    return torch.randn(size, 3, 4, 4, generator=torch.Generator().manual_seed(1))


def train(model, batch, between_steps=lambda: None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(3):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        between_steps()


def run_process(rank, folder):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    torch.set_num_threads(1)
    store = dist.FileStore(str(folder / "store"), 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=60))
    warnings.filterwarnings("error", message=".*does not train the copy")
    half = make_batch().chunk(2)[rank]
    # In training mode batch norm would use the statistics of half the batch.
    source = make_model().eval()

    model, snapshots = source.to_device(Cpu()), []
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    train(parallel, half, lambda: snapshots.append(model.to_device(Cpu())))
    results = {"parallel": snapshots[-1].state_dict(), "summary": str(summary(parallel, half))}

    training = torch.nn.parallel.DistributedDataParallel(make_model())
    train(training, half)
    results["training"] = dict(training.module.named_parameters())

    sharded, mesh = copy.deepcopy(source), init_device_mesh("cpu", (2,))
    fully_shard(sharded.block, mesh=mesh)
    fully_shard(sharded, mesh=mesh)
    train(sharded, half)
    results["sharded"] = {name: weight.full_tensor() for name, weight in sharded.named_parameters()}
    results["sharded device"] = sharded.device

    with pytest.raises(TypedNNError, match="before fully_shard"):
        sharded.to_device(Cpu())
    with pytest.raises(TypedNNError, match=r"copy its \.module"):
        to_device(parallel, Cpu())

    torch.save(results, folder / f"{rank}.pt")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    run_process(int(sys.argv[1]), Path(sys.argv[2]))
