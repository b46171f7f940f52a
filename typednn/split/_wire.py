"""A message as bytes: a header with two lengths, a JSON body, and raw tensors."""

import json
import math
import struct
from collections.abc import Sequence
from typing import Any, Final

import torch

from typednn.split._errors import PeerError

VERSION: Final = 2
DEFAULT_LIMIT: Final = 256 * 2**20
SMALLEST_LIMIT: Final = 2**16
HEADER: Final = struct.Struct("<QQ")  # the length of the whole, and of the JSON
_MAX_JSON: Final = 4 * 2**20
_ALIGNMENT: Final = 16

DTYPES: Final[dict[str, torch.dtype]] = {
    name: getattr(torch, name)
    for name in (
        *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
        *("bool", "uint8", "int8", "int16", "int32", "int64"),
    )
}
DTYPE_NAMES: Final = {dtype: name for name, dtype in DTYPES.items()}

_to_json: Final = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def pack(body: object, tensors: Sequence[torch.Tensor], limit: int) -> bytearray:
    layouts, total = [], 0
    for tensor in tensors:
        if (name := DTYPE_NAMES.get(tensor.dtype)) is None or tensor.layout is not torch.strided or tensor.is_meta:
            raise PeerError(f"cannot send a {tensor.dtype} tensor with layout {tensor.layout} on {tensor.device}")
        layouts.append((name, tuple(tensor.shape)))
        total += _aligned(tensor.nbytes)
    text = _to_json([body, layouts]).encode()
    offset = _aligned(HEADER.size + len(text))
    total += offset
    if total > limit:
        raise PeerError(
            f"a message of {total:,} bytes is over the limit of {limit:,}; "
            "use smaller batches, or raise max_message_bytes on both sides"
        )
    _require_short(len(text))
    message = bytearray(total)
    message[: HEADER.size + len(text)] = HEADER.pack(total, len(text)) + text
    for tensor, (name, shape) in zip(tensors, layouts, strict=True):
        _place(message, offset, name, shape).copy_(tensor.detach() if tensor.requires_grad else tensor)
        offset += _aligned(tensor.nbytes)
    return message


def unpack(message: bytearray) -> tuple[Any, list[torch.Tensor]]:
    """The body and copies of the tensors. Nothing is allocated for a size that the message does not hold."""
    _, text_length = HEADER.unpack_from(message)
    _require_short(text_length)
    offset, tensors = _aligned(HEADER.size + text_length), []
    try:
        body, layouts = json.loads(message[HEADER.size : HEADER.size + text_length].decode())
        for name, shape in layouts:
            if name not in DTYPES or len(shape) > 64 or not all(type(size) is int and size >= 0 for size in shape):
                raise ValueError("a tensor has an impossible element type or shape")
            tensors.append(_place(message, offset, name, shape).clone())
            offset += _aligned(tensors[-1].nbytes)
        if offset != len(message):
            raise ValueError("its length is not that of its parts")
    except (ValueError, TypeError, RuntimeError) as error:
        raise PeerError(f"refused a malformed message: {error}") from None
    return body, tensors


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def _place(message: bytearray, offset: int, name: str, shape: Sequence[int]) -> torch.Tensor:
    """A tensor that looks into the message."""
    dtype, count = DTYPES[name], math.prod(shape)
    if offset + count * dtype.itemsize > len(message):
        raise ValueError("a tensor is larger than the message")
    if not count:
        return torch.empty(shape, dtype=dtype, device="cpu")
    return torch.frombuffer(message, dtype=dtype, count=count, offset=offset).view(shape)


def _require_short(text_length: int) -> None:
    if text_length > _MAX_JSON:
        raise PeerError(f"a message has {text_length:,} bytes beside its tensors, over the limit of {_MAX_JSON:,}")
