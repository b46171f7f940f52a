"""What `Tensor`, its shorthands and `Dim` are at run time.

Each bare name is a class that answers `isinstance`. Subscripting it gives a generic alias, so that `typing`
can substitute its type variables, whose origin is a class of its own that answers `isinstance` for those
arguments. A runtime checker tests a generic alias against its origin, and so checks ours unaided.
"""

import functools
import operator
import typing
from collections.abc import Callable
from typing import Any, Generic, TypeVarTuple, get_origin

import torch

from typednn import _dtypes
from typednn._types.hint_parts import (
    Add,
    DimParts,
    Div,
    Mul,
    Sub,
    TensorParts,
    describe,
    flattened,
    is_variadic,
    sizes_in,
    values_of,
)
from typednn._types.matching import Matcher, matcher_of, misfit

__all__ = [
    "Add",
    "BFloat16",
    "Bool",
    "Byte",
    "Dim",
    "Div",
    "Double",
    "Float",
    "Float32",
    "Half",
    "Int",
    "Long",
    "Mul",
    "Parameter",
    "Sub",
    "Tensor",
    "parts_of",
]

Arguments = TypeVarTuple("Arguments")
Parts = TensorParts | DimParts

_GenericAlias: Any = vars(typing)["_GenericAlias"]


def parts_of(hint: object) -> Parts | None:
    """What a hint says, whether bare or subscripted, or None if it is not one of ours."""
    checker = get_origin(hint) or hint
    return checker.parts if isinstance(checker, _Checker) else None


class _Checker(type):
    parts: Parts
    bare: "_Checker"
    read: Callable[..., Parts]

    def __getitem__(cls, args: Any) -> Any:
        args = args if isinstance(args, tuple) else (args,)
        return _subscripted(cls.bare, tuple(typing.ForwardRef(a) if type(a) is str else a for a in args))

    def __instancecheck__(cls, value: object) -> bool:
        return misfit(_matcher(cls), value, "") is None

    def __instancecheck_str__(cls, value: object) -> str:
        """beartype's hook for the reason in its message."""
        return str(misfit(_matcher(cls), value, "the value"))

    def __call__(cls, *args: object, **kwargs: object) -> Any:
        raise TypeError(f"{cls.bare.__name__} is only an annotation; use plain torch tensors and ints")

    def __repr__(cls) -> str:
        return cls.__name__


@functools.cache
def _matcher(checker: _Checker) -> Matcher:
    return matcher_of(checker.parts)


class _Alias(_GenericAlias, _root=True):  # type: ignore[misc, call-arg]
    def copy_with(self, args: tuple[Any, ...]) -> Any:
        return self.__origin__[args]

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self.__origin__)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self.__origin__.bare, self.__args__)

    def __repr__(self) -> str:
        return f"{self.__origin__.bare.__name__}[{', '.join(map(describe, self.__args__))}]"


class _Hint(Generic[*Arguments]):
    pass


def _checker(name: str, parts: Parts) -> _Checker:
    return _Checker(name, (_Hint,), {"__module__": "typednn", "parts": parts})


@functools.cache
def _subscripted(bare: _Checker, args: tuple[Any, ...]) -> Any:
    checker = _checker(bare.__name__, bare.read(*args))
    checker.bare = bare
    return _Alias(checker, args)


def _bare(name: str, parts: Parts, read: Callable[..., Parts]) -> Any:
    checker = _checker(name, parts)
    checker.bare, checker.read = checker, read
    return checker


def _checked_device(name: str, device: object) -> object:
    if values_of(device) is not None or is_variadic(device) or isinstance(device, str | torch.device):
        raise TypeError(f"{name}[...] starts with a device type such as Cpu or D, not {describe(device)}")
    return device


def _tensor(name: str, base: type[torch.Tensor]) -> Any:
    def read(device: object = Any, element: object = Any, shape: object = Any, *extra: object) -> Parts:
        if extra or values_of(element) is not None or values_of(shape) is not None:
            raise TypeError(f"write {name}[device, element type, tuple[sizes]] or Float[device, sizes]")
        return TensorParts(base, _checked_device(name, device), element, sizes_in(shape))

    return _bare(name, TensorParts(base), read)


def _shorthand(name: str, element: type) -> Any:
    def read(device: object = Any, *sizes: object) -> Parts:
        shape = flattened(sizes)
        if sum(map(is_variadic, shape)) > 1:
            raise TypeError(f"{name}[...] takes at most one run of sizes such as *Batch")
        return TensorParts(torch.Tensor, _checked_device(name, device), element, shape)

    return _bare(name, TensorParts(element=element), read)


def _read_dim(*sizes: object) -> Parts:
    if len(sizes) != 1:
        raise TypeError(f"Dim[...] takes one size but got {len(sizes)}")
    return DimParts(sizes[0])


Tensor = _tensor("Tensor", torch.Tensor)
Parameter = _tensor("Parameter", torch.nn.Parameter)
Float = _shorthand("Float", _dtypes.Floating)
Float32 = _shorthand("Float32", _dtypes.F32)
Double = _shorthand("Double", _dtypes.F64)
Half = _shorthand("Half", _dtypes.F16)
BFloat16 = _shorthand("BFloat16", _dtypes.BF16)
Long = _shorthand("Long", _dtypes.I64)
Int = _shorthand("Int", _dtypes.I32)
Byte = _shorthand("Byte", _dtypes.U8)
Bool = _shorthand("Bool", _dtypes.Boolean)
Dim = _bare("Dim", DimParts(), _read_dim)

# Parameter is not exported, so pickle must look for it here.
Parameter.__module__ = __name__
