"""`os`, whose environment and files differ from one run to the next."""

from typing import Any

from typednn._check.configs.primitives import absolute, on_paths, working_folder
from typednn._check.configs.primitives import fspath as as_text
from typednn._check.libraries.primitives import given, harmless_call, is_known, really, surely, unknown
from typednn._check.libraries.stand_ins.open_files import change_folder, from_here, is_as_saved

MODULES = ("os", "os.path")

# torch's launcher sets these together.
_FROM_LAUNCHER = ("RANK", "LOCAL_RANK", "WORLD_SIZE")


class _Environment:
    def __init__(self) -> None:
        self._written: dict[str, Any] = {}

    def __contains__(self, name: str) -> Any:
        is_set = self._is_set(name)
        if not is_known(name) or name not in (*_FROM_LAUNCHER, "SLURM_PROCID"):
            return is_set
        # An early return is the less likely arm, so the first path is that of a script that was started by itself.
        if is_set:  # noqa: SIM103
            return True
        return False

    def _is_set(self, name: str) -> Any:
        if not is_known(name):
            return unknown("bool")
        if name in self._written:
            return not surely(self._written[name], None)
        return given(f"${'RANK' if name in _FROM_LAUNCHER else name} is set", "bool")

    def __getitem__(self, name: str) -> Any:
        return self._written.get(name, given(f"${name}", "str")) if is_known(name) else unknown("str")

    def __setitem__(self, name: str, value: str) -> None:
        self._written[name] = value

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def get(self, key: str, default: object = None) -> Any:
        return self[key] if self._is_set(key) else default

    def __delitem__(self, name: str) -> None:
        self._written[name] = None

    def pop(self, key: str, default: object = None) -> Any:
        value = self.get(key, default)
        del self[key]
        return value

    def setdefault(self, key: str, value: str) -> Any:
        self[key] = self.get(key, value)
        return self[key]

    def update(self, other: Any = (), /, **values: str) -> None:
        self._written.update(other, **values)


environ = _Environment()
getenv = environ.get
sep = "/"
join, dirname, basename, normpath = (
    on_paths(really(f"posixpath.{name}", "str")) for name in ("join", "dirname", "basename", "normpath")
)
split, splitext, isabs = (on_paths(really(f"posixpath.{name}")) for name in ("split", "splitext", "isabs"))
_relative = really("posixpath.relpath", "str")
curdir, pardir = ".", ".."
fspath = as_text
abspath = realpath = on_paths(lambda path: absolute(from_here(path)))
chdir = change_folder


def getcwd() -> Any:
    here = from_here(curdir)
    return working_folder() if is_known(here) and here == curdir else absolute(here)


def relpath(path: Any, start: Any = curdir) -> Any:
    path, start = as_text(path), as_text(start)
    if not (surely(path, str) and is_known(path) and isabs(path)):
        return unknown("str")
    if is_known(start) and isabs(start):
        return _relative(path, start)
    # From the working folder, it leads to the same file.
    return path if not is_known(start) or start == curdir else unknown("str")


def expanduser(path: Any) -> Any:
    path = as_text(path)
    return path if is_known(path) and "~" not in path and "$" not in path else harmless_call("os.expanduser", path)


expandvars = expanduser


def exists(path: Any) -> Any:
    path = from_here(as_text(path))
    if is_as_saved(path):
        return True
    return given(f"{path} exists", "bool") if is_known(path) and isinstance(path, str) else unknown("bool")


isfile = exists


def isdir(path: Any) -> Any:
    return not is_as_saved(from_here(as_text(path))) and exists(path)
