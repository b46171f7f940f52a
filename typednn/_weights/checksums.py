"""The CRC-32 that `save` puts in a file's metadata. It covers the whole file, with its own digits read as zeros.

Other tools often keep the metadata when they change the weights and write the file anew. So the checksum counts only
where there is a space before its colon and none after, which JSON allows and no writer of JSON reproduces.
"""

import re
import zlib
from pathlib import Path
from typing import IO, Any, Final

from typednn._weights.formats import unreadable
from typednn._weights.stored import Source

# One character longer than a checksum, which leaves room for the space.
PLACEHOLDER: Final = {"typednn.crc32": "0" * 9}
_UNSEALED: Final = b'"typednn.crc32":"000000000"'
_SEALED: Final = b'"typednn.crc32" :"%08x"'
_SEAL: Final = re.compile(rb'"typednn\.crc32" :"([0-9a-f]{8})"')
_CHUNK_BYTES: Final = 2**16


def add_checksum(path: Path) -> None:
    """Fills in the placeholder of a safetensors file."""
    with open(path, "rb+") as file:
        head = _head(file)
        checksum = _checksum(head.replace(_UNSEALED, _SEALED % 0, 1), file)
        file.seek(head.index(_UNSEALED))
        file.write(_SEALED % checksum)


def require_intact(source: Source) -> None:
    """Refuses a safetensors file that has changed since `save` wrote it. Any other file passes."""
    with source.opened() as file:
        head = _head(file)
        seal = _SEAL.search(head)
        if seal is None or _checksum(head.replace(seal[0], _SEALED % 0, 1), file) == int(seal[1], 16):
            return
    raise unreadable(
        source.path, "it is damaged: its checksum does not match, as after a copy that stopped; copy or save it again"
    )


def _head(file: IO[bytes]) -> bytes:
    file.seek(0)
    length = file.read(8)
    return length + file.read(int.from_bytes(length, "little"))


def _checksum(head: bytes, rest: Any) -> int:
    checksum, chunk = zlib.crc32(head), memoryview(bytearray(_CHUNK_BYTES))
    while count := rest.readinto(chunk):
        checksum = zlib.crc32(chunk[:count], checksum)
    return checksum
