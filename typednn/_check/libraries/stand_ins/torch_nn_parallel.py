"""`DataParallel` and `DistributedDataParallel`."""

from typing import Any

import torch

from typednn._check.libraries.primitives import is_known, rebuilt, surely, unknown

MODULES = ("torch.nn.parallel.*",)


class _Wrapper(torch.nn.Module):
    module: Any
    _moves_inputs = True

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        if self._moves_inputs:
            inputs, keywords = _on_gpu(inputs), _on_gpu(keywords)
        return self.module(*inputs, **keywords)


class DistributedDataParallel(_Wrapper):
    def __init__(self, module: Any, device_ids: Any = None, *others: object, **settings: object) -> None:
        super().__init__()
        self.module, self.device_ids = module, device_ids
        self._moves_inputs = not surely(device_ids, None)

    def no_sync(self) -> Any:
        return unknown()


class DataParallel(_Wrapper):
    def __init__(self, module: Any, *others: object, **settings: object) -> None:
        super().__init__()
        # With one GPU, torch moves the module itself.
        module.cuda()
        self.module, self.device_ids = module, unknown()


def _on_gpu(value: Any) -> Any:
    if not is_known(value):
        return unknown()
    if isinstance(value, dict):
        return {key: _on_gpu(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        items = rebuilt(value, [_on_gpu(item) for item in value])
        return tuple(items) if isinstance(value, tuple) and isinstance(items, list) else items
    return value.cuda() if isinstance(value, torch.Tensor) else value
