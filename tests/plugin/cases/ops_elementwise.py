import math
from typing import Literal as L
from typing import TypeVar, TypeVarTuple, reveal_type

import torch

from typednn import Bool, Cpu, Cuda, Device, Float, Float32, Long

D = TypeVar("D", bound=Device)
B = TypeVar("B")
T = TypeVar("T")
W = TypeVar("W")
Batch = TypeVarTuple("Batch")


def layer_norm(x: Float[D, *Batch, W], gain: Float[D, W]) -> Float[D, *Batch, W]:
    centred = x - x.mean(-1, keepdim=True)
    return gain * centred * torch.rsqrt(centred.pow(2).mean(dim=-1, keepdim=True) + 1e-5)


def masked_mean(x: Float32[D, B, T, W], keep: Bool[D, B, T, L[1]]) -> None:
    reveal_type((x * keep).sum(1) / keep.sum(1).clamp(min=1))  # T: Tensor[D, F32, tuple[B, W]]
    reveal_type(x.masked_fill(~keep, float("-inf")).softmax(dim=1))  # T: Tensor[D, F32, tuple[B, T, W]]
    reveal_type(torch.where(keep, 1.0, 0.0))  # T: Tensor[D, F32, tuple[B, T, 1]]
    reveal_type(1 - keep.float())  # T: Tensor[D, F32, tuple[B, T, 1]]
    reveal_type(x.std((0, -1), unbiased=False))  # T: Tensor[D, F32, tuple[T]]


def scaled(x: Float32[D, B, W], width: int, scale: float) -> None:
    reveal_type(x / math.sqrt(width))  # T: Tensor[D, F32, tuple[B, W]]
    reveal_type(x * (1.0 / width) * scale)  # T: Tensor[D, F32, tuple[B, W]]
    reveal_type(2**x)  # T: Tensor[D, F32, tuple[B, W]]
    reveal_type(torch.special.erf(-x))  # T: Tensor[D, F32, tuple[B, W]]


def accuracy(logits: Float32[D, B, L[10]], labels: Long[D, B]) -> float:
    reveal_type(logits.max(dim=1).indices)  # T: Tensor[D, I64, tuple[B]]
    reveal_type(logits.max())  # T: Tensor[D, F32, tuple[()]]
    reveal_type(torch.max(logits, logits))  # T: Tensor[D, F32, tuple[B, 10]]
    values, indices = logits.topk(k=5)
    reveal_type((values, indices))  # T: tuple[Tensor[D, F32, tuple[B, 5]], Tensor[D, I64, tuple[B, 5]]]
    reveal_type((labels / 2, labels // 2))  # T: tuple[Tensor[D, F32, tuple[B]], Tensor[D, I64, tuple[B]]]
    reveal_type(torch.multinomial(logits.exp(), num_samples=1))  # T: Tensor[D, I64, tuple[B, 1]]
    reveal_type(logits.detach().cpu().numpy().ndim)  # T: int
    reveal_type(labels.sum().item())  # T: int | float
    return (logits.argmax(-1) == labels).float().mean().item()


def devices(x: Float32[D, B, W], gpu: Float32[Cuda, B], cpu: Float32[Cpu, B]) -> None:
    reveal_type(x * torch.tensor(2.0))  # T: Tensor[D, F32, tuple[B, W]]
    reveal_type(cpu.type_as(gpu))  # T: Tensor[Cuda[Any], F32, tuple[B]]
    reveal_type(gpu.copy_(cpu))  # T: Tensor[Cuda[Any], F32, tuple[B]]
    # E: "x" is on D but "torch.ones(...)" is on cpu; pass device=x.device to torch.ones [device-mismatch]
    x + torch.ones(1)
    x.numpy()  # E: numpy wants a tensor on cpu but "x" is on D; use x.cpu().numpy() [device-mismatch]
    x.numpy(force=True)
    total = torch.zeros(())
    # E: "gpu.sum()" is on cuda but "total" is on cpu; pass total.to(gpu.sum().device) [device-mismatch]
    total += gpu.sum()


def shapes(x: Float32[D, B, L[3]], row: Float32[D, L[3]], column: Float32[D, B]) -> None:
    # E: "x" has shape (B, 3) but "column" has shape (B,); to broadcast, 3 and B must be equal or one must be 1 [shape-mismatch]
    x + column
    # E: "x" has shape (B, 3) but "column" has shape (B,); to broadcast, 3 and B must be equal or one must be 1 [shape-mismatch]
    x.mul_(column)
    x.sum(dim=2)  # E: "x" has shape (B, 3), which has no axis 2; use one from -2 to 1 [shape-mismatch]
    x.sum((1, -1))  # E: "x" has shape (B, 3), where (1, -1) names an axis twice; name each axis once [shape-mismatch]
    x.topk(4)  # E: k is 4 but "x" has shape (B, 3); use a k from 0 to 3, the size of axis -1 [shape-mismatch]
    row.item()  # E: item wants one element but "row" has shape (3,); reduce it first, or use tolist [shape-mismatch]
    # E: a fill value has no axes but "row" has shape (3,); pass one number, or use torch.where or copy_ [shape-mismatch]
    x.fill_(row)
    # E: "x" has shape (B, 3) but must broadcast to "row", which has shape (3,); give it no more axes than that [shape-mismatch]
    row += x
    torch.multinomial(x, 4)  # E: "x" has 3 categories, too few for 4 samples; pass replacement=True [shape-mismatch]
    torch.zeros(2, -1)  # E: a tensor cannot have shape (2, -1); use sizes that are not negative [shape-mismatch]
    torch.arange(4, 1)  # E: steps of 1 from 4 never reach 1; swap the ends or the step's sign [shape-mismatch]


def element_types(x: Float32[D, B], labels: Long[D, B], mask: Bool[D, B]) -> None:
    mask.mean()  # E: mean wants floating point but "mask" is bool; use mask.float() [dtype-mismatch]
    x - mask  # E: "mask" is bool, which has no sign; invert a mask with ~, or use mask.float() [dtype-mismatch]
    x & mask  # E: a bitwise op wants bool or integers but "x" is float32; use x.bool() [dtype-mismatch]
    x.masked_fill(labels, 0.0)  # E: a mask must be bool but "labels" is int64; use labels.bool() [dtype-mismatch]
    mask.argmax()  # E: argmax or argmin wants numbers but "mask" is bool; use mask.long() [dtype-mismatch]
    torch.isclose(x, labels)  # E: "x" is float32 but "labels" is int64; pass labels.float() [dtype-mismatch]
    # E: "labels" is int64, so it cannot hold a result that is float32; do not work in place, or use labels.float() first [dtype-mismatch]
    labels /= 2
