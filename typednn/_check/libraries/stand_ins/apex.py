"""NVIDIA's apex, which moves nothing. Its mixed precision is taken for an autocast of an unknown kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from typednn._check.libraries.primitives import surely, swap, unknown

MODULES = ("apex.amp", "apex.parallel.*", "apex.optimizers.*", "apex.normalization.*")

FusedLayerNorm = torch.nn.LayerNorm


def initialize(models: Any, optimizers: Any = None, *others: object, **settings: object) -> Any:
    swap("autocast", unknown())
    return models if surely(optimizers, None) else (models, optimizers)


@contextmanager
def scale_loss(loss: Any, *others: object, **settings: object) -> Iterator[Any]:
    yield loss.float()


def convert_syncbn_model(module: Any, *others: object, **settings: object) -> Any:
    return module


class DistributedDataParallel(torch.nn.Module):
    """Unlike torch's, it leaves its inputs where they are."""

    module: Any

    def __init__(self, module: Any, *others: object, **settings: object) -> None:
        super().__init__()
        self.add_module("module", module)

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        return self.module(*inputs, **keywords)
