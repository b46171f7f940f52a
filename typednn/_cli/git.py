"""What git knows of a project."""

import os
from pathlib import Path

from typednn._cli.settings import Refused


def top_of(path: Path) -> Path | None:
    """The top of the repository that holds a path."""
    return next((folder for folder in (path, *path.parents) if os.path.exists(folder / ".git")), None)


def ignored(top: Path, folder: Path) -> set[Path] | None:
    """In or above `folder`, the files and whole folders that git ignores and does not track; None if git cannot say."""
    # In a hook these name the repository of the commit, which need not be this one.
    dropped = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    words = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    # git fails on a path that lies deeper inside an ignored folder, so it is given only the first name.
    first = folder.relative_to(top).parts[:1]
    listed = _output(top, "--literal-pathspecs", *words, "--", *first, environment=environment)
    return None if listed is None else _paths(top, listed)


def tracked(top: Path) -> set[Path]:
    return _listed(top, "ls-files", "-z")


def staged(top: Path) -> set[Path]:
    return _listed(top, "diff", "--cached", "--name-only", "--no-renames", "-z")


def changed_since_staged(top: Path) -> set[Path]:
    return _listed(top, "diff", "--name-only", "--no-renames", "-z")


def content(top: Path, path: Path, commit: str = "") -> bytes | None:
    """A file as a commit has it, or else as it is staged."""
    return _output(top, "cat-file", "blob", f"{commit or ':0'}:{path.relative_to(top).as_posix()}")


def _listed(top: Path, *words: str) -> set[Path]:
    if (listed := _output(top, *words)) is None:
        raise Refused(f"`git {' '.join(words)}` failed in {str(top)!r}")
    return _paths(top, listed)


def _paths(top: Path, listed: bytes) -> set[Path]:
    return {top / os.fsdecode(name) for name in listed.split(b"\0") if name}


def _output(top: Path, *words: str, environment: dict[str, str] | None = None) -> bytes | None:
    import subprocess

    # A repository's own configuration could name a program for git to run.
    command = ["git", "-c", "core.fsmonitor=false", *words]
    try:
        done = subprocess.run(command, cwd=top, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return None
    return None if done.returncode else done.stdout
