"""torchaudio."""

from typing import Any

import torch

from typednn._check.libraries.primitives import is_known, unknown

MODULES = ("torchaudio",)

call_other = None


def load(uri: object, *others: object, normalize: Any = True, **settings: object) -> Any:
    is_float = not others and is_known(normalize) and normalize
    dtype = torch.float32 if is_float else unknown("dtype")
    return torch.empty(unknown("int"), unknown("int"), dtype=dtype, device="cpu"), unknown("int")
