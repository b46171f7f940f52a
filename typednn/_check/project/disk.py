"""Every look that a check takes at the disk, as a question with a short answer.

A result stays true for as long as the questions that it asked have the same answers. That includes the questions
about files that were not there, so a result is also dropped when a file appears that an import had missed.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from importlib.util import source_hash
from pathlib import Path
from typing import Final, Literal, TypeAlias

MAX_CODE_BYTES: Final = 2_000_000
# Most of a notebook is its output.
MAX_NOTEBOOK_BYTES: Final = 100_000_000

Topic: TypeAlias = Literal["kind", "content", "names", "real"]
# The answer to each question, which is a topic, a space and a path.
Reads: TypeAlias = dict[str, str]


class Disk:
    """The files at one moment: each question is answered once. `overlays` holds text that is not saved."""

    def __init__(self, overlays: Mapping[Path, str] | None = None) -> None:
        self._answers: Reads = {}
        # Shared with the disks made by `with_text`.
        self._is_stale = [False]
        self.lay_over(overlays or {})

    def lay_over(self, overlays: Mapping[Path, str]) -> None:
        """Before any question is asked."""
        self.overlays = overlays
        self._unsaved = {str(path): text for path, text in overlays.items()}

    def with_text(self, path: Path, text: str) -> Disk:
        other = Disk({**self.overlays, path: text})
        other._is_stale = self._is_stale
        return other

    @property
    def is_stale(self) -> bool:
        return self._is_stale[0]

    def make_stale(self) -> None:
        """Says, from another thread, that the moment has passed."""
        self._is_stale[0] = True

    def was_asked_about(self, path: Path) -> bool:
        return any(
            question in self._answers for question in (f"kind {path}", f"content {path}", f"names {path.parent}")
        )

    def answer(self, question: str) -> str:
        if (answer := self._answers.get(question)) is None:
            topic, _, path = question.partition(" ")
            if topic == "kind":
                answer = self._kind(path)
            elif topic == "real":
                answer = os.path.realpath(path)
            elif topic == "names":
                answer = digest("/".join(self.names(path)))
            else:
                answer = self.content(path)[1]
            self._answers[question] = answer
        return answer

    def agrees_with(self, reads: Reads) -> bool:
        return all(self.answer(question) == answer for question, answer in reads.items())

    def content(self, path: str) -> tuple[str | bytes | OSError, str]:
        """Unsaved text, the file's bytes, or why it has none; and a digest of that."""
        content: str | bytes | OSError
        try:
            content = self._unsaved[path] if path in self._unsaved else _bytes_of(path)
        except OSError as error:
            content = error
        except ValueError as error:  # A path with a null character.
            content = OSError(str(error))
        answer = digest(content if isinstance(content, bytes) else str(content))
        self._answers.setdefault(f"content {path}", answer)
        return content, answer

    def names(self, folder: str) -> list[str]:
        """Hidden names are left out, as the cache's own folder is one."""
        try:
            return sorted(name for name in os.listdir(folder) if not name.startswith(".") and name != "__pycache__")
        except (OSError, ValueError):
            return []

    def _kind(self, path: str) -> str:
        if path in self._unsaved:
            return "file"
        try:
            mode = os.stat(path).st_mode
        except (OSError, ValueError):
            return ""
        return "folder" if stat.S_ISDIR(mode) else "file" if stat.S_ISREG(mode) else ""


def digest(content: str | bytes) -> str:
    data = content if isinstance(content, bytes) else content.encode(errors="surrogatepass")
    # What Python checks its own cached files with. `hashlib` would load OpenSSL.
    return source_hash(data).hex()


def too_large(limit: int) -> str:
    return f"larger than the limit of {limit // 1_000_000} MB"


def _bytes_of(path: str) -> bytes:
    status, limit = os.stat(path), MAX_NOTEBOOK_BYTES if path.lower().endswith(".ipynb") else MAX_CODE_BYTES
    if status.st_size > limit:
        raise OSError(too_large(limit))
    if not stat.S_ISREG(status.st_mode):
        raise OSError("not a regular file")
    with open(path, "rb") as file:
        return file.read()
