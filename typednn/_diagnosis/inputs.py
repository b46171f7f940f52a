"""Compares what a layer was given with what it wants. Runs only once something looks wrong."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.nn.utils.rnn import PackedSequence

from typednn._diagnosis.known_layers import entry_for
from typednn._diagnosis.wanted_shapes import RULES
from typednn._errors import DeviceError, DTypeError, ShapeError, TypedNNError
from typednn._torch_private import is_any_autocast_enabled

Arguments: TypeAlias = Mapping[str, Any]


class WrongInput(NamedTuple):
    kind: type[TypedNNError]
    wants: str
    got: str


# The arguments that hold data, as opposed to masks and options.
_DATA = ("input", "hx", "query", "key", "value")

# These compute in the wider of two types, so half-precision input may meet full-precision weights.
_MIXES_PRECISION = dict.fromkeys(("LayerNorm", "RMSNorm", "GroupNorm", "_BatchNorm", "_Bias"), True)


def find_mismatch(layer: torch.nn.Module, arguments: Arguments, *, failed: bool) -> WrongInput | None:
    """The first thing wrong with the arguments of a layer's `forward`, which has `failed` or let them through."""
    # torch's RMSNorm alone calls its input `x`.
    arguments = {"input" if name == "x" else name: value for name, value in arguments.items()}
    tensors = dict(_tensors(arguments))
    weight = next(layer.parameters(), None)
    if weight is None:
        weight = next(layer.buffers(), None)
    return (
        _not_a_tensor(layer, arguments)
        or _wrong_device(weight, tensors)
        or _wrong_shape(layer, arguments)
        or _wrong_state(layer, arguments)
        or _wrong_ids(layer, tensors, failed)
        or _wrong_dtype(layer, weight, tensors, failed)
    )


def describe(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"{dtype_name(value.dtype)} {'nested' if value.is_nested else tuple(value.shape)} on {value.device}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    kind = type(value)
    return "None" if value is None else f"a {kind.__module__}.{kind.__name__}".replace("builtins.", "")


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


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
        if name in _DATA and name != "hx" and not packed and not hasattr(type(value), "__torch_function__"):
            fix = f"; pass torch.as_tensor({name})" if hasattr(value, "__array__") else ""
            return WrongInput(DTypeError, f"a tensor as {name}", describe(value) + fix)
    return None


def _wrong_device(weight: torch.Tensor | None, tensors: Mapping[str, torch.Tensor]) -> WrongInput | None:
    for name, tensor in tensors.items():
        if weight is not None and tensor.device != weight.device:
            if weight.is_meta:
                fix = "the layer's weights hold no data, so call to_empty and load them, or pass meta input"
            elif tensor.is_meta:
                fix = "a tensor on meta holds no data"
            else:
                fix = f'pass {name.removesuffix(".data")}.to("{weight.device}")'
            return WrongInput(DeviceError, f"{name} on {weight.device}", f"{tensor.device}; {fix}")
    return None


def _wrong_shape(layer: torch.nn.Module, arguments: Arguments) -> WrongInput | None:
    input = arguments.get("input")
    if isinstance(input, PackedSequence):
        input = input.data
    rule = entry_for(RULES, type(layer))
    if rule is None or not isinstance(input, torch.Tensor) or input.is_nested:
        return None
    wanted = rule(layer, tuple(input.shape))
    return WrongInput(ShapeError, wanted, str(tuple(input.shape))) if wanted else None


def _wrong_state(layer: torch.nn.Module, arguments: Arguments) -> WrongInput | None:
    input, state = arguments.get("input"), arguments.get("hx")
    if not isinstance(layer, torch.nn.RNNBase) or input is None or state is None:
        return None
    if isinstance(input, PackedSequence):
        batch = [int(input.batch_sizes[0])]
    else:
        batch = [input.shape[0 if layer.batch_first else 1]] if input.dim() == 3 else []
    rows = layer.num_layers * (2 if layer.bidirectional else 1)
    hidden, cell = ((rows, *batch, width) for width in (layer.proj_size or layer.hidden_size, layer.hidden_size))
    is_pair = isinstance(layer, torch.nn.LSTM)
    wanted = f"a state (h, c) of shapes {hidden} and {cell}" if is_pair else f"a state of shape {hidden}"
    parts = state if is_pair else [state]
    if not isinstance(parts, tuple | list) or not all(isinstance(part, torch.Tensor) for part in parts):
        return WrongInput(ShapeError, wanted, describe(state))
    shapes = [tuple(part.shape) for part in parts]
    if shapes == ([hidden, cell] if is_pair else [hidden]):
        return None
    return WrongInput(ShapeError, wanted, " and ".join(map(str, shapes)) or describe(state))


def _wrong_ids(layer: torch.nn.Module, tensors: Mapping[str, torch.Tensor], failed: bool) -> WrongInput | None:
    ids = tensors.get("input")
    if not isinstance(layer, torch.nn.Embedding) or ids is None:
        return None
    if ids.dtype not in (torch.int64, torch.int32):
        return WrongInput(DTypeError, "ids of type int64 or int32", f"{dtype_name(ids.dtype)}; pass input.long()")
    # After a bad index a GPU can compute nothing more, and a meta tensor has no values.
    if failed and not ids.is_meta and not ids.is_cuda and ids.numel():
        for extreme in (int(ids.max()), int(ids.min())):
            if not 0 <= extreme < layer.num_embeddings:
                return WrongInput(ShapeError, f"ids from 0 to {layer.num_embeddings - 1}", str(extreme))
    return None


def _wrong_dtype(
    layer: torch.nn.Module, weight: torch.Tensor | None, tensors: Mapping[str, torch.Tensor], failed: bool
) -> WrongInput | None:
    if weight is None or isinstance(layer, torch.nn.Embedding):
        return None
    mixes = is_any_autocast_enabled() or (not failed and entry_for(_MIXES_PRECISION, type(layer)))
    for name, tensor in tensors.items():
        if name.partition("[")[0].removesuffix(".data") not in _DATA or tensor.dtype == weight.dtype:
            continue
        if not (mixes and tensor.is_floating_point() and torch.float64 not in (tensor.dtype, weight.dtype)):
            fix = f"pass {name.removesuffix('.data')}.to({weight.dtype})"
            return WrongInput(
                DTypeError, f"{name} of type {dtype_name(weight.dtype)}", f"{dtype_name(tensor.dtype)}; {fix}"
            )
    return None
