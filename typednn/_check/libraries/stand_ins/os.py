"""`os`, whose environment and files differ from one run to the next."""

from typing import Any

from typednn._check.libraries.primitives import given, is_known, really, unknown

MODULES = ("os", "os.path")


class _Environment:
    def __init__(self) -> None:
        self._written: dict[str, str] = {}

    def __contains__(self, name: str) -> Any:
        return name in self._written or given(f"${name} is set", "bool") if is_known(name) else unknown("bool")

    def __getitem__(self, name: str) -> Any:
        return self._written.get(name, given(f"${name}", "str")) if is_known(name) else unknown("str")

    def __setitem__(self, name: str, value: str) -> None:
        self._written[name] = value

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def get(self, key: str, default: object = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: str, value: str) -> Any:
        self[key] = self.get(key, value)
        return self[key]

    def update(self, other: Any = (), /, **values: str) -> None:
        self._written.update(other, **values)


environ = _Environment()
getenv = environ.get
sep = "/"
join, dirname, basename, normpath = (
    really(f"posixpath.{name}", "str") for name in ("join", "dirname", "basename", "normpath")
)
split, splitext = really("posixpath.split"), really("posixpath.splitext")


def exists(path: Any) -> Any:
    return given(f"{path} exists", "bool") if is_known(path) and isinstance(path, str) else unknown("bool")


isfile = isdir = exists
