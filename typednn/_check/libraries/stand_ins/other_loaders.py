"""Packages that give torch's loader another name, or read ahead in it."""

from typing import Any

from typednn._check.libraries.stand_ins import torch_utils_data

MODULES = ("torchdata.stateful_dataloader", "prefetch_generator")

call_other = None


class StatefulDataLoader(torch_utils_data.DataLoader):
    pass


def BackgroundGenerator(generator: Any, max_prefetch: object = 1) -> Any:
    return iter(generator)
