from typing import Any, TypeVar, reveal_type
from typing import Literal as L

import torch
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence

import typednn as tn
from typednn import Cpu, Float, Long

B = TypeVar("B")
T = TypeVar("T")
H = TypeVar("H")


def recurrent(x: Float[Cpu, B, T, L[3]], unknown: Any, flag: bool) -> None:
    lstm = tn.LSTM(3, 8, 2, batch_first=True, bidirectional=True)
    out, (h, c) = lstm(x)
    reveal_type(out)  # T: Tensor[Cpu, F32, tuple[B, T, 16]]
    reveal_type(c)  # T: Tensor[Cpu, F32, tuple[4, B, 8]]
    lstm(x, (h, c))
    lstm(x, None)
    # E: "LSTM" wants shape (4, B, 8) but "torch.zeros(...)" has shape (2, 5, 8); a state is (directions * num_layers, batch, width), even with batch_first [shape-mismatch]
    lstm(x, (h, torch.zeros(2, 5, 8)))
    # E: "LSTM" is on cpu but "h.cuda()" is on cuda; move the layer there [device-mismatch]
    lstm(x, (h.cuda(), c))
    # E: "LSTM" wants float32 but "torch.zeros(...)" is float64; add .float() to it [dtype-mismatch]
    lstm(torch.zeros(2, 5, 3), (torch.zeros(4, 2, 8, dtype=torch.float64), torch.zeros(4, 2, 8)))
    # E: "LSTM" wants shape (?, ?, 3) but "torch.zeros(...)" has shape (2, 5, 4); change input_size or the shape of torch.zeros(...) [shape-mismatch]
    lstm(torch.zeros(2, 5, 4))
    packed, (last, _) = lstm(pack_sequence([torch.zeros(5, 3)]))
    pad_packed_sequence(packed)
    reveal_type(last)  # T: Tensor[Cpu, F32, tuple[4, Any, 8]]
    reveal_type(lstm(unknown)[0])  # T: Any
    # T: tuple[Tensor[Cpu, F32, tuple[B, T, Any]], Tensor[Cpu, F32, tuple[Any, T, 8]]]
    reveal_type(tn.GRU(3, 8, bidirectional=flag)(x))
    print(lstm.weight_ih_l0.shape)
    # E: "LSTM" has proj_size=8, which is not below hidden_size=8; lower it [shape-mismatch]
    tn.LSTM(3, 8, proj_size=8)
    state = None
    for _step in range(3):
        out, state = lstm(x, state)


def tables(ids: Long[Cpu, B, T], x: Float[Cpu, B]) -> None:
    reveal_type(tn.Embedding(9, 4)(ids))  # T: Tensor[Cpu, F32, tuple[B, T, 4]]
    tn.Embedding(9, 4)(x)  # E: "Embedding" wants int64 but "x" is floating point; pass x.long() [dtype-mismatch]
    reveal_type(tn.Embedding(9, 4, _weight=torch.zeros(9, 4, device="cuda")))  # T: Embedding[Cuda[Any], 9, 4, F32]
    tn.Embedding.from_pretrained(torch.zeros(9, 4))(ids)
    # E: "Linear" (layer 2) wants shape (..., 5) but the output of layer 0 has shape (..., 4); change in_features or the layer before it [shape-mismatch]
    tn.Sequential(tn.Embedding(9, 4), tn.Tanh(), tn.Linear(5, 2))


def images(x: Float[Cpu, B, L[4], H, L[6]], plain: torch.Tensor, n: int) -> None:
    reveal_type(tn.ConvTranspose2D(4, 2, 2, 2)(x))  # T: Tensor[Cpu, F32, tuple[B, 2, Mul[2, H], 12]]
    reveal_type(tn.ConvTranspose2D(4, 2, 3, 2)(x, output_size=[14, 14]))  # T: Tensor[Cpu, F32, tuple[B, 2, 14, 14]]
    reveal_type(tn.Upsample(scale_factor=2.0)(x))  # T: Tensor[Cpu, Floating, tuple[B, 4, Mul[2, H], 12]]
    reveal_type(tn.Upsample(scale_factor=1.5)(x))  # T: Tensor[Cpu, Floating, tuple[B, 4, Any, Any]]
    reveal_type(tn.Upsample(n)(x))  # T: Tensor[Cpu, Floating, tuple[B, 4, RunTimeSize['n'], RunTimeSize['n']]]
    reveal_type(tn.Upsample(scale_factor=2)(plain))  # T: Tensor[Any, Any, tuple[Any, Any, *tuple[int, ...]]]
    reveal_type(tn.Reshape(-1, 24)(x))  # T: Tensor[Cpu, Floating, tuple[Mul[B, H], 24]]
    reveal_type(tn.Reshape((n, 24))(plain))  # T: Tensor[Any, Any, tuple[RunTimeSize['n'], 24]]
    reveal_type(tn.GlobalAvgPool()(x))  # T: Tensor[Cpu, Floating, tuple[B, 4]]
    # E: "Upsample" wants shape (?, ?, ?, ?) but "torch.zeros(...)" has shape (4, 5, 5); give it batch and channel axes, and as many more as the mode and sizes are for [shape-mismatch]
    tn.Upsample(scale_factor=2, mode="bilinear")(torch.zeros(4, 5, 5))
    # E: "torch.zeros(...)" has shape (3, 4), whose 12 elements do not make (-1, 5); use sizes with that product [shape-mismatch]
    tn.Reshape(-1, 5)(torch.zeros(3, 4))
    # E: "GroupNorm" has num_groups=3, which does not divide num_channels=4; change one of them [shape-mismatch]
    tn.GroupNorm(3, 4)
    # E: "GroupNorm" wants shape (?, 6, ...) but "x" has shape (B, 4, H, 6); change num_channels or the shape of x [shape-mismatch]
    tn.GroupNorm(2, 6)(x)
    # E: "PReLU" wants shape (?, 3, ...) but "x" has shape (B, 4, H, 6); change num_parameters or the shape of x [shape-mismatch]
    tn.PReLU(3)(x)
    # E: "Bias2D" wants shape (..., 3, ?, ?) but "x" has shape (B, 4, H, 6); change num_features or the shape of x [shape-mismatch]
    tn.Bias2D(3)(x)
    # E: "Conv1D" wants shape (?, 4, ?) but "x" has shape (B, 4, H, 6); change in_channels or the shape of x [shape-mismatch]
    tn.Conv1D(4, 2, 3)(x)


def weights() -> None:
    reveal_type(tn.Conv2D(4, 6, (3, 5), groups=2).weight)  # T: Parameter[Cpu, F32, tuple[6, 2, 3, 5]]
    reveal_type(tn.ConvTranspose2D(4, 6, 3, groups=2).weight)  # T: Parameter[Cpu, F32, tuple[4, 3, 3, 3]]
    reveal_type(tn.LayerNorm((2, 3)).bias)  # T: Parameter[Cpu, F32, tuple[2, 3]] | Any
    reveal_type(tn.RMSNorm(5).weight)  # T: Parameter[Cpu, F32, tuple[5]] | Any
