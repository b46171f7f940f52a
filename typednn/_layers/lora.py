"""Lets peft's LoRA wrap `MultiHeadAttention`, though it expects the pair that torch's attention returns."""

from functools import cache, partial
from typing import Any

import torch
from torch.nn.modules.module import register_module_module_registration_hook


@cache
def watch_for_wrappers(attention: type) -> None:
    """peft has no public way to teach it a class, so its wrapper is adjusted as it takes the layer in."""

    def adjust(parent: torch.nn.Module, name: str, child: object) -> None:
        if name == "base_layer" and isinstance(child, attention):
            if type(parent).__module__.startswith("peft.") and type(parent).__name__ == "MultiheadAttention":
                parent.forward = partial(_without_the_pair, parent)

    register_module_module_registration_hook(adjust)


def _without_the_pair(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
    with wrapper.base_layer.register_forward_hook(lambda layer, inputs, output: (output, None)):
        return type(wrapper).forward(wrapper, *args, **kwargs)[0]
