from typing import Final, Generic, TypeVar, reveal_type
from typing import Literal as L

import torch

from typednn import (
    GELU,
    BatchNorm,
    BatchNorm1D,
    BatchNorm2D,
    Conv2D,
    Cpu,
    Device,
    Dim,
    Div,
    Flatten,
    Float,
    LayerNorm,
    Linear,
    LogSoftmax,
    MaxPool2D,
    Module,
    Mul,
    MultiHeadAttention,
    ReLU,
    Transformer,
    TransformerDecoder,
    TransformerEncoderBlock,
)

D = TypeVar("D", bound=Device)
B = TypeVar("B")
W = TypeVar("W")
H = TypeVar("H")
WIDTH: Final = 16


def constructors(size: int, options: dict[str, int]) -> None:
    reveal_type(Linear(WIDTH, 4 * WIDTH, dtype=torch.float64))  # T: Linear[Cpu, 16, 64, F64]
    # T: Linear[Cuda[Any], RunTimeSize['size'], 2, F32]
    reveal_type(Linear(out_features=2, in_features=size, device="cuda"))
    reveal_type(Conv2D(3, 8, (3, 5), padding="same"))  # T: Conv2D[Cpu, 3, 8, tuple[3, 5], 1, 'same', 1, F32, 1]
    reveal_type(MaxPool2D(2))  # T: MaxPool2D[2, None, 0, 1, False, False]
    reveal_type(Linear(2, 3).weight)  # T: Parameter[Cpu, F32, tuple[3, 2]]
    # E: "Conv2D" has groups=2, which does not divide in_channels=3; change one of them [shape-mismatch]
    Conv2D(3, 8, 3, groups=2)
    # E: "MultiHeadAttention" has heads=3, which does not divide width=10; change one of them [shape-mismatch]
    MultiHeadAttention(10, 3)


def images(plain: torch.Tensor) -> None:
    x = torch.randn(8, 3, 32, 30)
    reveal_type(Conv2D(3, 16, 5, stride=2, padding=1)(x))  # T: Tensor[Cpu, F32, tuple[8, 16, 15, 14]]
    reveal_type(Conv2D(3, 16, 3)(torch.randn(3, 8, 8)))  # T: Tensor[Cpu, F32, tuple[16, 6, 6]]
    reveal_type(Conv2D(3, 16, 3)(plain))  # T: Tensor[Cpu, F32, tuple[*tuple[int, ...], 16, Any, Any]]
    reveal_type(MaxPool2D(3, 2, ceil_mode=True)(x))  # T: Tensor[Cpu, F32, tuple[8, 3, 16, 15]]
    # T: tuple[Tensor[Cpu, F32, tuple[8, 3, 16, 15]], Tensor[Cpu, I64, tuple[8, 3, 16, 15]]]
    reveal_type(MaxPool2D(2, return_indices=True)(x))
    reveal_type(Flatten()(ReLU()(BatchNorm2D(3)(x))))  # T: Tensor[Cpu, F32, tuple[8, 2880]]
    reveal_type(BatchNorm(3)(x))  # T: Tensor[Cpu, F32, tuple[8, 3, 32, 30]]
    # E: "Conv2D" wants shape (?, 1, ?, ?) but "x" has shape (8, 3, 32, 30); change in_channels or the shape of x [shape-mismatch]
    Conv2D(1, 16, 3)(x)
    # E: a kernel of (31, 31) does not fit in "x", which has shape (8, 3, 32, 30); use a smaller kernel, more padding or a larger input [shape-mismatch]
    Conv2D(3, 16, 31)(x)
    # E: "BatchNorm2D" wants shape (?, 4, ?, ?) but "x" has shape (8, 3, 32, 30); change num_features or the shape of x [shape-mismatch]
    BatchNorm2D(4)(x)
    # E: "BatchNorm1D" wants shape (?, 3) or (?, 3, ?) but "x" has shape (8, 3, 32, 30); change num_features or the shape of x [shape-mismatch]
    BatchNorm1D(3)(x)
    # E: "LayerNorm" wants shape (..., 32) but "x" has shape (8, 3, 32, 30); change normalized_shape or the shape of x [shape-mismatch]
    LayerNorm(32)(x)
    LayerNorm((32, 30))(x)
    LogSoftmax(4)(x)  # E: "x" has shape (8, 3, 32, 30), which has no axis 4; use one from -4 to 3 [shape-mismatch]


