"""Expressions that name a device, and the device and element type that torch uses when none is named."""

from typing import Final

from mypy.types import NoneType, Type

from typednn._rules.moves import Change, change_of, gpu
from typednn._rules.sizes import UNKNOWN, Unknown
from typednn._rules.structs import replace
from typednn._rules.table import evaluate
from typednn._rules.values import CHOSEN, CPU, CUDA, FLOAT32, FLOATING, DeviceValue, DTypeValue, named_device
from typednn.mypy._flow.syntax import called_name
from typednn.mypy._site import Argument, Call, Hook, Site
from typednn.mypy._types import names, read, write

_SETTING_DEVICE: Final = {"set_default_device", "set_default_tensor_type"}
_CHOOSING_GPU: Final = {"set_device", "set_device_index", "device", "device_index", "device_of", "stream"}
_SETTING_DTYPE: Final = {"set_default_dtype", "set_default_tensor_type"}


def default_device(site: Site) -> DeviceValue | None:
    if site.index.calls(*_SETTING_DEVICE):
        return None
    for manager in site.index.entered_at(site.node):
        typ = site.type_of(manager)
        is_device = any(names.is_a(item, names.TORCH_DEVICE) for item in read.union_items(typ))
        if is_device or read.is_device(typ) or called_name(manager) == "init_empty_weights":
            return None
    return CPU


def default_dtype(site: Site) -> DTypeValue:
    return FLOATING if site.index.calls(*_SETTING_DTYPE) else FLOAT32


def change_made(call: Call) -> Change:
    def target(argument: Argument) -> object:
        """Of an unknown value, the type may still tell whether it names a device or an element type."""
        kinds = [kind for kind in read.union_items(argument.type) if not isinstance(kind, NoneType)]
        dtypes = [names.is_a(kind, names.TORCH_DTYPE) for kind in kinds]
        is_telling = any(names.class_name(kind) or read.is_device(kind) for kind in kinds)
        if (value := call.value(argument)) != UNKNOWN or not is_telling:
            return value
        return Unknown("dtype") if all(dtypes) else UNKNOWN if any(dtypes) else Unknown("device")

    positional, keywords = call.values(target)
    change = change_of(call.method, positional, keywords)
    is_bare = "cuda" in (*positional, *keywords.values()) or (call.method == "cuda" and not call.arguments)
    return change._replace(device=_current_gpu(call)) if is_bare else change


def _current_gpu(site: Site) -> DeviceValue:
    """What `Cuda()` and `.cuda()` mean. Where the file chooses a GPU, that may be any."""
    managers = map(called_name, site.index.entered_at(site.node))
    is_chosen = site.index.calls(*_CHOOSING_GPU - {"device"}) or _CHOOSING_GPU.intersection(managers)
    return replace(CUDA, is_current=not is_chosen)


def _first_value(call: Call) -> object:
    positional, keywords = call.values()
    return next(iter([*positional, *keywords.values()]), None)


def _cuda(call: Call) -> Type:
    return write.device_type(gpu(_first_value(call)) if call.arguments else _current_gpu(call))


def _choose_device(call: Call) -> Type:
    return write.device_type(named_device(_first_value(call)) or CHOSEN)


def _torch_device(call: Call) -> Type:
    device = evaluate("torch.device", *call.values())[0] if call.is_active else None
    return names.instance(names.DEVICE_OF, write.device_type(device)) if type(device) is DeviceValue else call.default


def _any_device(call: Call) -> Type:
    device = named_device(_first_value(call))
    return write.device_type(device) if device is not None else call.default


FUNCTIONS: Final[dict[str, Hook]] = {
    "typednn._devices.Cuda": _cuda,
    "typednn._devices.choose_device": _choose_device,
    names.DEVICE: _any_device,
    names.TORCH_DEVICE: _torch_device,
}
