"""Turns an error from a layer into one that names the layer, what it wants and what it got."""

import dis
import inspect
import re
import sys
from contextlib import suppress
from types import FrameType, TracebackType
from typing import Any

import torch

from typednn._diagnosis.inputs import Arguments, WrongInput, describe, find_mismatch, unwanted
from typednn._diagnosis.known_layers import is_layer_code
from typednn._diagnosis.paths import label, module_of
from typednn._errors import DeviceError, DTypeError, ShapeError, TypedNNError

# Set on an error by the innermost layer, so that its owners pass it on as it is.
_LOCATED = "_typednn_located"

# What torch raises for wrong input. Subclasses, such as OutOfMemoryError, mean something else.
_INPUT_ERRORS = (RuntimeError, NotImplementedError, ValueError, TypeError, IndexError, AttributeError, AssertionError)

_OTHER_CAUSES = re.compile(r"out of memory|allocate|CUDA error|in-?place|Could not run|vmap", re.IGNORECASE)
_SUBJECTS: dict[type[TypedNNError], re.Pattern[str]] = {
    DeviceError: re.compile(r"(same|expected|on|different) device|and weight type \(torch\.(cuda|mps)", re.I),
    DTypeError: re.compile(r"dtype|scalar type|not implemented for '|can't be cast|Input type|(bool|floating)", re.I),
    ShapeError: re.compile(r"shape|\bsizes?\b|dimension|\bdims?\b|\b\dD\b|channel|broadcast|elements|length", re.I),
}


def explain_current_error() -> None:
    """Raises a better error than the one being handled, or else leaves that one to go on, perhaps with a path."""
    error = sys.exception()
    if not isinstance(error, Exception) or _LOCATED in vars(error):
        return
    explained = None
    if type(error) in _INPUT_ERRORS or isinstance(error, TypedNNError):
        # Odd input can trip the diagnosis too, and that must not hide the error itself.
        with suppress(Exception):
            explained = _explain(error)
    if explained is not None:
        try:
            raise explained from error
        finally:
            # Its traceback holds this frame, and a cycle would keep the activations alive.
            del explained


def refuse_wrong_input(layer: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Raises if the layer should not have taken input that torch let through."""
    if mismatch := find_mismatch(layer, _by_name(layer, args, kwargs), failed=False):
        raise _as_error(label(layer), mismatch)


def _explain(error: Exception) -> TypedNNError | None:
    steps = _steps(error)
    frames = [step.tb_frame for step in reversed(steps)]
    depth = next((index for index, frame in enumerate(frames) if _is_forward(frame) or _is_call(frame)), None)
    # An error that left a call without leaving its `forward` comes from a hook.
    if depth is None or not _is_forward(frames[depth]) or _raised_by_user(steps[-1]):
        return None
    layer = module_of(frames[depth])
    if layer is None or _OTHER_CAUSES.search(str(error)):
        return None
    where = label(layer, frames[depth:])
    is_known = _is_known(frames[depth])
    if isinstance(error, TypedNNError) and is_known:
        text, named = re.subn(r"^\w+(?= wants )", "", str(error))
        error.args = (f"{where}{'' if named else ':'} {text.lstrip()}",)
        vars(error)[_LOCATED] = True
        return None

    arguments = _arguments(layer, frames[depth:])
    mismatch = _diagnose(layer, arguments, error) if is_known else None
    # A stock layer's error is replaced only by a subclass, so that the same `except` clauses catch it.
    if mismatch and (hasattr(type(layer), "_call_plan") or type(error) is RuntimeError):
        return _as_error(where, mismatch)
    if mismatch:
        error.add_note(str(_as_error(where, mismatch)))
    elif kind_of(error):
        given = [f"{name}: {describe(value)}" for name, value in arguments.items() if torch.is_tensor(value)]
        error.add_note(f"in {where}" + (f", called with {', '.join(given)}" if given else ""))
    vars(error)[_LOCATED] = True
    return None


def _diagnose(layer: torch.nn.Module, arguments: Arguments, error: Exception) -> WrongInput | None:
    if any(name != "parametrizations" for name in layer._modules) and "query" not in arguments:
        # What a layer made of others wants is up to its parts.
        return None
    if mismatch := find_mismatch(layer, arguments, failed=True):
        return mismatch
    input, subject = arguments.get("input"), kind_of(error)
    if subject is None or not isinstance(input, torch.Tensor):
        return None
    reason = str(error).partition("\n")[0]
    return unwanted(
        subject, f"input that fits {type(layer).__name__}({layer.extra_repr()})", f"{describe(input)}: {reason}"
    )


def _as_error(where: str, mismatch: WrongInput) -> TypedNNError:
    error = mismatch.kind(where + mismatch.account)
    vars(error)[_LOCATED] = True
    return error


def kind_of(error: Exception) -> type[TypedNNError] | None:
    """What the error is about, if that is a device, shape or element type."""
    if isinstance(error, TypedNNError):
        return type(error)
    if not isinstance(error, RuntimeError | ValueError | IndexError | AssertionError):
        return None
    return next((kind for kind, words in _SUBJECTS.items() if words.search(str(error))), None)


def _steps(error: Exception) -> list[TracebackType]:
    steps = []
    step = error.__traceback__
    while step is not None:
        steps.append(step)
        step = step.tb_next
    return steps


def _is_forward(frame: FrameType) -> bool:
    return frame.f_code.co_name in ("forward", "lean_linear", "lean_sequential") and module_of(frame) is not None


def _is_known(frame: FrameType) -> bool:
    return is_layer_code(frame.f_globals.get("__name__"))


def _is_call(frame: FrameType) -> bool:
    home = frame.f_globals.get("__name__")
    return home in ("typednn._module", "torch.nn.modules.module") and "kwargs" in frame.f_locals


def _raised_by_user(step: TracebackType) -> bool:
    """Whether the error began at a `raise` or `assert` outside torch and typednn."""
    frame = step.tb_frame
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in ("torch", "typednn") and dis.opname[frame.f_code.co_code[step.tb_lasti]] == "RAISE_VARARGS"


def _arguments(layer: torch.nn.Module, frames: list[FrameType]) -> Arguments:
    """What `forward` was called with, after any pre-hooks."""
    forward, *callers = frames
    # The caller's copy is better, since `forward` may have reassigned its parameters.
    caller = next(
        frame for frame in callers if not (_is_forward(frame) and _is_known(frame) and module_of(frame) is layer)
    )
    if _is_call(caller) and module_of(caller) is layer:
        return _by_name(layer, caller.f_locals["args"], caller.f_locals["kwargs"])
    return {name: forward.f_locals.get(name) for name in forward.f_code.co_varnames[1 : forward.f_code.co_argcount]}


def _by_name(layer: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    return inspect.signature(layer.forward).bind(*args, **kwargs).arguments
