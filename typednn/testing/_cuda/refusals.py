"""What needs a real GPU is refused by name."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from typednn import _torch_private as private
from typednn.testing._limits import cannot_simulate
from typednn.testing._patching import once_imported, replace, wrap

Call = Callable[..., Any]

_REFUSED = {
    "CUDA graphs": (
        "torch.cuda.CUDAGraph.__new__",
        "torch.cuda.graph.__init__",
        "torch.accelerator.Graph",
        "torch.cuda.graph_pool_handle",
        "torch.cuda.make_graphed_callables",
    ),
    "a custom CUDA kernel": private.CUDA_KERNEL_MAKERS,
    "NCCL": tuple(f"torch.cuda.nccl.{name}" for name in ("all_reduce", "reduce", "broadcast", "all_gather")),
    "sharing GPU memory between processes (CUDA IPC)": (private.SHARE_CUDA_STORAGE,),
}


def install() -> None:
    for what, paths in _REFUSED.items():
        for path in paths:
            _refuse(path, what)
    replace(private.START_CUDA, _refuse_caller)
    once_imported("triton", lambda: _refuse("triton.runtime.jit.KernelInterface.__getitem__", "a Triton kernel"))
    once_imported("torch.utils.cpp_extension", _refuse_cuda_sources)


def _refuse(path: str, what: str) -> None:
    def refuse(*args: Any, **options: Any) -> NoReturn:
        raise cannot_simulate(what)

    replace(path, refuse)


def _refuse_caller() -> NoReturn:
    """Whatever has no stand-in ends here, since torch starts CUDA before it touches it."""
    caller = sys._getframe(1)
    raise cannot_simulate(f"the use of CUDA in {caller.f_globals.get('__name__')}.{caller.f_code.co_qualname}")


def _refuse_cuda_sources() -> None:
    def load(build: Call, /, *args: Any, **options: Any) -> Any:
        given = inspect.signature(build).bind(*args, **options).arguments
        if given.get("cuda_sources") or given.get("with_cuda") or ".cu'" in repr(given.get("sources")):
            raise cannot_simulate("a custom CUDA kernel")
        return build(*args, **options)

    for name in ("load", "load_inline"):
        wrap(f"torch.utils.cpp_extension.{name}", load)
