"""The header of a safetensors file. The library's own reader maps the whole file, which may not fit in memory."""

import json
from typing import Any, Final

import torch

from typednn._weights.formats import blaming, unreadable
from typednn._weights.stored import Source, StoredTensor

METADATA_NAME: Final = "__metadata__"
DTYPES: Final = {
    "BOOL": torch.bool,
    "C64": torch.complex64,
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E4M3FNUZ": torch.float8_e4m3fnuz,
    "F8_E5M2": torch.float8_e5m2,
    "F8_E5M2FNUZ": torch.float8_e5m2fnuz,
    "F8_E8M0": torch.float8_e8m0fnu,
    "F4": torch.float4_e2m1fn_x2,
    **{f"I{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": getattr(torch, f"uint{bits}") for bits in (8, 16, 32, 64)},
}
_LONGEST_HEADER: Final = 100_000_000


def read_header(source: Source) -> tuple[dict[str, StoredTensor], dict[str, str]]:
    """The tensors in the order of their data, and the metadata."""
    length = int.from_bytes(source.read(0, 8), "little")
    end = 8 + length
    _require_bytes(source, end)
    with blaming(source.path, "its safetensors header is damaged"):
        if length > _LONGEST_HEADER:
            raise ValueError(f"it is over {_LONGEST_HEADER:,} bytes long")
        header = json.loads(source.read(8, length))
        metadata = dict(header.pop(METADATA_NAME, None) or {})
        tensors = {}
        for name, item in sorted(header.items(), key=lambda pair: pair[1]["data_offsets"]):
            tensor = tensors[name] = _described(source, name, item, end)
            if [8 + length + offset for offset in item["data_offsets"]] != [end, end + tensor.nbytes]:
                raise ValueError(f'the place of "{name}" does not agree with the shapes')
            end += tensor.nbytes
        _require_bytes(source, end)
        if end != source.size:
            raise ValueError(f"it accounts for only {end:,} of {source.size:,} bytes")
    return tensors, metadata


def _described(source: Source, name: str, item: Any, start: int) -> StoredTensor:
    if item["dtype"] not in DTYPES:
        raise unreadable(source.path, f'"{name}" has the element type {item["dtype"]}, which typednn cannot read')
    shape = list(item["shape"])
    if item["dtype"] == "F4":
        shape[-1] //= 2  # torch counts pairs.
    return StoredTensor(source, start, DTYPES[item["dtype"]], tuple(shape))


def _require_bytes(source: Source, claimed: int) -> None:
    if claimed > (size := source.size):
        raise unreadable(source.path, f"it is truncated: its header claims {claimed:,} bytes but it holds {size:,}")
