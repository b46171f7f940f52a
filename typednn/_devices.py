"""Devices: strings that torch accepts anywhere, with a class each so that a type can name them."""

import operator
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace
from typing import Any, Generic, Self

import torch
from typing_extensions import TypeVar

from typednn._errors import DeviceError
from typednn._torch_private import constant_when_compiled, current_map_location, outside_backend_name

Index = TypeVar("Index", covariant=True, default=Any)
Kind = TypeVar("Kind", bound="Device")

# Before 2.13 the compiler cannot pass a str subclass to an op, so compiled code is given a `torch.device`.
COMPILER_TAKES_DEVICES = torch.__version__ >= "2.13"

_made_for_compiler = SimpleNamespace()


def _new(cls: type[Kind], name: str | torch.device) -> Kind:
    if torch.compiler.is_dynamo_compiling():
        # The compiler cannot trace the making of a str subclass, but it can look one up.
        found: Any = (
            getattr(_made_for_compiler, _make_for_compiler(cls, name)) if COMPILER_TAKES_DEVICES else torch.device(name)
        )
        device: Kind = found
        return device
    return str.__new__(cls, name)


def _make_for_compiler(cls: type["Device"], name: str | torch.device) -> str:
    key = f"device_{id(cls)}_{name}".replace(":", "_")
    vars(_made_for_compiler).setdefault(key, str.__new__(cls, name))
    return key


constant_when_compiled(_make_for_compiler)


class Device(str):
    """A device's name, such as `"cuda:1"`. Making one touches no hardware.

    `Device(name)` gives the matching class, so `Device("cuda:1")` is `Cuda(1)`. Subclass it for another
    back end, passing the name to `super().__new__`.
    """

    __module__ = "typednn"

    def __new__(cls, name: str | torch.device) -> Self:
        if cls is not Device:
            return _new(cls, name)
        device: Any = as_device(name)
        # Unpickling comes here. A device saved among hyperparameters goes where the tensors do, if it is absent.
        if isinstance(mapped := current_map_location(), str | torch.device):
            try:
                require_present(device)
            except DeviceError:
                device = as_device(mapped)
        return device  # type: ignore[no-any-return]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        torch.serialization.add_safe_globals([cls])

    @property
    def type(self) -> str:
        """The back end, such as `"cuda"`."""
        return str(self).partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        """Which device of the back end, or None for its current or only one."""
        index = str(self).partition(":")[2]
        return int(index) if index else None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, (Device, torch.device)):
            if self.type != other.type:
                return False
            return self.index == other.index or _index_in_use(self) == _index_in_use(other)
        return str(self) == other if isinstance(other, str) else NotImplemented

    def __ne__(self, other: object) -> bool:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else not equal

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        if type(self) is Device or type(self) is _CLASSES.get(self.type):
            return Device, (str(self),)
        return _restore_subclass, (type(self), str(self)), self.__dict__ or None

    def __repr__(self) -> str:
        if type(self) is Device:
            return f"Device({str(self)!r})"
        return f"{type(self).__name__}({'' if self.index is None else self.index})"


class Cpu(Device):
    """The host's processor."""

    __module__ = "typednn"

    def __new__(cls) -> Self:
        return _new(cls, "cpu")


class Mps(Device):
    """Apple's GPU."""

    __module__ = "typednn"

    def __new__(cls) -> Self:
        return _new(cls, "mps")


class Meta(Device):
    """Shapes and element types without values."""

    __module__ = "typednn"

    def __new__(cls) -> Self:
        return _new(cls, "meta")


class Cuda(Device, Generic[Index]):
    """The GPU with this index, or without one the current GPU."""

    __module__ = "typednn"

    def __new__(cls, index: int | None = None) -> Self:
        return _new(cls, "cuda" if index is None else f"cuda:{_checked_index(index)}")


# Defined here so that "sim" has its class whoever registered the back end.
class Sim(Device):
    """A second device that needs no GPU: real values, and CUDA's rules on mixing devices."""

    __module__ = "typednn.testing"

    def __new__(cls) -> Self:
        return _new(cls, "sim")


class _AnyDevice(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Device)


class Chosen(Device, metaclass=_AnyDevice):
    """The static type of a device picked at run time. At run time every device is an instance."""

    __module__ = "typednn"


with suppress(ImportError):
    # Loggers write hyperparameters as YAML, and a tag for our class would keep a safe loader from reading them.
    _yaml = import_module("yaml")
    for _dumper in (_yaml.representer.SafeRepresenter, _yaml.representer.Representer, _yaml.Dumper, _yaml.SafeDumper):
        _dumper.add_multi_representer(Device, lambda dumper, device: dumper.represent_str(str(device)))

_ONE_OF_A_KIND: dict[str, type[Cpu | Mps | Meta | Sim]] = {"cpu": Cpu, "mps": Mps, "meta": Meta, "sim": Sim}
_CLASSES: dict[str, type[Device]] = {**_ONE_OF_A_KIND, "cuda": Cuda}
_ACCELERATORS_BEST_FIRST = ("cuda", "xpu", "mps", "mtia", "hpu")


