"""The names at the top of `torch` that are neither ops nor values."""

from typing import Any

import torch

from typednn._check.libraries.primitives import as_class, as_sizes, is_known, setting, surely, swap, unknown

# ruff: noqa: F401
from typednn._check.libraries.stand_ins.torch_amp import GradScaler as GradScaler
from typednn._check.libraries.stand_ins.torch_amp import autocast as autocast
from typednn._check.libraries.stand_ins.torch_autograd import no_grad as enable_grad
from typednn._check.libraries.stand_ins.torch_autograd import no_grad as inference_mode
from typednn._check.libraries.stand_ins.torch_autograd import no_grad as no_grad
from typednn._check.libraries.stand_ins.torch_autograd import no_grad as set_grad_enabled
from typednn._check.libraries.stand_ins.torch_func import vmap as vmap
from typednn._check.libraries.stand_ins.torch_jit import compile as compile
from typednn._check.libraries.stand_ins.torch_serialization import load as load
from typednn._check.libraries.stand_ins.torch_serialization import save as save
from typednn._check.libraries.stand_ins.torch_sparse import mm as spmm
from typednn._check.libraries.stand_ins.torch_sparse import sparse_coo_tensor as sparse_coo_tensor
from typednn._check.libraries.stand_ins.torch_version import __version__ as __version__

MODULES = ("torch",)
IS_NEVER_THE_PROJECTS = True

pi, e, inf, nan, newaxis = 3.141592653589793, 2.718281828459045, float("inf"), float("nan"), None
_LARGEST = {torch.float16: 65504.0, torch.bfloat16: 3.3895313892515355e38, torch.float32: 3.4028234663852886e38}
Size = as_class("torch.Size", as_sizes)


class finfo:
    def __init__(self, type: Any = None) -> None:
        dtype = setting("default_dtype") if surely(type, None) else type
        self.max = _LARGEST.get(dtype, unknown("float")) if is_known(dtype) else unknown("float")
        self.min = -self.max
        self.eps = self.tiny = self.smallest_normal = self.resolution = unknown("float")
        self.bits, self.dtype = unknown("int"), unknown("str")


def manual_seed(seed: object) -> Any:
    return torch.Generator()


def is_tensor(obj: object) -> bool:
    return isinstance(obj, torch.Tensor)


def is_autocast_enabled(device_type: object = None) -> Any:
    return setting("autocast") is not None


def set_default_device(device: object) -> None:
    swap("default_device", "cpu" if surely(device, None) else device)


def set_default_dtype(d: object) -> None:
    swap("default_dtype", d)


def set_default_tensor_type(t: object) -> None:
    swap("default_device", unknown())
    swap("default_dtype", unknown())


def get_default_dtype() -> Any:
    return setting("default_dtype")


def get_default_device() -> Any:
    return setting("default_device")
