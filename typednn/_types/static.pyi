"""Types that only mypy and the plugin use.

The protocols work as `Tensor` does: the plain type fits, and leaves the parameter unknown.
"""

from collections.abc import Callable
from typing import Any, Generic, Protocol

import torch
from torch.utils.hooks import RemovableHandle
from typing_extensions import TypeVar

from typednn._devices import Device

D = TypeVar("D", bound=Device, covariant=True, default=Any)
A = TypeVar("A", covariant=True, default=Any)
B = TypeVar("B", covariant=True, default=Any)

# mypy lets one protocol fit another (`Sized`, `SupportsIndex`) only through members that it lists. The
# next classes list them. They come last among the bases, so the types are still those of the plain class.
class Ordered(Protocol):
    __add__: Any
    __mul__: Any
    __lt__: Any
    __gt__: Any
    __le__: Any
    __ge__: Any
    __hash__: Any

class Numeric(Ordered, Protocol):
    __index__: Any
    __int__: Any
    __float__: Any
    __bool__: Any
    __abs__: Any
    __neg__: Any
    __radd__: Any
    __sub__: Any
    __rsub__: Any
    __rmul__: Any
    __truediv__: Any
    __floordiv__: Any
    __mod__: Any

class Integral(Numeric, Protocol):
    __round__: Any
    __trunc__: Any
    __ceil__: Any
    __floor__: Any
    __divmod__: Any
    __rdivmod__: Any
    __pow__: Any

class ArrayLike(Numeric, Protocol):
    __len__: Any
    __iter__: Any
    __reversed__: Any
    __contains__: Any
    __getitem__: Any
    __setitem__: Any
    __complex__: Any
    __array__: Any
    __dlpack__: Any
    shape: Any
    dtype: Any
    device: Any
    ndim: Any
    to: Any
    item: Any
    tolist: Any

class AnnotatedTensor(torch.Tensor):
    """Annotations for the methods that torch leaves without, which `--strict` would refuse to call."""

    def backward(
        self,
        gradient: torch.Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None: ...
    def split(self, split_size: Any, dim: int = 0) -> Any: ...
    def unflatten(self, dim: Any, sizes: Any) -> torch.Tensor: ...
    def norm(self, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None) -> torch.Tensor: ...
    def unique(
        self, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
    ) -> Any: ...
    def unique_consecutive(
        self, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
    ) -> Any: ...
    def register_hook(self, hook: Callable[[Any], torch.Tensor | None]) -> RemovableHandle: ...
    def share_memory_(self) -> torch.Tensor: ...

class Size(torch.Size):
    """A `torch.Size` whose items are known."""

    # With an `__eq__` of their own, this class and those below can be compared whatever they hold.
    def __eq__(self, other: object) -> bool: ...
    def __hash__(self) -> int: ...

class DeviceOf(torch.device, Protocol[D]):  # type: ignore[misc]
    """A `torch.device` known to be `D`."""

    type: str

    def __eq__(self, other: object) -> bool: ...
    def __enter__(self) -> Any: ...
    def __exit__(self, *details: object) -> None: ...
    def __hash__(self) -> int: ...
    def __reduce__(self) -> tuple[D, ...]: ...

class DeviceName(str, Ordered, Protocol[D]):  # type: ignore[misc]
    """A string known to name `D`."""

    def __eq__(self, other: object) -> bool: ...
    def casefold(self) -> str: ...
    def __reduce__(self) -> str | tuple[D, ...]: ...

class DTypeOf(torch.dtype, Protocol[A]):  # type: ignore[misc]
    """A `torch.dtype` known to be the element type `A`."""

    def __eq__(self, other: object) -> bool: ...
    def __hash__(self) -> int: ...
    def to_real(self) -> torch.dtype: ...
    def __reduce__(self) -> str | tuple[A, ...]: ...

# Size arithmetic in normal form. Unlike the public classes of these names, they do not fit everything.
class Add(Generic[A, B]): ...
class Sub(Generic[A, B]): ...
class Mul(Generic[A, B]): ...
class Div(Generic[A, B]): ...

# What is known only at run time fits everything, as Any does, but the plugin can tell it again.
class RunTimeSize(Any, Generic[A]): ...  # type: ignore[misc]
class RunTimeDevice(Device, Any): ...  # type: ignore[misc]
