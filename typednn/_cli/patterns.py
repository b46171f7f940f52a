"""Lines in the syntax of `.gitignore`, for the setting `exclude` and for folders that git does not know."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec


class Patterns:
    """The lines are about what lies under `folder`."""

    def __init__(self, folder: Path, lines: Iterable[str]) -> None:
        self._folder = folder
        self._specs: list[tuple[GitIgnoreSpec, bool]] = []
        for line in lines:
            with suppress(ValueError):  # git passes over a line that is no pattern.
                self._specs.append((GitIgnoreSpec.from_lines([line]), line.rstrip().endswith("/")))

    def verdict(self, path: Path) -> bool | None:
        """True to leave the path out, False to keep it, and None if no line is about it. The last line decides."""
        if not path.is_relative_to(self._folder) or path == self._folder:
            return None
        name, is_folder = path.relative_to(self._folder).as_posix(), os.path.isdir(path)
        for spec, is_for_folders in reversed(self._specs):
            verdict = spec.check_file(f"{name}/" if is_folder and is_for_folders else name).include
            # A line that keeps a folder says nothing of the files in it.
            if verdict or (verdict is False and (is_folder or not is_for_folders)):
                return verdict
        return None

    def cover(self, path: Path) -> bool:
        return bool(self.verdict(path))
