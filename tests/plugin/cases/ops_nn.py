from typing import Generic, TypeVar, reveal_type
from typing import Literal as L

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from typednn import F32, I64, Cpu, Device, Linear, Module, Tensor

D = TypeVar("D", bound=Device)
B = TypeVar("B")
T = TypeVar("T")
H = TypeVar("H")


def images(x: Tensor[D, F32, tuple[B, L[4], H, L[8]]], weight: Tensor[D, F32, tuple[L[6], L[2], L[3], L[3]]]) -> None:
    reveal_type(F.conv2d(x, weight, padding=1, groups=2))  # T: Tensor[D, F32, tuple[B, 6, H, 8]]
    # T: tuple[Tensor[D, F32, tuple[B, 4, Div[H, 2], 4]], Tensor[D, I64, tuple[B, 4, Div[H, 2], 4]]]
    reveal_type(F.max_pool2d(F.logsigmoid(x), 2, return_indices=True))
    reveal_type(F.interpolate(x, scale_factor=2, mode="bilinear"))  # T: Tensor[D, F32, tuple[B, 4, Mul[2, H], 16]]
    reveal_type(F.pad(x, (1, 1, 0, 2)))  # T: Tensor[D, F32, tuple[B, 4, Add[H, 2], 10]]
    reveal_type(F.pixel_shuffle(x, 2))  # T: Tensor[D, F32, tuple[B, 1, Mul[2, H], 16]]
    reveal_type(F.adaptive_avg_pool2d(x, (1, 1)))  # T: Tensor[D, F32, tuple[B, 4, 1, 1]]
    reveal_type(F.layer_norm(x, x.shape[-1:]))  # T: Tensor[D, F32, tuple[B, 4, H, 8]]
    # E: a convolution by "weight" wants shape (?, 2, ?, ?) but "x" has shape (B, 4, H, 8); change its channels, or the weight or groups [shape-mismatch]
    F.conv2d(x, weight)
    # E: "x" is on D but "torch.randn(...)" is on cpu; pass device=x.device to torch.randn [device-mismatch]
    F.conv2d(x, torch.randn(6, 4, 3, 3))
    # E: group_norm has num_groups=3, which does not divide channels=4; change one of them [shape-mismatch]
    F.group_norm(x, 3)
    # E: the normalisation wants shape (..., 4) but "x" has shape (B, 4, H, 8); pass its last sizes as normalized_shape [shape-mismatch]
    F.layer_norm(x, [4])
    F.interpolate(x)  # E: interpolation takes either size or scale_factor; pass exactly one of them [shape-mismatch]


def aliases(x: Tensor[D, F32, tuple[B, L[4], L[8]]]) -> None:
    """torch declares these under other names, or in other modules."""
    reveal_type(F.logsigmoid(F.gelu(F.relu_(F.hardshrink(F.softplus(x))))))  # T: Tensor[D, F32, tuple[B, 4, 8]]
    reveal_type(F.adaptive_avg_pool1d(F.avg_pool1d(x, 2), 3))  # T: Tensor[D, F32, tuple[B, 4, 3]]
    reveal_type(F.cosine_similarity(x, x, dim=-1))  # T: Tensor[D, F32, tuple[B, 4]]
    reveal_type(F.one_hot(x.long(), 5))  # T: Tensor[D, I64, tuple[B, 4, 8, 5]]
    reveal_type(F.linear(x, x.new_ones(3, 8)))  # T: Tensor[D, F32, tuple[B, 4, 3]]


def attention(q: Tensor[D, F32, tuple[B, L[8], T, L[16]]], kv: Tensor[D, F32, tuple[B, L[2], L[5], L[16]]]) -> None:
    reveal_type(F.scaled_dot_product_attention(q, kv, kv, enable_gqa=True))  # T: Tensor[D, F32, tuple[B, 8, T, 16]]
    # E: the batch of "q" has shape (B, 8) but the batch of "kv" has shape (B, 2); to broadcast, 8 and 2 must be equal or one must be 1 [shape-mismatch]
    F.scaled_dot_product_attention(q, kv, kv)
    # E: "torch.ones(...)" has shape (5, 5) but must broadcast to the matrix of attention scores, which has shape (B, 8, T, T); give it the same last sizes, or 1 [shape-mismatch]
    F.scaled_dot_product_attention(q, q, q, attn_mask=torch.ones(5, 5, dtype=torch.bool, device=q.device))


