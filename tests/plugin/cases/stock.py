"""Stock torch.nn: layers, containers and wrappers, and where their notes must not be believed."""

from collections import OrderedDict
from typing import Any, Generic, TypeVar, reveal_type
from typing import Literal as L

import einops
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical, Normal

import typednn as tn
from typednn import Cpu, Cuda, Device, Dim, Float, Long, Module

D = TypeVar("D", bound=Device)
B = TypeVar("B")
T = TypeVar("T")
W = TypeVar("W")


def layers(x: Float[Cpu, B, L[5], L[8]]) -> None:
    # T: Tensor[Cpu, F32, tuple[B, 5, 2]]
    reveal_type(nn.Linear(8, 2)(x))
    # T: Tensor[Cpu, F32, tuple[B, 3, 8]]
    reveal_type(nn.Conv1d(5, 3, 3, padding="same")(x))
    # T: Tensor[Cpu, Floating, tuple[B, 5, 16]]
    reveal_type(nn.Upsample(scale_factor=2.0)(x))
    # T: tuple[Tensor[Cpu, F32, tuple[B, 5, 4]], tuple[Tensor[Cpu, F32, tuple[1, B, 4]], Tensor[Cpu, F32, tuple[1, B, 4]]]]
    reveal_type(nn.LSTM(8, 4, batch_first=True)(x))
    # T: tuple[Tensor[Cpu, F32, tuple[B, 5, 8]], Tensor[Cpu, F32, tuple[5, B, B]]]
    reveal_type(nn.MultiheadAttention(8, 2)(x, x, x))
    # E: "Linear" wants shape (..., 4) but "x" has shape (B, 5, 8); change in_features or the shape of x [shape-mismatch]
    nn.Linear(4, 2)(x)
    # E: "Linear" is on cuda but "x" is on cpu [device-mismatch]
    nn.Linear(8, 2).cuda()(x)
    # E: "GroupNorm" has num_groups=3, which does not divide num_channels=8; change one of them [shape-mismatch]
    nn.GroupNorm(3, 8)
    # E: "CrossEntropyLoss" takes axis 1 of "x", which has shape (B, 5, 8), for the classes, so it wants shape (B, 8) but "torch.zeros(...)" has shape (3,); give one class index per sample [shape-mismatch]
    nn.CrossEntropyLoss()(x, torch.zeros(3, dtype=torch.long))


def moves(x: Float[Cuda, L[4]], flag: bool) -> None:
    layer = nn.Linear(4, 2)
    # E: "Linear" is on cpu but "x" is on cuda; call layer.to(x.device), or build it there [device-mismatch]
    layer(x)
    layer.cuda()
    layer(x)
    layer.cpu()
    # E: "Linear" is on cpu but "x" is on cuda; call layer.to(x.device), or build it there [device-mismatch]
    layer(x)
    either = nn.Linear(4, 2)
    if flag:
        either = either.cuda()
    either(x)


def unknown_layer(layer: nn.Conv1d, x: Float[D, B, L[5], L[8]]) -> None:
    # T: Tensor[D, Floating, tuple[B, Any, Any]]
    reveal_type(layer(x))


def place(module: nn.Module) -> None:
    module.cuda()


def not_believed(x: Float[Cuda, L[4]], flag: bool, other: nn.Linear) -> None:
    handed_on = nn.Linear(4, 2)
    place(handed_on)
    handed_on(x)
    held = nn.Linear(4, 2)
    nn.Sequential(held).cuda()
    held(x)
    replaced = nn.Linear(3, 2)
    replaced = other
    replaced(x)
    listed = [nn.Linear(3, 3)]
    listed.append(nn.Linear(4, 4).cuda())
    listed[1](x)
    chosen = nn.Linear(3, 3) if flag else other
    chosen(x)
    grown = nn.Sequential(nn.Linear(4, 2)).cuda()
    grown.append(nn.Linear(2, 7).cuda())
    # T: Any
    reveal_type(grown(x))
    pair = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)])
    for each in pair:
        each.cuda()
    pair[0](x)


