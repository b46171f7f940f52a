"""In inference torch's attention layers take a fused path, unless they see a mode such as the disguise."""

from typing import Any

import torch
from torch import nn

from typednn import _torch_private as private
from typednn.testing._cuda import disguise
from typednn.testing._patching import replace


def install() -> None:
    # Not `forward`, whose source TorchScript reads.
    for layer in ("MultiheadAttention", "TransformerEncoderLayer"):
        replace(f"torch.nn.{layer}.__call__", _call)


def _call(layer: nn.Module, /, *args: Any, **options: Any) -> Any:
    if torch.compiler.is_compiling() or layer.training or not _is_all_torchs(layer, [*args, *options.values()]):
        return nn.Module.__call__(layer, *args, **options)
    # The disguise serves the whole call as it does one op.
    return torch.overrides.handle_torch_function(nn.Module.__call__, (), layer, *args, **options)


def _is_all_torchs(layer: nn.Module, arguments: list[object]) -> bool:
    """Whether none of the program's code can run in the call, where it would see behind the disguise."""
    if len(private.function_modes()) != 1 or not disguise.is_worn() or private.are_ops_watched():
        return False
    parts = list(layer.modules())
    code = [*map(type, parts), *(part.forward for part in parts), getattr(layer, "activation", torch.relu)]
    values = [value for value in (*arguments, *layer.parameters()) if not isinstance(value, bool | None)]
    return (
        all(str(getattr(each, "__module__", "")).partition(".")[0] == "torch" for each in code)
        and all(type(value) in (torch.Tensor, nn.Parameter) for value in values)
        and not any(map(private.has_forward_hooks, parts))
    )
