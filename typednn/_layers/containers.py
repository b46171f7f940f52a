"""Lists and dicts of layers, for a `forward` of your own to call."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, overload

import torch
from typing_extensions import TypeVar

from typednn._layers.sequential import Part, as_layer
from typednn._layers.variables import D, To, Untyped
from typednn._module import Module

T = TypeVar("T", bound=torch.nn.Module, covariant=True, default=Any)

# As in torch, None holds a place.
Item: TypeAlias = Part | None
NamedItems: TypeAlias = Mapping[str, Any] | Iterable[tuple[str, Item]] | torch.nn.ModuleDict


def _stored(owner: object, key: object, item: Item) -> Any:
    return None if item is None else as_layer(owner, f"layer {key}", item)


class ModuleList(torch.nn.ModuleList, Module[D], Generic[D, T]):
    """A list of layers that move and save with their owner, as `torch.nn.ModuleList`.

    `T` is what all the layers share. A tuple among them becomes a `Sequential`.

    Shapes: those of each layer; the list itself is not called.

    >>> from typednn import Linear
    >>> layers = ModuleList(Linear(4, width) for width in (2, 3))
    >>> [layer(torch.zeros(4)).shape for layer in layers]
    [torch.Size([2]), torch.Size([3])]
    """

    if TYPE_CHECKING:

        def __init__(self, modules: Iterable[Item] | None = None) -> None: ...
        def __iter__(self) -> Iterator[T]: ...
        @overload
        def __getitem__(self, idx: slice) -> "ModuleList[D, T]": ...
        @overload
        def __getitem__(self, idx: int) -> T: ...
        def __getitem__(self, idx: int | slice) -> Any: ...
        def __iadd__(self, modules: Iterable[Item]) -> Self: ...
        def append(self, module: Item) -> Self: ...
        def extend(self, modules: Iterable[Item]) -> Self: ...
        @overload
        def pop(self, key: slice) -> "ModuleList[D, T]": ...
        @overload
        def pop(self, key: int) -> T: ...
        def pop(self, key: int | slice) -> Any: ...
        @overload
        def to_device(self, device: To) -> "ModuleList[To, Any]": ...
        @overload
        def to_device(self, device: Untyped) -> "ModuleList[Any, Any]": ...
        def to_device(self, device: Any) -> Any: ...

    def add_module(self, name: str, module: Item) -> None:
        super().add_module(name, _stored(self, name, module))

    def insert(self, index: int, module: Item) -> None:
        super().insert(index, _stored(self, index, module))

    def __setitem__(self, idx: int, module: Item) -> None:
        super().__setitem__(idx, _stored(self, idx, module))

    def __add__(self, other: Iterable[Item]) -> "ModuleList[D, Any]":
        return ModuleList([*self, *other])


class ModuleDict(torch.nn.ModuleDict, Module[D], Generic[D, T]):
    """Named layers that move and save with their owner, as `torch.nn.ModuleDict`.

    `T` is what all the layers share. A tuple among them becomes a `Sequential`.

    Shapes: those of each layer; the dict itself is not called.

    >>> from typednn import Linear
    >>> heads = ModuleDict({"colour": Linear(4, 3), "size": Linear(4, 1)})
    >>> heads["colour"](torch.zeros(4)).shape
    torch.Size([3])
    """

    if TYPE_CHECKING:

        def __init__(self, modules: NamedItems | None = None) -> None: ...
        def __getitem__(self, key: str) -> T: ...
        def __getattr__(self, name: str) -> T: ...
        def __setitem__(self, key: str, module: Item) -> None: ...
        def update(self, modules: NamedItems) -> None: ...
        def pop(self, key: str) -> T: ...
        def items(self) -> ItemsView[str, T]: ...
        def values(self) -> ValuesView[T]: ...
        @overload
        def to_device(self, device: To) -> "ModuleDict[To, Any]": ...
        @overload
        def to_device(self, device: Untyped) -> "ModuleDict[Any, Any]": ...
        def to_device(self, device: Any) -> Any: ...

    def add_module(self, name: str, module: Item) -> None:
        super().add_module(name, _stored(self, name, module))
