"""accelerate's `Accelerator`. Any script that has one may be launched on several GPUs."""

import contextlib
import os
from collections.abc import Iterable
from typing import Any

import torch

from typednn._check.libraries.primitives import forget, gpu_of_process, is_input, is_known, is_users, surely, unknown
from typednn._check.libraries.stand_ins import frameworks
from typednn._check.libraries.stand_ins.safetensors import save_file, untied_state

MODULES = ("accelerate", "accelerate.accelerator", "accelerate.utils")
IS_NEVER_THE_PROJECTS = True

call_other = None


def set_seed(seed: object, *others: object, **settings: object) -> None:
    pass


def send_to_device(tensor: Any, device: Any, *others: object, **settings: object) -> Any:
    return frameworks.moved(tensor, device)


class Accelerator:
    def __init__(self, device_placement: Any = True, *others: object, **settings: Any) -> None:
        on_cpu_only = settings.get("cpu", False)
        self.device = torch.device("cpu") if is_known(on_cpu_only) and on_cpu_only else gpu_of_process(True)
        self.device_placement = device_placement
        precision = settings.get("mixed_precision")
        self.mixed_precision = "no" if surely(precision, None) else precision
        # These may convert the model, or leave parts of it on the CPU.
        plugins = [settings.get(name) for name in ("deepspeed_plugin", "fsdp_plugin", "megatron_lm_plugin")]
        self._is_plain = not others and all(surely(plugin, None) for plugin in plugins)
        self._precision = frameworks.Precision(self.mixed_precision if self._is_plain else unknown(), self.device)
        self._models: list[Any] = []
        self._may_be_distributed = "kwargs_handlers" in settings

    def __getattr__(self, name: str) -> Any:
        return frameworks.other_attribute(name)

    def prepare(self, *things: Any, device_placement: Any = None) -> Any:
        if not is_known(things) or not surely(device_placement, None):
            forget(*things)
            return unknown()
        prepared = tuple([self.prepare_model(thing) for thing in things])
        return prepared[0] if len(prepared) == 1 else prepared

    def prepare_model(self, model: Any, device_placement: Any = None, evaluation_mode: object = False) -> Any:
        places = self.device_placement if surely(device_placement, None) else device_placement
        if not (is_known(places) and self._is_plain):
            forget(model)
            return model if surely(model, torch.nn.Module) else unknown()
        if surely(model, torch.nn.Module):
            self._precision.wrap(model)
            self._models.append(model)
            if self._may_be_distributed:
                # It may be written for several processes, where the model's wrapper moves its inputs.
                model.register_forward_pre_hook(
                    lambda _, *given: frameworks.moved(given, self.device), with_kwargs=True
                )
            return model.to(self.device) if places else model
        if surely(model, torch.utils.data.DataLoader):
            return frameworks.MovingLoader(model, self.device) if places else model
        if surely(model, torch.optim.Optimizer):
            model.load_state_dict(model.state_dict())
        elif is_users(model) and surely(model, Iterable):
            # It may derive from a loader that cannot be read.
            return unknown()
        elif not is_known(model) and places:
            return model.to(self.device) if not is_input(model) else unknown()
        return model

    def prepare_data_loader(self, data_loader: Any, device_placement: Any = None, **settings: object) -> Any:
        return self.prepare_model(data_loader, device_placement)

    def prepare_optimizer(self, optimizer: Any, device_placement: Any = None) -> Any:
        return self.prepare_model(optimizer, device_placement)

    def unwrap_model(self, model: Any, *others: object, **settings: object) -> Any:
        return model

    def save_state(self, output_dir: Any = None, safe_serialization: Any = True, **settings: object) -> Any:
        if not surely(output_dir, None) and is_known(self._models) and self._models and safe_serialization is True:
            save_file(untied_state(self._models[0]), os.path.join(output_dir, "model.safetensors"))
        return unknown()

    def backward(self, loss: Any, **settings: object) -> None:
        loss.backward()

    def autocast(self, autocast_handler: object = None) -> Any:
        return self._precision.context()

    def accumulate(self, *models: object) -> Any:
        return contextlib.nullcontext()

    def gather(self, tensor: Any, *others: object, **settings: object) -> Any:
        """With several processes there are more rows, and a scalar becomes a row."""
        return frameworks.mapped(tensor, _gathered)

    gather_for_metrics = gather


def _gathered(x: Any) -> Any:
    if not surely(x, torch.Tensor):
        return unknown()
    return x.new_empty((unknown("int"), *x.shape[1:]) if is_known(x.ndim) and x.ndim else unknown())
