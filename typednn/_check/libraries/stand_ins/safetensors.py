"""safetensors. Only what this run saved is known."""

from typing import Any

import torch

from typednn._check.libraries.primitives import is_known, surely, unknown
from typednn._check.libraries.stand_ins.torch_serialization import load, save

MODULES = ("safetensors", "safetensors.torch")


def save_file(tensors: object, filename: object, metadata: object = None) -> None:
    save(tensors, filename)


def load_file(filename: object, device: Any = "cpu", **settings: object) -> Any:
    return load(filename, device)


def untied_state(model: Any) -> Any:
    """Ours: a model's weights as they are saved in this format, with one name for each that is tied."""
    if not surely(model, torch.nn.Module) or not is_known(state := model.state_dict()):
        return unknown()
    seen = {}
    for name, weight in model.named_parameters(remove_duplicate=False):
        if weight in seen:
            state.pop(name, None)
        seen[weight] = name
    return state
