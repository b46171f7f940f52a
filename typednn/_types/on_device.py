"""`OnDevice`, `OnCpu` and `OnCuda`: a type with its device replaced all the way down."""

import operator
import typing
from collections.abc import Iterator
from functools import reduce
from types import GenericAlias, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Final, Generic, Literal, Self, TypeAlias, get_args, get_origin

import torch
from typing_extensions import TypeAliasType, TypeVar

from typednn._devices import Cpu, Cuda, Device
from typednn._moves.pinned import Pinned
from typednn._types import hints
from typednn._types.hint_parts import TensorParts, default_of, is_device_hint, is_type_alias

MYPY: Final = False

T = TypeVar("T", covariant=True, default=Any)
D = TypeVar("D", bound=Device, covariant=True, default=Any)

if TYPE_CHECKING:
    if MYPY:
        # Only the plugin can evaluate these, so without it they are unknown types.
        class OnDevice(Any, Generic[T, D]):  # type: ignore[misc]
            """The type `T` on the device `D`."""

            # It stays unevaluated while `T` is a type variable, and these keep what is known of it until then.
            @property
            def device(self) -> D: ...
            def __getattr__(self, name: str) -> Any: ...
            def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
            def to_device(self, device: str | torch.device | int) -> Any: ...
            def to(self, *args: Any, **kwargs: Any) -> Any: ...
            def cuda(self, device: str | torch.device | int | None = None) -> Any: ...
            def cpu(self) -> Any: ...
            def eval(self) -> Self: ...
            def train(self, mode: bool = True) -> Self: ...
            def requires_grad_(self, requires_grad: bool = True) -> Self: ...
            def parameters(self, recurse: bool = True) -> Iterator[torch.nn.Parameter]: ...
            def buffers(self, recurse: bool = True) -> Iterator[torch.Tensor]: ...

        class OnCpu(Any, Generic[T]):  # type: ignore[misc]
            """The type `T` on the CPU."""

        class OnCuda(Any, Generic[T]):  # type: ignore[misc]
            """The type `T` on a GPU."""

    else:
        # As for `Tensor`, the annotated aliases are for pyright and the others for Pyrefly.
        class _Moved(Any, Generic[T, D]): ...

        OnDevice: TypeAlias = _Moved[T, D] | Any
        OnCpu: TypeAlias = _Moved[T, Any] | Any
        OnCuda: TypeAlias = _Moved[T, Any] | Any
        OnDevice = TypeAliasType("OnDevice", Any, type_params=(T, D))
        OnCpu = TypeAliasType("OnCpu", Any, type_params=(T,))
        OnCuda = TypeAliasType("OnCuda", Any, type_params=(T,))

else:

    class _Unknown(type):
        def __instancecheck__(cls, value):
            # A run-time checker meets the class itself only while `T` is unknown.
            return True

    class OnDevice(metaclass=_Unknown):
        """`OnDevice[T, D]` is the type `T` with its device replaced by `D`, all the way down."""

        def __class_getitem__(cls, arguments):
            if not isinstance(arguments, tuple):
                arguments = (arguments, Any)
            if len(arguments) != 2 or isinstance(arguments[1], Device | torch.device):
                raise TypeError("write OnDevice[T, D] with a type and a device type, such as Cuda or D")
            return on_device(*arguments)

    class OnCpu(metaclass=_Unknown):
        """`OnCpu[T]` is `OnDevice[T, Cpu]`."""

        def __class_getitem__(cls, hint):
            return on_device(hint, Cpu)

    class OnCuda(metaclass=_Unknown):
        """`OnCuda[T]` is `OnDevice[T, Cuda]`."""

        def __class_getitem__(cls, hint):
            return on_device(hint, Cuda)


class Deferred(GenericAlias):
    """`OnDevice[T, D]` while `T` is a type variable or a forward reference."""

    def __getitem__(self, arguments: Any) -> Any:
        return on_device(*super().__getitem__(arguments).__args__)


