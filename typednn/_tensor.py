"""`Tensor` and its shorthands, as each kind of checker and the run time see them."""

from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import torch
from typing_extensions import TypeAliasType, TypeVar, TypeVarTuple, Unpack

from typednn._devices import Device
from typednn._dtypes import BF16, F16, F32, F64, I32, I64, U8, Boolean, Floating

__all__ = [
    "BFloat16",
    "Bool",
    "Byte",
    "Double",
    "Float",
    "Float32",
    "Half",
    "Int",
    "Long",
    "Parameter",
    "Tensor",
]

MYPY = False

D = TypeVar("D", bound=Device, covariant=True, default=Any)
E = TypeVar("E", covariant=True, default=Any)
S = TypeVar("S", covariant=True, default=tuple[Any, ...])

if TYPE_CHECKING:
    On = TypeVar("On", bound=Device, default=Any)
    # The default lets a bare `Float` pass `--strict`. It is the plugin that makes `Float[D]` a scalar.
    Sizes = TypeVarTuple("Sizes", default=Unpack[tuple[Any, ...]])

    if MYPY:
        from typednn._static import AnnotatedTensor, ArrayLike

        class Tensor(AnnotatedTensor, ArrayLike, Protocol[D, E, S]):  # type: ignore[misc]
            """A `torch.Tensor` on the device `D`, with elements `E` and shape `S`."""

            # torch declares this as Any and no other class has it, so exactly the plain tensors fit.
            @property
            def _grad_fn(self) -> tuple[D, E, S]: ...

        class Parameter(Tensor[D, E, S], torch.nn.Parameter, Protocol[D, E, S]):  # type: ignore[misc]
            """A typed `torch.nn.Parameter`."""

    else:
        Tensor = TypeAliasType("Tensor", torch.Tensor, type_params=(D, E, S))
        Parameter = TypeAliasType("Parameter", torch.nn.Parameter, type_params=(D, E, S))

    Float: TypeAlias = Tensor[On, Floating, tuple[*Sizes]]
    Float32: TypeAlias = Tensor[On, F32, tuple[*Sizes]]
    Double: TypeAlias = Tensor[On, F64, tuple[*Sizes]]
    Half: TypeAlias = Tensor[On, F16, tuple[*Sizes]]
    BFloat16: TypeAlias = Tensor[On, BF16, tuple[*Sizes]]
    Long: TypeAlias = Tensor[On, I64, tuple[*Sizes]]
    Int: TypeAlias = Tensor[On, I32, tuple[*Sizes]]
    Byte: TypeAlias = Tensor[On, U8, tuple[*Sizes]]
    Bool: TypeAlias = Tensor[On, Boolean, tuple[*Sizes]]

else:
    from typednn._hints import (
        BFloat16,
        Bool,
        Byte,
        Double,
        Float,
        Float32,
        Half,
        Int,
        Long,
        Parameter,
        Tensor,
    )
