"""Compares the type that one party declares for a batch with the data that the other has."""

from dataclasses import replace
from typing import Any

import torch

from typednn import ShapeError
from typednn._types.hint_parts import TensorParts, values_of
from typednn._types.hints import parts_of
from typednn._types.matching import matcher_of, misfit
from typednn._types.on_device import without_alias
from typednn.split._errors import PeerError
from typednn.split._values import shown


def require_declared(what: str, hint: object, outline: torch.Tensor | None) -> None:
    if hint is None or hint is torch.Tensor:
        return
    parts = parts_of(without_alias(hint))
    if not isinstance(parts, TensorParts):
        raise TypeError(f"{what} need a tensor type such as Float[Remote, Any, Literal[784]], got {hint!r}")
    if outline is None:
        raise PeerError(f"{what} do not exist: the owner gave none")
    if parts.shape and values_of(parts.shape[0]) is not None:
        raise ShapeError(f"{what} come in batches of any size; write Any for the first axis")
    if error := misfit(matcher_of(replace(parts, device=Any)), outline, "that"):
        raise (error.kind or TypeError)(f"{what} are {shown(outline.dtype, outline.shape)} on the peer: {error}")
