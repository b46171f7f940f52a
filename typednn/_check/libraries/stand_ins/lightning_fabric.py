"""Lightning Fabric."""

import contextlib
from typing import Any

import torch

from typednn._check.libraries.primitives import forget, is_known, surely, swap, unknown
from typednn._check.libraries.stand_ins import frameworks

MODULES = ("lightning.fabric", "lightning.fabric.fabric", "lightning_fabric")

call_other = None


class Fabric:
    def __init__(self, *others: object, accelerator: Any = "auto", precision: object = None, **settings: Any) -> None:
        self.device = frameworks.device_for(accelerator, settings.get("devices"))
        self._precision = frameworks.Precision(precision, self.device)

    def __getattr__(self, name: str) -> Any:
        return frameworks.other_attribute(name)

    def launch(self, function: Any = None, *arguments: object, **keywords: object) -> Any:
        return None if surely(function, None) else function(self, *arguments, **keywords)

    def setup(self, module: Any, *optimizers: Any, move_to_device: Any = True, **settings: Any) -> Any:
        module = self.setup_module(module, move_to_device)
        rest = (*optimizers, *([settings["scheduler"]] if "scheduler" in settings else []))
        return (module, *rest) if rest else module

    def setup_module(self, module: Any, move_to_device: Any = True, **settings: object) -> Any:
        if surely(module, torch.nn.Module):
            self._precision.wrap(module)
        if not is_known(move_to_device):
            forget(module)
            return module
        return module.to(self.device) if move_to_device else module

    def setup_optimizers(self, *optimizers: Any) -> Any:
        return optimizers[0] if len(optimizers) == 1 else optimizers

    def setup_dataloaders(self, *loaders: Any, move_to_device: Any = True, **settings: object) -> Any:
        if not is_known(move_to_device):
            return unknown()
        wrapped = [frameworks.MovingLoader(loader, self.device) if move_to_device else loader for loader in loaders]
        return wrapped[0] if len(wrapped) == 1 else wrapped

    def to_device(self, obj: Any) -> Any:
        return obj.to(self.device) if surely(obj, torch.nn.Module) else frameworks.moved(obj, self.device)

    def backward(self, tensor: Any, *others: object, **settings: object) -> None:
        tensor.backward()

    def autocast(self) -> Any:
        return self._precision.context()

    def init_module(self, empty_init: object = None) -> Any:
        return _Placing(self.device, self._precision.is_full)

    init_tensor = init_module


class _Placing(contextlib.ExitStack[None]):
    def __init__(self, device: Any, keeps_dtype: bool) -> None:
        super().__init__()
        self._device, self._keeps_dtype = device, keeps_dtype

    def __enter__(self) -> Any:
        self.enter_context(self._device)
        if not self._keeps_dtype:
            self.callback(swap, "default_dtype", swap("default_dtype", unknown()))
