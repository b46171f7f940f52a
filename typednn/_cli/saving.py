"""Writes a user's file whole or not at all."""

import os
import shutil
from pathlib import Path

from typednn._cli.settings import Refused


def replace_file(path: Path, content: bytes) -> None:
    """A link stays a link, and the file keeps its permissions."""
    target = Path(os.path.realpath(path))
    unfinished = target.with_name(f".typednn-{os.urandom(8).hex()}.tmp")
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise Refused(f"cannot write {str(path)!r}: it is read-only")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            unfinished.write_bytes(content)
            if target.exists():
                shutil.copymode(target, unfinished)
            unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise Refused(f"cannot write {str(path)!r}: {error.strerror}") from error
