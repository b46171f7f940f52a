"""What can be settled once per class about how its instances are called."""

from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from typednn._diagnosis.families import entry_for, is_layer_code
from typednn._diagnosis.screens import SCREENS, Screen

_frames: Any = torch._C._dynamo.eval_frame

# Gives None unless torch.compile is watching the frames that run.
compiler_callback: Callable[[], object] = _frames.get_eval_frame_callback


class CallPlan(NamedTuple):
    """`screen` and `lean_forward` hold only as long as the class's `forward` is still `forward`."""

    forward: object
    screen: Screen | None
    lean_forward: Callable[..., Any] | None
    has_own_wrapper: bool


def plan_calls(cls: type[torch.nn.Module], base: type[torch.nn.Module]) -> CallPlan:
    """The plan for a subclass of `base`, whose `__call__` follows it."""
    forward = cls.forward
    # A `forward` of the user's own may take anything.
    screen = entry_for(SCREENS, cls) if is_layer_code(getattr(forward, "__module__", None)) else None
    reads_plainly = cls.__getattr__ is torch.nn.Module.__getattr__ and not (
        hasattr(cls, "weight") or hasattr(cls, "bias")
    )
    later_bases = cls.__mro__[cls.__mro__.index(base) + 1 :]
    next_call = next(vars(later)["__call__"] for later in later_bases if "__call__" in vars(later))
    return CallPlan(
        forward,
        screen,
        lean_linear if forward is torch.nn.Linear.forward and reads_plainly else None,
        next_call is not torch.nn.Module.__call__ or cls._call_impl is not torch.nn.Module._call_impl,
    )


def lean_linear(self: torch.nn.Linear, input: torch.Tensor) -> torch.Tensor:
    """`Linear.forward` without `__getattr__`, which costs a small layer as much as its arithmetic."""
    state = self.__dict__
    weights = state["_parameters"]
    if "weight" in weights and "bias" in weights and "weight" not in state and "bias" not in state:
        return functional.linear(input, weights["weight"], weights["bias"])
    return self.forward(input)


def never_compile_alone(code: CodeType) -> None:
    """Has torch.compile start at the frames that `code` calls, as it does for torch's own call wrapper.

    Compiled results are kept per code object, so all models would otherwise share one limit on recompiling.
    """
    action = _frames._FrameAction
    _frames.set_code_exec_strategy(code, _frames._FrameExecStrategy(action.SKIP, action.DEFAULT))
