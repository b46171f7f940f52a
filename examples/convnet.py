"""A small convolutional classifier for 28 by 28 images, on any device."""

from typednn import (
    BatchNorm2D,
    Conv2D,
    Dropout,
    Flatten,
    Float,
    Linear,
    MaxPool2D,
    Module,
    ReLU,
    Sequential,
)
from typednn.dims import B, D, L


class ConvNet(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.features = Sequential(
            (Conv2D(1, 16, 5, device=device), BatchNorm2D(16, device=device), ReLU(), MaxPool2D(2)),
            (Conv2D(16, 32, 5, device=device), BatchNorm2D(32, device=device), ReLU(), MaxPool2D(2)),
            Flatten(),
        )
        self.classifier = Sequential(Dropout(0.25), Linear(32 * 4 * 4, 10, device=device))

    def forward(self, images: Float[D, B, L[1], L[28], L[28]]) -> Float[D, B, L[10]]:
        return self.classifier(self.features(images))
