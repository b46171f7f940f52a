"""What can be settled once per class about how its instances are called."""

from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import torch
from torch.nn import functional

from typednn._diagnosis.explain import refuse_wrong_input
from typednn._diagnosis.known_layers import is_layer_code
from typednn._diagnosis.quick_checks import QuickCheck, quick_check_for
from typednn._torch_private import is_intercepted, wraps_calls


@dataclass(frozen=True, slots=True)
class CallPlan:
    """`quick_check` and `lean_forward` hold only as long as the class's `forward` is still `forward`."""

    forward: Callable[..., Any]
    quick_check: QuickCheck | None
    # Does the work of both `forward` and `quick_check`.
    lean_forward: Callable[..., Any] | None
    has_own_wrapper: bool
    # The class's `__call__`, if `Sequential` may go past it: `forward` is torch's own, and takes one input.
    skippable_call: object


def plan_calls(cls: type[torch.nn.Module], base: type[torch.nn.Module]) -> CallPlan:
    """The plan for a subclass of `base`, whose `__call__` follows it."""
    forward = cls.forward
    # A `forward` of the user's own may take anything.
    quick_check = quick_check_for(cls) if is_layer_code(getattr(forward, "__module__", None)) else None
    reads_plainly = cls.__getattr__ is torch.nn.Module.__getattr__ and not (
        hasattr(cls, "weight") or hasattr(cls, "bias")
    )
    later_bases = cls.__mro__[cls.__mro__.index(base) + 1 :]
    next_call = next(vars(later)["__call__"] for later in later_bases if "__call__" in vars(later))
    has_own_wrapper = next_call is not torch.nn.Module.__call__ or wraps_calls(cls)
    lean_forward: Callable[..., Any] | None = None
    if forward is torch.nn.Linear.forward and reads_plainly and quick_check is not None:
        lean_forward = lean_linear
    elif forward is torch.nn.Sequential.forward:
        lean_forward = lean_sequential
    skippable = _is_torchs_with_one_input(forward) and not has_own_wrapper
    return CallPlan(forward, quick_check, lean_forward, has_own_wrapper, vars(base)["__call__"] if skippable else None)


def _is_torchs_with_one_input(forward: object) -> bool:
    return (
        isinstance(forward, FunctionType)
        and forward.__globals__.get("__name__", "").startswith("torch.nn.modules.")
        and forward.__code__.co_argcount == 2
    )


def lean_sequential(self: torch.nn.Sequential, input: Any) -> Any:
    """`Sequential.forward` for a call that has just found no global hook, profiler, tracer or compiler.

    Torch's own layers cannot start one, so until other code has run their calls need not look again.
    """
    undisturbed = True
    layer: Any
    for layer in self:
        cls = type(layer)
        if undisturbed and (plan := getattr(cls, "_call_plan", None)) is not None:
            state = layer.__dict__
            is_as_planned = cls.__call__ is plan.skippable_call and cls.forward is plan.forward
            if is_as_planned and not (state["_modules"] or is_intercepted(state)):
                if plan.lean_forward is not None:
                    input = plan.lean_forward(layer, input)
                elif plan.quick_check is None:
                    input = plan.forward(layer, input)
                else:
                    input = _quickly_checked(layer, input)
                continue
        undisturbed = False
        input = layer(input)
    return input


def lean_linear(self: torch.nn.Linear, input: torch.Tensor) -> torch.Tensor:
    """`Linear.forward` without `__getattr__`, which costs a small layer as much as its arithmetic."""
    state = self.__dict__
    weights = state["_parameters"]
    if "weight" not in weights or "bias" not in weights or "weight" in state or "bias" in state:
        return _quickly_checked(self, input)
    weight = weights["weight"]
    output = functional.linear(input, weight, weights["bias"])
    if weight.is_meta is True or getattr(input, "is_meta", False) is True:
        refuse_wrong_input(self, (input,), {})
    return output


def _quickly_checked(layer: Any, input: Any) -> torch.Tensor:
    output: torch.Tensor = layer.forward(input)
    if layer._call_plan.quick_check(layer.__dict__, (input,)):
        refuse_wrong_input(layer, (input,), {})
    return output
