"""Writes a user's file whole or not at all."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from typednn._cli.settings import Refused


def replace_file(path: Path, content: bytes) -> None:
    replace_files({path: content})


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """None is replaced until all are written. A link stays a link, and a file keeps its permissions."""
    targets = {path: Path(os.path.realpath(path)) for path in contents}
    unfinished = {path: target.with_name(f".typednn-{os.urandom(8).hex()}.tmp") for path, target in targets.items()}
    try:
        for path, target in targets.items():
            if target.exists() and not os.access(target, os.W_OK):
                raise Refused(f"cannot write {str(path)!r}: it is read-only")
            target.parent.mkdir(parents=True, exist_ok=True)
            unfinished[path].write_bytes(contents[path])
            if target.exists():
                shutil.copymode(target, unfinished[path])
        for path, target in targets.items():
            unfinished[path].replace(target)
    except OSError as error:
        raise Refused(f"cannot write {str(path)!r}: {error.strerror}") from error
    finally:
        for leftover in filter(os.path.lexists, unfinished.values()):
            leftover.unlink()
