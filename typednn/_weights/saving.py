"""`save`: a model's weights as a safetensors file that replaces the old one in a single step."""

import errno
import os
import re
import secrets
import stat
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from typednn._errors import WeightsError
from typednn._moves.memory import span_of, view_of
from typednn._weights.metadata import write_metadata
from typednn._weights.state import ModelState, on_cpu


def save(model: torch.nn.Module, path: str | os.PathLike[str]) -> None:
    """Writes the model's `state_dict` as safetensors. If that fails or is cut short, an older file stays whole."""
    from safetensors import SafetensorError
    from safetensors.torch import save_file

    state = ModelState(model)
    state.require_data(f"save {os.fspath(path)}")
    tensors, tied = _stored_once(state)
    try:
        metadata = write_metadata(tied, state.objects)
        if unfit := [name for name, tensor in tensors.items() if tensor.dtype in (torch.complex128, torch.complex32)]:
            raise ValueError(f'"{unfit[0]}" is {tensors[unfit[0]].dtype}, which safetensors cannot hold')
        with _replacing(path) as temporary:
            save_file(tensors, temporary, metadata)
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


@contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A new file beside the target, which takes its place and permissions once it is safely on disk."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    old = target.stat() if target.exists() else None
    if old is not None and not stat.S_ISREG(old.st_mode):
        raise ValueError(f"it is {'a folder' if target.is_dir() else 'not a regular file'}; give the name of a file")
    if old is not None and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    temporary = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    try:
        temporary.touch(0o666 if old is None else 0o600, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        mode = stat.S_IMODE((old or temporary.stat()).st_mode)
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        # Some file systems have no owners or permissions, and only root may give a file away.
        if old is not None and hasattr(os, "chown"):
            for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                with suppress(OSError):
                    os.chown(temporary, owner, group)
        with suppress(OSError):
            temporary.chmod(mode)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    _sync_folder(target.parent)


def _sync_folder(folder: Path) -> None:
    """Makes the new name outlast a power cut, on the systems that let a folder be synced."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
