"""`load` and `load_copy`: a checkpoint into a model, or into a copy of one that was built on meta."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Final, TypeAlias, TypeVar

import torch
from torch.nn.parameter import is_lazy

from typednn._devices import Device
from typednn._errors import WeightsError
from typednn._moves.placement import placed
from typednn._types.on_device import OnDevice
from typednn._weights.blank_copy import BlankCopy
from typednn._weights.shards import read_checkpoint
from typednn._weights.state import ModelState
from typednn._weights.transfer import Entry, Transfer, WeightsReport, listing
from typednn._weights.values import Unfit, as_tensor

M = TypeVar("M", bound=torch.nn.Module)
D = TypeVar("D", bound=Device)
Rename: TypeAlias = Callable[[str], str | None]
Convert: TypeAlias = Callable[[str, torch.Tensor], torch.Tensor]

# How far a compressed file may unpack: room for float64 weights with an optimizer's state, and then some.
_BYTES_PER_WEIGHT: Final = 32
_SPARE_BYTES: Final = 2**28


def load(
    model: torch.nn.Module,
    path: str | os.PathLike[str],
    strict: bool = True,
    *,
    rename: Rename | None = None,
    convert: Convert | None = None,
) -> WeightsReport:
    """Writes a checkpoint into the model where it lives, once all of it has been checked.

    `path` is a safetensors, torch or .npz file, a sharded index, or a folder that holds one of them.
    `rename` gives each stored name's name in the model, or None to drop it. `convert` gets that new name and
    the stored tensor, and returns the tensor to load; it may be called twice for a tensor.
    """
    state = ModelState(model)
    if empty := [name for name, tensor in state.tensors.items() if tensor.is_meta]:
        raise WeightsError(
            f'cannot load {os.fspath(path)} into {type(model).__name__}: "{empty[0]}" is on meta, which holds no '
            "data; write model = load_copy(model, path, device)"
        )
    return _load(state, Path(path), strict, rename, convert)


def load_copy(
    model: M,
    path: str | os.PathLike[str],
    device: D | str | torch.device,
    strict: bool = True,
    *,
    rename: Rename | None = None,
    convert: Convert | None = None,
) -> OnDevice[M, D]:
    """A copy of the model on `device` that holds the checkpoint's weights. The arguments are those of `load`.

    The model may be on meta, so that no initialiser ever runs and the weights are held only once.
    """
    refusal = f"cannot load {os.fspath(path)} into a copy of {type(model).__name__}"
    target = placed(device)
    if target.type == "meta":
        raise WeightsError(f"{refusal} on meta, which holds no data; name a real device")
    blank = BlankCopy(model, target)
    state = ModelState(blank.model)
    if pinned := [name for name, tensor in state.tensors.items() if tensor.is_meta]:
        raise WeightsError(f'{refusal}: "{pinned[0]}" is pinned to meta; build pinned members on a real device')
    report = _load(state, Path(path), strict, rename, convert)
    if problems := blank.left_without_data(state, report):
        raise listing(refusal, problems)
    loaded: OnDevice[M, D] = blank.model
    return loaded


def _load(state: ModelState, path: Path, strict: bool, rename: Rename | None, convert: Convert | None) -> WeightsReport:
    weights = sum(tensor.numel() for tensor in state.tensors.values() if not is_lazy(tensor))
    with ExitStack() as files:
        entries = read_checkpoint(path, files, _SPARE_BYTES + _BYTES_PER_WEIGHT * weights)
        if rename is not None:
            entries = [entry._replace(name=name) for entry in entries if (name := _renamed(entry, rename)) is not None]
        if convert is not None:
            entries = [
                Entry(entry.name, partial(_converted, entry, convert), streams=entry.streams) for entry in entries
            ]
        return Transfer(state, entries, source=str(path)).run(strict)


def _renamed(entry: Entry, rename: Rename) -> str | None:
    name: object = rename(entry.name)
    if name is None or isinstance(name, str):
        return name
    raise TypeError(f'rename must return a name or None, but returned {name!r} for "{entry.name}"')


def _converted(entry: Entry, convert: Convert) -> object:
    stored = entry.read()
    if entry.shape is None:
        return stored
    # Tensors that are held in memory may be tied, and `convert` may work in place.
    result: Any = convert(entry.name, as_tensor(stored) if entry.streams else as_tensor(stored).clone())
    if not isinstance(result, torch.Tensor):
        raise Unfit(f"came back from convert as {type(result).__name__}, not as a tensor")
    return result
