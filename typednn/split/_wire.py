"""A message as bytes: a header, a JSON body, raw tensors, and the message's number again.

gloo does not say how many bytes arrived, so the repeated number is what shows that a message is whole.
"""

import json
import math
import mmap
import struct
from collections.abc import Sequence
from typing import Any, Final

import torch

from typednn.split._errors import PeerError

VERSION: Final = 1
DEFAULT_LIMIT: Final = 256 * 2**20
SMALLEST_LIMIT: Final = 2**16
MAGIC: Final = b"TNNS"
HEADER: Final = struct.Struct("<4sIQQ")  # magic, length of the JSON, length of the whole, number
TRAILER: Final = struct.Struct("<Q")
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
_from_json: Final = json.JSONDecoder().decode


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def pack(buffer: mmap.mmap, number: int, body: object, tensors: Sequence[torch.Tensor]) -> int:
    """Writes a message and returns its length."""
    for tensor in tensors:
        if tensor.dtype not in DTYPE_NAMES or tensor.layout is not torch.strided or tensor.is_meta:
            raise PeerError(f"cannot send a {tensor.dtype} tensor with layout {tensor.layout} on {tensor.device}")
    text = _to_json([body, [(DTYPE_NAMES[tensor.dtype], tensor.shape) for tensor in tensors]]).encode()
    offset = _aligned(HEADER.size + len(text))
    total = offset + sum(_aligned(tensor.nbytes) for tensor in tensors) + TRAILER.size
    _require_within(len(buffer), len(text), total)
    HEADER.pack_into(buffer, 0, MAGIC, len(text), total, number)
    buffer[HEADER.size : HEADER.size + len(text)] = text
    for tensor in tensors:
        if count := tensor.numel():
            place = torch.frombuffer(buffer, dtype=tensor.dtype, count=count, offset=offset)
            place.view(tensor.shape).copy_(tensor.detach() if tensor.requires_grad else tensor)
        offset += _aligned(tensor.nbytes)
    TRAILER.pack_into(buffer, offset, number)
    return total


def unpack(buffer: mmap.mmap, number: int) -> tuple[Any, list[torch.Tensor]]:
    """The body and copies of the tensors. Nothing is allocated for a size that the message does not hold."""
    magic, text_length, total, claimed = HEADER.unpack_from(buffer)
    if magic != MAGIC or claimed != number:
        raise _malformed("it does not start with the expected header")
    _require_within(len(buffer), text_length, total)
    offset, end = _aligned(HEADER.size + text_length), total - TRAILER.size
    if end < offset or TRAILER.unpack_from(buffer, end)[0] != number:
        raise _malformed("it is shorter than its header says")
    try:
        body, layouts = _from_json(buffer[HEADER.size : HEADER.size + text_length].decode())
        tensors = []
        for name, shape in layouts:
            if name not in DTYPES or len(shape) > 64 or not all(type(size) is int and size >= 0 for size in shape):
                raise ValueError("a tensor has an impossible element type or shape")
            dtype, count = DTYPES[name], math.prod(shape)
            if offset + count * dtype.itemsize > end:
                raise ValueError("a tensor is larger than the message")
            if count:
                tensors.append(torch.frombuffer(buffer, dtype=dtype, count=count, offset=offset).view(shape).clone())
            else:
                tensors.append(torch.empty(shape, dtype=dtype, device="cpu"))
            offset += _aligned(count * dtype.itemsize)
    except (ValueError, TypeError, RuntimeError) as error:
        raise _malformed(str(error)) from None
    if offset != end:
        raise _malformed("it is longer than its tensors")
    return body, tensors


def _require_within(limit: int, text_length: int, total: int) -> None:
    if total > limit:
        raise PeerError(
            f"a message of {total:,} bytes is over the limit of {limit:,}; "
            "use smaller batches, or raise max_message_bytes on both sides"
        )
    if text_length > _MAX_JSON:
        raise PeerError(f"a message has {text_length:,} bytes beside its tensors, over the limit of {_MAX_JSON:,}")


def _malformed(cause: str) -> PeerError:
    return PeerError(f"refused a malformed message: {cause}")
