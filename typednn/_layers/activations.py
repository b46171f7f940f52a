"""Activations and dropout. They have no weights, and pass their input's device on."""

from typing import TYPE_CHECKING, Any, Generic

import torch

from typednn._layers.variables import Axis
from typednn._module import Module


class ReLU(torch.nn.ReLU, Module[Any]):
    """`max(input, 0)`, as `torch.nn.ReLU`.

    Shapes: any shape to the same.

    >>> ReLU()(torch.tensor([-1.0, 2.0]))
    tensor([0., 2.])
    """

    if TYPE_CHECKING:

        def __init__(self, inplace: bool = False) -> None: ...
        def forward(self, input: torch.Tensor) -> torch.Tensor: ...


class GELU(torch.nn.GELU, Module[Any]):
    """The input times the standard normal distribution function of it, as `torch.nn.GELU`.

    Shapes: any shape to the same.

    >>> GELU()(torch.tensor([0.0, 1.0]))
    tensor([0.0000, 0.8413])
    """

    if TYPE_CHECKING:

        def __init__(self, approximate: str = "none") -> None: ...
        def forward(self, input: torch.Tensor) -> torch.Tensor: ...


class LogSoftmax(torch.nn.LogSoftmax, Module[Any], Generic[Axis]):
    """Turns scores along the axis `dim` into log-probabilities, as `torch.nn.LogSoftmax`.

    Shapes: any shape to the same.

    >>> LogSoftmax(dim=-1)(torch.zeros(2)).exp()
    tensor([0.5000, 0.5000])
    """

    if TYPE_CHECKING:

        def __init__(self, dim: int | None = None) -> None: ...
        def forward(self, input: torch.Tensor) -> torch.Tensor: ...


class Dropout(torch.nn.Dropout, Module[Any]):
    """In training, zeroes each element with probability `p` and scales up the rest, as `torch.nn.Dropout`.

    Shapes: any shape to the same.

    >>> Dropout(0.5).eval()(torch.ones(3))
    tensor([1., 1., 1.])
    """

    if TYPE_CHECKING:

        def __init__(self, p: float = 0.5, inplace: bool = False) -> None: ...
        def forward(self, input: torch.Tensor) -> torch.Tensor: ...
