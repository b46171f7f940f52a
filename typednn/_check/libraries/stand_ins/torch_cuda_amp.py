"""`torch.cuda.amp`, whose `autocast` has other arguments than that of `torch.amp`."""

from typing import Any

import torch

from typednn._check.libraries.stand_ins import torch_amp

MODULES = ("torch.cuda.amp.*",)

GradScaler, custom_fwd = torch_amp.GradScaler, torch_amp.custom_fwd


def autocast(enabled: Any = True, dtype: Any = torch.float16, cache_enabled: object = True) -> Any:
    return torch_amp.autocast("cuda", dtype, enabled)