def containers(x: Float[Cpu, B, L[4]]) -> None:
    stack = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), tn.Linear(8, 2))
    # T: Tensor[Cpu, F32, tuple[B, 2]]
    reveal_type(stack(x))
    # T: Tensor[Cpu, F32, tuple[B, 8]]
    reveal_type(stack[0](x))
    # E: "Linear" (layer 0) is on cpu but "x.cuda()" is on cuda; move the layer there [device-mismatch]
    stack(x.cuda())
    named = nn.Sequential(OrderedDict(first=nn.Linear(4, 3), second=nn.Tanh()))
    # T: Tensor[Cpu, F32, tuple[B, 3]]
    reveal_type(named(x))
    heads = nn.ModuleDict({"colour": nn.Linear(4, 3), "size": nn.Linear(5, 1)})
    # T: Tensor[Cpu, F32, tuple[B, 3]]
    reveal_type(heads["colour"](x))
    # E: "Linear" wants shape (..., 5) but "x" has shape (B, 4); change in_features or the shape of x [shape-mismatch]
    heads.size(x)
    nn.Sequential(nn.Linear(4, 8), nn.Linear(7, 2))
    mixed = tn.Sequential(tn.Linear(4, 4, device="cuda"), nn.LayerNorm(4))
    # E: "LayerNorm" (layer 1) is on cpu but the output of layer 0 is on cuda; move the layer there [device-mismatch]
    mixed(x.cuda())
    # T: Tensor[Cuda[Any], F32, tuple[B, 4]]
    reveal_type(mixed.to("cuda")(x.cuda()))


def wrappers(x: Float[Cpu, B, L[4]]) -> None:
    fast = torch.compile(tn.Linear(4, 2))
    # T: Tensor[Cpu, F32, tuple[B, 2]]
    reveal_type(fast.eval()(x))
    shared = nn.parallel.DistributedDataParallel(tn.Linear(3, 2))
    # E: "Linear" wants shape (..., 3) but "x" has shape (B, 4); change in_features or the shape of x [shape-mismatch]
    shared(x)
    # T: Linear[Cpu, 3, 2, F32]
    reveal_type(shared.module)


class Block(Module[D]):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Float[D, B, T]) -> Float[D, B, T]:
        return x + self.norm(x)


class Ported(Module[D]):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(10, 8)
        self.blocks = nn.ModuleList([Block(8) for _ in range(3)])
        self.head = tn.Linear(8, 2)
        self.register_buffer("offset", torch.zeros(8))

    def forward(self, ids: Long[D, B]) -> Float[D, B, L[2]]:
        x = self.embed(ids) + self.offset
        # E: "Embedding" is on D but "torch.arange(...)" is on cpu; pass device=next(self.embed.parameters()).device to torch.arange [device-mismatch]
        self.embed(torch.arange(3))
        for block in self.blocks:
            # T: Tensor[D, Floating, tuple[B, 8]]
            x = reveal_type(block(x))
        return self.head(x)


class Unannotated(Module[D]):
    def __init__(self, width):  # type: ignore[no-untyped-def]
        super().__init__()
        self.scale = nn.Parameter(torch.ones(width))

    def forward(self, x: Float[D, B]) -> Float[D, B]:
        return x * self.scale


def habit() -> None:
    # T: Ported[Cpu]
    net = reveal_type(Ported())
    # E: "Ported" is on cpu but "torch.zeros(...).long().cuda()" is on cuda; move the layer there [device-mismatch]
    net(torch.zeros(3).long().cuda())
    # T: Ported[Cuda[Any]]
    reveal_type(Ported().to("cuda"))
    handed_on = Ported()
    place(handed_on)
    handed_on(torch.zeros(3).long().cuda())


