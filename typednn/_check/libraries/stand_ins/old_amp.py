"""`torch.cuda.amp`, whose `autocast` has other arguments than that of `torch.amp`."""

from typing import Any

from typednn._check.libraries.stand_ins import modes

GradScaler, custom_fwd = modes.GradScaler, modes.custom_fwd


def autocast(enabled: Any = True, dtype: Any = None, cache_enabled: object = True) -> Any:
    return modes.autocast("cuda", dtype, enabled)
