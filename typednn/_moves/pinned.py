"""`Pinned`: a member that stays on its device when its owner moves."""

from functools import cache, partial
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Generic

import torch
from torch.nn.modules.module import (
    register_module_buffer_registration_hook,
    register_module_parameter_registration_hook,
)
from typing_extensions import TypeVar

from typednn._moves.in_place import apply_to_stock_module, move_stock_module
from typednn._moves.placement import PINNED, PINNED_NAMES

T = TypeVar("T", covariant=True, default=Any)

_MOVES = ("to", "to_empty", "cpu", "cuda", "xpu", "mtia")

if TYPE_CHECKING:

    class Pinned(Any, Generic[T]):  # type: ignore[misc]
        """A module or tensor that stays on its device when its owner is moved or copied."""

        def __init__(self, member: T) -> None: ...

else:

    class _Marking(type):
        def __call__(cls, member):
            return _pin(member)

        def __instancecheck__(cls, value):
            # Lets run-time checkers accept a member for the annotation `Pinned[T]`.
            return isinstance(value, torch.nn.Module | torch.Tensor)

    class Pinned(metaclass=_Marking):
        """Marks a module or tensor to stay on its device when its owner is moved or copied.

        Returns the member itself, so its attributes, calls and `state_dict` keys are unchanged.
        """

        __class_getitem__ = classmethod(GenericAlias)


def _pin(member: object) -> object:
    if isinstance(member, torch.nn.Module):
        _honour_pins(member)
        if not hasattr(type(member), "_honours_pins"):
            vars(member).update({name: partial(move_stock_module, member, name) for name in _MOVES})
    elif isinstance(member, torch.Tensor):
        _watch_registrations()
        if type(member) is torch.nn.Parameter:
            # Parameter.__deepcopy__ drops attributes. Without it deepcopy keeps them, as pickle does.
            vars(member)["__deepcopy__"] = None
    else:
        raise TypeError(
            f"Pinned takes a module or a tensor, but got {type(member).__name__}; pin each member by itself"
        )
    vars(member)[PINNED] = True
    return member


def _honour_pins(module: torch.nn.Module) -> None:
    if not hasattr(type(module), "_honours_pins"):
        vars(module)["_apply"] = partial(apply_to_stock_module, module)


@cache
def _watch_registrations() -> None:
    """A tensor does not know its owner, which may be a stock module, so listen for it to be given one."""
    register_module_parameter_registration_hook(_pin_name)
    register_module_buffer_registration_hook(_pin_name)


def _pin_name(owner: torch.nn.Module, name: str, tensor: torch.Tensor | None) -> None:
    # Pinning the name as well keeps the pin when the tensor is replaced, as by `self.total = self.total + x`.
    if not torch.compiler.is_compiling() and hasattr(tensor, PINNED):
        vars(owner)[PINNED_NAMES] = tuple(sorted({*vars(owner).get(PINNED_NAMES, ()), name}))
        _honour_pins(owner)
