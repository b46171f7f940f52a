"""Compares what a layer was given with what it wants. Runs only once something looks wrong."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.nn.utils.rnn import PackedSequence

from typednn._diagnosis.known_layers import as_built, description_of, dtype_name, value_of
from typednn._errors import DeviceError, DTypeError, ShapeError, TypedNNError
from typednn._rules.autocast import exact_dtypes
from typednn._rules.layers import Layer
from typednn._rules.layers.layout import Unwanted
from typednn._rules.values import FLOATING, Mismatch
from typednn._torch_private import is_any_autocast_enabled

Arguments: TypeAlias = Mapping[str, Any]


ERRORS: dict[str, type[TypedNNError]] = {"device": DeviceError, "shape": ShapeError, "dtype": DTypeError}


class WrongInput(NamedTuple):
    kind: type[TypedNNError]
    # What follows the name of the layer.
    account: str


def unwanted(kind: type[TypedNNError], wants: str, got: str) -> WrongInput:
    return WrongInput(kind, f" wants {wants}, got {got}")


def find_mismatch(layer: torch.nn.Module, arguments: Arguments, *, failed: bool) -> WrongInput | None:
    """The first thing wrong with the arguments of a layer's `forward`, which has `failed` or let them through."""
    description = description_of(type(layer))
    weight = next(chain(layer.parameters(), layer.buffers()), None)
    tensors = dict(_tensors(arguments))
    return (
        _not_a_tensor(layer, arguments)
        or _wrong_device(weight, tensors)
        or (description and _refused_by(description, layer, weight, arguments, failed))
        or _wrong_ids(layer, tensors, failed)
    )


def describe(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"{dtype_name(value.dtype)} {'nested' if value.is_nested else tuple(value.shape)} on {value.device}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    kind = type(value)
    return "None" if value is None else f"a {kind.__module__}.{kind.__name__}".replace("builtins.", "")


def _tensors(arguments: Arguments) -> Iterator[tuple[str, torch.Tensor]]:
    for name, value in arguments.items():
        if isinstance(value, PackedSequence):
            yield f"{name}.data", value.data
        elif isinstance(value, torch.Tensor):
            yield name, value
        elif isinstance(value, tuple | list):
            yield from _tensors({f"{name}[{index}]": item for index, item in enumerate(value)})


def _not_a_tensor(layer: torch.nn.Module, arguments: Arguments) -> WrongInput | None:
    for name, value in arguments.items():
        packed = isinstance(value, PackedSequence) and isinstance(layer, torch.nn.RNNBase)
        is_data = name in ("input", "x", "query", "key", "value") and not packed
        if is_data and not hasattr(type(value), "__torch_function__"):
            fix = f"; pass torch.as_tensor({name})" if hasattr(value, "__array__") else ""
            return unwanted(DTypeError, f"a tensor as {name}", describe(value) + fix)
    return None


def _wrong_device(weight: torch.Tensor | None, tensors: Mapping[str, torch.Tensor]) -> WrongInput | None:
    for name, tensor in tensors.items():
        if weight is not None and tensor.device != weight.device:
            if weight.is_meta:
                fix = "the layer's weights hold no data, so call to_empty and load them, or pass meta input"
            elif tensor.is_meta:
                fix = "a tensor on meta holds no data"
            elif weight.device.type == "cpu":
                fix = f'give the layer device="{tensor.device}", or move the model with .to("{tensor.device}")'
            else:
                fix = f'pass {name.removesuffix(".data")}.to("{weight.device}")'
            return unwanted(DeviceError, f"{name} on {weight.device}", f"{tensor.device}; {fix}")
    return None


def _refused_by(
    description: Layer, layer: torch.nn.Module, weight: torch.Tensor | None, arguments: Arguments, failed: bool
) -> WrongInput | None:
    mixes = is_any_autocast_enabled() or (description.mixes_precision and not failed)
    built = as_built(layer, description, None if weight is None else weight.dtype)
    try:
        with exact_dtypes(FLOATING if mixes else None):
            built.call((), {name: value_of(value, name) for name, value in arguments.items()}, training=layer.training)
    except Unwanted as mismatch:
        return unwanted(ERRORS[mismatch.part], mismatch.wants, mismatch.got)
    except Mismatch as mismatch:
        text = str(mismatch)
        account = text.removeprefix("the layer") if text.startswith("the layer ") else f": {text}"
        return WrongInput(ERRORS[mismatch.part], account)
    return None


def _wrong_ids(layer: torch.nn.Module, tensors: Mapping[str, torch.Tensor], failed: bool) -> WrongInput | None:
    """Values are beyond the rules. After a bad index a GPU can compute nothing more, and meta has no values."""
    ids = tensors.get("input")
    if failed and isinstance(layer, torch.nn.Embedding) and ids is not None and ids.numel():
        for extreme in () if ids.is_meta or ids.is_cuda else (int(ids.max()), int(ids.min())):
            if not 0 <= extreme < layer.num_embeddings:
                return unwanted(ShapeError, f"ids from 0 to {layer.num_embeddings - 1}", str(extreme))
    return None
