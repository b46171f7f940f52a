"""A model from torchvision or timm: its weights are on one device, and little else is known of it."""

from typing import Any

import torch

from typednn._check.models.primitives import part_of, same_device, unknown

_FIX = "move the model with .to(device) before it is called"


class Pretrained(torch.nn.Module):
    def __init__(self, *others: object, **settings: Any) -> None:
        super().__init__()
        self._weight = torch.nn.Parameter(torch.empty(unknown(), device=settings.get("device")))

    def __getattr__(self, name: str) -> Any:
        return part_of(self)

    def forward(self, x: Any = None, *others: object, **settings: object) -> Any:
        same_device(self._weight, x, _FIX)
        # A head that the user has put in is called on features of unknown shape.
        for name in ("fc", "head", "classifier"):
            if name in self._modules:
                getattr(self, name)(self._weight.new_empty(unknown()))
        return unknown()

    def children(self, *others: object, **settings: object) -> Any:
        return part_of(self)

    named_children = modules = named_modules = children

    def state_dict(self, *others: object, **settings: object) -> Any:
        return unknown()