def choose_device(name: str | torch.device | int | None = None) -> Chosen:
    """The best device present, or the one named. Raises `DeviceError` if that one is absent."""
    if name is None:
        name = _best_accelerator() or "cpu"
    concrete = require_present(name)
    is_users_own = isinstance(name, Device) and type(name) not in (Device, Cuda)
    chosen = name if is_users_own else as_device(concrete)
    assert isinstance(chosen, Chosen)
    return chosen


def as_device(device: str | torch.device | int) -> Device:
    """The `Device` for any spelling of one. Touches no hardware."""
    if isinstance(device, Device):
        return device
    kind, index = _parse(device)
    if kind == "cuda":
        return Cuda(index)
    if kind in _ONE_OF_A_KIND and (not index or kind in ("cpu", "meta")):
        return _ONE_OF_A_KIND[kind]()
    return _new(Device, kind if index is None else f"{kind}:{index}")


def require_present(device: str | torch.device | int) -> torch.device:
    """The concrete torch device (index filled in), or a `DeviceError` listing those present."""
    wanted = as_device(device)
    kind, index = wanted.type, wanted.index
    if kind in ("cpu", "meta"):
        return torch.device(kind)
    if (index or 0) >= _count(kind):
        raise DeviceError(f"{wanted} is not present; {_advice(kind)}")
    if index is None:
        index = getattr(_backend(kind), "current_device", int)()
    return torch.device(kind, index)


def _parse(device: object) -> tuple[str, int | None]:
    if isinstance(device, torch.device):
        return device.type, device.index
    if isinstance(device, int):
        # As in torch, a bare index is one of the accelerator's.
        return _best_accelerator() or "cuda", _checked_index(device)
    if not isinstance(device, str):
        hint = ""
        if isinstance(device, type) and issubclass(device, Device):
            hint = f"; call it: {device.__name__}()"
        shown = repr(device) if device is None or hint else f"a {type(device).__name__}"
        raise DeviceError(f"expected a device such as Cpu() or 'cuda:0' but got {shown}{hint}")
    kind, colon, index = device.partition(":")
    if not _is_known(kind) or (colon and not (index.isascii() and index.isdigit())):
        raise DeviceError(f"{device!r} is not the name of a device; {_advice(kind)}")
    # The index is read here because torch wraps large ones around: its "cuda:256" is cuda:0.
    return kind, int(index) if colon else None


def _is_known(kind: str) -> bool:
    if kind in _CLASSES:
        return True
    try:
        torch.device(kind)
    except RuntimeError:
        return False
    return True


def _checked_index(index: Any) -> int:
    if isinstance(index, bool) or not hasattr(type(index), "__index__") or index < 0:
        raise DeviceError(f"a device index is an int, 0 or more, but got {index!r}")
    return operator.index(index)


def _index_in_use(device: Device | torch.device) -> int | None:
    """The index that tensors made on `device` report, if it is known without starting the hardware."""
    if device.type in ("cpu", "meta"):
        return 0
    if device.index is not None:
        return device.index
    if device.type in _ONE_OF_A_KIND:
        return 0
    backend = _backend(device.type)
    started = hasattr(backend, "is_initialized") and backend.is_initialized()
    return int(backend.current_device()) if started else None


def _backend(kind: str) -> Any:
    return getattr(torch, kind, None)


def _accelerators() -> tuple[str, ...]:
    return (*_ACCELERATORS_BEST_FIRST, outside_backend_name())


def _best_accelerator() -> str | None:
    return next((kind for kind in _accelerators() if kind != "sim" and _count(kind)), None)


def _count(kind: str) -> int:
    backend = _backend(kind)
    if hasattr(backend, "is_available"):
        return int(backend.device_count()) if backend.is_available() else 0
    # A back end without a module in torch, such as XLA, can only be tried.
    if kind in _accelerators() or not _is_known(kind):
        return 0
    count = 0
    try:
        while count <= torch.iinfo(torch.int8).max:
            torch.empty(0, device=torch.device(kind, count))
            count += 1
    except (RuntimeError, ImportError, AssertionError):
        pass
    return count


def _advice(kind: str) -> str:
    present = [
        str(as_device(torch.device(other, index))) for other in _accelerators() for index in range(_count(other))
    ]
    advice = f"the devices here are {', '.join(['cpu', *present, 'meta'])}"
    if kind == "sim" and not _count(kind):
        return f"{advice} (import typednn.testing to add sim)"
    if kind == "cuda" and not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        return f"{advice} (this build of torch has no CUDA)"
    return advice


def _restore_subclass(cls: type[Device], name: str) -> Device:
    """Unpickles a user's subclass, whatever its constructor takes. Saved files name this function."""
    if not issubclass(cls, Device):
        raise DeviceError(f"{cls!r} is not a device class")
    return _new(cls, name)


torch.serialization.add_safe_globals([Device, _restore_subclass])
