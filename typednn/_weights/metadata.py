"""What a saved file records beside its tensors. Every later release must read what any release wrote here."""

import base64
import io
import json
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

import torch

from typednn._weights.entries import Versions
from typednn._weights.formats import blaming, unreadable
from typednn._weights.safetensors_files import DTYPES, read_header
from typednn._weights.state import on_cpu
from typednn._weights.stored import Source

VERSION: Final = 1
_VERSION_KEY: Final = "typednn.format_version"
_TIED_KEY: Final = "typednn.tied"
_STATE_KEY: Final = "typednn.extra_state"
_MODULES_KEY: Final = "typednn.module_versions"


def write_metadata(tied: Mapping[str, str], objects: Mapping[str, object], versions: Versions) -> dict[str, str]:
    """Raises `ValueError` for an object that only pickle could hold."""
    # Hugging Face's loaders look for "format".
    metadata = {"format": "pt", _VERSION_KEY: str(VERSION)}
    metadata[_MODULES_KEY] = json.dumps(versions, skipkeys=True, default=str, separators=(",", ":"))
    if tied:
        metadata[_TIED_KEY] = json.dumps(tied)
    if objects:
        metadata[_STATE_KEY] = json.dumps({name: _encoded(value, name) for name, value in objects.items()})
    return metadata


def read_metadata(path: Path, metadata: Mapping[str, str]) -> tuple[dict[str, str], dict[str, object], Versions | None]:
    """The stored name for each tied name that was left out, the entries that are not tensors, and module versions."""
    version = metadata.get(_VERSION_KEY, "1")
    if version not in map(str, range(1, VERSION + 1)):
        raise unreadable(
            path, f"it has format version {version} but this release reads up to {VERSION}; upgrade typednn"
        )
    with blaming(path, "its typednn metadata is damaged"):
        tied = {name: str(stored) for name, stored in json.loads(metadata.get(_TIED_KEY, "{}")).items()}
        objects = {name: _decoded(value, path) for name, value in json.loads(metadata.get(_STATE_KEY, "{}")).items()}
        versions = {name: dict(notes) for name, notes in json.loads(metadata.get(_MODULES_KEY, "{}")).items()}
    # The first release noted no versions, and its files must not be taken for ones from before versions began.
    return tied, objects, None if _VERSION_KEY in metadata and _MODULES_KEY not in metadata else versions


def require_storable(name: str, tensor: torch.Tensor) -> None:
    """Raises `ValueError` for a tensor that safetensors cannot hold."""
    if tensor.dtype not in DTYPES.values() or tensor.is_nested:
        kind = "nested tensor" if tensor.is_nested else f"tensor of {tensor.dtype}"
        raise ValueError(
            f'"{name}" holds a {kind}, which safetensors cannot hold; use torch.save(model.state_dict(), path)'
        )


def _encoded(value: Any, name: str) -> object:
    kind = type(value)
    if value is None or kind is bool or isinstance(value, int | float | str):
        return value
    if kind is list:
        return [_encoded(item, name) for item in value]
    if kind is tuple or kind is torch.Size:
        return {"tuple": _encoded(list(value), name)}
    if kind is dict or kind is OrderedDict:
        return {"dict": _encoded([list(pair) for pair in value.items()], name)}
    if kind is bytes:
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, torch.Tensor):
        from safetensors.torch import save

        require_storable(name, value)
        return {"tensor": base64.b64encode(save({"value": on_cpu(value).contiguous()})).decode()}
    raise ValueError(
        f'"{name}" holds a {kind.__name__}, but a checkpoint takes only plain tensors, numbers, strings, bytes, None, '
        "and lists, tuples and dicts of them; use torch.save(model.state_dict(), path)"
    )


def _decoded(value: Any, path: Path) -> Any:
    if isinstance(value, list):
        return [_decoded(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "tensor":
        tensors, _ = read_header(Source(path, io.BytesIO(base64.b64decode(content))))
        return tensors["value"]()
    if tag == "bytes":
        return base64.b64decode(content)
    return {"tuple": tuple, "dict": dict}[tag](_decoded(content, path))
