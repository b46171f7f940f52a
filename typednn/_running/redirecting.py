"""Has Python's own functions for files work on the overlay, and with them all that is built on them."""

import builtins
import errno
import fcntl
import functools
import io
import os
import posix
import stat
import sys
import sysconfig
from collections.abc import Callable, Iterator
from typing import Any, Self

from typednn._running.overlay import Overlay

Function = Callable[..., Any]

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_PACKAGES = [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]
# Imports read thousands of files here, and write nothing but Python's bytecode, which does not pass the overlay.
LIBRARIES = tuple(os.path.join(folder, "") for folder in (sysconfig.get_path("stdlib"), *_PACKAGES))
_KEEP_THEIR_OWN = ("posix", "_io", "importlib._bootstrap_external", "_frozen_importlib_external")


class _Builtin:
    """Like the function that it replaces, it does not become a method when a class holds it."""

    def __init__(self, original: Function, serve: Function, module: str) -> None:
        functools.update_wrapper(self, original)
        self.original, self.serve, self.__module__ = original, serve, module

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        try:
            return self.serve(self.original, *args, **options)
        except OSError as error:
            names = [os.fspath(name) for name in args[:2] if isinstance(name, str | bytes | os.PathLike)]
            if names and error.errno is not None and not isinstance(args[0], int):
                error.filename = names[0]
                if error.filename2 is not None:
                    error.filename2 = names[-1]
            raise

    def __reduce__(self) -> str:
        return self.original.__name__


class _Entry:
    """An `os.DirEntry`, under the name of the folder that the program listed."""

    def __init__(self, entry: "os.DirEntry[str]", path: str, folder: Any) -> None:
        self._entry, self._path = entry, path
        self.name = os.fsencode(entry.name) if isinstance(folder, bytes) else entry.name
        self.path = self.name if isinstance(folder, int) else os.path.join(folder, self.name)

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._path, follow_symlinks=follow_symlinks) if self._entry.is_symlink() else self._entry.stat()

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_symlink(self) -> bool:
        return self._entry.is_symlink() and os.path.islink(self._path)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return follow_symlinks and os.path.isdir(self._path) if self.is_symlink() else self._entry.is_dir()

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return follow_symlinks and os.path.isfile(self._path) if self.is_symlink() else self._entry.is_file()


