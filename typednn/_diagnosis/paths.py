"""Finds a layer's path in the model that is running."""

import inspect
from collections.abc import Iterable, Iterator
from types import FrameType

import torch


def label(layer: torch.nn.Module, unwound: Iterable[FrameType] = ()) -> str:
    """As `blocks.3.norm1 (LayerNorm)`, or the class alone for a layer that was called directly.

    `unwound` are the frames that an error has already left, innermost first.
    """
    path: list[str] = []
    top = layer
    for frame in (*unwound, *_running_frames()):
        owner = module_of(frame)
        if owner is None or owner is top:
            continue
        # Going owner by owner gives a shared layer the name under which it was called.
        if name := _name_in(owner, top):
            path, top = [name, *path], owner
        elif name := _name_in(owner, layer):
            path, top = [name], owner
    return f"{'.'.join(path)} ({type(layer).__name__})" if path else type(layer).__name__


def module_of(frame: FrameType) -> torch.nn.Module | None:
    """The module whose method the frame runs."""
    owner = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
    return owner if isinstance(owner, torch.nn.Module) and "_modules" in vars(owner) else None


def _running_frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def _name_in(owner: torch.nn.Module, member: torch.nn.Module) -> str | None:
    return next((name for name, module in owner.named_modules() if module is member), None)
