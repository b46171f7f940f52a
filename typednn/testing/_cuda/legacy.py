"""`torch.cuda.FloatTensor` and its kin, which older code makes and converts tensors with."""

from collections.abc import Callable
from typing import Any

import torch

from typednn.testing._cuda import gpus
from typednn.testing._names import is_gpu, tensor_type_name
from typednn.testing._patching import replace, wrap

_KINDS = ("Bool", "Byte", "Char", "Short", "Int", "Long", "BFloat16", "Half", "Float", "Double")


class _TensorType(type):
    on_host: Any
    dtype: torch.dtype

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        if args and isinstance(args[0], cls):
            return args[0].view_as(args[0])
        return cls.on_host(*args).cuda(device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch.Tensor) and instance.is_cuda and instance.dtype == cls.dtype


def _type_like(on_host: Any) -> _TensorType:
    members = {"on_host": on_host, "dtype": on_host.dtype, "layout": torch.strided, "is_cuda": True, "is_sparse": False}
    return _TensorType(on_host.__name__, (), {"__module__": "torch.cuda", **members})


_TYPES = {f"torch.cuda.{kind}Tensor": _type_like(getattr(torch, f"{kind}Tensor")) for kind in _KINDS}


def _find(wanted: object) -> _TensorType | None:
    """Also knows torch's own types, which the program may have kept from before."""
    return _TYPES.get(f"{wanted.__module__}.{wanted.__name__}" if isinstance(wanted, type) else str(wanted))


def convert(own: Callable[..., Any], tensor: torch.Tensor, dtype: Any = None, *args: Any, **options: Any) -> Any:
    """`Tensor.type`."""
    if dtype is None:
        return tensor_type_name(tensor) if is_gpu(tensor.device) else own(tensor)
    if (wanted := _find(dtype)) is None:
        return own(tensor, dtype, *args, **options)
    return tensor.to(tensor.device if is_gpu(tensor.device) else gpus.behind("cuda"), wanted.dtype)


class _Default:
    is_on_gpu = False


def _set_default_type(set_type: Callable[[object], None], wanted: object) -> None:
    on_gpu = _find(wanted)
    set_type(on_gpu.on_host if on_gpu else wanted)
    if on_gpu or _Default.is_on_gpu:
        torch.set_default_device("cuda" if on_gpu else None)
    _Default.is_on_gpu = on_gpu is not None


def _new_tensor(new: Callable[..., torch.Tensor], /, *args: Any, **options: Any) -> torch.Tensor:
    """`torch.Tensor(...)` follows the default type, though not the default device."""
    tensor = new(*args, **options)
    return tensor.cuda() if _Default.is_on_gpu else tensor


def install() -> None:
    for path, kind in _TYPES.items():
        replace(path, kind)
    wrap("torch.set_default_tensor_type", _set_default_type)
    wrap("torch.Tensor.__new__", _new_tensor)
