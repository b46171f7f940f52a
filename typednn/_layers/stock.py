"""`to_torch`: for the tools that know torch's layers only by their exact classes."""

from typing import Any

import torch

from typednn._errors import TypedNNError
from typednn._moves.copy_special import refuse_distributed
from typednn._moves.copying import copy_module
from typednn._moves.placement import LAST_DEVICE


def to_torch(model: torch.nn.Module) -> torch.nn.Module:
    """A copy in which every layer with a torch twin is of exactly the twin's class. The model itself is untouched.

    Quantization and `fuse_modules` need that. Your own classes, the combinators and attention stay, around such layers.

    >>> type(to_torch(Linear(3, 5))) is torch.nn.Linear
    True
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"to_torch takes a torch.nn.Module, but got {type(model).__name__}")
    for layer in model.modules():
        refuse_distributed(layer)
    stock: torch.nn.Module = copy_module(model)
    for layer in stock.modules():
        if (twin := _twin_of(type(layer))) is not None:
            layer.__class__ = twin
            vars(layer).pop(LAST_DEVICE, None)
    return stock


def _twin_of(kind: type[torch.nn.Module]) -> type[torch.nn.Module] | None:
    if not kind.__module__.startswith("typednn."):
        return None
    code = kind.forward.__code__
    public = (base for base in kind.__mro__ if base is getattr(torch.nn, base.__name__, None))
    return next((base for base in public if base is not torch.nn.Module and base.forward.__code__ is code), None)


class QuantizationSetting:
    """A layer's `qconfig`. torch's quantization sets it on every module, and then passes over ours in silence."""

    def __get__(self, layer: object, kind: type) -> Any:
        if layer is None:
            return self
        if "qconfig" not in vars(layer):
            raise AttributeError("qconfig")
        return vars(layer)["qconfig"]

    def __set__(self, layer: torch.nn.Module, setting: object) -> None:
        # A class without a twin, such as a user's subclass, is passed over as any subclass of torch's would be.
        if _twin_of(type(layer)) is not None:
            raise TypedNNError(
                f"torch quantizes only its own exact classes, so typednn's {type(layer).__name__} would stay in "
                "floating point; quantize typednn.to_torch(model) instead"
            )
        vars(layer)["qconfig"] = setting

    def __delete__(self, layer: object) -> None:
        del vars(layer)["qconfig"]
