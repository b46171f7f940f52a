"""Writes a model's weights as safetensors, each tied tensor once."""

import os
import re
from collections.abc import Hashable, Mapping

import torch

from typednn._errors import WeightsError
from typednn._moves.memory import span_of, view_of
from typednn._weights.checksums import PLACEHOLDER, add_checksum
from typednn._weights.metadata import require_storable, write_metadata
from typednn._weights.replacing import replacing
from typednn._weights.safetensors_files import METADATA_NAME
from typednn._weights.state import ModelState, on_cpu


def save_with_notes(model: torch.nn.Module, path: str | os.PathLike[str], notes: Mapping[str, str]) -> None:
    """`save`, with further entries in the file's metadata, which `load` passes over."""
    from safetensors import SafetensorError
    from safetensors.torch import save_file

    state = ModelState(model)
    state.require_data(f"save {os.fspath(path)}")
    try:
        if METADATA_NAME in state.tensors:
            raise ValueError(f'safetensors keeps the name "{METADATA_NAME}" for itself')
        for name, tensor in state.tensors.items():
            require_storable(name, tensor)
        tensors, tied = _stored_once(state)
        metadata = write_metadata(tied, state.objects, state.versions)
        with replacing(path) as temporary:
            save_file(tensors, temporary, {**notes, **metadata, **PLACEHOLDER})
            add_checksum(temporary)
    except (SafetensorError, ValueError) as error:
        if code := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1])), os.fspath(path)) from error
        raise WeightsError(f"cannot save {os.fspath(path)}: {error}") from error


def _stored_once(state: ModelState) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    """The tensors to store, and for each later name of a tied one, the name that it is stored under."""
    tensors, tied = {}, {}
    blocks: dict[int, Hashable] = {}
    for group in state.groups:
        first_names: dict[Hashable, str] = {}
        for name in group:
            first = first_names.setdefault(view_of(state.tensors[name]), name)
            if first != name:
                tied[name] = first
                continue
            tensor = on_cpu(state.tensors[name]).contiguous()
            # safetensors refuses tensors that overlap, as may views of another element type from other groups.
            block = span_of(tensor).block
            is_alone = name == group[0] and blocks.setdefault(tensor.untyped_storage().data_ptr(), block) == block
            tensors[name] = tensor if is_alone else tensor.clone()
    return tensors, tied
