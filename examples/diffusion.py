"""A diffusion U-Net with a noise schedule and an averaged copy: `python -m examples.diffusion`."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Generic

import torch
import torch.nn.functional as F

from typednn import (
    Conv2D,
    Dim,
    Float,
    GroupNorm,
    Identity,
    Linear,
    Long,
    Module,
    ModuleList,
    Sequential,
    SiLU,
    choose_device,
)
from typednn.dims import B, C, D, E, H, I, O, W


def timestep_embedding(steps: Long[D, B], width: Dim[E]) -> Float[D, B, E]:
    half = width // 2
    rates = torch.exp(-math.log(10_000) * torch.arange(half, device=steps.device) / half)
    angles = steps[:, None].float() * rates[None, :]
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


class ResBlock(Module[D], Generic[D, I, O, E]):
    def __init__(self, inputs: Dim[I], outputs: Dim[O], time_width: Dim[E], device: D) -> None:
        super().__init__(device)
        self.norm1 = GroupNorm(4, inputs, device=device)
        self.conv1 = Conv2D(inputs, outputs, 3, padding=1, device=device)
        self.time = Linear(time_width, 2 * outputs, device=device)
        self.norm2 = GroupNorm(4, outputs, device=device)
        self.conv2 = Conv2D(outputs, outputs, 3, padding=1, device=device)
        self.skip = Conv2D(inputs, outputs, 1, device=device) if inputs != outputs else Identity()

    def forward(self, x: Float[D, B, I, H, W], time: Float[D, B, E]) -> Float[D, B, O, H, W]:
        h = self.conv1(F.silu(self.norm1(x)))
        scale, shift = self.time(F.silu(time))[:, :, None, None].chunk(2, dim=1)
        h = self.norm2(h) * (1 + scale) + shift
        return self.conv2(F.silu(h)) + self.skip(x)


class SelfAttention(Module[D], Generic[D, C]):
    def __init__(self, channels: Dim[C], heads: int, device: D) -> None:
        super().__init__(device)
        self.heads = heads
        self.norm = GroupNorm(4, channels, device=device)
        self.qkv = Conv2D(channels, 3 * channels, 1, device=device)
        self.out = Conv2D(channels, channels, 1, device=device)

    def forward(self, x: Float[D, B, C, H, W]) -> Float[D, B, C, H, W]:
        assert x.ndim == 4
        batch, channels, height, width = x.shape
        qkv = self.qkv(self.norm(x)).reshape(batch, 3, self.heads, channels // self.heads, height * width)
        q, k, v = qkv.permute(1, 0, 2, 4, 3)
        attended = F.scaled_dot_product_attention(q, k, v)
        return x + self.out(attended.transpose(2, 3).reshape(batch, channels, height, width))


class UNet(Module[D], Generic[D, C]):
    def __init__(self, channels: Dim[C], base: int, multipliers: Sequence[int], device: D) -> None:
        super().__init__(device)
        self.base = base
        time_width = 4 * base
        self.time_mlp = Sequential(
            Linear(base, time_width, device=device), SiLU(), Linear(time_width, time_width, device=device)
        )
        self.stem = Conv2D(channels, base, 3, padding=1, device=device)
        widths = [base, *(base * multiplier for multiplier in multipliers)]
        pairs = list(pairwise(widths))
        self.down = ModuleList([ResBlock(narrow, wide, time_width, device) for narrow, wide in pairs])
        self.middle = ResBlock(widths[-1], widths[-1], time_width, device)
        self.attention = SelfAttention(widths[-1], 2, device)
        self.up = ModuleList([ResBlock(2 * wide, narrow, time_width, device) for narrow, wide in reversed(pairs)])
        self.norm = GroupNorm(4, base, device=device)
        self.head = Conv2D(base, channels, 3, padding=1, device=device)

    def forward(self, x: Float[D, B, C, H, W], steps: Long[D, B]) -> Float[D, B, C, H, W]:
        time = self.time_mlp(timestep_embedding(steps, self.base))
        h = self.stem(x)
        skips = []
        for block in self.down:
            h = block(h, time)
            skips.append(h)
            h = F.avg_pool2d(h, 2)
        h = self.attention(self.middle(h, time))
        for block in self.up:
            h = F.interpolate(h, scale_factor=2)
            h = block(torch.cat([h, skips.pop()], dim=1), time)
        return self.head(F.silu(self.norm(h)))


class Diffusion(Module[D], Generic[D, C]):
    def __init__(self, net: UNet[D, C], steps: int) -> None:
        super().__init__(net.device)
        self.net, self.steps = net, steps
        betas = torch.linspace(1e-4, 0.02, steps, device=net.device)
        self.betas = torch.nn.Buffer(betas)
        self.kept = torch.nn.Buffer(torch.cumprod(1 - betas, dim=0))

    def forward(self, images: Float[D, B, C, H, W]) -> Float[D]:
        """The loss of predicting the noise."""
        steps = torch.randint(self.steps, (images.shape[0],), device=images.device)
        noise = torch.randn_like(images)
        kept = self.kept[steps].view(-1, 1, 1, 1)
        noisy = kept.sqrt() * images + (1 - kept).sqrt() * noise
        return F.mse_loss(self.net(noisy, steps), noise)

    @torch.no_grad()
    def sample(self, count: Dim[B], channels: Dim[C], size: Dim[H]) -> Float[D, B, C, H, H]:
        x = torch.randn(count, channels, size, size, device=self.device)
        for step in reversed(range(self.steps)):
            noise = self.net(x, torch.full((count,), step, dtype=torch.long, device=self.device))
            beta = self.betas[step]
            x = (x - beta / (1 - self.kept[step]).sqrt() * noise) / (1 - beta).sqrt()
            if step > 0:
                x = x + beta.sqrt() * torch.randn_like(x)
        return x.clamp(-1, 1)


@torch.no_grad()
def update_average(average: Module[D], model: Module[D], decay: float) -> None:
    for old, new in zip(average.parameters(), model.parameters(), strict=True):
        old.lerp_(new, 1 - decay)


def main(device: D) -> Float[D]:
    """Takes one training step on random images, samples from the averaged copy, and returns the loss."""
    model = Diffusion(UNet(3, 8, (1, 2), device), steps=2)
    average = model.to_device(device).requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters())

    loss = model(torch.randn(5, 3, 8, 12).to(device))
    loss.backward()
    optimizer.step()
    update_average(average, model, 0.99)

    pictures = average.sample(2, 3, 4).permute(0, 2, 3, 1).cpu().numpy()
    print(pictures.shape)
    return loss.detach()


if __name__ == "__main__":
    print(f"loss {main(choose_device()):.3f}")
