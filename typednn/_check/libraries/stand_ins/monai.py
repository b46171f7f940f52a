"""MONAI's loaders. Its transforms may put the data on a GPU, so only the loader's own settings tell where it is."""

from typing import Any

from typednn._check.libraries.primitives import is_known, is_mentioned, on_cpu, surely, unknown
from typednn._check.libraries.stand_ins import torch_utils_data

MODULES = ("monai.data", "monai.data.dataloader")

call_other = None


class DataLoader(torch_utils_data.DataLoader):
    def __init__(self, dataset: Any, num_workers: Any = 0, **settings: Any) -> None:
        super().__init__(dataset, num_workers=num_workers, **settings)
        is_plain = is_known(settings) and "collate_fn" not in settings and "multiprocessing_context" not in settings
        # Only the CPU's memory can be pinned, and a forked worker cannot use a GPU.
        has_workers = is_known(num_workers) and surely(num_workers, int) and num_workers > 0
        is_pinned = is_known(self.pin_memory) and self.pin_memory
        is_forked = has_workers and not is_mentioned("spawn") and not is_mentioned("set_start_method")
        self._is_on_cpu = is_plain and (is_pinned or is_forked)

    def _batch(self, size: Any) -> Any:
        return on_cpu(unknown()) if is_known(self._is_on_cpu) and self._is_on_cpu else unknown()
