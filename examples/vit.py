"""A vision transformer: `python -m examples.vit`."""

from typing import Final, Generic, TypeVar

import torch
import torch.nn.functional as F

from typednn import (
    GELU,
    Conv2D,
    Dim,
    Float,
    LayerNorm,
    Linear,
    Module,
    Repeated,
    Sequential,
    choose_device,
)
from typednn.dims import B, D, L, N

Side = TypeVar("Side")
Width = TypeVar("Width")
Heads = TypeVar("Heads")
Classes = TypeVar("Classes")

PATCH: Final = 4


class Attention(Module[D], Generic[D, Width, Heads]):
    def __init__(self, width: Dim[Width], heads: Dim[Heads], device: D) -> None:
        super().__init__(device)
        self.heads = heads
        self.qkv = Linear(width, width * 3, device=device)
        self.proj = Linear(width, width, device=device)

    def forward(self, x: Float[D, B, N, Width]) -> Float[D, B, N, Width]:
        batch, tokens, width = x.shape
        qkv = self.qkv(x).reshape(batch, tokens, 3, self.heads, width // self.heads)
        q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind(0)
        x = F.scaled_dot_product_attention(q, k, v)
        return self.proj(x.transpose(1, 2).reshape(batch, tokens, width))


class Block(Module[D], Generic[D, Width, Heads]):
    def __init__(self, width: Dim[Width], heads: Dim[Heads], device: D) -> None:
        super().__init__(device)
        self.norm1 = LayerNorm(width, device=device)
        self.attn = Attention(width, heads, device)
        self.norm2 = LayerNorm(width, device=device)
        self.mlp = Sequential(Linear(width, width * 4, device=device), GELU(), Linear(width * 4, width, device=device))

    def forward(self, x: Float[D, B, N, Width]) -> Float[D, B, N, Width]:
        x = x + self.attn(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class VisionTransformer(Module[D], Generic[D, Side, Width, Heads, Classes]):
    def __init__(
        self, side: Dim[Side], width: Dim[Width], heads: Dim[Heads], depth: int, classes: Dim[Classes], device: D
    ) -> None:
        super().__init__(device)
        patches = (side // PATCH) ** 2
        self.patch_embed = Conv2D(3, width, PATCH, stride=PATCH, device=device)
        self.cls_token = torch.nn.Parameter(torch.zeros(1, 1, width, device=device))
        self.pos_embed = torch.nn.Parameter(torch.randn(1, patches + 1, width, device=device) * 0.02)
        self.blocks = Repeated(lambda: Block(width, heads, device), depth)
        self.norm = LayerNorm(width, device=device)
        self.head = Linear(width, classes, device=device)

    def forward(self, images: Float[D, B, L[3], Side, Side]) -> Float[D, B, Classes]:
        x = self.patch_embed(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.cls_token.expand(x.shape[0], -1, -1), x], dim=1)
        x = self.blocks(x + self.pos_embed)
        return self.head(self.norm(x)[:, 0])


def main(device: D) -> Float[D]:
    """Takes one training step on random images, and returns the loss."""
    model = VisionTransformer(side=16, width=24, heads=4, depth=2, classes=10, device=device)
    optimizer = torch.optim.AdamW(model.parameters())
    images, labels = torch.randn(5, 3, 16, 16), torch.randint(10, (5,))
    images, labels = images.to(device), labels.to(device)

    loss = F.cross_entropy(model(images), labels, label_smoothing=0.1)
    loss.backward()
    optimizer.step()
    return loss.detach()


if __name__ == "__main__":
    print(f"loss {main(choose_device()):.3f}")
