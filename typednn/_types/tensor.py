"""`Tensor`, as each kind of checker and the run time see it."""

from typing import TYPE_CHECKING, Any, Final, Generic, Protocol, TypeAlias

import torch
from typing_extensions import TypeAliasType, TypeVar

from typednn._devices import Device

__all__ = ["Parameter", "Tensor"]

MYPY: Final = False

D = TypeVar("D", bound=Device, covariant=True, default=Any)
E = TypeVar("E", covariant=True, default=Any)
S = TypeVar("S", covariant=True, default=tuple[Any, ...])

if TYPE_CHECKING:
    if MYPY:
        from typednn._types.static import AnnotatedTensor, ArrayLike

        class Tensor(AnnotatedTensor, ArrayLike, Protocol[D, E, S]):  # type: ignore[misc]
            """A `torch.Tensor` on the device `D`, with elements `E` and shape `S`."""

            # torch declares this as Any and no other class has it, so exactly the plain tensors fit.
            @property
            def _grad_fn(self) -> tuple[D, E, S]: ...

            # mypy compares members in the order of their names, and this one tells two typed tensors apart at once.
            def __abs__(self) -> "Tensor[D, E, S]": ...

        class Parameter(Tensor[D, E, S], torch.nn.Parameter, Protocol[D, E, S]):  # type: ignore[misc]
            """A typed `torch.nn.Parameter`."""

        class Buffer(Tensor[D, E, S], torch.nn.Buffer, Protocol[D, E, S]):  # type: ignore[misc]
            """A typed `torch.nn.Buffer`."""

    else:
        # For other checkers any tensor fits. pyright reads both branches, and takes the last annotated name.
        class _Tensor(torch.Tensor, Generic[D, E, S]): ...

        class _Parameter(torch.nn.Parameter, Generic[D, E, S]): ...

        Tensor: TypeAlias = _Tensor[D, E, S] | torch.Tensor
        Parameter: TypeAlias = _Parameter[D, E, S] | torch.nn.Parameter
        # Pyrefly and ty skip the first branch, as `MYPY` is final, and take the last assignment.
        Tensor = TypeAliasType("Tensor", torch.Tensor, type_params=(D, E, S))
        Parameter = TypeAliasType("Parameter", torch.nn.Parameter, type_params=(D, E, S))


else:
    from typednn._types.hints import Parameter, Tensor
