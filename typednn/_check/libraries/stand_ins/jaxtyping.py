"""jaxtyping's annotations, such as `Float[Tensor, "batch 6"]`."""

from typing import Any

import torch

from typednn._check.libraries.primitives import declared, is_known, really, size_named, surely, unknown
from typednn._check.libraries.stand_ins.torch_tensor import TensorHint


@really
def _axes(text: str) -> object:
    """For each axis its number, its name, None for any size, or the ellipsis for any axes."""
    axes: list[object] = []
    for word in text.split():
        word = word.rpartition("=")[2]
        if "*" in word[:3] or word == "...":
            axes.append(...)
        elif word.isdecimal():
            axes.append(int(word))
        else:
            axes.append(word if word.isidentifier() and not word.startswith("_") else None)
    return axes


class _Hint(TensorHint):
    # Within one call, each name is one size.
    binds_names = True

    def __init__(self, dtype: Any, axes: Any = None) -> None:
        self._dtype, self._axes = dtype, axes

    def __getitem__(self, given: Any) -> Any:
        is_tensor = surely(given, tuple) and is_known(given[0]) and given[0] is torch.Tensor
        return _Hint(self._dtype, axes) if is_tensor and is_known(axes := _axes(given[1])) else unknown()

    def _example(self, is_trial: bool) -> Any:
        axes = [...] if surely(self._axes, None) else self._axes
        sizes = [size_named(axis, "any number") if surely(axis, str) else axis for axis in axes]
        return declared("cuda" if is_trial else None, self._dtype, sizes)


Shaped = Num = Real = Inexact = Complex = Integer = Int = UInt = _Hint(None)
Float, Bool, UInt8 = _Hint("floating"), _Hint(torch.bool), _Hint(torch.uint8)
Float16, BFloat16, Float32 = _Hint(torch.float16), _Hint(torch.bfloat16), _Hint(torch.float32)
Float64, Int32, Int64 = _Hint(torch.float64), _Hint(torch.int32), _Hint(torch.int64)


def jaxtyped(fn: Any = None, *, typechecker: object = None) -> Any:
    return jaxtyped if fn is None else fn
