"""A view of the file system in which every change lands in a scratch folder.

`files/` in that folder mirrors the paths that were written, and hides the real ones. `gone/` mirrors those that were
deleted. Nothing is kept in memory, so all the processes of a job see the same view.

A *path* here is what the program sees: absolute, and with its links resolved in this view. A *location* is where
the file really is. This module calls `posix`, since `os` is what leads here.
"""

import contextlib
import errno
import os
import posix
import stat
import sys
from collections.abc import Sequence
from types import FrameType

_GONE = "/.typednn-gone"
# A real file is never moved. What stands for it under its new name is a link whose target starts like this.
_STANDS_FOR = "/././."
_NOT_FILES = ("/proc/", "/dev/fd/", "/dev/stdin/", "/dev/stdout/", "/dev/stderr/")
_DOWNLOADERS = (
    *("huggingface_hub.file_download.", "huggingface_hub._snapshot_download."),
    *("torch.hub.", "transformers.dynamic_module_utils."),
)
_MOST_LINKS = 40


def _error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def _lstat(location: str) -> os.stat_result | None:
    try:
        return posix.lstat(location)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _is_folder(location: str) -> bool:
    found = _lstat(location)
    return found is not None and stat.S_ISDIR(found.st_mode)


def _link_at(location: str) -> str:
    try:
        return posix.readlink(location)
    except OSError:
        return ""


def _make_folders(location: str) -> None:
    if not _is_folder(location):
        _make_folders(os.path.dirname(location))
        with contextlib.suppress(FileExistsError):
            posix.mkdir(location)


