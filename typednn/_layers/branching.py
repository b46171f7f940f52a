"""Combinators that run layers side by side."""

from typing import TYPE_CHECKING, Any, Generic, overload

import torch

from typednn._errors import DeviceError, DTypeError, ShapeError
from typednn._layers.bias import Bias1D, Bias2D
from typednn._layers.elementwise import Abs, Cos, Exp, Ln, Sin, Sqrt, Square
from typednn._layers.pooling import GlobalAvgPool, GlobalMaxPool, GlobalMinPool, MinPool2D
from typednn._layers.sequential import Numbered, Part, as_layer
from typednn._layers.variables import D, F, Parts, R, To, Untyped, Value, Values
from typednn._module import Module
from typednn._torch_private import is_jit_tracing, is_scripting, tree_map_only

# These return a new tensor and leave their input as it was, unless they are set to work in place.
_ONLY_READING = {
    torch.nn.Linear.forward,
    torch.nn.Conv1d.forward,
    torch.nn.Conv2d.forward,
    torch.nn.Embedding.forward,
    torch.nn.LayerNorm.forward,
    torch.nn.RMSNorm.forward,
    torch.nn.GroupNorm.forward,
    torch.nn.BatchNorm2d.forward,
    torch.nn.MaxPool2d.forward,
    torch.nn.ReLU.forward,
    torch.nn.GELU.forward,
    torch.nn.SiLU.forward,
    torch.nn.LeakyReLU.forward,
    torch.nn.PReLU.forward,
    torch.nn.Sigmoid.forward,
    torch.nn.Tanh.forward,
    torch.nn.Softmax.forward,
    torch.nn.LogSoftmax.forward,
    torch.nn.ConvTranspose2d.forward,
    torch.nn.AvgPool2d.forward,
    torch.nn.AdaptiveAvgPool2d.forward,
    torch.nn.Upsample.forward,
    *(layer.forward for layer in (Bias1D, Bias2D, MinPool2D, GlobalAvgPool, GlobalMaxPool, GlobalMinPool)),
    *(layer.forward for layer in (Sin, Cos, Ln, Exp, Square, Sqrt, Abs)),
}


def _run_branch(branch: Any, input: Any) -> Any:
    """Calls a branch on an input that others need too, through a copy if the branch might overwrite it."""
    first = branch
    # The class of a TorchScript module has no `forward` to read.
    while (forward := getattr(type(first), "forward", None)) is torch.nn.Sequential.forward and len(first):
        if "forward" in first.__dict__:
            break
        first = next(iter(first))
    # A skip connection protects its own input.
    is_skip = forward is Residual.forward or forward is GeneralizedResidual.forward
    only_reads = is_skip or (forward in _ONLY_READING and not first.__dict__.get("inplace"))
    # A `forward` set on the instance may do anything.
    return branch(input if only_reads and "forward" not in first.__dict__ else _copy(input))


def _copy(input: Any) -> Any:
    if isinstance(input, torch.Tensor):
        return input.clone()
    return tree_map_only(torch.Tensor, torch.clone, input)


def _add(first: Any, second: Any, layer: str, terms: str) -> Any:
    """The sum of two terms that must be alike: `+` alone would broadcast one to fit the other, or join two tuples."""
    try:
        total = first + second
    except (RuntimeError, TypeError) as error:
        _require_alike(first, second, f"{layer} wants {terms}", error)
        raise
    # torch.fx passes stand-ins, torch.jit.trace warns of any test of a size, and nested tensors have no one shape.
    if isinstance(total, torch.Tensor) and not total.is_nested and not is_jit_tracing():
        if getattr(first, "shape", None) != getattr(second, "shape", None):
            _require_alike(first, second, f"{layer} wants {terms}", None)
    elif isinstance(total, (tuple, list)):
        _require_alike(first, second, f"{layer} wants {terms}", None)
    return total


def _add_scripted(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """As much of `_add` as TorchScript can compile."""
    if first.shape != second.shape:
        raise ShapeError(f"a skip connection wants its terms to have one shape, got {first.shape} and {second.shape}")
    return first + second


def _require_alike(first: Any, second: Any, wants: str, cause: Exception | None) -> None:
    if not (isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor)):
        from typednn._diagnosis.inputs import describe

        raise DTypeError(f"{wants} to be tensors, got {describe(first)} and {describe(second)}") from cause
    if first.device != second.device:
        raise DeviceError(f"{wants} on one device, got {first.device} and {second.device}") from cause
    if not (first.is_nested or second.is_nested) and first.shape != second.shape:
        raise ShapeError(f"{wants} to have one shape, got {tuple(first.shape)} and {tuple(second.shape)}") from cause


def _require_one_each(inputs: Any, count: int) -> None:
    if not isinstance(inputs, (tuple, list)):
        raise ShapeError(f"AddInto wants a tuple of {count} inputs, one per layer, got a {type(inputs).__name__}")
    if len(inputs) != count:
        raise ShapeError(f"AddInto wants a tuple of {count} inputs, one per layer, got {len(inputs)}")


