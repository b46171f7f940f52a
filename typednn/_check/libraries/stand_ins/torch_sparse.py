"""`torch.sparse`. A sparse tensor has the device, the element type and the shape that a dense one would."""

from typing import Any

import torch

from typednn._check.libraries.primitives import surely, unknown

MODULES = ("torch.sparse",)


def sparse_coo_tensor(indices: object, values: Any = None, size: Any = None, **settings: Any) -> Any:
    """Ours here: torch has it at its top."""
    if surely(values, None):
        return unknown()
    values = torch.as_tensor(values, dtype=settings.get("dtype"), device=settings.get("device"))
    return values.new_empty(unknown() if surely(size, None) else size)


def FloatTensor(*given: Any, **settings: object) -> Any:
    """In spite of its name it keeps the element type and the device of its values."""
    return sparse_coo_tensor(*given) if surely([*given, None][0], torch.Tensor) and not settings else unknown()


def mm(sparse: Any, dense: Any, reduce: object = "sum") -> Any:
    return torch.mm(sparse, dense)
