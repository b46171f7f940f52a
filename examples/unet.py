"""A U-Net for segmentation, on images whose sides are multiples of 8: `python -m examples.unet`."""

from typing import Generic, TypeAlias, TypeVar

import torch
import torch.nn.functional as F

from typednn import (
    BatchNorm2D,
    Conv2D,
    ConvTranspose2D,
    Dim,
    Float,
    Module,
    Mul,
    ReLU,
    Sequential,
    choose_device,
)
from typednn.dims import B, D, H, L, W

In = TypeVar("In")
Out = TypeVar("Out")
Base = TypeVar("Base")
Classes = TypeVar("Classes")
Twice: TypeAlias = Mul[L[2], H]


class DoubleConv(Module[D], Generic[D, In, Out]):
    def __init__(self, in_channels: Dim[In], channels: Dim[Out], device: D) -> None:
        super().__init__(device)
        self.layers = Sequential(
            Conv2D(in_channels, channels, 3, padding=1, bias=False, device=device),
            BatchNorm2D(channels, device=device),
            ReLU(inplace=True),
            Conv2D(channels, channels, 3, padding=1, bias=False, device=device),
            BatchNorm2D(channels, device=device),
            ReLU(inplace=True),
        )

    def forward(self, x: Float[D, B, In, H, W]) -> Float[D, B, Out, H, W]:
        return self.layers(x)


class Up(Module[D], Generic[D, In, Out]):
    def __init__(self, in_channels: Dim[In], channels: Dim[Out], device: D) -> None:
        super().__init__(device)
        self.up = ConvTranspose2D(in_channels, channels, 2, stride=2, device=device)
        self.conv = DoubleConv(2 * channels, channels, device)

    def forward(
        self, x: Float[D, B, In, H, W], skip: Float[D, B, Out, Twice[H], Twice[W]]
    ) -> Float[D, B, Out, Twice[H], Twice[W]]:
        return self.conv(torch.cat([skip, self.up(x)], dim=1))


class UNet(Module[D], Generic[D, In, Base, Classes]):
    def __init__(self, in_channels: Dim[In], base: Dim[Base], classes: Dim[Classes], device: D) -> None:
        super().__init__(device)
        self.down1 = DoubleConv(in_channels, base, device)
        self.down2 = DoubleConv(base, base * 2, device)
        self.down3 = DoubleConv(base * 2, base * 4, device)
        self.bottom = DoubleConv(base * 4, base * 8, device)
        self.up3 = Up(base * 8, base * 4, device)
        self.up2 = Up(base * 4, base * 2, device)
        self.up1 = Up(base * 2, base, device)
        self.head = Conv2D(base, classes, 1, device=device)

    def forward(self, x: Float[D, B, In, H, W]) -> Float[D, B, Classes, H, W]:
        skips = []
        x = self.down1(x)
        skips.append(x)
        x = self.down2(F.max_pool2d(x, 2))
        skips.append(x)
        x = self.down3(F.max_pool2d(x, 2))
        skips.append(x)
        x = self.bottom(F.max_pool2d(x, 2))
        x = self.up3(x, skips.pop())
        x = self.up2(x, skips.pop())
        x = self.up1(x, skips.pop())
        return self.head(x)


def main(device: D) -> Float[D]:
    """Takes one training step on random images and masks, and returns the loss."""
    model = UNet(in_channels=3, base=4, classes=5, device=device)
    optimizer = torch.optim.Adam(model.parameters())
    images, masks = torch.randn(2, 3, 16, 24), torch.randint(5, (2, 16, 24))
    class_weights = torch.tensor([0.2, 1.0, 1.0, 1.0, 1.0], device=device)

    loss = F.cross_entropy(model(images.to(device)), masks.to(device), weight=class_weights)
    loss.backward()
    optimizer.step()
    return loss.detach()


if __name__ == "__main__":
    print(f"loss {main(choose_device()):.3f}")