class _Listing:
    def __init__(self, entries: list[_Entry]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[_Entry]:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    close = __exit__


def _location_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    fcntl.fcntl(descriptor, fcntl.F_GETFD)  # Raises the usual error for one that is not open.
    return posix.readlink(f"/proc/self/fd/{descriptor}")


class _Functions:
    """Each is given the function that it replaces, and then the program's arguments."""

    def __init__(self, overlay: Overlay) -> None:
        self.overlay = overlay

    def _path(self, name: Any, dir_fd: int | None = None, *, follow: bool = True) -> str:
        if isinstance(name, int):
            return self.overlay.as_seen(_location_of(name))
        return self.overlay.resolve(os.fsdecode(name), None if dir_fd is None else _location_of(dir_fd), follow=follow)

    def _is_unchanged(self, name: Any) -> bool:
        return not self.overlay.has_changes() or (isinstance(name, str) and name.startswith(LIBRARIES))

    def open(self, call: Function, /, file: Any, *args: Any, **options: Any) -> Any:
        if len(args) < 7 and options.get("opener") is None and not isinstance(file, int):
            options["opener"] = lambda name, flags: self.open_descriptor(posix.open, name, flags, 0o666)
        return call(file, *args, **options)

    def open_descriptor(
        self, call: Function, /, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None
    ) -> Any:
        if not flags & _WRITING and self._is_unchanged(path):
            return call(path, flags, mode, dir_fd=dir_fd)
        seen = self._path(path, dir_fd, follow=not flags & (os.O_NOFOLLOW | os.O_EXCL))
        if not flags & _WRITING:
            return call(self.overlay.to_read(seen), flags, mode)
        if flags & os.O_DIRECTORY:
            return call(self.overlay.folder, flags, mode)  # A file without a name.
        if flags & os.O_EXCL and flags & os.O_CREAT:
            return call(self.overlay.to_add(seen), flags, mode)
        if self.overlay.is_direct(seen):
            return call(seen, flags, mode)
        return call(self.overlay.to_write(seen, keeps_contents=not flags & os.O_TRUNC), flags, mode)

    def read(self, call: Function, /, path: Any = ".", *args: Any, dir_fd: int | None = None, **options: Any) -> Any:
        if isinstance(path, int) or self._is_unchanged(path):
            return call(path, *args, **options, **({} if dir_fd is None else {"dir_fd": dir_fd}))
        follow = options.get("follow_symlinks", call not in (posix.lstat, posix.readlink))
        found = call(self.overlay.to_read(self._path(path, dir_fd, follow=follow)), *args, **options)
        return os.fsencode(found) if call is posix.readlink and isinstance(path, bytes) else found

    def change_details(
        self, call: Function, /, path: Any, *args: Any, dir_fd: int | None = None, **options: Any
    ) -> Any:
        """A real file keeps its owner, its mode and its times."""
        if isinstance(path, int):
            if stat.S_ISREG(posix.fstat(path).st_mode) and not self.overlay.is_direct(_location_of(path)):
                return None
            return call(path, *args, **options)
        seen = self._path(path, dir_fd, follow=options.get("follow_symlinks", call is not posix.lchown))
        return None if self.overlay.is_real(seen) else call(self.overlay.to_read(seen), *args, **options)

    def truncate(self, call: Function, /, path: Any, length: int) -> Any:
        if not isinstance(path, int):
            path = self.overlay.to_write(self._path(path), keeps_contents=length > 0)
        return call(path, length)

    def add(self, call: Function, /, path: Any, *args: Any, dir_fd: int | None = None, **options: Any) -> Any:
        return call(self.overlay.to_add(self._path(path, dir_fd, follow=False)), *args, **options)

    def symlink(
        self, call: Function, /, src: Any, dst: Any, target_is_directory: bool = False, *, dir_fd: int | None = None
    ) -> Any:
        return call(src, self.overlay.to_add(self._path(dst, dir_fd, follow=False)))

    def remove(self, call: Function, /, path: Any, *, dir_fd: int | None = None) -> None:
        name = os.fsdecode(path).rstrip("/") or os.fsdecode(path)
        self.overlay.remove(self._path(name, dir_fd, follow=False), is_folder=call is posix.rmdir)

    def move(
        self,
        call: Function,
        /,
        src: Any,
        dst: Any,
        *,
        src_dir_fd: int | None = None,
        dst_dir_fd: int | None = None,
        follow_symlinks: bool = True,
    ) -> None:
        source = self._path(src, src_dir_fd, follow=call is posix.link and follow_symlinks)
        (self.overlay.link if call is posix.link else self.overlay.rename)(
            source, self._path(dst, dst_dir_fd, follow=False)
        )

    def list_folder(self, call: Function, /, path: Any = None) -> Any:
        if self._is_unchanged(path):
            return call(path)
        folder = "." if path is None else path if isinstance(path, int) else os.fspath(path)
        seen = self._path(folder)
        entries = [_Entry(entry, f"{seen}/{name}", folder) for name, entry in self.overlay.entries(seen).items()]
        return _Listing(entries) if call is posix.scandir else [entry.name for entry in entries]

    def enter(self, call: Function, /, path: Any) -> None:
        seen = self._path(path)
        location = self.overlay.to_read(seen)
        if not stat.S_ISDIR(posix.stat(location).st_mode):
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        # Other programs, and libraries in C, find more in the real folder.
        call(seen if posix.access(seen, os.X_OK) else location)

    def current_folder(self, call: Function, /) -> Any:
        path = self.overlay.as_seen(posix.getcwd())
        return path if call is posix.getcwd else os.fsencode(path)


def redirect(overlay: Overlay) -> None:
    functions = _Functions(overlay)
    served: dict[str, Function] = {
        "open": functions.open_descriptor,
        "stat lstat access readlink statvfs listxattr getxattr": functions.read,
        "chmod chown lchown utime setxattr removexattr chflags": functions.change_details,
        "truncate": functions.truncate,
        "mkdir mkfifo": functions.add,
        "symlink": functions.symlink,
        "remove unlink rmdir": functions.remove,
        "rename replace link": functions.move,
        "listdir scandir": functions.list_folder,
        "chdir": functions.enter,
        "getcwd getcwdb": functions.current_folder,
    }
    replacements = [_Builtin(io.open, functions.open, builtins.__name__)]
    for names, serve in served.items():
        replacements += [_Builtin(getattr(os, name), serve, "os") for name in names.split() if hasattr(os, name)]
    for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        supported.update([new for new in replacements if new.original in supported])
    # Modules such as `tarfile` keep these functions under names of their own.
    by_identity = {id(new.original): new for new in replacements}
    for name, module in list(sys.modules.items()):
        if name not in _KEEP_THEIR_OWN:
            members = getattr(module, "__dict__", {})
            for member, value in list(members.items()):
                if id(value) in by_identity:
                    members[member] = by_identity[id(value)]
