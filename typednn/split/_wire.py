"""A message as bytes: a header, a JSON body, raw tensors, and the message's number again.

gloo does not say how many bytes arrived, so the repeated number is what shows that a message is whole.
"""

import json
import math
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
_KEPT_PLACES: Final = 256
_TOO_LARGE: Final = "a tensor is larger than the message"

DTYPES: Final[dict[str, torch.dtype]] = {
    name: getattr(torch, name)
    for name in (
        *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
        *("bool", "uint8", "int8", "int16", "int32", "int64"),
    )
}
DTYPE_NAMES: Final = {dtype: name for name, dtype in DTYPES.items()}

_to_json: Final = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_from_json: Final = json.JSONDecoder().raw_decode


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


class Page:
    """Memory for one message at a time.

    A training loop repeats a few layouts, so the tensors that look into the memory are kept and used again.
    """

    def __init__(self, memory: memoryview) -> None:
        self.memory = memory
        self._places: dict[tuple[object, ...], torch.Tensor] = {}

    def pack(self, number: int, body: object, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        """Writes a message and returns its bytes."""
        layouts, total = [], TRAILER.size
        for tensor in tensors:
            if (name := DTYPE_NAMES.get(tensor.dtype)) is None or tensor.layout is not torch.strided or tensor.is_meta:
                raise PeerError(f"cannot send a {tensor.dtype} tensor with layout {tensor.layout} on {tensor.device}")
            layouts.append((name, tuple(tensor.shape)))
            total += _aligned(tensor.nbytes)
        text = _to_json([body, layouts]).encode()
        offset = _aligned(HEADER.size + len(text))
        total += offset
        _require_within(len(self.memory), len(text), total)
        self.memory[: HEADER.size + len(text)] = HEADER.pack(MAGIC, len(text), total, number) + text
        for tensor, (name, shape) in zip(tensors, layouts, strict=True):
            self._place(offset, name, shape).copy_(tensor.detach() if tensor.requires_grad else tensor)
            offset += _aligned(tensor.nbytes)
        TRAILER.pack_into(self.memory, offset, number)
        return self._place(0, "uint8", (total,))

    def unpack(self, number: int) -> tuple[Any, list[torch.Tensor]]:
        """The body and copies of the tensors. Nothing is allocated for a size that the message does not hold."""
        memory = self.memory
        magic, text_length, total, claimed = HEADER.unpack_from(memory)
        if magic != MAGIC or claimed != number:
            raise _malformed("it does not start with the expected header")
        _require_within(len(memory), text_length, total)
        offset, end = _aligned(HEADER.size + text_length), total - TRAILER.size
        if end < offset or TRAILER.unpack_from(memory, end)[0] != number:
            raise _malformed("it is shorter than its header says")
        try:
            (body, layouts), parsed = _from_json(text := str(memory[HEADER.size : HEADER.size + text_length], "utf-8"))
            if parsed != len(text):
                raise ValueError("its JSON is followed by other text")
            tensors = []
            for name, shape in layouts:
                place = self._place(offset, name, tuple(shape))
                offset += _aligned(place.nbytes)
                if offset > end:
                    raise ValueError(_TOO_LARGE)
                tensors.append(place.clone())
        except (ValueError, TypeError, RuntimeError) as error:
            raise _malformed(str(error)) from None
        if offset != end:
            raise _malformed("it is longer than its tensors")
        return body, tensors

    def _place(self, offset: int, name: str, shape: tuple[int, ...]) -> torch.Tensor:
        if (place := self._places.get(key := (offset, name, shape))) is not None:
            return place
        if name not in DTYPES or len(shape) > 64 or not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError("a tensor has an impossible element type or shape")
        dtype, count = DTYPES[name], math.prod(shape)
        if offset + count * dtype.itemsize > len(self.memory):
            raise ValueError(_TOO_LARGE)
        if len(self._places) >= _KEPT_PLACES:
            self._places.clear()
        # A tensor made in inference mode could not be written outside it.
        with torch.inference_mode(False):
            if count:
                place = torch.frombuffer(self.memory, dtype=dtype, count=count, offset=offset).view(shape)
            else:
                place = torch.empty(shape, dtype=dtype, device="cpu")
        self._places[key] = place
        return place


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
