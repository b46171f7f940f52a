"""The names at the top of `torch` that are neither ops nor values."""

from typednn._check.models.modes import (
    GradScaler,
    autocast,
    get_default_device,
    get_default_dtype,
    is_autocast_enabled,
    no_grad,
    set_default_device,
    set_default_dtype,
    set_default_tensor_type,
)
from typednn._check.models.passing import compile
from typednn._check.models.training import load, save

enable_grad = inference_mode = set_grad_enabled = no_grad

__all__ = [
    *("GradScaler", "autocast", "is_autocast_enabled", "compile", "load", "save"),
    *("get_default_device", "get_default_dtype", "set_default_device", "set_default_dtype", "set_default_tensor_type"),
]
