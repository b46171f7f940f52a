"""The last line of defence for real files: a write that did not go through the overlay is refused.

On Linux the kernel does it, through Landlock, for libraries in C and for other programs too. Elsewhere it is an audit
hook, which sees only Python's own functions, but sees them under whatever name they are called.
"""

import ctypes
import errno
import os
import posix
import stat
import struct
import sys
from collections.abc import Sequence
from typing import Any

# The system calls have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
# Removing, making and moving each kind of entry.
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))
# By event, the positions of the paths that it changes.
_EVENTS = {"os.remove": (0,), "os.rmdir": (0,), "os.truncate": (0,), "os.rename": (0, 1), "os.link": (0, 1)}


def _system_call(number: int, *args: Any) -> int:
    given = [ctypes.c_long(value) if isinstance(value, int) else value for value in (number, *args)]
    return int(ctypes.CDLL(None).syscall(*given))


def _landlock_version() -> int:
    return _system_call(_CREATE_RULESET, None, 0, _ASK_VERSION) if sys.platform == "linux" else 0


def has_kernel_support() -> bool:
    # The first version forbids every move between folders.
    return _landlock_version() >= 2


def restrict_process_tree(writable: Sequence[str]) -> None:
    """Binds this thread, and every thread and process that it starts."""
    on_files = _WRITE_FILE | (_TRUNCATE if _landlock_version() >= 3 else 0)
    ruleset = _system_call(_CREATE_RULESET, struct.pack("Q", on_files | _CHANGE_FOLDER), 8, 0)
    for path in (*writable, "/dev", "/proc", "/dev/stdout", "/dev/stderr"):
        try:
            descriptor = posix.open(path, getattr(os, "O_PATH", 0))
        except OSError:
            continue
        rights = on_files | (_CHANGE_FOLDER if stat.S_ISDIR(os.fstat(descriptor).st_mode) else 0)
        _system_call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
    if _system_call(_RESTRICT_SELF, ruleset, 0):
        raise OSError("the kernel offers Landlock but refused it, so a dry run cannot guard the real files")
    os.close(ruleset)


def audit_python(writable: Sequence[str]) -> None:
    allowed = (*(f"{path}/" for path in writable), "/dev/", "/proc/")

    def check(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR):
            names = args[:1]
            if isinstance(args[1], str) and sys._getframe(1).f_globals.get("__name__", "").startswith(__package__):
                return  # The overlay's opener has yet to choose the file.
        elif event in _EVENTS:
            names = tuple(args[position] for position in _EVENTS[event])
        else:
            return
        for name in names:
            if not isinstance(name, int) and not f"{os.path.abspath(os.fsdecode(name))}/".startswith(allowed):
                if event != "open" or not os.path.exists(name) or os.path.isfile(name):
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)

    sys.addaudithook(check)
