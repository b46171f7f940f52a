"""The base class of every layer and model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, Generic, Self, overload

import torch
from torch.compiler import is_dynamo_compiling
from typing_extensions import TypeVar

from typednn._devices import Device, require_present
from typednn._errors import DTypeError
from typednn._moves.copying import copy_module, made_by_copier
from typednn._moves.in_place import apply_to_members, asking
from typednn._moves.placement import (
    device_of,
    first_tensor,
    no_data_error,
    placed,
    refuse_idle_move,
    remember_device,
    remember_move,
)
from typednn._torch_private import (
    UNTRACED_CALL,
    are_calls_watched,
    compiler_callback,
    has_global_pre_hooks,
    never_compile_alone,
)

if not TYPE_CHECKING:
    # Only code that type checkers skip needs these, and mypy would read them all on each of a user's runs.
    from typednn._calls.fx import call_while_tracing
    from typednn._calls.plan import plan_calls
    from typednn._diagnosis.explain import explain_current_error, refuse_wrong_input

MYPY: Final = False
_NOT_A_FUNCTION: Any = None

_TorchModule = torch.nn.Module

D = TypeVar("D", bound=Device, covariant=True, default=Any)


class Module(torch.nn.Module, Generic[D]):
    """A `torch.nn.Module` on the device `D`.

    Passing `device` is optional: it is what `self.device` gives until the module has a tensor.
    Members are not moved there; give them `device=device` too.
    """

    _honours_pins = True
    __jit_unused_properties__ = ["device"]  # noqa: RUF012

    def __init__(self, device: D | str | torch.device | None = None) -> None:
        super().__init__()
        remember_device(self, device)

    @property
    def device(self) -> D:
        """Where the first unpinned tensor is, or else the device last given or moved to."""
        found: D = device_of(self)
        return found

    @device.setter
    def device(self, device: D | str | torch.device | None) -> None:
        remember_device(self, device)

    @made_by_copier
    def to_device(self, device: str | torch.device | int) -> Any:
        """A copy on `device`, also when the module is already there. The module itself is untouched."""
        return copy_module(self, device=placed(device))

    def to_dtype(self, dtype: torch.dtype) -> Any:
        """A copy whose floating-point tensors are of `dtype`. The module itself is untouched."""
        if not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
            raise DTypeError(f"to_dtype takes a floating type such as torch.float16, but got {dtype!r}")
        return copy_module(self, dtype=dtype)

    def to(self, *args: Any, **kwargs: Any) -> Any:
        """Moves or converts the module in place, with the arguments of `torch.nn.Module.to`."""
        device = args[0] if args else kwargs.get("device")
        if not isinstance(device, str | torch.device | int):
            return asking(self, super().to, *args, **kwargs)
        refuse_idle_move(self, device)
        target = placed(device)
        if target.type != "meta" and (tensor := first_tensor(self)) is not None and tensor.is_meta:
            raise no_data_error(target)
        asking(self, super().to, *args, **kwargs)
        remember_move(self, target)
        return self

    def cuda(self, device: str | torch.device | int | None = None) -> Any:
        """Moves the module in place to a GPU: the current one, unless `device` names another."""
        return self.to(_numbered("cuda", device))

    def cpu(self) -> Any:
        """Moves the module in place to the CPU."""
        return self.to("cpu")

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        # Every in-place move, of this module or of any owner, comes through here.
        apply_to_members(self, fn, recurse, super()._apply)
        return self

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

        if MYPY:
            # mypy falls back on `__getattr__` only if it is a function, so this exposes misspelt names.
            __getattr__ = _NOT_A_FUNCTION
        else:
            # Without the plugin, registered buffers would otherwise be `Tensor | Module`.
            def __getattr__(self, name: str) -> Any: ...

            # A move keeps the class, unless that would claim one device variable where there is now another.
            @overload
            def to(self, device: D, *args: Any, **kwargs: Any) -> Self: ...
            @overload
            def to(self, device: Device, *args: Any, **kwargs: Any) -> Any: ...
            @overload
            def to(self, *args: Any, **kwargs: Any) -> Self: ...
            def to(self, *args: Any, **kwargs: Any) -> Any: ...
            @overload
            def to_device(self, device: D) -> Self: ...
            @overload
            def to_device(self, device: Device) -> Any: ...
            @overload
            def to_device(self, device: str | torch.device | int) -> Self: ...
            def to_device(self, device: Any) -> Any: ...
            def to_dtype(self, dtype: torch.dtype) -> Self: ...
            def cuda(self, device: str | torch.device | int | None = None) -> Self: ...
            def cpu(self) -> Self: ...

    else:

        def __init_subclass__(cls, **options):
            super().__init_subclass__(**options)
            cls._call_plan = plan_calls(cls, Module)

        def __call__(self, /, *args, **kwargs):
            # One function, since every further call would add a tenth to the time of a small layer.
            if is_dynamo_compiling() or compiler_callback() is not None:
                return super().__call__(*args, **kwargs)
            # torch.fx and torch.export trace by replacing torch's `__call__`.
            if _TorchModule.__call__ is not UNTRACED_CALL:
                return call_while_tracing(self, super().__call__, args, kwargs)
            cls, state = type(self), self.__dict__
            plan = cls._call_plan
            quick_check, lean_forward = plan.quick_check, plan.lean_forward
            if cls.forward is not plan.forward or "forward" in state:
                quick_check = lean_forward = None
            try:
                if "_forward_pre_hooks" not in state:
                    return super().__call__(*args, **kwargs)
                if (
                    are_calls_watched()
                    or plan.has_own_wrapper
                    or state["_forward_pre_hooks"]
                    or state["_forward_hooks"]
                    or state["_backward_hooks"]
                    or state["_backward_pre_hooks"]
                    or "_compiled_call_impl" in state
                ):
                    if state["_forward_pre_hooks"] or has_global_pre_hooks():
                        quick_check = None  # A pre-hook may put right the input or the weights.
                    output = super().__call__(*args, **kwargs)
                elif kwargs or len(args) != 1:
                    output = self.forward(*args, **kwargs)
                elif lean_forward is None:
                    output = self.forward(args[0])
                else:
                    return lean_forward(self, args[0])
            except Exception:
                explain_current_error()
                raise
            # After the call, so that wherever torch objects too, its error is the cause.
            if quick_check is not None and quick_check(state, (*args, *kwargs.values()) if kwargs else args):
                refuse_wrong_input(self, args, kwargs)
            return output

        def xpu(self, device=None):
            return self.to(_numbered("xpu", device))

        def mtia(self, device=None):
            return self.to(_numbered("mtia", device))

        def to_empty(self, *, device, recurse=True):
            if device is not None:
                require_present(device)
            return asking(self, super().to_empty, device=device, recurse=recurse)


if not TYPE_CHECKING:
    Module._call_plan = plan_calls(Module, Module)
    never_compile_alone(Module.__call__.__code__)


def _numbered(kind: str, device: str | torch.device | int | None) -> str | torch.device:
    if device is None:
        return kind
    return f"{kind}:{device}" if isinstance(device, int) else device
