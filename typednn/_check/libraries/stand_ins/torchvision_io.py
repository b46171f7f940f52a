"""`torchvision.io`."""

from typing import Any

import torch

from typednn._check.libraries.primitives import unknown

MODULES = ("torchvision.io", "torchvision.io.image")


def read_image(path: object, *others: object, **settings: object) -> Any:
    """Pictures of 16 bits, and those with several frames, are rare enough to be left out."""
    return torch.empty(unknown("int"), unknown("int"), unknown("int"), dtype=torch.uint8, device="cpu")
