"""`DataParallel` and `DistributedDataParallel`."""

from typing import Any

import torch

from typednn._check.libraries.primitives import (
    deciding_guesses,
    deep_copy,
    is_assumed,
    is_known,
    mismatch,
    note_bringing,
    surely,
    unknown,
)
from typednn._check.libraries.stand_ins import frameworks, torch_cuda

MODULES = ("torch.nn.parallel.*",)


def _require_gpu(module: Any, who: str) -> None:
    weight: Any = next(module.parameters(), None) if surely(module, torch.nn.Module) else None
    if surely(weight, torch.Tensor) and is_known(weight.is_cpu) and weight.is_cpu:
        mismatch("device", who + " wants its module on a GPU but that is on cpu", weight, fix="move it first")


class DistributedDataParallel(torch.nn.Module):
    module: Any

    def __init__(self, module: Any, device_ids: Any = None, *others: object, **settings: object) -> None:
        super().__init__()
        self.add_module("module", module)
        self.device_ids, self._guesses = device_ids, deciding_guesses()
        if surely(device_ids, list) and is_known(device_ids) and device_ids:
            _require_gpu(module, "DistributedDataParallel with device_ids")

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        if not surely(self.device_ids, None):
            note_bringing(self._guesses, (inputs, keywords))
            inputs, keywords = _scattered((inputs, keywords), lambda x: x.cuda())
        return self.module(*inputs, **keywords)

    def no_sync(self) -> Any:
        return unknown()


class DataParallel(torch.nn.Module):
    """It has replicas where the program names several GPUs, or has found that it has several."""

    module: Any

    def __init__(self, module: Any, device_ids: Any = None, *others: object, **settings: object) -> None:
        super().__init__()
        self.add_module("module", module)
        self.device_ids, self._guesses = unknown(), deciding_guesses()
        self._second = 1 if surely(device_ids, None) and is_assumed(torch_cuda._several) else None
        if surely(device_ids, (list, tuple)) and is_known(device_ids) and len(device_ids) > 1:
            self._second = device_ids[1]
        if surely(self._second, None):
            # With one GPU, torch moves the module itself.
            module.cuda()

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        note_bringing(self._guesses, (inputs, keywords))
        if surely(self._second, None):
            inputs, keywords = _scattered((inputs, keywords), lambda x: x.cuda())
            return self.module(*inputs, **keywords)
        _require_gpu(self.module, "DataParallel on several GPUs")
        replica = deep_copy(self.module).cuda(self._second)
        inputs, keywords = _scattered((inputs, keywords), lambda x: _some_rows(x).cuda(self._second))
        return _scattered(replica(*inputs, **keywords), lambda x: _some_rows(x).cuda())


def data_parallel(
    module: Any, inputs: Any, device_ids: Any = None, output_device: Any = None, dim: Any = 0, module_kwargs: Any = None
) -> Any:
    inputs = inputs if surely(inputs, tuple) else (inputs,)
    keywords = module_kwargs if surely(module_kwargs, dict) else {}
    inputs, keywords = _scattered((inputs, keywords), lambda x: x.cuda())
    return module(*inputs, **keywords)


def _some_rows(x: Any) -> Any:
    return x.new_empty((unknown("int"), *x.shape[1:]))


def _scattered(value: Any, change: Any) -> Any:
    def each(x: Any) -> Any:
        if surely(x, torch.Tensor):
            return change(x)
        return x if is_known(x) or surely(x, (int, float, str)) else unknown()

    return frameworks.mapped(value, each)
