"""Rules that torch's real kernels enforce and the ones that only work out shapes let through."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from typednn._devices import as_device
from typednn._diagnosis.inputs import dtype_name
from typednn._torch_private import TorchDispatchMode, tree_leaves

_PRODUCTS = frozenset({"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot", "convolution", "mkldnn_rnn_layer"})
_NORMS = frozenset({"native_layer_norm", "native_batch_norm", "native_group_norm", "cudnn_batch_norm"})
_HALVES = (torch.float16, torch.bfloat16)


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    for leaf in tree_leaves(value):
        if isinstance(leaf, torch.Tensor):
            yield leaf
        elif hasattr(type(leaf), "__dataclass_fields__"):
            yield from tensors_in([getattr(leaf, name, None) for name in leaf.__dataclass_fields__])


class KernelRules(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Sees each operation after autocast has had its say."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if name in _PRODUCTS or name in _NORMS or name == "embedding":
            _check(name, args)
        return func(*args, **kwargs or {})


class NoFusedLayers(TorchFunctionMode):
    """While any such mode is on, torch's attention layers call their members and not one fused kernel."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **kwargs or {})


def _check(name: str, args: Any) -> None:
    """Raises as the real kernel would, so that the error is explained in the same way."""
    tensors = [argument for argument in args if isinstance(argument, torch.Tensor)]
    if len(devices := dict.fromkeys(str(as_device(tensor.device)) for tensor in tensors)) > 1:
        raise RuntimeError(f"{name} wants one device, got tensors on {' and '.join(devices)}")
    if name == "embedding":
        if args[1].dtype not in (torch.int64, torch.int32):
            raise RuntimeError(f"embedding wants indices of dtype int64 or int32, got {dtype_name(args[1].dtype)}")
        return
    dtypes = dict.fromkeys(tensor.dtype for tensor in tensors)
    if len(dtypes) > 1 and not (name in _NORMS and tensors[0].dtype in _HALVES):
        raise RuntimeError(f"{name} wants one dtype, got {' and '.join(map(dtype_name, dtypes))}")
    if name == "convolution":
        input, weight, transposed, groups = args[0], args[1], args[6], args[8]
        channels = weight.shape[0] if transposed else weight.shape[1] * groups
        if input.shape[1] != channels:
            raise RuntimeError(f"convolution wants {channels} channels, got {input.shape[1]}")
