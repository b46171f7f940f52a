"""`save`: a model's weights as a safetensors file that replaces the old one in a single step."""

import os

import torch


def save(model: torch.nn.Module, path: str | os.PathLike[str]) -> None:
    """Writes the model's `state_dict` as safetensors. If that fails or is cut short, an older file stays whole."""
    from typednn._weights.writing import save_with_notes

    save_with_notes(model, path, {})
