"""Functions of each element as layers, for use in combinators."""

from typing import Any

import torch

from typednn._module import Module


class WithoutSettings(Module[Any]):
    def __init__(self) -> None:
        super().__init__()


class Sin(WithoutSettings):
    """The sine of each element, as `torch.sin`.

    Shapes: any shape to the same.

    >>> Sin()(torch.tensor([0.0, 1.0]))
    tensor([0.0000, 0.8415])
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.sin(input)


class Cos(WithoutSettings):
    """The cosine of each element, as `torch.cos`.

    Shapes: any shape to the same.

    >>> Cos()(torch.tensor([0.0, 1.0]))
    tensor([1.0000, 0.5403])
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.cos(input)


class Ln(WithoutSettings):
    """The natural logarithm of each element, as `torch.log`.

    Shapes: any shape to the same.

    >>> Ln()(torch.tensor([1.0, 2.0]))
    tensor([0.0000, 0.6931])
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.log(input)


class Exp(WithoutSettings):
    """The exponential of each element, as `torch.exp`.

    Shapes: any shape to the same.

    >>> Exp()(torch.tensor([0.0, 1.0]))
    tensor([1.0000, 2.7183])
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.exp(input)


class Square(WithoutSettings):
    """The square of each element, as `torch.square`.

    Shapes: any shape to the same.

    >>> Square()(torch.tensor([-2.0, 3.0]))
    tensor([4., 9.])
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.square(input)


class Sqrt(WithoutSettings):
    """The square root of each element, as `torch.sqrt`.

    Shapes: any shape to the same.

    >>> Sqrt()(torch.tensor([4.0, 9.0]))
    tensor([2., 3.])
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.sqrt(input)


class Abs(WithoutSettings):
    """The absolute value of each element, as `torch.abs`.

    Shapes: any shape to the same.

    >>> Abs()(torch.tensor([-2.0, 3.0]))
    tensor([2., 3.])
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return torch.abs(input)
