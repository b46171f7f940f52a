"""Remembers the line of the user's code at which each tensor was made.

The note hangs on the storage, where views share it and no checkpoint picks it up.
"""

import functools
import linecache
import os
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import torch

from typednn._torch_private import tree_leaves

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_OURS_OR_TORCHS = tuple(os.path.join(os.path.dirname(path), "") for path in (torch.__file__, os.path.dirname(__file__)))


class Line(NamedTuple):
    path: str
    number: int

    def __str__(self) -> str:
        source = linecache.getline(self.path, self.number).strip()
        return f"{self.path}:{self.number}" + (f": {source}" if source else "")


class Place(NamedTuple):
    """The innermost line of the user's own, and the library's line that was running below it. Either may be absent."""

    line: Line | None
    inside: Line | None


@dataclass(eq=False, slots=True)
class Origin:
    """Shared by a tensor and by all that is computed from it on the same device."""

    made: Line | None
    loaded: Line | None = None


def origin_of(tensor: torch.Tensor) -> Origin | None:
    origin: Origin | None = _notes(tensor).get("origin")
    return origin


def note_origin(result: Any, arguments: Iterable[object] = ()) -> None:
    """Gives a new tensor the origin of the first argument on its device, or else the line that is running."""
    if type(result) in _PLAIN_TYPES and "origin" not in (notes := _notes(result)):
        notes["origin"] = _inherited(arguments, result.device) or Origin(_users_line())


def note_loaded(batch: object) -> None:
    line = _users_line()
    for tensor in tree_leaves(batch):
        if type(tensor) in _PLAIN_TYPES:
            origin = origin_of(tensor)
            _notes(tensor)["origin"] = Origin(origin.made if origin else None, line)


def _inherited(arguments: Iterable[object], device: torch.device) -> Origin | None:
    for argument in arguments:
        first = argument[0] if type(argument) in (list, tuple) and argument else argument  # type: ignore[index]
        if type(first) in _PLAIN_TYPES and first.device == device and (origin := origin_of(first)):  # type: ignore
            return origin
    return None


def _notes(tensor: torch.Tensor) -> dict[str, Origin]:
    try:
        return vars(tensor.untyped_storage())
    except (RuntimeError, ValueError):  # Sparse, lazy and vmap's tensors have no storage.
        return {}


def calling_frame() -> FrameType | None:
    """The innermost frame that is neither torch's nor ours."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _owner(frame.f_code.co_filename) == "machinery":
        frame = frame.f_back
    return frame


def is_users(frame: FrameType) -> bool:
    return _owner(frame.f_code.co_filename) == "user"


def is_machinery(frame: FrameType) -> bool:
    return _owner(frame.f_code.co_filename) == "machinery"


def _users_line() -> Line | None:
    """The innermost line of the user's own code, or failing that of a library other than torch."""
    place = current_place()
    return place.line or place.inside


def current_place() -> Place:
    in_library = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        owner = _owner(frame.f_code.co_filename)
        if owner == "user":
            return Place(Line(frame.f_code.co_filename, frame.f_lineno), in_library)
        if owner == "library" and in_library is None:
            in_library = Line(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return Place(None, in_library)


@functools.cache
def _owner(path: str) -> str:
    if path.startswith((*_OURS_OR_TORCHS, "<frozen")):
        return "machinery"
    if "site-packages" in path or "dist-packages" in path or path.startswith(sysconfig.get_path("scripts") + os.sep):
        return "library"
    return "machinery" if path.startswith(sysconfig.get_path("stdlib")) else "user"