def losses(
    logits: Tensor[D, F32, tuple[B, L[10]]],
    labels: Tensor[D, I64, tuple[B]],
    tokens: Tensor[D, F32, tuple[B, T, L[10]]],
    words: Tensor[D, I64, tuple[B, T]],
    column: Tensor[D, F32, tuple[B, L[1]]],
    row: Tensor[D, F32, tuple[B]],
    plain: torch.Tensor,
) -> None:
    reveal_type(F.cross_entropy(logits, labels))  # T: Tensor[D, F32, tuple[()]]
    reveal_type(F.cross_entropy(logits, logits, reduction="none"))  # T: Tensor[D, F32, tuple[B]]
    reveal_type(F.cross_entropy(logits, plain))  # T: Tensor[D, Any, tuple[()]]
    # E: the loss takes axis 1 of "tokens", which has shape (B, T, 10), for the classes, so it wants shape (B, 10) but "words" has shape (B, T); pass tokens.movedim(-1, 1) [shape-mismatch]
    F.cross_entropy(tokens, words)
    # E: the loss, for class indices, wants int64 but "row" is float32; pass row.long() [dtype-mismatch]
    F.cross_entropy(logits, row)
    # E: "logits" is on D but "torch.ones(...)" is on cpu; pass device=logits.device to torch.ones [device-mismatch]
    F.cross_entropy(logits, labels, weight=torch.ones(10))
    # E: the loss wants shape (10,) but "logits.new_ones(...)" has shape (3,); give one weight per class, on axis 1 of logits [shape-mismatch]
    F.nll_loss(logits, labels, weight=logits.new_ones(3))
    # E: "column" has shape (B, 1) but "row" has shape (B,), so the loss would compare every pair; pass column.squeeze(-1) [shape-mismatch]
    F.mse_loss(column, row)
    # E: the loss wants floating point but "labels" is int64; pass labels.float() [dtype-mismatch]
    F.binary_cross_entropy_with_logits(row, labels)

    each = nn.CrossEntropyLoss(reduction="none", label_smoothing=0.1)
    reveal_type(each(logits, labels))  # T: Tensor[D, F32, tuple[B]]
    weighted = nn.CrossEntropyLoss(weight=torch.ones(10))
    # E: "CrossEntropyLoss" is on cpu but "logits" is on D; call weighted.to(logits.device), or build it there [device-mismatch]
    weighted(logits, labels)
    weighted.to(logits.device)
    reveal_type(weighted(logits, labels))  # T: Tensor[D, F32, tuple[()]]
    moved = nn.BCEWithLogitsLoss(pos_weight=torch.ones(10)).to(logits.device)
    reveal_type(moved(logits, logits))  # T: Tensor[D, F32, tuple[()]]
    # E: "column" has shape (B, 1) but "row" has shape (B,), so the loss would compare every pair; pass column.squeeze(-1) [shape-mismatch]
    nn.MSELoss()(input=column, target=row)
    either = nn.L1Loss()
    either = nn.L1Loss(reduction="none")
    # T: Tensor[D, F32, tuple[Any, ...]]
    reveal_type(either(row, row))
    changed = nn.MSELoss()
    changed.reduction = "none"
    reveal_type(changed(row, row))  # T: Tensor[D, F32, tuple[Any, ...]]
    nn.CrossEntropyLoss(weight=logits.new_ones(10)).double()(logits.double(), labels)
    # E: "logits" is float32 but "nn.CrossEntropyLoss(...).to(...).weight" is float64; add .float() to it [dtype-mismatch]
    nn.CrossEntropyLoss(weight=torch.ones(10, dtype=torch.float64)).to(logits.device)(logits, labels)


def given(criterion: nn.CrossEntropyLoss, logits: Tensor[D, F32, tuple[B, L[10]]], labels: Tensor[Cpu, I64]) -> None:
    reveal_type(criterion(logits, labels.to(logits.device)))  # T: Tensor[D, F32, tuple[Any, ...]]
    # E: "logits" is on D but "labels" is on cpu; pass labels.to(logits.device) [device-mismatch]
    criterion(logits, labels)


class Classifier(Module[D], Generic[D]):
    def __init__(self, device: D) -> None:
        super().__init__()
        self.head = Linear(4, 10, device=device)
        self.criterion = nn.CrossEntropyLoss(weight=torch.ones(10, device=device))
        self.plain = nn.NLLLoss()

    def forward(self, x: Tensor[D, F32, tuple[B, L[4]]], y: Tensor[D, I64, tuple[B]]) -> Tensor[D, F32, tuple[()]]:
        # E: "NLLLoss", for class indices, wants int64 but "x" is float32; pass x.long() [dtype-mismatch]
        self.plain(self.head(x), x)
        # E: "CrossEntropyLoss" wants shape (4,) but "self.criterion.weight" has shape (10,); give one weight per class, on axis 1 of x [shape-mismatch]
        self.criterion(x, y)
        return self.criterion(self.head(x), y)


def outside(model: Classifier[Cpu]) -> None:
    on_gpu = model.to("cuda")
    # T: Tensor[Cuda[Any], F32, tuple[()]]
    reveal_type(on_gpu.criterion(torch.randn(2, 10, device="cuda"), torch.randint(10, (2,), device="cuda")))


def packing(x: Tensor[D, F32, tuple[B, T, L[4]]], lengths: Tensor[D, I64, tuple[B]], lstm: nn.LSTM) -> None:
    # E: packing wants lengths on cpu but "lengths" is on D; pass lengths.cpu() [device-mismatch]
    pack_padded_sequence(x, lengths, batch_first=True)
    packed = pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)
    # T: tuple[Tensor[Any, Any, tuple[Any, Any, 4]], Tensor[Cpu, I64, tuple[Any]]]
    reveal_type(pad_packed_sequence(packed, batch_first=True))
    packed, _ = lstm(packed)
    packed = nn.utils.rnn.PackedSequence(packed.data * 2, packed.batch_sizes)
    reveal_type(pad_packed_sequence(packed)[1])  # T: Tensor[Cpu, I64, tuple[Any]]
    # T: Tensor[Cpu, F32, tuple[2, 3, 4]]
    reveal_type(pad_sequence([torch.ones(2, 4), torch.ones(3, 4)], batch_first=True))


def algebra(a: Tensor[D, F32, tuple[B, L[5], L[3]]]) -> None:
    u, _, _ = torch.linalg.svd(a, full_matrices=False)
    reveal_type(u)  # T: Tensor[D, F32, tuple[B, 5, 3]]
    reveal_type(torch.linalg.qr(a).R)  # T: Tensor[D, F32, tuple[B, 3, 3]]
    reveal_type(torch.linalg.norm(a, dim=-1, keepdim=True))  # T: Tensor[D, F32, tuple[B, 5, 1]]
    reveal_type(torch.fft.irfft(torch.fft.rfft(a, n=8)))  # T: Tensor[D, Any, tuple[B, 5, 8]]
    torch.linalg.inv(a)  # E: "a" has shape (B, 5, 3), which is not square; pass square matrices [shape-mismatch]