class Tuned(Module[D], Generic[D, W]):
    def __init__(self, width: Dim[W], device: D) -> None:
        super().__init__(device)
        self.backbone = nn.Linear(4, width)
        self.head = nn.Linear(width, 2, device=device)

    def forward(self, x: Float[D, B, L[4]]) -> Float[D, B, L[2]]:
        # E: "Linear" wants shape (..., W) but "x" has shape (B, 4); change in_features or the shape of x [shape-mismatch]
        self.head(x)
        return self.head(self.backbone(x))


def left_behind(x: Float[Cuda, L[3], L[4]]) -> None:
    net = Tuned(8, Cuda())
    # E: "net" was built for cuda but its "backbone" is on cpu; give that member device=device, or call net.to(device) first [device-mismatch]
    net(x)
    # T: Tensor[Cuda[Any], Floating, tuple[3, 2]]
    reveal_type(net.to(Cuda())(x))
    on_cpu = Tuned(8, Cpu())
    # T: Tensor[Cpu, F32, tuple[2]]
    reveal_type(on_cpu.head(torch.ones(8)))
    # E: "Linear" (layer head) wants float32 but "x.cpu().double()" is float64; pass x.cpu().double().float() [dtype-mismatch]
    on_cpu(x.cpu().double())


class Plain(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(4, 2)

    def forward(self, x: Float[D, B, L[4]]) -> Float[D, B, L[2]]:
        self.fc(x.double())
        # E: "Linear" wants shape (..., 4) but "x[...]" has shape (B, 3); change in_features or the shape of x[...] [shape-mismatch]
        self.fc(x[:, :3])
        return self.fc(x)


def libraries(x: Float[D, B, L[6]], rows: np.ndarray) -> None:
    # T: Tensor[D, Floating, tuple[B, 2, 3]]
    reveal_type(einops.rearrange(x, "b (h d) -> b h d", h=2))
    # E: "x" has shape (B, 6), where 'b (h d) -> b h d' needs (h d) to be a multiple of 4, not 6; change the pattern or its sizes [shape-mismatch]
    einops.rearrange(x, "b (h d) -> b h d", h=4)
    policy = Categorical(logits=x)
    # E: Call to untyped function "sample" in typed context [no-untyped-call]
    # T: Tensor[D, I64, tuple[B]]
    reveal_type(policy.sample())
    # E: Call to untyped function "log_prob" in typed context [no-untyped-call]
    # E: the distribution is on D but "torch.zeros(...)" is on cpu; make both on one device [device-mismatch]
    Normal(x, 1.0).log_prob(torch.zeros(6))
    # E: "x" is on D but "torch.tensor(rows)" is on cpu; pass device=x.device to torch.tensor [device-mismatch]
    x + torch.tensor(rows)
    # E: "torch.ones(...)" is float32 but "torch.from_numpy(...)" is float64; add .float() to it [dtype-mismatch]
    torch.ones(2, 2) @ torch.from_numpy(np.zeros((2, 2)))


def only_on_the_cpu(x: Float[Cuda, L[3]]) -> None:
    generator = torch.Generator().manual_seed(0)
    torch.randn(3, generator=generator)
    # E: multinomial draws on a GPU but its generator is on cpu; make it with torch.Generator(device=...), or draw on the CPU and move [device-mismatch]
    torch.multinomial(x, 1, generator=generator)
    torch.multinomial(x, 1, generator=torch.Generator("cuda"))
    # E: pin_memory wants a tensor on cpu but "x" is on cuda; call it before the move [device-mismatch]
    x.pin_memory()
    # E: mps has no float64; use float32 there [dtype-mismatch]
    x.to("mps").double()


class Cropped(Module[D]):
    def __init__(self) -> None:
        super().__init__()
        self.parts = nn.ModuleDict(dict(table=nn.Linear(4, 4), head=nn.Linear(4, 2)))
        self.body = nn.Linear(4, 3)

    def crop(self) -> None:
        self.parts.table.weight = nn.Parameter(torch.ones(3, 3))

    def forward(self, x: Float[D, int, L[3]]) -> None:
        self.parts.table(x)
        # E: "Linear" wants shape (..., 4) but "x" has shape (?, 3); change in_features or the shape of x [shape-mismatch]
        self.parts.head(x)
        nn.parallel.data_parallel(self.body, x[:, [0, 1, 2, 2]])
        # E: "Linear" wants shape (..., 4) but "x" has shape (?, 3); change in_features or the shape of x [shape-mismatch]
        self.body(x)


class Loose(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.proj = nn.Conv2d(3, 8, 4)

    def forward(self, x) -> tuple[torch.Tensor, list[int]]:  # type: ignore[no-untyped-def]
        x = self.proj(x)
        return x, x.shape[-2:]

    def classify(self, x: torch.Tensor, labels: int | None) -> torch.LongTensor:
        # E: "Conv2d" wants shape (..., 3, ?, ?) but "torch.relu(...)" has shape (..., 8, ?, ?); change in_channels or the shape of torch.relu(...) [shape-mismatch]
        self.proj(torch.relu(self.proj(x)))
        logits: torch.LongTensor = self.proj(x).view(-1, labels)
        return logits


def sequential_as_a_list(x: Float[Cpu, int, L[4]]) -> None:
    heads = nn.Sequential(nn.Linear(4, 2), nn.Linear(4, 3))
    for head in heads:
        head(x)


# Outside any function, where mypy cannot be asked for the enclosing class.
reveal_type(nn.Linear(4, 2)(torch.ones(3, 4)))  # T: Tensor[Cpu, F32, tuple[3, 2]]


class LooselyTyped(Module[D], Generic[D, W]):
    """Neither an untyped argument nor `**options` is a device."""

    def __init__(self, width: Dim[W], config: Any, **options: Any) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(width))
        self.shift = nn.Parameter(torch.ones(width + 1)) if config.shift else None
        self.drop = nn.Dropout(**options)
        self.filled = nn.ModuleList()
        self.mixed = nn.ModuleList()
        for _ in range(config.depth):
            self.filled.append(nn.Linear(width, 4))
            self.mixed.append(nn.Linear(width, 4))
            self.mixed.append(nn.ReLU())

    def forward(self, x: Float[D, B, W]) -> Float[D, B, W]:
        reveal_type(self.filled[0](x))  # T: Tensor[D, Floating, tuple[B, 4]]
        reveal_type(self.mixed[0](x))  # T: Any
        # E: with the value from line 292, the normalisation wants shape (W,) but "self.shift" has shape (W + 1,); make it the same as normalized_shape [shape-mismatch]
        return nn.functional.layer_norm(x, self.scale.shape, self.scale, self.shift)


def untyped_arrays(x: Float[Cuda, B], ended: Any, cut_off: Any, flag: bool) -> None:
    done = np.logical_or(ended, cut_off)
    # E: "x" is on cuda but "torch.Tensor(done)" is on cpu; pass torch.Tensor(done).to(x.device) [device-mismatch]
    x * torch.Tensor(done)
    # Each of these may be a tensor on the GPU.
    x * torch.Tensor(ended)
    if flag:
        done = cut_off
    x * torch.Tensor(done)
    reveal_type(torch.LongTensor(ended))  # T: Tensor[Cpu, I64, tuple[Any, ...]]
    reveal_type(torch.Tensor([[1, 2, 3]]))  # T: Tensor[Cpu, F32, tuple[1, 3]]


def indexed_by_arrays(x: Float[Cuda, B, L[4]], count: int, unknown: np.ndarray) -> None:
    order = np.arange(count)
    reveal_type(x[order])  # T: Tensor[Cuda[Any], Floating, tuple[*tuple[int, ...], 4]]
    reveal_type(x[:, order])  # T: Tensor[Cuda[Any], Floating, tuple[B, *tuple[int, ...]]]
    # A mask may take both axes.
    reveal_type(x[unknown])  # T: Tensor[Cuda[Any], Floating, tuple[Any, ...]]