# torch.fx cannot trace a branch on what a value is, so it records these calls whole.
torch.fx.wrap("_copy")
torch.fx.wrap("_require_one_each")


class Residual(Module[D], Generic[D, F]):
    """`f(input) + input`: a skip connection around `f`.

    Shapes: `f` must keep the shape of its input, which is also that of the result.

    >>> from typednn import ReLU
    >>> Residual(ReLU())(torch.tensor([-1.0, 2.0]))
    tensor([-1.,  4.])
    """

    if TYPE_CHECKING:
        f: F

        @overload
        def to_device(self, device: To) -> "Residual[To, Any]": ...
        @overload
        def to_device(self, device: Untyped) -> "Residual[Any, Any]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(self, f: Part) -> None:
        super().__init__()
        self.add_module("f", as_layer(self, "f", f))

    def forward(self, input: Value) -> Value:
        if is_scripting():
            return _add_scripted(self.f(input.clone()), input)  # type: ignore[operator]
        return _add(_run_branch(self._modules["f"], input), input, "Residual", "the output of f and the input")


class GeneralizedResidual(Module[D], Generic[D, F, R]):
    """`f(input) + r(input)`: a skip connection that has a layer of its own, often to change the size.

    Shapes: `f` and `r` take the same input and must give the same shape, which is that of the result.

    >>> from typednn import Linear, ReLU
    >>> GeneralizedResidual((Linear(3, 8), ReLU()), Linear(3, 8))(torch.zeros(5, 3)).shape
    torch.Size([5, 8])
    """

    if TYPE_CHECKING:
        f: F
        r: R

        @overload
        def to_device(self, device: To) -> "GeneralizedResidual[To, Any, Any]": ...
        @overload
        def to_device(self, device: Untyped) -> "GeneralizedResidual[Any, Any, Any]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(self, f: Part, r: Part) -> None:
        super().__init__()
        self.add_module("f", as_layer(self, "f", f))
        self.add_module("r", as_layer(self, "r", r))

    def forward(self, input: Value) -> Value:
        if is_scripting():
            return _add_scripted(self.f(input.clone()), self.r(input.clone()))  # type: ignore[operator]
        main, skip = _run_branch(self.f, input), _run_branch(self.r, input)
        return _add(main, skip, "GeneralizedResidual", "the outputs of f and r")


class SplitInto(Numbered[D, Any], Generic[D, Parts]):
    """Gives one input to every layer, and returns the tuple of their outputs.

    Shapes: one input that fits all the layers, to a tuple with what each gives.

    >>> from typednn import Linear
    >>> scores, value = SplitInto(Linear(3, 10), Linear(3, 1))(torch.zeros(5, 3))
    >>> scores.shape, value.shape
    (torch.Size([5, 10]), torch.Size([5, 1]))
    """

    if TYPE_CHECKING:

        @overload
        def to_device(self, device: To) -> "SplitInto[To, Any]": ...
        @overload
        def to_device(self, device: Untyped) -> "SplitInto[Any, Any]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(self, *layers: Part) -> None:
        super().__init__(*layers)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> "SplitInto[D, Any]": ...
    def __getitem__(self, index: int | slice) -> Any:
        return SplitInto(*list(self)[index]) if isinstance(index, slice) else self._layer_at(index)

    def forward(self, input: Value) -> Values:
        if is_scripting():
            return [layer(input.clone()) for layer in self.children()]
        return tuple([_run_branch(layer, input) for layer in self])


class AddInto(Numbered[D, Any], Generic[D, Parts]):
    """Takes a tuple with an input for each layer, and returns the sum of their outputs.

    Shapes: a tuple with what each layer takes, to the shape that they all give.

    >>> from typednn import Linear
    >>> AddInto(Linear(3, 8), Linear(2, 8))((torch.zeros(5, 3), torch.zeros(5, 2))).shape
    torch.Size([5, 8])
    """

    if TYPE_CHECKING:

        @overload
        def to_device(self, device: To) -> "AddInto[To, Any]": ...
        @overload
        def to_device(self, device: Untyped) -> "AddInto[Any, Any]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(self, *layers: Part) -> None:
        if not layers:
            raise ShapeError(f"{type(self).__name__}: a sum needs at least one layer, got none")
        super().__init__(*layers)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> "AddInto[D, Any]": ...
    def __getitem__(self, index: int | slice) -> Any:
        return AddInto(*list(self)[index]) if isinstance(index, slice) else self._layer_at(index)

    def forward(self, input: Values) -> Value:
        if is_scripting():
            terms = [layer(input[index].clone()) for index, layer in enumerate(self.children())]
            return torch.stack(terms).sum(0)
        _require_one_each(input, len(self))
        terms = [_run_branch(layer, input[index]) for index, layer in enumerate(self)]
        total = terms[0]
        for term in terms[1:]:
            total = _add(total, term, "AddInto", "the outputs of its layers")
        return total