class Overlay:
    def __init__(self, folder: str, caches: Sequence[str] = ()) -> None:
        self.folder, self.files, self.gone = folder, f"{folder}/files", f"{folder}/gone"
        self.caches = tuple(f"{cache}/" for cache in caches)
        self._has_changes = False

    def has_changes(self) -> bool:
        self._has_changes = self._has_changes or posix.access(self.files, os.F_OK)
        return self._has_changes

    def as_seen(self, location: str) -> str:
        return (location.removeprefix(self.files) or "/") if f"{location}/".startswith(f"{self.files}/") else location

    def resolve(self, name: str, start: str | None = None, *, follow: bool = True) -> str:
        """The path that a name means, from the folder `start` or else the current one."""
        if not name:
            raise _error(errno.ENOENT)
        if not name.startswith("/"):
            name = f"{start or posix.getcwd()}/{name}"
        path, parts, links = "", self.as_seen(name).split("/")[::-1], 0
        while parts:
            part = parts.pop()
            if part in ("", "."):
                continue
            if part == "..":
                path = path.rpartition("/")[0]
                continue
            parent, path = path, f"{path}/{part}"
            if f"{path}/".startswith(_NOT_FILES):
                return "/".join([path, *parts[::-1]])
            if (follow or parts) and (target := self.link_target(path)):
                if (links := links + 1) > _MOST_LINKS:
                    raise _error(errno.ELOOP)
                path = "" if target.startswith("/") else parent
                parts += self.as_seen(target).split("/")[::-1]
        return path or "/"

    def link_target(self, path: str) -> str:
        target = _link_at(self._entry(path))
        return "" if target.startswith(_STANDS_FOR) else target

    def _entry(self, path: str) -> str:
        copy = self.files + path
        if self.has_changes() and (posix.access(copy, os.F_OK) or _link_at(copy) or self._is_gone(path)):
            return copy
        return path

    def _is_gone(self, path: str) -> bool:
        location = self.gone
        for part in path.split("/")[1:]:
            location += f"/{part}"
            if not posix.access(location, os.F_OK):
                return False
            if posix.access(location + _GONE, os.F_OK):
                return True
        return False

    def to_read(self, path: str) -> str:
        """The location of a file, which need not exist."""
        location = self._entry(path)
        if location != path and (target := _link_at(location)).startswith(_STANDS_FOR):
            return target.removeprefix(_STANDS_FOR)
        return location

    def is_direct(self, path: str) -> bool:
        """Whether changes to this path really happen. They do in the scratch folder, to devices, and for downloads."""
        if f"{path}/".startswith((f"{self.folder}/", *_NOT_FILES)):
            return True
        if self._entry(path) != path:
            return path.startswith(self.caches) and _is_folder(path) and _is_downloading()
        if path.startswith(self.caches) and _is_downloading():
            return _is_folder(os.path.dirname(path))
        return False

    def to_create(self, path: str) -> str:
        """The location for a new entry, in a folder that exists."""
        if self.is_direct(path):
            return path
        parent = os.path.dirname(path)
        if not stat.S_ISDIR(posix.stat(self.to_read(parent)).st_mode):
            raise _error(errno.ENOTDIR)
        _make_folders(self.files + parent.rstrip("/"))
        return self.files + path

    def to_write(self, path: str, *, keeps_contents: bool) -> str:
        """The location to open for writing. If the file is there for the program, it is there too."""
        old = self.to_read(path)
        found = _lstat(old)
        if found is not None and not stat.S_ISREG(found.st_mode):
            if stat.S_ISDIR(found.st_mode):
                raise _error(errno.EISDIR)
            if not stat.S_ISLNK(found.st_mode):
                return old  # A device or a pipe.
            raise _error(errno.ELOOP)
        location = self.to_create(path)
        if found is not None and location != old:
            self._copy(old if keeps_contents else os.devnull, location, found)
        return location

    def _copy(self, source: str, target: str, like: os.stat_result) -> None:
        """In one step, since another rank may be doing the same."""
        partial = f"{self.folder}/copy-{os.urandom(8).hex()}"
        with open(source, "rb", opener=posix.open) as old, open(partial, "wb", opener=posix.open) as new:
            while chunk := old.read(1 << 22):
                new.write(chunk)
        posix.chmod(partial, stat.S_IMODE(like.st_mode) | stat.S_IRUSR | stat.S_IWUSR)
        posix.replace(partial, target)

    def to_add(self, path: str) -> str:
        """The location for a folder or a link, which must not be there yet."""
        if _lstat(self._entry(path)) is not None:
            raise _error(errno.EEXIST)
        return self.to_create(path)

    def is_real(self, path: str) -> bool:
        """Whether the program sees a file that must be left as it is. Raises if it sees none."""
        location = self.to_read(path)
        posix.lstat(location)
        return not location.startswith(f"{self.files}/") and not self.is_direct(path)

    def entries(self, path: str) -> dict[str, "os.DirEntry[str]"]:
        found = {}
        location = self.to_read(path)
        if location != path and _is_folder(path) and not self._is_gone(path):
            locations = [path, location]
        else:
            locations = [location]
        has_gone = posix.access(self.gone + path, os.F_OK)
        for folder in locations:
            with posix.scandir(folder) as listing:
                for entry in listing:
                    if not (folder == path and has_gone and self._is_gone(os.path.join(path, entry.name))):
                        found[entry.name] = entry
        return found

    def remove(self, path: str, *, is_folder: bool) -> None:
        if self.is_direct(path):
            return posix.rmdir(path) if is_folder else posix.unlink(path)
        if stat.S_ISDIR(posix.lstat(self._entry(path)).st_mode) != is_folder:
            raise _error(errno.ENOTDIR if is_folder else errno.EISDIR)
        if is_folder and self.entries(path):
            raise _error(errno.ENOTEMPTY)
        self._hide(path)
        if _lstat(self.files + path) is not None:
            (posix.rmdir if is_folder else posix.unlink)(self.files + path)

    def _hide(self, path: str) -> None:
        if _lstat(path) is not None and not self._is_gone(path):
            _make_folders(self.files)
            _make_folders(self.gone + path)
            posix.close(posix.open(self.gone + path + _GONE, os.O_CREAT | os.O_WRONLY))

    def rename(self, source: str, target: str) -> None:
        if self.is_direct(source) and self.is_direct(target):
            return posix.replace(source, target)
        is_folder = stat.S_ISDIR(posix.lstat(self._entry(source)).st_mode)
        if source == target:
            return
        if target.startswith(f"{source}/"):
            raise _error(errno.EINVAL)
        if (old := _lstat(self._entry(target))) is not None:
            if stat.S_ISDIR(old.st_mode) != is_folder:
                raise _error(errno.ENOTDIR if is_folder else errno.EISDIR)
            if is_folder:
                self.remove(target, is_folder=True)
        location = self.to_create(target)
        if is_folder:
            posix.mkdir(location)
            for name in self.entries(source):
                self.rename(f"{source}/{name}", f"{target}/{name}")
            self.remove(source, is_folder=True)
        elif self.is_real(source):
            partial = f"{self.folder}/link-{os.urandom(8).hex()}"
            self._stand_for(source, partial, is_copy=location == target)
            posix.replace(partial, location)
            self.remove(source, is_folder=False)
        elif self.is_direct(source):
            posix.replace(source, location)
        else:
            posix.replace(self.files + source, location)
            self._hide(source)

    def link(self, source: str, target: str) -> None:
        location = self.to_add(target)
        if self.is_real(source):
            self._stand_for(source, location, is_copy=location == target)
        else:
            posix.link(self.to_read(source), location)

    def _stand_for(self, path: str, location: str, *, is_copy: bool) -> None:
        """Where changes really happen, a link would lead them to the real file, so that gets a copy."""
        real = self.to_read(path)
        if target := _link_at(real):
            posix.symlink(target, location)
        elif is_copy:
            self._copy(real, location, posix.stat(real))
        else:
            posix.symlink(_STANDS_FOR + real, location)

    def changes(self) -> tuple[list[str], list[str]]:
        """The files that the program would have written, and the real paths that it would have replaced or deleted."""
        written = [
            os.path.join(self.as_seen(folder), name) for folder, _, names in os.walk(self.files) for name in names
        ]
        gone = {folder.removeprefix(self.gone) for folder, _, names in os.walk(self.gone) if names}
        spared = {path for path in (*gone, *filter(os.path.lexists, written)) if os.path.dirname(path) not in gone}
        return sorted(written), sorted(spared)


def _is_downloading() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if f"{frame.f_globals.get('__name__')}.".startswith(_DOWNLOADERS):
            return True
        frame = frame.f_back
    return False
