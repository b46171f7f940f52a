"""Writing a file so that it takes the place of the old one in a single step, or not at all."""

import errno
import os
import re
import secrets
import shutil
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Final

_LOCK: Final = "typednn.lock"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A new file, which takes the target's place and permissions once it is safely on disk."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    old = target.stat() if target.exists() else None
    if old is not None and not stat.S_ISREG(old.st_mode):
        raise ValueError(f"it is {'a folder' if target.is_dir() else 'not a regular file'}; give the name of a file")
    if old is not None and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    with ExitStack() as cleanup:
        try:
            _clear_leftovers(target)
            temporary = cleanup.enter_context(_work_folder(target)) / "new"
            temporary.touch()
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        mode = stat.S_IMODE((old or temporary.stat()).st_mode)
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        # Some file systems have no owners or permissions, and only root may give a file away.
        if old is not None and hasattr(os, "chown"):
            for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                with suppress(OSError):
                    os.chown(temporary, owner, group)
        with suppress(OSError):
            temporary.chmod(mode)
        os.replace(temporary, target)
    _sync_folder(target.parent)


@contextmanager
def _work_folder(target: Path) -> Iterator[Path]:
    """A hidden folder beside the target, locked while it is in use. A writer may put files of its own there."""
    folder = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    folder.mkdir(0o700)
    try:
        with open(folder / _LOCK, "w") as lock:
            # Without a name in it, the folder is never taken for a leftover.
            if _takes_lock(lock):
                print(socket.gethostname(), file=lock, end="", flush=True)
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _clear_leftovers(target: Path) -> None:
    """Removes the work folders of killed saves, whose locks ended with them."""
    for leftover in target.parent.glob(".*.tmp"):
        is_for_target = re.fullmatch(rf"\.{re.escape(target.name[:40])}\.[0-9a-f]{{12}}\.tmp", leftover.name)
        with suppress(OSError):
            if is_for_target and leftover.is_file():  # The first release wrote to a file of this name.
                leftover.unlink()
                continue
            with open(leftover / _LOCK, "r+") as lock:
                # Some network file systems do not show one machine the locks of another.
                host = lock.read()
                if host and (is_for_target or host == socket.gethostname()) and _takes_lock(lock):
                    shutil.rmtree(leftover, ignore_errors=True)


def _takes_lock(file: IO[str]) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _sync_folder(folder: Path) -> None:
    """Makes the new name outlast a power cut, on the systems that let a folder be synced."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