def element_types() -> None:
    # E: "Linear" wants float32 but "torch.zeros(...)" is float64; add .float() to it [dtype-mismatch]
    Linear(2, 3)(torch.zeros(2, dtype=torch.float64))
    Linear(2, 3)(torch.zeros(2, dtype=torch.bfloat16))
    # E: "Linear" wants float64 but "torch.zeros(...)" is float32; add .double() to it [dtype-mismatch]
    Linear(2, 3).double()(torch.zeros(2))
    # E: "GELU" wants floating point but "torch.arange(...)" is int64; add .float() to it [dtype-mismatch]
    GELU()(torch.arange(3))
    LayerNorm(2, elementwise_affine=False)(torch.zeros(2, dtype=torch.float64))
    with torch.autocast("cpu"):
        Linear(2, 3).bfloat16()(torch.zeros(2))


def attention() -> None:
    words, context = torch.zeros(2, 5, 16), torch.zeros(2, 9, 16)
    attend = MultiHeadAttention(16, 4)
    # T: Tensor[Cpu, F32, tuple[2, 5, 16]]
    reveal_type(attend(words, context, context, attn_mask=torch.zeros(5, 9), key_padding_mask=torch.zeros(2, 9)))
    reveal_type(Transformer(16, 4, 32, 2)(context, words))  # T: Tensor[Cpu, F32, tuple[2, 5, 16]]
    # E: "MultiHeadAttention" wants shape (2, 9, 16) but "words" has shape (2, 5, 16); change one to match the other [shape-mismatch]
    attend(words, context, words)
    # E: "MultiHeadAttention" wants shape (5, 9) or (8, 5, 9) but "torch.zeros(...)" has shape (9, 5); an attention mask is (targets, sources) [shape-mismatch]
    attend(words, context, context, attn_mask=torch.zeros(9, 5))
    # E: "TransformerEncoderBlock" is on cuda but "torch.zeros(...)" is on cpu [device-mismatch]
    TransformerEncoderBlock(16, 4, 32, device="cuda")(words.cuda(), torch.zeros(5, 5))
    # E: "TransformerDecoder" wants shape (2, ?, 16) but "torch.zeros(...)" has shape (3, 9, 16); change one to match the other [shape-mismatch]
    TransformerDecoder(16, 4, 32, 2)(words, torch.zeros(3, 9, 16))


class Block(Module[D], Generic[D, W]):
    def __init__(self, width: Dim[W], device: D) -> None:
        super().__init__(device)
        self.up = Linear(width, 4 * width, device=device)
        self.down = Linear(width * 4, width, device=device)

    def forward(self, x: Float[D, B, W]) -> Float[D, B, W]:
        x = self.up(x)
        reveal_type(x)  # T: Tensor[D, F32, tuple[B, Mul[4, W]]]
        # E: "Linear" wants shape (..., W) but "x" has shape (B, 4 * W); change in_features or the shape of x [shape-mismatch]
        self.up(x)
        return self.down(x)

    def widen(self, x: Float[D, B, W]) -> Float[D, B, Mul[W, L[4]]]:
        return self.up(x)

    def wrong(self, x: Float[D, B, W]) -> Float[D, B, W]:
        # E: the return type wants shape (B, W) but "self.up(x)" has shape (B, 4 * W); change one to match the other [return-value]
        return self.up(x)


def halve(x: Float[Cpu, B, L[3], H, W]) -> Float[Cpu, B, L[3], Div[H, L[2]], Div[W, L[2]]]:
    reveal_type(Conv2D(3, 3, 3, 2, 1)(x))  # T: Tensor[Cpu, F32, tuple[B, 3, Div[Add[H, 1], 2], Div[Add[W, 1], 2]]]
    return MaxPool2D(2)(x)


reveal_type(Block(8, Cpu()).up)  # T: Linear[Cpu, 8, 32, F32]
reveal_type(Block(8, Cpu()).widen(torch.zeros(5, 8)))  # T: Tensor[Cpu, Floating, tuple[5, 32]]
reveal_type(halve(torch.zeros(1, 3, 9, 8)))  # T: Tensor[Cpu, Floating, tuple[1, 3, 4, 4]]


class Loud(Linear[D, W, H]):
    def shout(self) -> None: ...


reveal_type(Loud(2, 3)(torch.zeros(5, 2)))  # T: Tensor[Cpu, F32, tuple[5, 3]]
reveal_type(Loud(2, 3).to_device("cuda"))  # T: Loud[Cuda[Any], 2, 3]
