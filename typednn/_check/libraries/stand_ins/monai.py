"""MONAI's loaders. Its transforms may put the data on a GPU, so only the loader's own settings tell where it is."""

from typing import Any

from typednn._check.libraries.primitives import is_known, on_cpu, unknown
from typednn._check.libraries.stand_ins import torch_utils_data

MODULES = ("monai.data", "monai.data.dataloader")

call_other = None


class DataLoader(torch_utils_data.DataLoader):
    def __init__(self, dataset: Any, num_workers: Any = 0, **settings: Any) -> None:
        super().__init__(dataset, num_workers=num_workers, **settings)
        self._is_plain = is_known(settings) and "collate_fn" not in settings

    def _batch(self, size: Any) -> Any:
        return on_cpu(unknown()) if self._is_plain and self._keeps_to_cpu() else unknown()
