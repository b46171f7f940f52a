"""The `[tool.typednn]` table of `pyproject.toml`."""

import os
from pathlib import Path
from typing import Final, NamedTuple

_KEYS: Final = ("exclude", "ignore", "search-path")


class Refused(Exception):
    """The command cannot do what it was asked. The message says why."""


class Settings(NamedTuple):
    """The patterns in `exclude` are relative to `folder`."""

    folder: Path
    exclude: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    search_path: tuple[Path, ...] = ()


def nearest(path: Path) -> Settings:
    """The settings of the first `pyproject.toml`, from `path` up, that has any."""
    for folder in (path, *path.parents):
        file = folder / "pyproject.toml"
        try:
            if os.path.isfile(file) and (settings := _read(file)):
                return settings
        except (OSError, ValueError) as error:
            raise Refused(f"{file}: {error}") from error
    return Settings(path)


def _read(file: Path) -> Settings | None:
    import tomllib

    from typednn._check.report.findings import CODES

    tools = tomllib.loads(file.read_text("utf-8-sig")).get("tool")
    if not isinstance(tools, dict) or "typednn" not in tools:
        return None
    if not isinstance(table := tools["typednn"], dict):
        raise ValueError("tool.typednn must be a table")
    for key, value in table.items():
        if key not in _KEYS:
            raise ValueError(f"[tool.typednn] has no setting {key!r}; the settings are {', '.join(_KEYS)}")
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise ValueError(f"{key} in [tool.typednn] must be a list of strings, got {value!r}")
    exclude, ignore, search_path = (tuple(table.get(key, ())) for key in _KEYS)
    for code in ignore:
        if code not in CODES:
            raise ValueError(f"there is no code {code!r} to ignore; the codes are {', '.join(CODES)}")
    folders = tuple(Path(os.path.abspath(file.parent / name)) for name in search_path)
    for folder in folders:
        if not folder.is_dir():
            raise ValueError(f"search-path names {folder}, which is not a folder")
    return Settings(file.parent, exclude, ignore, folders)


def version() -> str:
    from importlib import metadata

    return metadata.version("typednn")
