"""What a saved file records beside its tensors. Every later release must read what any release wrote here."""

import base64
import json
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, Final

import torch

from typednn._weights.state import on_cpu

VERSION: Final = 1
_VERSION_KEY: Final = "typednn.format_version"
_TIED_KEY: Final = "typednn.tied"
_STATE_KEY: Final = "typednn.extra_state"


def write_metadata(tied: Mapping[str, str], objects: Mapping[str, object]) -> dict[str, str]:
    """Raises `ValueError` for an object that only pickle could hold."""
    # Hugging Face's loaders look for "format".
    metadata = {"format": "pt", _VERSION_KEY: str(VERSION)}
    if tied:
        metadata[_TIED_KEY] = json.dumps(tied)
    if objects:
        metadata[_STATE_KEY] = json.dumps({name: _encoded(value, name) for name, value in objects.items()})
    return metadata


def read_metadata(metadata: Mapping[str, str]) -> tuple[dict[str, str], dict[str, object]]:
    """The stored name for each tied name that was left out, and the entries that are not tensors."""
    version = metadata.get(_VERSION_KEY, "1")
    if version not in map(str, range(1, VERSION + 1)):
        raise ValueError(f"it has format version {version} but this release reads up to {VERSION}; upgrade typednn")
    try:
        tied = {name: str(stored) for name, stored in json.loads(metadata.get(_TIED_KEY, "{}")).items()}
        return tied, {name: _decoded(value) for name, value in json.loads(metadata.get(_STATE_KEY, "{}")).items()}
    except Exception as error:
        raise ValueError(f"its typednn metadata is damaged ({error})") from error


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
    if isinstance(value, torch.Tensor) and not value.is_quantized:
        from safetensors.torch import save

        return {"tensor": base64.b64encode(save({"value": on_cpu(value).contiguous()})).decode()}
    raise ValueError(
        f'"{name}" holds a {"quantized tensor" if isinstance(value, torch.Tensor) else kind.__name__}, but a '
        "checkpoint takes only plain tensors, numbers, strings, bytes, None, and lists, tuples and dicts of them"
    )


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "tensor":
        from safetensors.torch import load

        return load(base64.b64decode(content))["value"]
    if tag == "bytes":
        return base64.b64decode(content)
    return {"tuple": tuple, "dict": dict}[tag](_decoded(content))
