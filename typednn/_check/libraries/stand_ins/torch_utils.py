"""`torch.utils`."""

from typednn._check.libraries.primitives import swap_data

MODULES = ("torch.utils",)

swap_tensors = swap_data