def without_alias(hint: Any) -> Any:
    """What an alias made by the `type` statement stands for; any other hint as it is."""
    while is_type_alias(alias := get_origin(hint) or hint):
        hint = substituted(alias.__value__, dict(zip(alias.__type_params__, get_args(hint), strict=False)))
    return hint


def substituted(hint: Any, values: dict[Any, Any]) -> Any:
    """The hint with these values for its type variables."""
    if isinstance(hint, typing.TypeVar):
        return values.get(hint, hint)
    variables = () if get_origin(hint) is None else getattr(hint, "__parameters__", ())
    if not any(variable in values for variable in variables):
        return hint
    return hint[tuple(values.get(v, v) if isinstance(v, typing.TypeVar) else typing.Unpack[v] for v in variables)]


def on_device(hint: Any, device: Any) -> Any:
    hint = without_alias(hint)
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if isinstance(hint, Deferred):
        return on_device(arguments[0], device)
    if is_device_hint(hint):
        return device
    if isinstance(hint, typing.TypeVar | typing.ForwardRef | str):
        return Deferred(OnDevice, (hint, device))
    if isinstance(parts := hints.parts_of(hint), TensorParts):
        return origin[(device, *arguments[1:])] if arguments else hints.Tensor[device, parts.element]
    if parts is not None or origin is Pinned or origin is Literal:
        return hint
    if origin is Annotated:
        return operator.getitem(Annotated, (on_device(arguments[0], device), *arguments[1:]))
    if origin is UnionType or origin is typing.Union:
        return reduce(operator.or_, (on_device(option, device) for option in arguments))
    if isinstance(origin, type) and getattr(origin, "__parameters__", None):
        return _generic_on_device(hint, origin, device)
    if not arguments:
        return hint
    moved = tuple(on_device(argument, device) for argument in hint.__args__)
    if not isinstance(hint, GenericAlias):
        return hint.copy_with(moved)
    rebuilt = origin[tuple(_each_on_device(argument, device) for argument in arguments)]
    return next(iter(rebuilt)) if hint.__unpacked__ else rebuilt


def _each_on_device(argument: Any, device: Any) -> Any:
    # The parameters of a `Callable` come as a list.
    if isinstance(argument, list):
        return [on_device(item, device) for item in argument]
    return on_device(argument, device)


def _generic_on_device(hint: Any, origin: Any, device: Any) -> Any:
    parameters = origin.__parameters__
    arguments = get_args(hint)
    if not arguments:
        if not any(map(is_device_hint, parameters)):
            return hint
        arguments = tuple(map(_unspecified, parameters))
    moved = []
    for index, argument in enumerate(arguments):
        parameter = parameters[min(index, len(parameters) - 1)]
        if is_device_hint(parameter):
            moved.append(argument if _is_of_pinned(origin, parameter) else device)
        elif isinstance(argument, typing.TypeVar) and not _may_be_layer(origin, parameter, argument):
            moved.append(argument)
        else:
            moved.append(on_device(argument, device))
    return origin[tuple(moved)]


def _is_of_pinned(origin: type, parameter: Any) -> bool:
    """Whether a device parameter is a module's, and not the one that it is on itself."""
    bases = [base for base in getattr(origin, "__orig_bases__", ()) if hasattr(get_origin(base), "_honours_pins")]
    homes = [get_args(base)[0] for base in bases]
    return any(isinstance(home, typing.TypeVar) for home in homes) and parameter not in homes


def _unspecified(parameter: Any) -> Any:
    if isinstance(parameter, typing.TypeVarTuple):
        return typing.Unpack[tuple[Any, ...]]
    return default_of(parameter)


def _may_be_layer(origin: type, parameter: Any, argument: Any) -> bool:
    """Whether a type variable may come to hold a device. The rest are sizes, and stay as they are."""
    if origin.__module__.startswith("typednn."):
        return parameter.__name__ in ("Parts", "F", "R", "T")
    bounds = (getattr(variable, "__bound__", None) for variable in (parameter, argument))
    return not issubclass(origin, torch.nn.Module) or any(bound not in (None, int) for bound in bounds)
