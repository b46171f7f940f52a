"""Writes a user's files whole or not at all."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from typednn._cli.settings import Refused
from typednn._weights.replacing import replacing


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """None is replaced until all are written. A link stays a link, and a file keeps its permissions."""
    try:
        with ExitStack() as unfinished:
            for path, content in contents.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                unfinished.enter_context(replacing(path)).write_bytes(content)
    except PermissionError as error:
        raise Refused(f"cannot write {str(path)!r}: it or its folder is read-only") from error
    except (OSError, ValueError) as error:
        raise Refused(f"cannot write {str(path)!r}: {getattr(error, 'strerror', error)}") from error
