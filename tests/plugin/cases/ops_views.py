from typing import Literal as L
from typing import TypeVar, TypeVarTuple, reveal_type

import torch

from typednn import Bool, Cpu, Cuda, Device, Dim, Double, Float, Float32, Long, Mul

D = TypeVar("D", bound=Device)
B = TypeVar("B")
T = TypeVar("T")
W = TypeVar("W")
H = TypeVar("H")
Batch = TypeVarTuple("Batch")


def attention(qkv: Float32[D, B, T, Mul[L[3], W]], width: Dim[W], heads: Dim[H]) -> Float[D, B, T, W]:
    batch, length, _ = qkv.shape
    q, k, v = qkv.split(width, dim=2)
    reveal_type(qkv.chunk(3, dim=-1)[2])  # T: Tensor[D, F32, tuple[B, T, W]]
    q = q.view(batch, length, heads, width // heads).transpose(1, 2)
    k = k.reshape(batch, length, heads, -1).permute(0, 2, 1, 3)
    v = v.unflatten(-1, (heads, -1)).movedim(2, 1)
    scores = q @ k.mT
    reveal_type(scores)  # T: Tensor[D, F32, tuple[B, H, T, T]]
    reveal_type(torch.einsum("...qd,...kd->...qk", q, k))  # T: Tensor[D, F32, tuple[B, H, T, T]]
    # E: "q" has shape (B, H, T, W // H), but "k" has shape (B, H, T, W // H), and W // H is not T; transpose one, or make the sizes that are summed over agree [shape-mismatch]
    q @ k
    mixed = (scores @ v).transpose(1, 2)
    reveal_type(mixed.flatten(2))  # T: Tensor[D, F32, tuple[B, T, W]]
    return mixed.reshape(batch, length, -1)


def reshapes(x: Float32[D, B, L[16], L[4], L[4]], y: Float32[D, *Batch, W], n: int) -> None:
    reveal_type(x.view(-1, 256))  # T: Tensor[D, F32, tuple[B, 256]]
    reveal_type(x.view(n, 256))  # T: Tensor[D, F32, tuple[B, 256]]
    reveal_type(x.view(torch.int32))  # T: Tensor[D, I32, tuple[B, 16, 4, 4]]
    reveal_type(y.unsqueeze(-2))  # T: Tensor[D, F32, tuple[*Batch, 1, W]]
    reveal_type(x[:, :1].squeeze(1).expand(2, -1, -1, -1))  # T: Tensor[D, F32, tuple[2, B, 4, 4]]
    # E: "x" has shape (B, 16, 4, 4), whose 256 * B elements do not make (-1, 400); use sizes with that product [shape-mismatch]
    x.view(-1, 400)
    # E: "x" has shape (B, 16, 4, 4), whose 256 * B elements do not make (B, 400); use sizes with that product [shape-mismatch]
    x.view(x.size(0), 400)
    # E: "x" has shape (B, 16, 4, 4), but the order (0, 2, 1) is for 3 axes; name each axis once [shape-mismatch]
    x.permute(0, 2, 1)
    x.transpose(1, 4)  # E: "x" has shape (B, 16, 4, 4), which has no axis 4; use one from -4 to 3 [shape-mismatch]
    # E: "x" has shape (B, 16, 4, 4), which does not expand to (-1, 32, -1, -1); only an axis of size 1 can grow [shape-mismatch]
    x.expand(-1, 32, -1, -1)


def squeezed(x: Float32[D, B, L[1]]) -> Float[D, B]:
    return x.squeeze()


def squeezed_batch(x: Float32[D, B, T]) -> Float[D, T]:
    return x.squeeze(0)


def joins(x: Float32[D, B, T, W], token: Float32[D, L[1], L[1], W], steps: list[Float32[D, B, W]]) -> None:
    reveal_type(torch.cat([token.expand(x.size(0), -1, -1), x], dim=1))  # T: Tensor[D, F32, tuple[B, Add[T, 1], W]]
    reveal_type(torch.stack(steps, dim=1))  # T: Tensor[D, F32, tuple[B, Any, W]]
    reveal_type(x.unbind(1))  # T: tuple[Tensor[D, F32, tuple[B, W]], ...]
    # E: "token" has shape (1, 1, W), but "x" has shape (B, T, W); to join them along axis 1, make the other axes agree [shape-mismatch]
    torch.cat([token, x], dim=1)
    # E: "x" is on D but "torch.zeros(...)" is on cpu; pass device=x.device to torch.zeros [device-mismatch]
    torch.cat([x, torch.zeros(x.shape)])


def rotated(x: Float32[D, B, W]) -> Float[D, B, W]:
    return torch.stack((-x[..., 1::2], x[..., ::2]), dim=-1).flatten(-2)


def halves(x: Float32[D, B, W]) -> Float[D, B, W]:
    half = x.shape[-1] // 2
    return torch.cat((-x[..., half:], x[..., :half]), dim=-1)


def subscripts(x: Float32[D, B, T, W], table: Float32[D, L[512], W], keep: Bool[D, B, T], rows: list[int]) -> None:
    reveal_type(table[None, : x.size(1)])  # T: Tensor[D, F32, tuple[1, T, W]]
    reveal_type(x[:, 1:])  # T: Tensor[D, F32, tuple[B, Sub[T, 1], W]]
    reveal_type(x[:, -1:, ::2])  # T: Tensor[D, F32, tuple[B, 1, Div[Add[W, 1], 2]]]
    reveal_type(x[:, :512])  # T: Tensor[D, F32, tuple[B, Any, W]]
    reveal_type(x[[0, 1]])  # T: Tensor[D, F32, tuple[2, T, W]]
    reveal_type(x[0, 1])  # T: Tensor[D, F32, tuple[W]]
    reveal_type(x[rows])  # T: Tensor[D, F32, tuple[Any, T, W]]
    reveal_type(x[keep])  # T: Tensor[D, F32, tuple[Any, W]]
    reveal_type(x[torch.arange(x.size(0)), -1])  # T: Tensor[D, F32, tuple[B, W]]
    x[:, 0] = table[0]
    x[keep] = 0.0
    # E: "table" has shape (512, W), but the part of "x" that it is written to has shape (B, W); change one to match the other [shape-mismatch]
    x[:, 0] = table
    # E: "keep.T" has shape (T, B), but the axes of "x" that it masks are (B, T); give the mask those sizes [shape-mismatch]
    x[keep.T]
    x[0, 0, 0, 0]  # E: "x" has shape (B, T, W), but the index is for 4 axes; use fewer indices [shape-mismatch]
    # E: "table" has shape (512, W), and an axis of size 512 has no element 512; use a smaller index or another axis [shape-mismatch]
    table[512]
    x[table]  # E: an index wants int64 but "table" is float32; pass table.long() [dtype-mismatch]


def picks(x: Float32[Cuda, B, L[10]], labels: Long[Cuda, B], table: Double[Cpu, L[10], L[4]]) -> None:
    reveal_type(x.gather(1, labels[:, None]).squeeze(1))  # T: Tensor[Cuda[Any], F32, tuple[B]]
    # T: tuple[Tensor[Cuda[Any], I64, tuple[Any]], Tensor[Cuda[Any], I64, tuple[Any]]]
    reveal_type(x.nonzero(as_tuple=True))
    # E: "labels" has shape (B,), but "x" has shape (B, 10); give the index as many axes, for example with unsqueeze [shape-mismatch]
    x.gather(1, labels)
    # E: "x" is on cuda but "torch.arange(...)" is on cpu; pass device=x.device to torch.arange [device-mismatch]
    x.index_select(0, torch.arange(2))
    table[labels]  # E: "labels" is on cuda but "table" is on cpu; pass table.to(labels.device) [device-mismatch]
    x @ table.cuda()  # E: "x" is float32 but "table.cuda()" is float64; pass table.cuda().float() [dtype-mismatch]
    # E: in 'bc,cd->bd', 'c' is 10 in "x" but B in "x"; change the letters or the sizes [shape-mismatch]
    torch.einsum("bc,cd->bd", x, x)


def unpacked_parts(x: Float32[D, B, Mul[L[2], W]], any_width: Float32[D, B, W], plain: torch.Tensor) -> None:
    first, last = torch.cat([x, x[:, :1]], dim=1).chunk(2, dim=1)
    reveal_type(first)  # T: Tensor[D, F32, tuple[B, Add[W, 1]]]
    reveal_type(last)  # T: Tensor[D, F32, tuple[B, W]]
    half, _ = any_width.chunk(2, dim=1)
    reveal_type(half)  # T: Tensor[D, F32, tuple[B, Any]]
    # E: "x" has shape (B, 2 * W), and its 3 chunks go to 2 names; ask for 2 [shape-mismatch]
    _a, _b = x.chunk(3, dim=1)
    # A short axis gives fewer chunks than were asked for.
    _c, _d = plain.chunk(3)
    # E: "plain" has shape (...), and its 2 chunks go to 3 names; ask for 3 [shape-mismatch]
    _e, _f, _g = plain.chunk(2)
    pairs = any_width.unflatten(1, (-1, 2))
    _real, _imaginary = pairs.unbind(-1)
    # E: "pairs" has shape (B, W // 2, 2), and the W // 2 parts of axis -2 go to 2 names; unbind another axis [shape-mismatch]
    _even, _odd = pairs.unbind(-2)
    _left, _top, _right, _bottom = any_width.unbind(1)
