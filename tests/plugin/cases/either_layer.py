from typing import Generic, reveal_type

import torch
from torch import nn

from typednn import Conv2D, Dim, Float, Identity, Linear, Module
from typednn.dims import B, C, D, H, I, L, O, T


class Block(Module[D], Generic[D, I, O]):
    def __init__(self, inputs: Dim[I], outputs: Dim[O], wide: bool, device: D) -> None:
        super().__init__(device)
        self.same = Conv2D(inputs, outputs, 3, padding=1, device=device)
        self.valid = Conv2D(inputs, outputs, 3, device=device)
        self.skip = Conv2D(inputs, outputs, 1, device=device) if inputs != outputs else Identity()
        self.stock = nn.Conv2d(inputs, outputs, 1, device=device) if inputs != outputs else nn.Identity()
        self.too_wide = Conv2D(inputs, outputs + 1, 1, device=device) if inputs != outputs else Identity()
        self.unfit = Conv2D(inputs + 1, outputs, 1, device=device) if inputs != outputs else Identity()
        self.kind = 2 if wide else 1
        self.head = Linear(8, 2, device=device) if wide else Conv2D(4, 2, 1, device=device)

    def forward(self, x: Float[D, B, I, H, H]) -> Float[D, B, O, H, H]:
        reveal_type(self.skip(x))  # T: Tensor[D, Floating, tuple[B, Any, H, H]]
        # E: "self.valid(x)" has shape (B, O, H - 2, H - 2) but "self.skip(x)" has shape (B, ?, H, H); to broadcast, H - 2 and H must be equal or one must be 1 [shape-mismatch]
        self.valid(x) + self.skip(x)
        # E: "self.valid(x)" has shape (B, O, H - 2, H - 2) but "self.stock(x)" has shape (B, ?, H, H); to broadcast, H - 2 and H must be equal or one must be 1 [shape-mismatch]
        self.valid(x) + self.stock(x)
        # E: with the value from line 17, "self.same(x)" has shape (B, O, H, H) but "self.too_wide(x)" has shape (B, O + 1, H, H); to broadcast, O and O + 1 must be equal or one must be 1 [shape-mismatch]
        self.same(x) + self.too_wide(x)
        # E: with the value from line 18, "Conv2D" wants shape (?, I + 1, ?, ?) but "x" has shape (B, I, H, H); change in_channels or the shape of x [shape-mismatch]
        self.unfit(x)
        if self.kind == 2:
            self.head(x.new_zeros(3, 8))
        return self.same(x) + self.skip(x) + self.stock(x)


def heads(x: Float[D, B, C], count: int, three: Float[D, L[3], C]) -> None:
    batch, width = x.shape
    x.view(batch, count, width // count)
    # E: "x" has shape (B, C), whose B * C elements do not make (B + 1, count, C // count); use sizes with that product [shape-mismatch]
    x.view(batch + 1, count, width // count)
    # E: "Linear(...)(x)" has shape (B, 2 * C + 1), whose 2 * B * C + B elements do not make (B, -1, C); use sizes with that product [shape-mismatch]
    Linear(width, 2 * width + 1, device=x.device)(x).view(batch, -1, width)
    Linear(width, 2 * width + 2, device=x.device)(x).view(batch, -1, width + 1)
    q, k, v = three
    # E: "x" has shape (B, C), so it unpacks into B and not 3; use unbind(dim) for another axis [shape-mismatch]
    q, k, v = x
    reveal_type(torch.tensor([row.size(0) for row in x]))  # T: Tensor[Cpu, I64, tuple[Any]]


class Cached(Module[D], Generic[D, C, H]):
    """On one path the keys are as long as the queries. Two sizes of the model may be equal there, but `T` is neither."""

    def forward(self, q: Float[D, T, C], past: Float[D, int, C] | None, context: Float[D, T, H] | None) -> None:
        keys = q if past is None else torch.cat([past, q])
        q @ keys.T
        # E: with the value from line 55, "q" has shape (T, C), but "keys" has shape (T, C), and C is not T; transpose one, or make the sizes that are summed over agree [shape-mismatch]
        q @ keys
        other = q if context is None else context
        other + (q if context is None else context)
