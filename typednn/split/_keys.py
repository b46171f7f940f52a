"""The secret that both parties need."""

import os
import secrets
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Final

import platformdirs

VARIABLE: Final = "TYPEDNN_SPLIT_KEY"
_SHORTEST: Final = 32


def chosen_key(key: str | None) -> str:
    """The key given, or else the environment's, or else this user's own."""
    if key is not None:
        return _checked(key, "key")
    if VARIABLE in os.environ:
        return _checked(os.environ[VARIABLE].strip(), VARIABLE)
    path = platformdirs.user_config_path("typednn", appauthor=False) / "split.key"
    try:
        if not path.exists():
            _make(path)
        if sys.platform != "win32" and path.stat().st_mode & 0o077:
            raise ValueError(f"other users can read or change the key in {path}; delete it, or run chmod 600 on it")
        return _checked(path.read_text("utf-8-sig").strip(), f"the key in {path}")
    except (OSError, UnicodeDecodeError) as error:
        raise ValueError(f"cannot keep this user's key in {path} ({error}); pass key=, or set {VARIABLE}") from None


def _checked(key: object, where: str) -> str:
    if not isinstance(key, str):
        raise TypeError(f"{where} must be a string, got a {type(key).__name__}")
    if len(key) < _SHORTEST:
        raise ValueError(
            f"{where} has {len(key)} characters but needs {_SHORTEST} or more; make one with secrets.token_urlsafe()"
        )
    return key


def _make(path: Path) -> None:
    """Of two parties that start at once, both read the first one's key, and neither reads half of it."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as file:  # Only its owner can read it.
        file.write(secrets.token_urlsafe() + "\n")
        file.flush()
        os.fsync(file.fileno())
        with suppress(FileExistsError):
            os.link(file.name, path)
