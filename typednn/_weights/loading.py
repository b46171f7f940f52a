"""`load` and `load_copy`: a checkpoint into a model, or into a copy of one that was built on meta."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias, TypeVar

import torch

from typednn._devices import Device
from typednn._errors import WeightsError
from typednn._moves.placement import placed
from typednn._types.on_device import OnDevice
from typednn._weights.report import WeightsReport

M = TypeVar("M", bound=torch.nn.Module)
D = TypeVar("D", bound=Device)
Rename: TypeAlias = Callable[[str], str | None]
Convert: TypeAlias = Callable[[str, torch.Tensor], torch.Tensor]


def load(
    model: torch.nn.Module,
    path: str | os.PathLike[str],
    strict: bool = True,
    *,
    key: str | None = None,
    rename: Rename | None = None,
    convert: Convert | None = None,
) -> WeightsReport:
    """Writes a checkpoint into the model where it lives, once all of it has been checked.

    `path` is a safetensors, torch or .npz file, a sharded index, or a folder that holds one of them.
    `key` picks one of several sets of weights, such as "ema".
    `rename` gives each stored name's name in the model, or None to drop it. `convert` gets that new name and
    the stored tensor, and returns the tensor to load; it may be called twice for a tensor.
    """
    from typednn._weights.checkpoints import load_checkpoint
    from typednn._weights.state import ModelState

    state = ModelState(model)
    if empty := [name for name, tensor in state.tensors.items() if tensor.is_meta]:
        raise WeightsError(
            f'cannot load {os.fspath(path)} into {type(model).__name__}: "{empty[0]}" is on meta, which holds no '
            "data; write model = load_copy(model, path, device)"
        )
    return load_checkpoint(state, Path(path), strict, key, rename, convert)


def load_copy(
    model: M,
    path: str | os.PathLike[str],
    device: D | str | torch.device,
    strict: bool = True,
    *,
    key: str | None = None,
    rename: Rename | None = None,
    convert: Convert | None = None,
) -> OnDevice[M, D]:
    """A copy of the model on `device` that holds the checkpoint's weights. The arguments are those of `load`.

    The model may be on meta, so that no initialiser ever runs and the weights are held only once.
    """
    from typednn._weights.blank_copy import BlankCopy
    from typednn._weights.checkpoints import load_checkpoint
    from typednn._weights.state import ModelState
    from typednn._weights.transfer import listing

    refusal = f"cannot load {os.fspath(path)} into a copy of {type(model).__name__}"
    target = placed(device)
    if target.type == "meta":
        raise WeightsError(f"{refusal} on meta, which holds no data; name a real device")
    blank = BlankCopy(model, target)
    state = ModelState(blank.model)
    if pinned := [name for name, tensor in state.tensors.items() if tensor.is_meta]:
        raise WeightsError(f'{refusal}: "{pinned[0]}" is pinned to meta; build pinned members on a real device')
    report = load_checkpoint(state, Path(path), strict, key, rename, convert)
    if problems := blank.left_without_data(state, report):
        raise listing(refusal, problems)
    loaded: OnDevice[M, D] = blank.model
    return loaded
