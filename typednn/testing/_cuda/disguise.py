"""Sits between the program and every call of torch: "cuda" goes in as the back end's device and comes out as "cuda"."""

import contextlib
import functools
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.dlpack import DLDeviceType

from typednn import _torch_private as private
from typednn.testing import _waits
from typednn.testing._advice import has_advice, with_advice
from typednn.testing._cuda import gpus, legacy
from typednn.testing._limits import cannot_simulate
from typednn.testing._memory import HOST, aten, mark_pinned
from typednn.testing._names import as_shown, in_cuda_words, is_gpu
from typednn.testing._origins import note_origin
from typednn.testing._patching import wrap
from typednn.testing._random import DeviceGenerator, check_generator

Call = Callable[..., Any]

__tracebackhide__ = True  # for pytest

_ONLY_TENSOR = (Tensor,)
_ABOUT_DEVICES = re.compile("device|cuda|cpu", re.IGNORECASE)


class _Disguise(TorchFunctionMode):
    def __torch_function__(self, func: Call, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if types and types != _ONLY_TENSOR and any(map(_has_own_handler, types)) and private.are_subclasses_asked():
            return NotImplemented  # The subclass goes first then, with the disguise on, and its own calls come back.
        try:
            if (special := _SPECIAL.get(func)) is not None:
                result = special(func, *args, **kwargs or {})
            else:
                result = _with_options(func, *args, **kwargs) if kwargs else func(*args)
        except (RuntimeError, TypeError, ValueError, AttributeError) as error:
            _reword(error, (args, kwargs))
            raise
        note_origin(result, args)
        return result


def _has_own_handler(cls: Any) -> bool:
    return cls is not Tensor and cls.__torch_function__ is not private.no_torch_function


def _with_options(func: Call, /, *args: Any, **options: Any) -> Any:
    if options.get("device") is not None:
        options["device"] = gpus.behind(options["device"])
    if options.get("pin_memory") and torch.device(options.get("device") or HOST).type == "cpu":
        return mark_pinned(func(*args, **options | {"pin_memory": False}))
    result = func(*args, **options)
    if isinstance(options.get("generator"), DeviceGenerator) and isinstance(result, Tensor) and result.is_cpu:
        check_generator(options["generator"], HOST)
    return result


def _reword(error: Exception, arguments: object) -> None:
    """torch's checks in C++ name the back end's devices, and give no advice."""
    if len(error.args) != 1 or not isinstance(error.args[0], str):
        return
    tensors = [leaf for leaf in private.tree_leaves(arguments) if isinstance(leaf, Tensor)]
    if has_advice(error) or not any(tensor.device == torch.device("sim", 0) for tensor in tensors):
        error.args = (in_cuda_words(error.args[0]),)
    if not has_advice(error) and type(error) is RuntimeError and _ABOUT_DEVICES.search(error.args[0].split("\n")[0]):
        with_advice(error, tensors)


def _to(to: Call, tensor: Tensor, *args: Any, **options: Any) -> Any:
    return _with_options(to, tensor, *map(gpus.behind, args[:1]), *args[1:], **options)


def _cuda(_: Call, tensor: Tensor, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    if isinstance(device, str | torch.device) and torch.device(device).type != "cuda":
        raise RuntimeError("Invalid device, must be cuda device")
    return tensor.to(gpus.behind("cuda" if device is None else device), non_blocking=non_blocking, **options)


def _device(make: Call, *args: Any, **options: Any) -> torch.device:
    """A bare index is one of the accelerator's, which C++ takes to be Sim."""
    given = [*args, *options.values()]
    return make("cuda", *given) if len(given) == 1 and gpus.is_index(given[0]) else make(*args, **options)  # type: ignore[no-any-return]


def _parse_to(parse: Call, *args: Any, **options: Any) -> Any:
    device, *rest = parse(*args, **options)
    given: Any = args[0] if args else options.get("device")
    return torch.device("cuda", given) if gpus.is_index(given) else device and as_shown(device), *rest


def _like_self(new: Call, tensor: Tensor, *args: Any, **options: Any) -> Any:
    """These make a tensor on the current device of `tensor`'s kind, and C++ takes that to be Sim."""
    if not is_gpu(tensor.device) or any(isinstance(given, Tensor | torch.UntypedStorage) for given in args):
        if new is not Tensor.new and options.get("device") is None:
            options["device"] = tensor.device
        return _with_options(new, tensor, *args, **options)
    device, requires_grad = gpus.behind(options.pop("device", None)), options.pop("requires_grad", False)
    made = new(torch.empty(0, dtype=tensor.dtype, device=HOST), *args, **options)
    return made.to(tensor.device if device is None else device).requires_grad_(requires_grad)


def _text(write: Call, tensor: Tensor, *args: Any, **options: Any) -> str:
    return in_cuda_words(write(tensor, *args, **options))


def _export(export: Call, tensor: Tensor, *args: Any, **options: Any) -> Any:
    if is_gpu(tensor.device):
        raise cannot_simulate("handing GPU memory to another library through DLPack")
    return export(tensor, *args, **options)


def _exported_device(ask: Call, tensor: Tensor) -> Any:
    return (DLDeviceType.kDLCUDA, as_shown(tensor.device).index) if is_gpu(tensor.device) else ask(tensor)


def _import(take: Call, given: object, *, device: Any = None, copy: bool | None = None) -> Any:
    """`torch.from_dlpack`, which needs no export to take torch's own tensor."""
    if isinstance(given, Tensor) and given.is_cuda and not given.requires_grad:
        return given.detach().to(device or given.device, copy=bool(copy))
    return take(given, device=device, copy=copy)


def _no_array_interface(get: Call, tensor: Tensor) -> Any:
    if is_gpu(tensor.device):
        raise AttributeError("handing GPU memory to another library cannot be simulated without a GPU")
    return get(tensor)


def _getter(name: str) -> Call:
    getter: Call = getattr(Tensor, name).__get__
    return getter


_SPECIAL: dict[Call, Call] = {
    _getter("device"): lambda get, tensor: as_shown(get(tensor)),
    torch.ops.prim.device: lambda get, tensor: as_shown(get(tensor)),
    _getter("is_cuda"): lambda get, tensor: get(tensor) or is_gpu(tensor.device),
    _getter("is_sim"): lambda get, tensor: get(tensor) and not is_gpu(tensor.device),
    Tensor.get_device: lambda get, tensor: get(tensor) - is_gpu(tensor.device),
    Tensor.is_shared: lambda get, tensor: is_gpu(tensor.device) or get(tensor),
    Tensor.to: _to,
    aten.to: _to,
    aten.to.device: _to,
    Tensor.cuda: _cuda,
    Tensor.__setitem__: _waits.assign,
    Tensor.type: legacy.convert,
    Tensor.new: _like_self,
    Tensor.new_tensor: _like_self,
    Tensor.record_stream: lambda record, tensor, s: None if is_gpu(tensor.device) else record(tensor, s),
    Tensor.__repr__: _text,
    Tensor.__format__: _text,
    Tensor.__dlpack__: _export,
    Tensor.__dlpack_device__: _exported_device,
    _getter("__cuda_array_interface__"): _no_array_interface,
    torch.device: _device,
    private.parse_to: _parse_to,
}


def is_worn() -> bool:
    """Whether the caller is the program. torch takes the disguise off while it serves a call."""
    return any(isinstance(mode, _Disguise) for mode in private.function_modes())


def put_on() -> None:
    """For the rest of this thread's life."""
    if not is_worn():
        _Disguise().__enter__()  # type: ignore[no-untyped-call]


def worn() -> contextlib.AbstractContextManager[object]:
    return contextlib.nullcontext() if is_worn() else _Disguise()


def as_program(run: Call, /, *args: Any, **options: Any) -> Any:
    """Runs the program's code from a place where the disguise is off: a new thread, a hook, a backward pass."""
    with private.with_torch_function(), worn():
        return run(*args, **options)


def install() -> None:
    wrap(private.RUN_BACKWARD, as_program)
    wrap("torch.autograd.graph.saved_tensors_hooks.__init__", _keep_hooks)
    wrap(private.APPLY_DEFAULT_DEVICE, _apply_default_device)
    wrap("torch.library.CustomOpDef.register_kernel", _keep_custom_op)
    for path in private.TENSOR_MAKERS:
        wrap(path, with_devices_behind)
    wrap("torch.from_dlpack", _import)
    wrap("torch.utils.dlpack.from_dlpack", _import)
    for setting in ("torch.set_autocast_enabled", "torch.set_autocast_dtype"):
        wrap(setting, _set_autocast)


def with_devices_behind(func: Call, /, *args: Any, **options: Any) -> Any:
    """For what takes a device without passing the disguise."""
    given = (gpus.behind(value) if isinstance(value, torch.device) else value for value in args)
    return func(*given, **{name: gpus.behind(value) if name == "device" else value for name, value in options.items()})


def _called_as_program(function: Call) -> Call:
    return functools.wraps(function)(lambda *args, **options: as_program(function, *args, **options))


def _keep_hooks(keep: Call, hooks: object, pack_hook: Call, unpack_hook: Call) -> None:
    keep(hooks, _called_as_program(pack_hook), _called_as_program(unpack_hook))


def _keep_custom_op(keep: Call, op: object, device_types: object, kernel: Call | None = None, /) -> Any:
    if device_types is not None:
        return keep(op, device_types, kernel)
    return keep(op, None, _called_as_program(kernel)) if kernel else functools.partial(_keep_custom_op, keep, op, None)


def _apply_default_device(apply: Call, default: Any, *call: Any) -> Any:
    """`with torch.device(...)` fills in its device after the disguise has seen the call."""
    return apply(SimpleNamespace(device=gpus.behind(default.device)), *call)


def _set_autocast(set_for: Call, /, *args: Any) -> None:
    set_for(*args)
    if len(args) == 1 or args[0] == "cuda":
        set_for("sim", args[-1])
