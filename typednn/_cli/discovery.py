"""Which files a check of some paths covers, and which code it passes over."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Final, TypeAlias

from typednn._check.report.findings import Notice
from typednn._cli import git
from typednn._cli.settings import Refused, Settings

SUFFIXES: Final = (".py", ".ipynb")
EXCLUDED: Final = "the setting `exclude` leaves it out"
_NOT_OWN_CODE: Final = (".git", ".ipynb_checkpoints", ".typednn_cache", "__pycache__", "node_modules", "site-packages")
_ENVIRONMENT_MARKS: Final = ("pyvenv.cfg", "conda-meta")
# A folder that is passed over may hold a million images, so the look for code in it is short.
_NAMES_SEARCHED: Final = 300

_IsIgnored: TypeAlias = Callable[[Path], bool]


def files_at(paths: Sequence[Path], settings: Settings, skipped: list[Notice] | None = None) -> list[Path]:
    """The files named, and the code in the folders named. What is named is checked even if a pattern leaves it out.

    `skipped` gets the code that is passed over.
    """
    files: list[Path] = []
    passed_over: list[Notice] = []
    for path in paths:
        if not os.path.exists(path):
            raise Refused(f"no such file or folder: {str(path)!r}")
        if path.is_dir():
            for found in _walk(path, path, settings, _ignoring(path)):
                if isinstance(found, Path):
                    files.append(found)
                else:
                    passed_over.append(found)
        else:
            files.append(path)
    if not files:
        cause = "".join(f"; {str(notice.path)!r} is {notice.message}" for notice in passed_over[:1])
        raise Refused(f"no Python file or notebook to check in {', '.join(repr(str(path)) for path in paths)}{cause}")
    if skipped is not None:
        skipped += [notice for notice in dict.fromkeys(passed_over) if notice.path not in paths]
    return list(dict.fromkeys(files))


def _walk(folder: Path, named: Path, settings: Settings, is_ignored: _IsIgnored) -> Iterator[Path | Notice]:
    try:
        with os.scandir(folder) as found:
            entries = sorted((entry.name, _is_folder(entry)) for entry in found)
    except OSError as error:
        raise Refused(f"cannot read {error.filename!r}: {error.strerror}; add it to exclude") from error
    if folder != named and any(name == ".git" for name, _ in entries):
        is_ignored = _ignoring(folder)
    for name, is_folder in entries:
        if not (is_folder or name.lower().endswith(SUFFIXES)) or (is_folder and not _may_hold_own_code(folder / name)):
            continue
        path = folder / name
        if name.startswith("."):
            reason = "it is hidden"
        elif settings.excludes(path, named):
            reason = EXCLUDED
        elif is_ignored(path):
            reason = "git ignores it"
        elif is_folder and path.is_symlink():
            reason = "it is a link to a folder"
        else:
            yield from _walk(path, named, settings, is_ignored) if is_folder else [path]
            continue
        if not is_folder or _holds_code(path):
            yield Notice(path, 1, f"not checked, since {reason}")


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _may_hold_own_code(folder: Path) -> bool:
    is_environment = any(os.path.exists(os.path.join(folder, mark)) for mark in _ENVIRONMENT_MARKS)
    return not (is_environment or folder.name in _NOT_OWN_CODE)


def _holds_code(top: Path) -> bool:
    folders, searched = [top], 0
    for folder in folders:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name.lower().endswith(SUFFIXES):
                        return True
                    if (searched := searched + 1) > _NAMES_SEARCHED:
                        return False
                    if entry.is_dir(follow_symlinks=False) and _may_hold_own_code(folder / entry.name):
                        folders.append(folder / entry.name)
        except OSError:
            continue
    return False


def _ignoring(folder: Path) -> _IsIgnored:
    """The test of what git ignores under a folder. If it ignores that folder, the user has overruled it."""
    top = git.top_of(folder)
    if top and (ignored := git.ignored(top, folder)) is not None:
        return ignored.__contains__ if ignored.isdisjoint((folder, *folder.parents)) else lambda path: False
    by_patterns = _ByPatterns(top or folder)
    return _ByPatterns(folder) if by_patterns(folder) else by_patterns


class _ByPatterns:
    """Reads the `.gitignore` files from `top` down, where there is no git to ask, as in an unpacked archive."""

    def __init__(self, top: Path) -> None:
        self._verdicts: dict[Path, list[Callable[[Path], bool | None]]] = {top.parent: []}

    def __call__(self, path: Path) -> bool:
        verdicts = (verdict(path) for verdict in reversed(self._in(path.parent)))
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _in(self, folder: Path) -> list[Callable[[Path], bool | None]]:
        if folder not in self._verdicts:
            self._verdicts[folder] = list(self._in(folder.parent))
            for file in filter(os.path.isfile, (folder / ".git/info/exclude", folder / ".gitignore")):
                from typednn._cli.patterns import Patterns

                lines = file.read_text("utf-8-sig", "surrogateescape").splitlines()
                self._verdicts[folder].append(Patterns(folder, lines).verdict)
        return self._verdicts[folder]
