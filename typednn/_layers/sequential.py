"""Layers run one after another, and what the other combinators share with them."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, overload

import torch

from typednn._layers.arguments import require_sizes
from typednn._layers.variables import D, N, Parts, T, To, Untyped, Value
from typednn._module import Module
from typednn._torch_private import is_scripting

Part: TypeAlias = torch.nn.Module | tuple[Any, ...]


def as_layer(owner: object, role: str, part: object) -> torch.nn.Module:
    """A combinator's part as a module: itself, or the `Sequential` that a tuple stands for."""
    if isinstance(part, torch.nn.Module):
        return part
    if isinstance(part, tuple):
        return Sequential(*(as_layer(owner, f"{role}.{index}", item) for index, item in enumerate(part)))
    if isinstance(part, type) and issubclass(part, torch.nn.Module):
        got = f"the class {part.__name__}; call it, as in {part.__name__}(...)"
    elif isinstance(part, list):
        got = "a list; pass tuple(layers)"
    elif callable(part):
        got = f"the function {getattr(part, '__name__', part)}; call it from the forward of a Module"
    else:
        got = "None" if part is None else f"a value of type {type(part).__name__}"
    raise TypeError(f"{type(owner).__name__}: {role} must be a layer or a tuple of layers, got {got}")


class Sequential(torch.nn.Sequential, Module[D], Generic[D, Parts]):
    """Feeds each layer's output to the next, as `torch.nn.Sequential`.

    A tuple among the layers becomes a nested `Sequential`. One `OrderedDict` gives the layers names.

    Shapes: what the first layer takes, to what the last one gives.

    >>> from typednn import Linear, ReLU
    >>> Sequential((Linear(3, 8), ReLU()), Linear(8, 2))(torch.zeros(5, 3)).shape
    torch.Size([5, 2])
    """

    if TYPE_CHECKING:

        def forward(self, input: Any) -> Any: ...
        def __iter__(self) -> Iterator[Any]: ...
        def __getattr__(self, name: str) -> Any: ...  # layers may be given names
        @overload
        def __getitem__(self, idx: int) -> Any: ...
        @overload
        def __getitem__(self, idx: slice) -> "Sequential[D, Any]": ...
        def __getitem__(self, idx: int | slice) -> Any: ...
        @overload
        def to_device(self, device: To) -> "Sequential[To, Any]": ...
        @overload
        def to_device(self, device: Untyped) -> "Sequential[Any, Any]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(self, *layers: Part | OrderedDict[str, Any]) -> None:
        super().__init__()
        named = layers[0] if len(layers) == 1 and isinstance(layers[0], OrderedDict) else dict(enumerate(layers))
        for name, layer in named.items():
            self.add_module(str(name), as_layer(self, f"layer {name}", layer))

    def __add__(self, other: torch.nn.Sequential) -> "Sequential[D, Any]":
        return Sequential(*super().__add__(other))

    def __mul__(self, other: int) -> "Sequential[D, Any]":
        return Sequential(*super().__mul__(other))


class Numbered(Module[D], Generic[D, T]):
    """A module whose children are named "0", "1", ... and can be counted, indexed and iterated.

    TorchScript iterates only over torch's own containers. There `children()` takes its place, and skips no layer.
    """

    def __init__(self, *layers: Part) -> None:
        super().__init__()
        for index, layer in enumerate(layers):
            self.add_module(str(index), as_layer(self, f"layer {index}", layer))

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[T]:
        # Not `children()`, which skips a layer that is used twice.
        layers: Iterator[Any] = iter(self._modules.values())
        return layers

    def _layer_at(self, index: int) -> T:
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for a {type(self).__name__} of {len(self)} layers")
        return list(self)[index]


class Repeated(Numbered[D, T], Generic[D, T, N]):
    """`n` layers in sequence, each from its own call of `make_layer`, so that they start different.

    Shapes: those of the layer, whose output must fit its input. With `n=0` the input is returned.

    >>> from typednn import Linear, ReLU
    >>> tower = Repeated(lambda: (Linear(4, 4), ReLU()), 3)
    >>> len(tower), tower(torch.zeros(5, 4)).shape
    (3, torch.Size([5, 4]))
    """

    if TYPE_CHECKING:

        @overload
        def to_device(self, device: To) -> "Repeated[To, Any, N]": ...
        @overload
        def to_device(self, device: Untyped) -> "Repeated[Any, Any, N]": ...
        def to_device(self, device: Any) -> Any: ...

    def __init__(self, make_layer: Callable[[], Part], n: int) -> None:
        if isinstance(make_layer, torch.nn.Module) or not callable(make_layer):
            raise TypeError(
                f"{type(self).__name__}: make_layer must be a function that builds a layer, "
                f"got a {type(make_layer).__name__}; pass `lambda: ...`"
            )
        require_sizes(self, n=n)
        super().__init__(*(as_layer(self, "the result of make_layer", make_layer()) for _ in range(n)))

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> "Repeated[D, T, Any]": ...
    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self._layer_at(index)
        layers: list[Any] = list(self)[index]
        return Repeated(iter(layers).__next__, len(layers))

    def forward(self: "Repeated[D, Any, N]", input: Value) -> Value:
        if is_scripting():
            for child in self.children():
                input = child(input)
        else:
            for layer in self:
                input = layer(input)
        return input
