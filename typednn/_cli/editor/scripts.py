"""Finds the scripts that use a file, without parsing the project."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Final

from typednn._check.project.sources import Project
from typednn._cli.discovery import files_at
from typednn._cli.settings import Refused, Settings

_MOST_SCRIPTS: Final = 4
_IMPORT: Final = re.compile(r"^[ \t]*(?:from|import) ([^(#\n]*(?:\([^)]*)?)", re.MULTILINE)


class Importers:
    """Goes by the words in import statements, so a script that it gives may prove not to read the file."""

    def __init__(self, top: Path, settings: Settings, project: Project) -> None:
        self._naming: dict[str, list[Path]] = defaultdict(list)
        self._with_main: set[Path] = set()
        try:
            files = files_at([top], settings)
        except Refused:
            files = []
        for file in files:
            project.stop_if_stale()
            if file.suffix == ".py" and (text := project.read_text(file)):
                for word in set(re.findall(r"\w+", " ".join(_IMPORT.findall(text)))):
                    self._naming[word].append(file)
                if "__main__" in text:
                    self._with_main.add(file)

    def scripts_using(self, file: Path) -> list[Path]:
        """Those that are made to be run come first, and then the nearest."""
        users, seen = [file], {file}
        for used in users:
            found = self._naming.get(used.parent.name if used.stem == "__init__" else used.stem, ())
            users += [user for user in found if user not in seen]
            seen.update(found)
        loose = [user for user in users[1:] if not os.path.exists(user.with_name("__init__.py"))]
        ranked = [user for user in (*loose, *users[1:]) if user in self._with_main] + loose
        return list(dict.fromkeys(ranked))[:_MOST_SCRIPTS]
