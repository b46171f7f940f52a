"""The type variables and aliases that the layers share."""

from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import torch
from typing_extensions import TypeVar

from typednn._devices import Device

D = TypeVar("D", bound=Device, covariant=True, default=Any)
E = TypeVar("E", covariant=True, default=Any)
To = TypeVar("To", bound=Device)

In = TypeVar("In", covariant=True, default=Any)
Out = TypeVar("Out", covariant=True, default=Any)
W = TypeVar("W", covariant=True, default=Any)
C = TypeVar("C", covariant=True, default=Any)
Vocab = TypeVar("Vocab", covariant=True, default=Any)

Kernel = TypeVar("Kernel", covariant=True, default=Any)
Stride = TypeVar("Stride", covariant=True, default=Any)
Padding = TypeVar("Padding", covariant=True, default=Any)
Dilation = TypeVar("Dilation", covariant=True, default=Any)
Groups = TypeVar("Groups", covariant=True, default=Any)
ReturnIndices = TypeVar("ReturnIndices", covariant=True, default=Any)
CeilMode = TypeVar("CeilMode", covariant=True, default=Any)
OutputPadding = TypeVar("OutputPadding", covariant=True, default=Any)
OutputSize = TypeVar("OutputSize", covariant=True, default=Any)

Shape = TypeVar("Shape", covariant=True, default=Any)
Size = TypeVar("Size", covariant=True, default=Any)
ScaleFactor = TypeVar("ScaleFactor", covariant=True, default=Any)
Mode = TypeVar("Mode", covariant=True, default=Any)

Axis = TypeVar("Axis", covariant=True, default=Any)
Start = TypeVar("Start", covariant=True, default=Any)
End = TypeVar("End", covariant=True, default=Any)

Width = TypeVar("Width", covariant=True, default=Any)
Heads = TypeVar("Heads", covariant=True, default=Any)
Hidden = TypeVar("Hidden", covariant=True, default=Any)
Layers = TypeVar("Layers", covariant=True, default=Any)
DecoderLayers = TypeVar("DecoderLayers", covariant=True, default=Any)
Bidirectional = TypeVar("Bidirectional", covariant=True, default=Any)
BatchFirst = TypeVar("BatchFirst", covariant=True, default=Any)
ProjSize = TypeVar("ProjSize", covariant=True, default=Any)

Parts = TypeVar("Parts", covariant=True, default=Any)
F = TypeVar("F", covariant=True, default=Any)
R = TypeVar("R", covariant=True, default=Any)
T = TypeVar("T", covariant=True, default=Any)
N = TypeVar("N", covariant=True, default=Any)

# What passes between the parts of a combinator. TorchScript can do nothing with a value of type Any.
if TYPE_CHECKING:
    Value: TypeAlias = Any
    Values: TypeAlias = Any
else:
    Value, Values = torch.Tensor, list[torch.Tensor]


class _PlainString(Protocol):
    """A `str` that is not a `Device`, whose `index` is no method."""

    def index(self, sub: str, /) -> int: ...
    def isidentifier(self) -> bool: ...


# A device whose type says nothing of which one it is. With `str` here, `to_device(Cuda())` would match
# both overloads, and mypy would answer Any because the index is unknown.
Untyped: TypeAlias = _PlainString | torch.device | int
