"""ResNet-18, with the `state_dict` keys of torchvision and timm: `python -m examples.resnet`."""

from typing import Generic, TypeVar

import torch
import torch.nn.functional as F

from typednn import (
    AdaptiveAvgPool2D,
    BatchNorm2D,
    Conv2D,
    Dim,
    Float,
    Linear,
    MaxPool2D,
    Module,
    Sequential,
    choose_device,
)
from typednn.dims import B, D, H, L, W

In = TypeVar("In")
Out = TypeVar("Out")
Classes = TypeVar("Classes")


class BasicBlock(Module[D], Generic[D, Out]):
    def __init__(self, channels: Dim[Out], device: D) -> None:
        super().__init__(device)
        self.conv1 = Conv2D(channels, channels, 3, padding=1, bias=False, device=device)
        self.bn1 = BatchNorm2D(channels, device=device)
        self.conv2 = Conv2D(channels, channels, 3, padding=1, bias=False, device=device)
        self.bn2 = BatchNorm2D(channels, device=device)

    def forward(self, x: Float[D, B, Out, H, W]) -> Float[D, B, Out, H, W]:
        out = F.relu(self.bn1(self.conv1(x)))
        out = self.bn2(self.conv2(out))
        out += x
        return F.relu(out)


class DownBlock(Module[D], Generic[D, In, Out]):
    """The first block of a stage: it halves the sides and changes the channels."""

    def __init__(self, in_channels: Dim[In], channels: Dim[Out], device: D) -> None:
        super().__init__(device)
        self.conv1 = Conv2D(in_channels, channels, 3, stride=2, padding=1, bias=False, device=device)
        self.bn1 = BatchNorm2D(channels, device=device)
        self.conv2 = Conv2D(channels, channels, 3, padding=1, bias=False, device=device)
        self.bn2 = BatchNorm2D(channels, device=device)
        self.downsample = Sequential(
            Conv2D(in_channels, channels, 1, stride=2, bias=False, device=device),
            BatchNorm2D(channels, device=device),
        )

    def forward(self, x: Float[D, B, In, H, W]) -> Float[D, B, Out, int, int]:
        out = F.relu(self.bn1(self.conv1(x)))
        out = self.bn2(self.conv2(out))
        out += self.downsample(x)
        return F.relu(out)


class ResNet18(Module[D], Generic[D, Classes]):
    def __init__(self, classes: Dim[Classes], device: D) -> None:
        super().__init__(device)
        self.conv1 = Conv2D(3, 64, 7, stride=2, padding=3, bias=False, device=device)
        self.bn1 = BatchNorm2D(64, device=device)
        self.maxpool = MaxPool2D(3, stride=2, padding=1)
        self.layer1 = Sequential(BasicBlock(64, device), BasicBlock(64, device))
        self.layer2 = Sequential(DownBlock(64, 128, device), BasicBlock(128, device))
        self.layer3 = Sequential(DownBlock(128, 256, device), BasicBlock(256, device))
        self.layer4 = Sequential(DownBlock(256, 512, device), BasicBlock(512, device))
        self.avgpool = AdaptiveAvgPool2D(1)
        self.fc = Linear(512, classes, device=device)

    def forward(self, x: Float[D, B, L[3], H, W]) -> Float[D, B, Classes]:
        x = self.maxpool(F.relu(self.bn1(self.conv1(x))))
        x = self.layer1(x)
        x = self.layer2(x)
        x = self.layer3(x)
        x = self.layer4(x)
        x = torch.flatten(self.avgpool(x), 1)
        return self.fc(x)


def main(device: D) -> Float[D]:
    """Takes one training step on random images, and returns the loss."""
    model = ResNet18(10, device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    images, labels = torch.randn(2, 3, 32, 24), torch.randint(10, (2,))

    loss = F.cross_entropy(model(images.to(device)), labels.to(device))
    loss.backward()
    optimizer.step()
    return loss.detach()


if __name__ == "__main__":
    print(f"loss {main(choose_device()):.3f}")
