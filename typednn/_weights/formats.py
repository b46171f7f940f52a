"""Telling a file's format from its first bytes, and saying why a file cannot be read."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final, Literal, TypeAlias

from typednn._errors import WeightsError

Format: TypeAlias = Literal["safetensors", "zip", "old torch", "json"]

# The pickled number that `torch.save` wrote first, before it wrote zip files.
_TORCH_MAGIC: Final = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
_LOOKALIKES: Final = {
    rb"version https://(git-lfs|hawser)": "it is a Git LFS pointer, not the weights; fetch them with git lfs pull",
    rb"\s*<(?i:!doctype|html|\?xml)": "it is a web page, probably from a failed download",
    rb"\x93NUMPY": "it is a single .npy array without names; write an .npz with numpy.savez",
    rb"\x89HDF": "it is an HDF5 file; convert it to safetensors",
    rb"GGUF": "it is a GGUF file; convert it to safetensors",
    rb"\x1f\x8b": "it is compressed with gzip; unpack it first",
    rb"\x80[\x02-\x05]": "it is a pickle that torch.save did not write, or is truncated; pickles are never run",
    rb"(?s).{257}ustar": "it is a tar file; unpack it, or if an early torch wrote it, have torch save it again",
    rb"\Z": "it is empty",
}


def unreadable(path: Path, cause: str) -> WeightsError:
    return WeightsError(f"cannot load {path}: {cause}")


@contextmanager
def blaming(path: Path, cause: str, sparing: type[Exception] = WeightsError) -> Iterator[None]:
    """Parsers fail on damaged input with errors of nearly every class. A lack of memory is not the file's fault."""
    try:
        yield
    except (WeightsError, sparing):
        raise
    except Exception as error:
        # A damaged offset makes `seek` fail with EINVAL.
        if is_out_of_memory(error) or (isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)):
            raise
        detail = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise unreadable(path, f"{cause} ({detail})") from error


def is_out_of_memory(error: BaseException) -> bool:
    # torch's allocator for the CPU raises a plain RuntimeError.
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error))


def format_of(path: Path) -> Format:
    if path.exists() and not path.is_file():
        raise unreadable(path, "it is not a regular file")
    with open(path, "rb") as file:
        head = file.read(512)
    # The length of a safetensors header, which comes first, never reads as text.
    if re.match(rb"\s*\{", head[8:]) and not re.fullmatch(rb"[\s -~]*", head[:8]):
        return "safetensors"
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    if head.startswith(b"\x80") and _TORCH_MAGIC in head[:32]:
        return "old torch"
    if re.match(rb"(\xef\xbb\xbf)?\s*\{", head) and b"\0" not in head:
        return "json"
    for pattern, cause in _LOOKALIKES.items():
        if re.match(pattern, head):
            raise unreadable(path, cause)
    if len(head) <= 8:
        raise unreadable(path, f"it is truncated or not a checkpoint, with only {len(head)} bytes")
    raise unreadable(path, f"it is not a safetensors, torch or .npz file; it begins with {head[:16]!r}")
