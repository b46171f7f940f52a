"""Stand-ins for NVIDIA's libraries and tools, and for packages that reach for GPU binaries unasked."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch.nn.attention import SDPBackend

from typednn import _torch_private as private
from typednn.testing import _attention
from typednn.testing._limits import cannot_simulate
from typednn.testing._patching import replace, wrap

_CUDNN_VERSION = 91002


class _Runtime:
    """`torch.cuda.cudart()`, for the calls that change no result."""

    class cudaError:
        success = 0

    def cudaProfilerStart(self, *args: object) -> int:
        return self.cudaError.success

    cudaProfilerStop = cudaHostRegister = cudaHostUnregister = cudaProfilerStart

    def __getattr__(self, name: str) -> NoReturn:
        raise cannot_simulate(f"torch.cuda.cudart().{name}")


def install() -> None:
    # transformers would download CUDA binaries for any model that it loads onto a GPU.
    os.environ.setdefault("USE_HUB_KERNELS", "0")

    replace("torch.cuda.cudart", _Runtime)
    replace("torch.cuda.profiler.profile", contextlib.nullcontext)
    activity = torch.profiler.ProfilerActivity
    for module in ("torch.profiler", "torch.profiler.profiler"):
        replace(f"{module}.supported_activities", lambda: {activity.CPU, activity.CUDA})
    wrap("torch.autograd.profiler.profile.__init__", _profile_the_host)

    replace("torch.backends.cudnn.is_available", lambda: True)
    replace("torch.backends.cudnn.version", lambda: _CUDNN_VERSION)
    # Recurrent layers would hand their weights to cuDNN.
    replace("torch.backends.cudnn.is_acceptable", lambda tensor: False)
    for name, value in {"size": 0, "max_size": 4096, "clear": lambda cache: None}.items():
        replace(f"torch.backends.cuda.cuFFTPlanCache.{name}", value)

    replace("torch.backends.cuda.is_flash_attention_available", lambda: True)
    for name in ("flash", "efficient", "cudnn"):
        can_use = functools.partial(_attention.can_use, getattr(SDPBackend, f"{name.upper()}_ATTENTION"))
        replace(private.CAN_USE_ATTENTION.format("mem_efficient" if name == "efficient" else name), can_use)


def _profile_the_host(start: Callable[..., None], *args: Any, **options: Any) -> None:
    """No kernel runs on a GPU, so there is none to time."""
    options.pop("use_cuda", None)
    start(*args, **options | {"use_device": None, "use_cpu": True})
