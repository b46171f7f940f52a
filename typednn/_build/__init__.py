"""`build`: a fresh model from its type alone."""

from typing import Any, TypeVar

import torch
from typing_extensions import TypeForm

from typednn._moves.placement import placed

T = TypeVar("T")


def build(model_type: TypeForm[T], device: str | torch.device | int) -> Any:
    """A freshly initialised model of this type, made directly on `device`.

    The device written in the type is ignored, and a tuple of layers gives their `Sequential`. Your own
    class is given `device`, and each argument annotated `Dim[W]` is given its type argument for `W`.

    >>> from typing import Literal as L
    >>> from typednn import Cpu, Linear, ReLU
    >>> build(tuple[Linear[Cpu, L[3], L[8]], ReLU], Cpu())(torch.zeros(5, 3)).shape
    torch.Size([5, 8])
    """
    from typednn._build.layers import layer_of

    target = placed(device)
    # The move reaches what no constructor placed, such as layers without weights.
    return layer_of(model_type, target).to(target)
