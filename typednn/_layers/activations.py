"""Activations and dropout. All but `PReLU` have no weights, and pass their input's device on."""

from typing import TYPE_CHECKING, Any, Generic, overload

import torch

from typednn._layers.arguments import require_sizes, target_device
from typednn._layers.variables import Axis, C, D, E, To, Untyped
from typednn._layers.weighted_twin import WeightedTwin
from typednn._module import Module
from typednn._types.sizes import Dim
from typednn._types.tensor import Parameter


class ReLU(torch.nn.ReLU, Module[Any]):
    """`max(input, 0)`, as `torch.nn.ReLU`.

    Shapes: any shape to the same.

    >>> ReLU()(torch.tensor([-1.0, 2.0]))
    tensor([0., 2.])
    """


class GELU(torch.nn.GELU, Module[Any]):
    """The input times the standard normal distribution function of it, as `torch.nn.GELU`.

    Shapes: any shape to the same.

    >>> GELU()(torch.tensor([0.0, 1.0]))
    tensor([0.0000, 0.8413])
    """


class SiLU(torch.nn.SiLU, Module[Any]):
    """`input * sigmoid(input)`, as `torch.nn.SiLU`.

    Shapes: any shape to the same.

    >>> SiLU()(torch.tensor([0.0, 1.0]))
    tensor([0.0000, 0.7311])
    """


class LeakyReLU(torch.nn.LeakyReLU, Module[Any]):
    """Multiplies negative elements by `negative_slope`, as `torch.nn.LeakyReLU`.

    Shapes: any shape to the same.

    >>> LeakyReLU(0.5)(torch.tensor([-2.0, 2.0]))
    tensor([-1.,  2.])
    """


class ELU(torch.nn.ELU, Module[Any]):
    """Negative elements become `alpha * (exp(input) - 1)`, as `torch.nn.ELU`.

    Shapes: any shape to the same.

    >>> ELU()(torch.tensor([-1.0, 2.0]))
    tensor([-0.6321,  2.0000])
    """


class Softplus(torch.nn.Softplus, Module[Any]):
    """`log(1 + exp(beta * input)) / beta`, as `torch.nn.Softplus`.

    Shapes: any shape to the same.

    >>> Softplus()(torch.zeros(1))
    tensor([0.6931])
    """


class Mish(torch.nn.Mish, Module[Any]):
    """`input * tanh(softplus(input))`, as `torch.nn.Mish`.

    Shapes: any shape to the same.

    >>> Mish()(torch.ones(1))
    tensor([0.8651])
    """


class GLU(torch.nn.GLU, Module[Any], Generic[Axis]):
    """One half of an axis times the sigmoid of the other, as `torch.nn.GLU`.

    Shapes: any shape to the same with the axis `dim` halved.

    >>> GLU()(torch.zeros(4, 6)).shape
    torch.Size([4, 3])
    """


class PReLU(WeightedTwin, torch.nn.PReLU, Module[D], Generic[D, C, E]):
    """Multiplies negative elements by a learnt slope, one in all or one per channel, as `torch.nn.PReLU`.

    Shapes: any shape to the same; with several slopes, `(batch, C, ...)` to the same.

    >>> PReLU(init=0.5)(torch.tensor([-2.0, 2.0])).tolist()
    [-1.0, 2.0]
    """

    if TYPE_CHECKING:
        num_parameters: Dim[C]
        weight: Parameter[D, E, tuple[C]]

        @overload
        def to_device(self, device: To) -> "PReLU[To, C, E]": ...
        @overload
        def to_device(self, device: Untyped) -> "PReLU[Any, C, E]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: D | str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        require_sizes(self, num_parameters=num_parameters)
        target = target_device(device)
        super().__init__(num_parameters, init, target, dtype)
        self.device = target


class Sigmoid(torch.nn.Sigmoid, Module[Any]):
    """`1 / (1 + exp(-input))`, as `torch.nn.Sigmoid`.

    Shapes: any shape to the same.

    >>> Sigmoid()(torch.zeros(1))
    tensor([0.5000])
    """

    if TYPE_CHECKING:

        def __init__(self) -> None: ...


class Tanh(torch.nn.Tanh, Module[Any]):
    """The hyperbolic tangent of each element, as `torch.nn.Tanh`.

    Shapes: any shape to the same.

    >>> Tanh()(torch.tensor([0.0, 1.0]))
    tensor([0.0000, 0.7616])
    """

    if TYPE_CHECKING:

        def __init__(self) -> None: ...


class Softmax(torch.nn.Softmax, Module[Any], Generic[Axis]):
    """Turns scores along the axis `dim` into probabilities, as `torch.nn.Softmax`.

    Shapes: any shape to the same.

    >>> Softmax(dim=-1)(torch.zeros(2))
    tensor([0.5000, 0.5000])
    """


class LogSoftmax(torch.nn.LogSoftmax, Module[Any], Generic[Axis]):
    """Turns scores along the axis `dim` into log-probabilities, as `torch.nn.LogSoftmax`.

    Shapes: any shape to the same.

    >>> LogSoftmax(dim=-1)(torch.zeros(2)).exp()
    tensor([0.5000, 0.5000])
    """


class Dropout(torch.nn.Dropout, Module[Any]):
    """In training, zeroes each element with probability `p` and scales up the rest, as `torch.nn.Dropout`.

    Shapes: any shape to the same.

    >>> Dropout(0.5).eval()(torch.ones(3))
    tensor([1., 1., 1.])
    """


class Identity(torch.nn.Identity, Module[Any]):
    """Returns its input and ignores its constructor's arguments, as `torch.nn.Identity`.

    Shapes: any shape to the same.

    >>> Identity()(torch.ones(2))
    tensor([1., 1.])
    """
